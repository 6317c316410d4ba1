"""Writes a relation, with all that it reads, as one SQL statement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from flowlets.ir.dialect import to_sql
from flowlets.ir.relation import RELATION_NAME, Relation, order_clause, upstream
from flowlets.ir.scope import VALUE_NAME
from flowlets.model.names import quote_name, quote_text, to_identifier
from flowlets.model.tables import Column, Query

# The relations whose rows are in a table already: key -> the table. It has all their columns, in their order.
Held = Mapping[str, str]

_MOST_COPIES = 16


def statement(
    select: str, reads: Sequence[Relation], columns: Sequence[Column] = (), held: Held | None = None
) -> Query:
    """Put the relations that `select` needs before it, as CTEs. It may name any of `reads`."""
    held = held or {}
    relations = list(upstream(reads, stop=lambda relation: relation.key in held))
    computed = [relation for relation in relations if relation.key not in held]
    readers = Counter(node.key for relation in computed for node in relation.inputs) + Counter(
        relation.key for relation in reads
    )
    shared = {
        relation.key
        for relation in computed
        if readers[relation.key] > 1 and (relation.random or not relation.in_order)
    }
    overused = _overused(computed, reads, shared)
    definitions = []
    for relation in relations:
        body = f"SELECT * FROM {held[relation.key]}" if relation.key in held else relation.sql
        if relation.key in overused:
            definitions.append(f"once_{relation.key} AS MATERIALIZED (\n  {body}\n)")
            order = order_clause(relation.sorts()) if relation.in_order else None
            body = f"SELECT * FROM once_{relation.key}" + (f" {to_sql(order)}" if order else "")
        definitions.append(f"{relation.name} AS {'' if relation.key in shared else 'NOT '}MATERIALIZED (\n  {body}\n)")
    values = {name: value for relation in computed for name, value in relation.values.items()}
    return Query("WITH " + ",\n".join(definitions) + f"\n{select}", tuple(columns), values)


def select_rows(relation: Relation, held: Held | None = None, *, as_text: bool = False, tail: str = "") -> Query:
    """Select the visible columns, in order. `tail` is a LIMIT or the like."""
    return statement(_select(relation, as_text=as_text) + tail, [relation], relation.columns, held)


def select_all(relation: Relation, held: Held | None = None) -> Query:
    """Select every column, the hidden ones too: what a held table is made of."""
    return statement(f"SELECT * FROM {relation.name}", [relation], relation.all_columns, held)


def standalone(relation: Relation) -> str:
    """Write one statement for people to read and for plain DuckDB to run. It fails where a run would."""
    everything = list(upstream([relation], with_checks=True))
    checks = {check.offenders.key: (relation, check.offenders) for relation in everything for check in relation.checks}
    guards = [_guard(checked, offenders) for checked, offenders in checks.values()]
    select = _select(relation)
    if guards:  # as a branch of its own, it is checked even if there are no rows
        names = ", ".join("NULL" for _ in relation.all_columns)
        guarded = f"(SELECT * FROM {relation.name}\n  UNION ALL SELECT {names} WHERE NOT ({' AND '.join(guards)}))"
        select = _select(relation, source=guarded)
    originals = {
        relation.key: f"({relation.scan.standalone})"
        for relation in everything
        if relation.scan and relation.scan.standalone
    }
    query = statement(select, [relation, *(offenders for _, offenders in checks.values())], held=originals)
    names_for = _readable_names(everything)
    sql = RELATION_NAME.sub(lambda found: names_for.get(found[0], found[0]), query.sql)
    return VALUE_NAME.sub(
        lambda found: quote_text(query.values[found[1]] or "") if found[1] in query.values else found[0], sql
    )


def _overused(relations: Sequence[Relation], reads: Sequence[Relation], shared: set[str]) -> set[str]:
    """Find the relations to compute once because they would be copied too often.

    The engine copies a relation into each reader, so steps that each read the last twice would double its plan.
    """
    copies, found = Counter(relation.key for relation in reads), set()
    for relation in reversed(relations):
        if relation.key not in shared and relation.inputs and copies[relation.key] > _MOST_COPIES:
            found.add(relation.key)
        own = 1 if relation.key in shared or relation.key in found else copies[relation.key]
        for node in relation.inputs:
            copies[node.key] += own * relation.rereads
    return found


def _guard(checked: Relation, offenders: Relation) -> str:
    message = quote_text(f"rows fail the check of {checked.place}")
    return f"(SELECT CASE WHEN count(*) > 0 THEN error({message}) ELSE true END FROM {offenders.name})"


def _select(relation: Relation, *, as_text: bool = False, source: str | None = None) -> str:
    names = [quote_name(column.name) for column in relation.columns]
    cells = ", ".join(f"CAST({name} AS VARCHAR) AS {name}" if as_text else name for name in names)
    order = None if relation.in_order and not source else order_clause(relation.sorts())
    return f"SELECT {cells}\nFROM {source or relation.name}" + (f"\n{to_sql(order)}" if order else "")


def _readable_names(relations: Sequence[Relation]) -> dict[str, str]:
    """Name the relations for people. They are numbered, so that none is the name of a stream that a SQL step reads."""
    return {
        relation.name: quote_name(f"{number}_{to_identifier(relation.label)}")
        for number, relation in enumerate(relations, 1)
    }
