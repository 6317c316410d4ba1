"""Finds a pipeline's last aggregate, and adds each group's keys and partial states to its columns."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.arg_max import PICKS
from flowlets.ir.carrying import op_with
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column, Merge
from flowlets.model.types import decimal_scale
from flowlets.plan.incremental.order import StableOrder, has_collation
from flowlets.plan.incremental.states import (
    AggregateState,
    PartialAggregate,
    function_of,
    group_size,
    probes,
    split,
    whole_call,
)
from flowlets.plan.sql.positions import NoPosition
from flowlets.plan.sql.relation import SqlCarrier, aggregate_calls, is_grouped, rewritten

_KEY = f"{HIDDEN}key:"
_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets)


class Rollup(NamedTuple):
    """An aggregate whose groups can be combined from stored states."""

    aggregate: Relation
    groups: Relation  # the aggregate, with the hidden columns
    rows: Relation  # the pipeline's result, with the hidden columns
    keys: tuple[Column, ...]
    combined: Mapping[str, str]  # for each state and each column of `groups` that has one: its SQL over several rows
    merges: Mapping[str, Merge]  # for the result's columns, by their names in lower case
    values: Mapping[str, str | None]
    obstacle: str | None  # why some column cannot be combined
    size: str  # the state that counts a group's rows
    undo: Mapping[str, str]  # for each state: "sum" if rows can be subtracted, "min" or "max", or else nothing


class _Unmergeable(Exception):
    """A column cannot be combined from states. The message says why."""


def find_rollup(result: Relation, scope: Scope, order: StableOrder) -> Rollup | None:
    """Add keys and states to the aggregate that gives the result's rows. None if there is no such aggregate."""
    if has_collation(result):
        return None
    found: list[tuple[Relation, _Splitter]] = []

    def widened(rows: Relation) -> Relation | None:
        if not (isinstance(rows.tree, exp.Select) and is_grouped(rows.tree) and _takes_more_columns(rows.tree)):
            return None
        picks = any(functions.called(call) in PICKS for call in aggregate_calls(rows.tree))
        found.append((rows, _Splitter(order.with_stable_inputs(rows) if picks else rows, scope)))
        return found[-1][1].groups

    try:
        carried = SqlCarrier(scope, widened).carry(result)
        if not carried or carried.rows.columns[: len(result.columns)] != result.columns:
            return None
        aggregate, splitter = found[-1]
        return splitter.rollup(aggregate, carried.rows, carried.origins)
    except (FlowletsError, NoPosition):  # some rare form does not bind in pieces; a rebuild is always right
        return None


def _takes_more_columns(select: exp.Select) -> bool:
    group = select.args.get("group")
    calls = (functions.called(node) for child in select.expressions for node in child.walk())
    spreads = any(node.is_star for node in select.expressions) or any(name in functions.SPREADING for name in calls)
    sets = group and (group.find(*_SETS) or group.args.get("rollup") or group.args.get("cube"))
    return not (spreads or sets or select.args.get("distinct"))


class _Splitter:
    """Splits the columns of one aggregate into keys and partial states."""

    def __init__(self, aggregate: Relation, scope: Scope) -> None:
        assert isinstance(aggregate.tree, exp.Select)
        select = aggregate.tree.copy()
        self._aggregate, self._select, self._scope = aggregate, select, scope
        self._projections = select.expressions[: len(aggregate.columns)]
        self._calls = aggregate_calls(select)
        self._keys: dict[str, tuple[str, Tree]] = {}  # by their SQL: each one's name and tree
        self._size = group_size()
        self._states: dict[str, AggregateState] = {self._size.name: self._size}
        self._values: dict[str, Tree] = {}  # by column: an aggregate over the keys and the states
        self._obstacles: list[str] = []
        self._splits = self._split_calls()
        self._find_keys()
        for column, projection in zip(aggregate.columns, self._projections, strict=True):
            try:
                self._values[column.name] = self._over_states(projection.unalias(), projection)
            except _Unmergeable as obstacle:
                self._obstacles.append(f"{column.name!r} {obstacle}")
        for key in select.expressions[len(aggregate.columns) :]:  # an op's order keys
            self._values[key.alias] = self._key(key.unalias())
        hidden = dict(self._keys.values()) | {name: state.partial for name, state in self._states.items()}
        self.groups = self._with_columns(hidden)

    def rollup(self, aggregate: Relation, rows: Relation, origins: Mapping[str, str]) -> Rollup:
        combined = {name: to_sql(state.combined) for name, state in self._states.items()}
        combined |= {name: to_sql(value) for name, value in self._values.items()}
        keys = ", ".join(quote_name(name) for name, _ in self._keys.values()) or "()"
        cells = ", ".join(combined.values())
        self._scope.describe(f"SELECT {cells} FROM {self.groups.name} GROUP BY {keys}", [self.groups])
        merges = {
            column.name.lower(): Merge(self._function(projection.unalias()), combined[column.name])
            for column, projection in zip(self._aggregate.columns, self._projections, strict=True)
            if column.name in combined and _KEY not in combined[column.name]
        }
        return Rollup(
            aggregate=aggregate,
            groups=self.groups,
            rows=rows,
            keys=tuple(column for column in self.groups.columns if column.name.startswith(_KEY)),
            combined=combined,
            merges={name: merges[origin] for name, origin in origins.items() if origin in merges},
            values=self._scope.values_in(" ".join(combined.values())),
            obstacle=next(iter(self._obstacles), None),
            size=self._size.name,
            undo={name: self._undo(state) for name, state in self._states.items()},
        )

    def _undo(self, state: AggregateState) -> str:
        """To subtract floats would leave the rounding of the rows that went."""
        is_exact = decimal_scale(self.groups.column(state.name).type) is not None
        return state.undo if is_exact or state.undo != "sum" else ""

    def _split_calls(self) -> dict[int, tuple[Tree, PartialAggregate | None]]:
        """Split each aggregate call into states. The result is keyed by the identity of the whole call."""
        asked = [probes(call) for call in self._calls]
        columns = {f"{HIDDEN}probe:{at}": tree for at, tree in enumerate(chain(*asked))}
        types = (column.type for column in self._with_columns(columns).columns[len(self._projections) :])
        return {
            id(whole_call(call)): (call, split(call, [next(types) for _ in own]))
            for call, own in zip(self._calls, asked, strict=True)
        }

    def _find_keys(self) -> None:
        """Collect the group's keys.

        A column without an aggregate is the same throughout a group, so it does no harm as one more key.
        """
        group = self._select.args.get("group")
        listed = [key for term in (group.expressions if group else ()) for key in _untupled(term)]
        plain = [projection.unalias() for projection in self._projections if not self._aggregates(projection)]
        for key in (*plain, *(key for key in listed if not isinstance(key, exp.Literal))):
            self._key(key)

    def _key(self, value: Tree) -> Tree:
        name, _ = self._keys.setdefault(_text(value), (f"{_KEY}{len(self._keys)}", value))
        return trees.column(name)

    def _aggregates(self, projection: Tree) -> bool:
        """Whether a projection's value may differ as the group grows."""
        return any(
            id(node) in self._splits
            or isinstance(node, exp.Window | exp.Query)
            or self._measure_named(node, projection)
            for node in projection.walk()
        )

    def _measure_named(self, node: Tree, projection: Tree) -> Tree | None:
        """Find the measure whose alias `node` may be."""
        if not isinstance(node, exp.Column) or self._aggregate.streams is None:
            return None
        name = (node if node.table.lower() == "alias" else node.parts[0]).name.lower()
        earlier = [other for other in self._projections[: projection.index] if other.alias.lower() == name]
        return next((other for other in earlier if self._aggregates(other)), None)

    def _over_states(self, node: Tree, projection: Tree) -> Tree:
        """Rewrite `node` of a projection as an aggregate over the keys and the states."""
        if not self._aggregates(projection):
            return self._key(node)
        if found := self._splits.get(id(node)):
            call, pieces = found
            if not pieces:
                raise _Unmergeable(f"has a {call.name}() that cannot be computed batch by batch")
            self._states |= {state.name: state for state in pieces.states}
            return pieces.value.copy()
        if isinstance(node, exp.Window | exp.Query):
            raise _Unmergeable("looks beyond its own group")
        if measure := self._measure_named(node, projection):
            if isinstance(node, exp.Column) and (node.table or self._may_be_input(node.name)):
                raise _Unmergeable(f"uses {node.name!r}, which may be a column or a measure")
            return exp.Paren(this=self._over_states(measure.unalias(), measure))
        if node.find(exp.Column) and _text(node) in self._keys:
            return self._key(node)
        if isinstance(node, exp.Column):
            if (group := self._select.args.get("group")) and group.args.get("all"):
                raise _Unmergeable(f"mixes an aggregate with {node.name!r} under GROUP BY ALL")
            return self._key(node)
        copy = node.copy()
        for old, new in zip(list(node.iter_expressions()), list(copy.iter_expressions()), strict=True):
            new.replace(self._over_states(old, projection))
        return copy

    def _may_be_input(self, name: str) -> bool:
        aliases = [node for node in self._select.find_all(exp.Alias, exp.TableAlias) if node.parent is not self._select]
        named = {part.name.lower() for node in aliases for part in node.find_all(exp.Identifier)}
        return name.lower() in named or any(rows.find(name) for rows in self._aggregate.inputs)

    def _function(self, value: Tree) -> str:
        call, pieces = self._splits.get(id(value), (None, None))
        return function_of(call) if call and pieces else ""

    def _with_columns(self, columns: Mapping[str, Tree]) -> Relation:
        query, added = self._select.copy(), {name: tree.copy() for name, tree in columns.items()}
        if self._aggregate.streams is None:
            return op_with(self._aggregate, query, added, self._aggregate.inputs, self._scope)
        trees.add_columns(query, added)
        return rewritten(self._aggregate, query, self._aggregate.streams, self._scope)


def _text(node: Tree) -> str:
    return to_sql(node.copy())  # writing a node may hang its children on a new parent


def _untupled(key: Tree) -> list[Tree]:
    return list(key.expressions) if isinstance(key, exp.Tuple) else [key.unnest()]
