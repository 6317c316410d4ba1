"""The command that answers a question in SQL."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from flowlets.cli.common import output_format, output_options, print_rows, working

HEADING = "Run"


@click.command()
@click.argument("sql")
@click.argument(
    "files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path, allow_dash=True, readable=False)
)
@output_options
def query(sql: str, files: tuple[Path, ...], format: str | None, out: Path | None) -> None:
    """Run a SELECT over sources, pipelines and files.

    Each FILE is a table of its own name, and the first is also `this`. FILE may be - for stdin. Files need no project.

    \b
    flowlets query "SELECT status, count(*) FROM orders GROUP BY ALL"
    flowlets query 'FROM "clean_orders.tidy" LIMIT 5'
    flowlets query "SELECT max(total) FROM this" orders.csv
    """
    from flowlets.build.query import querying
    from flowlets.connectors.files import require_writable
    from flowlets.connectors.readers.files import rereadable, spool
    from flowlets.project.project import find_project, scratch_project, temporary_folder

    project, format = find_project(Path()) or scratch_project(), output_format(format, out)
    if out:
        require_writable(project, out)
        if out.exists() and any(file.exists() and file.samefile(out) for file in files):
            raise click.BadParameter("the query reads that file", param_hint="--out")
    readable = [
        spool(sys.stdin.buffer, temporary_folder()) if str(file) == "-" else rereadable(file, temporary_folder())
        for file in files
    ]
    with working() as job, querying(project, job, sql, readable) as rows:
        print_rows(rows, format, out, job)
