"""Turns the delta of a pipeline into the rows that its target loses and gains."""

from __future__ import annotations

from typing import NamedTuple

from flowlets.build.targets.deltas import Delta, DeltaPlanner, KeySet, cells, united
from flowlets.build.targets.inputs import MustRebuild
from flowlets.build.targets.plan import TargetPlan
from flowlets.connectors.store import changes, parts
from flowlets.connectors.store.history import PARTNER, equal_pairs
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.parts import ROW
from flowlets.connectors.store.table import Writer
from flowlets.ir import trees
from flowlets.ir.relation import Relation
from flowlets.ir.statement import select_all
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, ORDINAL, Column, Query
from flowlets.plan.incremental.blocks import Block, derived
from flowlets.plan.incremental.rollup import Rollup

_Held = tuple[Relation, int]  # rows in a temp table, and how many

_NEW = f"{HIDDEN}new"
_IS_NEW = quote_name(_NEW)
_DOUBTFUL = quote_name(f"{HIDDEN}doubtful")


class Applied(NamedTuple):
    manifest: Manifest
    rows_added: int
    rows_removed: int


class DeltaWriter:
    """Writes one update of a target, for the caller to commit."""

    def __init__(self, writer: Writer, plan: TargetPlan, planner: DeltaPlanner) -> None:
        self._writer, self._plan, self._planner = writer, plan, planner
        self._columns = plan.stored_columns
        self._live = parts.live_rows(writer.folder, writer.manifest, self._columns)

    def merge_groups(self, rollup: Rollup) -> None:
        """Find the new rows of the touched groups from their stored states, and tell the planner."""
        planner, blocks = self._planner, self._plan.strategy.blocks
        block = blocks.of(rollup.groups)
        delta = planner.joined_delta(block)
        keys = [trees.column(key.name) for key in rollup.keys]
        sides = planner.hold_both(delta.added, delta.removed()) if delta else []
        touched = planner.key_set(keys or [trees.number(1)], [(rows, keys or [trees.number(1)]) for rows in sides])
        if touched and not keys:
            touched = touched._replace(keys={})
        if not touched:
            planner.known[block] = planner.known[blocks.of(rollup.aggregate)] = None
            return
        stored = self._with_keys(touched)[0]
        merged = planner.hold(_merged(rollup, block, stored, *sides))[0]
        sure, doubtful = (
            block.rows(f"SELECT * EXCLUDE ({_DOUBTFUL}) FROM {merged.name} WHERE {test} {_DOUBTFUL}", [merged])
            for test in ("NOT", "")
        )
        added: Relation | None = sure
        if sides[1] and planner.count(doubtful):
            again = planner.key_set(keys, [(doubtful, keys)]) if keys else None
            if not again:
                raise MustRebuild("the aggregate's only group must be computed again")
            added = united([sure, planner.rows(block, again, ordered=True)])
        assert added
        old = touched if keys else None
        planner.known[block] = Delta(added, lambda: planner.rows(block, old, old=True), touched)
        plain = blocks.of(rollup.aggregate)

        def narrowed(rows: Relation) -> Relation:
            return plain.rows(f"SELECT {cells(plain.all_columns)} FROM {rows.name}", [rows])

        planner.known[plain] = Delta(narrowed(added), lambda: narrowed(planner.rows(block, old, old=True)))

    def apply(self, delta: Delta | None, manifest: Manifest) -> Applied:
        """Write what the delta of the pipeline's result means for the target."""
        if not delta:
            return Applied(manifest, 0, 0)
        touched = delta.touched if delta.touched and self._can_find(delta.touched) else None
        removed = None if touched else delta.removed()
        if removed:
            self._planner.refuse_most_of(manifest.rows, removed)
        limit = self._plan.strategy.limit
        if not (touched or removed) and limit is None:
            return self._append(delta.added, manifest)
        is_full = limit is not None and manifest.rows >= limit
        added = self._as_stored(delta.added, up_to_last=is_full)
        if touched:
            gone = self._with_keys(touched)
        else:
            added, lost = self._without_pairs(added, self._as_stored(removed, up_to_last=is_full))
            gone = self._with_values(lost)
        added, gone = self._without_pairs(added, gone)
        if limit is not None:
            size = manifest.rows + added[1] - gone[1]
            if is_full and size < limit:
                raise MustRebuild(f"a row left the first {limit:,}, and the next one is not stored")
            added, gone = self._first(limit, added, gone) if size > limit else (added, gone)
        if not (added[1] or gone[1]):
            return Applied(manifest, 0, 0)
        new_rows = Query(f"SELECT {cells(self._columns)} FROM ({added[0].sql}) ORDER BY {ROW}", self._columns)
        changed = changes.with_changes(
            self._writer,
            self._planner.run.cursor,
            manifest,
            self._columns,
            added=new_rows if added[1] else None,
            removed=gone[0].sql if gone[1] else None,
        )
        return Applied(changed, added[1], gone[1])

    def _append(self, rows: Relation | None, manifest: Manifest) -> Applied:
        if not rows:
            return Applied(manifest, 0, 0)
        query = self._planner.with_values(select_all(self._in_order(rows)))._replace(columns=self._columns)
        changed = changes.with_changes(self._writer, self._planner.run.cursor, manifest, self._columns, added=query)
        return Applied(changed, changed.rows - manifest.rows, 0)

    def _in_order(self, rows: Relation) -> Relation:
        """Sort new rows, as long as the target may stay in order for its readers."""
        sorts = self._writer.manifest.is_sorted and self._plan.place and not rows.in_order
        order = f" ORDER BY {cells(self._plan.place)}" if sorts else ""
        return derived(f"SELECT {cells(rows.columns)} FROM {rows.name}{order}", rows.columns, [rows])

    def _first(self, limit: int, added: _Held, gone: _Held) -> tuple[_Held, _Held]:
        """Change the two sides, so that only the first rows are left."""
        kept = f"SELECT *, false AS {_IS_NEW} FROM ({self._live}) ANTI JOIN ({gone[0].sql}) USING ({ROW})"
        order = cells([*self._plan.place, Column(_NEW, "BOOLEAN"), Column(ORDINAL, "BIGINT")])
        sql = f"FROM ({kept} UNION ALL SELECT *, true FROM ({added[0].sql})) ORDER BY {order} OFFSET {limit}"
        rest = self._planner.hold(derived(sql, ()))[0].sql
        sides = (
            f"FROM ({added[0].sql}) ANTI JOIN (FROM ({rest}) WHERE {_IS_NEW}) USING ({ROW})",
            f"{gone[0].sql} UNION ALL SELECT * EXCLUDE ({_IS_NEW}) FROM ({rest}) WHERE NOT {_IS_NEW}",
        )
        first, second = (self._planner.hold(derived(side, self._columns)) for side in sides)
        return first, second

    def _can_find(self, touched: KeySet) -> bool:
        """Tell whether the target holds the keys just as the pipeline gives them."""
        given = {column.name.lower(): column.type for column in self._plan.strategy.rows.columns}
        stored = {column.name.lower(): column.type for column in self._columns}
        return all(given[key.name.lower()] == stored[key.name.lower()] for key in touched.keys.values())

    def _as_stored(self, rows: Relation | None, *, up_to_last: bool) -> _Held:
        """Hold rows in the target's columns and types, and number them. `up_to_last` drops those past its last row."""
        if not rows:
            return derived(parts.select(self._writer.folder, (), self._columns), self._columns), 0
        rows, place = self._in_order(rows), parts.packed(self._plan.place)
        values = ", ".join(f"{parts.unchanged(column)} AS {quote_name(column.name)}" for column in self._columns)
        sql = f"SELECT {values}, row_number() OVER () AS {ROW} FROM {rows.name} AS given"
        if up_to_last and self._plan.place:
            sql = f"FROM ({sql}) WHERE {place} <= (SELECT {place} FROM ({self._live}) ORDER BY 1 DESC LIMIT 1)"
        return self._planner.hold(derived(sql, self._columns, [rows]))

    def _with_keys(self, touched: KeySet) -> _Held:
        names, table = [key.name for key in touched.keys.values()], touched.table
        keys = f"SELECT {', '.join(map(quote_name, touched.keys)) or 1} FROM {table.name}"
        sql = changes.rows_with_keys(self._writer, self._columns, [name.lower() for name in names], keys)
        return self._planner.hold(derived(sql, self._columns, [table]))

    def _with_values(self, lost: _Held) -> _Held:
        """Find a stored row for each of these."""
        if not lost[1]:
            return lost
        pairs = equal_pairs(self._live, lost[0].sql, self._columns, with_columns=True)
        found = self._planner.hold(derived(f"SELECT * EXCLUDE ({PARTNER}) FROM ({pairs})", self._columns))
        if found[1] != lost[1]:
            raise MustRebuild("a removed row's floats differ from the stored ones in their last digits")
        return found

    def _without_pairs(self, *sides: _Held) -> list[_Held]:
        """Drop each row that is on both sides."""
        if not all(size for _, size in sides):
            return list(sides)
        pairs, paired = self._planner.hold(derived(equal_pairs(sides[0][0].sql, sides[1][0].sql, self._columns), ()))
        if not paired:
            return list(sides)
        return [
            (
                derived(
                    f"SELECT * FROM ({rows.sql}) WHERE {ROW} NOT IN (SELECT {own} FROM ({pairs.sql}))", rows.columns
                ),
                size - paired,
            )
            for (rows, size), own in zip(sides, (ROW, PARTNER), strict=True)
        ]


def _merged(
    rollup: Rollup, block: Block, stored: Relation, added: Relation | None, removed: Relation | None
) -> Relation:
    """Combine the states of each touched group. A group is doubtful if its states cannot tell what is left of it."""
    keys = [quote_name(key.name) for key in rollup.keys]
    states = {quote_name(name): undo for name, undo in rollup.undo.items()}
    lost = [f"{name} AS {_lost(name)}" for name in states] if removed else []
    undone = [f"-{name} AS {name}" for name, undo in states.items() if undo == "sum"]
    selects = [f"SELECT {', '.join([*keys, *states])} FROM {rows.name}" for rows in (stored, added) if rows]
    selects += [f"SELECT {', '.join([*keys, *undone, *lost])} FROM {removed.name}"] if removed else []
    both = " UNION ALL BY NAME ".join(selects)
    doubts = []
    for name, undo in states.items() if removed else ():
        if undo in ("min", "max"):
            doubts.append(f"{undo}({_lost(name)}) {'<=' if undo == 'min' else '>='} {undo}({name})")
        elif undo != "sum":
            doubts.append(f"count({_lost(name)}) > 0")
    values = {key.name: quote_name(key.name) for key in rollup.keys} | dict(rollup.combined)
    columns = ", ".join(
        f"CAST({values.get(name, 'NULL')} AS {type_name}) AS {quote_name(name)}"
        for name, type_name in block.all_columns
    )
    grouping = f" GROUP BY {', '.join(keys)} HAVING sum({quote_name(rollup.size)}) > 0" if keys else ""
    sql = f"SELECT {columns}, coalesce({' OR '.join(doubts) or 'false'}, false) AS {_DOUBTFUL} FROM ({both}){grouping}"
    return derived(sql, (), [rows for rows in (stored, added, removed) if rows])


def _lost(state: str) -> str:
    return f'{state[:-1]}:lost"'
