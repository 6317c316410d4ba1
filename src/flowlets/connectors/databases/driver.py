"""What a kind of database must provide. A driver that only reads needs `connect`, `close` and `read`."""

from __future__ import annotations

import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from flowlets.connectors import registry
from flowlets.connectors.base import local_path
from flowlets.engines.duckdb.engine import Cursor, translating
from flowlets.model.connection import Connection
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.model.job import Job
from flowlets.model.names import quote_name, scheme_of
from flowlets.model.tables import Column, Query

if TYPE_CHECKING:
    from flowlets.model.pipeline import Write
    from flowlets.model.source import Source
    from flowlets.project.project import Project

SIGNATURE = "Written by Flowlets"  # the comment on each table that a write step creates
_LONGEST_WAIT = 1800  # seconds

_file_locks: dict[str, threading.Lock] = {}


class TableInfo(NamedTuple):
    """A table that can be a source."""

    name: str  # as a source's `table` spells it
    kind: str = "table"
    rows: int | None = None  # the database's estimate


class Rows(NamedTuple):
    """Rows on their way from a database. `sql` may be run only once."""

    sql: str
    columns: Sequence[Column]
    key: Sequence[str] = ()
    # Text columns that take a type if all their values fit it: DECIMAL (of any size), DATE or a TIMESTAMP.
    loose: Mapping[str, str] = MappingProxyType({})
    is_ordered: bool = False  # rows with no key come in the same order every time, and need no sorting
    mark: Any = None  # plain data, which the next pull gives to `changes`


class Changes(NamedTuple):
    """Every row that may have changed since a mark."""

    rows: Rows | None  # None if nothing changed
    # Asked once `rows` were read, with a number that is no less than the table's rows: whether it has so many.
    has_rows: Callable[[int], bool] = lambda _: False


class Existing(NamedTuple):
    """A table that is about to be written."""

    sql_name: str
    types: Mapping[str, str]  # the database's own type of each column
    identity: str  # differs once the table is dropped and made again
    is_signed: bool
    has_rows: bool


class TryAgain(FlowletsError):
    """The snapshot cannot be used, and a new connection will do better."""


class Driver(ABC):
    """One connection to a database. All that it reads is from one snapshot, and all that it writes is one transaction.

    `url` is the connection's, or the path of a file. Rows pass through `cursor`, which is DuckDB's.
    """

    errors: tuple[type[Exception], ...] = ()  # those of its library, which `explain` puts in words

    def __init__(self, url: str, connection: Connection | None, cursor: Cursor, job: Job) -> None:
        self.url, self.connection, self.cursor, self.job = url, connection, cursor, job
        self.is_retry = False

    @abstractmethod
    def connect(self, sources: Sequence[Source]) -> None:
        """Open a read-only session, in which `sources` will be read."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection, if there is one, and take back what was not committed."""

    @abstractmethod
    def read(self, source: Source) -> Rows:
        """Start reading all the rows of a source."""

    def tables(self) -> list[TableInfo]:
        return []

    def changes(self, source: Source, mark: Any) -> Changes | None:
        """Read what changed since `mark`. None unless that is certain to miss nothing."""
        return None

    def keys(self, source: Source) -> Rows:
        """Read the key of every row. It is asked for after `changes`, if rows were deleted."""
        return self.read(source)

    def confirm(self) -> None:  # noqa: B027
        """Raise TryAgain if what was read is not from one snapshot."""

    def explain(self, error: Exception) -> str:
        return " ".join(str(error).split())

    def reworded(self, error: FlowletsError) -> FlowletsError:
        """Mend an error that may have come through DuckDB, from the middle of a stream."""
        return error

    def no_table(self, name: str) -> NotFound:
        names = [table.name for table in self.tables()]
        fix = suggest(name, [*names, *(name.rpartition(".")[2] for name in names)]) or "it has no tables"
        return NotFound(f"there is no table {name!r}", fix, Location(keys=("table",)))


class WritingDriver(Driver):
    """A database that write steps can write, in SQL."""

    @abstractmethod
    def begin(self, timezone: str) -> None:
        """Connect, and start the transaction."""

    @abstractmethod
    def execute(self, sql: str) -> None: ...

    @abstractmethod
    def inspect(self, table: str) -> Existing | None:
        """Describe a table, and keep other writers from it until the transaction ends."""

    @abstractmethod
    def create(self, table: str, columns: Sequence[Column], key: Sequence[str]) -> None:
        """Create a table, with SIGNATURE as its comment."""

    @abstractmethod
    def type_for(self, column: Column) -> str:
        """Return the database's type that holds every value of a column, or refuse the column."""

    @abstractmethod
    def stage(self, rows: Query, table: Existing, key: Sequence[str]) -> str:
        """Send rows aside, and return a SELECT of them in the table's types. Refuses a value that would change."""

    @abstractmethod
    def stamp(self, table: str) -> str | None:
        """Return text that changes whenever the table does."""

    def clear(self, table: Existing) -> None:
        """Delete every row. Not TRUNCATE, after which a reader with an older snapshot would see none."""
        self.execute(f"DELETE FROM {table.sql_name}")

    def insert(self, rows: Query, table: Existing, key: Sequence[str]) -> None:
        self.insert_selected(table, [column.name for column in rows.columns], self.stage(rows, table, key))

    def insert_selected(self, table: Existing, names: Sequence[str], select: str) -> None:
        self.execute(f"INSERT INTO {table.sql_name} ({', '.join(map(quote_name, names))}) {select}")

    def differs(self, names: Sequence[str]) -> str:
        """Write the condition under which the row `held` is updated from the row `given`."""
        return "true"


def would_change(value: object, column: str, to: str) -> FlowletsError:
    cause = f"the column {column!r} is {to}, which would not keep the value {shown(value)}"
    return FlowletsError(cause, "round or cast it in the pipeline, or change the column's type in the database")


def refuse_first(cursor: Cursor, rows: Query, checks: Sequence[tuple[str, str, str]]) -> None:
    """Refuse a value for which a check holds. Each is a column, the type that it goes to, and a condition."""
    if checks:
        firsts = (f"min(CAST({quote_name(name)} AS VARCHAR)) FILTER ({bad})" for name, _, bad in checks)
        (found,) = cursor.execute(f"SELECT {', '.join(firsts)} FROM ({rows.sql})").fetchall()
        for (name, to, _), value in zip(checks, found, strict=True):
            if value is not None:
                raise would_change(value, name, to)


def subquery(query: str) -> str:
    """Put a user's query in brackets. It may end in a comment or a semicolon."""
    return "(\n" + re.sub(r";(\s*--[^\n']*)*\s*$", "", query) + "\n)"


def columns_of(cursor: Cursor, sql: str) -> list[Column]:
    return [Column(name, type_name) for name, type_name, *_ in cursor.execute(f"DESCRIBE {sql}").fetchall()]


def driver_for(project: Project, place: Source | Write, cursor: Cursor, job: Job) -> Driver:
    """Make the driver of a source or a write step. It is not connected yet."""
    make: Callable[[str | None], type[Driver]] = registry.driver
    connection = registry.connection_named(project, place.connection) if place.connection else None
    if not place.path:
        assert connection
        with naming(place):
            url = connection.value("url") or ""
            return make(scheme_of(url))(url, connection, cursor, job)
    if scheme := scheme_of(place.path):
        return make("delta" if scheme == "s3" else scheme)(place.path, connection, cursor, job)
    path = local_path(project, place.path)
    kind = registry.database_kind(path)
    if not kind and path.exists() and (path.is_dir() or path.stat().st_size):
        fix = "remove `table` and `query`, or name another file"
        raise FlowletsError(f"{place.path} is not a SQLite or DuckDB database", fix, Location(keys=("path",)))
    kind = kind or ("duckdb" if path.suffix.lower() in (".duckdb", ".ddb") else "sqlite")
    return make(kind)(str(path), None, cursor, job)


@contextmanager
def naming(place: Source | Write, driver: Driver | None = None) -> Iterator[None]:
    """Turn a driver's errors into ours, which start with the name of the connection or the file."""
    label = place.path or f"the connection {place.connection!r}"
    try:
        try:
            with translating():
                yield
        except Exception as error:
            if not isinstance(error, (OSError, *(driver.errors if driver else ()))):
                raise
            raise FlowletsError(driver.explain(error) if driver else str(error)) from None
    except FlowletsError as error:
        if driver:
            driver.job.raise_if_cancelled()
        final = driver.reworded(error) if driver else error
        if label not in final.cause:
            final.cause = f"{label}: {final.cause}"
        raise final from None


@contextmanager
def opened(project: Project, place: Source | Write, cursor: Cursor, job: Job) -> Iterator[Driver]:
    """Make a driver, and close it after the block."""
    driver = driver_for(project, place, cursor, job)
    with _alone(driver.url, job) if os.path.isabs(driver.url) else nullcontext():
        try:
            yield driver
        finally:
            with suppress(FlowletsError), naming(place, driver):  # a server takes back what a lost connection left
                driver.close()


@contextmanager
def _alone(file: str, job: Job) -> Iterator[None]:
    """Keep other threads from a database file: its own lock works only between processes."""
    lock, deadline = _file_locks.setdefault(file, threading.Lock()), time.monotonic() + _LONGEST_WAIT
    while not lock.acquire(timeout=0.05):
        job.raise_if_cancelled()
        if time.monotonic() > deadline:
            raise FlowletsError(f"another pipeline keeps {file} open", "build with --threads 1")
    try:
        yield
    finally:
        lock.release()
