"""The command that draws the project."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from flowlets.cli.common import current_project, print_records, say

HEADING = "Look"

_FORMATS = ("text", "mermaid", "table", "csv", "json", "ndjson", "parquet", "xlsx")
_BY_SUFFIX = {".txt": "text", ".mmd": "mermaid", ".mermaid": "mermaid"}


@click.command()
@click.argument("selectors", nargs=-1, metavar="[SELECTOR...]")
@click.option("--format", type=click.Choice(_FORMATS), help="By default a drawing on a terminal, and CSV in a pipe.")
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Write to FILE, atomically.")
def graph(selectors: tuple[str, ...], format: str | None, out: Path | None) -> None:
    """Draw which pipeline reads what.

    A selector is NAME, +NAME (and all upstream) or NAME+ (and all downstream).

    \b
    flowlets graph +revenue
    flowlets graph --format mermaid
    """
    from flowlets.disk import write_file
    from flowlets.project.overview import Overview

    overview = Overview(current_project().graph(), selectors)
    format = format or (_BY_SUFFIX.get(out.suffix) if out else "text" if sys.stdout.isatty() else None)
    if format not in ("text", "mermaid"):
        return print_records({"from": "VARCHAR", "to": "VARCHAR"}, overview.edges(), format, out)
    text = "\n".join(overview.mermaid() if format == "mermaid" else overview.drawing())
    return write_file(out, f"{text}\n") if out else say(text)
