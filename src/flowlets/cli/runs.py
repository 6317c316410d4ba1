"""The command that shows the run history."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from flowlets.cli.build import one_line
from flowlets.cli.common import current_project, name_argument, notice, output_options, print_records

HEADING = "Look"

_ON_A_TERMINAL = 40
_COLUMNS = {
    "run": "BIGINT",
    "name": "VARCHAR",
    "command": "VARCHAR",
    "started_at": "TIMESTAMP WITH TIME ZONE",
    "seconds": "DOUBLE",
    "state": "VARCHAR",
    "rows": "BIGINT",
    "rejected": "BIGINT",
    "warnings": "BIGINT",
    "detail": "VARCHAR",
}


@click.command()
@name_argument("pipeline", "source", required=False)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N rows; on a terminal, 40.")
@output_options
def runs(name: str | None, limit: int | None, format: str | None, out: Path | None) -> None:
    """Show what was built, run and ingested, newest first.

    \b
    flowlets runs
    flowlets runs revenue --limit 5
    """
    from zoneinfo import ZoneInfo

    from flowlets.project import runs as history

    project = current_project()
    cut = not (limit or format or out) and sys.stdout.isatty()
    records = history.runs(project, name, limit=_ON_A_TERMINAL if cut else limit)
    zone = ZoneInfo(project.settings.timezone)
    rows = [
        record._replace(
            started_at=record.started_at.astimezone(zone).replace(microsecond=0),
            seconds=record.seconds and round(record.seconds, 3),
            detail=one_line(record.detail, record.notices),
        )[: len(_COLUMNS)]
        for record in records
    ]
    print_records(_COLUMNS, rows, format, out)
    if cut and len(rows) == _ON_A_TERMINAL:
        notice("for more, add --limit")
