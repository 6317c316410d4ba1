"""Chooses how a target is kept equal to its pipeline's result. When unsure, it rebuilds, and says why."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import to_sql
from flowlets.ir.relation import RELATION_NAME, Relation, content_key, order_clause, upstream
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import HIDDEN
from flowlets.plan.incremental.blocks import Block, Blocks, below
from flowlets.plan.incremental.order import StableOrder, StoredOrder
from flowlets.plan.incremental.rollup import Rollup, find_rollup
from flowlets.plan.incremental.selects import NoKey, SelectShape
from flowlets.plan.incremental.shapes import Shapes
from flowlets.plan.sql.positions import spreads
from flowlets.plan.sql.reads import cte_of
from flowlets.plan.sql.relation import clauses_of, is_grouped, rewritten, stream_named

Name = Literal["append", "merge", "keyed", "rebuild"]

_ONE_FOR_ONE = {"expressions", "from_", "order"}


class Strategy:
    """How a target is updated, and why. The plan is cut into blocks only when someone asks.

    `streams` are all those of the pipeline, and `sources` those that they read.
    """

    def __init__(
        self, result: Relation, streams: Sequence[Relation], sources: Mapping[str, Relation], scope: Scope
    ) -> None:
        refuse_volatile([result, *streams])
        self._given, self._sources, self._scope = result, sources, scope
        self._stable = StableOrder(scope)
        self.blocks, self.shapes = Blocks(scope), Shapes()

    @property
    def rows(self) -> Relation:
        """What the target stores, up to `limit`: the result's columns, then those for its order and its states."""
        return self.rollup.rows if self.rollup else self._result

    @cached_property
    def rollup(self) -> Rollup | None:
        """The states that the target keeps, under any strategy."""
        return find_rollup(self._result, self._scope, self._stable)

    @property
    def order(self) -> tuple[str, ...]:
        """The columns of `rows` that put them in the pipeline's order."""
        return self._ordered.columns

    @property
    def limit(self) -> int | None:
        return self._unlimited[1]

    def as_read(self) -> Relation:
        """Give the pipeline's result in the order that its target has."""
        if not self._ordered.is_own:
            return self._given
        return self._scope.select(self._result, trees.columns(self._given.columns))

    def stores_order_of(self, source: str) -> bool:
        """Tell whether the order keys of a source's rows go into the target."""
        return bool(self.rows) and any(self.source_name(rows) == source for rows in self._stable.sources)

    @property
    def _result(self) -> Relation:
        return self._ordered.rows

    @cached_property
    def _ordered(self) -> StoredOrder:
        return self._stable.stored(self._unlimited[0], is_limited=self.limit is not None)

    @cached_property
    def _unlimited(self) -> tuple[Relation, int | None]:
        """The result without a last LIMIT, and how many rows that takes."""
        rows, query = self._given, self._given.tree
        limit = query.args.get("limit") if query and not query.args.get("offset") else None
        if not query or not limit or clauses_of(limit) != {"expression"} or not limit.expression.is_int:
            return rows, None
        if rows.streams is None:
            return rows.inputs[0], int(limit.expression.name)
        if any(clause.recursive for clause in query.find_all(exp.With)):  # only the LIMIT may end a recursion
            return rows, None
        query = query.copy()
        query.set("limit", None)
        most, is_one_row = int(limit.expression.name), is_grouped(query) and not query.args.get("group")
        cuts_nothing = most > 0 and is_one_row and not spreads(query)
        return rewritten(rows, query, rows.streams, self._scope), None if cuts_nothing else most

    @cached_property
    def name(self) -> Name:
        if not self.driver or self.driver in self.obstacles:
            return "rebuild"
        return "keyed" if self._keyed else "merge" if self.merges else "append"

    @cached_property
    def reason(self) -> str:
        """Say what is done and why, and which changes rebuild the target."""
        if not self.driver:
            return "it reads no source"
        if self.name == "rebuild":
            return f"{self.obstacles[self.driver]}, so a change can touch any row"
        how = f"row by row from {self.driver.owner.label!r}" + (", then one aggregate" if self.merges else "")
        if self._keyed:
            how = f"only the changed keys are recomputed: {self._keys_of(self._keyed[0])}"
        if self.limit is not None:
            how += f"; it is rebuilt if a change leaves fewer than {self.limit:,} rows ahead of the last that it kept"
        lacks = {source.owner.label: lack for source, lack in self.obstacles.items()}
        return how + "".join(f"; a change in {label!r} rebuilds it, since {lack}" for label, lack in lacks.items())

    @cached_property
    def merges(self) -> bool:
        """Whether the result is an aggregate's groups, which can be combined from their stored states."""
        rollup = self.rollup
        if not rollup or rollup.obstacle or self.limit is not None:
            return False
        shape = self.shapes[self.blocks.of(rollup.groups)]
        if not isinstance(shape, SelectShape) or not shape.only_groups:
            return False
        grouped = {rollup.aggregate.key}
        for rows in upstream([self._result]):
            if any(read.key in grouped for read in rows.inputs):
                if not _is_one_for_one(rows):
                    return False
                grouped.add(rows.key)
        return True

    @cached_property
    def obstacles(self) -> dict[Block, str]:
        """For each source whose changes cannot be followed, what is to blame."""
        found: dict[Block, str] = {}
        for block in below(self.blocks.of(self.rows)):
            if self.source_name(block.owner).endswith(".rejects"):
                found[block] = "it reads the rejects of a source"
            for name, read in block.inputs.items():
                try:
                    self._is_keyed(block, name)
                except NoKey as lack:
                    found = dict.fromkeys(read.sources, f"{block.place} has {lack}") | found
        return found

    def name_for(self, changed: Container[str]) -> Name:
        """Name what is done when these sources change, none of which has an obstacle."""
        groups = self.blocks.of(self.rollup.groups) if self.rollup and self.merges else None
        for block in below(self.blocks.of(self.rows)):
            is_fed = any(self.source_name(source.owner) in changed for source in block.sources)
            if is_fed and block.inputs and block is not groups and self.shapes[block].mixes_rows:
                return "keyed"
        return "keyed" if self.name == "rebuild" else self.name

    def source_name(self, rows: Relation) -> str:
        return _source_name(rows, self._sources)

    @cached_property
    def driver(self) -> Block | None:
        """The source that most likely grows: the first."""
        sources = [block for block in below(self.blocks.of(self.rows)) if block.owner.scan]
        first = self.source_name(_first_source(self._result))
        return next((block for block in sources if self.source_name(block.owner) == first), next(iter(sources), None))

    @cached_property
    def _keyed(self) -> list[Block]:
        """The blocks in which a change of the first source does more than bring its own rows."""
        found = []
        for block in below(self.blocks.of(self.rows)):
            fed = [name for name, read in block.inputs.items() if self.driver in read.sources]
            meets_itself = len(fed) > 1 and isinstance(self.shapes[block], SelectShape)
            if meets_itself or any(self._is_keyed(block, name) for name in fed):
                found.append(block)
        return found

    def _is_keyed(self, block: Block, name: str) -> bool:
        merging = self.merges and self.rollup is not None and block is self.blocks.of(self.rollup.groups)
        return self.shapes.is_keyed(block, name, merging=merging)

    def _keys_of(self, block: Block) -> str:
        shape = self.shapes[block]
        names: list[str] = []
        with suppress(NoKey):
            if not isinstance(shape, SelectShape):
                names = shape.partition
            elif shape.mixes_rows:
                names = [column.name for key in shape.partition for column in key.find_all(exp.Column)]
        shown = ", ".join(name for name in dict.fromkeys(names) if not name.startswith(HIDDEN))
        return f"{block.place} is partitioned by {shown}" if shown else f"{block.place} matches rows by key"


def _source_name(rows: Relation, sources: Mapping[str, Relation]) -> str:
    """Name the source that a relation scans, if any. With its states, a target is another relation."""
    if not rows.scan:
        return ""
    return next((name for name, own in sources.items() if own.key == rows.key), rows.label.lower())


def refuse_volatile(roots: Sequence[Relation], volatile: Container[str] = ()) -> None:
    """Refuse a plan that can give other rows in another run. `volatile` names more functions that would."""
    for rows in upstream(roots, with_checks=True):
        if rows.unrepeatable:
            cause = f"{rows.unrepeatable} can differ from run to run, so a materialized pipeline cannot use it"
            raise FlowletsError(
                cause, "name the columns in place of whole rows, or use the op that does this", rows.place
            )
        is_suspect = volatile or rows.random or rows.reads_clock or rows.streams is not None
        for node in rows.tree.walk() if is_suspect and rows.tree else ():
            called = functions.called(node)
            is_bare = isinstance(node, exp.Column) and not node.table and node.name.lower() in functions.BARE_CLOCKS
            is_clock = functions.reads_clock(node) or (
                is_bare and not any(read.find(node.name) for read in rows.inputs)
            )
            if is_clock or functions.is_random(node) or called in volatile:
                name = f"{called}()" if called else node.sql(dialect="duckdb").strip()
                cause = f"{name} differs from run to run, so a materialized pipeline cannot use it"
                raise FlowletsError(cause, "move it to the pipeline that reads the target", rows.place)


def fingerprint(roots: Sequence[Relation], sources: Mapping[str, Relation]) -> str:
    """Digest a plan's logic. It is equal for plans that do the same, whatever rows their sources hold."""
    numbers: dict[str, str] = {}
    shape: list[object] = []
    for rows in upstream(roots, with_checks=True):
        numbers[rows.name] = f"r{len(numbers)}"
        sql = _source_name(rows, sources) or RELATION_NAME.sub(
            lambda found: numbers.get(found[0], found[0]), _unsorted(rows)
        )
        shape.append((sql, rows.all_columns, rows.order, [numbers[check.offenders.name] for check in rows.checks]))
    return content_key(shape, [numbers[rows.name] for rows in roots])


def _unsorted(rows: Relation) -> str:
    """Leave out of a relation's SQL the sorts that it has only while a source's rows are stored out of order."""
    sql = rows.sql
    for read in rows.inputs:
        if order := order_clause(read.sorts()) if rows.tree and (rows.streams or rows.tree.args.get("limit")) else None:
            sql = sql.replace(f"{read.name} {to_sql(order)}", read.name)
    return sql


def _first_source(rows: Relation) -> Relation:
    """Follow first inputs down to a source. In SQL that is the FROM, wherever the CTEs stand."""
    while below := _first_input(rows):
        rows = below
    return rows


def _first_input(rows: Relation) -> Relation | None:
    node, seen = rows.tree, set()
    while rows.streams is not None and isinstance(node, exp.Expr) and id(node) not in seen:
        seen.add(id(node))
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if not (node := cte_of(table := node)):
                return stream_named(rows.streams, table.name)
        else:
            node = node.args.get("from_" if isinstance(node, exp.Select) else "this")
    return next(iter(rows.inputs), None)


def _is_one_for_one(rows: Relation) -> bool:
    query = rows.tree
    if not isinstance(query, exp.Select) or clauses_of(query) - _ONE_FOR_ONE:
        return False
    spreads = any(functions.called(node) in functions.SPREADING for node in query.walk())
    return not spreads and not query.find(exp.Subquery, exp.Unnest, exp.Explode)
