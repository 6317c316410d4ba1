"""Translates CAST and the toType functions.

ClickHouse cuts digits off and wraps round where DuckDB rounds and refuses.
"""

from __future__ import annotations

from flowlets.importers.airfold.clickhouse import times
from flowlets.importers.airfold.clickhouse.functions import function
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.time_texts import only_matching
from flowlets.importers.airfold.clickhouse.types import DECIMAL_DIGITS, INTEGER_BITS, Type, parse_type
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, column, element, is_time, literal
from flowlets.model.types import decimal_scale, is_float, is_integer, is_list

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_FLOAT = rf"{_NUMBER}|(?i)[+-]?(nan|inf|infinity)"


def convert(on: TypeResolver, value: TypedSql, to: Type, *, failure: str = "") -> TypedSql:
    """Converts `value` as CAST does.

    `failure` is what unreadable text gives: an error, or with "OrNull" and "OrZero" what they say.
    """
    cast = "TRY_CAST" if failure else "CAST"
    if value.members and to.name != "VARCHAR":
        raise Unsupported("an Enum's number")
    if value.type == "JSON" and value.nullable and to.name != "JSON":
        return _from_field(on, value, to, failure)
    zone, is_text = literal(to.zone) if to.zone else None, value.type == "VARCHAR"
    if value.is_null:
        result = on.cast(value, to.name)
    elif to.name == "VARCHAR":
        result = to_string(on, value).but(members=to.members, width=to.width)
    elif to.name.startswith("TIMESTAMP") and not is_list(to.name):
        if is_text and (failure or not value.fixed):
            return times.parse_time(
                on, value, zone, digits=to.digits, is_wide=to.is_wide, failure=failure, best_effort=not failure
            ).but(nullable=to.nullable or value.nullable or failure == "OrNull")
        result = times.to_datetime(on, value, zone, digits=to.digits)
    elif to.name == "DATE" and is_text:
        result = times.parse_date(on, value, is_wide=to.is_wide, failure=failure)
    elif to.name == "DATE":
        result = times.to_date(on, value)
    elif is_float(to.name) and is_text:
        result = on.make(f"{cast}({{0}} AS {to.name})", _spelt(on, value, _FLOAT, cast), nan=True)
    elif is_integer(to.name):
        result = _to_integer(on, value, to.name, lenient=bool(failure))
    elif (scale := decimal_scale(to.name)) is not None:
        result = _to_decimal(on, on.number(value), to.name, scale, cast)
    elif is_list(to.name) and is_list(value.type) and value.type != to.name and value.sql != "[]":
        item = convert(on, element(value, "item"), to.item)
        return on.list_of(item, "list_transform({0}, lambda item: {1})", value, item)
    elif is_float(to.name) and is_time(value):
        result = on.cast(_count(on, value, fraction=True), to.name)
    else:
        result = value if value.type == to.name else on.make(f"{cast}({{0}} AS {to.name})", value)
    result = result.but(parts=column("", to).parts or result.parts)
    if failure == "OrZero":
        return on.unless_null(value, on.or_default(result.but(flag=False, nullable=False)))
    return result.but(flag=False, nullable=to.nullable or value.nullable or failure == "OrNull")


def _from_field(on: TypeResolver, field: TypedSql, to: Type, failure: str) -> TypedSql:
    """Converts a field of a JSON column. One that is missing gives the type's default."""
    text = on.make("json_extract_string({0}, '$')", field)
    if is_list(to.name):
        value = on.cast(field, to.name)
    elif is_integer(to.name):  # a number is cut off, as a float is, where text must be whole
        whole = "CASE json_type({0}) WHEN 'DOUBLE' THEN CAST(CAST(trunc(CAST({0} AS DOUBLE)) AS HUGEINT) AS VARCHAR)"
        truth = "WHEN 'BOOLEAN' THEN CAST(CAST({1} = 'true' AS INTEGER) AS VARCHAR)"
        value = convert(on, on.make(f"{whole} {truth} ELSE {{1}} END", field, text), to, failure=failure)
    else:
        value = convert(on, text, to, failure=failure)
    return value if to.nullable or failure == "OrNull" else on.or_default(value.but(nullable=False))


def _spelt(on: TypeResolver, text: TypedSql, pattern: str, cast: str) -> TypedSql:
    """Lets through only text that `pattern` matches: DuckDB also takes spaces round a number, and 1_000."""
    return only_matching(on, text, pattern, "" if cast == "TRY_CAST" else "a number")


def _count(on: TypeResolver, time: TypedSql, *, fraction: bool = False) -> TypedSql:
    if time.type == "DATE":
        return on.make("{0} - DATE '1970-01-01'", time)
    return times.seconds(on, time) if fraction else times.unix_time(on, time)


def _span(kind: str) -> tuple[int, int]:
    bits = INTEGER_BITS[kind.removeprefix("U")]
    return (0, 2**bits) if kind.startswith("U") else (-(2 ** (bits - 1)), 2 ** (bits - 1))


def _to_integer(on: TypeResolver, value: TypedSql, kind: str, *, lenient: bool) -> TypedSql:
    if value.type == "VARCHAR":
        cast = "TRY_CAST" if lenient else "CAST"
        digits = _spelt(on, value, r"\+?\d+" if kind.startswith("U") else r"[+-]?\d+", cast)
        if lenient:  # a number that does not fit is unreadable, where the plain form wraps round
            return on.make(f"TRY_CAST({{0}} AS {kind})", digits)
        value = on.cast(digits, "HUGEINT")
    elif is_time(value):
        value = _count(on, value)
    elif not is_integer(on.number(value).type):
        value = on.make("CAST(trunc({0}) AS HUGEINT)", value)
    low, high = _span(kind)
    least, most = _span(on.number(value).type)
    if isinstance(value.literal, int):
        least, most = value.literal, value.literal + 1
    if value.type == "BOOLEAN" or (low <= least and most <= high) or kind.endswith("HUGEINT"):
        return on.cast(value, kind)
    wrapped = f"(({{0}} + {-low}) & {high - low - 1}) - {-low}" if low else f"{{0}} & {high - 1}"
    return on.make(f"CAST({wrapped} AS {kind})", on.cast(value, "HUGEINT"))


def _to_decimal(on: TypeResolver, value: TypedSql, kind: str, scale: int, cast: str) -> TypedSql:
    if value.type == "VARCHAR":
        value = _spelt(on, value, _NUMBER, cast)
        in_full = f"CAST({cast}({{0}} AS DECIMAL(38,19)) AS VARCHAR)"
        full = f"CASE WHEN contains(lower({{0}}), 'e') THEN {in_full} ELSE {{0}} END"
        value = on.named(value, "number", lambda number: on.make(full, number))
        value = on.make(r"regexp_replace({0}, {1}, '\1')", value, literal(rf"(\.\d{{{scale}}})\d+$"))
    elif is_float(value.type):
        return from_units(on, on.make(f"trunc({{0}} * {10**scale})", on.cast(value, "DOUBLE")), kind)
    elif (decimal_scale(value.type) or 0) > scale:
        value = on.make(f"trunc({{0}}, {scale})", value)
    return on.make(f"{cast}({{0}} AS {kind})", value)


def from_units(on: TypeResolver, units: TypedSql, kind: str) -> TypedSql:
    """Returns the DECIMAL that is `units` of its last digit."""
    scale = decimal_scale(kind) or 0
    return on.make(f"CAST(CAST({{0}} AS DECIMAL({38 - scale},0)) * {10**-scale:.{scale}f} AS {kind})", units)


@function("toString")
def to_string(on: TypeResolver, value: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    value = on.shown(value)
    if value.type == "JSON" and value.nullable:
        return _from_field(on, value, Type("VARCHAR"), "")
    if value.type == "JSON":  # ClickHouse sorts the keys, and keeps no nulls
        return on.make("coalesce(CAST(json_normalize(json_strip_nulls({0})) AS VARCHAR), '{}')", value)
    if is_time(value) and value.type != "DATE":
        width = 19 + bool(value.digits) + value.digits
        return on.make(f"left(strftime({{0}}, '%Y-%m-%d %H:%M:%S.%n'), {width})", times.moment(on, value, zone))
    if is_float(value.type):  # ClickHouse writes 1e-6 up to 1e21 in full, and no ".0"
        full = "CAST(CAST(CAST({0} AS VARCHAR) AS DECIMAL(38,{scale})) AS VARCHAR)"
        large, small = (full.replace("{scale}", scale) for scale in ("0", "24"))
        usual = r"regexp_replace(CAST({0} AS VARCHAR), '\.0$|^-(nan)|(e)\+|(e-)0', '\1\2\3')"
        spans = (
            f"WHEN abs({{0}}) >= 1e16 AND abs({{0}}) < 1e21 THEN {large} WHEN abs({{0}}) >= 1e-6 AND abs({{0}}) < 1e-4"
        )
        return on.make(f"CASE {spans} THEN rtrim({small}, '0') ELSE {usual} END", value)
    if decimal_scale(value.type):
        return on.make("rtrim(rtrim(CAST({0} AS VARCHAR), '0'), '.')", value)
    if is_list(value.type) or value.type.startswith(("STRUCT", "TUPLE", "MAP")):
        raise Unsupported(f"a {value.type} as text", "use arrayStringConcat")
    return on.cast(value, "VARCHAR").but(members=(), width=0)


@function("cast")
def _cast(on: TypeResolver, value: TypedSql, kind: TypedSql) -> TypedSql:
    return convert(on, value, parse_type(kind.text("a type")))


def _to_type(on: TypeResolver, value: TypedSql, *, kind: str, failure: str) -> TypedSql:
    return convert(on, value, parse_type(kind), failure=failure)


def _to_sized_decimal(on: TypeResolver, value: TypedSql, scale: TypedSql, *, bits: str, failure: str) -> TypedSql:
    return _to_type(on, value, kind=f"Decimal{bits}({scale.whole('a scale')})", failure=failure)


_WHOLE = [f"{sign}Int{bits}" for sign in ("", "U") for bits in INTEGER_BITS.values()]
for _failure in ("", "OrNull", "OrZero"):
    for _kind in (*_WHOLE, "Float32", "Float64", "Bool", "UUID", *(("Date", "Date32", "DateTime") if _failure else ())):
        function(f"to{_kind}{_failure}", kind=_kind, failure=_failure)(_to_type)
    for _bits in DECIMAL_DIGITS:
        function(f"toDecimal{_bits}{_failure}", bits=_bits, failure=_failure)(_to_sized_decimal)


@function("toFixedString")
def _to_fixed_string(on: TypeResolver, text: TypedSql, width: TypedSql) -> TypedSql:
    return convert(on, text, Type("VARCHAR", width=width.whole("a length")))


@function("toNullable")
def _to_nullable(on: TypeResolver, value: TypedSql) -> TypedSql:
    return value.but(nullable=True)


@function("assumeNotNull")
def _assume_not_null(on: TypeResolver, value: TypedSql) -> TypedSql:
    return on.or_default(value.but(nullable=False))


@function("toLowCardinality materialize identity")
def _same(on: TypeResolver, value: TypedSql) -> TypedSql:
    return value
