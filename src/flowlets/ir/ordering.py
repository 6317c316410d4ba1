"""Finds where a plan's order can be seen, so that a statement sorts only there.

A SQL step numbers its rows: by a sort on all of its columns if it joins or groups, and else on one thread. The engine
does so even where no reader looks at the numbers, and pushes no filter through.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.relation import OrderUse, Relation, SortKey, order_clause
from flowlets.model.names import quote_name
from flowlets.model.tables import ORDINAL, Column

_UNNUMBERED = f"SELECT *, CAST(0 AS BIGINT) AS {quote_name(ORDINAL)}"


def numbering(columns: Sequence[Column], *, by_value: bool) -> str:
    """Write the start of a SQL step's statement, which numbers its rows as they come or by their values."""
    by = "ORDER BY " + ", ".join(quote_name(column.name) for column in columns) if by_value else ""
    return f"SELECT *, row_number() OVER ({by}) AS {quote_name(ORDINAL)}"


def view(rows: Relation, sorts: Sequence[SortKey]) -> str:
    """Write the bracketed SELECT through which a SQL step reads a stream."""
    order = order_clause(sorts)
    cells = ", ".join(quote_name(column.name) for column in rows.columns)
    return f"(SELECT {cells} FROM {rows.name}" + (f" {to_sql(order)})" if order else ")")


def value_sorts(rows: Relation, table: str | None = None) -> list[SortKey]:
    """Give the ordering by all visible columns."""
    return [SortKey(trees.column(column.name, table)) for column in rows.columns]


def without_unseen_order(
    relations: Sequence[Relation], reads: Sequence[Relation], use: OrderUse, once: Container[str]
) -> tuple[dict[str, str], set[str]]:
    """Give each relation's SQL without the sorts and numbers that nothing sees, and the keys of those seen in order.

    `relations` are those to compute, in dependency order. The caller looks at `reads`: at their order keys if `use` is
    "rows", and at the order in which their rows come if it is "order". Those in `once` come back in any order.
    """
    sqls = {relation.key: relation.sql for relation in relations}
    if all(relation.streams is None for relation in relations):
        return sqls, set(sqls)  # the engine drops the unused order keys of ops by itself
    seen = {relation.key for relation in reads if use != "none"}
    numbered = {relation.key for relation in reads if use == "rows"}
    for relation in reversed(relations):
        if relation.key in seen and (relation.key in once or not relation.in_order):
            numbered.add(relation.key)
        use = _order_use(relation)
        needs_order = use == "rows" or (use == "order" and relation.key in seen)
        if relation.streams is None or relation.tree is None:
            seen.update(rows.key for rows in relation.inputs if needs_order)
            numbered.update(rows.key for rows in relation.inputs if needs_order)
            continue
        sql = relation.sql
        if relation.key not in numbered:
            sql = sql.replace(numbering(relation.columns, by_value=relation.sorted_by_value), _UNNUMBERED, 1)
        for rows in relation.inputs if use != "none" else ():
            if not needs_order:
                sql = sql.replace(view(rows, rows.sorts()), view(rows, []), 1)
            elif rows.sorted_by_value and rows.key in sqls:  # a filter can pass this sort, but not the numbers
                sql = sql.replace(view(rows, rows.sorts()), view(rows, value_sorts(rows)), 1)
            else:
                seen.add(rows.key)
        sqls[relation.key] = sql
    return sqls, seen


def _order_use(relation: Relation) -> OrderUse:
    if relation.projection and relation.projection.length > 1:
        return "order"
    tree = relation.tree
    if tree is not None and relation.streams is not None:
        return relation.order_use
    if not isinstance(tree, exp.Select):
        return "rows"
    keys = {key.name for rows in (relation, *relation.inputs) for key in rows.order}
    own_keys = tree.expressions[len(tree.expressions) - len(relation.order) :]
    others = [part for part in tree.iter_expressions() if not any(part is key for key in own_keys)]
    if any(_looks_at_order(node, keys) for part in others for node in part.walk()):
        return "rows"
    passes_on = relation.in_order or any(_looks_at_order(node, keys) for key in own_keys for node in key.walk())
    return "order" if passes_on else "none"


def _looks_at_order(node: Tree, keys: Container[str]) -> bool:
    if isinstance(node, exp.Identifier):
        return node.name in keys
    if isinstance(node, exp.Star):
        return node.parent is None or functions.called(node.parent) != "count"
    if isinstance(node, exp.Window | exp.Limit | exp.Offset):
        return True
    return functions.called(node) in functions.ORDER_SENSITIVE
