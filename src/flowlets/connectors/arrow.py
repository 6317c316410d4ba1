"""Hands rows to other Python libraries as Arrow streams, and takes theirs. It needs no Arrow library."""

from __future__ import annotations

import ctypes
import os
import weakref
from pathlib import Path
from typing import Protocol, runtime_checkable

from flowlets.connectors.writers.formats import parquet_type, write_rows
from flowlets.engines.duckdb.engine import Cursor, Engine, EngineError, translating
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.tables import Column, Query


@runtime_checkable
class ArrowStream(Protocol):
    """Whatever follows Arrow's PyCapsule interface: a pandas or polars frame, a pyarrow table, a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class ArrowRows:
    """A finished result, which can be read as an Arrow stream any number of times."""

    def __init__(self, engine: Engine, cursor: Cursor, query: Query) -> None:
        # Arrow has no type for the integers and times that Parquet lacks, but it does hold an interval.
        types = [own if own == "INTERVAL" else parquet_type(own) for _, own in query.columns]
        self.columns = [Column(name, kept) for (name, _), kept in zip(query.columns, types, strict=True)]
        cells = ", ".join(f"CAST({quote_name(name)} AS {kept}) AS {quote_name(name)}" for name, kept in self.columns)
        self._engine, self._table = engine, f"arrow_{os.urandom(8).hex()}"
        cursor.execute(f"CREATE TABLE {self._table} AS SELECT {cells} FROM ({query.sql})", dict(query.values))
        cursor.commit()  # a run that reads the clock is one transaction
        weakref.finalize(self, _drop, engine, self._table).atexit = False

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._engine.detached_cursor().table(self._table).__arrow_c_stream__(requested_schema)


def save_as_parquet(cursor: Cursor, rows: ArrowStream, path: Path) -> int:
    """Read an Arrow stream, once, into a Parquet file. Return the number of rows."""
    name, stream = f"arrow_{os.urandom(8).hex()}", rows.__arrow_c_stream__()
    if column := _with_nanosecond_durations(stream):
        cause = f"the column {column!r} holds durations in nanoseconds, and an INTERVAL has only microseconds"
        raise FlowletsError(cause, "cast it to microseconds, or to a whole number")
    try:
        with translating():
            cursor.register(name, stream)
            columns = tuple(Column(column, held) for column, held, *_ in cursor.execute(f"DESCRIBE {name}").fetchall())
            return write_rows(cursor, Query(f"SELECT * FROM {name}", columns), "parquet", path)
    except EngineError as error:
        raise FlowletsError(f"cannot read the Arrow stream: {error.cause}", "cast that column to text first") from None


class _Schema(ctypes.Structure):
    """ArrowSchema of the C data interface."""


_Schema._fields_ = [
    *((text, ctypes.c_char_p) for text in ("format", "name", "metadata")),
    *((number, ctypes.c_int64) for number in ("flags", "n_children")),
    ("children", ctypes.POINTER(ctypes.POINTER(_Schema))),
    ("dictionary", ctypes.c_void_p),
    ("release", ctypes.CFUNCTYPE(None, ctypes.POINTER(_Schema))),
    ("private_data", ctypes.c_void_p),
]


def _with_nanosecond_durations(stream: object) -> str | None:
    """Name a column that DuckDB would cut short. Only the stream's own schema tells."""

    def is_fine(field: _Schema) -> bool:
        return field.format == b"tDn" or any(is_fine(child.contents) for child in field.children[: field.n_children])

    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(stream, b"arrow_array_stream")
    get_schema = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(_Schema))
    if ctypes.cast(address, ctypes.POINTER(get_schema)).contents(address, schema := _Schema()):
        return None  # DuckDB meets the same error, and reports it
    columns = [child.contents for child in schema.children[: schema.n_children]]
    found = next((str(column.name.decode()) for column in columns if is_fine(column)), None)
    schema.release(schema)
    return found


def _drop(engine: Engine, table: str) -> None:
    """A stream that is still being read keeps its own view of the table."""
    with engine.cursor(Job()) as cursor:
        cursor.execute(f"DROP TABLE {table}")
