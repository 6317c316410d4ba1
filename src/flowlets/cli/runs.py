"""The command that shows the run history."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from flowlets.cli.build import one_line
from flowlets.cli.common import current_project, name_argument, notice, output_options, print_records, unlisted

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
# On a terminal that is less wide, all of the columns would leave no room for the detail.
_WIDE = 130
_NARROW = {"when": "VARCHAR", "name": "VARCHAR", "command": "VARCHAR", "state": "VARCHAR", "detail": "VARCHAR"}


@click.command()
@name_argument("pipeline", "source", required=False)
@click.option(
    "--limit", type=unlisted(click.IntRange(1)), metavar="N", help="Only the newest N rows; on a terminal, 40."
)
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
    to_look_at = not (format or out) and sys.stdout.isatty()
    cut = to_look_at and not limit
    zone, columns = ZoneInfo(project.settings.timezone), _COLUMNS
    rows = []
    for record in history.runs(project, name, limit=_ON_A_TERMINAL if cut else limit):
        started = record.started_at.astimezone(zone).replace(microsecond=0)
        seconds, detail = record.seconds and round(record.seconds, 3), one_line(record.detail, record.notices)
        row = record._asdict() | {"started_at": started, "seconds": seconds, "detail": detail}
        rows.append(row | {"when": f"{started:%m-%d %H:%M}"})
    if to_look_at and os.get_terminal_size().columns < _WIDE:
        columns = _NARROW
    print_records(columns, [[row[column] for column in columns] for row in rows], format, out)
    if cut and len(rows) == _ON_A_TERMINAL:
        notice("for more, add --limit")
