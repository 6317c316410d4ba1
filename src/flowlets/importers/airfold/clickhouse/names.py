"""Resolves what a name means in a query.

In ClickHouse an alias is seen in every clause, and hides a column of its name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlglot import exp

from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver
from flowlets.model.errors import FlowletsError, UnknownColumn, suggest


class ClickHouseTable(NamedTuple):
    columns: dict[str, TypedSql]  # only their types and traits count
    is_native: bool = False  # it has no ClickHouse types, so an outer join leaves its NULLs
    is_empty: bool = False  # whatever its stream holds
    is_final: bool = False  # it has one row for each key, so FINAL changes nothing
    unfilled: Literal["", "parts", "all"] = ""  # where it may hold a NULL that stands for the type's default
    stream: str = ""  # its name here, if that is not the query's


class Translated(NamedTuple):
    lines: list[str]
    table: ClickHouseTable

    @property
    def inline(self) -> str:
        return " ".join(line.strip() for line in self.lines)


@dataclass(frozen=True)
class OuterScope:
    """The scope round a query: the streams, params, CTEs and aliases that it can read."""

    on: TypeResolver
    stream: Callable[[str], ClickHouseTable]
    param: Callable[[int], TypedSql]
    translate: Callable[[exp.Expr, OuterScope], Translated]
    ctes: Mapping[str, ClickHouseTable] = field(default_factory=dict)
    aliases: Mapping[str, exp.Expr] = field(default_factory=dict)  # those of WITH

    def subquery(self, node: exp.Expr) -> Translated:
        return self.translate(node, self)


@dataclass
class JoinedTable:
    """A table in FROM. Each column's SQL names the table."""

    names: tuple[str, ...]  # its alias, then its own name
    columns: dict[str, TypedSql]
    is_native: bool
    hidden: set[str] = field(default_factory=set)  # from `*`, as the second copy of a USING column is

    def find(self, name: str) -> str | None:
        return (
            name if name in self.columns else next((key for key in self.columns if key.lower() == name.lower()), None)
        )


@dataclass
class SelectScope:
    """The names of one SELECT."""

    outside: OuterScope
    aliases: dict[str, exp.Expr]
    windows: dict[str, exp.Window]
    grouped: bool
    tables: list[JoinedTable] = field(default_factory=list)
    merged: dict[str, TypedSql] = field(default_factory=dict)  # what USING and ARRAY JOIN make of a bare name
    spreads: dict[str, str] = field(default_factory=dict)  # the SQL of each arrayJoin's array, and its item's name

    def column(self, name: str, table: str = "") -> TypedSql | None:
        if not table and name in self.merged:
            return self.merged[name]
        return next((joined.columns[key] for joined in self.tables_named(table) if (key := joined.find(name))), None)

    def require(self, name: str, table: str = "") -> TypedSql:
        if found := self.column(name, table):
            return found
        if not (tables := self.tables_named(table)) and table:
            raise FlowletsError(f"unknown table {table!r}", suggest(table, (joined.names[0] for joined in self.tables)))
        raise UnknownColumn(name, [*(key for joined in tables for key in joined.columns), *self.aliases], table or None)

    def tables_named(self, name: str) -> list[JoinedTable]:
        return [joined for joined in self.tables if not name or name.lower() in map(str.lower, joined.names)]

    def everything(self, table: str = "") -> Iterator[tuple[str, TypedSql]]:
        """Yields what `*` stands for. A name that an earlier table has too is given with its table's."""
        seen: set[str] = set()
        for joined in self.tables_named(table):
            for name, value in joined.columns.items():
                if table or name not in joined.hidden:
                    shown = f"{joined.names[0]}.{name}" if name.lower() in seen else name
                    yield shown, value if table or shown != name else self.merged.get(name, value)
                    seen.add(name.lower())
