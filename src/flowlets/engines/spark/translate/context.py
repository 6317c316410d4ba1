"""What an expression is translated in: the columns in sight, and DuckDB's word on every type."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from flowlets.engines.spark.translate.casts import cast
from flowlets.engines.spark.translate.ordering import Term
from flowlets.engines.spark.translate.values import NotPortable, Value
from flowlets.ir.arithmetic import common_number_type
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.scope import Backend, stand_in
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import NULL_TYPE, Column, is_float, is_number


class Setting(NamedTuple):
    """The same for a whole run."""

    backend: Backend
    zone: str
    clock: str = "current_timestamp()"


class Field(NamedTuple):
    table: str  # in lower case; empty if it has none
    name: str
    value: Value
    shadowed: bool = False  # a key of USING, which is only found with its table


@dataclass(frozen=True)
class Context:
    setting: Setting
    values: Mapping[str, str | None]  # the $parameters
    subquery: Callable[[Tree, Context], Value]
    fields: Sequence[Field] = ()
    arrival: Sequence[Term] = ()  # the order in which the rows come
    aliases: Mapping[str, Tree] = field(default_factory=dict)  # of the SELECT list, by lower-case name
    windows: Mapping[str, exp.Window] = field(default_factory=dict)
    spread: Callable[[Value], Value] | None = None  # stands for unnest(), where that may be
    outer: Context | None = None

    def find(self, name: str, table: str | None = None) -> Value | None:
        fields = [each for each in self.fields if (each.table == table.lower() if table else not each.shadowed)]
        exact = (each.value for each in fields if each.name == name)
        return next(exact, None) or next((each.value for each in fields if each.name.lower() == name.lower()), None)

    def with_variable(self, name: str, value: Value) -> Context:
        return replace(self, fields=[Field("", name, value), *self.fields])

    def type_of(self, shape: Callable[..., str], *operands: Value) -> str:
        """The type that DuckDB gives an expression. `shape` makes its SQL from that of the operands."""
        columns = [Column(f"c{index}", each.type) for index, each in enumerate(operands)] or [Column("c", "INTEGER")]
        sql = shape(*(each.literal or f"c{index}" for index, each in enumerate(operands)))
        keys = ", ".join(each.name for each in columns)
        return self.setting.backend.describe(f"SELECT {sql} FROM ({stand_in(columns)}) GROUP BY {keys}", {})[0].type

    def cast(self, value: Value, to: str) -> Value:
        return cast(value, to, self.setting.zone)

    def shared_type(self, values: Iterable[Value]) -> str:
        """The type in which DuckDB gives one of several values."""
        kinds = list({(each.type, each.is_bare_text or each.literal): each for each in values}.values())
        if len({each.type for each in kinds}) == 1:
            return kinds[0].type
        return self.type_of(lambda *items: f"coalesce({', '.join(items)})", *kinds)

    def compared(self, *values: Value) -> list[Value]:
        """The values in the one type in which DuckDB compares them."""
        typed = [each for each in values if each.type not in ("VARCHAR", NULL_TYPE)] or list(values)
        types = sorted({each.type for each in typed})
        exact = len(types) > 1 and all(is_number(each) and not is_float(each) for each in types)
        try:
            shared = common_number_type(types) if exact else self.shared_type(typed)
        except FlowletsError:
            raise NotPortable(f"a comparison of {' with '.join(types)}", "cast one side") from None
        return [self.cast(each, shared) for each in values]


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
