"""Counts the rows of every op and stream of a draft, and those that a NULL condition or a join lost."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from flowlets.authoring.drafts.draft import INPUT
from flowlets.ir.dialect import to_sql
from flowlets.ir.relation import Relation, upstream
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.events import RowsRejected, RowsWarned
from flowlets.model.tables import Column
from flowlets.plan.planner import BuiltStep
from flowlets.plan.wiring import WiredStep
from flowlets.preview.errors import catching
from flowlets.preview.outcome import Point, RowCount
from flowlets.preview.reader import PreviewReader
from flowlets.preview.subject import DraftPlan


def note_on(reader: PreviewReader, rows: Relation) -> str:
    """Say which rows an op lost to a NULL condition or a join. `rows` are those that it gives."""
    if (note := reader.known("note", rows)) is None:
        note = _about_nulls(reader, rows) or _about_matches(reader, rows)
        reader.remember("note", rows, note)
    return str(note)


def dropped_by_null(reader: PreviewReader, rows: Relation, among: Relation) -> int:
    """How many rows of `among`, which is all or part of the input of `rows`, made its condition NULL."""
    where = rows.tree.args.get("where") if rows.tree and rows.streams is None else None
    if not where or rows.random or rows.inputs[0].all_columns != among.all_columns:
        return 0
    select = f"SELECT count(*) FROM {among.name} WHERE ({to_sql(where.this)}) IS NULL"
    return int(reader.ask(select, [among], rows.values)[0][0])


def _about_nulls(reader: PreviewReader, rows: Relation) -> str:
    if len(rows.inputs) != 1 or not rows.row_wise or reader.count(rows) == reader.count(rows.inputs[0]):
        return ""
    dropped = dropped_by_null(reader, rows, rows.inputs[0])
    return f"{dropped:,} dropped by NULL" if dropped else ""


def _about_matches(reader: PreviewReader, rows: Relation) -> str:
    joins = rows.tree.args.get("joins") if rows.tree and rows.streams is None else None
    if not joins or len(rows.inputs) != 2 or joins[0].method == "ASOF" or joins[0].kind in ("SEMI", "ANTI"):
        return ""
    (left, right), on = rows.inputs, joins[0].args.get("on")
    if on is None or not on.find(exp.Column) or rows.random:  # a cross join is meant to multiply
        return ""
    matches = f"SELECT (SELECT count(*) FROM {right.name} AS r WHERE {to_sql(on)}) AS matches FROM {left.name} AS l"
    select = f"SELECT count(*) FILTER (matches > 1), count(*) FILTER (matches = 0) FROM ({matches})"
    [(multiplied, unmatched)] = reader.ask(select, [left, right], rows.values)
    counts = {"multiplied": multiplied, "unmatched": unmatched}
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)


class PreviewStats:
    def __init__(self, subject: DraftPlan) -> None:
        self.subject = subject
        self.columns: dict[str, tuple[Column, ...]] = {}
        self.counts: dict[str, RowCount] = {}
        self.errors: dict[str, FlowletsError] = {}
        self.op_columns: dict[Point, tuple[Column, ...]] = {}
        self.op_counts: dict[Point, RowCount] = {}
        self._stages: dict[str, list[Relation]] = {}
        self._counted: set[str] = set()
        self._searched: set[str] = set()  # the keys of the relations whose warnings are noted

    def bind(self, reader: PreviewReader, step: str) -> BuiltStep:
        """Note the columns of its ops, and of what it reads even if it cannot be built: a form completes from them."""
        built = self.subject.built(reader, step)
        self._stages[step] = stages = list(built.stages)
        self.op_columns |= {(step, index): rows.columns for index, rows in enumerate(stages, INPUT)}
        for name in self.subject.node(reader, step).reads:
            with catching():
                self.columns[name] = self.subject.stream(reader, name).rows.columns
        return built

    def recall(self, reader: PreviewReader, step: str | None) -> None:
        """Note the counts of a bound step's ops that are known already."""
        for index, rows in enumerate(self._stages.get(step or "", ()), INPUT):
            if step and (count := reader.known_count(rows)) is not None:
                note = reader.known("note", rows) if index != INPUT else ""
                self.op_counts[step, index] = RowCount(count, self.subject.basis(rows) != "sample", note or "")

    def count_ops(self, reader: PreviewReader, step: str) -> Iterator[None]:
        """Count the rows after the ops of a bound step. Pauses after each op."""
        try:
            for index, rows in enumerate(self._stages.get(step, ()), INPUT):
                reader.count(rows)
                if index != INPUT:
                    note_on(reader, rows)
                yield
        finally:
            self.recall(reader, step)

    def count(self, reader: PreviewReader) -> Iterator[None]:
        """Count the rows of every stream. Pauses after each step."""
        nodes = self.subject.nodes(reader)
        for name in self.subject.draft.inputs:
            self._count(reader, name)
        later = {node.name.lower() for node in nodes}
        for node in nodes:
            if node.name not in self._counted:
                # A source that a step's name hides goes by its folder.
                reads = [f"sources/{name}" if name.lower() in later else name for name in node.reads]
                self._count_step(reader, node, reads)
                self._counted.add(node.name)
                yield
            later.discard(node.name.lower())

    def _count_step(self, reader: PreviewReader, node: WiredStep, reads: list[str]) -> None:
        built = self.bind(reader, node.name)
        with catching():  # counting its streams meets the same error
            list(self.count_ops(reader, node.name))
        inner = [f"{node.name}.{name}" for step in (built.inner.nodes if built.inner else ()) for name in _own(step)]
        errors = [built.error, *(self._count(reader, name) for name in [*reads, *_own(node), *inner])]
        if error := next(filter(None, errors), None):
            self.errors[node.name] = self.subject.located(error)

    def _count(self, reader: PreviewReader, name: str) -> FlowletsError | None:
        with catching() as caught:
            if name not in self.counts:
                rows = self.subject.stream(reader, name).rows
                self.columns[name] = rows.columns
                self.counts[name] = RowCount(reader.count(rows), self.subject.basis(rows) != "sample")
                self._note_findings(reader, name, rows)
        return caught[0] if caught else None

    def _note_findings(self, reader: PreviewReader, name: str, rows: Relation) -> None:
        """Tell of rejected and warned rows as a run would. A check that passed earlier does not tell of them again."""
        notices = self.subject.session.notices
        if name.endswith(".rejects") and not rows.scan and (count := reader.count(rows)):
            notices[f"{counted(count, 'row')} rejected: see {name} in the Graph"] = ""
        for pipeline, its_name, rejects in list(self.subject.session.planner.rejects_upstream.values()):
            if count := reader.count(rejects):
                notices[str(RowsRejected(count, its_name, pipeline=pipeline))] = ""
        for relation in upstream([rows], stop=lambda relation: relation.key in self._searched):
            for check in relation.checks:
                if check.warning and (count := reader.count(check.offenders)):
                    notices[str(RowsWarned(count, check.warning))] = ""
            self._searched.add(relation.key)


def _own(node: WiredStep) -> list[str]:
    """List what a step is counted by: a write by the rows it would write, a one-output fragment by its name too."""
    by_step = node.step.write or (node.fragment and len(node.gives) == 1)
    return [stream.name for stream in node.gives] + [node.name] * bool(by_step)
