"""The command that makes a source of a file."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

import click

from flowlets.cli.common import current_project, notice, pairs_option, say, working
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError

_SETTING = re.compile(r'\b(delimiter|encoding|decimal|date_format|sheet|skip|on_error) = ("[^"]*"|\d+)')


@click.command()
@click.argument("files", metavar="FILE", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--name", help="The source's name. By default, the file's.")
@click.option("--replace", is_flag=True, help="Write over a source of that name.")
@pairs_option("--type", "columns", "A column's type, in place of the one found.", "COLUMN=TYPE")
@click.option("--null", "nulls", multiple=True, metavar="TEXT", help="A cell text that means NULL. Repeatable.")
@click.option("--date-format", metavar="FORMAT", help="How dates are written, such as %d/%m/%Y.")
@click.option("--decimal", type=click.Choice(".,"), help="The mark before a number's fraction.")
@click.option("--delimiter", help=r"What separates cells; \t is a tab.")
@click.option("--encoding", help="Such as cp1251, for text that is not UTF-8, UTF-16 or Windows-1252.")
@click.option("--skip", type=int, metavar="LINES", help="Lines above the header.")
@click.option("--header/--no-header", default=True, help="Whether the first row holds the column names.")
@click.option("--sheet", help="The sheet of a workbook.")
@click.option("--on-error", type=click.Choice(("fail", "reject")), help="What a bad row does.")
@click.option("--origin", is_flag=True, help="Add the columns _file and _row.")
def add(files: tuple[Path, ...], name: str | None, replace: bool, **keys: Any) -> None:
    """Make a source of a data file, with the types found.

    FILE is CSV, TSV, JSON, NDJSON, Parquet or xlsx, a folder of them, or a glob in quotes.
    The options are needed only where the file could be read in several ways.

    \b
    flowlets add data/orders.csv
    flowlets add 'logs/*.ndjson.gz' --name events
    """
    from flowlets.authoring.sources import add_source
    from flowlets.model.source import Source

    if len(files) > 1:
        raise click.UsageError(f"got {len(files)} files; to read them as one source, put the glob in quotes")
    settings = Source.parse({key: value for key, value in keys.items() if value is not None})
    with working() as job:
        try:
            added = add_source(current_project(), job, files[0], name, settings, replace=replace)
        except FlowletsError as error:
            error.fix = error.fix and error.fix + _as_options(error.fix)
            raise
    say(f"{added.file}: {counted(added.rows, 'row')}, {counted(len(added.columns), 'column')}")
    notice(f"next: flowlets run {added.name}")


def _as_options(fix: str) -> str:
    """Reword advice about keys as options, since there is no file yet in which to set one."""
    options = [f"--{key.replace('_', '-')} {shlex.quote(value.strip(chr(34)))}" for key, value in _SETTING.findall(fix)]
    return f"\n  with add: {' or '.join(options)}" if options else ""
