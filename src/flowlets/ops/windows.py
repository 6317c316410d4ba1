"""Ops whose value for a row depends on the rows around it."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator
from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree
from flowlets.ir.expressions import window_calls
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope, over
from flowlets.ir.types import adapted, shared_type, typed_value
from flowlets.model import values
from flowlets.model.base import Invalid, Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.tables import Column
from flowlets.ops.aggregate import unfold_json_aggregates
from flowlets.ops.base import (
    Columns,
    Example,
    Op,
    Ordering,
    Role,
    Text,
    Value,
    about,
    columns_at,
    names_at,
    sorts_at,
)

_Bound = Annotated[
    StrictInt | None,
    BeforeValidator(
        lambda raw: None if raw in (values.NULL_TABLE, "unbounded") else raw, json_schema_input_type=int | str
    ),
]
_Frame = Annotated[list[_Bound], Field(min_length=2, max_length=2)]

_UNFRAMED = functions.WINDOWS - {"first_value", "last_value", "nth_value"}


class Window(Op):
    """Compute a column from neighbouring rows. With order_by, an aggregate runs row by row."""

    kind = "window"
    gist = ("{column} = {expr}", "per {partition_by}", "by {order_by}", "rows {frame}")
    synonyms = "rank lag running"
    example = Example(
        'column = "so_far", expr = "sum(v)", partition_by = ["g"], order_by = ["day"]',
        "g,day,v\na,2,10\nb,1,7\na,1,1",
        "g,day,v,so_far\na,2,10,11\nb,1,7,7\na,1,1,1",
    )

    column: Text = about(Role.NEW_NAME, "The column to add or replace.")
    expr: str = about(Role.EXPRESSION, "Such as lag(x), rank() or x / sum(x).")
    partition_by: Columns = about(Role.COLUMN, "The groups that are looked at apart.", [])
    order_by: Ordering = about(Role.ORDERING, "The order within a group; by default the input's.", [])
    frame: _Frame | None = about(
        Role.VALUE, 'The first and last row, counted from this one: [-2, 0], or "unbounded".', None
    )

    @model_validator(mode="after")
    def _frame_runs_forward(self) -> Self:
        if self.frame and self.frame[0] is not None and self.frame[1] is not None and self.frame[0] > self.frame[1]:
            raise Invalid(f"the frame {self.frame} ends before it starts", place=Location(keys=("frame",)))
        return self

    @classmethod
    def groups_by(cls, table: Table) -> list[str] | None:
        return names_at(table, "partition_by")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        partition = list(trees.columns(columns_at(rows, self.partition_by, "partition_by")).values())
        ordering = sorts_at(rows, self.order_by)
        holder = exp.Paren(this=scope.expression(self.expr, rows, "expr", level="window"))
        unfold_json_aggregates(holder)
        calls = window_calls(holder)
        if not calls:
            cause = f"{self.expr!r} holds no aggregate or window function"
            raise FlowletsError(cause, "use the derive op", Location(keys=("expr",)))
        for name, whole in calls:
            order, frame = self._order_and_frame(name, ordering, rows.sorts())
            if name in ("first", "last") and isinstance(whole, exp.Filter) and len(whole.this.expressions) == 1:
                # As windows they take no FILTER. The list keeps a NULL value apart from a row that is left out.
                kept = trees.sql("CASE WHEN $c THEN [$x] END", c=whole.expression.this, x=whole.this.expressions[0])
                end = over(exp.IgnoreNulls(this=trees.call(f"{name}_value", kept)), partition, order, frame)
                whole.replace(trees.call("list_extract", end, trees.number(1)))
            else:
                whole.replace(over(whole.copy(), partition, order, frame))
        return scope.set_columns(rows, {self.column: holder.this.pop()})

    def _order_and_frame(
        self, name: str, ordering: list[SortKey], arrival: list[SortKey]
    ) -> tuple[list[SortKey], exp.WindowSpec | None]:
        if (name in functions.RANKS or name == "fill") and ordering:  # rows that tie share a rank
            return ordering, None
        total = [*ordering, *arrival] or [SortKey(exp.Null())]
        if name in _UNFRAMED:
            return total, None
        if self.frame or ordering:
            return total, _rows_between(*(self.frame or (None, 0)))
        if name in functions.ORDER_SENSITIVE | functions.WINDOWS:
            return total, _rows_between(None, None)
        return [], None


class Fill(Op):
    """Replace NULLs with a value, or with the nearest value above or below."""

    kind = "fill"
    gist = ("{columns}", "with {value}", "{direction}", "per {partition_by}")
    synonyms = "coalesce default"
    example = Example(
        'columns = ["shop"], direction = "down"', "shop,v\nnorth,1\n,2\nsouth,3", "shop,v\nnorth,1\nnorth,2\nsouth,3"
    )

    columns: Columns = about(Role.COLUMN, "The columns to fill.", min_length=1)
    value: Value = about(Role.VALUE, "What NULLs become. Give this or a direction.", None)
    direction: Literal["down", "up"] | None = about(
        Role.SETTING, "Carry the last value down, or the next one up.", None
    )
    partition_by: Columns = about(Role.COLUMN, "Groups that a value is not carried out of.", [])

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.given("value") == bool(self.direction):
            raise Invalid("fill needs exactly one of `value` and `direction`")
        return self

    @classmethod
    def groups_by(cls, table: Table) -> list[str] | None:
        return None if "value" in table else names_at(table, "partition_by")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        filled = columns_at(rows, self.columns, "columns")
        partition = list(trees.columns(columns_at(rows, self.partition_by, "partition_by")).values())
        if not self.direction:
            return scope.set_columns(rows, {column.name: self._or_value(rows, column, scope) for column in filled})
        order = [term.reversed() if self.direction == "up" else term for term in rows.sorts()] or [SortKey(exp.Null())]
        nearest = {
            column.name: exp.IgnoreNulls(this=trees.call("last_value", trees.column(column.name))) for column in filled
        }
        return scope.set_columns(
            rows, {name: over(call, partition, order, _rows_between(None, 0)) for name, call in nearest.items()}
        )

    def _or_value(self, rows: Relation, column: Column, scope: Scope) -> Tree:
        value = adapted(self.value, column.type)
        shared = shared_type(scope, [(rows, column)], [value])
        return trees.call(
            "coalesce", trees.cast(trees.column(column.name), shared, column.type), typed_value(value, shared, scope)
        )


def _rows_between(first: int | None, last: int | None) -> exp.WindowSpec:
    def bound(offset: int | None, open_side: str) -> tuple[Tree | str, str | None]:
        if offset is None:
            return "UNBOUNDED", open_side
        return (
            (trees.number(abs(offset)), "PRECEDING" if offset < 0 else "FOLLOWING") if offset else ("CURRENT ROW", None)
        )

    (start, start_side), (end, end_side) = bound(first, "PRECEDING"), bound(last, "FOLLOWING")
    return exp.WindowSpec(kind="ROWS", start=start, start_side=start_side, end=end, end_side=end_side)
