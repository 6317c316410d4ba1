"""Takes hidden columns from one relation up through those that read it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.arg_max import quickened
from flowlets.ir.lineage import flow_of
from flowlets.ir.relation import Relation, content_key
from flowlets.ir.scope import Scope


class Carried(NamedTuple):
    """A relation that carries hidden columns, and where they came from."""

    rows: Relation  # with `hidden` after its other columns
    hidden: tuple[str, ...]
    start: Relation  # where they came from, as it was
    origins: Mapping[str, str]  # the columns that are those of `start` unchanged: name here -> there, in lower case


class Carrier:
    """Carries hidden columns through ops. `widened` gives a relation with them, if it is where they start."""

    def __init__(self, scope: Scope, widened: Callable[[Relation], Relation | None]) -> None:
        self.scope, self._widened = scope, widened

    def carry(self, rows: Relation) -> Carried | None:
        above = []
        while not (wide := self._widened(rows)) and _passes_rows_on(rows):
            above.append(rows)
            rows = rows.inputs[0]
        if wide:
            hidden = tuple(column.name for column in wide.columns[len(rows.columns) :])
            carried = Carried(wide, hidden, rows, {column.name.lower(): column.name.lower() for column in rows.columns})
        elif found := self.through_sql(rows):
            carried = found
        else:
            return None
        for reader in reversed(above):
            carried = self._through_op(reader, carried)
        return carried

    def through_sql(self, step: Relation) -> Carried | None:
        return None

    def _through_op(self, op: Relation, below: Carried) -> Carried:
        assert isinstance(op.tree, exp.Select)
        query = op.tree.copy()
        table = query.args["from_"].this
        table.replace(trees.table(below.rows.name, table.alias or None))
        copied = [(name, ref.column) for name, refs in flow_of(op).copies.items() for ref in refs if ref.input == 0]
        origins = {name.lower(): below.origins[read.lower()] for name, read in copied if read.lower() in below.origins}
        added = {name: trees.column(name, table.alias or None) for name in below.hidden}
        rows = op_with(op, query, added, [below.rows, *op.inputs[1:]], self.scope)
        return below._replace(rows=rows, origins=origins)


def op_with(
    op: Relation, query: exp.Expr, added: Mapping[str, exp.Expr], inputs: Sequence[Relation], scope: Scope
) -> Relation:
    """Build an op's relation again from a copy of its query, with more columns before its order keys."""
    visible = len(op.columns)
    query.set("expressions", [*query.expressions[:visible], *trees.aliased(added), *query.expressions[visible:]])
    scope.bound.update(op.values)
    scope = replace(scope, place=op.place, label=op.label)
    made = quickened(scope.relation(query, inputs, op.sorts(), in_order=op.in_order, row_wise=op.row_wise))
    return replace(made, key=content_key(made.key, op.key), checks=op.checks)


def _passes_rows_on(rows: Relation) -> bool:
    query = rows.tree
    is_op = rows.streams is None and isinstance(query, exp.Select)
    return bool(is_op and query and query.args.get("from_") and not query.args.get("group"))
