"""Represents a translated query, and the rows that a FROM clause makes of such queries."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flowlets.engines.spark.translate.context import ScopeColumn
from flowlets.engines.spark.translate.ordering import Term
from flowlets.engines.spark.translate.values import SparkValue, name
from flowlets.ir.relation import OrderKey
from flowlets.model.tables import Column


class SparkTable(NamedTuple):
    sql: str  # a name, or a query in brackets; it has `columns`, then `order`
    columns: Sequence[Column]
    order: Sequence[OrderKey] = ()

    def rows(self, alias: str, known_as: str = "", renamed: Sequence[str] = ()) -> SparkRows:
        """Put the query in a FROM clause. `alias` is its name in Spark's SQL, and `known_as` that in the author's."""
        names = [*renamed, *(column.name for column in self.columns[len(renamed) :])]
        fields = [
            ScopeColumn(known_as.lower(), new, SparkValue(f"{alias}.{name(column.name)}", column.type))
            for new, column in zip(names, self.columns, strict=False)
        ]
        arrival = [Term(SparkValue(f"{alias}.{name(key.name)}", key.type), *key[2:]) for key in self.order]
        return SparkRows(f"{self.sql} AS {alias}", fields, arrival)


class SparkRows(NamedTuple):
    sql: str  # what follows FROM
    fields: Sequence[ScopeColumn]
    arrival: Sequence[Term]


def select_list(cells: Iterable[tuple[str, str]]) -> str:
    """Write a select list from pairs of a name and its SQL."""
    return ", ".join(sql if sql.partition(".")[2] == name(key) else f"{sql} AS {name(key)}" for key, sql in cells)


def numbered(names: Iterable[str]) -> list[str]:
    """Rename a second `id` to `id_1`, as DuckDB does in a subquery."""
    taken: dict[str, str] = {}
    for wanted in names:
        tries = (f"{wanted}_{number}" if number else wanted for number in range(len(taken) + 1))
        free = next(candidate for candidate in tries if candidate.lower() not in taken)
        taken[free.lower()] = free
    return list(taken.values())
