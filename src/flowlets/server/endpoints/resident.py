"""Keeps in memory the small part of a busy endpoint's plan that no param reaches, with cursors ready to query it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import Any, cast

from flowlets.engines.duckdb.engine import Cursor, Engine, EngineError, translating
from flowlets.ir.relation import Relation, upstream
from flowlets.ir.statement import select_all
from flowlets.model.job import Job

_MOST_STATEMENTS = 32


class WarmCursors:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._open = engine, ExitStack()
        self._idle: list[Cursor] = []
        weakref.finalize(self, self._open.close)

    @contextmanager
    def cursor(self, job: Job) -> Iterator[Cursor]:
        try:
            cursor = self._idle.pop()
        except IndexError:
            cursor = self._new()
        try:
            with job.running(cursor.interrupt, cursor.query_progress), translating():
                yield cursor
        finally:
            self._idle.append(cursor)

    def _new(self) -> Cursor:
        cursor = self._open.enter_context(self._engine.cursor(Job()))
        # It makes a LIMIT into a join, to spare the reading of wide rows from disk.
        cursor.execute("SET SESSION late_materialization_max_rows = 0")
        return cast(Cursor, _ParsingOnce(cursor))


class _ParsingOnce:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._parsed = lru_cache(_MOST_STATEMENTS)(cursor.extract_statements)

    def execute(self, sql: str, values: Mapping[str, object]) -> Cursor:
        (statement,) = self._parsed(sql)
        return self._cursor.execute(statement, values)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)


_MOST_CELLS = 2_000_000  # for each endpoint

_abandoned: weakref.WeakKeyDictionary[Engine, SimpleQueue[str]] = weakref.WeakKeyDictionary()


class Resident:
    """Its tables last as long as it does."""

    def __init__(self, engine: Engine) -> None:
        self.tables: dict[str, str] = {}  # by the key of the relation
        self._engine, self.cursors = engine, WarmCursors(engine)
        self._tried: set[str] = set()
        self._room = _MOST_CELLS
        self._abandoned = _abandoned.setdefault(engine, SimpleQueue())

    def admit(self, job: Job, result: Relation, varying: Collection[str]) -> bool:
        """`varying` names the bound values that differ between requests. True if `result` now reads no file."""
        inputs = _constant_inputs(result, varying)
        with self._engine.cursor(job) as cursor:
            with suppress(Empty):
                while True:
                    cursor.execute(f"DROP TABLE IF EXISTS {self._abandoned.get_nowait()}")
            for rows in inputs:
                if rows.key not in self._tried and _reads_little(rows):
                    self._tried.add(rows.key)
                    with suppress(EngineError), translating():  # a row that every request leaves out may not compute
                        self._hold(cursor, rows)
        return bool(inputs) and all(rows.key in self.tables for rows in inputs)

    def _hold(self, cursor: Cursor, rows: Relation) -> None:
        table, query = f"resident_{os.urandom(8).hex()}", select_all(rows, self.tables)
        most = self._room // len(query.columns)
        weakref.finalize(self, self._abandoned.put, table)
        cursor.execute(f"CREATE TABLE {table} AS {query.sql}\nLIMIT {most + 1}", dict(query.values))
        if (count := cursor.fetchall()[0][0]) > most:
            cursor.execute(f"DROP TABLE {table}")
        else:
            self._room -= count * len(query.columns)
            self.tables[rows.key] = table


def _constant_inputs(result: Relation, varying: Collection[str]) -> list[Relation]:
    changing: dict[str, Relation] = {}
    for rows in upstream([result]):
        own = rows.random or rows.reads_clock or any(name in varying for name in rows.values)
        if own or any(relation.key in changing for relation in rows.inputs):
            changing[rows.key] = rows
    return [relation for rows in changing.values() for relation in rows.inputs if relation.key not in changing]


def _reads_little(rows: Relation) -> bool:
    """Without a request's filter, a large source could take far longer than the request itself."""
    scans = [relation.scan for relation in upstream([rows]) if relation.scan]
    return all(scan.rows is not None and scan.rows * len(scan.columns) <= _MOST_CELLS for scan in scans)
