"""Prints values exactly as DuckDB does. Hashes, unions and reasons for rejects depend on every character."""

from __future__ import annotations

from flowlets.engines.spark.translate.types import AS_TEXT, fields_of
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, each, let, once, quoted
from flowlets.engines.spark.translate.zones import offset_text, wall_clock
from flowlets.model.types import INSTANT, NULL_TYPE, decimal_scale, is_float, is_list, is_nested, is_struct, item_type

_NEEDS_QUOTES = quoted(r"""(?i)\A\z|\A\s|\s\z|\Anull\z|[\[\]{}(),'"=:\\]""")
_TO_ESCAPE = quoted(r"['\\]")


def text_of(value: SparkValue, zone: str) -> str:
    sql, type_name = value.sql, value.type
    if type_name in ("VARCHAR", *AS_TEXT):
        return sql
    if type_name in ("BLOB", "INTERVAL"):
        raise NotPortable(f"{type_name} as text")
    if is_float(type_name):
        return let(sql, lambda x: _float_text(x, type_name))
    if type_name == INSTANT:
        return let(sql, lambda x: f"concat(CAST({wall_clock(x, zone)} AS STRING), {offset_text(x, zone)})")
    if is_list(type_name):
        items = each("transform", sql, lambda item: _inside(SparkValue(item, item_type(type_name)), zone))
        return f"concat('[', array_join({items}, ', '), ']')"
    if is_struct(type_name):
        return let(sql, lambda x: _struct_text(SparkValue(x, type_name), zone))
    if type_name != NULL_TYPE and (scale := decimal_scale(type_name)) and type_name == f"DECIMAL({scale},{scale})":
        return f"replace(CAST({sql} AS STRING), '0.', '.')"
    return f"CAST({sql} AS STRING)"


def shortest_float(number: str, type_name: str, plain_from: int, plain_below: int) -> str:
    """Print the fewest digits that read back as `number`, with an exponent outside the two powers of ten.

    Java 17 sometimes prints more: 2e23 as 1.9999999999999998E23.
    """
    *tries, most = (f"format_string('%.{places}e', CAST({number} AS DOUBLE))" for places in _places(type_name))
    cases = " ".join(f"WHEN CAST({text} AS {type_name}) = {number} THEN {text}" for text in tries)

    def laid_out(text: str) -> str:
        power = f"CAST(substring_index({text}, 'e', -1) AS INT)"
        digits = f"CAST(if({power} < 0, CAST({text} AS DECIMAL(38,30)), NULL) AS STRING)"
        plain = f"coalesce({digits}, CAST(CAST({text} AS DECIMAL(38,17)) AS STRING))"
        return (
            f"if({power} >= {plain_from} AND {power} < {plain_below}, "
            f"regexp_replace({plain}, '(?<=[0-9])(?<![.])0+$', ''), regexp_replace({text}, '[.]?0*e', 'e'))"
        )

    return once(f"CASE {cases} ELSE {most} END", laid_out)


def _places(type_name: str) -> tuple[int, ...]:
    return (0, 14, 15, 16) if type_name == "DOUBLE" else (5, 6, 7, 8)


def _float_text(x: str, type_name: str) -> str:
    return (
        f"CASE WHEN {x} = 0 THEN CAST({x} AS STRING) WHEN isnan({x}) THEN 'nan' "
        f"WHEN abs({x}) = double('inf') THEN if({x} > 0, 'inf', '-inf') "
        f"WHEN {x} IS NOT NULL THEN {shortest_float(x, type_name, -4, 16)} END"
    )


def _struct_text(struct: SparkValue, zone: str) -> str:
    parts = [
        f"concat({quoted(_in_quotes(key) + ': ')}, {_inside(field, zone)})" for key, field in fields_of(struct).items()
    ]
    return f"if({struct.sql} IS NULL, NULL, concat('{{', concat_ws(', ', {', '.join(parts)}), '}}'))"


def _in_quotes(key: str) -> str:
    return "'" + key.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _inside(value: SparkValue, zone: str) -> str:
    """Print an item of a list or struct, in quotes if it could be misread."""

    def guarded(x: str) -> str:
        escaped = rf"concat('\'', regexp_replace({x}, {_TO_ESCAPE}, '\\\\$0'), '\'')"
        return f"if(regexp_like({x}, {_NEEDS_QUOTES}), {escaped}, {x})"

    text = text_of(value, zone)
    return f"coalesce({text if is_nested(value.type) or value.type == 'JSON' else let(text, guarded)}, 'NULL')"
