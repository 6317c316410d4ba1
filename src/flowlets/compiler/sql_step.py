"""A SQL step as a relation. The engine runs the author's own text, unless a sql_* module has to change it."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from flowlets.compiler.sql_carrying import SqlCarrier
from flowlets.compiler.sql_pivots import unlisted, with_values_listed
from flowlets.compiler.sql_reads import has_jinja, read_only_query, stream_tables, without_terminator
from flowlets.compiler.sql_relation import read_by, sql_relation
from flowlets.compiler.sql_ties import with_ties_broken
from flowlets.compiler.sql_values import with_exact_values
from flowlets.model.errors import FlowletsError, UnknownColumn
from flowlets.model.params import Arguments
from flowlets.ops import functions, merging, trees
from flowlets.ops.carrying import Carried
from flowlets.ops.dialect import Tree, to_sql
from flowlets.ops.relation import Relation
from flowlets.ops.scope import Scope


def build_sql(template: str, arguments: Arguments, scope: Scope) -> Relation:
    text = without_terminator(_rendered(template, arguments, scope))
    query = read_only_query(text)
    if any(hole.name not in scope.bound for hole in query.find_all(exp.Placeholder, exp.Parameter)):
        raise FlowletsError("a SQL step takes params as {{ name }}, not as $name or ?")
    by_name = {table.name.lower(): (table.name, scope.stream(table.name)) for table in stream_tables(query)}
    streams = dict(by_name.values())
    _refuse_missing_namesakes(query, streams)
    if query.find(exp.DataTypeParam) and scope.spell_type_sizes(sized := query.copy()):
        query, text = sized, to_sql(sized.copy())
    if unlisted(query):
        query = with_values_listed(query, streams, scope)
        text = to_sql(query.copy())
    if merging.mentions_states(query):
        query, streams = _with_states_merged(query, streams, scope)
        text = to_sql(query.copy())
    step = with_exact_values(sql_relation(text, query, streams, scope), scope)
    return with_ties_broken(step, scope) if scope.backend.keeps_order else step


def _rendered(template: str, arguments: Arguments, scope: Scope) -> str:
    if "\0" in template:
        raise FlowletsError("SQL cannot hold a NUL character")
    if not has_jinja(template):
        return template
    from flowlets.compiler.templating import render

    return render(template, arguments, scope.value_sql)


def _refuse_missing_namesakes(query: Tree, streams: Mapping[str, Relation]) -> None:
    """For a missing column `user`, DuckDB would call the function of that name."""
    known = [column.name for rows in streams.values() for column in rows.columns]
    for column in query.find_all(exp.Column):
        if column.name.lower() in functions.BARE and not column.table:
            coined = [name.name for name in query.find_all(exp.Identifier) if not isinstance(name.parent, exp.Column)]
            if column.name.lower() not in map(str.lower, (*known, *coined)):
                raise UnknownColumn(column.name, known)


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
