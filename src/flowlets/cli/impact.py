"""The command that shows what the working tree changes, and how every comparison of rows is printed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flowlets.cli.common import Command, current_project, notice, pairs_option, print_records, say, unlisted, working
from flowlets.model.display import printable

if TYPE_CHECKING:
    from flowlets.build.impact.comparison import Impact
    from flowlets.build.impact.report import Block

HEADING = "Version and reuse"

_FORMATS = ("table", "csv", "json", "ndjson", "parquet", "xlsx", "markdown")
_COLUMNS = {
    "name": "VARCHAR",
    "verdict": "VARCHAR",
    "rows_added": "BIGINT",
    "rows_removed": "BIGINT",
    "detail": "VARCHAR",
}
_COLOURS = {"+": "green", "-": "red"}


def comparison_options(command: Command) -> Command:
    """Add `show_diff`, `limit`, `params`, `format` and `out`."""
    options = [
        click.option("--diff", "show_diff", is_flag=True, help="Show the columns and rows that differ."),
        click.option(
            "--limit",
            type=unlisted(click.IntRange(1, 100_000)),
            default=10,
            metavar="N",
            help="How many sample rows --diff shows of each kind of change.",
        ),
        pairs_option("--param", "params", "A value for a param of the pipelines, to run them with."),
        click.option(
            "--format",
            type=click.Choice(_FORMATS),
            help="By default a table on a terminal; markdown suits a pull request.",
        ),
        click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Write to FILE, atomically."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("revision", default="HEAD", metavar="[REV]")
@comparison_options
@click.pass_context
def impact(
    context: click.Context,
    revision: str,
    show_diff: bool,
    limit: int,
    params: dict[str, str],
    format: str | None,
    out: Path | None,
) -> None:
    """See which rows your edits change, downstream too.

    It runs the project as it is, and as it was at the git revision REV (by default HEAD), on today's data. Nothing is
    written. It exits with 1 if a pipeline would break.

    \b
    flowlets impact
    flowlets impact --diff
    flowlets impact origin/main --diff --format markdown
    """
    from flowlets.build.impact.changes import since

    with working() as job:
        impacts = since(current_project(), job, revision, params=params, most_rows=limit if show_diff else 0)
    print_impacts(impacts, f"Impact against {revision}", format, out, with_rows=show_diff)
    if not impacts and revision == "HEAD":
        notice("to review a branch's commits, name the branch that it started from: flowlets impact main")
    context.exit(int(any(found.verdict == "breaks" for found in impacts)))


def print_impacts(
    impacts: Sequence[Impact], title: str, format: str | None, out: Path | None, *, with_rows: bool
) -> None:
    """Print the list, or with `with_rows` what differs. A format of rows always gives the list."""
    from flowlets.build.impact.report import impact_blocks, impact_summary, markdown, tally
    from flowlets.disk import write_file

    if format == "markdown" or (not format and out and out.suffix == ".md"):
        text = markdown(impacts, title, with_rows=with_rows)
        return write_file(out, text) if out else say(text.rstrip())
    if with_rows and not (format or out):
        for found in (found for found in impacts if found.verdict != "same" or found.effects):
            click.secho(printable(f"== {found.name}: {found.verdict}"), bold=True)
            for block in impact_blocks(found):
                print_block(block)
            say("")
    else:
        records = [(*found[:2], found.added, found.removed, impact_summary(found)) for found in impacts]
        print_records(_COLUMNS, records, format, out)
        causes = {str(found.error): found.name for found in reversed(impacts) if found.verdict == "breaks"}
        for error, name in reversed(causes.items()):  # a narrow terminal has no room for the detail
            notice(f"{name} breaks: {error}")
    return notice(tally(impacts))


def print_block(block: Block) -> None:
    from flowlets.build.impact.report import Changes, Heading, Remark, RowsBlock
    from flowlets.connectors.writers.table import table_text, terminal_width

    match block:
        case Heading(text):
            click.secho(f"\n{printable(text)}", bold=True)
        case Remark(text):
            say(text)
        case Changes(lines):
            for sign, text in lines:
                click.secho(f"{sign} {printable(text)}", fg=_COLOURS.get(sign))
        case RowsBlock(mark, columns, rows):
            width = terminal_width()
            *table, footer = "".join(table_text(columns, [rows], width and width - 2)).splitlines()
            for at, line in enumerate(table):
                click.secho(f"{mark} {line}" if at > 1 else f"  {line}", fg=_COLOURS.get(mark) if at > 1 else None)
            if "no room" in footer:
                say("  (more columns than fit: pipe this to `less -S`)")
        case _:
            say(str(block))
