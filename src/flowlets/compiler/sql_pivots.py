"""Lists the values of a PIVOT that has no IN. DuckDB would find them with a statement of its own, which writes."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from flowlets.compiler.sql_reads import visible_ctes
from flowlets.compiler.sql_relation import read_by, sql_relation
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, TooLarge
from flowlets.ops import trees
from flowlets.ops.dialect import Tree, to_sql
from flowlets.ops.relation import Relation
from flowlets.ops.scope import Scope


def unlisted(query: Tree) -> list[Tree]:
    """What its PIVOTs are ON without saying which values."""
    pivots = [pivot for pivot in query.find_all(exp.Pivot) if pivot.this and not pivot.unpivot]
    return [on for pivot in pivots for on in pivot.expressions if not isinstance(on, exp.In)]


def with_values_listed(original: Tree, streams: Mapping[str, Relation], scope: Scope) -> Tree:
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
    for ctes in visible_ctes(on):
        query = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Subquery(this=query)))
        recursive = ctes[0].parent and ctes[0].parent.args.get("recursive")
        query.set("with_", exp.With(expressions=[cte.copy() for cte in ctes], recursive=recursive))
    return query


def _texts(rows: Relation, spelt: str, scope: Scope) -> list[str]:
    """In the order of text and without NULL, as DuckDB lists them."""
    texts = [text for (text,) in scope.backend.peek(rows, limits.PIVOT_COLUMNS + 1) if text is not None]
    if len(texts) > limits.PIVOT_COLUMNS:
        cause = f"{spelt} has more than {limits.PIVOT_COLUMNS:,} values, which is a pivot's limit"
        raise TooLarge(cause, "list the values to keep with IN (…)")
    if not texts:
        raise FlowletsError(f"{spelt} has no values, so the PIVOT has no columns", "list them with IN (…)")
    return texts
