"""Commands on the project as a whole."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import current_project, notice, say, working
from flowlets.model.display import counted


@click.command()
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Make a new project, with the starter flowlets."""
    from flowlets.authoring import starters

    notice(f"made a project in {starters.init(folder).root}; next: flowlets add FILE")


@click.command()
@click.option("--strict", is_flag=True, help="Also fail on outdated steps, and on whatever had to be skipped.")
@click.pass_context
def check(context: click.Context, strict: bool) -> None:
    """Check every definition and column, without running anything.

    It needs no data and no write access, so it suits CI.
    """
    from flowlets.authoring.adopt.adoption import hints
    from flowlets.build import check as checking

    with working() as job:
        report = checking.check(current_project(), job)
    groups = {"error": report.faults, "skipped": report.skipped, "note": report.outdated}
    for label, errors in groups.items():
        for error in errors:
            notice(f"{label}: {error}")
    for hint in hints(current_project()):
        notice(f"hint: {hint}")
    counts = [
        f"{len(report.skipped)} skipped" * bool(report.skipped),
        f"{len(report.outdated)} outdated" * bool(report.outdated),
    ]
    say(", ".join(filter(None, [counted(report.files, "file"), counted(len(report.faults), "fault"), *counts])))
    context.exit(int(bool(report.faults or (strict and (report.skipped or report.outdated)))))
