"""The embedded DuckDB: one in-memory database, and a cursor for each piece of work."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from flowlets.model.errors import Cancelled, FlowletsError, TimedOut
from flowlets.model.names import quote_text
from flowlets.runtime.job import Job

Cursor = duckdb.DuckDBPyConnection

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "max_expression_depth": 100_000,
}


class EngineError(FlowletsError):
    """DuckDB refused a query. `kind` is its word for why: Binder, Catalog, Conversion, IO and so on."""

    def __init__(self, kind: str, cause: str, fix: str | None = None) -> None:
        super().__init__(cause, fix)
        self.kind = kind


class Engine:
    def __init__(self, timezone: str, scratch: Path, memory_limit: str | None = None) -> None:
        """`scratch` is a folder that only the owner can read, for what does not fit in memory."""
        self.timezone = timezone
        limit = {"memory_limit": memory_limit} if memory_limit else {}
        self._database = connect(timezone, temp_directory=str(scratch), **limit)

    @contextmanager
    def cursor(self, job: Job) -> Iterator[Cursor]:
        """A cursor that `job` can cancel, and whose errors come out as ours. Its temp tables go with it."""
        with self._database.cursor() as cursor, job.running(cursor.interrupt, cursor.query_progress), translating():
            if job.watched:
                cursor.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true")
            yield cursor


def connect(timezone: str, **settings: str | bool | int) -> Cursor:
    with translating():
        database = duckdb.connect(config={**_SETTINGS, **settings})
        database.execute(f"SET GLOBAL TimeZone = {quote_text(timezone)}")
    return database


@contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException as error:
        raise (TimedOut("the query ran past its time limit") if "time" in str(error).lower() else Cancelled()) from None
    except duckdb.Error as error:
        raise explain(str(error)) from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # the client's word for Ctrl+C
            raise KeyboardInterrupt from None
        raise


def explain(message: str) -> EngineError:
    """Keep the cause and the hint of DuckDB's message; its excerpt shows SQL that the user never wrote."""
    head, *rest = re.split(r"\n+LINE \d+:", message)[0].splitlines() or [""]
    kind, found, cause = head.partition(" Error: ")
    hint = next((line.strip() for line in rest if line.startswith(("Did you mean", "Candidate bindings"))), None)
    return EngineError(kind if found else "Engine", cause or head, hint and hint[0].lower() + hint[1:])
