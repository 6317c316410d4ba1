"""Columns, and the two shapes in which rows pass between layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

HIDDEN = "flowlets:"  # starts the name of every column that users do not see
ORDINAL = f"{HIDDEN}row"


class Column(NamedTuple):
    name: str
    type: str  # as DuckDB spells it


class Advice(str):
    """The text of a notice, with the keys that act on it: see `Source.with_keys`."""

    keys: Mapping[str, Any]

    @classmethod
    def of(cls, text: str, keys: Mapping[str, Any] | None) -> str:
        if not keys:
            return text
        advice = cls(text)
        advice.keys = keys
        return advice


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
    unsorted: str | None = None  # where `sql` has to sort: the same rows, in any order
    ordinal_type: str = "BIGINT"  # of ORDINAL in `unsorted`, or in `sql` without that; a stored key may stand for it
    span: int | None = None  # of files: what a further file would add to its own ordinals, if that is not `rows`
    is_sample: bool = False  # it only stands in for the source's rows
    diagnose: Callable[[Any], Exception | None] | None = None  # given a cursor, finds why `sql` failed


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
    parsed: dict[str, Any] | None = None  # if it runs again and again: the statements around it, by their SQL
