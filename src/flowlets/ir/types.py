"""Type names that authors write, and the type that several columns or values share."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree, parse, to_sql
from flowlets.ir.scope import Backend, Scope
from flowlets.model import values
from flowlets.model.errors import FlowletsError, WrongType, suggest
from flowlets.model.placeholders import SQL_PARTS
from flowlets.model.tables import INSTANT, NULL_TYPE, Column, is_list, is_number, is_struct, is_temporal
from flowlets.model.types import common_number_type

COMMON_TYPES = (
    *("VARCHAR", "BIGINT", "INTEGER", "DECIMAL(18,2)", "DOUBLE", "BOOLEAN"),
    *("DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIME", "JSON", "UUID"),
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


def common_type(types: Iterable[str], backend: Backend) -> str:
    """A type that holds every value of `types`; text, where they are of different kinds."""
    distinct = sorted(set(types) - {NULL_TYPE}) or ["VARCHAR"]
    if len(distinct) == 1:
        return distinct[0]
    if all(map(is_number, distinct)):
        return common_number_type(distinct)
    if all(map(is_temporal, distinct)):
        return next((type_name for type_name in (INSTANT, "TIMESTAMP_NS") if type_name in distinct), "TIMESTAMP")
    if all(map(is_list, distinct)):
        return common_type((type_name[: type_name.rindex("[")] for type_name in distinct), backend) + "[]"
    if all(map(is_struct, distinct)):
        merged = united_columns([struct_fields(type_name) for type_name in distinct], backend)
        fields = ", ".join(f"{to_sql(trees.name(column.name))} {column.type}" for column in merged)
        return checked_type(f"STRUCT({fields})", backend)
    return "VARCHAR"


def united_columns(schemas: Iterable[Iterable[Column]], backend: Backend) -> list[Column]:
    """The columns of several tables, matched by name; new ones go last."""
    namesakes: dict[str, list[Column]] = {}
    for schema in schemas:
        for column in schema:
            namesakes.setdefault(column.name.lower(), []).append(column)
    return [Column(group[0].name, common_type((col.type for col in group), backend)) for group in namesakes.values()]


def struct_fields(type_name: str) -> list[Column]:
    fields: list[list[str]] = [[]]
    depth = 0
    for part in SQL_PARTS.finditer(type_name[len("STRUCT(") : -1]):
        depth += (part[0] == "(") - (part[0] == ")")
        if part[0] == "," and depth == 0:
            fields.append([])
        elif fields[-1] or part.lastgroup != "space":
            fields[-1].append(part[0])
    names = [name[1:-1].replace('""', '"') if name.startswith('"') else name for name, *_ in fields]
    return [Column(name, "".join(field[1:]).strip()) for name, field in zip(names, fields, strict=True)]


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
    if common_type([column.type, values.type_of(value)], scope.backend) == "VARCHAR":
        return exp.EQ(this=trees.text_of(column), expression=scope.value(values.as_text(value)))
    return exp.EQ(this=trees.column(column.name), expression=scope.value(value))


def typed_value(value: values.Scalar, type_name: str, scope: Scope) -> Tree:
    text = None if value is None else values.as_text(value)
    return trees.cast(scope.value(text), type_name)
