"""SQL that turns a row into its line of text, so that DuckDB does the work and keeps every digit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from flowlets.connectors.writers.framing import json_text, needs_quotes
from flowlets.model.names import quote_text
from flowlets.model.tables import Column
from flowlets.model.types import (
    INSTANT,
    decimal_scale,
    is_float,
    is_list,
    is_number,
    is_struct,
    is_temporal,
    item_type,
    struct_fields,
)

_ALL_FRACTION = re.compile(r"DECIMAL\((\d+),\1\)")
_HOLDS_JSON = re.compile(r"\bJSON[,)\[]")
_MAY_HOLD_NAN = re.compile("DOUBLE|FLOAT|JSON|VARIANT")
_UP_TO_NAN = r'(?is)((?:"(?:[^"\\]|\\.)*"|[^"])*?)-?(?:nan|inf(?:inity)?)'


def cells(columns: Sequence[Column]) -> list[tuple[str, Column]]:
    """Pair each column with the name that it has in this module's SQL."""
    return [(f"c{position}", column) for position, column in enumerate(columns)]


def plain(columns: Sequence[Column]) -> list[str]:
    """Return the SQL of each column, ready to be cast to text."""
    return [_with_leading_zero(cell, column.type) for cell, column in cells(columns)]


def csv_line(columns: Sequence[Column], delimiter: str) -> str:
    fields = []
    for value, column in zip(plain(columns), columns, strict=True):
        if not (is_number(column.type) or is_temporal(column.type) or column.type == "BOOLEAN"):
            text = f"CAST({value} AS VARCHAR)"
            quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
            value = f"if(regexp_matches({text}, {quote_text(needs_quotes(delimiter))}), {quoted}, {text})"
        fields.append(value)
    return f"concat({f', {quote_text(delimiter)}, '.join(fields)}, '')"


def json_line(columns: Sequence[Column], *, has_meta: bool) -> str:
    """Where `meta` says which columns are instants, they are spelt like any timestamp."""
    return _json_object(
        (name, _wall_clock(value) if has_meta and held == INSTANT else value, held)
        for value, (name, held) in zip(plain(columns), columns, strict=True)
    )


def _wall_clock(instant: str) -> str:
    """The offset stays where the time alone would be read back as another instant, since the clocks went back."""
    time = f"CAST({instant} AS TIMESTAMP)"
    return f"if(CAST({time} AS TIMESTAMPTZ) = {instant}, CAST({time} AS VARCHAR), CAST({instant} AS VARCHAR))"


def _json_object(members: Iterable[tuple[str, str, str]]) -> str:
    """Return the SQL of an object. Each member is a name, its SQL and its type."""
    parts: list[str] = []
    for name, value, type_name in members:
        key = ("," if parts else "{") + json_text(name) + ":"
        parts.append(f"{quote_text(key)}, coalesce({_json_value(value, type_name)}, 'null')")
    return f"concat({', '.join(parts)}, '}}')"


def _with_leading_zero(cell: str, type_name: str) -> str:
    """Put the zero back: DuckDB writes 0.5 as .5 when its type has no room for a whole part."""
    if not _ALL_FRACTION.fullmatch(type_name):
        return cell
    return f"regexp_replace(CAST({cell} AS VARCHAR), '0?\\.', '0.')"


def _json_value(value: str, type_name: str) -> str:
    text = f"CAST({value} AS VARCHAR)"
    if type_name == "BOOLEAN" or decimal_scale(type_name) is not None:
        return text
    if is_float(type_name):
        return f"CASE WHEN isfinite({value}) THEN {text} END"
    if type_name != "JSON" and _HOLDS_JSON.search(type_name) and (parts := _json_by_parts(value, type_name)):
        return f"CASE WHEN {value} IS NOT NULL THEN {parts} END"
    # to_json would parse JSON again, and round its long decimals.
    text = f"translate({text}, chr(10) || chr(13), '')" if type_name == "JSON" else f"CAST(to_json({value}) AS VARCHAR)"
    if not _MAY_HOLD_NAN.search(type_name):
        return text
    # With one more NaN at the end each match starts where the last one ended, never inside a string.
    mended = f"left(regexp_replace({text} || 'NaN', '{_UP_TO_NAN}', '\\1null', 'g'), -4)"
    return f"if(regexp_matches({text}, '(?i)nan|inf'), {mended}, {text})"


def _json_by_parts(value: str, type_name: str) -> str | None:
    if is_list(type_name):
        item = f"item{len(type_name)}"
        text = f"coalesce({_json_value(item, item_type(type_name))}, 'null')"
        return f"concat('[', list_aggregate(list_transform({value}, lambda {item}: {text}), 'string_agg', ','), ']')"
    if is_struct(type_name):
        fields = enumerate(struct_fields(type_name), 1)
        return _json_object((name, f"struct_extract_at({value}, {at})", inner) for at, (name, inner) in fields)
    return None
