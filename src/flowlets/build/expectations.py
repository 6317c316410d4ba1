"""Holds rows against those that a test expects, and says how they differ."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.build.literal_rows import column_values, literal_rows, names_in_rows, type_for
from flowlets.build.session import Session
from flowlets.connectors.writers.table import table_text
from flowlets.engines.duckdb.row_diff.compare import RowDiff, diff_rows
from flowlets.ir import trees
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.ir.statement import select_rows
from flowlets.model.base import Table
from flowlets.model.display import counted, shown
from flowlets.model.errors import suggest
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE, is_list, is_number, is_struct, is_temporal, item_type

_MOST_ROWS = 8
_MOST_CELLS = 3
_WIDTH = 116


def mismatch(session: Session, expect: Sequence[Table], got: Relation, noun: str, optional: str = "") -> str | None:
    """None if `got` has just those rows, in that order. The column `optional` counts only if some row names it."""
    names = names_in_rows(expect)
    if unknown := [name for name in names if not got.find(name)]:
        hint = suggest(unknown[0], (column.name for column in got.columns))
        return f"expected a column {unknown[0]!r}, which the {noun}s do not have; {hint}"
    named = {name.lower() for name in names}
    compared = [column for column in got.columns if column.name != optional or optional in named]
    got = Scope(session, session.source).select(got, trees.columns(compared))
    columns = [Column(name, type_for(column_values(expect, name), session, kind)) for name, kind in got.columns]
    for expected, actual in zip(columns, got.columns, strict=True):
        if not _may_be_equal(expected.type, actual.type):
            return f"expected {_kind(expected.type)} in the column {actual.name!r}, but it is {actual.type}"
    wanted = select_rows(literal_rows(expect, columns, "expected"))
    with diff_rows(session.run.cursor, wanted, session.run.query(got)) as diff:
        return None if diff.first_difference is None else _told(diff, diff.first_difference, noun)


def _told(diff: RowDiff, position: int, noun: str) -> str:
    cells = [
        f"{change.column} is {shown(change.new)}, not {shown(change.old)}"
        for change in diff.cells_at(position)[:_MOST_CELLS]
    ]
    first = f"in {noun} {position + 1}, {'; '.join(cells)}"
    if diff.reordered:
        return f"the {noun}s are right, but in another order: {first}"
    head = first if diff.old_rows == diff.new_rows else f"expected {counted(diff.old_rows, noun)}, got {diff.new_rows}"
    rows = [("- expected", *row) for row in diff.removed_rows(_MOST_ROWS)]
    rows += [("+ got", *row) for row in diff.added_rows(_MOST_ROWS)]
    *lines, _ = "".join(table_text([Column("", "VARCHAR"), *diff.columns], [rows], _WIDTH)).splitlines()
    more = diff.added + diff.removed - len(rows)
    return "\n    ".join([head, *lines, *([f"and {more:,} more"] if more else [])])


def _may_be_equal(expected: str, actual: str) -> bool:
    """7 is not "7". Text may stand for what cannot be written otherwise, such as a UUID or an interval."""
    if is_list(expected) and is_list(actual):
        return _may_be_equal(item_type(expected), item_type(actual))
    spelt = expected == "VARCHAR" and _kind(actual) not in ("numbers", "true or false")
    return spelt or actual == NULL_TYPE or _kind(expected) == _kind(actual)


def _kind(type_name: str) -> str:
    kinds = {"lists": is_list, "tables": is_struct, "numbers": is_number, "dates or times": is_temporal}
    plain = {"VARCHAR": "text", "BOOLEAN": "true or false"}.get(type_name, type_name)
    return next((kind for kind, matches in kinds.items() if matches(type_name)), plain)
