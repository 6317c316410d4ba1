"""Answers requests from an index of an endpoint's encoded rows, with no query.

The engine has computed, ordered and encoded every row. All that happens here is to compare keys, and only for pairs of
types where Python's comparison is the engine's. For any other request `find` gives None, and the engine is asked.
"""

from __future__ import annotations

import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from sqlglot import exp

from flowlets.build.session import Session
from flowlets.connectors.writers import encoders
from flowlets.connectors.writers.framing import framed
from flowlets.connectors.writers.hazards import UnsafeCell, hazard_notice, hazard_sql
from flowlets.ir.dialect import Tree
from flowlets.ir.functions import called
from flowlets.ir.relation import Relation, upstream
from flowlets.model import values
from flowlets.model.events import Message
from flowlets.model.tables import Column
from flowlets.model.types import INSTANT, MOST_DIGITS, decimal_scale, is_integer, whole_digits
from flowlets.server.endpoints.answers import Answer
from flowlets.server.endpoints.unfiltering import Condition, NotSeparable, Unfiltered

MOST_ROWS = 250_000
_OWN_BYTES = 50_000  # about what a lookup costs with no rows
_ROW_BYTES = 200  # what a row costs in each index, beside its text
_MOST_ANSWERED = 5_000  # rows; a larger answer should not hold up the event loop
_MOST_SCANNED = 20_000

Values = Sequence[values.Scalar]
Operand = Callable[[Values], Any]  # raises _Undecided
Row = tuple[Any, ...]  # its keys, its line, its hazard and its position

_COMPARE = {"<>": operator.ne, ">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Mod: operator.mod,
    exp.IntDiv: operator.floordiv,
}
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}:[0-9]{2})?")
_WHOLE = re.compile(r"-?[0-9]{1,9}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIMES = ("DATE", "TIMESTAMP", INSTANT)


class _Undecided(Exception):
    """Only the engine can say what this value matches, or what is wrong with it."""


class _Index:
    """Rows by the keys that they are looked up by. It leaves out those that a NULL in a compared key rules out."""

    def __init__(self, rows: Sequence[Row], equal: Sequence[int], others: Sequence[int]) -> None:
        self.groups: dict[Row, list[Row]] = {}
        for row in rows:
            key = tuple([row[at] for at in equal])
            if None not in key and all(row[at] is not None for at in others):
                self.groups.setdefault(key, []).append(row)
        self.directions = {at: self._direction(at) for at in others}

    def _direction(self, at: int) -> int:
        """Return 1 if a key rises through every group, -1 if it falls, and else 0."""
        for direction, ordered in ((1, operator.le), (-1, operator.ge)):
            if all(ordered(row[at], after[at]) for group in self.groups.values() for row, after in pairwise(group)):
                return direction
        return 0


class _Test(NamedTuple):
    at: int  # which key
    comparison: str
    bound: Operand


class _Branch(NamedTuple):
    """Conditions that a row must all meet."""

    rows: _Index
    equal: list[_Test]
    others: list[_Test]

    def first_rows(self, given: Values, wanted: int, *, has_total: bool) -> list[Row]:
        group = self.rows.groups.get(tuple([test.bound(given) for test in self.equal]), [])
        if not group and has_total:
            raise _Undecided
        start, end, unsorted = 0, len(group), []
        for at, comparison, bound in self.others:
            passes, direction = _test(at, comparison, bound(given)), self.rows.directions[at]
            if not direction or comparison in ("<>", "LIKE"):
                unsorted.append(passes)
            elif (direction > 0) == comparison.startswith(">"):
                start = bisect_left(group, True, start, end, key=passes)
            else:
                end = bisect_left(group, True, start, end, key=_negated(passes))
        if not unsorted:
            return group[start : min(end, start + wanted)]
        candidates = iter(group[start : min(end, start + _MOST_SCANNED)])
        for passes in unsorted:
            candidates = filter(passes, candidates)
        rows = list(islice(candidates, wanted))
        if len(rows) < wanted and end - start > _MOST_SCANNED:
            raise _Undecided
        return rows


class Lookup:
    """The rows of one endpoint for all values of its params, in one format."""

    def __init__(self, session: Session, unfiltered: Unfiltered, result: Relation, format: str, room: int) -> None:
        """Compute the rows of `result`, which is the plan of `unfiltered`. They may take `room` bytes."""
        if result.random or result.reads_clock or any("collate" in rows.sql.lower() for rows in upstream([result])):
            raise NotSeparable
        self.columns = tuple(column for column in result.columns if column.name not in unfiltered.keys)
        self._format, self._has_total = format, unfiltered.has_total
        self._limit = _operand(unfiltered.limit) if unfiltered.limit else None
        self._offset = _operand(unfiltered.offset) if unfiltered.offset else None
        keys, in_utc = list(map(result.column, unfiltered.keys)), session.project.settings.timezone == "UTC"
        branches = [_tests(conditions, keys, in_utc) for conditions in unfiltered.branches]
        uses = [tuple(tuple(test.at for test in tests) for tests in branch) for branch in branches]
        self.size = _OWN_BYTES
        rows = self._computed(session, result, keys, room, _ROW_BYTES * len(set(uses)))
        indexes = {use: _Index(rows, *use) for use in set(uses)}
        self._branches = [_Branch(indexes[use], *tests) for use, tests in zip(uses, branches, strict=True)]
        self._messages = tuple(session.job.messages)

    def find(self, given: Values) -> Answer | None:
        try:
            rows = self._rows(given)
        except _Undecided:
            return None
        lines = [row[-3] for row in rows]
        hazard = next((row[-2] for row in rows if row[-2]), None)
        messages: tuple[Message, ...] = self._messages
        if notice := hazard_notice(self.columns, self._format, hazard):
            messages += (UnsafeCell(notice),)
        return Answer(b"".join(framed(self.columns, [lines] if lines else [], self._format)), messages)

    def _rows(self, given: Values) -> list[Row]:
        skipped = _count(self._offset(given)) if self._offset else 0
        end = skipped + min(_count(self._limit(given)) if self._limit else MOST_ROWS, _MOST_ANSWERED + 1)
        rows, *others = [branch.first_rows(given, end, has_total=self._has_total) for branch in self._branches]
        if others:
            by_position = {row[-1]: row for row in chain(rows, *others)}
            rows = [by_position[position] for position in sorted(by_position)]
        if len(rows := rows[skipped:end]) > _MOST_ANSWERED:
            raise _Undecided
        return rows

    def _computed(
        self, session: Session, result: Relation, keys: Sequence[Column], room: int, row_bytes: int
    ) -> list[Row]:
        named = {column.name: cell for cell, column in encoders.cells([*self.columns, *keys])}
        cells = [_key_sql(named[key.name], key.type) for key in keys]
        cells += [encoders.line(self.columns, self._format), hazard_sql(self.columns, self._format) or "NULL"]
        query, cursor = session.run.query(result), session.run.cursor
        names = ", ".join(named[column.name] for column in result.columns)
        cursor.execute(f"SELECT {', '.join(cells)} FROM ({query.sql}\n) AS result({names})", dict(query.values))
        rows: list[Row] = []
        while self.size <= room and len(rows) <= MOST_ROWS:
            if not (batch := cursor.fetchmany(2048)):
                return rows
            self.size += sum(len(row[-2]) + row_bytes for row in batch)
            rows += [(*row, position) for position, row in enumerate(batch, len(rows))]
        raise NotSeparable


def _tests(conditions: Sequence[Condition], keys: Sequence[Column], in_utc: bool) -> tuple[list[_Test], list[_Test]]:
    """Compile a branch's conditions: the equalities, and the others."""

    def compiled(condition: Condition) -> _Test:
        at = [key.name for key in keys].index(condition.key)
        if condition.operator == "LIKE" and keys[at].type != "VARCHAR":
            raise NotSeparable
        operand, comparable = _operand(condition.operand), _comparable(keys[at].type, in_utc)
        return _Test(at, condition.operator, lambda given: comparable(operand(given)))

    tests = list(map(compiled, conditions))
    return [test for test in tests if test.comparison == "="], [test for test in tests if test.comparison != "="]


def _test(at: int, comparison: str, bound: Any) -> Callable[[Row], bool]:
    compare, bound = _like(bound) if comparison == "LIKE" else (_COMPARE[comparison], bound)
    return lambda row: compare(row[at], bound)


def _like(pattern: str) -> tuple[Callable[[str, str], bool], str]:
    """Turn a LIKE pattern with wildcards only at its ends into a test for the text between them."""
    text = pattern.strip("%")
    if any(special in text for special in "%_\\\0"):
        raise _Undecided
    if pattern.startswith("%"):
        return (operator.contains if pattern.endswith("%") else str.endswith), text
    return (str.startswith if pattern.endswith("%") else operator.eq), text


def _negated(passes: Callable[[Row], bool]) -> Callable[[Row], bool]:
    return lambda row: not passes(row)


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**31:
        raise _Undecided
    return value


def _text(value: object) -> str:
    return value if type(value) is str else str(_count(value))


def _lowered(text: str) -> str:
    if not text.isascii():  # Python's rules for other letters are not the engine's
        raise _Undecided
    return text.lower()


def _operand(tree: Tree) -> Operand:
    """Compile a value of the request, a literal, joined texts, or arithmetic on small whole numbers."""
    if isinstance(tree, exp.Paren):
        return _operand(tree.this)
    if isinstance(tree, exp.Placeholder):
        return operator.itemgetter(int(tree.name.removeprefix("p")))
    if isinstance(tree, exp.Boolean):
        return lambda _: tree.this
    if isinstance(tree, exp.Literal) and (tree.is_string or tree.name.isdecimal()):
        constant = tree.name if tree.is_string else int(tree.name)
        return lambda _: constant
    if isinstance(tree, exp.Cast) and not isinstance(tree, exp.TryCast) and tree.to.is_type("date"):
        inner = _operand(tree.this)
        return lambda given: _day(inner(given))
    if isinstance(tree, exp.DPipe) or called(tree) == "concat":
        parts = list(map(_operand, tree.iter_expressions()))
        return lambda given: "".join([_text(part(given)) for part in parts])
    if called(tree) == "lower":
        inner = _operand(tree.expressions[0])
        return lambda given: _lowered(_text(inner(given)))
    if type(tree) not in _ARITHMETIC:
        raise NotSeparable
    calculate, left, right = _ARITHMETIC[type(tree)], _operand(tree.this), _operand(tree.expression)

    def calculated(given: Values) -> int:
        # Between 0 and 2^31 nothing overflows, and Python divides as the engine does.
        try:
            return _count(calculate(_count(left(given)), _count(right(given))))
        except ZeroDivisionError:
            raise _Undecided from None

    return calculated


def _key_sql(cell: str, type_name: str) -> str:
    """Give times as microseconds, since Python has no infinite ones."""
    if type_name not in _TIMES:
        return cell
    return f"CASE WHEN isinf({cell}) THEN error('an infinite key') ELSE epoch_us({cell}) END"


def _comparable(type_name: str, in_utc: bool) -> Operand:
    """Return what turns a request's value into one that compares with the keys of a type."""
    if type_name in ("VARCHAR", "BOOLEAN"):
        return lambda value: _exactly(str if type_name == "VARCHAR" else bool, value)
    if type_name in _TIMES:
        return lambda value: _microseconds(value, type_name, in_utc)
    if decimal_scale(type_name) is None or type_name == "UHUGEINT":
        raise NotSeparable
    return lambda value: _number(value, type_name)


def _exactly(kind: type, value: object) -> object:
    if type(value) is not kind:
        raise _Undecided
    return value


def _number(value: object, type_name: str) -> int | Decimal:
    if isinstance(value, str) and type_name in ("INTEGER", "BIGINT") and _WHOLE.fullmatch(value):
        return int(value)
    if type(value) is int and is_integer(type_name) and abs(value) < 2**63:
        return value
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        raise _Undecided
    own = values.type_of(value)
    scale = max(decimal_scale(own) or 0, decimal_scale(type_name) or 0)
    if own == "DOUBLE" or max(whole_digits(own), whole_digits(type_name)) + scale > MOST_DIGITS:
        raise _Undecided  # no type holds both
    return value


def _day(value: object) -> date:
    day = values.read_date(value) if isinstance(value, str) and _MOMENT.fullmatch(value) else value
    if type(day) is not date:
        raise _Undecided
    return day


def _microseconds(value: object, type_name: str, in_utc: bool) -> int:
    if isinstance(value, str) and _MOMENT.fullmatch(value):
        value = _day(value) if type_name == "DATE" else values.read_timestamp(value)
    if not isinstance(value, date):
        raise _Undecided
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if (moment.tzinfo is not None) != (type_name == INSTANT) and not in_utc:
        raise _Undecided  # it takes the project's zone
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
