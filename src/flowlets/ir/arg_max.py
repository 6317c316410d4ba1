"""Writes picks of the first row of a group in the forms that the engine runs without sorting every group."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.functions import called, filtered, with_filter
from flowlets.ir.relation import Relation, SortKey

HIGHEST = ("arg_max", "argmax", "max_by")
PICKS = (*HIGHEST, "arg_min", "argmin", "min_by")
# In the meta of a window or a call: its terms may be packed into one key. Only then does the engine find a window's
# top N without a sort. A call's terms are row numbers, and it picks by a number twice as fast as by their bytes.
ONE_KEY = "sorts by one key"
_BY_NUMBER = {"any_value": "arg_min", "first": "arg_min_null", "arbitrary": "arg_min_null", "last": "arg_max_null"}


def quick_sql(query: Tree) -> str:
    """Write the query with the quick form. The tree keeps the plain one, which analysis and other engines know."""
    query = query.copy()
    for call in _ordered_picks(query):
        value, order = call.expressions
        whole, condition = with_filter(call)
        if not (isinstance(whole.parent, exp.Window) and whole.arg_key == "this"):
            sorts = [SortKey(order.this, descending=called(call) in HIGHEST).tree(), *order.expressions]
            known = [trees.sql("$x IS NOT NULL", x=operand) for operand in (value, order.this)]
            first = trees.call("first", exp.Order(this=value, expressions=sorts))
            whole.replace(filtered(first, [condition, *known]))
    for window in [window for window in query.find_all(exp.Window) if window.meta_get(ONE_KEY)]:
        terms = [(term.this, _modifier(term)) for term in window.args["order"].expressions]
        key = trees.call("create_sort_key", *(part for term in terms for part in term))
        window.set("order", exp.Order(expressions=[SortKey(key).tree()]))
    for call in [call for call in query.find_all(exp.Anonymous) if call.meta_get(ONE_KEY)]:
        _pick_by_number(call)
    return to_sql(query)


def _pick_by_number(call: Tree) -> None:
    order, *others = call.expressions
    is_pick = called(call) in _BY_NUMBER and isinstance(order, exp.Order) and not others
    if not is_pick or len(order.expressions) not in (1, 2):
        return
    *high, low = (trees.sql(f"coalesce($x, {2**63 - 1})", x=term.this) for term in order.expressions)  # NULL is last
    key = trees.sql(f"CAST($high AS HUGEINT) * {2**64} + $low", high=high[0], low=low) if high else low
    call.replace(trees.call(_BY_NUMBER[called(call) or ""], order.this, key))


def _modifier(term: Tree) -> Tree:
    direction, nulls = "DESC" if term.args.get("desc") else "ASC", "FIRST" if term.args.get("nulls_first") else "LAST"
    return exp.Literal.string(f"{direction} NULLS {nulls}")


def quickened(op: Relation) -> Relation:
    return replace(op, sql=quick_sql(op.tree)) if op.tree and not op.random and _ordered_picks(op.tree) else op


def _ordered_picks(query: Tree) -> list[Tree]:
    calls = [call for call in query.find_all(exp.Anonymous) if called(call) in PICKS and len(call.expressions) == 2]
    plain = [call for call in calls if not call.find(exp.Distinct, exp.Query)]
    return [
        call
        for call in plain
        if isinstance(call.expressions[1], exp.Order) and call.expressions[1].this.find(exp.Column)
    ]
