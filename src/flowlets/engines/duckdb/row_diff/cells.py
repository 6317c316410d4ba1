"""When two cells are equal, as SQL. Floats may differ in their last digits, wherever they are nested."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from flowlets.model.names import quote_name
from flowlets.model.types import (
    INSTANT,
    NULL_TYPE,
    common_type,
    decimal_scale,
    is_float,
    is_list,
    is_map,
    is_nested,
    is_number,
    is_struct,
    is_temporal,
    item_type,
    struct_fields,
    type_arguments,
)

TOLERANCE = 1e-9


class Cell(NamedTuple):
    sql: str
    type: str

    def of(self, table: str) -> Cell:
        return Cell(f"{table}.{self.sql}", self.type)

    def items(self) -> tuple[str, Cell] | None:
        """For a list or a map: itself as a list, and an item of it as a lambda would name it."""
        name = f"item{len(self.type)}"  # an inner type's name is shorter, so nested lambdas differ
        if is_list(self.type):
            return self.sql, Cell(name, item_type(self.type))
        if is_map(self.type):
            key, value = type_arguments(self.type)
            return f"map_entries({self.sql})", Cell(name, f'STRUCT("key" {key}, "value" {value})')
        return None

    def fields(self) -> dict[str, Cell]:
        fields = dict(struct_fields(self.type)) if is_struct(self.type) else {}
        if self.type.startswith("TUPLE(") and not is_list(self.type):
            fields = {f"field{at}": inner for at, inner in enumerate(type_arguments(self.type), 1)}
        return {
            name: Cell(f"struct_extract_at({self.sql}, {at})", inner)
            for at, (name, inner) in enumerate(fields.items(), 1)
        }


def comparable(cell: Cell, other_type: str) -> Cell:
    """`cell` in a type that both sides share, and in which only equal values are equal."""
    other = Cell("", other_type)
    if cell.type == other_type and "INTERVAL" not in cell.type:  # DuckDB holds a month equal to 30 days
        return Cell(f'{cell.sql} COLLATE "binary"', cell.type) if cell.type == "VARCHAR" else cell
    if (items := cell.items()) and (other_items := other.items()):
        inner = comparable(items[1], other_items[1].type)
        return Cell(_each(items, inner.sql), f"{inner.type}[]")
    if (fields := cell.fields()) and list(fields) == list(other_fields := other.fields()):
        return _struct(cell, {name: comparable(cell, other_fields[name].type) for name, cell in fields.items()})
    both = cell.type, other_type
    shared = common_type(both, checked=any(map(is_float, both)) or all(map(is_temporal, both)))
    if shared == "DOUBLE" and 0 in map(decimal_scale, both):  # the tolerance would hide that an id has changed
        whole = cell.sql if decimal_scale(cell.type) == 0 else f"round({cell.sql})"
        parts = {
            "whole": Cell(f"TRY_CAST({whole} AS HUGEINT)", "HUGEINT"),
            "near": Cell(f"CAST({cell.sql} AS DOUBLE)", shared),
        }
        return _struct(cell, parts)
    if set(both) == {INSTANT, "TIMESTAMP_NS"}:
        return Cell(f"epoch_ns(CAST({cell.sql} AS {INSTANT})) + nanosecond({cell.sql}) % 1000", "BIGINT")
    if "INTERVAL" in shared or (NULL_TYPE not in both and is_nested(shared)):
        shared = "VARCHAR"
    if shared == "VARCHAR" and is_number(other_type) and decimal_scale(cell.type):
        padded = rf"regexp_replace(CAST({cell.sql} AS VARCHAR), '^(-?)\.', '\10.')"
        return Cell(f"rtrim(rtrim({padded}, '0'), '.')", shared)
    return Cell(f"CAST({cell.sql} AS {shared})", shared)


def shape(cell: Cell) -> Cell:
    """All of the cell that must be exactly equal: of a finite float, only its sign."""
    if not floats(cell):
        return cell
    if items := cell.items():
        inner = shape(items[1])
        return Cell(_each(items, inner.sql), f"{inner.type}[]")
    if fields := cell.fields():
        return _struct(cell, {name: shape(cell) for name, cell in fields.items()})
    return Cell(f"CASE WHEN isfinite({cell.sql}) THEN sign({cell.sql}) ELSE {cell.sql} END", cell.type)


def floats(cell: Cell) -> str | None:
    """What `shape` leaves out, as a list of positive DOUBLEs. None for a type without floats."""
    if is_float(cell.type):
        return f"[{_size(cell)}]"
    if "DOUBLE" not in cell.type and "FLOAT" not in cell.type:
        return None
    if items := cell.items():
        inner = floats(items[1])
        return inner and f"coalesce(flatten({_each(items, inner)}), [])"
    return all_floats(list(cell.fields().values()))


def all_floats(cells: Sequence[Cell]) -> str | None:
    plain = [_size(cell) for cell in cells if is_float(cell.type)]
    lists = [f"[{', '.join(plain)}]"] if plain else []
    lists += [found for cell in cells if not is_float(cell.type) and (found := floats(cell))]
    return f"list_concat({', '.join(lists)})" if len(lists) > 1 else next(iter(lists), None)


def equal(one: Cell, other: Cell) -> str:
    """Whether two comparable cells are equal. It is never NULL."""
    identical = f"{one.sql} IS NOT DISTINCT FROM {other.sql}"
    if is_float(one.type):
        finite = f"isfinite({one.sql}) AND isfinite({other.sql})"
        near = _near(f"CAST({one.sql} AS DOUBLE)", f"CAST({other.sql} AS DOUBLE)")
        return f"CASE WHEN {finite} THEN {near} ELSE {identical} END"
    if (mine := floats(one)) and (theirs := floats(other)):
        return f"({shape(one).sql} IS NOT DISTINCT FROM {shape(other).sql} AND {all_near(mine, theirs)})"
    return f"({identical})"


def all_near(one: str, other: str) -> str:
    """Whether two lists of `floats` are equal."""
    return f"len(list_filter(list_zip({one}, {other}), lambda pair: NOT {_near('pair[1]', 'pair[2]')})) = 0"


def _near(one: str, other: str) -> str:
    return f"(abs({one} - {other}) <= {TOLERANCE} * greatest(abs({one}), abs({other})))"


def _size(cell: Cell) -> str:
    return f"CASE WHEN isfinite({cell.sql}) AND {cell.sql} <> 0 THEN abs(CAST({cell.sql} AS DOUBLE)) ELSE 1 END"


def _each(items: tuple[str, Cell], sql: str) -> str:
    return f"list_transform({items[0]}, lambda {items[1].sql}: {sql})"


def _struct(whole: Cell, fields: dict[str, Cell]) -> Cell:
    def listed(part: Callable[[Cell], str], sign: str) -> str:
        return ", ".join(f"{quote_name(name)} {sign} {part(cell)}" for name, cell in fields.items())

    packed = f"struct_pack({listed(lambda cell: cell.sql, ':=')})"
    return Cell(f"CASE WHEN {whole.sql} IS NOT NULL THEN {packed} END", f"STRUCT({listed(lambda cell: cell.type, '')})")
