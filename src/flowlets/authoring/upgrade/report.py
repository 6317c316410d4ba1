"""Puts an outcome in words: one line for a list, and blocks that the command line and the app each draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from flowlets.authoring.steps import instantiate
from flowlets.authoring.upgrade.moves import Held, Move
from flowlets.authoring.upgrade.review import UpgradeResult
from flowlets.build.impact.effects import RESULT, Effect
from flowlets.engines.duckdb.row_diff.compare import ColumnDiff, TextRow
from flowlets.engines.duckdb.row_diff.pairing import Sample
from flowlets.model.base import Table
from flowlets.model.display import cell_text, counted
from flowlets.model.errors import FlowletsError, UnknownColumn
from flowlets.model.params import Param, bind_arguments
from flowlets.model.pipeline import Step
from flowlets.model.tables import Column
from flowlets.project.diffs import DiffLine, diff, diff_ops
from flowlets.project.project import Project
from flowlets.project.version_store import require_version_store
from flowlets.project.versions import Version, load_version

_MOST_NAMES = 4
_MOST_CHARACTERS = 24


class Heading(NamedTuple):
    text: str


class Remark(NamedTuple):
    text: str


class Changes(NamedTuple):
    lines: Sequence[DiffLine]


class RowsBlock(NamedTuple):
    sign: Literal["+", "-", "~"]  # rows that change end in the column, its old cell and its new one
    columns: Sequence[Column]
    rows: Sequence[TextRow]


Block = Heading | Remark | Changes | RowsBlock | FlowletsError


def summary(outcome: UpgradeResult, *, with_place: bool = True) -> str:
    if error := outcome.error:
        where = [f"{outcome.broken} would not run"] if outcome.broken else []
        return ": ".join(
            [*where, *filter(None, [", ".join(error.place.labels) * with_place]), " ".join(error.cause.split())]
        )
    effects = outcome.effects or []
    parts = [f"it fails now, and would run: {outcome.mended.cause}"] if outcome.mended else []
    for effect in [] if outcome.mended else effects:
        named = len(effects) > 1 or effect.exit.name != RESULT
        parts.append(f"{effect.exit.name}: " * named + ", ".join(_facts(effect)))
    parts = parts or ["no row or column changes"]
    if len(outcome.user.steps) > 1:
        parts.append(f"for {_listed([use.step for use in outcome.user.steps])} together")
    if outcome.readers and outcome.verdict == "changes":
        parts.append(f"read by {_listed(outcome.readers)}")
    return "; ".join(parts)


def findings(outcome: UpgradeResult) -> Iterator[Block]:
    """Yields what the review found: the error, or the columns and rows that differ."""
    if outcome.error and outcome.verdict != "edited":
        whose = f"{outcome.broken}, downstream," if outcome.broken else "It"
        yield Heading(f"{whose} would not run" if outcome.verdict == "breaks" else "It could not be compared")
        yield outcome.error
    if outcome.mended:
        yield Heading("It fails now, and would run")
        yield Remark(outcome.mended.cause)
    for effect in outcome.effects or ():
        yield from _effect_blocks(effect)
    if outcome.effects == []:
        yield Heading("No row or column would change")
    if outcome.readers and outcome.movable:
        yield Remark(f"Nothing downstream would break: {_listed(outcome.readers, 12)}.")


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


def _facts(effect: Effect) -> list[str]:
    if effect.old_rows is None or effect.new_rows is None:
        return [f"{'new' if effect.old_rows is None else 'gone'}, {counted(effect.added + effect.removed, 'row')}"]
    columns, changed = effect.columns, effect.sample.changed if effect.sample else 0
    kinds = {"adds": columns.added, "drops": columns.removed, "retypes": [new for _, new in columns.retyped]}
    facts = [f"{verb} {_listed([column.name for column in found])}" for verb, found in kinds.items() if found]
    facts += ["moves columns"] * columns.moved
    counts = {"change": changed, "appear": effect.added - changed, "disappear": effect.removed - changed}
    facts += [_rows_that(verb, count) for verb, count in counts.items() if count]
    facts += ["the same rows, in another order"] * effect.reordered
    return facts + ["some values are random"] * effect.random


def _effect_blocks(effect: Effect) -> Iterator[Block]:
    name = "The result" if effect.exit.name == RESULT else f"The {'file ' * effect.exit.is_file}{effect.exit.name}"
    if effect.old_rows is None or effect.new_rows is None:
        yield Heading(f"{name} is {'new' if effect.old_rows is None else 'gone'}")
    else:
        before = f"{effect.old_rows:,} → " * (effect.old_rows != effect.new_rows)
        yield Heading(f"{name}: {before}{counted(effect.new_rows, 'row')}")
    if effect.columns:
        yield Changes(_column_lines(effect.columns, effect.new_values))
    if effect.columns.moved:
        yield Remark("The columns come in another order.")
    if effect.reordered:
        yield Remark("The same rows come in another order.")
    if effect.random:
        yield Remark("Some values are random, so rows differ between any two runs.")
    if effect.sample and not effect.sample.columns:
        yield Remark("No column is left in common, so no row is.")
    elif effect.sample:
        yield from _sample_blocks(effect, effect.sample)


def _column_lines(columns: ColumnDiff, values: Sequence[TextRow]) -> list[DiffLine]:
    lines = [DiffLine("-", f"column {name}  {kind}") for name, kind in columns.removed]
    for old, new in columns.retyped:
        lines += [DiffLine("-", f"column {old.name}  {old.type}"), DiffLine("+", f"column {new.name}  {new.type}")]
    for at, (name, kind) in enumerate(columns.added):
        first = ", ".join(_brief(row[at]) for row in values)
        lines.append(DiffLine("+", f"column {name}  {kind}" + (f"  such as {first}" if first else "")))
    return lines


def _sample_blocks(effect: Effect, sample: Sample) -> Iterator[Block]:
    if sample.changed:
        where = [f"{name} ({count:,})" for name, count in sample.changed_by_column.items()]
        yield Remark(f"{_rows_that('change', sample.changed, len(sample.changed_rows))}, in {_listed(where, 8)}")
        key = sample.key or [Column("row", "BIGINT")]
        blank = ("",) * len(key)
        cells = [
            (*(blank if at else row.key), *cell) for row in sample.changed_rows for at, cell in enumerate(row.cells)
        ]
        yield RowsBlock("~", [*key, *(Column(name, "VARCHAR") for name in ("column", "before", "after"))], cells)
    if sample.removed_rows:
        yield Remark(_rows_that("disappear", effect.removed - sample.changed, len(sample.removed_rows)))
        yield RowsBlock("-", sample.columns, sample.removed_rows)
    if sample.added_rows:
        yield Remark(_rows_that("appear", effect.added - sample.changed, len(sample.added_rows)))
        yield RowsBlock("+", sample.columns, sample.added_rows)


def _rows_that(verb: str, count: int, listed: int | None = None) -> str:
    first = f" (the first {listed:,} shown)" if listed is not None and listed < count else ""
    return f"{counted(count, 'row')} {verb}{'s' * (count == 1)}{first}"


def _brief(value: str | None) -> str:
    text = cell_text(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 1]}…"


def _listed(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
