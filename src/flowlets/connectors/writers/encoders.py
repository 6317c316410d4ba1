"""Writes the SQL that turns a row into its line of text, so that DuckDB does the work and keeps every digit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from flowlets.connectors.writers.framing import DELIMITERS, json_text, needs_quotes
from flowlets.model.names import quote_text
from flowlets.model.tables import Column, Query
from flowlets.model.types import (
    INSTANT,
    decimal_scale,
    is_float,
    is_list,
    is_nested,
    is_number,
    is_struct,
    is_temporal,
    item_type,
    leaf_types,
    struct_fields,
    type_arguments,
)

_ALL_FRACTION = re.compile(r"DECIMAL\((\d+),\1\)")
_INSTANTS = (INSTANT, "TIMESTAMPTZ_NS")
_STRING = r'"(?:[^"\\]|\\.)*"'
_MAY_HOLD_NAN = re.compile("DOUBLE|FLOAT|JSON|VARIANT")
_UP_TO_NAN = rf'(?is)((?:{_STRING}|[^"])*?)-?(?:nan|inf(?:inity)?)'


def cells(columns: Sequence[Column]) -> list[tuple[str, Column]]:
    """Pair each column with the name that it has in this module's SQL."""
    return [(f"c{position}", column) for position, column in enumerate(columns)]


def plain(columns: Sequence[Column]) -> list[str]:
    """Return the SQL of each column, ready to be cast to text."""
    return [_with_leading_zero(cell, column.type) for cell, column in cells(columns)]


def from_query(query: Query) -> str:
    """Return the FROM clause that gives a query's columns those names."""
    return f"FROM ({query.sql}\n) AS result({', '.join(cell for cell, _ in cells(query.columns))})"


def line(columns: Sequence[Column], format: str) -> str:
    """Return the SQL of a row's line in a text format."""
    if format in DELIMITERS:
        return _csv_line(columns, DELIMITERS[format])
    return _json_object((name, value, held) for value, (name, held) in zip(plain(columns), columns, strict=True))


def not_finite(value: str, type_name: str) -> str | None:
    """Return the condition that a value holds a NaN or an infinity. None if its type cannot."""
    if is_float(type_name):
        return f"NOT isfinite({value})"
    if not _MAY_HOLD_NAN.search(type_name):
        return None
    text = f"CAST({value if type_name == 'JSON' else f'to_json({value})'} AS VARCHAR)"
    outside_strings = f"regexp_replace({text}, '{_STRING}', '', 'g')"
    return f"if(regexp_matches({text}, '(?i)nan|inf'), regexp_matches({outside_strings}, '(?i)nan|inf'), false)"


def _csv_line(columns: Sequence[Column], delimiter: str) -> str:
    fields = []
    for value, column in zip(plain(columns), columns, strict=True):
        if not (is_number(column.type) or is_temporal(column.type) or column.type == "BOOLEAN"):
            text = f"CAST({value} AS VARCHAR)"
            quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
            value = f"if(regexp_matches({text}, {quote_text(needs_quotes(delimiter, len(columns)))}), {quoted}, {text})"
        fields.append(value)
    return f"concat({f', {quote_text(delimiter)}, '.join(fields)}, '')"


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
    if type_name in _INSTANTS:
        return f"""'"' || {_rfc_3339(value, type_name)} || '"'"""
    if is_nested(type_name) and not leaf_types(type_name).isdisjoint(("JSON", *_INSTANTS)):
        return f"CASE WHEN {value} IS NOT NULL THEN {_json_by_parts(value, type_name)} END"
    text = _strict_json(text) if type_name == "JSON" else f"CAST(to_json({value}) AS VARCHAR)"
    if not _MAY_HOLD_NAN.search(type_name):
        return text
    # With one more NaN at the end each match starts where the last one ended, never inside a string.
    mended = f"left(regexp_replace({text} || 'NaN', '{_UP_TO_NAN}', '\\1null', 'g'), -4)"
    return f"if(regexp_matches({text}, '(?i)nan|inf'), {mended}, {text})"


def _rfc_3339(instant: str, type_name: str) -> str:
    """Spell an instant with its offset. RFC 3339 has no seconds in one, so an old local mean time is given in UTC."""
    in_utc = f"CAST(timezone('UTC', {instant}) AS VARCHAR) || '+00'"
    has_seconds = f"CASE WHEN {instant} < TIMESTAMPTZ '1973-01-01 00:00:00+00' THEN timezone({instant}) % 60 <> 0 END"
    text = f"CAST({instant} AS VARCHAR)"
    text = f"if({has_seconds}, {in_utc}, {text})" if type_name == INSTANT else text
    return rf"regexp_replace(regexp_replace({text}, '(\d) (\d)', '\1T\2'), ':\d\d(\.\d+)?[-+]\d\d$', '\0:00')"


def _strict_json(text: str) -> str:
    """Put JSON on one line, without the trailing commas that DuckDB allows. to_json would round its long decimals."""
    without_commas = rf"regexp_replace({text}, '({_STRING})|,\s*([\]}}])', '\1\2', 'g')"
    strict = rf"if(regexp_matches({text}, ',\s*[\]}}]'), {without_commas}, {text})"
    return f"if(json_valid({text}), translate({strict}, chr(10) || chr(13), ''), CAST(to_json({text}) AS VARCHAR))"


def _json_by_parts(value: str, type_name: str) -> str:
    if is_struct(type_name):
        fields = enumerate(struct_fields(type_name), 1)
        return _json_object((name, f"struct_extract_at({value}, {at})", inner) for at, (name, inner) in fields)
    item = f"item{len(type_name)}"
    if is_list(type_name):
        brackets, text = "[]", f"coalesce({_json_value(item, item_type(type_name))}, 'null')"
    else:
        key_type, held = type_arguments(type_name)
        key, inner = f"struct_extract_at({item}, 1)", _json_value(f"struct_extract_at({item}, 2)", held)
        key = _rfc_3339(key, key_type) if key_type in _INSTANTS else f"CAST({key} AS VARCHAR)"
        brackets, text, value = "{}", f"concat(to_json({key}), ':', coalesce({inner}, 'null'))", f"map_entries({value})"
    joined = f"list_aggregate(list_transform({value}, lambda {item}: {text}), 'string_agg', ',')"
    return f"concat('{brackets[0]}', {joined}, '{brackets[1]}')"
