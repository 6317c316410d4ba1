"""Writes a query's rows as bytes or as a file."""

from __future__ import annotations

import gzip
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowlets.connectors.writers import encoders, hazards
from flowlets.connectors.writers.framing import DELIMITERS, framed
from flowlets.connectors.writers.table import table_text, terminal_width
from flowlets.disk import explaining
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.model.events import RowsDelivered
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Column, Query

if TYPE_CHECKING:
    from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.job import Job

FORMATS = ("table", "csv", "json", "ndjson", "parquet", "xlsx")

_EXTENSIONS = {name: name for name in ("csv", "tsv", "json", "ndjson", "parquet", "xlsx")} | {"jsonl": "ndjson"}
_BINARY = ("parquet", "xlsx")
_BATCH = 2048
_MARK = f"\x1e{os.urandom(8).hex()}"  # no row holds it
_CHANGED_BY_PARQUET = re.compile(
    r"""("[^"]*"|'[^']*')|\b(?:(U?HUGEINT)|BIGNUM|INTERVAL|TIME WITH TIME ZONE)(?=[,)\[]|$)"""
)


def format_of(path: Path | str) -> str:
    """Return the format that a file's name asks for: "csv", or "csv.gz" if it is to be compressed."""
    name = Path(path).name.lower()
    extension = Path(name.removesuffix(".gz")).suffix[1:]
    format = _EXTENSIONS.get(extension)
    if format is None or (name.endswith(".gz") and format in _BINARY):
        endings = ", ".join(f".{known}" for known in _EXTENSIONS)
        raise FlowletsError(
            "the file's extension is not a known format",
            f"end it in one of {endings}; the text formats also take .gz",
            Location(str(path)),
        )
    return f"{format}.gz" if name.endswith(".gz") else format


def stream_rows(cursor: Cursor, query: Query, format: str, job: Job | None = None) -> Iterator[bytes]:
    """Yield the rows as bytes. Nothing comes before the first rows, so an early error leaves no half-written header.

    `job` gets a notice of a cell that the format cannot carry safely.
    """
    if format in _BINARY:
        # These formats end in an index, so they are built whole, on disk.
        with tempfile.TemporaryDirectory(prefix="flowlets-") as folder:
            write_rows(cursor, query, format, path := Path(folder, "rows"))
            with path.open("rb") as file:
                yield from iter(lambda: file.read(1 << 20), b"")
    else:
        rows = _Rows(cursor, query, format, job)
        yield from _text(rows, format, terminal_width() if format == "table" else None)
        rows.report()


def write_rows(
    cursor: Cursor, query: Query, format: str, path: Path, job: Job | None = None, *, guard: bool = False
) -> int:
    """Write straight to `path`, and return the number of rows.

    `job` gets a notice of a cell that the format cannot carry safely. `guard` defuses the formulas in CSV.
    """
    plain = format.removesuffix(".gz")
    rows, cells = _Rows(cursor, query, plain, job), encoders.cells(query.columns)
    names = [column.name for column in query.columns]
    if format == "parquet":
        rows.copy([_for_parquet(cell, column) for cell, column in cells], names, path, "FORMAT parquet")
    elif plain in DELIMITERS and (guard or len(names) > 1):  # COPY would not quote a lone column's semicolons
        options = f"FORMAT csv, HEADER, DELIMITER {quote_text(DELIMITERS[plain])}"
        fields = encoders.plain(query.columns)
        if guard:
            fields = [hazards.guarded_sql(sql, column.type) for sql, column in zip(fields, query.columns, strict=True)]
            names = list(map(hazards.guarded, names))
        rows.copy(fields, names, path, f"{options}, COMPRESSION {'none' if plain == format else 'gzip'}")
    elif format == "xlsx":
        from flowlets.connectors.writers import workbook

        with explaining("write", path):
            workbook.write(query.columns, rows.lines(workbook.row_xml(query.columns)), path)
    else:
        # Given no name and no time, gzip writes the same bytes for the same rows.
        with explaining("write", path), open(path, "wb") as raw:  # noqa: SIM117
            with raw if plain == format else gzip.GzipFile("", "wb", 6, raw, 0) as file:
                file.writelines(_text(rows, plain, None))
    rows.report(guard=guard)
    return rows.count


def parquet_type(type_name: str) -> str:
    """Choose the type to write in place of one. Parquet would round wide integers and intervals, and drop offsets."""
    return _CHANGED_BY_PARQUET.sub(lambda found: found[1] or ("DECIMAL(38,0)" if found[2] else "VARCHAR"), type_name)


def _for_parquet(cell: str, column: Column) -> str:
    if column.type not in ("HUGEINT", "UHUGEINT"):
        return f"CAST({cell} AS {parquet_type(column.type)})"
    too_long = quote_text(f"{column.name!r} has a number of 39 digits, and Parquet holds 38: cast it to VARCHAR")
    return f"CASE WHEN {cell} IS NOT NULL THEN coalesce(TRY_CAST({cell} AS DECIMAL(38,0)), error({too_long})) END"


class _Rows:
    """One pass over a query's rows, which counts them and keeps the first hazard."""

    def __init__(self, cursor: Cursor, query: Query, format: str, job: Job | None) -> None:
        self.columns, self.count = query.columns, 0
        self._cursor, self._values, self._from = cursor, dict(query.values), encoders.from_query(query)
        self._format, self._job, self._parsed = format, job, query.parsed
        self._hazard_sql = hazards.hazard_sql(query.columns, format) if job else None
        self._hazard: str | None = None

    def batches(self, expressions: list[str]) -> Iterator[list[tuple[Any, ...]]]:
        sql = f"SELECT {', '.join(expressions)} {self._from}"
        if self._parsed is not None and sql not in self._parsed:
            (self._parsed[sql],) = self._cursor.extract_statements(sql)
        self._cursor.execute(self._parsed[sql] if self._parsed else sql, self._values)
        while batch := self._cursor.fetchmany(_BATCH):
            self.count += len(batch)
            yield batch

    def lines(self, expression: str) -> Iterator[list[str]]:
        # A hazard follows its line in the same text, since a second column costs the client as much as the first.
        marked = f"concat({expression}, '{_MARK}' || ({self._hazard_sql}))" if self._hazard_sql else expression
        for batch in self.batches([marked]):
            lines = [line for (line,) in batch]
            if self._hazard_sql and _MARK in "".join(lines):
                parts = [line.partition(_MARK) for line in lines]
                self._hazard = self._hazard or next(hazard for _, _, hazard in parts if hazard)
                lines = [line for line, _, _ in parts]
            yield lines

    def copy(self, expressions: list[str], names: list[str], path: Path, options: str) -> None:
        cursor, sequence = self._cursor, f"hazards_{os.urandom(8).hex()}"
        if self._hazard_sql:  # a sequence is the one thing that a COPY can report beside its file
            cursor.execute(f"CREATE TEMP SEQUENCE {sequence}")
            noted = f"CASE WHEN ({self._hazard_sql}) IS NULL THEN true ELSE nextval('{sequence}') > 0 END"
            expressions = [f"CASE WHEN {noted} THEN {expressions[0]} END", *expressions[1:]]
        named = (f"{sql} AS {quote_name(name)}" for sql, name in zip(expressions, names, strict=True))
        target = f"{quote_text(str(path.absolute()))} ({options}, USE_TMP_FILE false)"
        cursor.execute(f"COPY (SELECT {', '.join(named)} {self._from}) TO {target}", self._values)
        self.count = int(cursor.fetchall()[0][0])
        if self._hazard_sql and cursor.execute(f"SELECT nextval('{sequence}') > 1").fetchall()[0][0]:
            first = f"SELECT hazard FROM (SELECT {self._hazard_sql} AS hazard {self._from}) WHERE hazard > '' LIMIT 1"
            self._hazard = next((text for (text,) in cursor.execute(first, self._values).fetchall()), None)

    def report(self, *, guard: bool = False) -> None:
        if self._job:
            self._job.emit(RowsDelivered(self.count))
        if self._job and (notice := hazards.hazard_notice(self.columns, self._format, self._hazard, guard=guard)):
            self._job.emit(hazards.UnsafeCell(notice))


def _text(rows: _Rows, format: str, width: int | None) -> Iterator[bytes]:
    if format == "table":
        texts = [f"CAST({sql} AS VARCHAR)" for sql in encoders.plain(rows.columns)]
        return map(str.encode, table_text(rows.columns, rows.batches(texts), width))
    if format in (*DELIMITERS, "json", "ndjson"):
        return framed(rows.columns, rows.lines(encoders.line(rows.columns, format)), format)
    raise FlowletsError(f"unknown format {format!r}", suggest(format, FORMATS))
