"""Ops that pick, name and compute columns."""

from __future__ import annotations

from flowlets.ir import trees
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope, distinct_names
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.ops.base import Columns, Example, Op, Role, Text, about, columns_at


class Select(Op):
    """Keep these columns, in this order."""

    kind = "select"
    gist = ("{columns}",)
    menu_rank = 3
    example = Example('columns = ["total", "id"]', "id,shop,total\n1,north,5", "total,id\n5,1")

    columns: Columns = about(Role.COLUMN, "The columns to keep.", min_length=1)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        return scope.select(rows, trees.columns(columns_at(rows, self.columns, "columns")))


class Drop(Op):
    """Remove these columns."""

    kind = "drop"
    gist = ("{columns}",)
    menu_rank = 9
    removes_field = "columns"
    example = Example('columns = ["shop"]', "id,shop,total\n1,north,5", "id,total\n1,5")

    columns: Columns = about(Role.COLUMN, "The columns to remove.")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        dropped = set(columns_at(rows, self.columns, "columns"))
        if len(dropped) == len(rows.columns):
            raise FlowletsError("this drops every column")
        return scope.select(rows, trees.columns(column for column in rows.columns if column not in dropped))


class Rename(Op):
    """Rename columns in place, all at once, so that two can swap names."""

    kind = "rename"
    gist = ("{columns}",)
    menu_rank = 8
    removes_field = "columns"
    example = Example('columns = { amt = "amount" }', "id,amt\n1,5", "id,amount\n1,5")

    columns: dict[str, Text] = about(Role.NEW_NAME, "Each old name, and its new one.", keys=Role.COLUMN, min_length=1)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        names = dict(zip(columns_at(rows, list(self.columns), "columns"), self.columns.values(), strict=True))
        return scope.select(
            rows, distinct_names((names.get(column, column.name), trees.column(column.name)) for column in rows.columns)
        )


class Derive(Op):
    """Compute a column, or several. One of that name is replaced in place; a new one goes last."""

    kind = "derive"
    gist = ("{column} = {expr}", "{columns}")
    synonyms = "add calculate formula"
    menu_rank = 2
    one_of = (("column", "expr"), ("columns",))
    example = Example(
        'column = "net", expr = "total - tax"', "total,tax\n12.50,2.00", "total,tax,net\n12.50,2.00,10.50"
    )

    column: Text = about(Role.NEW_NAME, "The column to add or replace.", "")
    expr: str = about(Role.EXPRESSION, "Its value.", "")
    columns: dict[str, str] = about(
        Role.EXPRESSION,
        "In place of column and expr: each column and its value, which sees those before it.",
        {},
        keys=Role.NEW_NAME,
        min_length=1,
    )

    def build(self, rows: Relation, scope: Scope) -> Relation:
        if not self.columns:
            return scope.set_columns(rows, {self.column: scope.expression(self.expr, rows, "expr")})
        for name, text in self.columns.items():
            value = scope.expression(text, rows, "columns", name)
            with error_context(Location(keys=("columns", name))):
                rows = scope.set_columns(rows, {name: value})
        return rows
