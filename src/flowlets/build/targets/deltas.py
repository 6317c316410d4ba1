"""Computes the rows that a plan gains and loses, from those that its sources gained and lost.

There is one rule for every block. Where each input row just brings its own rows, the block is run on the changed rows.
Otherwise the keys that the change touches are found, and the block is run on their rows, as they are and as they were.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from flowlets.build.targets.inputs import MustRebuild, Versions
from flowlets.connectors.store.parts import ROW, with_key_as_ordinal
from flowlets.engines.duckdb.run import Run
from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.relation import Relation
from flowlets.ir.scope import VALUE_NAME
from flowlets.ir.statement import count_rows, select_all
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column, Query
from flowlets.plan.incremental.blocks import Block, below, derived
from flowlets.plan.incremental.selects import Keyed, NoKey, SelectShape, key_columns
from flowlets.plan.incremental.shapes import OtherShape, Shapes

_ALWAYS_CHEAP = 100_000  # rows; to compute so many again is never worse than a rebuild by much
_SAMPLE = 100_000
_MOST_ASKED = 48  # different sets of keys for one block. Each is a scan, and they can double from step to step.
_IS_ADDED = quote_name(f"{HIDDEN}added")

_tables = count()


class KeySet(NamedTuple):
    """The rows in which each of `keys` has the value of its column in one row of `table`. NULL matches NULL."""

    keys: Mapping[str, Tree]  # by the column of `table`
    table: Relation

    def mapped(self, change: Callable[[Tree], Tree | None]) -> KeySet | None:
        """Write each key anew. Those that cannot be written are left out, which lets more rows in."""
        keys = {name: changed for name, key in self.keys.items() if (changed := change(key))}
        return KeySet(keys, self.table) if keys else None

    def condition(self) -> Tree:
        same = [
            exp.NullSafeEQ(this=trees.column(name, "touched"), expression=_tried(key))
            for name, key in self.keys.items()
        ]
        table = exp.From(this=trees.table(self.table.name, "touched"))
        return exp.Exists(
            this=exp.Select(expressions=[trees.number(1)], from_=table, where=exp.Where(this=trees.all_of(same)))
        )


class Delta(NamedTuple):
    """New rows = old rows + `added` - `removed`. A row may be in both."""

    added: Relation | None
    removed: Callable[[], Relation | None]  # made on demand, since `touched` often does instead
    touched: KeySet | None = None  # if known, over plain columns: `removed` is all the old rows that have these keys


class DeltaPlanner:
    """Finds the deltas of blocks. They are relations yet to be run; only the touched keys are computed here."""

    def __init__(self, run: Run, shapes: Shapes, versions: Mapping[Block, Versions], values: Mapping[str, str | None]):
        self.run, self._shapes, self._versions, self._values = run, shapes, versions, values
        self._changed = {source for source, own in versions.items() if own.changes.added or own.changes.removed}
        self._most_rows = max(_ALWAYS_CHEAP, sum(own.rows for own in versions.values()) // 2)
        self.known: dict[Block, Delta | None] = {}
        self._held: dict[str, tuple[Relation, int]] = {}
        self._rows: dict[object, Relation] = {}
        self._asked: Counter[Block] = Counter()
        self._costly: dict[Block, bool] = {}
        self._affordable: set[str] = set()
        self._lost_much = any(4 * own.changes.rows_removed > own.rows for own in versions.values())
        if sum(own.changes.rows_removed for own in versions.values()) > self._most_rows:
            raise MustRebuild("most rows changed")

    def refuse_most_of(self, total: int, removed: Relation) -> None:
        """Give up if a target loses over half of its rows, as it can by a few rows of a small lookup."""
        if self._lost_much and total > 2 * _ALWAYS_CHEAP and 2 * self.count(removed) > total:
            raise MustRebuild("most rows changed")

    def delta(self, top: Block) -> Delta | None:
        """Find a block's delta. None if its rows stay as they are."""
        for block in below(top, self.known):  # in a loop, since a plan can be hundreds of blocks deep
            try:
                self.known[block] = self._delta(block) if self._changed & block.sources else None
            except NoKey as lack:
                changed = [delta for read in block.inputs.values() if (delta := self.known[read])]
                if any(rows and self.count(rows) for delta in changed for rows in (delta.added, delta.removed())):
                    raise MustRebuild(f"{block.place} has {lack}") from None
                self.known[block] = None  # the change was filtered out on its way
        return self.known[top]

    def joined_delta(self, block: Block) -> Delta | None:
        """Run a SELECT on what its joins gain and lose. Each changed input counts once, with those before it as new."""
        shape = self._shapes[block]
        assert isinstance(shape, SelectShape)
        changed = {name: delta for name, read in block.inputs.items() if (delta := self.delta(read))}
        terms = [
            self._term(block, shape, name, delta, list(changed)[at + 1 :])
            for at, (name, delta) in enumerate(changed.items())
        ]
        found = [term for term in terms if term]
        if len(changed) == 1 or not found:
            return next(iter(found), None)
        return Delta(united(term.added for term in found), cache(lambda: united(term.removed() for term in found)))

    def rows(self, block: Block, only: KeySet | None = None, *, old: bool = False, ordered: bool = False) -> Relation:
        """Give a block's rows as they are or as they were: all, or those with some keys."""
        old = old and bool(self._changed & block.sources)
        keys = only and (only.table.key, *((name, to_sql(key.copy())) for name, key in only.keys.items()))
        if (asked := (block, keys, old, ordered)) not in self._rows:
            self._asked[block] += 1
            if self._asked[block] > _MOST_ASKED:
                raise MustRebuild("its steps group by too many different keys")
            self._rows[asked] = self._rows_with(block, only, old=old, ordered=ordered)
        return self._rows[asked]

    def hold(self, rows: Relation) -> tuple[Relation, int]:
        """Compute a relation into a temp table. Also returns the number of its rows."""
        if rows.key not in self._held:
            table, query = f"delta_{next(_tables)}", self.with_values(select_all(rows))
            ((size,),) = self.run.fetch(query._replace(sql=f"CREATE TEMP TABLE {table} AS {query.sql}"))
            self._held[rows.key] = derived(f"SELECT * FROM {table}", rows.columns, order=rows.order), size
        return self._held[rows.key]

    def hold_both(self, added: Relation | None, removed: Relation | None) -> list[Relation | None]:
        """Compute the two sides of a delta in one statement, so that what they share is read once."""
        if not added or not removed:
            return [rows and self.hold(rows)[0] for rows in (added, removed)]
        sql = f"SELECT *, true AS {_IS_ADDED} FROM {added.name} UNION ALL SELECT *, false FROM {removed.name}"
        both = self.hold(derived(sql, (), [added, removed]))[0]
        sides = (f"SELECT * EXCLUDE ({_IS_ADDED}) FROM {both.name} WHERE {test} {_IS_ADDED}" for test in ("", "NOT"))
        return [derived(side, added.columns, [both], order=added.order) for side in sides]

    def count(self, rows: Relation) -> int:
        return int(self.run.fetch(self.with_values(count_rows(rows)))[0][0])

    def with_values(self, query: Query) -> Query:
        """Give a query the bound values that it names. A key takes its own along from block to block."""
        return query._replace(
            values={name: self._values[name] for name in VALUE_NAME.findall(query.sql) if name in self._values}
        )

    def key_set(self, keys: Sequence[Tree], parts: Iterable[tuple[Relation | None, Sequence[Tree]]]) -> KeySet | None:
        """Collect the values of some expressions in some rows, as those of `keys`. None if there are no rows."""
        columns, given = key_columns(len(keys)), [(rows, values) for rows, values in parts if rows]
        if not given:
            return None
        selects = [
            f"SELECT {', '.join(to_sql(_tried(value)) for value in values)} FROM {rows.name}" for rows, values in given
        ]
        names = ", ".join(quote_name(column.name) for column in columns)
        sql = f"SELECT DISTINCT * FROM ({' UNION ALL '.join(selects)}) AS touched({names})"
        table, size = self.hold(derived(sql, columns, [rows for rows, _ in given]))
        return KeySet({column.name: key for column, key in zip(columns, keys, strict=True)}, table) if size else None

    def _delta(self, block: Block) -> Delta | None:
        if block.owner.scan:
            own = self._versions[block]
            added, removed = (
                block.rows(with_key_as_ordinal(sql, own.key), in_order=own.in_order) if sql else None
                for sql in own.changes[:2]
            )
            return Delta(added, lambda: removed)
        changed = {name: delta for name, read in block.inputs.items() if (delta := self.delta(read))}
        if not changed:
            return None
        shape = self._shapes[block]
        if isinstance(shape, OtherShape):
            return self._other_delta(block, shape, changed)
        if not shape.mixes_rows:
            return self.joined_delta(block)
        for name in changed:
            self._shapes.is_keyed(block, name)
        touched = self._known_keys(shape, changed) or self._touched(shape.groups)
        return touched and self._keyed(block, shape, touched, (), block.inputs)

    def _other_delta(self, block: Block, shape: OtherShape, changed: Mapping[str, Delta]) -> Delta | None:
        if not shape.mixes_rows:

            def over(given: Mapping[str, Relation | None]) -> Relation | None:
                inputs = {name: given.get(name) or read.no_rows() for name, read in block.inputs.items()}
                return block.over(inputs, ordered=True) if any(given.values()) else None

            added = over({name: delta.added for name, delta in changed.items()})
            return Delta(added, cache(lambda: over({name: delta.removed() for name, delta in changed.items()})))
        parts = [
            (rows, [key for column in shape.partition if (key := shape.on_input(name, column))])
            for name, delta in changed.items()
            for rows in (delta.added, delta.removed())
        ]
        touched = self.key_set([trees.column(name) for name in shape.partition], parts)
        if not touched:
            return None
        return Delta(
            self.rows(block, touched, ordered=True), cache(lambda: self.rows(block, touched, old=True)), touched
        )

    def _term(self, block: Block, shape: SelectShape, name: str, delta: Delta, old: Sequence[str]) -> Delta | None:
        """Find what the change of one input does to a SELECT, while the inputs in `old` are still as they were."""
        keyed = shape.effect(name)
        if keyed:
            touched = self._touched(keyed)
            return touched and self._keyed(block, shape, touched, old, [name, *old])

        def over(rows: Relation | None, *, ordered: bool) -> Relation | None:
            return rows and self._select(block, shape, None, old, {name: rows}, ordered=ordered)

        def passed_on(key: Tree) -> Tree | None:
            output = shape.output_of(name, key.name)
            return trees.column(output) if output else None

        touched = _if_whole(delta.touched, passed_on)
        return Delta(over(delta.added, ordered=True), cache(lambda: over(delta.removed(), ordered=False)), touched)

    def _keyed(
        self, block: Block, shape: SelectShape, touched: KeySet, still_old: Container[str], old: Container[str]
    ) -> Delta:
        def as_output(key: Tree) -> Tree | None:
            output = shape.output_named(key)
            return trees.column(output) if output else None

        added = self._select(block, shape, touched, still_old, {}, ordered=True)
        removed = cache(lambda: self._select(block, shape, touched, old, {}, ordered=False))
        return Delta(added, removed, _if_whole(touched, as_output))

    def _touched(self, keyed: Keyed) -> KeySet | None:
        """Collect the keys that the change touches."""
        changed = self.delta(keyed.probe)
        values = [trees.column(column.name) for column in keyed.probe.columns]
        touched = changed and self.key_set(keyed.keys, [(changed.added, values), (changed.removed(), values)])
        if touched and keyed.sees_nulls:
            table = touched.table
            if self.count(derived(f"FROM {table.name} WHERE {to_sql(values[0])} IS NULL", (), [table])):
                raise MustRebuild("a NULL changed in the list of an IN")
            return touched._replace(table=derived(f"FROM {table.name} UNION ALL SELECT NULL", table.columns, [table]))
        return touched

    def _known_keys(self, shape: SelectShape, changed: Mapping[str, Delta]) -> KeySet | None:
        """Use the keys that the block below found, if this one keeps them apart too."""
        (name, delta), *others = changed.items()
        if others or not shape.is_additive(name):
            return None
        own = {
            found[1].name.lower(): key
            for key in shape.partition
            if (found := shape.on_input(key)) and found[0] == name and isinstance(found[1], exp.Column)
        }
        return _if_whole(delta.touched, lambda key: own.get(key.name.lower()))

    def _rows_with(self, block: Block, only: KeySet | None, *, old: bool, ordered: bool) -> Relation:
        if block.owner.scan:
            return self._source_rows(block, only, old=old)
        shape = self._shapes[block]
        if isinstance(shape, OtherShape):
            inputs = {
                name: self.rows(read, _through(shape, name, only), old=old, ordered=block.needs_order(ordered=ordered))
                for name, read in block.inputs.items()
            }
            return _filtered(block, block.over(inputs, ordered=ordered), only)
        inner = only and only.mapped(lambda key: shape.below_outputs(key, of_partition=shape.mixes_rows))
        is_exact = only is None or (inner is not None and len(inner.keys) == len(only.keys))
        if only and not inner and shape.mixes_rows:
            inner = self._partitions_with(block, shape, only, old=old)
        rows = self._select(block, shape, inner, block.inputs if old else (), {}, ordered=ordered)
        return rows if is_exact else _filtered(block, rows, only)

    def _partitions_with(self, block: Block, shape: SelectShape, only: KeySet, *, old: bool) -> KeySet | None:
        """Find the partitions that can give a row with some other keys: those that have such a row themselves."""
        joined = only.mapped(lambda key: shape.below_outputs(key, of_partition=False))
        try:
            probe = shape.groups.probe
        except NoKey:
            return None
        probe_shape = self._shapes[probe]
        if not joined or not isinstance(probe_shape, SelectShape):
            return None
        rows = self._select(probe, probe_shape, joined, probe.inputs if old else (), {}, ordered=False)
        values = [trees.column(column.name) for column in probe.columns]
        return self.key_set(shape.partition, [(rows, values)])

    def _select(
        self,
        block: Block,
        shape: SelectShape,
        only: KeySet | None,
        old: Container[str],
        given: Mapping[str, Relation],
        *,
        ordered: bool,
    ) -> Relation:
        """Run a SELECT on the joined rows that have some keys. Its inputs are read only as far as that needs."""
        inputs, is_exact, needs_order = dict(given), only is None, block.needs_order(ordered=ordered)
        for name, read in block.inputs.items():
            pushed = only.mapped(lambda key: shape.key_of(name, key)) if only else None  # noqa: B023
            if only and pushed:
                inputs[name] = self.rows(read, pushed, old=name in old, ordered=needs_order)
                is_exact = is_exact or len(pushed.keys) == len(only.keys)
        while any(self._is_costly(read) for name, read in block.inputs.items() if name not in inputs):
            links = [link for link in shape.links if link.other in inputs and link.name not in inputs]
            if not links:
                break
            links = [link for link in links if (link.name, link.other) == (links[0].name, links[0].other)]
            name, other = links[0].name, links[0].other
            inputs[other] = self.hold(inputs[other])[0]
            matched = self.key_set([link.key for link in links], [(inputs[other], [link.other_key for link in links])])
            read = block.inputs[name]
            inputs[name] = self.rows(read, matched, old=name in old, ordered=needs_order) if matched else read.no_rows()
        for name, read in block.inputs.items():
            inputs[name] = inputs.get(name) or self.rows(read, old=name in old, ordered=needs_order)
        if is_exact or not only:
            return block.over(inputs, ordered=ordered)
        return block.over(inputs, ordered=ordered, where=only.condition(), also=[only.table])

    def _is_costly(self, top: Block) -> bool:
        """Tell whether all of a block's rows cost more than a scan, which the engine's joins narrow by themselves."""
        for block in below(top, self._costly):
            is_costly = bool(block.inputs) and self._shapes[block].mixes_rows
            self._costly[block] = is_costly or any(self._costly[read] for read in block.inputs.values())
        return self._costly[top]

    def _source_rows(self, block: Block, only: KeySet | None, *, old: bool) -> Relation:
        own = self._versions[block]
        rows = block.rows(own.old() if old else own.new())
        if only and own.rows > self._most_rows:
            self._refuse_most(block, rows, only, own.rows)
        rows = _filtered(block, rows, only)
        if old and own.since is not None:  # from the same scan as the new rows, if one statement needs both
            kept = block.rows(f"SELECT * FROM {rows.name} WHERE {ROW} < {own.since}", [rows])
            rows = united([kept, _filtered(block, block.rows(own.gone), only) if own.gone else None]) or kept
        return block.rows(with_key_as_ordinal(f"SELECT * FROM {rows.name}", own.key), [rows])

    def _refuse_most(self, block: Block, rows: Relation, only: KeySet, total: int) -> None:
        """The first rows mostly show that few have the keys. If they do not, all are counted."""
        if only.table.key in self._affordable:
            return
        first = block.rows(f"SELECT * FROM {rows.name} LIMIT {_SAMPLE}", [rows])
        estimate = self.count(_filtered(block, first, only)) * total / _SAMPLE
        if estimate > self._most_rows / 2 and self.count(_filtered(block, rows, only)) > self._most_rows:
            raise MustRebuild("the change touches the keys of most rows")
        self._affordable.add(only.table.key)


def united(parts: Iterable[Relation | None]) -> Relation | None:
    given = [rows for rows in parts if rows]
    if len(given) < 2:
        return next(iter(given), None)
    sql = " UNION ALL ".join(f"SELECT * FROM {rows.name}" for rows in given)
    return derived(sql, given[0].columns, given, order=given[0].order)


def cells(columns: Iterable[Column]) -> str:
    return ", ".join(quote_name(column.name) for column in columns)


def _filtered(block: Block, rows: Relation, only: KeySet | None) -> Relation:
    if not only:
        return rows
    same = " AND ".join(
        f"touched.{quote_name(name)} IS NOT DISTINCT FROM {to_sql(_tried(key))}" for name, key in only.keys.items()
    )
    return block.rows(f"SELECT * FROM {rows.name} SEMI JOIN {only.table.name} AS touched ON {same}", [rows, only.table])


def _through(shape: OtherShape, name: str, only: KeySet | None) -> KeySet | None:
    def on_input(key: Tree) -> Tree | None:
        holder = exp.Paren(this=key.copy())
        for column in list(holder.find_all(exp.Column)):
            if not (value := shape.on_input(name, column.name)):
                return None
            column.replace(value)
        return holder.unnest()

    return only and only.mapped(on_input)


def _if_whole(touched: KeySet | None, change: Callable[[Tree], Tree | None]) -> KeySet | None:
    """Write every key anew, or give up."""
    if not touched or not touched.keys:
        return touched
    mapped = touched.mapped(change)
    return mapped if mapped and len(mapped.keys) == len(touched.keys) else None


def _tried(key: Tree) -> Tree:
    """A key may now meet rows that a filter kept from it. TRY() takes no error(), but a failure only rebuilds."""
    if isinstance(key, exp.Column) or any(functions.called(node) == "error" for node in key.walk()):
        return trees.wrapped(key.copy())
    return trees.call("TRY", key.copy())
