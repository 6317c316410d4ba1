"""Cursors for queries over a few rows in memory, where getting ready to run costs more than running."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any, cast

from flowlets.runtime.engine import Cursor, Engine, translating
from flowlets.runtime.job import Job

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
