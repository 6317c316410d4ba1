"""Translates DuckDB's casts: those that authors write, and those that it adds by itself."""

from __future__ import annotations

import re
from collections.abc import Callable

from flowlets.engines.spark.translate.reading import read_text, time_of, within
from flowlets.engines.spark.translate.rendering import text_of
from flowlets.engines.spark.translate.types import LOCAL_TIMESTAMPS, fields_of, spark_type, struct_of
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, each, failure, let, or_fail, quoted
from flowlets.engines.spark.translate.zones import instant_of, wall_clock
from flowlets.model.names import quote_text
from flowlets.model.types import (
    INSTANT,
    NULL_TYPE,
    decimal_scale,
    is_float,
    is_integer,
    is_list,
    is_number,
    is_struct,
    item_type,
    struct_fields,
)

_DAY = r"\d{4}-\d\d-\d\d"
# Spellings that both engines read alike.
_PLAIN = {
    "BOOLEAN": "true|false",
    "DATE": _DAY,
    "TIMESTAMP": rf"{_DAY}([T ]([01]\d|2[0-3]):\d\d:[0-5]\d(\.\d{{1,6}})?)?",
}


def cast(value: SparkValue, to: str, zone: str, *, lenient: bool = False) -> SparkValue:
    """Cast a value as DuckDB would. With `lenient`, what does not fit is NULL."""
    if value.type == to:
        return value._replace(literal=None) if value.is_bare_text else value
    is_small = value.type == "INTEGER" and value.sql.isdigit()
    sql = f"{value.sql}L" if is_small and to == "BIGINT" else _converted(value, to, zone, lenient)
    if value.constant is None or not _is_plain(value.constant, to):
        return SparkValue(sql, to)
    return SparkValue(sql, to, value.constant, f"CAST({quote_text(value.constant)} AS {to})")


def half_away(number: str) -> str:
    """Round a DOUBLE to a whole number, halves away from zero, as C's round() does."""
    return keeping_sign(number, lambda x: f"round({x})")


def keeping_sign(number: str, whole: Callable[[str], str]) -> str:
    """Round, and keep infinity and -0: Spark rounds through BIGINT or DECIMAL, which have neither."""

    def rounded(x: str) -> str:
        return f"if(abs({x}) < 4.6e15, coalesce(nullif(double({whole(x)}), 0), {x} * 0), {x})"

    return let(number, rounded)


def _converted(value: SparkValue, to: str, zone: str, lenient: bool) -> str:
    sql, source, word = value.sql, value.type, "TRY_CAST" if lenient else "CAST"
    if source == NULL_TYPE:
        return f"CAST(NULL AS {spark_type(to)})"
    if to == "VARCHAR":
        return text_of(value, zone)
    if source == "VARCHAR":
        if value.constant is not None and _is_plain(value.constant, to):
            return f"{word}({quoted(value.constant)} AS {spark_type(to)})"
        return read_text(sql, to, zone) if lenient else or_fail(sql, lambda x: read_text(x, to, zone), to)
    if (is_number(source) or source == "BOOLEAN") and (is_number(to) or to == "BOOLEAN"):
        return _number(value, to, word)
    if source in ("DATE", INSTANT, *LOCAL_TIMESTAMPS) and to in ("DATE", "TIME", "TIMESTAMP", INSTANT):
        moment = wall_clock(sql, zone if source == INSTANT else "UTC")
        return {"DATE": f"CAST({moment} AS DATE)", "TIME": time_of(moment), INSTANT: instant_of(moment, zone)}.get(
            to, moment
        )
    if is_list(source) and to.endswith("[]"):
        return each(
            "transform", sql, lambda x: cast(SparkValue(x, item_type(source)), to[:-2], zone, lenient=lenient).sql
        )
    if is_struct(source) and is_struct(to):
        return let(sql, lambda x: _struct(SparkValue(x, source), to, zone, lenient))
    raise NotPortable(f"a cast from {source} to {to}")


def _is_plain(text: str, to: str) -> bool:
    if is_number(to) and not to.startswith("U"):
        return bool(re.fullmatch(r"-?[0-9]+" if is_integer(to) else r"-?[0-9]+(\.[0-9]+)?", text))
    return to in _PLAIN and bool(re.fullmatch(_PLAIN[to], text, re.ASCII))


def _number(value: SparkValue, to: str, word: str) -> str:
    sql, target, scale = value.sql, spark_type(to), decimal_scale(to)
    if is_float(value.type) and scale is not None:
        sql = f"rint({sql})" if is_integer(to) else half_away(f"({sql} * 1e{scale})")
        # Through text, 2^53 + 2 would lose its last digits.
        wide = "AS DECIMAL(38,0)"
        sql = let(sql, lambda x: f"if(abs({x}) < 9e18, CAST(bigint({x}) {wide}), TRY_CAST({x} {wide}))")
        sql = f"({sql} * {10**-scale:.{scale}f}BD)" if scale else sql
    elif decimal_scale(value.type) and is_integer(to):
        sql = f"round({sql})"
    if word == "CAST" and ((is_float(value.type) and scale is not None) or to.startswith("U")):
        converted = f"TRY_CAST({sql} AS {target})"
        misfit = failure("cannot cast ", f"CAST({value.sql} AS STRING)", f" to {to}")
        return f"coalesce({within(converted, to)}, if({value.sql} IS NULL, NULL, {misfit}))"
    return within(f"{word}({sql} AS {target})", to)


def _struct(struct: SparkValue, to: str, zone: str, lenient: bool) -> str:
    own = {key.lower(): field for key, field in fields_of(struct).items()}
    fields = {
        key: cast(own.get(key.lower(), SparkValue("NULL", NULL_TYPE)), held, zone, lenient=lenient).sql
        for key, held in struct_fields(to)
    }
    return f"if({struct.sql} IS NULL, NULL, {struct_of(fields)})"
