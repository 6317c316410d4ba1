"""Builds a SQL step. The engine runs the author's text, unless pivots, params or ties need it changed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress

from sqlglot import exp

from flowlets.ir import functions, merging, trees
from flowlets.ir.arithmetic import keep_hours_apart, read_quoted_operands
from flowlets.ir.carrying import Carried
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.functions import COUNTS, called
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, TooLarge, UnknownColumn
from flowlets.model.params import Arguments
from flowlets.plan.sql.reads import (
    has_jinja,
    read_only_query,
    stream_tables,
    with_ctes_of,
    without_terminator,
)
from flowlets.plan.sql.relation import SqlCarrier, read_by, rewritten, sql_relation
from flowlets.plan.sql.ties import in_input_order, with_ties_broken


def unlisted(query: Tree) -> list[Tree]:
    """Find what the query's PIVOTs are ON without saying which values."""
    pivots = [pivot for pivot in query.find_all(exp.Pivot) if pivot.this and not pivot.unpivot]
    return [on for pivot in pivots for on in pivot.expressions if not isinstance(on, exp.In)]


def with_values_listed(original: Tree, streams: Mapping[str, Relation], scope: Scope) -> Tree:
    """Read the values of each PIVOT that lists none, and write them into the query."""
    query = original.copy()
    while waiting := unlisted(query):
        ready = [(on, probe) for on in waiting if not unlisted(probe := _values_query(on))]
        if not ready:
            raise FlowletsError("a PIVOT in a recursive query needs its values listed with IN (…)")
        for on, probe in ready:
            rows = sql_relation(to_sql(probe.copy()), probe, read_by(probe, streams), scope)
            found = [exp.Literal.string(text) for text in _texts(rows, to_sql(on.copy()), scope)]
            on.replace(exp.In(this=exp.Paren(this=on.copy()), expressions=found))
    return query


def _values_query(on: Tree) -> Tree:
    assert on.parent
    value = exp.Alias(this=trees.cast(on.copy(), "VARCHAR"), alias=trees.name("value"))
    query = exp.Select(expressions=[value], distinct=exp.Distinct(), from_=exp.From(this=on.parent.this.copy()))
    return with_ctes_of(on, query)


def _texts(rows: Relation, spelt: str, scope: Scope) -> list[str]:
    """Read a pivot's values, in the order of text and without NULL, as DuckDB lists them."""
    texts = [text for (text,) in scope.backend.peek(rows, limits.PIVOT_COLUMNS + 1) if text is not None]
    if len(texts) > limits.PIVOT_COLUMNS:
        cause = f"{spelt} has more than {limits.PIVOT_COLUMNS:,} values, which is a pivot's limit"
        raise TooLarge(cause, "list the values to keep with IN (…)")
    if not texts:
        raise FlowletsError(f"{spelt} has no values, so the PIVOT has no columns", "list them with IN (…)")
    return texts


_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.IntDiv, exp.Mod, exp.Neg)
_COUNTING = (*COUNTS, "sum", "length")


def with_exact_values(step: Relation, scope: Scope) -> Relation:
    """Cast a step's params so that none is rounded or overflows, and keep the passes of a repeated hour apart.

    Each change is kept only if the query still binds: a date, for one, takes an INTEGER but no BIGINT.
    """
    changes = [_read_texts, _widen_factors, _widen_terms] if step.values else []
    if scope.backend.timezone != "UTC" and "trunc" in step.sql.lower():
        changes.append(_keep_hours_apart)
    for change in changes:
        assert step.tree and step.streams is not None
        query = step.tree.copy()
        change(query, step)
        if query != step.tree:
            with suppress(FlowletsError):
                step = rewritten(step, query, step.streams, scope)
    return step


def _read_texts(query: Tree, step: Relation) -> None:
    """Read quoted params as the type of what they meet. Left alone, the text '1.4' equals the integer 1."""
    coined = {alias.alias.lower() for alias in query.find_all(exp.Alias) if not _hands_on(alias)}
    coined |= {name.name.lower() for alias in query.find_all(exp.TableAlias) for name in alias.columns}

    def type_of(node: Tree) -> str | None:
        node = node.unnest()
        if isinstance(node, _ARITHMETIC) or called(node) in _COUNTING:
            return "BIGINT"  # or another number, which an exact fraction suits as well
        if isinstance(node, exp.Cast):
            return "DATE" if node.to.is_type("date") else None
        if not isinstance(node, exp.Column) or node.name.lower() in coined:
            return None
        types = {found.type for rows in step.inputs if (found := rows.find(node.name))}
        return types.pop() if len(types) == 1 else None

    def text_of(node: Tree) -> str | None:
        return step.values.get(node.unnest().name) if isinstance(node.unnest(), exp.Placeholder) else None

    for node in list(query.walk()):
        read_quoted_operands(node, type_of, text_of)


def _keep_hours_apart(query: Tree, step: Relation) -> None:
    def text_of(node: Tree) -> str | None:
        node = node.unnest()
        return (
            step.values.get(node.name) if isinstance(node, exp.Placeholder) else node.name if node.is_string else None
        )

    keep_hours_apart(query, lambda _: None, text_of)


def _hands_on(alias: exp.Alias) -> bool:
    return isinstance(alias.this, exp.Column) and alias.this.name.lower() == alias.alias.lower()


def _widen_factors(query: Tree, _: Relation) -> None:
    _widen_operands(query.find_all(exp.Mul))


def _widen_terms(query: Tree, _: Relation) -> None:
    _widen_operands(query.find_all(exp.Add, exp.Sub))


def _widen_operands(operators: Iterable[Tree]) -> None:
    for operand in [side for operator in operators for side in operator.iter_expressions()]:
        while isinstance(operand, exp.Paren | exp.Neg):
            operand = operand.this
        if isinstance(operand, exp.Cast) and isinstance(operand.this, exp.Placeholder) and operand.to.is_type("int"):
            operand.set("to", trees.data_type("BIGINT"))


def build_sql(template: str, arguments: Arguments, scope: Scope) -> Relation:
    """Build the relation of a SQL step from its template."""
    text = without_terminator(_rendered(template, arguments, scope))
    query = read_only_query(text)
    if any(hole.name not in scope.bound for hole in query.find_all(exp.Placeholder, exp.Parameter)):
        raise FlowletsError("a SQL step takes params as {{ name }}, not as $name or ?")
    by_name = {table.name.lower(): (table.name, scope.stream(table.name)) for table in stream_tables(query)}
    streams = dict(by_name.values())
    if not text.isascii() and _respell_names(query, streams):
        text = to_sql(query.copy())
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
    return in_input_order(with_ties_broken(step, scope) if scope.backend.keeps_order else step, scope)


def _respell_names(query: Tree, streams: Mapping[str, Relation]) -> bool:
    """Give each column's name the Unicode form that its stream has, and return whether any had another."""
    changed = False
    for name in query.find_all(exp.Identifier):
        found = {column.name for rows in streams.values() if (column := rows.find(name.name))}
        if len(found) == 1 and (own := found.pop()).lower() != name.name.lower():
            name.set("this", own)
            name.set("quoted", True)
            changed = True
    return changed


def _rendered(template: str, arguments: Arguments, scope: Scope) -> str:
    if "\0" in template:
        raise FlowletsError("SQL cannot hold a NUL character")
    if not has_jinja(template):
        return template
    from flowlets.plan.sql.templates import render

    return render(template, arguments, scope.value_sql, scope.backend.secret)


def _refuse_missing_namesakes(query: Tree, streams: Mapping[str, Relation]) -> None:
    """Refuse a missing column that has a function's name.

    For a missing column `user`, DuckDB would call the function of that name.
    """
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
        for node in select.expressions:
            if not isinstance(node, exp.Alias) and merging.mentions_states(node):
                node.replace(exp.Alias(this=node.copy(), alias=trees.name(to_sql(node.copy()))))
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
