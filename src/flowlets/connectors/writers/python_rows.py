"""Gives a query's rows as Python values. One that Python's types cannot hold comes as its text, never changed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from flowlets.connectors.writers.encoders import cells, from_query
from flowlets.model.names import quote_name
from flowlets.model.tables import Query
from flowlets.model.types import (
    INSTANT,
    is_list,
    is_map,
    is_struct,
    item_type,
    leaf_types,
    struct_fields,
    type_arguments,
)

if TYPE_CHECKING:
    from flowlets.engines.duckdb.engine import Cursor

_FINER = r"regexp_matches(CAST({0} AS VARCHAR), '\.[0-9]{{7}}')"

# When the client would change a value of each type.
_CHANGED = {
    "INTERVAL": "datepart('year', {0}) <> 0 OR datepart('month', {0}) <> 0",
    "TIME_NS": _FINER,
    **dict.fromkeys(("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", INSTANT), "isinf({0})"),
    **dict.fromkeys(("TIMESTAMP_NS", "TIMESTAMPTZ_NS"), "regexp_matches(CAST({0} AS VARCHAR), 'inf') OR " + _FINER),
}


def python_rows(cursor: Cursor, query: Query) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict."""
    exact = ", ".join(_exact(cell, column.type) for cell, column in cells(query.columns))
    cursor.execute(f"SELECT {exact} {from_query(query)}", dict(query.values))
    names = [column.name for column in query.columns]
    while batch := cursor.fetchmany(2048):
        yield from (dict(zip(names, row, strict=True)) for row in batch)


def _exact(value: str, type_name: str) -> str:
    """Return SQL for a value with a UNION in place of each risky type, since the client gives a UNION's member."""
    if leaf_types(type_name).isdisjoint(_CHANGED):
        return value
    item = f"item{len(type_name)}"
    if is_list(type_name):
        return f"list_transform({value}, lambda {item}: {_exact(item, item_type(type_name))})"
    if is_struct(type_name):
        fields = (
            f"{quote_name(name)} := {_exact(f'struct_extract_at({value}, {at})', inner)}"
            for at, (name, inner) in enumerate(struct_fields(type_name), 1)
        )
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
    if is_map(type_name):
        held = _exact(item, type_arguments(type_name)[1])
        return f"map(map_keys({value}), list_transform(map_values({value}), lambda {item}: {held}))"
    either = f"UNION(value {type_name}, text VARCHAR)"
    as_text, as_it_is = f"union_value(text := CAST({value} AS VARCHAR))", f"union_value(value := {value})"
    return f"if({_CHANGED[type_name].format(value)}, CAST({as_text} AS {either}), CAST({as_it_is} AS {either}))"
