"""Puts an outcome in words: one line for a list, and blocks that the command line and the app each draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from flowlets.authoring.steps import instantiate
from flowlets.authoring.upgrade.moves import Held, Move
from flowlets.authoring.upgrade.review import UpgradeResult
from flowlets.build.impact.report import (
    Block,
    Changes,
    Heading,
    cause,
    downstream_blocks,
    impact_blocks,
    impact_summary,
)
from flowlets.model.base import Table
from flowlets.model.display import listed
from flowlets.model.errors import FlowletsError, UnknownColumn
from flowlets.model.params import Param, bind_arguments
from flowlets.model.pipeline import Step
from flowlets.project.diffs import DiffLine, diff, diff_ops
from flowlets.project.project import Project
from flowlets.project.version_store import require_version_store
from flowlets.project.versions import Version, load_version


def summary(outcome: UpgradeResult, *, with_place: bool = True) -> str:
    if outcome.error:
        reason = cause(outcome.error, with_place=with_place)
        return f"{outcome.broken.name} would not run: {reason}" if outcome.broken else reason
    parts = [impact_summary(outcome.impact)]
    if len(outcome.user.steps) > 1:
        parts.append(f"for {listed([use.step for use in outcome.user.steps])} together")
    if reached := [impact.name for impact in outcome.downstream if impact.verdict == "changes"]:
        parts.append(f"downstream, it changes {listed(reached)}")
    elif outcome.downstream and outcome.verdict == "changes":
        parts.append(f"read by {listed([impact.name for impact in outcome.downstream])}")
    return "; ".join(parts)


def findings(outcome: UpgradeResult) -> Iterator[Block]:
    """Yield what the review found: the error, or the columns and rows that differ, here and downstream."""
    if outcome.broken and outcome.error:
        yield Heading(f"{outcome.broken.name}, downstream, would not run")
        yield outcome.error
    if outcome.verdict != "edited":
        yield from impact_blocks(outcome.impact)
    if outcome.movable:
        yield from downstream_blocks(outcome.downstream)


def definition_changes(project: Project, user: Move | Held, version: Version) -> Iterator[Block]:
    """Yields how each step's ops would change; for an edited step, how they differ from its version."""
    with suppress(FlowletsError):  # its file is broken, or its version is gone: the verdict says all there is
        pipeline = user.before.value if isinstance(user, Move) else project.catalog.pipeline(user.pipeline).value
        for use in user.steps:
            index = pipeline.index_of(use.step)
            if index is None:
                continue
            step = pipeline.steps[index]
            if use.state == "edited":
                yield Heading(f"Step {use.step} was edited after it was made from v{use.version}")
                yield Changes(edits_of(project, step, pipeline.params))
                continue
            yield Heading(f"Step {use.step}: v{use.version} → v{version.number}")
            if isinstance(user, Move) and step.ops is not None:
                yield Changes(diff_ops(*map(_bare_ops, (step, user.after.value.steps[index]))))
            else:
                yield Changes(_just_changes(diff(_version_of(project, step).definition, version.definition)))


def edits_of(project: Project, step: Step, outer: Sequence[Param]) -> list[DiffLine]:
    """Compares the ops that a step's version and arguments give with those that the step has."""
    assert step.flowlet
    made = instantiate(_version_of(project, step), step.name, step.flowlet.args, outer)
    return diff_ops(_bare_ops(made), _bare_ops(step))


def suspect_param(outcome: UpgradeResult, version: Version) -> str | None:
    """Finds the param whose argument is missing, or names a column that is not there."""
    error, user = outcome.error, outcome.user
    if isinstance(user, Held):
        return error.param if error else None
    if not isinstance(error, UnknownColumn) or outcome.broken:
        return None
    moved = [step for step in user.after.value.steps if any(use.step == step.name for use in user.steps)]
    for use in filter(None, (step.flowlet or step.fragment for step in moved)):
        for name, argument in bind_arguments(version.definition.params, use.args).items():
            if argument and argument.type in ("column", "columns") and argument.value in (error.name, (error.name,)):
                return name
    return None


def _just_changes(lines: Sequence[DiffLine]) -> list[DiffLine]:
    """Keeps the changed lines, each under the name of its step, and without tests."""
    kept: list[DiffLine] = []
    step = None
    for line in lines:
        if line.text.startswith("step "):
            step = line if line.sign == " " else None
        if line.sign != " " and not line.text.startswith("test "):
            kept += [step, line] if step else [line]
            step = None
    return kept


def _bare_ops(step: Step) -> list[Table]:
    return [{key: value for key, value in op.items() if key != "note"} for op in step.ops or ()]


def _version_of(project: Project, step: Step) -> Version:
    use = step.flowlet or step.fragment
    assert use
    version_store = require_version_store(project.catalog, use.name)
    return load_version(version_store, version_store.number(str(use.version)))
