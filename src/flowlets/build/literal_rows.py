"""Rows that are written out in a test, as a relation. No value is rounded or changed to fit its column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from flowlets.build.session import literal_scan
from flowlets.ir.relation import Relation, from_scan
from flowlets.ir.scope import Backend
from flowlets.ir.types import adapted, checked_type
from flowlets.model import values
from flowlets.model.base import Table
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Column
from flowlets.model.types import (
    NULL_TYPE,
    common_type,
    decimal_scale,
    is_list,
    is_number,
    is_struct,
    is_temporal,
    item_type,
    struct_fields,
)

_EVERYDAY_DIGITS = 18


def literal_rows(rows: Sequence[Table], columns: Sequence[Column], label: str) -> Relation:
    by_name = [_lowered(row) for row in rows]
    cells = [[_sql(row.get(column.name.lower()), column) for column in columns] for row in by_name]
    return from_scan(literal_scan(columns, cells), label)


def names_in_rows(rows: Sequence[Table]) -> list[str]:
    """In the order in which the rows have them, though some rows leave some out."""
    names: list[str] = []
    for keys in dict.fromkeys(tuple(row) for row in rows):
        known = [name.lower() for name in names]
        for at, name in enumerate(keys):
            if name.lower() not in known:
                later = [known.index(later_key.lower()) for later_key in keys[at:] if later_key.lower() in known]
                position = min(later, default=len(names))
                names.insert(position, name)
                known.insert(position, name.lower())
    return names


def column_values(rows: Sequence[Table], name: str) -> list[Any]:
    return [_lowered(row).get(name.lower()) for row in rows]


def type_for(cells: Sequence[Any], backend: Backend, like: str = NULL_TYPE) -> str:
    """A type that holds all of `cells`. Text may spell what TOML or JSON cannot, if a column is `like` that."""
    cells = [cell for cell in cells if cell is not None and cell != values.NULL_TABLE]
    if not cells:
        return like
    if all(isinstance(cell, list) for cell in cells):
        item = item_type(like) if is_list(like) else NULL_TYPE
        return type_for([element for cell in cells for element in cell], backend, item) + "[]"
    if all(isinstance(cell, dict) and cell for cell in cells):
        return _struct_type(cells, backend, struct_fields(like) if is_struct(like) else [])
    if odd := [cell for cell in cells if isinstance(cell, list | dict)]:
        raise FlowletsError(f"{shown(odd[0])} is not of the same kind as the other values of its column")
    if is_temporal(like):
        cells = [adapted(cell, like) for cell in cells]
    found = common_type(map(_scalar_type, cells), checked=True)
    if found.startswith("DECIMAL"):
        return common_type([found, f"DECIMAL({_EVERYDAY_DIGITS},{min(decimal_scale(found) or 0, 9)})"], checked=True)
    return found


def _struct_type(cells: Sequence[Table], backend: Backend, like: Sequence[Column]) -> str:
    known = {field.name.lower(): field for field in like}
    for name in names_in_rows(cells):
        known.setdefault(name.lower(), Column(name, NULL_TYPE))
    fields = (
        f"{quote_name(name)} {type_for(column_values(cells, name), backend, kind)}" for name, kind in known.values()
    )
    return checked_type(f"STRUCT({', '.join(fields)})", backend)


def _scalar_type(value: object) -> str:
    with suppress(FlowletsError):
        return values.type_of(values.scalar(value))
    return "DOUBLE"  # such as 1e300


def _sql(value: Any, column: Column) -> str:
    if value is None or value == values.NULL_TABLE:
        return "NULL"
    name, type_name = column
    if isinstance(value, list) and is_list(type_name):
        item = Column(name, item_type(type_name))
        return f"[{', '.join(_typed(element, item) for element in value)}]"
    if isinstance(value, dict) and is_struct(type_name):
        fields, given = struct_fields(type_name), _lowered(value)
        if given.keys() <= {field.name.lower() for field in fields}:
            packed = (f"{quote_name(field.name)} := {_typed(given.get(field.name.lower()), field)}" for field in fields)
            return f"struct_pack({', '.join(packed)})"
    if isinstance(value, list | dict) or not _fits(values.scalar(value), type_name):
        raise FlowletsError(f"{shown(value)} does not fit the column {name!r}, which is {type_name}")
    return quote_text(values.as_text(values.scalar(value)))


def _typed(value: Any, column: Column) -> str:
    return f"CAST({_sql(value, column)} AS {column.type})"


def _fits(value: values.Scalar, type_name: str) -> bool:
    """The engine would round a number, and cut the time off a date. It refuses the other misfits itself."""
    value = adapted(value, type_name)
    if type_name == "DATE":
        return values.type_of(value) in ("DATE", "VARCHAR")
    scale = decimal_scale(type_name)
    if not is_number(type_name) or scale is None or not isinstance(value, Decimal):
        return True
    return len(values.as_text(value).partition(".")[2].rstrip("0")) <= scale


def _lowered(row: Mapping[str, Any]) -> Table:
    lowered = {name.lower(): value for name, value in row.items()}
    if len(lowered) < len(row):
        raise FlowletsError(f"a row names a column twice (names ignore case): {', '.join(row)}")
    return lowered
