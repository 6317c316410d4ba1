"""The union op."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope
from flowlets.ir.types import shared_type
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.names import name_key
from flowlets.model.tables import Column
from flowlets.ops.base import Example, Names, Op, Role, Text, about


class Union(Op):
    """Append other streams, by column name. Missing columns are NULL, and values that share no type become text."""

    kind = "union"
    gist = ("{with}", "labelled in {label}")
    example = Example('with = "other"', "id,v\n1,5", "id,v,note\n1,5,\n2,7,late", other="v,id,note\n7,2,late")

    with_: Names = about(Role.STREAM, "The stream or streams to append.", alias="with", min_length=1)
    label: Text = about(Role.NEW_NAME, "A new column for the name of the stream that each row came from.", "")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        with error_context(Location(keys=("with",))):
            parts = [rows, *map(scope.stream, self.with_)]
        if not self.label:
            return unite(parts, scope)
        if any(part.find(self.label) for part in parts):
            cause = f"the rows have a column {self.label!r} already"
            raise FlowletsError(cause, "choose another label", Location(keys=("label",)))
        names = (trees.cast(scope.value(name), "VARCHAR") for name in (scope.input_name, *self.with_))
        united = unite(
            [scope.add_columns(part, [(self.label, name)]) for part, name in zip(parts, names, strict=True)], scope
        )
        return scope.select(united, trees.columns(sorted(united.columns, key=lambda column: column.name == self.label)))


def unite(parts: Sequence[Relation], scope: Scope) -> Relation:
    namesakes: dict[str, list[tuple[Relation, Column]]] = {}
    for part in parts:
        for held in part.columns:
            namesakes.setdefault(name_key(held.name), []).append((part, held))
    columns = [Column(group[0][1].name, shared_type(scope, group)) for group in namesakes.values()]
    # Parts that are ordered in the same way share their keys, as the part's number comes first.
    slots = list(dict.fromkeys(key for part in parts for key in part.order))
    selects: list[Tree] = []
    for number, part in enumerate(parts):
        projections = {
            column.name: trees.cast(trees.column(own.name), column.type, own.type)
            if (own := part.find(column.name))
            else trees.cast(exp.Null(), column.type)
            for column in columns
        }
        order = [SortKey(trees.number(number))] + [
            SortKey(trees.column(key.name) if key in part.order else trees.cast(exp.Null(), key.type), *key[2:])
            for key in sorted(slots)
        ]
        selects.append(scope.query(projections, order, from_=exp.From(this=trees.table(part.name))))
    while len(selects) > 1:
        selects[:2] = [exp.Union(this=selects[0], expression=selects[1], distinct=False)]
    return scope.relation(selects[0], parts, order, in_order=all(part.in_order for part in parts), row_wise=False)
