"""The command that reviews another version for its users, and moves them to it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flowlets.cli.common import (
    current_project,
    name_argument,
    notice,
    output_options,
    pairs_option,
    print_records,
    say,
    unlisted,
    working,
)
from flowlets.cli.impact import print_block
from flowlets.model.display import counted, printable

if TYPE_CHECKING:
    from flowlets.authoring.upgrade.review import Review, UpgradeResult

_TEXT, _NUMBER = "VARCHAR", "BIGINT"
_COLUMNS = {
    "pipeline": _TEXT,
    "step": _TEXT,
    "from": _NUMBER,
    "to": _NUMBER,
    "verdict": _TEXT,
    "rows_added": _NUMBER,
    "rows_removed": _NUMBER,
    "detail": _TEXT,
}


@click.command()
@name_argument("flowlet", "fragment")
@click.option("--pipeline", "pipelines", multiple=True, metavar="NAME", help="Only this pipeline; it may be repeated.")
@pairs_option("--arg", "args", "Override an argument in every step under review.")
@pairs_option("--arg-param", "passed", "Pass the pipeline's PARAM as the argument NAME.", "NAME=PARAM")
@pairs_option("--param", "params", "A value for a param of the pipelines, to run them with.")
@click.option("--diff", "show_diff", is_flag=True, help="Show the ops, columns and rows that differ, not the list.")
@click.option(
    "--limit",
    type=unlisted(click.IntRange(1, 100_000)),
    default=10,
    metavar="N",
    help="How many sample rows --diff shows of each kind of change.",
)
@click.option("--apply", is_flag=True, help="Upgrade the steps whose verdict is same or changes.")
@output_options
@click.pass_context
def upgrade(
    context: click.Context,
    name: str,
    pipelines: tuple[str, ...],
    args: dict[str, str],
    passed: dict[str, str],
    params: dict[str, str],
    show_diff: bool,
    limit: int,
    apply: bool,
    format: str | None,
    out: Path | None,
) -> None:
    """Preview a flowlet's new version in its users, and apply it.

    Each pipeline that is on another version is run both ways, on all its data. Nothing is written without --apply.

    \b
    flowlets upgrade dedupe-by-key
    flowlets upgrade dedupe-by-key --pipeline orders --diff
    flowlets upgrade dedupe-by-key@1 --apply      # roll back
    """
    from flowlets.authoring.adopt.adoption import find_matches
    from flowlets.authoring.upgrade.moves import Move
    from flowlets.authoring.upgrade.review import Review
    from flowlets.model.versioned import Flowlet

    if show_diff and (format or out):
        raise click.UsageError("--diff cannot be used with --format or --out")
    given = {**args, **{key: {"param": param} for key, param in passed.items()}}
    review = Review(current_project(), name, pipelines=pipelines, args=given, params=params)
    with working() as job:
        outcomes = list(review.outcomes(job, limit if show_diff else 0))
    if show_diff:
        _print_details(review, outcomes)
    else:
        print_records(_COLUMNS, _records(review, outcomes), format, out)
        _tell_breaks(review, outcomes)
    movable = [result.user for result in outcomes if result.movable and isinstance(result.user, Move)]
    if apply and movable:
        with working() as job:
            review.apply(job, movable)
    notice(_conclusion(review, outcomes, applied=apply))
    if not pipelines and isinstance(review.version.definition, Flowlet):
        with working() as job:
            matches = find_matches(review.project, job, review.version)
        if matches:
            notice(f"{counted(len(matches), 'other step')} could use it as it is: flowlets adopt {name}")
    context.exit(int(apply and any(result.verdict == "breaks" for result in outcomes)))


def _records(review: Review, outcomes: Sequence[UpgradeResult]) -> Iterable[Sequence[object]]:
    from flowlets.authoring.upgrade.report import summary

    for result in outcomes:
        detail = "; ".join(filter(None, [summary(result), _fix(review, result)]))
        steps: list[tuple[object, object]] = [(use.step, use.version) for use in result.user.steps]
        for step in steps or [(None, None)]:
            yield (
                result.user.pipeline,
                *step,
                review.version.number,
                result.verdict,
                result.impact.added,
                result.impact.removed,
                detail,
            )


def _fix(review: Review, outcome: UpgradeResult) -> str:
    from flowlets.authoring.upgrade.report import suspect_param

    fix, param = outcome.error.fix if outcome.error else None, suspect_param(outcome, review.version)
    if not param or "--arg" in (fix or ""):
        return fix or ""
    return f"give --pipeline {outcome.user.pipeline} --arg {param}=…" + (f" ({fix})" if fix else "")


def _tell_breaks(review: Review, outcomes: Sequence[UpgradeResult]) -> None:
    """Print why each one breaks, since a table in a narrow terminal has no room for it."""
    from flowlets.authoring.upgrade.report import summary

    for result in outcomes:
        if result.verdict == "breaks":
            fix = _fix(review, result)
            notice(f"{result.user.pipeline} breaks: {summary(result)}" + f"\n  fix: {fix}" * bool(fix))


def _conclusion(review: Review, outcomes: Sequence[UpgradeResult], *, applied: bool) -> str:
    if not outcomes:
        return f"no step is on a version other than {review.version.title}"
    movable = sum(len(result.user.steps) for result in outcomes if result.movable)
    steps = f"{movable} of {counted(sum(len(result.user.steps) or 1 for result in outcomes), 'step')}"
    return f"moved {steps} to {review.version.title}" if applied else f"nothing was written: --apply would move {steps}"


def _print_details(review: Review, outcomes: Sequence[UpgradeResult]) -> None:
    from flowlets.authoring.upgrade.report import definition_changes, findings

    for result in outcomes:
        click.secho(printable(f"== {result.user.pipeline}: {result.verdict}"), bold=True)
        for block in (*definition_changes(review.project, result.user, review.version), *findings(result)):
            print_block(block)
        say("")
