"""A query's rows as bytes or as a file."""

from __future__ import annotations

import gzip
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowlets.connectors.writers import encoders
from flowlets.connectors.writers.framing import DELIMITERS, framed
from flowlets.connectors.writers.table import table_text, terminal_width
from flowlets.disk import explaining
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Query

if TYPE_CHECKING:
    from flowlets.engines.duckdb.engine import Cursor

FORMATS = ("table", "csv", "json", "ndjson", "parquet", "xlsx")

_EXTENSIONS = {name: name for name in ("csv", "tsv", "json", "ndjson", "parquet", "xlsx")} | {"jsonl": "ndjson"}
_BINARY = ("parquet", "xlsx")
_BATCH = 2048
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
            "the file's name does not tell a format",
            f"end it in one of {endings}; the text formats also take .gz",
            Location(str(path)),
        )
    return f"{format}.gz" if name.endswith(".gz") else format


def stream_rows(cursor: Cursor, query: Query, format: str) -> Iterator[bytes]:
    """Yield the rows as bytes. Nothing comes before the first rows, so an early error leaves no half-written header."""
    if format in _BINARY:
        # These formats end in an index, so they are built whole, on disk.
        with tempfile.TemporaryDirectory(prefix="flowlets-") as folder:
            write_rows(cursor, query, format, path := Path(folder, "rows"))
            with path.open("rb") as file:
                yield from iter(lambda: file.read(1 << 20), b"")
    else:
        yield from _text(_Rows(cursor, query), format, terminal_width() if format == "table" else None)


def write_rows(cursor: Cursor, query: Query, format: str, path: Path) -> int:
    """Write straight to `path`, and return the number of rows."""
    plain = format.removesuffix(".gz")
    rows = _Rows(cursor, query)
    if format == "parquet":
        casts = [f"CAST({cell} AS {parquet_type(column.type)})" for cell, column in encoders.cells(query.columns)]
        return rows.copy(casts, path, "FORMAT parquet")
    if plain in DELIMITERS:
        options = f"FORMAT csv, HEADER, DELIMITER {quote_text(DELIMITERS[plain])}"
        compression = "none" if plain == format else "gzip"
        return rows.copy(encoders.plain(query.columns), path, f"{options}, COMPRESSION {compression}")
    with explaining("write", path):
        if format == "xlsx":
            from flowlets.connectors.writers import workbook

            workbook.write(query.columns, rows.lines(workbook.row_xml(query.columns)), path)
        else:
            # Given no name and no time, gzip writes the same bytes for the same rows.
            with open(path, "wb") as raw, raw if plain == format else gzip.GzipFile("", "wb", 6, raw, 0) as file:
                file.writelines(_text(rows, plain, None))
    return rows.count


def parquet_type(type_name: str) -> str:
    """Choose the type to write in place of one. Parquet would round wide integers and intervals, and drop offsets."""
    return _CHANGED_BY_PARQUET.sub(lambda found: found[1] or ("DECIMAL(38,0)" if found[2] else "VARCHAR"), type_name)


class _Rows:
    def __init__(self, cursor: Cursor, query: Query) -> None:
        self.columns, self.count = query.columns, 0
        self._cursor, self._values = cursor, dict(query.values)
        self._from = f"FROM ({query.sql}\n) AS result({', '.join(cell for cell, _ in encoders.cells(query.columns))})"

    def batches(self, expressions: list[str]) -> Iterator[list[tuple[Any, ...]]]:
        self._cursor.execute(f"SELECT {', '.join(expressions)} {self._from}", self._values)
        while batch := self._cursor.fetchmany(_BATCH):
            self.count += len(batch)
            yield batch

    def lines(self, expression: str) -> Iterator[list[str]]:
        return ([line for (line,) in batch] for batch in self.batches([expression]))

    def copy(self, expressions: list[str], path: Path, options: str) -> int:
        named = (f"{sql} AS {quote_name(column.name)}" for sql, column in zip(expressions, self.columns, strict=True))
        target = f"{quote_text(str(path.absolute()))} ({options}, USE_TMP_FILE false)"
        self._cursor.execute(f"COPY (SELECT {', '.join(named)} {self._from}) TO {target}", self._values)
        return int(self._cursor.fetchall()[0][0])


def _text(rows: _Rows, format: str, width: int | None) -> Iterator[bytes]:
    if format == "table":
        texts = [f"CAST({sql} AS VARCHAR)" for sql in encoders.plain(rows.columns)]
        return map(str.encode, table_text(rows.columns, rows.batches(texts), width))
    if format in DELIMITERS:
        return framed(rows.columns, rows.lines(encoders.csv_line(rows.columns, DELIMITERS[format])), format)
    if format in ("json", "ndjson"):
        return framed(rows.columns, rows.lines(encoders.json_line(rows.columns, has_meta=format == "json")), format)
    raise FlowletsError(f"unknown format {format!r}", suggest(format, FORMATS))
