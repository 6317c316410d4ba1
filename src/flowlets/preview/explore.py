"""Answers questions about rows without changing them: a view, a search, the counts of values, a nested cell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Table
from flowlets.engines.instances import binder_of
from flowlets.ir.dialect import to_sql
from flowlets.ir.relation import OrderKey, Relation, order_clause
from flowlets.ir.scope import Scope, value_name
from flowlets.model.errors import NeedsData
from flowlets.model.names import quote_name, quote_text
from flowlets.model.placeholders import escaped
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import decimal_scale, is_nested, with_leaves
from flowlets.plan.steps import build_ops
from flowlets.preview.conditions import column_sql
from flowlets.preview.errors import catching
from flowlets.preview.lineage import derived
from flowlets.preview.phases import BIG, SAMPLE_ROWS
from flowlets.preview.reader import PreviewReader
from flowlets.preview.view import RowView, ViewOp
from flowlets.project.project import Project

FieldPath = tuple[str | int, ...]  # keys, and positions from 0

BAR_WIDTH = 24
# What the text of such a value can be made of. A search for anything else need not look at the column.
_NUMBER_TEXT = re.compile(r"[-0-9.]+")
_TIME_TEXT = re.compile(r"[-+0-9:. ()bcinfty]+", re.IGNORECASE)


class Viewed(NamedTuple):
    rows: Relation
    ops: list[Table]  # that give them
    idle: list[ViewOp]  # those of the view that do not fit these rows


class _Binder:
    """What a view's ops need of the engine. None of them reads rows while it is planned."""

    keeps_order = True

    def __init__(self, project: Project) -> None:
        self._project, self.timezone = project, project.settings.timezone

    def describe(self, sql: str, values: Mapping[str, str | None]) -> tuple[Column, ...]:
        return binder_of(self._project).describe(sql, values)

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        raise NeedsData("a view cannot read rows while it is planned")

    def secret(self, name: str) -> str:
        raise NeedsData("a view cannot read a secret")


def with_op(project: Project, rows: Relation, op: Table) -> Relation:
    return next(build_ops([op], rows, {}, Scope(_Binder(project), lambda _: rows, label="view")))


def viewed(project: Project, rows: Relation, view: RowView) -> Viewed:
    """Apply a view. It stays on while the cursor passes ops, so a part of it may not fit the columns here."""
    ops, idle = [], []
    for part in view.ops:
        with catching() as caught:
            rows = with_op(project, rows, part.op)
            ops.append(part.op)
        idle += [part] if caught else []
    for op in view.arranging([column.name for column in rows.columns]):
        rows = with_op(project, rows, op)
        ops.append(op)
    return Viewed(rows, ops, idle)


def head_of(reader: PreviewReader, rows: Relation) -> Relation | None:
    """Take a few of many rows, to answer from while the whole is computed. None if there are not many."""
    if reader.count(rows) <= BIG:
        return None
    return derived(f"SELECT * FROM {rows.name} LIMIT {SAMPLE_ROWS}", [rows], rows.columns, rows.order)


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    lower = {name.lower() for name in taken}
    names = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
    return next(name for name in names if name.lower() not in lower)


def value_counts(rows: Relation, total: int, names: Sequence[str]) -> Relation:
    """Count each value of some columns, commonest first. The last three columns are the count, its share and a bar."""
    keys = [rows.column(name) for name in names]
    figures = {
        Column(unused_name("count", names), "BIGINT"): "count(*)",
        Column(unused_name("percent", names), "DECIMAL(5,2)"): f"CAST(count(*) * 100 / {total or 1} AS DECIMAL(5,2))",
        Column(unused_name("bar", names), "VARCHAR"): (
            f"repeat('▆', CAST(ceil(count(*) * {BAR_WIDTH} / max(count(*)) OVER ()) AS INTEGER))"
        ),
    }
    order = [OrderKey(f"{HIDDEN}times", "BIGINT", descending=True)]
    order += [OrderKey(f"{HIDDEN}key{index}", key.type) for index, key in enumerate(keys)]
    spelt = [quote_name(key.name) for key in keys]
    cells = [
        *spelt,
        *(f"{sql} AS {quote_name(column.name)}" for column, sql in figures.items()),
        *(f"{sql} AS {quote_name(key.name)}" for key, sql in zip(order, ["count(*)", *spelt], strict=True)),
    ]
    sql = f"SELECT {', '.join(cells)} FROM {rows.name} GROUP BY {', '.join(spelt)}"
    return derived(sql, [rows], [*keys, *figures], order)


class Found(NamedTuple):
    row: int
    column: int  # the first in that row that holds the text
    number: int  # among the rows that hold it, from 1
    total: int


def find(reader: PreviewReader, rows: Relation, text: str, start: int, *, backwards: bool = False) -> Found | None:
    """Find the nearest row from `start` on that holds `text`, going round at the end."""
    if (matches := _matches(reader, rows, text)) is None:
        return None
    nearest, ahead = ("max", f"position <= {start}") if backwards else ("min", f"position >= {start}")
    chosen = f"SELECT coalesce({nearest}(position) FILTER ({ahead}), {nearest}(position)) AS here FROM {matches.name}"
    [(row, column, number, total)] = reader.ask(
        "SELECT min(here), min(place) FILTER (position = here), count(*) FILTER (position <= here), count(*) "
        f"FROM {matches.name}, ({chosen})",
        [matches],
    )
    return Found(row, column, number, total) if total else None


def holding(columns: Sequence[Column], text: str) -> str:
    """Write the condition that a row holds `text` in some cell, as `find` means it."""
    cells = [_as_text(column) for column in columns if _may_hold(column, text)]
    if not cells:
        return "false"
    joined = cells[0] if len(cells) == 1 else f"concat_ws(chr(31), {', '.join(cells)})"
    return _contains(joined, quote_text(text), text)


def _matches(reader: PreviewReader, rows: Relation, text: str) -> Relation | None:
    needle, longest = value_name(text), _longest_numbers(reader, rows) if _NUMBER_TEXT.fullmatch(text) else {}
    tests = [
        f"WHEN {_contains(_as_text(column), f'${needle}', text)} THEN {index}"
        for index, column in enumerate(rows.columns)
        if _may_hold(column, text) and longest.get(column.name, len(text)) >= len(text)
    ]
    if not tests:
        return None
    places = f"SELECT {_position(reader, rows)} AS position, CASE {' '.join(tests)} END AS place FROM {rows.name}"
    columns = [Column("position", "BIGINT"), Column("place", "INTEGER")]
    return derived(f"SELECT * FROM ({places}) WHERE place IS NOT NULL", [rows], columns, [], {needle: text})


def _longest_numbers(reader: PreviewReader, rows: Relation) -> dict[str, int]:
    """Measure the longest text in each column of exact numbers: spelling out two ends is far quicker than all."""
    names = [column.name for column in rows.columns if decimal_scale(column.type) is not None]
    if names and reader.known("longest", rows) is None:
        ends = "greatest(length(CAST(min({0}) AS VARCHAR)), length(CAST(max({0}) AS VARCHAR)), 0)"
        [lengths] = reader.ask(
            f"SELECT {', '.join(ends.format(quote_name(name)) for name in names)} FROM {rows.name}", [rows]
        )
        reader.remember("longest", rows, dict(zip(names, lengths, strict=True)))
    return dict(reader.known("longest", rows) or {})


def _position(reader: PreviewReader, rows: Relation) -> str:
    """Spell a row's number from 0. Rows that are numbered without a gap, as a file's are, need no sorting for it."""
    if rows.in_order and [(key.type, key.descending) for key in rows.order] == [("BIGINT", False)]:
        key = quote_name(rows.order[0].name)
        if (ends := reader.known("ends", rows)) is None:
            [ends] = reader.ask(f"SELECT min({key}), max({key}) FROM {rows.name}", [rows])
            reader.remember("ends", rows, ends)
        if ends[0] is not None and ends[1] - ends[0] + 1 == reader.count(rows):
            return f"{key} - {ends[0]}"
    order = order_clause(rows.sorts())
    return f"row_number() OVER ({to_sql(order) if order else ''}) - 1"


def _may_hold(column: Column, text: str) -> bool:
    if decimal_scale(column.type) is not None:
        return bool(_NUMBER_TEXT.fullmatch(text))
    if column.type == "TIMESTAMP" and re.search("[0-9]{7}", text):
        return False
    return column.type not in ("DATE", "TIMESTAMP") or bool(_TIME_TEXT.fullmatch(text))


def _as_text(column: Column) -> str:
    name = column_sql(column.name)
    return name if column.type == "VARCHAR" else f"CAST({name} AS VARCHAR)"


def _contains(cell: str, needle: str, text: str) -> str:
    """Case counts only if the text has a capital."""
    has_small_letters_only = text == text.lower() != text.upper()
    return f"contains({f'lower({cell})' if has_small_letters_only else cell}, {needle})"


def nested_as_json(reader: PreviewReader, rows: Relation, column: Column, text: str) -> str:
    """Turn the text of a list, struct or map into JSON whose single values are texts, so that none is rounded."""
    shape = with_leaves(column.type, lambda _: "VARCHAR")
    return str(reader.ask(f"SELECT CAST(to_json(CAST($cell AS {shape})) AS VARCHAR)", [rows], {"cell": text})[0][0])


def expansion(column: Column, path: FieldPath, name: str) -> Table:
    """Make the op that gives a field of a nested or JSON column a column of its own."""
    if is_nested(column.type):
        inside = "".join(f"[{part + 1 if isinstance(part, int) else quote_text(part)}]" for part in path)
        return {"op": "derive", "column": escaped(name), "expr": escaped(column_sql(column.name) + inside)}
    pointer = "$" + "".join(f"[{part}]" if isinstance(part, int) else f".{_json_key(part)}" for part in path)
    return {"op": "json", "column": escaped(column.name), "fields": {escaped(name): escaped(pointer)}}


def _json_key(key: str) -> str:
    return key if re.fullmatch(r"\w+", key) else '"' + key.replace("\\", "\\\\").replace('"', '\\"') + '"'
