"""A SQL step as a relation. The engine runs the author's own text, unless an aggregate in it needs hidden columns."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from sqlglot import exp

from flowlets.compiler.sql_carrying import SqlCarrier
from flowlets.compiler.sql_reads import has_jinja, read_only_query, stream_tables, without_terminator
from flowlets.compiler.sql_relation import aggregate_calls, read_by, rewritten, sql_relation
from flowlets.model.errors import FlowletsError
from flowlets.model.params import Arguments
from flowlets.model.tables import HIDDEN
from flowlets.ops import functions, merging, trees
from flowlets.ops.carrying import Carried
from flowlets.ops.dialect import Tree, to_sql
from flowlets.ops.grouping import follows_order, order_input
from flowlets.ops.relation import Relation, Sort
from flowlets.ops.scope import Scope

# The others are macros, which take no ORDER BY, or are not meant to be exact.
_PICKS = ("arg_max", "arg_min", "argmax", "argmin", "max_by", "min_by")
_ORDERABLE = (*_PICKS, "any_value", "array_agg", "first", "group_concat", "last", "list", "listagg", "string_agg")


def build_sql(template: str, arguments: Arguments, scope: Scope) -> Relation:
    text = without_terminator(_rendered(template, arguments, scope))
    query = read_only_query(text)
    if any(hole.name not in scope.bound for hole in query.find_all(exp.Placeholder, exp.Parameter)):
        raise FlowletsError("a SQL step takes params as {{ name }}, not as $name or ?")
    by_name = {table.name.lower(): (table.name, scope.stream(table.name)) for table in stream_tables(query)}
    streams = dict(by_name.values())
    if merging.mentions_states(query):
        query, streams = _with_states_merged(query, streams, scope)
        text = to_sql(query.copy())
    step = sql_relation(text, query, streams, scope)
    with suppress(FlowletsError):  # the author's text has bound, so it stands
        if scope.backend.keeps_order and (steady := _following_input(step, scope)).columns == step.columns:
            return steady
    return step


def _rendered(template: str, arguments: Arguments, scope: Scope) -> str:
    if "\0" in template:
        raise FlowletsError("SQL cannot hold a NUL character")
    if not has_jinja(template):
        return template
    from flowlets.compiler.templating import render

    return render(template, arguments, scope.value_sql)


def _with_states_merged(
    original: Tree, given: Mapping[str, Relation], scope: Scope
) -> tuple[Tree, dict[str, Relation]]:
    query, streams = original.copy(), dict(given)
    for select in query.find_all(exp.Select):
        for each in select.expressions:
            if not isinstance(each, exp.Alias) and merging.mentions_states(each):
                each.replace(exp.Alias(this=each.copy(), alias=trees.name(to_sql(each.copy()))))
    merging.respell(query)
    while calls := merging.merge_calls(query):
        if not (owner := calls[-1].find_ancestor(exp.Select)):
            raise FlowletsError("merge() belongs in a SELECT over a target")
        _merge_in(owner, [call for call in calls if call.find_ancestor(exp.Select) is owner], streams, scope)
    return query, read_by(query, streams)


def _merge_in(select: Tree, calls: list[exp.Anonymous], streams: dict[str, Relation], scope: Scope) -> None:
    carrier = SqlCarrier(scope, merging.with_states)
    clauses = [clause for clause in (select.args.get("from_"), *(select.args.get("joins") or ())) if clause]
    targets = [found for clause in clauses if (found := carrier.into(select, clause.this, streams))]
    for call in calls:
        carried, alias = _owner(merging.merged_column(call), targets)
        merging.expand(call, carried, scope, alias)


def _owner(column: exp.Column, targets: list[tuple[Carried, str]]) -> tuple[Carried | None, str | None]:
    named = [(carried, alias) for carried, alias in targets if column.table.lower() in ("", alias.lower())]
    owners = [(carried, alias) for carried, alias in named if column.name.lower() in carried.origins]
    if len(owners) > 1:
        fix = f"write merge({owners[0][1]}.{column.name})"
        raise FlowletsError(f"merge({column.name}): more than one target has that column", fix)
    return next(iter(owners or named), (None, None))


def _following_input(step: Relation, scope: Scope) -> Relation:
    """Left alone, the engine gives an aggregate its rows in any order, so ties would fall differently in each run."""
    if step.streams is None or not isinstance(step.tree, exp.Select) or step.random or not _order_sensitive(step.tree):
        return step
    if any(inner.args.get("order") for inner in step.tree.find_all(exp.Query) if inner is not step.tree):
        return step  # the author may have sorted the input
    query, streams = step.tree.copy(), dict(step.streams)
    source, carrier = query.args.get("from_"), SqlCarrier(scope, lambda rows: _with_positions(rows, scope))
    if found := source and carrier.into(query, source.this, streams):
        carried, alias = found
        sorts = [
            Sort(trees.column(name, alias), key.descending, key.nulls_first)
            for name, key in zip(carried.hidden, carried.start.order, strict=True)
        ]
    else:
        query, sorts = step.tree.copy(), []
    for call in _order_sensitive(query):
        if functions.called(call) in _PICKS and (value := call.expressions[0]).find(exp.Column):
            order_input(call, [*sorts, Sort(value)])  # a join or unnest gives several rows the same place
        else:
            order_input(call, sorts)
    return rewritten(step, query, streams, scope)


def _order_sensitive(select: Tree) -> list[exp.Anonymous]:
    calls = [call for call in aggregate_calls(select) if functions.called(call) in _ORDERABLE and follows_order(call)]
    plain = [call for call in calls if not call.find(exp.Distinct, exp.Star, exp.IgnoreNulls)]
    return [call for call in plain if not any(each.name.startswith(HIDDEN) for each in call.find_all(exp.Column))]


def _with_positions(rows: Relation, scope: Scope) -> Relation:
    return scope.add_columns(rows, [(f"{HIDDEN}position{at}", sort.by) for at, sort in enumerate(rows.sorts())])
