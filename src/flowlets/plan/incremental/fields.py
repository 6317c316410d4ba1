"""Packs order keys into structs, and finds which of their fields a target may store.

A field's name says what it holds: `k0` a position, or a number or time that was sorted by; `s0` any other value that
was sorted by; `v0` a value of a row that is ordered by all its columns. A stored one goes on with the column that
shows its value, as in `v0:email`. An `s` or `v` that no column shows is not stored, since it may have been masked.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree
from flowlets.ir.lineage import flow_of
from flowlets.ir.relation import Relation, SortKey
from flowlets.model.tables import HIDDEN
from flowlets.model.types import NULL_TYPE, is_impersonal, struct_fields
from flowlets.plan.sql.positions import NoPosition

SORTS_APART = re.compile("INTERVAL|TIME WITH|VARIANT")  # create_sort_key() orders these otherwise than ORDER BY

_MOST_FIELDS = 200  # in a key. Each join of two targets adds theirs up, so they can double from layer to layer.
_PACKED = re.compile(r'STRUCT\("?[ksv][0-9]+[ :]')


class KeyField(NamedTuple):
    """One value of an order key."""

    key: SortKey  # the column that holds it
    path: tuple[str, ...]  # to it, through that column's structs
    type: str
    kind: str


def fields_of(keys: Sequence[SortKey], rows: Relation, *, by_value: bool = False) -> list[KeyField]:
    """List the values in some columns of `rows`, in the order in which they are compared."""
    types = dict(rows.all_columns)

    def inside(field: KeyField) -> Iterator[KeyField]:
        if not (field.key.by.name.startswith(HIDDEN) and _PACKED.match(field.type)):
            yield field
            return
        for name, type_name in struct_fields(field.type):
            yield from inside(KeyField(field.key, (*field.path, name), type_name, name[0]))

    whole = (KeyField(key, (), types[key.by.name], "v" if by_value else kind_of(types[key.by.name])) for key in keys)
    found = [field for own in whole for field in inside(own) if field.type != NULL_TYPE]
    if len(found) > _MOST_FIELDS:
        raise NoPosition
    return found


def kind_of(type_name: str) -> str:
    return "k" if is_impersonal(type_name) else "s"


def value_of(field: KeyField) -> Tree:
    """Write a value that sorts, ascending, as the field does."""
    value = field.key.by.copy()
    for name in field.path:
        value = trees.call("struct_extract", value, exp.Literal.string(name))
    if field.type == "INTERVAL":
        value = trees.call("normalized_interval", value)
    elif SORTS_APART.search(field.type):
        raise NoPosition
    if field.key.descending or field.key.nulls_first:
        direction = f"{'DESC' if field.key.descending else 'ASC'} NULLS {'FIRST' if field.key.nulls_first else 'LAST'}"
        return trees.call("create_sort_key", value, exp.Literal.string(direction))
    return value


def struct_of(values: Mapping[str, Tree]) -> Tree:
    pairs = (exp.PropertyEQ(this=trees.name(name), expression=value) for name, value in values.items())
    return trees.call("struct_pack", *pairs)


def stored_name(field: KeyField, at: int, result: Relation) -> str | None:
    """Name a field of the result's keys for a target. None if it may not be stored."""
    if field.kind == "k":
        return f"k{at}"
    shown: set[str] = set()
    waiting = [(result, field.key.by.name, field.path, {column.name: column.name for column in result.columns})]
    while waiting:
        rows, column, path, names = waiting.pop()
        if not rows.inputs and path:
            column, path = path[-1].partition(":")[2], ()
        if not path and column in names:
            shown.add(names[column])
        elif not rows.inputs:
            return None
        elif not (rows.streams is None and rows.tree and rows.tree.args.get("group")):  # its keys are states anyway
            copies = [
                (ref, names[name]) for name, refs in flow_of(rows).copies.items() if name in names for ref in refs
            ]
            for read, name, below in _made_from(rows, column, path):
                waiting.append(
                    (
                        read,
                        name,
                        below,
                        {ref.column: own for ref, own in copies if rows.inputs[ref.input].key == read.key},
                    )
                )
    return f"{field.kind}{at}:{min(shown)}" if shown else f"k{at}"


def _made_from(rows: Relation, column: str, path: tuple[str, ...]) -> Iterator[tuple[Relation, str, tuple[str, ...]]]:
    """Yield the columns of a relation's inputs, and the paths in them, that a value is made from."""
    if rows.streams is not None or not rows.tree:
        yield from (
            (rows.inputs[ref.input], ref.column, path) for ref in flow_of(rows).refs[column] if ref.role == "value"
        )
        return
    inputs = {read.name: read for read in rows.inputs}
    for select in rows.tree.find_all(exp.Select):
        tables = {table.alias: inputs[table.name] for table in select.find_all(exp.Table)}
        cell, rest = next(node.unalias() for node in select.expressions if node.alias_or_name == column), path
        if functions.called(cell) == "struct_pack" and path:
            cell, rest = (
                next((pair.expression for pair in cell.expressions if pair.name == path[0]), exp.Null()),
                path[1:],
            )
        for read in cell.find_all(exp.Column):
            steps, node = [], read.parent
            while path and node and functions.called(node) == "struct_extract":
                steps.append(node.expressions[1].name)
                node = node.parent
            yield tables[read.table], read.name, (*steps, *rest)
