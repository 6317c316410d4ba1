"""Holds what translating an expression needs: the columns in scope, and DuckDB's type for everything."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from flowlets.engines.spark.translate.casts import cast
from flowlets.engines.spark.translate.ordering import Term
from flowlets.engines.spark.translate.values import NotPortable, SparkValue
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.scope import Backend, stand_in
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE, common_number_type, is_float, is_number


class RunSettings(NamedTuple):
    """Holds the settings that stay the same for a whole run."""

    backend: Backend
    zone: str
    clock: str = "current_timestamp()"


class ScopeColumn(NamedTuple):
    table: str  # in lower case; empty if it has none
    name: str
    value: SparkValue
    shadowed: bool = False  # a key of USING, which is only found with its table


@dataclass(frozen=True)
class TranslationContext:
    setting: RunSettings
    values: Mapping[str, str | None]  # the $parameters
    subquery: Callable[[Tree, TranslationContext], SparkValue]
    fields: Sequence[ScopeColumn] = ()
    arrival: Sequence[Term] = ()  # the order in which the rows come
    aliases: Mapping[str, Tree] = field(default_factory=dict)  # of the SELECT list, by lower-case name
    windows: Mapping[str, exp.Window] = field(default_factory=dict)
    spread: Callable[[SparkValue], SparkValue] | None = None  # stands for unnest(), where that may be
    outer: TranslationContext | None = None

    def find(self, name: str, table: str | None = None) -> SparkValue | None:
        fields = [column for column in self.fields if (column.table == table.lower() if table else not column.shadowed)]
        exact = (column.value for column in fields if column.name == name)
        return next(exact, None) or next(
            (column.value for column in fields if column.name.lower() == name.lower()), None
        )

    def with_variable(self, name: str, value: SparkValue) -> TranslationContext:
        return replace(self, fields=[ScopeColumn("", name, value), *self.fields])

    def type_of(self, shape: Callable[..., str], *operands: SparkValue) -> str:
        """Ask DuckDB for an expression's type. `shape` makes its SQL from that of the operands."""
        columns = [Column(f"c{index}", value.type) for index, value in enumerate(operands)] or [Column("c", "INTEGER")]
        sql = shape(*(value.literal or f"c{index}" for index, value in enumerate(operands)))
        keys = ", ".join(column.name for column in columns)
        return self.setting.backend.describe(f"SELECT {sql} FROM ({stand_in(columns)}) GROUP BY {keys}", {})[0].type

    def cast(self, value: SparkValue, to: str) -> SparkValue:
        return cast(value, to, self.setting.zone)

    def shared_type(self, values: Iterable[SparkValue]) -> str:
        """Find the type that DuckDB gives a choice among several values."""
        kinds = list({(value.type, value.is_bare_text or value.literal): value for value in values}.values())
        if len({value.type for value in kinds}) == 1:
            return kinds[0].type
        return self.type_of(lambda *items: f"coalesce({', '.join(items)})", *kinds)

    def compared(self, *values: SparkValue) -> list[SparkValue]:
        """Cast the values to the one type in which DuckDB compares them."""
        typed = [value for value in values if value.type not in ("VARCHAR", NULL_TYPE)] or list(values)
        types = sorted({value.type for value in typed})
        exact = len(types) > 1 and all(is_number(type_name) and not is_float(type_name) for type_name in types)
        try:
            shared = common_number_type(types) if exact else self.shared_type(typed)
        except FlowletsError:
            raise NotPortable(f"a comparison of {' with '.join(types)}", "cast one side") from None
        return [self.cast(value, shared) for value in values]


def refusal(node: Tree) -> NotPortable:
    sql = " ".join(to_sql(node.copy()).split())
    return NotPortable(sql if len(sql) <= 60 else sql[:59] + "…")


def only(node: Tree, *keys: str) -> None:
    """Refuse a node that has any part but these, since leaving a part out would change its meaning."""
    for key, part in node.args.items():
        if part and key not in keys:
            first = part[0] if isinstance(part, list) else part
            raise (
                refusal(first)
                if isinstance(first, exp.Expr)
                else NotPortable(str(first if first is not True else key).upper())
            )
