"""Asks the engine about relations. It makes every check, and keeps what is costly for the next preview."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlglot import exp

from flowlets.engines.duckdb.engine import Cursor, Engine
from flowlets.engines.duckdb.run import Run
from flowlets.ir import functions
from flowlets.ir.dialect import to_sql
from flowlets.ir.lineage import unchanged
from flowlets.ir.relation import Relation, order_clause, upstream
from flowlets.ir.statement import select_all, statement
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.tables import Column, Query
from flowlets.preview.cache import Cache, CachedTable
from flowlets.preview.single_flight import SingleFlight

Cells = list[tuple[str | None, ...]]

_LONGEST_CHAIN = 24  # of row-wise relations with no table between them: each statement plans them all again
_NEAR = 4_000  # rows; a page further from either end is read from a sorted copy


class PreviewReader:
    """One thread's way to the cache. `clock` sets apart the rows that depend on when they were computed."""

    def __init__(
        self, engine: Engine, cache: Cache, single_flight: SingleFlight, cursor: Cursor, job: Job, clock: str
    ) -> None:
        self.job, self.clock = job, clock
        self._engine, self._cache, self._single_flight, self._cursor = engine, cache, single_flight, cursor

    def key(self, relation: Relation) -> str:
        return f"{relation.key}@{self.clock}" if relation.reads_clock else relation.key

    def is_kept(self, relation: Relation) -> bool:
        return self._cache.table(self.key(relation)) is not None

    def known_count(self, relation: Relation) -> int | None:
        if relation.scan and relation.scan.rows is not None:
            return relation.scan.rows
        count: int | None = self._cache.answers.get(("count", self.key(relation)))
        return count

    def known(self, topic: str, relation: Relation) -> Any:
        return self._cache.answers.get((topic, self.key(relation)))

    def remember(self, topic: str, relation: Relation, answer: object) -> None:
        self._cache.answers.put((topic, self.key(relation)), answer)

    def count(self, relation: Relation) -> int:
        if self.known_count(relation) is None:
            self.prepare(relation)
        if (count := self.known_count(relation)) is None:
            count = int(self.ask(f"SELECT count(*) FROM {relation.name}", [relation])[0][0])
            self.remember("count", relation, count)
        return count

    def ask(
        self, select: str, reads: Sequence[Relation], values: Mapping[str, str | None] | None = None
    ) -> list[tuple[Any, ...]]:
        """The rows of `select`, which names `reads`. Of `values`, it may use any."""
        for relation in reads:
            self.prepare(relation)
        with self._running(reads) as run, run.explaining(reads[0]):
            query = statement(select, reads, held=run.held)
            used = {name: value for name, value in (values or {}).items() if f"${name}" in select}
            return run.fetch(query._replace(values={**query.values, **used}))

    def was_shown(self, relation: Relation) -> bool:
        """Whether its count and its first page are at hand."""
        return self.known_count(relation) is not None and self._cache.first_pages.get(self.key(relation)) is not None

    def first_page(self, relation: Relation, rows: range, columns: Sequence[Column]) -> Cells:
        if (cells := self._cache.first_pages.get(self.key(relation))) is None:
            self._cache.first_pages.put(self.key(relation), cells := self.page(relation, rows, columns) if rows else [])
        return list(cells)

    def compute(self, relation: Relation) -> None:
        """Compute every cell: a count and a page do not meet a value on which an expression fails further down."""
        base = relation
        while base.inputs and not self.is_kept(base):
            base = base.inputs[0]
        untouched = unchanged(relation, base).values()
        cells = [quote_name(column.name) for column in relation.columns if column.name not in untouched]
        if cells and not self.known("computes", relation):
            self.ask(f"SELECT max(hash({', '.join(cells)})) FROM {relation.name}", [relation])
            self.remember("computes", relation, True)

    def page(self, relation: Relation, rows: range, columns: Sequence[Column]) -> Cells:
        """Fetch those cells as text."""
        cells = ", ".join(f"CAST({quote_name(column.name)} AS VARCHAR)" for column in columns)
        is_deep = rows.start >= _NEAR and not relation.scan
        from_end = self.count(relation) - rows.stop if is_deep else 0
        if is_deep and from_end >= _NEAR:
            self._keep(relation, f"{self.key(relation)} in order", in_order=True)
        with self._cache.lease([relation], lambda relation: f"{self.key(relation)} in order") as tables:
            if table := tables.get(relation.key):
                within = f"rowid >= {rows.start} AND rowid < {rows.stop}"
                return Run(self._cursor, self.job).fetch(Query(f"SELECT {cells} FROM {table.name} WHERE {within}", ()))
        part = f"SELECT * FROM {relation.name} {_order_by(relation)} LIMIT {len(rows)} OFFSET {rows.start}"
        if is_deep and from_end < _NEAR and (backwards := order_clause([sort.reversed() for sort in relation.sorts()])):
            part = f"SELECT * FROM {relation.name} {to_sql(backwards)} LIMIT {len(rows)} OFFSET {from_end}"
        again = order_clause(relation.sorts())  # the engine may fetch a few sorted rows by a join
        return self.ask(f"SELECT {cells} FROM ({part}) {to_sql(again) if again else ''}", [relation])

    @contextmanager
    def reading(self, relation: Relation) -> Iterator[Run]:
        """A run that holds what is kept of `relation`, whose checks have passed."""
        self.prepare(relation)
        with self._running([relation]) as run, run.explaining(relation):
            yield run

    def prepare(self, relation: Relation) -> None:
        """Check all that `relation` reads, and keep what should not be computed twice."""
        depth: dict[str, int] = {}
        for node in list(upstream([relation], stop=self.is_kept)):
            if self.is_kept(node):
                continue
            if node.checks and not self.known("passed", node):
                with self._running([check.offenders for check in node.checks]) as run:
                    run.check(node)
                self.remember("passed", node, True)
            depth[node.key] = 1 + max((depth.get(other.key, 0) for other in node.inputs), default=0)
            # What reads the clock stays in one statement, in which now() is one moment.
            if not node.reads_clock and (_is_costly(node) or depth[node.key] > _LONGEST_CHAIN):
                self._keep(node, node.key)
                depth[node.key] = 0

    def keep(self, relation: Relation) -> None:
        self.prepare(relation)
        self._keep(relation, self.key(relation))

    def _keep(self, relation: Relation, key: str, *, in_order: bool = False) -> None:
        def make(job: Job) -> None:
            if self._cache.table(key):
                return
            name = self._cache.new_name()
            with self._engine.cursor(job) as cursor, self._running([relation], Run(cursor, job)) as run:
                query = select_all(relation, run.held)
                sql = f"CREATE TABLE {name} AS {query.sql} {_order_by(relation) if in_order else ''}"
                with run.explaining(relation):
                    [(rows,)] = run.fetch(query._replace(sql=sql))
            self.remember("count", relation, rows)
            if dropped := self._cache.keep(key, CachedTable(name, rows * len(relation.all_columns))):
                with self._engine.cursor(Job()) as cursor:  # no cancel may leave a table behind
                    cursor.execute("; ".join(f"DROP TABLE {table}" for table in dropped))

        if not self._cache.table(key):
            self._single_flight.run(key, self.job, make)

    @contextmanager
    def _running(self, relations: Sequence[Relation], run: Run | None = None) -> Iterator[Run]:
        run = run or Run(self._cursor, self.job)
        with self._cache.lease(relations, self.key) as tables:
            run.held = {key: table.name for key, table in tables.items()}
            yield run


def _is_costly(relation: Relation) -> bool:
    if relation.scan:
        return False
    draws_lots = relation.random and relation.tree and any(map(functions.is_random, relation.tree.find_all(exp.Func)))
    return not relation.row_wise or len(relation.inputs) > 1 or bool(draws_lots)


def _order_by(relation: Relation) -> str:
    order = None if relation.in_order else order_clause(relation.sorts())
    return to_sql(order) if order else ""
