"""Makes Spark order values as DuckDB does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.engines.spark.translate.types import fields_of
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, each, let
from flowlets.engines.spark.translate.zones import DAY, micros
from flowlets.model.types import is_float, is_list, is_nested, is_number, is_struct, is_temporal, item_type


class Term(NamedTuple):
    by: SparkValue
    descending: bool = False
    nulls_first: bool = False


def order_by(terms: Sequence[Term]) -> str:
    """Write an ORDER BY, with a space before it; or nothing, if no term can tell rows apart."""
    spelt = [
        f"{comparable(term.by)}{' DESC' * term.descending} NULLS {'FIRST' if term.nulls_first else 'LAST'}"
        for term in terms
        if term.by.constant is None and term.by.sql != "NULL"  # Spark takes a number for a position
    ]
    return f" ORDER BY {', '.join(spelt)}" if spelt else ""


def comparable(value: SparkValue) -> str:
    """Make a value sort as in DuckDB, which puts NULL last inside lists and structs."""
    if is_list(value.type):
        return each("transform", value.sql, lambda item: sort_key([Term(SparkValue(item, item_type(value.type)))]))
    if is_struct(value.type):
        terms = [Term(field) for field in fields_of(value).values()]
        return f"if({value.sql} IS NULL, NULL, {sort_key(terms)})"
    if value.type == "INTERVAL":
        return let(value.sql, lambda x: f"(({x}.months * 30L + {x}.days) * {DAY}L + {x}.micros)")
    return value.sql


def sort_key(terms: Sequence[Term]) -> str:
    """Make one value that rises with this order, for aggregates, which take no ORDER BY on Spark."""
    parts = []
    for term in terms:
        parts.append(f"{term.by.sql} IS {'NOT ' * term.nulls_first}NULL")
        parts += _falling(term.by) if term.descending else [comparable(term.by)]
    return "named_struct(" + ", ".join(f"'k{index}', {part}" for index, part in enumerate(parts or ["0"])) + ")"


def _falling(value: SparkValue) -> list[str]:
    sql = value.sql
    if is_nested(value.type) or value.type == "INTERVAL":
        raise NotPortable(f"an aggregate in descending order of {value.type}")
    if is_float(value.type):
        return [f"NOT isnan({sql})", f"0 - {sql}"]
    if is_number(value.type):
        return [f"-1 - {sql}" if value.type in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT") else f"-{sql}"]
    if is_temporal(value.type):
        return [f"-{micros(sql)}"]
    if value.type == "BOOLEAN":
        return [f"NOT {sql}"]
    # Each byte is mirrored, and the G puts a text after the longer ones that start with it.
    return [f"concat(translate(hex({sql}), '0123456789ABCDEF', 'FEDCBA9876543210'), 'G')"]
