"""Adding definitions from files."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import current_project, notice, say, working


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--dry-run", is_flag=True, help="Validate, and write nothing.")
@click.option("--partial", is_flag=True, help="Leave out what has an error, and what reads it; push the rest.")
@click.option("--vars", "variables", metavar="YAML", help="For dbt: values of vars, as in '{least: 100}'.")
@click.option("--target", metavar="NAME", help="For dbt: what target.name is. By default, that of profiles.yml.")
def push(files: tuple[Path, ...], dry_run: bool, partial: bool, variables: str | None, target: str | None) -> None:
    """Import a dbt project, SQL queries, Airfold YAML or TOML.

    All of them are added, or none. A folder stands for the files in it. Every error is listed, with its file and line.

    \b
    flowlets push shop_dbt/
    flowlets push report.sql
    flowlets push airfold/ --dry-run
    """
    from flowlets.importers import push as pushing
    from flowlets.importers.dbt.project import parse_vars

    project = current_project()
    dbt_vars = parse_vars(variables or "")
    with working() as job:
        pushed = pushing.push(
            project, job, files, dry_run=dry_run, partial=partial, dbt_vars=dbt_vars, dbt_target=target
        )
    for definition in pushed:
        say(f"{definition.change:9} {definition.file}")
    if dry_run:
        notice("dry run: nothing was written")
