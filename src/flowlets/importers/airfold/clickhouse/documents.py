"""Translates functions that read JSON in strings.

What is missing, malformed or of another type gives the type's default, and never an error.
"""

from __future__ import annotations

from flowlets.importers.airfold.clickhouse.conversions import convert, to_string
from flowlets.importers.airfold.clickhouse.functions import function
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.times import parse_time, to_datetime
from flowlets.importers.airfold.clickhouse.types import Type, parse_type
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, literal
from flowlets.model.types import is_float, is_integer, is_list, is_number

_NUMBERS = "'BIGINT', 'UBIGINT', 'DOUBLE'"
_WIDE_SECONDS = (-2_208_988_800, 10_413_791_999)  # 1900 to 2299
_POINT_ZERO = r'("(?:[^"\\]|\\.)*")|\.0\b'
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
        template = "CASE WHEN json_type({0}) IN ('DOUBLE', 'ARRAY', 'OBJECT') THEN {1} ELSE {2} END"
        return on.make(template, found, _spelt(on, found), text)
    if kind.name == "BOOLEAN":
        return on.make("{0} <> 0", _read(on, found, Type("UTINYINT")), flag=False)
    if is_integer(kind.name) or is_float(kind.name):
        truth = "CASE WHEN json_type({0}) = 'BOOLEAN' THEN CAST(CAST({1} = 'true' AS INTEGER) AS VARCHAR) ELSE {1} END"
        return _number(on, on.make(truth, found, text), kind)
    if kind.name.startswith("TIMESTAMP"):
        return _time(on, found, text, kind)
    if kind.name == "DATE":
        return convert(on, on.make("CASE WHEN length({0}) <= 10 THEN {0} END", text), kind, failure="OrNull")
    if is_number(kind.name) or kind.name == "UUID":
        return convert(on, text, kind, failure="OrNull")
    raise Unsupported(f"JSONExtract of a {kind.name}")


def _number(on: TypeResolver, text: TypedSql, kind: Type) -> TypedSql:
    """Reads a number, also from a JSON string. For an integer, a fraction is cut off."""
    number = convert(on, text, kind if is_float(kind.name) else Type("DOUBLE"), failure="OrNull")
    exact = f"WHEN regexp_full_match({{0}}, '-?\\d+') THEN TRY_CAST({{0}} AS {kind.name})"
    whole = f"CASE {exact} ELSE TRY_CAST(trunc({{1}}) AS {kind.name}) END"
    return number if is_float(kind.name) else on.make(whole, text, number)


def _time(on: TypeResolver, found: TypedSql, text: TypedSql, kind: Type) -> TypedSql:
    """Reads a time from a string, or from a number of seconds."""
    zone, first, last = literal(kind.zone) if kind.zone else None, *(_WIDE_SECONDS if kind.is_wide else (0, 2**32 - 1))
    seconds = on.make(f"least(greatest(CAST({{0}} AS DOUBLE), {first}), {last})", text)
    counted = to_datetime(on, seconds, zone, digits=kind.digits)
    spelt = parse_time(on, text, zone, digits=kind.digits, is_wide=kind.is_wide, failure="OrNull")
    template = f"CASE WHEN json_type({{0}}) IN ({_NUMBERS}) THEN {{1}} WHEN json_type({{0}}) = 'VARCHAR' THEN {{2}} END"
    return on.make(template, found, counted, spelt)


def _spelt(on: TypeResolver, found: TypedSql) -> TypedSql:
    """Writes JSON as ClickHouse does, which gives a whole number no `.0`."""
    return on.make(r"regexp_replace(CAST(json({0}) AS VARCHAR), {1}, '\1', 'g')", found, literal(_POINT_ZERO))


@function("JSONExtractString")
def _extract_string(on: TypeResolver, document: TypedSql, *path: TypedSql) -> TypedSql:
    return _extract(on, document, *path, literal("String"))


@function("JSONExtractInt", kind="BIGINT")
@function("JSONExtractUInt", kind="UBIGINT")
@function("JSONExtractFloat", kind="DOUBLE")
def _extract_number(on: TypeResolver, document: TypedSql, *path: TypedSql, kind: str) -> TypedSql:
    """Unlike JSONExtract, these take `true` for no number."""
    text = on.make("json_extract_string({0}, '$')", _find(on, document, path))
    return on.unless_null(document, on.or_default(_number(on, text, Type(kind)).but(nullable=False)))


@function("JSONExtract")
def _extract(on: TypeResolver, document: TypedSql, first: TypedSql, *others: TypedSql) -> TypedSql:
    *path, kind = first, *others
    wanted = parse_type(kind.text("a type"))
    value = _read(on, _find(on, document, tuple(path)), wanted).but(nullable=wanted.nullable, flag=False)
    return on.unless_null(document, on.or_default(value))


@function("JSONExtractRaw")
def _extract_raw(on: TypeResolver, document: TypedSql, *path: TypedSql) -> TypedSql:
    text = _spelt(on, _find(on, document, path))
    return on.unless_null(document, on.or_default(text.but(nullable=False)))


@function("JSONExtractArrayRaw")
def _extract_array_raw(on: TypeResolver, document: TypedSql, *path: TypedSql) -> TypedSql:
    item = _spelt(on, TypedSql("item", "JSON"))
    template = "coalesce(list_transform(json_extract({0}, '$[*]'), lambda item: {1}), [])"
    return on.list_of(item, template, _find(on, document, path), item)


@function("JSONHas", template="{0} IS NOT NULL")
@function("JSONExtractBool", template="coalesce(regexp_full_match(CAST({0} AS VARCHAR), 'true|-?[1-9]\\d*'), false)")
@function("JSONExtractKeys", template="coalesce(json_keys({0}), [])")
@function("JSONLength", template="coalesce(CAST(json_array_length({0}) AS BIGINT) + len(json_keys({0})), 0)")
def _inspect(on: TypeResolver, document: TypedSql, *path: TypedSql, template: str) -> TypedSql:
    return on.unless_null(document, on.make(template, _find(on, document, path), nullable=False))


@function("isValidJSON")
def _is_valid(on: TypeResolver, document: TypedSql) -> TypedSql:
    return on.make("json_valid({0})", _strict(on, document))
