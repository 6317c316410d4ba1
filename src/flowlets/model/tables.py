"""Columns, and the two shapes in which rows pass between layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

HIDDEN = "flowlets:"  # starts the name of every column that users do not see
ORDINAL = f"{HIDDEN}row"
INSTANT = "TIMESTAMP WITH TIME ZONE"
NULL_TYPE = '"NULL"'  # of a column with no values: it goes with numbers, dates and text alike

_INTEGERS = frozenset(
    sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
)


class Column(NamedTuple):
    name: str
    type: str  # as DuckDB spells it


class Scan(NamedTuple):
    """How to read a source."""

    columns: tuple[Column, ...]
    sql: str  # a SELECT of `columns`, then ORDINAL: a BIGINT that rises with the rows, which come in that order
    key: str  # changes whenever the rows could
    rows: int | None = None
    rejects: Scan | None = None
    standalone: str | None = None  # like `sql`, but needs no cache
    notices: tuple[str, ...] = ()
    lease: object = None  # while it lives, the files that `sql` reads are not deleted
    states: Callable[[], States | None] | None = None  # a target's partial aggregates, for merge()


class Merge(NamedTuple):
    """How the rows of a target combine into one value of a column."""

    function: str  # the aggregate that made the column; empty for an expression
    sql: str  # an aggregate expression over state columns


class States(NamedTuple):
    scan: Scan  # the target's columns, then its hidden state columns
    merges: Mapping[str, Merge]  # by the column's name in lower case
    values: Mapping[str, str | None]  # for the $parameters of `merges`


class Query(NamedTuple):
    """A SELECT that is ready to run, with its rows in their final order."""

    sql: str
    columns: tuple[Column, ...]
    values: Mapping[str, str | None] = MappingProxyType({})  # for its $parameters


def is_integer(type_name: str) -> bool:
    return type_name in _INTEGERS


def decimal_scale(type_name: str) -> int | None:
    """The digits after the point of an exact number type; None for any other type."""
    if type_name.startswith("DECIMAL(") and type_name.endswith(")"):
        return int(type_name[:-1].partition(",")[2])
    return 0 if is_integer(type_name) else None


def is_float(type_name: str) -> bool:
    return type_name in ("DOUBLE", "FLOAT")


def is_number(type_name: str) -> bool:
    return is_float(type_name) or decimal_scale(type_name) is not None


def is_temporal(type_name: str) -> bool:
    return type_name.startswith(("DATE", "TIMESTAMP")) and not is_list(type_name)


def is_list(type_name: str) -> bool:
    return type_name.endswith("]")


def is_struct(type_name: str) -> bool:
    return type_name.startswith("STRUCT(") and not is_list(type_name)
