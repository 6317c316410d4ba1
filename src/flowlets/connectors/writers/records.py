"""Writes short lists of Python values in every format. The text formats need no engine, so they start at once."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal

from flowlets.connectors.writers.framing import DELIMITERS, csv_lines, framed, json_text
from flowlets.connectors.writers.table import table_text, terminal_width
from flowlets.model.tables import Column, Query
from flowlets.model.types import is_list

_LINES_PER_CELL = 12  # these cells are messages, to be read in full


def stream_records(columns: Sequence[Column], rows: Iterable[Sequence[object]], format: str) -> Iterator[bytes]:
    if format in ("json", "ndjson"):
        lines = [json_value(dict(zip((column.name for column in columns), row, strict=True))) for row in rows]
        return framed(columns, [lines] if lines else [], format)
    if delimiter := DELIMITERS.get(format):
        lines = csv_lines((map(_text, row) for row in rows), delimiter, len(columns))
        return framed(columns, [lines] if lines else [], format)
    if format == "table":
        texts = [tuple(map(_text, row)) for row in rows]
        return map(str.encode, table_text(columns, [texts], terminal_width(), _LINES_PER_CELL))
    return _through_engine(columns, rows, format)


def _text(value: object) -> str | None:
    if value is None or (isinstance(value, str) and value.isascii()):
        return value
    if isinstance(value, list | tuple):
        return f"[{', '.join(_text(item) or '' for item in value)}]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    # A file's name can hold bytes that are not UTF-8.
    return str(value).lower() if isinstance(value, bool) else str(value).encode(errors="backslashreplace").decode()


def json_value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_text(_text(key) or '')}:{json_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, datetime) and value.tzinfo:
        return json_text(value.isoformat())
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(json_value, value)) + "]"
    text = _text(value)
    if text is None or (isinstance(value, float | Decimal) and not math.isfinite(value)):
        return "null"
    return text if isinstance(value, int | float | Decimal) else json_text(text)


def _through_engine(columns: Sequence[Column], rows: Iterable[Sequence[object]], format: str) -> Iterator[bytes]:
    from flowlets.connectors.writers.formats import stream_rows
    from flowlets.engines.duckdb.engine import connect, translating

    texts = [
        [
            json_value(value) if is_list(column.type) else _text(value)
            for column, value in zip(columns, row, strict=True)
        ]
        for row in rows
    ]
    casts = ", ".join(
        f"CAST(CAST(cells[{position}] AS {'JSON' if is_list(column.type) else 'VARCHAR'}) AS {column.type})"
        for position, column in enumerate(columns, 1)
    )
    sql = f"SELECT {casts} FROM (SELECT unnest(CAST(CAST($rows AS JSON) AS VARCHAR[][])) AS cells)"
    with connect("UTC") as cursor, translating():
        yield from stream_rows(cursor, Query(sql, tuple(columns), {"rows": json_value(texts)}), format)
