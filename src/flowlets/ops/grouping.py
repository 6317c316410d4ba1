"""The aggregate op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlglot import exp

from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.ops import functions, trees
from flowlets.ops.base import Example, Names, Op, Role, about, columns_at
from flowlets.ops.dialect import Tree
from flowlets.ops.relation import Relation, Sort
from flowlets.ops.scope import Scope, distinct_names


class Aggregate(Op):
    """One row for each group: its keys, then its measures, in the order of the keys."""

    kind = "aggregate"
    gist = ("{measures}", "by {group_by}")
    example = Example(
        'group_by = ["shop"], measures = { orders = "count(*)", total = "sum(total)" }',
        "shop,total\nsouth,5\nnorth,7\nsouth,1",
        "shop,orders,total\nnorth,1,7\nsouth,2,6",
    )

    group_by: Names = about(Role.COLUMN, "The keys; without any, all rows are one group.", [])
    measures: dict[str, str] = about(Role.EXPRESSION, "Each new column, and its aggregate.", keys=Role.NEW_NAME)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        keys = columns_at(rows, self.group_by, "group_by")
        if not keys and not self.measures:
            raise FlowletsError("there is nothing to aggregate", "add a measure or a group_by column")
        measures = {
            name: following_input(scope.expression(text, rows, "measures", name, level="aggregate"), rows)
            for name, text in self.measures.items()
        }
        return grouped(rows, keys, measures, scope)


def grouped(rows: Relation, keys: Sequence[Column], measures: Mapping[str, Tree], scope: Scope) -> Relation:
    return scope.select(
        rows,
        distinct_names([*trees.columns(keys).items(), *measures.items()]),
        order=[Sort(trees.column(key.name)) for key in keys],
        group=exp.Group(expressions=list(trees.columns(keys).values()) or [exp.Tuple()]),
    )


def following_input(measure: Tree, rows: Relation) -> Tree:
    """Give order-sensitive aggregates the input's order. With DISTINCT, the engine only allows that of the values."""
    holder = exp.Paren(this=measure)
    unfold_json_aggregates(holder)
    for node in list(holder.find_all(exp.Anonymous)):
        if functions.called(node) not in functions.ORDER_SENSITIVE or not node.expressions:
            continue
        if isinstance(node.parent, exp.WithinGroup):
            continue
        last, distinct = node.expressions[-1], node.find(exp.Distinct)
        terms = [Sort(distinct.expressions[0])] if distinct else rows.sorts()
        if isinstance(last, exp.Order):
            last.set("expressions", [*last.expressions, *(term.tree() for term in terms)])
        elif terms:
            last.replace(exp.Order(this=last.copy(), expressions=[term.tree() for term in terms]))
    tree: Tree = holder.this.pop()
    return tree


def unfold_json_aggregates(holder: Tree) -> None:
    """These are macros over list(), and a macro takes no ORDER BY and no OVER."""
    for node in list(holder.find_all(exp.Anonymous)):
        name, arguments = functions.called(node), node.expressions
        if name == "json_group_array" and len(arguments) == 1:
            node.replace(trees.call("to_json", trees.call("list", arguments[0])))
        elif name == "json_group_object" and len(arguments) == 2:
            node.replace(
                trees.sql("to_json(map_from_entries(list(row($key, $value))))", key=arguments[0], value=arguments[1])
            )
