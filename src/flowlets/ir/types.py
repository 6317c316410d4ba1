"""Checks the type names that authors write, and fits their values to a column's type."""

from __future__ import annotations

import re

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree, parse
from flowlets.ir.scope import Backend, Scope
from flowlets.model import values
from flowlets.model.errors import FlowletsError, WrongType, suggest
from flowlets.model.tables import Column
from flowlets.model.types import (
    COMMON_TYPES,
    common_type,
    is_number,
    is_temporal,
)


def checked_type(name: str, backend: Backend) -> str:
    """The engine's own spelling of a type. The author's text never reaches a query that reads rows."""
    try:
        probe, *more = parse(f"CAST(NULL AS {name})")
        if more or not isinstance(probe, exp.Cast) or not re.fullmatch(r"[\w\s,()\[\]]*", re.sub(r'"[^"]*"', "", name)):
            raise WrongType(name)
        return backend.describe(f"SELECT CAST(NULL AS {name})", {})[0].type
    except FlowletsError:
        raise FlowletsError(f"unknown type {name!r}", suggest(name, COMMON_TYPES)) from None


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
