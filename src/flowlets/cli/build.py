"""The command for cron and CI: it builds the project."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flowlets.cli.common import current_project, notice, output_format, output_options, print_records, unlisted, working
from flowlets.model.display import counted, duration

if TYPE_CHECKING:
    from flowlets.model.events import Event

HEADING = "Run"

_NOTHING = "nothing to build: build runs pipelines with a target, a write step or an assert, unless build = false"
_COLUMNS = {"name": "VARCHAR", "state": "VARCHAR", "rows": "BIGINT", "seconds": "DOUBLE", "detail": "VARCHAR"}


@click.command()
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]...")
@click.option("--full", is_flag=True, help="Do all the work again, whether or not anything has changed.")
@click.option("--offline", is_flag=True, help="Do not pull sources: use their last copies.")
@click.option("--threads", type=unlisted(click.IntRange(1)), metavar="N", help="How many pipelines may run at once.")
@output_options
@click.pass_context
def build(
    context: click.Context,
    selectors: tuple[str, ...],
    full: bool,
    offline: bool,
    threads: int | None,
    format: str | None,
    out: Path | None,
) -> None:
    """Pull sources, update targets, and run writes and checks.

    It works in dependency order, and only on what has changed. A failure stops what is downstream of it and nothing
    else, and the exit status is then 1.

    \b
    flowlets build              everything
    flowlets build revenue      one pipeline
    flowlets build +revenue     it and everything upstream
    flowlets build orders+      it and everything downstream
    """
    from flowlets.build import building

    project, format = current_project(), output_format(format, out)
    if out:
        from flowlets.connectors.files import require_writable

        require_writable(project, out)
    with working() as job:
        log = _Log()
        job.listeners[:] = [log.hear]
        try:
            results = building.build(project, job, selectors, full=full, offline=offline, threads=threads)
        finally:
            for text in log.untold(job.notices):
                notice(text)
    rows = [(node.node, node.state, node.rows, round(node.seconds, 3), one_line(node.detail)) for node in results]
    print_records(_COLUMNS, rows, format, out)
    states = Counter(node.state for node in results)
    counts = ", ".join(
        f"{states[state]:,} {state}" for state in ("built", "unchanged", "failed", "skipped") if states[state]
    )
    notice(counts or _NOTHING)
    context.exit(int(states["failed"] > 0))


def one_line(detail: str, notices: Iterable[str] = ()) -> str:
    """Join a node's detail, and the notices that say more, into one line."""
    texts = [detail, *(text for text in notices if text not in detail)]
    return "; ".join(line.strip() for text in texts for line in text.splitlines())


class _Log:
    """Writes one line for each node to a log. A terminal shows progress, so there only what needs a look is told."""

    def __init__(self) -> None:
        self._told: set[str] = set()  # a source's notice comes with each of its readers

    def hear(self, event: Event) -> None:
        from flowlets.model.events import NodeFinished

        if not isinstance(event, NodeFinished):
            return
        notices = [text for text in self.untold(event.notices) if text not in event.detail]
        if not sys.stderr.isatty():
            rows = "" if event.rows is None else counted(event.rows, "row")
            took = duration(event.seconds) if event.state in ("built", "failed") else ""
            facts = ", ".join(filter(None, [rows, took, one_line(event.detail, notices)]))
            notice(f"{event.state:<9} {event.node}" + (f": {facts}" if facts else ""))
            return
        for text in notices:
            notice(f"{event.node}: {text}")
        if event.state == "failed":
            notice(f"{event.node} failed: {event.detail}")

    def untold(self, notices: Iterable[str]) -> list[str]:
        new = [text for text in notices if text not in self._told]
        self._told.update(new)
        return new
