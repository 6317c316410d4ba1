"""Ops that turn rows into columns, and columns into rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from pydantic import StrictBool, model_validator
from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope, distinct_names
from flowlets.ir.types import equals, shared_type
from flowlets.model import limits
from flowlets.model.base import Invalid, Table
from flowlets.model.errors import FlowletsError, Location, TooLarge, WrongType
from flowlets.model.placeholders import names_in
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import NULL_TYPE, is_list, is_struct, struct_fields
from flowlets.model.values import Scalar, as_text
from flowlets.ops.aggregate import following_input, grouped
from flowlets.ops.base import Columns, Example, Op, Role, Text, Value, about, column_at, columns_at, has_pattern

_CELL = f"{HIDDEN}cell"


class Pivot(Op):
    """One column for each value of a column. NULL's is named null, and that of empty text is named empty."""

    kind = "pivot"
    gist = ("{value} by {column}", "per {group_by}")
    key_field = "group_by"
    example = Example(
        'column = "month", value = "sum(n)", group_by = ["shop"], values = ["jan", "feb"]',
        "shop,month,n\na,jan,2\na,feb,3\nb,feb,4",
        "shop,jan,feb\na,2,3\nb,,4",
    )

    column: Text = about(Role.COLUMN, "The column whose values become columns.")
    value: str = about(Role.EXPRESSION, "The aggregate in each cell.")
    group_by: Columns = about(Role.COLUMN, "The keys of the rows.")
    values: list[Value] = about(Role.VALUE, "The values to keep, in order; by default all, ascending.", [])

    @classmethod
    def is_open_ended(cls, table: Table) -> bool:
        return not table.get("values") or bool(names_in(table["values"]))

    def build(self, rows: Relation, scope: Scope) -> Relation:
        keys, spread = columns_at(rows, self.group_by, "group_by"), column_at(rows, self.column, "column")
        if spread in keys:
            raise FlowletsError(f"{spread.name!r} cannot be both the pivot's column and in its group_by")
        measure = scope.expression(self.value, rows, "value", level="aggregate")
        core = bare.this if isinstance(bare := measure.unnest(), exp.Filter) else bare
        counts = functions.called(core) in functions.COUNTS
        cells = grouped(rows, [*keys, spread], {_CELL: following_input(measure, rows)}, scope)
        columns = []
        for value in self.values or self._found(rows, spread, scope):
            matches = equals(spread, value, scope) if self.values else _spelt(spread, value, scope)
            cell = trees.call("max", trees.case([(matches, trees.column(_CELL))]))
            name = "null" if value is None else as_text(value) or "empty"
            columns.append((name, trees.call("coalesce", cell, trees.number(0)) if counts else cell))
        distinct_names(
            [*trees.columns(keys).items(), *columns], "map or replace the values first, or list those to keep"
        )
        if not keys and not columns:
            raise FlowletsError("there are no rows, so the pivot has no columns", "list its values")
        return grouped(cells, keys, dict(columns), scope)

    def _found(self, rows: Relation, spread: Column, scope: Scope) -> list[Scalar]:
        found = scope.backend.peek(grouped(rows, [spread], {}, scope), limits.PIVOT_COLUMNS + 1)
        if len(found) > limits.PIVOT_COLUMNS:
            cause = f"{spread.name!r} has more than {limits.PIVOT_COLUMNS:,} values, which is a pivot's limit"
            raise TooLarge(cause, "list the values to keep", Location(keys=("column",)))
        return [value for (value,) in found]


def _spelt(column: Column, text: Scalar, scope: Scope) -> Tree:
    """Whether `column` holds the value that the engine spelt as `text`."""
    value = trees.cast(scope.value(text), column.type)
    return exp.NullSafeEQ(this=trees.column(column.name), expression=value)


class Unpivot(Op):
    """Turn columns into rows of a name and a value. Columns of different kinds become text."""

    kind = "unpivot"
    gist = ("{columns}", "all but {keep}", "into {name}, {value}")
    synonyms = "melt"
    example = Example('keep = ["id"], name = "month", value = "n"', "id,jan,feb\n1,5,", "id,month,n\n1,jan,5\n1,feb,")

    columns: Columns | None = about(Role.COLUMN, "The columns to turn into rows. Give these or keep.", None)
    keep: Columns | None = about(Role.COLUMN, "The columns that stay; all others turn into rows.", None)
    name: Text = about(Role.NEW_NAME, "The new column for the names.")
    value: Text = about(Role.NEW_NAME, "The new column for the values.")
    drop_nulls: StrictBool = about(Role.SETTING, "Leave out the cells that are NULL.", False)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.columns is None) == (self.keep is None):
            raise Invalid("unpivot needs exactly one of `columns` and `keep`")
        return self

    @classmethod
    def reads_every_column(cls, table: Table) -> bool:
        return "keep" in table or has_pattern(table)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        kept = columns_at(rows, self.keep or [], "keep")
        turned = (
            columns_at(rows, self.columns, "columns")
            if self.columns is not None
            else [column for column in rows.columns if column not in kept]
        )
        if not turned:
            raise FlowletsError("no column is left to unpivot")
        shared = shared_type(scope, [(rows, column) for column in turned])
        added = [
            (self.name, _spread([scope.value(column.name) for column in turned])),
            (self.value, _spread([trees.cast(trees.column(column.name), shared, column.type) for column in turned])),
        ]
        staying = trees.columns(column for column in rows.columns if column not in turned)
        position = _spread([trees.number(index) for index in range(len(turned))])
        long = _multiplied(rows, distinct_names([*staying.items(), *added]), position, scope)
        return (
            scope.select(long, where=trees.sql("$x IS NOT NULL", x=trees.column(self.value)))
            if self.drop_nulls
            else long
        )


class Unnest(Op):
    """A list gives one row for each item, and one of NULL if it is empty. A struct gives one column for each field."""

    kind = "unnest"
    gist = ("{column}",)
    synonyms = "explode flatten"
    example = Example(
        'column = "tags"', '{"id": 1, "tags": ["a", "b"]}\n{"id": 2, "tags": []}', "id,tags\n1,a\n1,b\n2,"
    )

    column: Text = about(Role.COLUMN, "A list or struct column.")

    @classmethod
    def is_open_ended(cls, table: Table) -> bool:
        return True

    def build(self, rows: Relation, scope: Scope) -> Relation:
        nested = column_at(rows, self.column, "column")
        value = trees.column(nested.name)
        if is_list(nested.type):
            item = trees.sql("unnest(CASE WHEN len($x) > 0 THEN $x ELSE [NULL] END)", x=value)
            position = trees.sql("unnest(range(greatest(len($x), 1)))", x=value)
            return _multiplied(rows, trees.columns(rows.columns) | {nested.name: item}, position, scope)
        if nested.type == NULL_TYPE:
            return scope.select(rows)
        if not is_struct(nested.type):
            cause = f"{nested.name!r} is {nested.type}, not a list or a struct"
            raise WrongType(
                cause,
                "for JSON text use the json op; to make a list, derive string_split(…)",
                Location(keys=("column",)),
            )
        fields: list[tuple[str, Tree]] = [
            (column.name, exp.Dot(this=exp.Paren(this=value.copy()), expression=trees.name(column.name)))
            for column in struct_fields(nested.type)
        ]
        projections = [
            pair
            for column in rows.columns
            for pair in (fields if column == nested else trees.columns([column]).items())
        ]
        return scope.select(rows, distinct_names(projections, "rename or drop that column first"))


def _spread(items: list[Tree]) -> Tree:
    return trees.call("unnest", exp.Array(expressions=items))


def _multiplied(rows: Relation, projections: dict[str, Tree], position: Tree, scope: Scope) -> Relation:
    """Give several rows for each row. Several unnest() in one SELECT advance together, and leave the rows in order."""
    multiplied = scope.select(rows, projections, order=[*rows.sorts(), SortKey(position)])
    return replace(multiplied, in_order=rows.in_order and multiplied.row_wise)
