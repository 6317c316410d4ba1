"""Runs relations on one cursor, with one clock: every check is made, and shared work is done once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from flowlets.engines.duckdb.engine import Cursor, EngineError, translating
from flowlets.ir.relation import Relation, upstream
from flowlets.ir.statement import count_rows, select_all, select_rows, statement
from flowlets.model.display import counted
from flowlets.model.errors import AssertFailed, error_context
from flowlets.model.events import RowsWarned
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.tables import Query

_LONGEST_CHAIN = 120  # the optimizer's time grows faster than a statement's depth
_MOST_REDONE = 8
_DATA_ERRORS = ("Conversion", "Invalid Input", "Out of Range")


class Run:
    """One run of relations on a cursor, with the tables that it has held and the checks that have passed."""

    def __init__(self, cursor: Cursor, job: Job) -> None:
        self.cursor, self.job = cursor, job
        self.held: dict[str, str] = {}  # may be given tables made elsewhere, whose checks have passed
        self._checked: set[str] = set()
        self._in_transaction = False

    def prepare(
        self, roots: Sequence[Relation], counted: Sequence[Relation] = (), checked: Sequence[Relation] = ()
    ) -> None:
        """Make every check, and hold what several will read.

        `roots` will be read, `counted` will be counted, and `checked` is only there for its checks.
        """
        everything = _not_held([*roots, *counted, *checked], self.held, with_checks=True)
        if not self._in_transaction and any(relation.reads_clock for relation in everything):
            self.cursor.begin()  # now() stands still in a transaction
            self._in_transaction = True
        offenders = [
            check.offenders
            for relation in everything
            for check in relation.checks
            if check.offenders.key not in self._checked
        ]
        to_hold = worth_holding(roots, [*counted, *offenders], self.held)
        for relation in everything:
            self.check(relation)
            if relation.key in to_hold:
                self.hold(relation)

    def query(self, relation: Relation) -> Query:
        """Make the checks, and return the query for the rows in order. Run it inside `explaining`."""
        self.prepare([relation])
        return select_rows(relation, self.held)

    def count(self, relation: Relation) -> int:
        self.prepare([relation])
        return self._count(relation)

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        """Fetch the first rows, as text."""
        self.prepare([relation])
        return self._first(relation, most)

    def hold(self, relation: Relation) -> None:
        """Compute a relation into a temp table, which its readers then use."""
        if relation.key not in self.held:
            query = select_all(relation, self.held)
            with self.explaining(relation):
                self.fetch(query._replace(sql=f"CREATE OR REPLACE TEMP TABLE held_{relation.key} AS {query.sql}"))
            self.held[relation.key] = f"held_{relation.key}"

    def fetch(self, query: Query) -> list[tuple[Any, ...]]:
        self.job.raise_if_cancelled()
        with translating():
            return self.cursor.execute(query.sql, dict(query.values)).fetchall()

    @contextmanager
    def explaining(self, relation: Relation) -> Iterator[None]:
        """If a value makes the engine fail, find the op that met it."""
        try:
            with translating():
                yield
        except EngineError as error:
            raise self._located(relation, error) or error from None

    def check(self, relation: Relation) -> None:
        """Make the checks of this one relation."""
        for check in relation.checks:
            offenders = check.offenders
            if offenders.key in self._checked:
                continue
            if check.warning:
                if count := self._count(offenders):
                    self.job.emit(RowsWarned(count, check.warning))
            elif first := self._first(offenders, 1):
                error = check.explain(dict(zip((column.name for column in offenders.columns), first[0], strict=True)))
                if isinstance(error, AssertFailed) and (others := self._count(offenders) - 1):
                    error.cause += f", and in {counted(others, 'other row')}"
                with error_context(relation.place):
                    raise error
            self._checked.add(offenders.key)

    def _count(self, relation: Relation) -> int:
        with self.explaining(relation):
            return int(self.fetch(count_rows(relation, self.held))[0][0])

    def _first(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        with self.explaining(relation):
            return self.fetch(select_rows(relation, self.held, as_text=True, tail=f"\nLIMIT {most}"))

    def _located(self, relation: Relation, failure: EngineError) -> Exception | None:
        """Find the file or the op that the engine failed on."""
        if failure.kind in ("Binder", "Catalog", "Parser", "Out of Memory"):
            return None
        if self._in_transaction:
            self.cursor.rollback()
            self.held = {key: table for key, table in self.held.items() if not table.startswith("held_")}
            self._in_transaction = False
        for suspect in _not_held([relation], self.held):
            if suspect.scan and suspect.scan.diagnose and (found := suspect.scan.diagnose(self.cursor)):
                return found
            if failure.kind not in _DATA_ERRORS:
                continue
            cells = ", ".join(quote_name(column.name) for column in suspect.columns)
            try:
                self.fetch(statement(f"SELECT max(hash({cells})) FROM {suspect.name}", [suspect], held=self.held))
            except EngineError as error:
                error.place = suspect.place
                return error
        return None


def worth_holding(roots: Sequence[Relation], counted: Sequence[Relation], held: Container[str]) -> set[str]:
    """Choose the relations to compute once into tables.

    Checks and counts read few columns, so for them it is quicker to do row-wise work again than to hold it.
    """
    branches = _readers(roots, _not_held(roots, held))
    everything = _not_held([*roots, *counted], held)
    readers = _readers([*roots, *counted], everything)
    chosen: set[str] = set()
    costly: set[str] = set()
    depth: Counter[str] = Counter()
    redone: Counter[str] = Counter()  # the checks above it, each of which does all the work above itself again
    for relation in everything:
        key, inputs = relation.key, [node.key for node in relation.inputs]
        if not inputs and not relation.random:
            continue
        depth[key] = max((depth[input_key] for input_key in inputs), default=0)
        if not (relation.projection and relation.projection.length > 1):  # a run of these becomes one SELECT
            depth[key] += 1
        if relation.random or not relation.row_wise or len(inputs) > 1 or costly.intersection(inputs):
            costly.add(key)
        is_shared = branches[key] > 1 or (readers[key] > 1 and key in costly)
        if relation.streams is not None and len(roots) == 1 and readers[key] == branches[key] and not relation.random:
            is_shared = False  # one statement reads it, which keeps only the columns and the order that it needs
        redone[key] = max((redone[input_key] for input_key in inputs), default=0) + (readers[key] > branches[key] > 0)
        if is_shared or depth[key] > _LONGEST_CHAIN or redone[key] > _MOST_REDONE:
            chosen.add(key)
            costly.discard(key)
            depth[key] = redone[key] = 0
    return chosen


def _not_held(roots: Sequence[Relation], held: Container[str], *, with_checks: bool = False) -> list[Relation]:
    everything = upstream(roots, stop=lambda relation: relation.key in held, with_checks=with_checks)
    return [relation for relation in everything if relation.key not in held]


def _readers(roots: Sequence[Relation], relations: Sequence[Relation]) -> Counter[str]:
    return Counter(read.key for read in (*roots, *(node for relation in relations for node in relation.inputs)))
