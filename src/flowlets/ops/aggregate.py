"""Groups rows and computes measures: the aggregate op, and the ordering of aggregates that others share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlglot import exp

from flowlets.ir import functions, merging, trees
from flowlets.ir.arg_max import quickened
from flowlets.ir.carrying import Carrier
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.expressions import parse_expression
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope, distinct_names
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.tables import Column
from flowlets.ops.base import Columns, Example, Op, Role, about, columns_at


class Aggregate(Op):
    """One row for each group: its keys, then its measures, in the order of the keys."""

    kind = "aggregate"
    gist = ("{measures}", "by {group_by}")
    synonyms = "count sum total"
    menu_rank = 6
    key_field = "group_by"
    example = Example(
        'group_by = ["shop"], measures = { orders = "count(*)", total = "sum(total)" }',
        "shop,total\nsouth,5\nnorth,7\nsouth,1",
        "shop,orders,total\nnorth,1,7\nsouth,2,6",
    )

    group_by: Columns = about(Role.COLUMN, "The keys; without any, all rows are one group.", [])
    measures: dict[str, str] = about(Role.EXPRESSION, "Each new column, and its aggregate.", keys=Role.NEW_NAME)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        keys = columns_at(rows, self.group_by, "group_by")
        if not keys and not self.measures:
            raise FlowletsError("there is nothing to aggregate", "add a measure or a group_by column")
        measures = {name: self._measure(name, rows, scope) for name in self.measures}
        if any(map(merging.merge_calls, measures.values())):
            rows = _merge_states(rows, measures, scope)
        return grouped(rows, keys, {name: holder.this.pop() for name, holder in measures.items()}, scope)

    def _measure(self, name: str, rows: Relation, scope: Scope) -> exp.Paren:
        text = self.measures[name]
        with error_context(Location(keys=("measures", name))):
            if merging.mentions_states(parse_expression(text)):
                holder = exp.Paren(this=parse_expression(text).copy())
                merging.respell(holder)
                text = to_sql(holder.this)
        measure = scope.expression(text, rows, "measures", name, level="aggregate")
        return exp.Paren(this=following_input(measure, rows))


def _merge_states(rows: Relation, measures: Mapping[str, exp.Paren], scope: Scope) -> Relation:
    """Expand each merge() in place. Returns `rows` with the states that they read."""
    carried = Carrier(scope, merging.with_states).carry(rows)
    for name, holder in measures.items():
        with error_context(Location(keys=("measures", name))):
            for call in merging.merge_calls(holder):
                merging.expand(call, carried, scope)
    return carried.rows if carried else rows


def grouped(rows: Relation, keys: Sequence[Column], measures: Mapping[str, Tree], scope: Scope) -> Relation:
    groups = scope.select(
        rows,
        distinct_names([*trees.columns(keys).items(), *measures.items()]),
        order=[SortKey(trees.column(key.name)) for key in keys],
        group=exp.Group(expressions=list(trees.columns(keys).values()) or [exp.Tuple()]),
    )
    return quickened(groups)


def following_input(measure: Tree, rows: Relation) -> Tree:
    """Give order-sensitive aggregates the input's order. With DISTINCT, the engine only allows that of the values."""
    holder = exp.Paren(this=measure)
    unfold_json_aggregates(holder)
    for node in list(holder.find_all(exp.Anonymous)):
        if follows_order(node):
            order_input(node, rows.sorts())
    tree: Tree = holder.this.pop()
    return tree


def follows_order(call: Tree) -> bool:
    sensitive = functions.called(call) in functions.ORDER_SENSITIVE
    return sensitive and bool(call.expressions) and not isinstance(call.parent, exp.WithinGroup)


def order_input(call: Tree, sorts: Sequence[SortKey]) -> None:
    """Add `sorts` to the ORDER BY inside an aggregate's call."""
    last, distinct = call.expressions[-1], call.find(exp.Distinct)
    last = last.this if isinstance(last, exp.IgnoreNulls | exp.RespectNulls) else last
    terms = [SortKey(distinct.expressions[0])] if distinct else sorts
    if isinstance(last, exp.Order):
        last.set("expressions", [*last.expressions, *(term.tree() for term in terms)])
    elif terms:
        last.replace(exp.Order(this=last.copy(), expressions=[term.tree() for term in terms]))


def unfold_json_aggregates(holder: Tree) -> None:
    """Spell JSON aggregates with list(): they are macros over it, and a macro takes no ORDER BY and no OVER."""
    for node in list(holder.find_all(exp.Anonymous)):
        name, arguments = functions.called(node), node.expressions
        if name == "json_group_array" and len(arguments) == 1:
            node.replace(trees.call("to_json", trees.call("list", arguments[0])))
        elif name == "json_group_object" and len(arguments) == 2:
            node.replace(
                trees.sql("to_json(map_from_entries(list(row($key, $value))))", key=arguments[0], value=arguments[1])
            )
