"""Opens the embedded DuckDB: one database that runs queries, and an empty, sandboxed one that finds their columns."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path

import duckdb

from flowlets.disk import final_name
from flowlets.model.errors import (
    Cancelled,
    FlowletsError,
    TimedOut,
    UnknownColumn,
    UnknownFunction,
    WrongArguments,
    WrongType,
)
from flowlets.model.job import Job
from flowlets.model.names import quote_text
from flowlets.model.tables import Column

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


class GroupingError(EngineError):
    """A query mixes aggregates and plain columns in a way that no input can mend."""


class Engine:
    """The database that runs a project's queries."""

    def __init__(self, timezone: str, scratch: Path, memory_limit: str | None = None) -> None:
        """Open the database. `scratch` is a folder that only the owner can read, for what does not fit in memory."""
        self.timezone = timezone
        limit = {"memory_limit": memory_limit} if memory_limit else {}
        self._database = connect(timezone, temp_directory=str(scratch), **limit)

    @contextmanager
    def cursor(self, job: Job) -> Iterator[Cursor]:
        """Open a cursor that `job` can cancel, and whose errors come out as ours. Its temp tables go with it."""
        with self._database.cursor() as cursor, job.running(cursor.interrupt, cursor.query_progress), translating():
            if job.watched:
                cursor.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true")
            yield cursor

    def detached_cursor(self) -> Cursor:
        """A cursor that lasts as long as what is read from it."""
        return self._database.cursor()


class _Spares:
    """Databases that are opened while the rest of the package is imported: each takes 20 ms, on another core."""

    def __init__(self, count: int) -> None:
        self._opened: list[Cursor] = []
        self._opener = threading.Thread(target=lambda: self._opened.extend(self._open() for _ in range(count)))
        self._opener.start()
        os.register_at_fork(before=self._drop)  # a child would get them without their threads

    def take(self) -> Cursor:
        self._opener.join()
        try:
            return self._opened.pop()
        except IndexError:
            return self._open()

    def _open(self) -> Cursor:
        return duckdb.connect(config=dict(_SETTINGS))

    def _drop(self) -> None:
        self._opener.join()
        self._opened.clear()


_spares = _Spares(2)  # an `Engine` and a `Binder`


def connect(timezone: str, **settings: str | bool | int) -> Cursor:
    """Open an empty database."""
    with translating():
        database = _spares.take()
        for name, value in {"TimeZone": timezone, **settings}.items():
            database.execute(f"SET GLOBAL {name} = {quote_text(str(value))}")
    return database


@contextmanager
def translating() -> Iterator[None]:
    """Turn DuckDB's errors in the block into ours."""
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
    if nested := re.search(r'\{"exception_type".*\}', cause):  # an error of a background write
        with suppress(ValueError, KeyError):
            cause = json.loads(nested[0])["exception_message"]
    if kind in ("IO", "TransactionContext", "FATAL") and (
        full := re.search("No space left on device|Disk quota exceeded|File too large", cause)
    ):
        file = re.search(r'file "(.+?)"', cause)
        return EngineError(
            "IO",
            f"cannot write {final_name(file[1]) if file else 'a file'}: {full[0]}",
            "free some space, and run it again",
        )
    return EngineError(kind if found else "Engine", cause or head, hint and hint[0].lower() + hint[1:])


_ABOUT_TYPES = re.compile(r"type|cast|struct|list|compare|convert|candidate|extract|map", re.IGNORECASE)
_NO_COLUMN = re.compile(
    r'(?:Referenced column|.* does not have a column named|Column) "?(.+?)"?'
    r"(?:(?: in \w+ list| was)? not found| does not exist| referenced that exists|$)"
)


class Binder:
    """Finds the columns of queries, in an empty database.

    Whatever binds here reads nothing but its stand-ins, which makes this the second guard on SQL steps.
    """

    def __init__(self, timezone: str) -> None:
        # A temporary folder would stay open to queries.
        self._sandbox = connect(timezone, threads=1, temp_directory="", enable_external_access=False)
        self._sandbox.execute("SET errors_as_json = true; SET lock_configuration = true")
        self._lock = threading.Lock()
        self._cached = lru_cache(maxsize=4096)(self._describe)

    def describe(self, sql: str, values: Mapping[str, str | None]) -> tuple[Column, ...]:
        return self._cached(sql, tuple(values.items()))

    def function_names(self) -> list[str]:
        """List the functions that completion offers."""
        with self._lock:
            found = self._sandbox.execute(
                "SELECT DISTINCT function_name FROM duckdb_functions() "
                "WHERE function_type IN ('scalar', 'aggregate', 'macro', 'window') "
                "AND regexp_full_match(function_name, '[a-z]\\w*') "
                "AND NOT regexp_matches(function_name, '^(pg|icu)_') ORDER BY 1"
            ).fetchall()
        return [name for (name,) in found]

    @cached_property
    def volatile_functions(self) -> frozenset[str]:
        """The functions whose value the engine does not promise to repeat, and the macros that call them.

        It says the same of all that follow the time zone, so of those only the ones with no argument count.
        """
        with self._lock:
            found = self._sandbox.execute(
                """WITH volatile AS (
                    SELECT DISTINCT function_name AS name FROM duckdb_functions() WHERE function_name <> 'error'
                    AND (stability = 'VOLATILE' OR (stability = 'CONSISTENT_WITHIN_QUERY' AND parameters = []))
                )
                FROM volatile UNION SELECT function_name FROM duckdb_functions() WHERE function_type = 'macro'
                AND regexp_matches(macro_definition, (
                    SELECT '(?i)\\b(current_timestamp\\b|(' || string_agg(name, '|') || ')\\()' FROM volatile
                ))"""
            ).fetchall()
        return frozenset(name for (name,) in found)

    def _describe(self, sql: str, values: tuple[tuple[str, str | None], ...]) -> tuple[Column, ...]:
        try:
            with self._lock:
                statement, *others = self._sandbox.extract_statements(sql)
                if others or statement.type != duckdb.StatementType.SELECT:
                    raise FlowletsError("a SQL step is one SELECT")
                try:
                    bound = self._sandbox.sql(statement, params=dict(values))  # in a third of the time of DESCRIBE
                except duckdb.Error:
                    self._sandbox.execute(sql := f"DESCRIBE {sql}", dict(values))  # whose error also has a position
                    raise
                return tuple(map(Column, bound.columns, map(str, bound.types)))
        except duckdb.Error as error:
            raise _error(str(error), sql) from None


def _error(message: str, sql: str) -> FlowletsError:
    kind, _, body = message.partition(" Error: ")
    details = json.loads(body) if body.startswith("{") else {}  # the client's own errors are plain text
    error = _reworded(explain(f"{kind} Error: {details.get('exception_message', body)}"))
    if "position" in details:
        error.sql_from_here = sql.encode()[int(details["position"]) :].decode(errors="ignore")
    return error


def _reworded(error: EngineError) -> FlowletsError:
    """Give DuckDB's error a class of ours. Its wording is read here, so that no other code has to."""
    if error.kind == "Permission":
        return FlowletsError("a SQL step cannot read files", "add the file as a source, and read that by name")
    if unknown := re.match(r"\w+ Function with name \"?(.+?)\"? does not exist", error.cause):
        return UnknownFunction(f"unknown function {unknown[1]}()", error.fix)
    if missing := _NO_COLUMN.match(error.cause):
        unknown_column = UnknownColumn(missing[1], re.findall(r'"(?:[^".]+\.)?([^",]+)"', error.fix or ""))
        unknown_column.cause = unknown_column.cause if error.cause.startswith("Referenced") else error.cause
        return unknown_column
    if unfit := re.match(r"No function matches the given name and argument types '(.+)'\. You", error.cause):
        return WrongArguments(f"there is no {unfit[1]}", "check the arguments, or cast the one that has the wrong type")
    if _ABOUT_TYPES.search(error.cause):
        return WrongType(error.cause, error.fix)
    if error.kind == "Binder" and re.search("GROUP BY|aggregate", error.cause):
        return GroupingError(error.kind, error.cause, error.fix)
    return error
