"""Describes the Parquet files that parsing leaves behind, and how to read them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.engines.cache import digest
from flowlets.engines.duckdb.paths import read_parquet
from flowlets.model.names import quote_name
from flowlets.model.tables import ORDINAL, Advice, Column, Scan

MOST_UNITED = 20  # different layouts of files, for one statement that is run again and again
ROWS_FILE, REJECTS_FILE = "rows.parquet", "rejects.parquet"
REJECTS = (Column("file", "VARCHAR"), Column("line", "BIGINT"), Column("text", "VARCHAR"), Column("reason", "VARCHAR"))


class Parsed(NamedTuple):
    columns: Sequence[Column]
    cells: Sequence[str]  # SQL for each column, over the file of rows
    rows: int
    standalone: str | None
    settings: dict[str, Any]  # keys of the source that were worked out
    omitted: Sequence[str] = ()  # the columns that are NULL because nobody was to read them
    notices: Sequence[tuple[str, Mapping[str, Any] | None]] = ()  # each with the keys that it advises
    rejected: int = 0

    def scan(self, folder: Path, key: str) -> Scan:
        columns = tuple(Column(*column) for column in self.columns)
        sql = f"{selection(columns, self.cells)} FROM {read_parquet([folder / ROWS_FILE])}"
        rejects = None
        if self.rejected:
            cells = [quote_name(column.name) for column in REJECTS]
            rejects_sql = f"{selection(REJECTS, cells)} FROM {read_parquet([folder / REJECTS_FILE])}"
            rejects = Scan(REJECTS, rejects_sql, f"{key}.rejects", self.rejected)
        notices = tuple(Advice.of(*notice) for notice in self.notices)
        key = digest(key, self.omitted) if self.omitted else key
        return Scan(columns, sql, key, self.rows, rejects, self.standalone, notices)


def no_rejects() -> Scan:
    cells = [f"CAST(NULL AS {column.type})" for column in REJECTS]
    sql = f"{selection(REJECTS, cells, 'CAST(0 AS BIGINT)')} WHERE false"
    return Scan(REJECTS, sql, "no rejects", 0, standalone=sql)


def selection(columns: Sequence[Column], cells: Sequence[str], ordinal: str = "file_row_number") -> str:
    """The SELECT clause of a Scan."""
    names = [*(column.name for column in columns), ORDINAL]
    return "SELECT " + ", ".join(
        f"{sql} AS {quote_name(name)}" for sql, name in zip([*cells, ordinal], names, strict=True)
    )
