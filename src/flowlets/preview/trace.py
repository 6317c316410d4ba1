"""Follows the rows that match a condition through every op and step of a draft."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Selection
from flowlets.ir.dialect import to_sql
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError, UnknownColumn
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column
from flowlets.plan.op_tables import gist
from flowlets.plan.planner import BuiltStep, Plan
from flowlets.preview.errors import catching
from flowlets.preview.lineage import derived, identity, same_row
from flowlets.preview.reader import PreviewReader
from flowlets.preview.stats import dropped_by_null
from flowlets.preview.subject import DraftPlan

_FOLLOWED = Column(f"{HIDDEN}followed", "BOOLEAN")


class Point(NamedTuple):
    selection: Selection
    stream: str  # the step, stream or source
    what: str  # the op, or the kind of step
    rows: Relation
    parts: bool = False  # it is one of several ways out, so rows that are missing here are not lost


class Finding(NamedTuple):
    point: Point
    rows: int | None  # that match, or came from one that did; None where that cannot be told
    lost: int = 0
    gained: int = 0
    note: str = ""


def trace(subject: DraftPlan, reader: PreviewReader, condition: str) -> list[Finding]:
    """Follow the matching rows, also when their cells change. After SQL or an aggregate they must match anew."""
    tracer = _Tracer(subject, reader, condition)
    with subject.planning(reader) as plan:
        points = list({point.selection: point for point in _points(subject, reader, plan)}.values())
    findings = [finding for point in points if (finding := tracer.at(point))]
    if not findings:
        errors = sorted(tracer.errors, key=lambda error: isinstance(error, UnknownColumn))
        raise errors[0] if errors else FlowletsError("there are no rows to follow")
    return findings


class _Tracer:
    def __init__(self, subject: DraftPlan, reader: PreviewReader, condition: str) -> None:
        self.errors: list[FlowletsError] = []
        self._subject, self._reader, self._condition = subject, reader, condition
        self._found: dict[str, Relation] = {}  # for each relation passed, the order keys of the rows followed in it
        self._ends: set[str] = set()  # where the trail was lost

    def at(self, point: Point) -> Finding | None:
        before = self._nearest(point.rows)
        with catching() as caught:
            if before and (pairs := identity(point.rows, before)):
                return self._followed(point, before, pairs)
            return self._matched(point, before)
        error = caught[0]
        if not before:
            self.errors.append(error)
            return None
        self._ends.add(point.rows.key)
        gone = isinstance(error, UnknownColumn) and f"rows are recomputed here, without {error.name}"
        return Finding(point, None, note=gone or error.cause)

    def _nearest(self, rows: Relation) -> Relation | None:
        """The closest relation upstream in which the rows were followed. Only SQL has no one main input."""
        waiting, seen = [rows], set()
        for node in waiting:
            if node.key in self._found:
                return node
            seen.add(node.key)
            inputs = node.inputs if node.streams else node.inputs[:1]
            waiting += [other for other in inputs if other.key not in seen and other.key not in self._ends]
        return None

    def _condition_at(self, rows: Relation) -> str:
        """Spell the condition as SQL. It raises where the columns are gone, or their values do not suit it."""
        scope = Scope(self._subject.session, lambda name: rows)
        condition = scope.expression(self._condition, rows)
        self._reader.count(scope.select(rows, where=condition.copy()))
        return to_sql(condition)

    def _matched(self, point: Point, before: Relation | None) -> Finding:
        found = _matching(point.rows, self._condition_at(point.rows))
        count = self._reader.count(found)
        self._found[point.rows.key] = found
        if before is None or point.parts:
            return Finding(point, count)
        change = count - self._reader.count(self._found[before.key])
        note = f"{abs(change):,} {'more' if change > 0 else 'fewer'}" if change else ""
        return Finding(point, count, max(-change, 0), max(change, 0), note)

    def _followed(self, point: Point, before: Relation, pairs: list[tuple[str, str]]) -> Finding:
        rows, known = point.rows, self._found[before.key]
        matches = "false"
        with catching():
            matches = self._condition_at(rows)
        found = _carried_on(rows, known, pairs, matches)
        followed, origin = quote_name(_FOLLOWED.name), ", ".join(new for _, new in pairs)
        [(total, kept, survivors)] = self._reader.ask(
            f"SELECT count(*), count(*) FILTER ({followed}), count(DISTINCT row({origin})) FILTER ({followed}) "
            f"FROM {found.name}",
            [found],
        )
        self._found[rows.key] = found
        lost = 0 if point.parts else self._reader.count(known) - survivors
        notes = [f"{lost:,} dropped{self._by_null(rows, before, known, lost)}"] if lost else []
        notes += [f"multiplied: {survivors:,} became {kept:,}"] if kept > survivors else []
        notes += [f"{total - kept:,} more match now"] if total > kept else []
        return Finding(point, total, lost, kept - survivors, ", ".join(notes))

    def _by_null(self, rows: Relation, before: Relation, known: Relation, lost: int) -> str:
        if [relation.key for relation in rows.inputs] != [before.key]:
            return ""
        same = same_row([(quote_name(key.name),) * 2 for key in before.order])
        sql = f"SELECT new.* FROM {before.name} AS new SEMI JOIN {known.name} AS old ON {same}"
        count = dropped_by_null(self._reader, rows, derived(sql, [before, known], before.columns, before.order))
        return "" if not count else " by NULL" if count == lost else f" ({count:,} by NULL)"


def _matching(rows: Relation, condition: str) -> Relation:
    keys = "".join(f", {quote_name(key.name)}" for key in rows.order)
    sql = f"SELECT false AS {quote_name(_FOLLOWED.name)}{keys} FROM {rows.name} WHERE {condition}"
    return derived(sql, [rows], [_FOLLOWED], rows.order)


def _carried_on(rows: Relation, known: Relation, pairs: list[tuple[str, str]], condition: str) -> Relation:
    """The rows that came from `known`, and those that match."""
    followed, matches = quote_name(_FOLLOWED.name), quote_name(f"{HIDDEN}matches")
    keys = ", ".join(f"new.{quote_name(key.name)}" for key in rows.order)
    sql = (
        f"SELECT old.{followed} IS NOT NULL AS {followed}, {keys} "
        f"FROM (SELECT *, ({condition}) AS {matches} FROM {rows.name}) AS new LEFT JOIN "
        f"(SELECT true AS {followed}, {', '.join(old for old, _ in pairs)} FROM {known.name}) AS old "
        f"ON {same_row(pairs)} WHERE old.{followed} OR new.{matches}"
    )
    return derived(sql, [rows, known], [_FOLLOWED], rows.order)


def _points(subject: DraftPlan, reader: PreviewReader, plan: Plan) -> Iterator[Point]:
    steps: set[str] = set()
    read: set[str] = set()
    for node in plan.nodes:
        for name in node.reads:
            with catching():
                if name.partition(".")[0].lower() not in steps and name.lower() not in read:
                    read.add(name.lower())
                    full = f"sources/{name}" if subject.draft.step(name) else name
                    yield Point(Selection(node.name, stream=full), name, "", subject.stream(reader, full).rows)
        steps.add(node.name.lower())
        built = subject.built(reader, node.name)
        for inner in built.inner.nodes if built.inner else ():
            assert built.inner
            for point in _step_points(inner.name, inner.step.ops, built.inner.step(inner.name)):
                full = f"{node.name}.{point.stream}"
                yield point._replace(selection=Selection(node.name, point.selection.op, full), stream=full)
        if not built.inner:
            yield from _step_points(node.name, node.step.ops, built)


def _step_points(step: str, ops: list[dict[str, object]] | None, built: BuiltStep) -> Iterator[Point]:
    for index, (op, rows) in enumerate(zip(ops or [], built.stages[1:], strict=False)):
        yield Point(Selection(step, index), step, f"{index + 1} {op.get('op')} {gist(op)}", rows)
    for name, rows in built.streams.items():
        if name == step and ops is None:
            yield Point(Selection(step), step, "sql", rows)
        elif name not in (step, f"{step}.events"):
            yield Point(Selection(step, stream=name), name, "", rows, parts=True)
