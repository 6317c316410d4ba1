"""Sees through `WITH final AS (...) SELECT * FROM final`, the way in which many people end a query."""

from __future__ import annotations

from contextlib import suppress

from sqlglot import exp

from flowlets.compiler.sql_reads import cte_of
from flowlets.compiler.sql_relation import clauses_of, is_grouped, rewritten
from flowlets.model.errors import FlowletsError
from flowlets.ops.relation import Relation
from flowlets.ops.scope import Scope


def without_wrapper(step: Relation, scope: Scope) -> Relation:
    """The same rows, order aside, with the aggregate as the outer SELECT. Any other step comes back as it is."""
    if step.streams is None or not isinstance(step.tree, exp.Select) or not _is_bare_star(step.tree):
        return step
    query = step.tree.copy()
    table, clause = query.args["from_"].this, query.args.get("with_")
    cte = cte_of(table) if isinstance(table, exp.Table) else None
    inner = cte.this if cte else table.this
    if not is_grouped(inner) or clauses_of(table) - {"this", "alias"}:
        return step
    if clause:
        if clause.recursive or inner.args.get("with_"):
            return step
        seen = clause.expressions[: cte.index] if cte else clause.expressions
        inner.set("with_", exp.With(expressions=seen) if seen else None)
    with suppress(FlowletsError):  # the step as it is can still be rebuilt
        return rewritten(step, inner.pop(), step.streams, scope)
    return step


def _is_bare_star(select: exp.Select) -> bool:
    star, *others = select.expressions or [None]
    only_from = clauses_of(select) - {"with_", "order"} == {"expressions", "from_"}
    return only_from and isinstance(star, exp.Star) and not others and not clauses_of(star)
