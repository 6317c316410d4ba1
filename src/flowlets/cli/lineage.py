"""The command that follows a column through the project."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import current_project, output_options, print_records, working

HEADING = "Look"


@click.command()
@click.argument("column", metavar="NAME.COLUMN")
@click.option("--down", is_flag=True, help="List the pipelines that it reaches, not the sources behind it.")
@click.option("--via", is_flag=True, help="Also list the steps and ops that it passes through.")
@output_options
def lineage(column: str, down: bool, via: bool, format: str | None, out: Path | None) -> None:
    """Show where a column comes from, or where it goes.

    The role is `value` where values flow, and `rows` where a column only decides which rows there are.

    \b
    flowlets lineage revenue.total
    flowlets lineage customers.email --down
    """
    from flowlets.build.lineage import lineage as follow

    with working() as job:
        links = follow(current_project(), job, column, down=down)
    columns = dict.fromkeys(["name", "column", "role", *(["via"] if via else [])], "VARCHAR")
    records = [(*link[:3], " → ".join(map(str, link.hops)) or None)[: len(columns)] for link in links]
    print_records(columns, records, format, out)
