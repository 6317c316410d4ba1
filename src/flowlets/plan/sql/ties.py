"""Gives a SQL step's ties to the earlier row. Left alone, the engine's threads decide them anew in each run."""

from __future__ import annotations

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.arg_max import PICKS
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import HIDDEN
from flowlets.ops.aggregate import follows_order, order_input
from flowlets.plan.sql.reads import cte_of
from flowlets.plan.sql.relation import SqlCarrier, aggregate_calls, is_grouped, keeps_order, rewritten

# The other order-sensitive aggregates are macros, which take no ORDER BY, or are not meant to be exact.
_ORDERABLE = (*PICKS, "any_value", "array_agg", "first", "group_concat", "last", "list", "listagg", "string_agg")
# To the other window functions, rows that tie are peers, and parting them would change the result.
_ROW_BY_ROW = ("row_number", "lag", "lead", "ntile")
_WAITING = "has ties"  # in a query's meta, which its copies inherit


def with_ties_broken(step: Relation, scope: Scope) -> Relation:
    """Rewrite a step so that its ties fall the same way in every run.

    It stays as it is if it has no ties, or if it does not bind to the same columns once rewritten.
    """
    assert step.tree and step.streams is not None
    if step.random or not any(map(_has_ties, step.tree.find_all(exp.Query))):
        return step
    query, streams = step.tree.copy(), dict(step.streams)
    for subquery in list(query.find_all(exp.Query)):
        subquery.meta[_WAITING] = _has_ties(subquery)
        if _cuts_anywhere(subquery) and not _may_be_sorted(subquery, query):
            subquery.set("order", exp.Order(expressions=[]))  # all of its rows tie
    try:
        while _next_waiting(query):
            query = _with_next_broken(query, streams, len(step.columns), scope)
        steady = rewritten(step, query, streams, scope)
    except FlowletsError:
        return step
    return steady if steady.columns == step.columns else step


def _has_ties(query: Tree) -> bool:
    return bool(_tied_order(query) or _aggregates(query) or _windows(query) or _cuts_anywhere(query))


def _cuts_anywhere(query: Tree) -> bool:
    """Whether it takes a part of rows that come in no order, as after a join or a GROUP BY."""
    distinct = query.args.get("distinct")
    one_per_key = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
    if not (query.args.get("limit") or query.args.get("offset") or one_per_key) or keeps_order(query):
        return False
    return not any(clause.recursive for clause in query.root().find_all(exp.With))  # only the LIMIT may end a recursion


def _next_waiting(root: Tree) -> Tree | None:
    return next((query for query in reversed(list(root.find_all(exp.Query))) if query.meta.get(_WAITING)), None)


def _with_next_broken(root: Tree, streams: dict[str, Relation], width: int, scope: Scope) -> Tree:
    """Break the ties of the innermost query that still has some.

    Ties fall by place in the input where rows have one, and else by their values.
    """
    attempt = root.copy()
    placed, unplaced = _next_waiting(attempt), _next_waiting(root)
    assert placed and unplaced
    placed.meta[_WAITING] = unplaced.meta[_WAITING] = False
    if _may_be_sorted(placed, attempt):
        _break_order(unplaced, [], width if unplaced is root else None)
        return root
    places = _places(placed, streams, scope)
    root, query = (attempt, placed) if places else (root, unplaced)
    for call in _aggregates(query):
        # A join or an unnest gives several rows the same place.
        by_value = functions.called(call) in PICKS and call.expressions[0].find(exp.Column)
        order_input(call, [*places, SortKey(call.expressions[0])] if by_value else places)
    for window in _windows(query) if places else ():
        terms = window.args["order"].expressions if window.args.get("order") else []
        window.set("order", exp.Order(expressions=[*terms, *(place.tree() for place in places)]))
    _break_order(query, places if _keeps_rows(query) else [], width if query is root else None)
    return root


def _may_be_sorted(query: Tree, root: Tree) -> bool:
    """Whether the author may have sorted its input, whose order then counts instead."""
    table = query.args["from_"].this if query.args.get("from_") else None
    if isinstance(table, exp.Table) and not cte_of(table):
        return False
    return any(
        subquery.args.get("order")
        for subquery in root.find_all(exp.Query)
        if subquery is not root and subquery is not query
    )


def _places(query: Tree, streams: dict[str, Relation], scope: Scope) -> list[SortKey]:
    """Give the query's input its order as hidden columns. If there are none, the tree is not to be used."""

    def positioned(rows: Relation) -> Relation:
        keys = enumerate(rows.sorts(), len(rows.columns))
        return scope.add_columns(rows, [(f"{HIDDEN}position{at}", sort.by) for at, sort in keys])

    source = query.args.get("from_")
    needed = _aggregates(query) or _windows(query) or _keeps_rows(query)
    if not (found := source and needed and SqlCarrier(scope, positioned).into(query, source.this, streams)):
        return []
    carried, alias = found
    return [
        SortKey(trees.column(name, alias), key.descending, key.nulls_first)
        for name, key in zip(carried.hidden, carried.start.order, strict=True)
    ]


def _break_order(query: Tree, places: list[SortKey], width: int | None) -> None:
    if order := _tied_order(query):
        by_values = not places or query.find(exp.Join)
        count = (width or len(query.expressions)) if by_values else 0
        sorts = [*places, *(SortKey(trees.number(position)) for position in range(1, count + 1))]
        order.set("expressions", [*order.expressions, *(sort.tree() for sort in sorts)])


def _keeps_rows(query: Tree) -> bool:
    """Whether each of its rows is one of its input's."""
    distinct = query.args.get("distinct")
    return isinstance(query, exp.Select) and not is_grouped(query) and not (distinct and not distinct.args.get("on"))


def _tied_order(query: Tree) -> Tree | None:
    """Return the query's ORDER BY, unless that is plainly total."""
    order: Tree | None = query.args.get("order")
    if not order:
        return None
    terms, group = [term.this for term in order.expressions], query.args.get("group")
    by_all = any(isinstance(term, exp.Var) for term in terms)
    by_keys = group and group.expressions and all(key in terms for key in group.expressions)
    return None if by_all or by_keys else order


def _aggregates(query: Tree) -> list[exp.Anonymous]:
    calls = [call for call in aggregate_calls(query) if functions.called(call) in _ORDERABLE and follows_order(call)]
    plain = [call for call in calls if not call.find(exp.Distinct, exp.Star, exp.IgnoreNulls)]
    return [call for call in plain if not any(column.name.startswith(HIDDEN) for column in call.find_all(exp.Column))]


def _windows(query: Tree) -> list[exp.Window]:
    own = [window for window in query.find_all(exp.Window) if window.find_ancestor(exp.Select) is query]
    spelt_out = [
        window for window in own if not window.alias and (window.args.get("order") or window.args.get("partition_by"))
    ]
    tied = [window for window in spelt_out if functions.called(window.this) in _ROW_BY_ROW]
    return tied if tied and not is_grouped(query) else []
