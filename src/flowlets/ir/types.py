"""Checks the type names that authors write, and finds the type that columns and values share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree, parse
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Backend, Scope
from flowlets.ir.spellings.numbers import survives_double
from flowlets.model import values
from flowlets.model.errors import FlowletsError, NeedsData, WrongType, suggest
from flowlets.model.tables import Column
from flowlets.model.types import (
    COMMON_TYPES,
    FLOAT_DIGITS,
    common_type,
    decimal_scale,
    is_decimal,
    is_number,
    is_temporal,
    whole_digits,
)

_ROOM_FOR_SUMS = 28  # digits


def checked_type(name: str, backend: Backend) -> str:
    """The engine's own spelling of a type. The author's text never reaches a query that reads rows."""
    try:
        probe, *more = parse(f"CAST(NULL AS {name})")
        if more or not isinstance(probe, exp.Cast) or not re.fullmatch(r"[\w\s,()\[\]]*", re.sub(r'"[^"]*"', "", name)):
            raise WrongType(name)
        return backend.describe(f"SELECT CAST(NULL AS {name})", {})[0].type
    except FlowletsError:
        raise FlowletsError(f"unknown type {name!r}", suggest(name, COMMON_TYPES)) from None


def shared_type(
    scope: Scope, columns: Sequence[tuple[Relation, Column]], literals: Sequence[values.Scalar] = ()
) -> str:
    """Find the type that holds every value of these columns and literals.

    Where the types alone do not tell, as with BIGINT and DOUBLE, the rows do: it is text only if a value would change.
    """
    types = [*(column.type for _, column in columns), *map(values.type_of, literals)]
    sure, hoped = common_type(types), common_type(types, checked=True)
    if sure == hoped or is_number(sure):
        return sure
    exact = (Decimal(value) for value in literals if isinstance(value, int | Decimal))
    if hoped == "DOUBLE" and not all(map(survives_double, exact)):
        return sure
    doubtful: dict[Relation, list[Tree]] = {}
    for rows, column in columns:
        if changes := _changes(column, hoped):
            doubtful.setdefault(rows, []).append(changes)
    for rows, tests in doubtful.items():
        any_change = trees.case((test, exp.Boolean(this=True)) for test in tests)
        with suppress(NeedsData):
            if scope.backend.peek(scope.select(rows, {"found": trees.number(1)}, where=any_change), 1) == [("1",)]:
                return sure
    return hoped


def _changes(column: Column, shared: str) -> Tree | None:
    """Test whether a value changes when it is cast to `shared`. None if none does."""
    own, value, scale = column.type, trees.column(column.name), decimal_scale(column.type)
    if common_type([own, shared]) == shared:
        return None
    if (scale or own == "HUGEINT") and is_decimal(shared) and whole_digits(shared) >= _ROOM_FOR_SUMS:
        return None  # a sum, which would have to be computed twice; past that room the cast fails
    there = trees.try_cast(value.copy(), shared)
    back = trees.try_cast(trees.cast(there, "VARCHAR") if shared == "DOUBLE" else there, own)
    changes = exp.NullSafeNEQ(this=back, expression=value.copy())
    if shared != "DOUBLE" or scale is None or scale >= FLOAT_DIGITS:
        return changes
    limit = trees.number(10 ** (FLOAT_DIGITS - scale))
    return trees.sql("$x NOT BETWEEN -$limit AND $limit AND $changes", x=value, limit=limit, changes=changes)


def adapted(value: values.Scalar, type_name: str) -> values.Scalar:
    """Text as a value of the column's kind, where it spells one: TOML keys are always text, and JSON has no dates."""
    if not isinstance(value, str):
        return value
    read: values.Scalar = None
    if is_number(type_name):
        read = values.read_number(value)
    elif is_temporal(type_name):
        read = values.read_date(value) or values.read_timestamp(value)
    elif type_name == "BOOLEAN":
        read = values.read_boolean(value)
    return value if read is None else read


def equals(column: Column, value: values.Scalar, scope: Scope) -> Tree:
    """Whether `column` holds `value`. Things of different kinds are compared as text."""
    value = adapted(value, column.type)
    if value is None:
        return trees.sql("$x IS NULL", x=trees.column(column.name))
    if common_type([column.type, values.type_of(value)], checked=True) == "VARCHAR":
        return exp.EQ(this=trees.text_of(column), expression=scope.value(values.as_text(value)))
    return exp.EQ(this=trees.column(column.name), expression=scope.value(value))


def typed_value(value: values.Scalar, type_name: str, scope: Scope) -> Tree:
    text = None if value is None else values.as_text(value)
    return trees.cast(scope.value(text), type_name)
