"""Tells which row of an op's input a row of its result came from, by the hidden columns that carry their order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from flowlets.ir.lineage import unchanged
from flowlets.ir.relation import OrderKey, Relation, content_key
from flowlets.model.names import quote_name
from flowlets.model.tables import Column


def identity(after: Relation, before: Relation) -> list[tuple[str, str]] | None:
    """The quoted columns that tell a row of `before`, there and in `after`. None if the rows are made anew."""
    names = unchanged(after, before)
    if not before.order or any(key.name not in names for key in before.order):
        return None
    return [(quote_name(key.name), quote_name(names[key.name])) for key in before.order]


def same_row(pairs: Sequence[tuple[str, str]]) -> str:
    """The condition on which the tables `old` and `new` are joined."""
    return " AND ".join(f"old.{old} IS NOT DISTINCT FROM new.{new}" for old, new in pairs)


def derived(
    sql: str,
    inputs: Sequence[Relation],
    columns: Sequence[Column],
    order: Sequence[OrderKey],
    values: Mapping[str, str | None] | None = None,
) -> Relation:
    """A query of the preview's own as a relation, which is then counted, kept and paged like any other."""
    return Relation(
        key=content_key(sql),
        columns=tuple(columns),
        order=tuple(order),
        sql=sql,
        inputs=tuple(inputs),
        values=values or {},
        reads_clock=any(relation.reads_clock for relation in inputs),
    )
