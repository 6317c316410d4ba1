"""Commands on materialized pipelines."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import current_project, name_argument, notice, output_options, print_records, say, working
from flowlets.model.errors import FlowletsError


@click.command()
@name_argument("pipeline", name="pipeline")
@click.option(
    "--to",
    "target",
    metavar="SOURCE",
    help="The target's name; by default the pipeline's. It is created if it is missing.",
)
@click.option("--replace", is_flag=True, help="Give an existing target the columns of the pipeline's result.")
def materialize(pipeline: str, target: str | None, replace: bool) -> None:
    """Store a pipeline's result as a table, updated incrementally.

    \b
      flowlets materialize rollup --to hourly
    """
    from flowlets.build import materialize as targets

    with working() as job:
        outcome = targets.materialize(current_project(), job, pipeline, target, replace=replace)
    say(str(outcome))


@click.command()
@click.argument("names", nargs=-1)
@click.option("--full", is_flag=True, help="Rebuild from the rows that are there now, even if files were removed.")
def refresh(names: tuple[str, ...], full: bool) -> None:
    """Bring targets up to date: all, or those named."""
    from flowlets.build import materialize as targets

    with working() as job:
        outcomes = targets.refresh(current_project(), job, names, full=full)
    for outcome in outcomes:
        (notice if outcome.error else say)(str(outcome))
    if not outcomes:
        notice("no pipeline is materialized: see `flowlets materialize --help`")
    if failed := [outcome.target for outcome in outcomes if outcome.error]:
        raise FlowletsError(f"not up to date: {', '.join(failed)}")
    current_project().graph().require_unbroken()


@click.command()
@click.argument("names", nargs=-1)
@output_options
def verify(names: tuple[str, ...], format: str | None, out: Path | None) -> None:
    """Compare targets with a full recompute: all, or those named."""
    from flowlets.build.materialize import verify as verdicts_of

    with working() as job:
        verdicts = verdicts_of(current_project(), job, names)
    columns = {"pipeline": "VARCHAR", "target": "VARCHAR", "rows": "BIGINT", "missing": "BIGINT", "extra": "BIGINT"}
    print_records(columns, [verdict[: len(columns)] for verdict in verdicts], format, out)
    for verdict in (wrong := [verdict for verdict in verdicts if verdict.detail]):
        notice(f"{verdict.target}: {verdict.detail}")
    if wrong:
        differing = [verdict.target for verdict in wrong if verdict.rows is not None]
        fix = f"rebuild: flowlets refresh --full {' '.join(differing)}" if differing else None
        raise FlowletsError(f"not equal to a recompute: {', '.join(verdict.target for verdict in wrong)}", fix)


@click.command()
@output_options
def status(format: str | None, out: Path | None) -> None:
    """Show how and when each target was updated, or why it fails."""
    from flowlets.build.materialize import statuses

    with working() as job:
        found = statuses(current_project(), job)
    columns = {"pipeline": "VARCHAR", "target": "VARCHAR", "strategy": "VARCHAR", "reason": "VARCHAR", "rows": "BIGINT"}
    rows = [(*row[: len(columns)], row.updated_at) for row in found]
    print_records(columns | {"updated_at": "TIMESTAMP WITH TIME ZONE"}, rows, format, out)
    if failed := [row.target for row in found if row.state == "failed"]:
        raise FlowletsError(f"not up to date: {', '.join(failed)}")
    current_project().graph().require_unbroken()
