"""Describes the Parquet files that parsing leaves behind, and how to read them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flowlets.engines.cache import digest
from flowlets.engines.duckdb.paths import read_parquet
from flowlets.model.names import quote_name
from flowlets.model.tables import ORDINAL, Advice, Column, Scan

MOST_UNITED = 20  # different layouts of files, for one statement that is run again and again
ROWS_FILE, REJECTS_FILE = "rows.parquet", "rejects.parquet"
REJECTS = (Column("file", "VARCHAR"), Column("line", "BIGINT"), Column("text", "VARCHAR"), Column("reason", "VARCHAR"))


# What of a source is read. Some files of a glob may lack a declared column, and a stored source's batch may lack any.
Portion = Literal["all", "some", "batch"]


class FileScan(NamedTuple):
    scan: Scan
    settings: dict[str, Any]  # keys of the source that were worked out, such as date_format
    omitted: Sequence[str] = ()  # the columns that are NULL because nobody was to read them


class Parsed(NamedTuple):
    columns: Sequence[Column]
    cells: Sequence[str]  # SQL for each column, over the file of rows
    settings: dict[str, Any]
    rows: int = 0
    standalone: str | None = None
    omitted: Sequence[str] = ()
    notices: Sequence[tuple[str, Mapping[str, Any] | None]] = ()  # each with the keys that it advises
    rejected: int = 0

    def scan(self, folder: Path, key: str) -> FileScan:
        columns = tuple(Column(*column) for column in self.columns)
        sql = f"{selection(columns, self.cells)} FROM {read_parquet([folder / ROWS_FILE])}"
        rejects = None
        if self.rejected:
            cells = [quote_name(column.name) for column in REJECTS]
            rejects_sql = f"{selection(REJECTS, cells)} FROM {read_parquet([folder / REJECTS_FILE])}"
            rejects = Scan(REJECTS, rejects_sql, f"{key}.rejects", self.rejected)
        notices = tuple(Advice.of(*notice) for notice in self.notices)
        key = digest(key, self.omitted) if self.omitted else key
        scan = Scan(columns, sql, key, self.rows, rejects, self.standalone, notices)
        return FileScan(scan, self.settings, self.omitted)


def selection(columns: Sequence[Column], cells: Sequence[str], ordinal: str = "file_row_number") -> str:
    """The SELECT clause of a Scan."""
    names = [*(column.name for column in columns), ORDINAL]
    return "SELECT " + ", ".join(
        f"{sql} AS {quote_name(name)}" for sql, name in zip([*cells, ordinal], names, strict=True)
    )
