"""Joins another stream by key."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self

from pydantic import model_validator
from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.expressions import is_loop_variable
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope, distinct_names
from flowlets.model.base import Invalid
from flowlets.model.errors import FlowletsError, Location, WrongType, error_context
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import NULL_TYPE, common_type, is_float, is_integer, is_number
from flowlets.ops.aggregate import grouped
from flowlets.ops.base import Columns, Example, Op, Role, Text, about, column_at, columns_at
from flowlets.ops.rows import cells, first_per_key

How = Literal["left", "inner", "right", "full", "semi", "anti", "asof", "cross"]

_MATCHES, _PRESENT = f"{HIDDEN}matches", f"{HIDDEN}present"
_CLAUSES: dict[str, dict[str, str]] = {
    "left": {"side": "LEFT"},
    "inner": {"kind": "INNER"},
    "cross": {"kind": "INNER"},
    "right": {"side": "RIGHT"},
    "full": {"side": "FULL"},
    "semi": {"kind": "SEMI"},
    "anti": {"kind": "ANTI"},
    "asof": {"method": "ASOF", "side": "LEFT"},
}


class _Key(NamedTuple):
    left: Column
    right: Column
    type: str  # in which the two are compared

    def sides(self) -> tuple[Tree, Tree]:
        return (
            trees.cast(trees.column(self.left.name, "l"), self.type, self.left.type),
            trees.cast(trees.column(self.right.name, "r"), self.type, self.right.type),
        )


class Join(Op):
    """Add the columns of another stream, matched by key. NULL keys match nothing."""

    kind = "join"
    gist = ("{how}", "{with}", "on {on}", "where {where}", "expect {expect}")
    synonyms = "lookup merge"
    menu_rank = 7
    example = Example(
        'with = "other", on = { shop = "code" }, prefix = "shop_", expect = "at_most_one"',
        "id,shop\n1,n\n2,x",
        "id,shop,shop_name\n1,n,North\n2,x,",
        other="code,name\nn,North\ns,South",
    )

    with_: str = about(Role.STREAM, "The stream on the right.", alias="with")
    on: Columns | dict[str, Text] = about(
        Role.OTHER_COLUMN, "The keys: a list of names, or each left name and its right one.", [], keys=Role.COLUMN
    )
    how: How = about(
        Role.SETTING,
        "Which rows stay. asof takes the latest right row at or before the last key; cross takes every pair.",
        "left",
    )
    prefix: Text = about(Role.TEXT, "Put before the name of each right column.", "")
    expect: Literal["one", "at_most_one"] | None = about(
        Role.SETTING, "Fail on any other number of matches for a row.", None
    )
    where: str = about(Role.EXPRESSION, "A further condition for a match. Right columns have their prefix.", "")

    @model_validator(mode="after")
    def _has_condition(self) -> Self:
        if self.how == "cross" and self.on:
            raise Invalid("a cross join has no keys", 'remove `on`, or use how = "inner"', Location(keys=("on",)))
        if self.how == "asof" and self.where:
            raise Invalid(
                "an asof join cannot have `where`", "filter the right stream first", Location(keys=("where",))
            )
        if not (self.on or self.where or self.how == "cross"):
            fix = 'list the keys, give a condition in `where`, or use how = "cross"'
            raise Invalid(
                "`on` cannot be empty" if self.given("on") else "the key 'on' is missing", fix, Location(keys=("on",))
            )
        return self

    def build(self, rows: Relation, scope: Scope) -> Relation:
        with error_context(Location(keys=("with",))):
            other = scope.stream(self.with_)
        keys = self._keys(rows, other, scope)
        condition = self._condition(rows, other, keys, scope) if self.where else None
        joined = self._joined(rows, other, keys, condition, scope)
        return self._expecting(joined, rows, other, keys, condition, scope) if self.expect else joined

    def _condition(self, rows: Relation, other: Relation, keys: Sequence[_Key], scope: Scope) -> Tree:
        """Read `where`, which names the columns as the result would, and give each its side."""
        right = {(self.prefix + column.name).lower(): column for column in other.columns}
        paired = {key.left.name.lower() for key in keys if key.right == right.get(key.left.name.lower())}
        visible = [
            Column(self.prefix + column.name, column.type) for name, column in right.items() if not rows.find(name)
        ]
        condition = exp.Paren(
            this=scope.expression(self.where, replace(rows, columns=(*rows.columns, *visible)), "where")
        )
        for node in list(condition.find_all(exp.Column)):
            if is_loop_variable(node):
                continue
            left, name = rows.find(node.name), node.name.lower()
            if left and name in right and name not in paired:
                cause = f"both sides have a column {left.name!r}"
                raise FlowletsError(cause, f"set a prefix for the columns of {self.with_!r}", Location(keys=("where",)))
            node.replace(trees.column(left.name, "l") if left else trees.column(right[name].name, "r"))
        return (
            trees.cast(condition, "BOOLEAN")
            if not isinstance(condition.this, exp.Predicate | exp.Connector)
            else condition
        )

    def _keys(self, rows: Relation, other: Relation, scope: Scope) -> list[_Key]:
        if isinstance(self.on, dict):
            pairs = list(self.on.items())
        else:
            pairs = [(column.name, column.name) for column in columns_at(rows, list(dict.fromkeys(self.on)), "on")]
        keys = []
        for index, (left_name, right_name) in enumerate(pairs):
            left = column_at(rows, left_name, "on")
            with error_context(Location(keys=("on",))):
                right = other.column(right_name, self.with_)
            types = {left.type, right.type} - {NULL_TYPE}
            shared = common_type(types, checked=True)
            # A whole number or a date has one spelling, so it can match text; 1.5 and 1.50 cannot.
            spellings = any(
                is_float(type_name) or (is_number(type_name) and not is_integer(type_name)) for type_name in types
            )
            ranged = self.how == "asof" and index == len(pairs) - 1
            if shared == "VARCHAR" and len(types) > 1 and (spellings or ranged or "VARCHAR" not in types):
                cause = f"cannot match {left.name!r} ({left.type}) with {right.name!r} of {self.with_!r} ({right.type})"
                raise WrongType(cause, "cast one of them first", Location(keys=("on",)))
            keys.append(_Key(left, right, shared))
        return keys

    def _joined(
        self, rows: Relation, other: Relation, keys: Sequence[_Key], condition: Tree | None, scope: Scope
    ) -> Relation:
        projections, order, left = trees.columns(rows.columns, "l"), rows.sorts("l"), rows
        if self.how in ("semi", "anti"):
            return _join(rows, other, keys, self.how, projections, order, scope, condition)
        right_keys = list(dict.fromkeys(key.right for key in keys))
        if self.how in ("right", "full"):
            projections |= {key.left.name: trees.call("coalesce", *key.sides()) for key in keys}
            left = scope.add_columns(rows, [(_PRESENT, trees.number(1))])
            order = [SortKey(trees.column(_PRESENT, "l")), *left.sorts("l"), *other.sorts("r")]
        elif self.how == "asof":
            other = first_per_key(other, right_keys, other.sorts(), scope)  # a tie goes to the earlier row
        elif not self.expect:
            order += other.sorts("r")
        added = [
            (self.prefix + column.name, trees.column(column.name, "r"))
            for column in other.columns
            if column not in right_keys
        ]
        fix = f"set a prefix for the columns of {self.with_!r}, or rename or drop one first"
        return _join(
            left, other, keys, self.how, distinct_names([*projections.items(), *added], fix), order, scope, condition
        )

    def _expecting(
        self,
        joined: Relation,
        rows: Relation,
        other: Relation,
        keys: Sequence[_Key],
        condition: Tree | None,
        scope: Scope,
    ) -> Relation:
        shown_columns = [key.left for key in keys] or rows.columns[:3]
        if condition or not keys:  # each row has matches of its own
            present = scope.add_columns(other, [(_PRESENT, trees.number(1))])
            places = {f"{HIDDEN}place{at}": sort.by for at, sort in enumerate(rows.sorts("l"))}
            projections = places | trees.columns(shown_columns, "l") | {_PRESENT: trees.column(_PRESENT, "r")}
            pairs = _join(rows, present, keys, "left", projections, rows.sorts("l"), scope, condition)
            counted = grouped(pairs, pairs.columns[:-1], {_MATCHES: trees.call("count", trees.column(_PRESENT))}, scope)
        else:
            right_keys = list(dict.fromkeys(key.right for key in keys))
            counts = grouped(other, right_keys, {_MATCHES: trees.call("count", exp.Star())}, scope)
            matches = trees.sql("coalesce($n, 0)", n=trees.column(_MATCHES, "r"))
            projections = trees.columns(shown_columns, "l") | {_MATCHES: matches}
            how: How = "asof" if self.how == "asof" else "left"
            counted = _join(rows, counts, keys, how, projections, rows.sorts("l"), scope)
        wrong = trees.sql("$n <> 1" if self.expect == "one" else "$n > 1", n=trees.column(_MATCHES))

        def explain(row: Mapping[str, str | None]) -> FlowletsError:
            key = cells({name: value for name, value in row.items() if not name.startswith(HIDDEN)})
            found = "no match" if row[_MATCHES] == "0" else f"{row[_MATCHES]} matches"
            fix = (
                f"add the missing row to {self.with_!r}"
                if row[_MATCHES] == "0"
                else f"dedupe {self.with_!r} by its key"
            )
            return FlowletsError(f"the row with {key} has {found} in {self.with_!r}, but expect is {self.expect}", fix)

        return scope.checked(joined, scope.select(counted, where=wrong), explain)


def _join(
    left: Relation,
    right: Relation,
    keys: Sequence[_Key],
    how: How,
    projections: Mapping[str, Tree],
    order: Sequence[SortKey],
    scope: Scope,
    condition: Tree | None = None,
) -> Relation:
    conditions = [
        (exp.GTE if how == "asof" and key is keys[-1] else exp.EQ)(this=key.sides()[0], expression=key.sides()[1])
        for key in keys
    ]
    join = exp.Join(
        this=trees.table(right.name, "r"),
        on=trees.all_of([*conditions, *([condition.copy()] if condition else [])]),
        **_CLAUSES[how],
    )
    query = scope.query(projections, order, from_=exp.From(this=trees.table(left.name, "l")), joins=[join])
    return scope.relation(query, [left, right], order, in_order=False, row_wise=how not in ("right", "full"))
