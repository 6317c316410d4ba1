"""Translates functions that read JSON in strings.

What is missing, malformed or of another type gives the type's default, and never an error.
"""

from __future__ import annotations

from flowlets.importers.airfold.clickhouse.conversions import convert, to_string
from flowlets.importers.airfold.clickhouse.functions import function
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.times import parse_time
from flowlets.importers.airfold.clickhouse.types import Type, parse_type
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, literal
from flowlets.model.types import is_integer, is_list, is_number, is_temporal

_NUMBERS = "'BIGINT', 'UBIGINT', 'DOUBLE'"
_LENIENT = r'^(?:[^"]|"(?:[^"\\]|\\.)*")*(?:,\s*[\]}]|(?i:nan|inf))'  # a trailing comma or NaN, outside strings


def _strict(on: TypeResolver, document: TypedSql) -> TypedSql:
    """Returns a document's text, spoilt if only DuckDB would take it for JSON."""
    if document.type == "JSON":
        return to_string(on, document)
    return on.make("regexp_replace({0}, {1}, '!')", document, literal(_LENIENT))


def _find(on: TypeResolver, document: TypedSql, path: tuple[TypedSql, ...]) -> TypedSql:
    found = on.make("TRY_CAST({0} AS JSON)", _strict(on, document))
    for key in path:
        if is_integer(key.type):  # counts from 1, or from the end, through an array's items or an object's values
            members = "list_concat(json_extract({0}, '$.*'), json_extract({0}, '$[*]'))"
            found = on.make(f"{members}[CAST({{1}} AS BIGINT)]", found, key)
        elif isinstance(key.literal, str) and key.literal.isidentifier():
            found = on.make("json_extract({0}, {1})", found, literal(f"$.{key.literal}"))
        else:
            pointer = "'/' || replace(replace({1}, '~', '~0'), '/', '~1')"
            found = on.make(
                f"CASE WHEN json_type({{0}}) = 'OBJECT' THEN json_extract({{0}}, {pointer}) END", found, key
            )
    return found


def _read(on: TypeResolver, found: TypedSql, kind: Type) -> TypedSql:
    """Reads the JSON value `found` as `kind`, or NULL."""
    text = on.make("json_extract_string({0}, '$')", found)
    if is_list(kind.name):
        item = on.or_default(_read(on, TypedSql("item", "JSON"), kind.item).but(nullable=kind.item.nullable))
        return on.list_of(item, "list_transform(json_extract({0}, '$[*]'), lambda item: {1})", found, item)
    if kind.name == "VARCHAR":
        return text
    if kind.name == "BOOLEAN":
        cases = f"WHEN json_type({{0}}) = 'BOOLEAN' THEN {{1}} = 'true' WHEN json_type({{0}}) IN ({_NUMBERS})"
        return on.make(f"CASE {cases} THEN TRY_CAST({{1}} AS DOUBLE) <> 0 END", found, text, flag=False)
    if is_integer(kind.name):
        exact = f"WHEN regexp_full_match({{0}}, '-?\\d+') THEN TRY_CAST({{0}} AS {kind.name})"
        return on.make(f"CASE {exact} ELSE TRY_CAST(trunc(TRY_CAST({{0}} AS DOUBLE)) AS {kind.name}) END", text)
    if is_number(kind.name) or is_temporal(kind.name) or kind.name == "UUID":
        if kind.name.startswith("TIMESTAMP"):
            zone = literal(kind.zone) if kind.zone else None
            return parse_time(on, text, zone, digits=kind.digits, is_wide=kind.is_wide, failure="OrNull")
        return convert(on, text, kind, failure="OrNull")
    raise Unsupported(f"JSONExtract of a {kind.name}")


@function("JSONExtractString", kind="String")
@function("JSONExtractInt", kind="Int64")
@function("JSONExtractUInt", kind="UInt64")
@function("JSONExtractFloat", kind="Float64")
@function("JSONExtractBool", kind="Bool", flag=True)
def _extract_as(on: TypeResolver, document: TypedSql, *path: TypedSql, kind: str, flag: bool = False) -> TypedSql:
    wanted = parse_type(kind)
    value = _read(on, _find(on, document, path), wanted).but(nullable=wanted.nullable, flag=flag)
    return on.unless_null(document, on.or_default(value))


@function("JSONExtract")
def _extract(on: TypeResolver, document: TypedSql, first: TypedSql, *others: TypedSql) -> TypedSql:
    *path, kind = first, *others
    return _extract_as(on, document, *path, kind=kind.text("a type"))


@function("JSONHas", template="{0} IS NOT NULL")
@function("JSONExtractRaw", template="coalesce(CAST(json({0}) AS VARCHAR), '')")
@function("JSONExtractArrayRaw", template="coalesce(CAST(json_extract({0}, '$[*]') AS VARCHAR[]), [])")
@function("JSONExtractKeys", template="coalesce(json_keys({0}), [])")
@function("JSONLength", template="coalesce(CAST(json_array_length({0}) AS BIGINT) + len(json_keys({0})), 0)")
def _inspect(on: TypeResolver, document: TypedSql, *path: TypedSql, template: str) -> TypedSql:
    return on.unless_null(document, on.make(template, _find(on, document, path), nullable=False))


@function("isValidJSON")
def _is_valid(on: TypeResolver, document: TypedSql) -> TypedSql:
    return on.make("json_valid({0})", _strict(on, document))
