"""Writes a relation, with all that it reads, as one SQL statement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat

from flowlets.ir.dialect import to_sql
from flowlets.ir.ordering import value_sorts, without_unseen_order
from flowlets.ir.relation import RELATION_NAME, OrderUse, Relation, SortKey, order_clause, upstream
from flowlets.ir.scope import VALUE_NAME, projection_sql
from flowlets.model import secrets
from flowlets.model.names import quote_name, quote_text, to_identifier
from flowlets.model.tables import Column, Query

# The relations whose rows are in a table already: key -> the table. It has all their columns, in their order.
Held = Mapping[str, str]

_MOST_COPIES = 16
_LONG_RUN = 8  # ops; a shorter run is easier to read as one CTE for each


def statement(
    select: str,
    reads: Sequence[Relation],
    columns: Sequence[Column] = (),
    held: Held | None = None,
    *,
    order_use: OrderUse = "rows",
) -> Query:
    """Put the relations that `select` needs before it, as CTEs. It may name any of `reads`.

    With the `order_use` "order", it promises not to look at their order keys. With "none", it does not look at the
    order in which their rows come either.
    """
    held = held or {}
    relations = _with_runs_fused(reads, held)
    computed = [relation for relation in relations if relation.key not in held]
    once = _computed_once(computed, reads)
    sqls, seen = without_unseen_order(computed, reads, order_use, once)
    definitions = []
    for relation in relations:
        body = f"SELECT * FROM {held[relation.key]}" if relation.key in held else sqls[relation.key]
        is_materialized = relation.key in once
        if is_materialized and relation.in_order and not relation.random and relation.key in seen:
            definitions.append(f"once_{relation.key} AS MATERIALIZED (\n  {body}\n)")
            body, is_materialized = f"SELECT * FROM once_{relation.key}{_order_by(relation.sorts(), ' ')}", False
        definitions.append(f"{relation.name} AS {'' if is_materialized else 'NOT '}MATERIALIZED (\n  {body}\n)")
    values = {name: value for relation in computed for name, value in relation.values.items()}
    return Query("WITH " + ",\n".join(definitions) + f"\n{select}", tuple(columns), values)


def select_rows(relation: Relation, held: Held | None = None, *, as_text: bool = False, tail: str = "") -> Query:
    """Select the visible columns, in order. `tail` is a LIMIT or the like."""
    by_value = relation.sorted_by_value and relation.key not in (held or ())
    sorts = value_sorts(relation, relation.name) if by_value else [] if relation.in_order else relation.sorts()
    select = _select(relation, relation.name, sorts, as_text=as_text) + tail
    return statement(select, [relation], relation.columns, held, order_use="none" if by_value else "order")


def count_rows(relation: Relation, held: Held | None = None) -> Query:
    """Select the number of rows."""
    return statement(f"SELECT count(*) FROM {relation.name}", [relation], held=held, order_use="none")


def select_all(relation: Relation, held: Held | None = None) -> Query:
    """Select every column, the hidden ones too: what a held table is made of."""
    return statement(f"SELECT * FROM {relation.name}", [relation], relation.all_columns, held)


def standalone(relation: Relation) -> str:
    """Write one statement for people to read and for plain DuckDB to run. It fails where a run would."""
    everything = list(upstream([relation], with_checks=True))
    checks = {
        check.offenders.key: (relation, check.offenders)
        for relation in everything
        for check in relation.checks
        if not check.warning
    }
    guards = [_guard(checked, offenders) for checked, offenders in checks.values()]
    select = _select(relation, relation.name, [] if relation.in_order else relation.sorts())
    if guards:  # as a branch of its own, it is checked even if there are no rows
        names = ", ".join("NULL" for _ in relation.all_columns)
        guarded = f"(SELECT * FROM {relation.name}\n  UNION ALL SELECT {names} WHERE NOT ({' AND '.join(guards)}))"
        select = _select(relation, guarded, relation.sorts())
    originals = {
        relation.key: f"({relation.scan.standalone})"
        for relation in everything
        if relation.scan and relation.scan.standalone
    }
    reads = [relation, *(offenders for _, offenders in checks.values())]
    query = statement(select, reads, held=originals, order_use="rows" if guards else "order")
    names_for = _readable_names(everything)
    sql = RELATION_NAME.sub(lambda found: names_for.get(found[0], found[0]), query.sql)
    return VALUE_NAME.sub(
        lambda found: _literal(query.values[found[1]] or "") if found[1] in query.values else found[0], sql
    )


def _literal(text: str) -> str:
    """Write a bound value out. A secret in it becomes a variable, which whoever runs the SQL has to set."""
    parts = secrets.split(text)
    if len(parts) == 1:
        return quote_text(text)
    variable = "coalesce(getvariable('{0}')::VARCHAR, error('first: SET VARIABLE {0} = getenv(''{0}'')'))"
    pieces = (variable.format(part) if index % 2 else quote_text(part) for index, part in enumerate(parts) if part)
    return f"({' || '.join(pieces)})"


def _with_runs_fused(reads: Sequence[Relation], held: Held) -> list[Relation]:
    """List what a statement defines, with one SELECT for a long run of ops that each set a column.

    The engine binds every column of every SELECT, so its work would grow with the square of the run's length.
    """
    relations = list(upstream(reads, stop=lambda relation: relation.key in held))
    present = {relation.key for relation in relations}
    needed, kept = {relation.key for relation in reads}, []
    for relation in reversed(relations):
        if relation.key not in needed:
            continue
        run = relation.projection
        if run and run.length >= _LONG_RUN and relation.key not in held and run.base.key in present:
            sql = projection_sql(relation.columns, run.cells, run.keys, run.base)
            relation = replace(relation, sql=sql, inputs=(run.base,), values=run.values)
        kept.append(relation)
        needed.update(rows.key for rows in relation.inputs)
    return kept[::-1]


def _computed_once(relations: Sequence[Relation], reads: Sequence[Relation]) -> set[str]:
    """Find the relations that have several readers, and cost more to compute again than to keep.

    The engine copies any other into each reader, so steps that each read the last twice would double its plan.
    """
    costly: set[str] = set()  # a filter or projection of a source is not
    for relation in relations:
        sorts = relation.streams is not None and relation.order_use != "order"
        if relation.random or not relation.in_order or sorts or any(rows.key in costly for rows in relation.inputs):
            costly.add(relation.key)
    copies, once = Counter(relation.key for relation in reads), set()
    for relation in reversed(relations):
        if copies[relation.key] > (1 if relation.key in costly else _MOST_COPIES) and (
            relation.inputs or relation.key in costly
        ):
            once.add(relation.key)
        own = 1 if relation.key in once else copies[relation.key]
        for rows, times in zip(relation.inputs, chain(relation.rereads, repeat(1)), strict=False):
            copies[rows.key] += own * times
    return once


def _guard(checked: Relation, offenders: Relation) -> str:
    message = quote_text(f"rows fail the check of {checked.place}")
    return f"(SELECT CASE WHEN count(*) > 0 THEN error({message}) ELSE true END FROM {offenders.name})"


def _select(relation: Relation, source: str, sorts: Sequence[SortKey], *, as_text: bool = False) -> str:
    names = [quote_name(column.name) for column in relation.columns]
    cells = ", ".join(f"CAST({name} AS VARCHAR) AS {name}" if as_text else name for name in names)
    return f"SELECT {cells}\nFROM {source}" + _order_by(sorts, "\n")


def _order_by(sorts: Sequence[SortKey], space: str) -> str:
    order = order_clause(sorts)
    return space + to_sql(order) if order else ""


def _readable_names(relations: Sequence[Relation]) -> dict[str, str]:
    """Name the relations for people. They are numbered, so that none is the name of a stream that a SQL step reads."""
    return {
        relation.name: quote_name(f"{number}_{to_identifier(relation.label)}")
        for number, relation in enumerate(relations, 1)
    }
