"""Chooses how a target is kept equal to its pipeline's result. When unsure, it rebuilds, and says why."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from sqlglot import exp

from flowlets.ir import functions
from flowlets.ir.relation import RELATION_NAME, Relation, content_key, upstream
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError
from flowlets.plan.incremental.linearity import Linearity, first_input, first_source, keeps_batch_order
from flowlets.plan.incremental.rollup import Rollup, find_rollup
from flowlets.plan.sql.reads import cte_of
from flowlets.plan.sql.relation import clauses_of, is_grouped, rewritten


def without_wrapper(step: Relation, scope: Scope) -> Relation:
    """Remove a `SELECT *` around an aggregate, which changes only the order. Any other step comes back as it is."""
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


Name = Literal["append", "merge", "rebuild"]

_ONE_FOR_ONE = {"expressions", "from_", "order"}


class Strategy(NamedTuple):
    """How a target is updated, and why."""

    name: Name
    reason: str
    driver: str | None  # the source whose new rows are all that an update reads
    rollup: Rollup | None  # under any strategy, the states that the target keeps

    def rebuilt(self, reason: str) -> Strategy:
        return Strategy("rebuild", reason, None, self.rollup)


def choose(
    result: Relation, streams: Sequence[Relation], sources: Mapping[str, Relation], scope: Scope, generation: int
) -> Strategy:
    """Choose the strategy for a pipeline's result.

    `streams` are all those of the pipeline, since their checks must pass too. `sources` are those that they read.
    `generation` is higher for each update of the target.
    """
    refuse_volatile([result, *streams])
    result = without_wrapper(result, scope)
    rollup, driver = find_rollup(result, scope, generation), first_source(result)
    name = next((name for name, rows in sources.items() if rows.key == driver.key), None)
    if name is None:
        reason = f"it merges the states of {driver.label!r}" if driver.scan else "its first input is no source"
        return Strategy("rebuild", reason, None, rollup)
    if name.endswith(".rejects") or f"{name}.rejects" in sources:
        return Strategy("rebuild", "it reads the rejects of its first source", None, rollup)
    offenders = [check.offenders for rows in upstream(streams, with_checks=True) for check in rows.checks]
    if obstacle := _obstacle(Linearity(driver, [result, *offenders]), result, rollup):
        return Strategy("rebuild", obstacle, None, rollup)
    lookups = ", ".join(repr(rows.label) for other, rows in sources.items() if other != name)
    caveat = f"; a change in {lookups} rebuilds it" if lookups else ""
    if rollup:
        return Strategy("merge", f"row by row from {driver.label!r}, then one aggregate{caveat}", name, rollup)
    return Strategy("append", f"row by row from {driver.label!r}{caveat}", name, None)


def refuse_volatile(roots: Sequence[Relation]) -> None:
    """Refuse a plan that reads the clock or draws random values."""
    for rows in upstream(roots, with_checks=True):
        if rows.unrepeatable:
            cause = f"{rows.unrepeatable} can differ from run to run, so a materialized pipeline cannot use it"
            raise FlowletsError(
                cause, "name the columns in place of whole rows, or use the op that does this", rows.place
            )
        for node in rows.tree.walk() if rows.tree and (rows.random or rows.reads_clock) else ():
            if functions.is_random(node) or functions.reads_clock(node):
                name = f"{called}()" if (called := functions.called(node)) else node.sql(dialect="duckdb").strip()
                cause = f"{name} differs from run to run, so a materialized pipeline cannot use it"
                raise FlowletsError(cause, "move it to the pipeline that reads the target", rows.place)


def fingerprint(roots: Sequence[Relation], sources: Mapping[str, Relation]) -> str:
    """Digest a plan's logic. It is equal for plans that do the same, whatever rows their sources hold."""
    names = {rows.key: name for name, rows in sources.items()}
    numbers: dict[str, str] = {}
    shape: list[object] = []
    for rows in upstream(roots, with_checks=True):
        numbers[rows.name] = f"r{len(numbers)}"
        sql = names.get(rows.key) or RELATION_NAME.sub(lambda found: numbers.get(found[0], found[0]), rows.sql)
        shape.append((sql, rows.all_columns, rows.order, [numbers[check.offenders.name] for check in rows.checks]))
    return content_key(shape, [numbers[rows.name] for rows in roots])


def _obstacle(linearity: Linearity, result: Relation, rollup: Rollup | None) -> str | None:
    aggregate = rollup.aggregate.key if rollup else None
    grouped: set[str] = set()  # the aggregate, and all that reads it
    for rows in linearity.relations:
        where = ", ".join(rows.place.labels) or "the pipeline"
        if found := linearity.obstacle(rows, but_for_grouping=rows.key == aggregate):
            return f"{where} has {found}" + (" that is not the last" if found == "an aggregate" and rollup else "")
        if rows.key == aggregate or any(relation.key in grouped for relation in rows.inputs):
            grouped.add(rows.key)
    if not rollup:
        return None
    where = ", ".join(rollup.aggregate.place.labels)
    if rollup.obstacle:
        return f"{where}: {rollup.obstacle}"
    if rollup.follows_order and not keeps_batch_order(first_input(rollup.aggregate) or result):
        return f"{where} breaks ties by the order of its input, in which new rows need not come last"
    for rows in upstream([result]):
        if rows.key in grouped and rows.key != aggregate and not _is_one_for_one(rows):
            return f"{', '.join(rows.place.labels)} filters, joins or multiplies the rows of the aggregate"
    return None


def _is_one_for_one(rows: Relation) -> bool:
    query = rows.tree
    if not isinstance(query, exp.Select) or clauses_of(query) - _ONE_FOR_ONE:
        return False
    spreads = any(functions.called(node) in functions.SPREADING for node in query.walk())
    return not spreads and not query.find(exp.Subquery, exp.Unnest, exp.Explode)
