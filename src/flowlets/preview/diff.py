"""What an op or a step did: to the columns, and to each row."""

from __future__ import annotations

import json
from typing import NamedTuple

from flowlets.ir.dialect import to_sql
from flowlets.ir.lineage import unchanged
from flowlets.ir.relation import OrderKey, Relation, order_clause
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column
from flowlets.preview.lineage import derived, identity, same_row
from flowlets.preview.reader import PreviewReader
from flowlets.preview.rows import PreviewRows
from flowlets.preview.subject import PreviewPoint

REMOVED, ADDED, CHANGED = "-", "+", "~"

_MARK = Column(f"{HIDDEN}mark", "VARCHAR")
_HERE = quote_name(f"{HIDDEN}here")


class Diff(NamedTuple):
    before: int
    after: int
    added: list[str]  # columns
    removed: list[str]
    renamed: dict[str, str]
    retyped: dict[str, tuple[str, str]]
    counts: dict[str, int]  # of rows, by their mark
    rows: PreviewRows | None  # the rows that differ: the mark, then each cell
    paired: frozenset[str] = frozenset()  # the columns whose cells hold the old value and the new
    anew: bool = False  # the rows cannot be compared

    def values(self, row: int, column: int) -> tuple[str | None, str | None]:
        """Give the values of a fetched cell, before and after."""
        assert self.rows
        value = self.rows.value(row, column)
        old, new = json.loads(value) if value and self.rows.columns[column].name in self.paired else (value, value)
        return old, new


def diff_of(reader: PreviewReader, before: Relation, after: Relation) -> Diff:
    untouched = {old: new for old, new in unchanged(after, before).items() if before.find(old) and after.find(new)}
    was = {column.name: column.name for column in after.columns if column.name in dict(before.columns)}
    was |= {new: old for old, new in untouched.items() if old not in was or new in was}
    old_types = dict(before.columns)
    diff = Diff(
        before=reader.count(before),
        after=reader.count(after),
        added=[column.name for column in after.columns if column.name not in was],
        removed=[column.name for column in before.columns if column.name not in was.values()],
        renamed={old: new for new, old in was.items() if old != new},
        retyped={
            name: (old, now) for name, now in after.columns if (old := old_types.get(was.get(name, ""), now)) != now
        },
        counts={},
        rows=None,
    )
    if pairs := identity(after, before):
        diff = diff._replace(paired=frozenset(new for new, old in was.items() if untouched.get(old) != new))
        if not diff.paired and _keeps_every_row(reader, before, after):
            return diff
        rows = _by_identity(before, after, pairs, was, diff.paired)
    elif was and not (diff.added and diff.removed):
        rows = _by_value(before, after, [column for column in after.columns if column.name in was])
    else:
        return diff._replace(anew=True)
    counts = reader.ask(f"SELECT {quote_name(_MARK.name)}, count(*) FROM {rows.name} GROUP BY ALL", [rows])
    return diff._replace(counts=dict(counts), rows=PreviewRows.fetched(reader, PreviewPoint("", rows), "exact"))


def _keeps_every_row(reader: PreviewReader, before: Relation, after: Relation) -> bool:
    """Tell whether no row was lost, from counts alone, which spares comparing the rows."""
    while after.key != before.key and len(after.inputs) == 1 and reader.count(after) == reader.count(before):
        after = after.inputs[0]
    return after.key == before.key


def _by_identity(
    before: Relation, after: Relation, pairs: list[tuple[str, str]], was: dict[str, str], paired: frozenset[str]
) -> Relation:
    def text(side: str, name: str | None) -> str:
        return f"CAST({f'{side}.{quote_name(name)}' if name else 'NULL'} AS VARCHAR)"

    cells = []
    for name, _ in after.columns:
        old, new = text("old", was.get(name)), text("new", name)
        cell = f"CAST(to_json([{old}, {new}]) AS VARCHAR)" if name in paired else f"coalesce({new}, {old})"
        cells.append(f"{cell} AS {quote_name(name)}")
    differs = " OR ".join(f"{text('old', was[name])} IS DISTINCT FROM {text('new', name)}" for name in sorted(paired))
    order = order_clause(after.sorts())
    # Where one row can become several, the first stands for it and the others are new.
    copy = f"row_number() OVER (PARTITION BY {', '.join(new for _, new in pairs)} {to_sql(order) if order else ''})"
    mark = (
        f"CASE WHEN new.{_HERE} IS NULL THEN '{REMOVED}' WHEN old.{_HERE} IS NULL OR new.{_HERE} > 1 THEN '{ADDED}' "
        f"WHEN {differs or 'false'} THEN '{CHANGED}' END"
    )
    keys = [f"coalesce(old.{old}, new.{new}) AS {old}" for old, new in pairs]
    sql = (
        f"SELECT {', '.join([f'{mark} AS {quote_name(_MARK.name)}', *cells, *keys])}, "
        f"coalesce(new.{_HERE}, 0) AS {_HERE} "
        f"FROM (SELECT *, 1 AS {_HERE} FROM {before.name}) AS old FULL JOIN "
        f"(SELECT *, {copy if len(after.order) > len(pairs) else 1} AS {_HERE} FROM {after.name}) AS new "
        f"ON {same_row(pairs)} WHERE ({mark}) IS NOT NULL"
    )
    return derived(sql, [before, after], [_MARK, *after.columns], [*before.order, OrderKey(f"{HIDDEN}here", "BIGINT")])


def _by_value(before: Relation, after: Relation, shared: list[Column]) -> Relation:
    names = [quote_name(column.name) for column in shared]
    texts = ", ".join(f"CAST({name} AS VARCHAR) AS {name}" for name in names)

    def only_in(mark: str, one: Relation, other: Relation) -> str:
        rest = f"SELECT {texts} FROM {one.name} EXCEPT ALL SELECT {texts} FROM {other.name}"
        return f"SELECT '{mark}' AS {quote_name(_MARK.name)}, * FROM ({rest})"

    order = ", ".join([names[0], f"{quote_name(_MARK.name)} DESC", *names[1:]])
    sql = (
        f"SELECT *, row_number() OVER (ORDER BY {order}) AS {_HERE} "
        f"FROM ({only_in(REMOVED, before, after)} UNION ALL {only_in(ADDED, after, before)})"
    )
    return derived(sql, [before, after], [_MARK, *shared], [OrderKey(f"{HIDDEN}here", "BIGINT")])
