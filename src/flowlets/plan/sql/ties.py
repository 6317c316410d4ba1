"""Makes a SQL step repeatable by giving its ties to the earlier row. Left alone, the engine's threads decide them."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.arg_max import ONE_KEY, PICKS
from flowlets.ir.dialect import Tree
from flowlets.ir.expressions import unchain_calls
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope, over
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import HIDDEN
from flowlets.model.types import is_number, is_temporal
from flowlets.ops.aggregate import order_input
from flowlets.plan.sql.positions import NoPosition, Positions, body_of, spreads, tables_of
from flowlets.plan.sql.reads import cte_of
from flowlets.plan.sql.relation import (
    SETTLED,
    aggregate_calls,
    is_grouped,
    keeps_order,
    rewritten,
    stream_named,
    takes_part,
)
from flowlets.plan.sql.windows import break_window_ties, has_ties, is_streamed, spell_out_windows, window_call

# These are macros, which take no ORDER BY and no OVER.
_UNFOLDED = {
    "json_group_array": "CAST('[' || string_agg(coalesce(to_json($a), 'null'), ',') || ']' AS JSON)",
    "json_group_object": "CAST('{' || string_agg(coalesce(to_json(CAST($a AS VARCHAR)), "
    "error('json_group_object key cannot be NULL')) || ':' || coalesce(to_json($b), 'null'), ',') || '}' AS JSON)",
    "variant_group_array": "CAST(list($a) AS VARIANT)",
}
_WAITING = "has ties"  # in a query's meta, which its copies inherit


def with_ties_broken(step: Relation, scope: Scope) -> Relation:
    """Rewrite a SQL step so that each run gives the same rows, or else say in `unrepeatable` what prevents that."""
    assert step.tree and step.streams is not None
    if step.random or not _may_have_ties(step.tree):
        return step
    query, positions = step.tree.copy(), Positions(step.tree, step.streams, scope)
    unrepeatable = ""
    try:
        _spell_out(query, positions)
        for subquery in list(query.find_all(exp.Query)):
            subquery.meta[_WAITING] = _has_ties(subquery)
        if query == step.tree and not _next_waiting(query):
            return step
        while _next_waiting(query):
            query, left = _with_next_broken(query, positions, len(step.columns))
            unrepeatable = unrepeatable or left
        steady = rewritten(step, query, positions.streams, scope)
    except (FlowletsError, NoPosition):
        steady = None
    if not steady or steady.columns != step.columns:
        return replace(step, unrepeatable="the order of rows that tie")
    return replace(steady, unrepeatable=unrepeatable)


def in_input_order(step: Relation, scope: Scope) -> Relation:
    """Give a step that filters or computes columns the order of its input, also where the engine would lose that.

    It does under a subquery, a window or a long IN list. A join keeps the order of a first table that was sorted.
    """
    assert step.tree and step.streams is not None
    if not step.sorted_by_value or not isinstance(step.tree, exp.Select):
        return step
    tables, positions = tables_of(step.tree), Positions(step.tree, step.streams, scope)
    if not _has_own_order(step.tree, positions) or any(table.args.get("pivots") for table in tables):
        return step
    if (tables[1:] and not _is_sorted(tables[0], positions)) or not (found := positions.through_step(step)):
        return step
    rows, keys = found
    order = [key._replace(by=trees.column(name)) for name, key in keys.items()]
    return scope.select(rows, trees.columns(step.columns), order=order)


def _is_sorted(table: Tree, positions: Positions) -> bool:
    """Tell whether a table is a CTE, a subquery or a SQL step with an ORDER BY."""
    body = body_of(table)
    if not body and isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier):
        rows = stream_named(positions.streams, table.name)
        body = rows.tree if rows.streams is not None and not rows.is_published else None
    return bool(body and body.args.get("order"))


def _may_have_ties(root: Tree) -> bool:
    return any(
        isinstance(node, exp.Window | exp.Order | exp.Limit | exp.Offset | exp.Distinct)
        or (isinstance(node, exp.Join) and node.method == "ASOF")
        or functions.called(node) in (*functions.ORDER_SENSITIVE, "array")
        for node in root.walk()
    )


def _spell_out(root: Tree, positions: Positions) -> None:
    """Write each shorthand in the form that can take an ORDER BY."""
    calls = [call for call in root.find_all(exp.Anonymous) if functions.called(call) in functions.ORDER_SENSITIVE]
    if any(isinstance(call.parent, exp.Dot) and call.arg_key == "expression" for call in calls):
        unchain_calls(root)
    for call in list(root.find_all(exp.Anonymous)):
        name = functions.called(call) or ""
        if name in _UNFOLDED:
            call.replace(trees.sql(_UNFOLDED[name], **dict(zip("ab", call.expressions, strict=False))))
        elif name == "mode" and isinstance(call.parent, exp.WithinGroup):
            [term] = call.parent.expression.expressions
            ordered = trees.call("mode", exp.Order(this=term.this.copy(), expressions=[term]))
            ordered.meta[SETTLED] = True
            call.parent.replace(ordered)
    for select in list(root.find_all(exp.Select)):
        spell_out_windows(select)
    for join in [join for join in root.find_all(exp.Join) if join.method == "ASOF"]:
        _keep_first_match(join, positions)
    for pivot in list(root.find_all(exp.Pivot)):
        _order_pivot(pivot, positions)


def _keep_first_match(join: exp.Join, positions: Positions) -> None:
    """Of the rows that an ASOF JOIN cannot tell apart, keep only the first."""
    table = join.this
    if join.side in ("RIGHT", "FULL"):
        raise NoPosition
    alias = table.alias_or_name
    select = _wrapped(table, alias or None)
    own = {name.lower() for name in positions.column_names(select)}

    def is_own(column: exp.Column) -> bool:
        return column.table.lower() == alias.lower() if column.table else column.name.lower() in own

    def own_parts(node: Tree) -> list[Tree]:
        columns = list(node.find_all(exp.Column))
        if columns and all(map(is_own, columns)):
            return [node]
        return [part for child in node.iter_expressions() for part in own_parts(child)]

    on = join.args.get("on")
    keys = own_parts(on) if on else [trees.column(name.name) for name in join.args["using"]]
    is_first = exp.EQ(this=over(trees.call("row_number"), keys, []), expression=trees.number(1))
    select.set("qualify", exp.Qualify(this=is_first))


def _order_pivot(pivot: exp.Pivot, positions: Positions) -> None:
    """Order a PIVOT's aggregates. It does not group by a column that they read, so the hidden ones do no harm."""
    aggregates = pivot.args.get("using") or ([] if pivot.this else pivot.expressions)
    calls = [call for part in aggregates for call in part.find_all(exp.Anonymous) if _follows_order(call)]
    if not calls or pivot.unpivot:
        return
    table = pivot.this or pivot.parent
    assert table
    pivots = table.args.pop("pivots", None)
    select = _wrapped(table, table.alias_or_name or None)
    assert select.parent
    select.parent.set("pivots", pivots)
    keys = {f"{HIDDEN}pivot{at}": key for at, key in enumerate(positions.of_input(select))}
    trees.add_columns(select, {name: key.by for name, key in keys.items()})
    for call in calls:
        _order_call(call, [key._replace(by=trees.column(name)) for name, key in keys.items()])


def _wrapped(table: Tree, alias: str | None) -> exp.Select:
    """Put `SELECT * FROM table` in the table's place."""
    select = exp.Select(expressions=[exp.Star()])
    table.replace(exp.Subquery(this=select, alias=alias and exp.TableAlias(this=trees.name(alias))))
    select.set("from_", exp.From(this=table))
    return select


def _has_ties(query: Tree) -> bool:
    return bool(_tied_order(query) or _aggregates(query) or _windows(query) or _cuts_anywhere(query))


def _cuts_anywhere(query: Tree) -> bool:
    """Tell whether it takes a part of rows that come in no order, as after a join or a GROUP BY."""
    if query.args.get("order") or not takes_part(query) or isinstance(query.parent, exp.Exists):
        return False
    if any(clause.recursive for clause in query.root().find_all(exp.With)):
        return not keeps_order(query) and not _reads_recursion(query)  # only the LIMIT may end a recursion
    return not keeps_order(query) or _may_be_correlated(query)


def _reads_recursion(query: Tree) -> bool:
    ctes = (cte_of(table) for table in query.find_all(exp.Table))
    return any(cte and cte.parent and cte.parent.args.get("recursive") for cte in ctes)


def _may_be_correlated(query: Tree) -> bool:
    """Tell whether the engine may run the query as a join with the one around it, which loses its order."""
    node = query
    while isinstance(node.parent, exp.Subquery | exp.From | exp.Query | exp.CTE | exp.With):
        if isinstance(node.parent, exp.Select) and node.arg_key == "expressions":
            break
        node = node.parent
    return node.parent is not None and bool(query.find(exp.Where))


def _next_waiting(root: Tree) -> Tree | None:
    return next((query for query in reversed(list(root.find_all(exp.Query))) if query.meta.get(_WAITING)), None)


def _with_next_broken(root: Tree, positions: Positions, width: int) -> tuple[Tree, str]:
    """Break the ties of the innermost query that has any. Also return what is left to chance, if anything."""
    attempt = root.copy()
    query, untouched = _next_waiting(attempt), _next_waiting(root)
    assert query and untouched
    query.meta[_WAITING] = untouched.meta[_WAITING] = False
    try:
        _break_ties(query, positions, width if query is attempt else None)
    except NoPosition:
        calls = [*_aggregates(untouched), *map(window_call, _windows(untouched))]
        if _tied_order(untouched) or _cuts_anywhere(untouched):
            _extend_order(untouched, _by_position(untouched, positions, width if untouched is root else None))
        return root, f"{calls[0].name.lower()}() over rows that tie" if calls else ""
    return attempt, ""


def _break_ties(query: Tree, positions: Positions, width: int | None) -> None:
    aggregates, windows = _aggregates(query), _windows(query)
    sorts = bool(_tied_order(query)) or _cuts_anywhere(query)
    by_place = sorts and _keeps_rows(query) and _has_own_order(query, positions)
    is_exact = by_place and len(tables_of(query)) == 1 and not query.find(exp.Join) and not _multiplies(query)
    by_value = _by_position(query, positions, width) if sorts and not is_exact else []
    places: list[SortKey] = []
    if aggregates and not windows and _picks_from_union(query, aggregates):
        places = [SortKey(call.expressions[0].copy()) for call in aggregates if call.expressions[0].find(exp.Column)]
    elif any(not call.find(exp.Distinct) for call in aggregates) or (windows and not is_grouped(query)):
        places = positions.of_input(query, twins_may_tie=not aggregates and len(windows) == 1)
    elif by_place:
        places = positions.of_table(query, tables_of(query)[0])
    for call in aggregates:
        call.meta[ONE_KEY] = not call.find(exp.Order, exp.Distinct) and all(map(positions.is_row_number, places))
        _order_call(call, places)
    keys = _group_keys(query, positions) if windows and is_grouped(query) else places
    for window in windows:
        is_packable = functions.called(window.this) == "row_number" and _sorts_plainly(window, positions)
        break_window_ties(window, keys)
        window.meta[ONE_KEY] = is_packable and bool(keys) and not window.this.expressions
    if sorts:
        _extend_order(query, [*(places if by_place else ()), *by_value])


def _sorts_plainly(window: Tree, positions: Positions) -> bool:
    """Tell whether a window is ordered only by columns of numbers and times. A sort key knows no collation."""
    root, terms = window.root(), window.args["order"].expressions if window.args.get("order") else []
    coined = {alias.alias.lower() for alias in root.find_all(exp.Alias)}
    if any(alias.columns for alias in root.find_all(exp.TableAlias)):
        return False
    for term in terms:
        types = [found.type for rows in positions.streams.values() if (found := rows.find(term.this.name))]
        if not isinstance(term.this, exp.Column) or term.this.name.lower() in coined or not types:
            return False
        if not all(is_number(type_name) or is_temporal(type_name) for type_name in types):
            return False
    return True


def _picks_from_union(select: Tree, aggregates: list[exp.Anonymous]) -> bool:
    """Tell whether ties can go to the lower value, which spares numbering a union's rows one after another."""
    is_union = any(isinstance(body_of(table), exp.Union) for table in tables_of(select))
    return is_union and all(functions.called(call) in PICKS for call in aggregates)


def _order_call(call: Tree, keys: list[SortKey]) -> None:
    order_input(call, keys)
    call.meta[SETTLED] = True


def _extend_order(query: Tree, keys: list[SortKey]) -> None:
    terms = query.args["order"].expressions if query.args.get("order") else []
    query.set("order", exp.Order(expressions=[*terms, *(key.tree() for key in keys)]))


def _by_position(query: Tree, positions: Positions, width: int | None) -> list[SortKey]:
    """Give the ordering by every column of the query's own result."""
    if width is None and isinstance(query, exp.Query) and not spreads(query.unnest()):
        width = len(query.selects)
    return [SortKey(trees.number(at + 1)) for at in range(width or len(positions.column_names(query)))]


def _has_own_order(select: Tree, positions: Positions) -> bool:
    """Tell whether its first table has an order other than that of its values, and one that is cheap to name."""
    if not (tables := tables_of(select)):
        return False
    if body := body_of(tables[0]):
        if body.args.get("order") or not isinstance(body, exp.Select) or not body.args.get("from_"):
            return keeps_order(body)
        return _keeps_rows(body) and len(tables_of(body)) == 1 and _has_own_order(body, positions)
    if not isinstance(tables[0], exp.Table) or not isinstance(tables[0].this, exp.Identifier):
        return True
    rows = stream_named(positions.streams, tables[0].name)
    while rows.streams and rows.order_use == "order":
        rows = rows.inputs[0]
    return not rows.sorted_by_value


def _multiplies(query: Tree) -> bool:
    return any(functions.called(call) in functions.SPREADING for call in query.find_all(exp.Anonymous))


def _keeps_rows(query: Tree) -> bool:
    """Tell whether each of its rows is one of its input's."""
    distinct = query.args.get("distinct")
    return isinstance(query, exp.Select) and not is_grouped(query) and not (distinct and not distinct.args.get("on"))


def _group_keys(select: Tree, positions: Positions) -> list[SortKey]:
    """Give what tells a SELECT's groups apart. GROUP BY ALL is spelt out, so that windows may use its keys."""
    if not (group := select.args.get("group")):
        return []
    if group.args.get("all"):
        computed = (*aggregate_calls(select), *select.find_all(exp.Window))
        plain = [
            at
            for at, part in enumerate(select.expressions, 1)
            if part.find(exp.Column) and not any(node is call for node in part.walk() for call in computed)
        ]
        select.set("group", group := exp.Group(expressions=list(map(trees.number, plain))))
    aliased = {part.alias.lower(): part.this for part in select.expressions if isinstance(part, exp.Alias)}

    def resolved(key: Tree) -> list[Tree]:
        if isinstance(key, exp.Group | exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple | exp.Paren):
            return [found for part in key.iter_expressions() for found in resolved(part)]
        if key.is_int:
            return [select.expressions[int(key.name) - 1].unalias()]
        is_alias = isinstance(key, exp.Column) and not key.table and key.name.lower() in aliased
        if is_alias and not any(rows.find(key.name) for rows in positions.streams.values()):
            return [aliased[key.name.lower()]]
        return [key]

    return [SortKey(key) for key in resolved(group)]


def _tied_order(query: Tree) -> Tree | None:
    """Find its ORDER BY, unless that is plainly total."""
    order: Tree | None = query.args.get("order")
    if not order:
        return None
    terms, group = [term.this for term in order.expressions], query.args.get("group")
    by_all = any(isinstance(term, exp.Var) for term in terms)
    by_keys = group and group.expressions and all(key in terms for key in group.expressions)
    return None if by_all or by_keys else order


def _follows_order(call: Tree) -> bool:
    return functions.called(call) in functions.ORDER_SENSITIVE and not call.meta.get(SETTLED)


def _aggregates(query: Tree) -> list[exp.Anonymous]:
    """List its aggregates that follow the order of their input. Those of merge() have an order already."""
    calls = [call for call in aggregate_calls(query) if _follows_order(call) and not call.find_ancestor(exp.Pivot)]
    return [call for call in calls if not any(column.name.startswith(HIDDEN) for column in call.find_all(exp.Column))]


def _windows(query: Tree) -> list[exp.Window]:
    own = [window for window in query.find_all(exp.Window) if window.find_ancestor(exp.Select) is query]
    return [] if not own or is_streamed(query, own) else list(filter(has_ties, own))
