"""Adding definitions from files."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import current_project, notice, say, working


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--dry-run", is_flag=True, help="Validate, and write nothing.")
def push(files: tuple[Path, ...], dry_run: bool) -> None:
    """Validate sources and pipelines, then add all or none.

    A file is TOML, Airfold YAML, or a .sql query whose CTEs become steps. A folder stands for the files in it.

    \b
    flowlets push report.sql
    flowlets push airfold/ --dry-run
    """
    from flowlets.importers import push as pushing
    from flowlets.importers.incoming import read_files

    project = current_project()
    with working() as job:
        pushed = pushing.push(project, job, read_files(files), dry_run=dry_run)
    for definition in pushed:
        say(f"{definition.change:9} {definition.file}")
    if dry_run:
        notice("dry run: nothing was written")
