"""Compares two sets of rows in DuckDB, more strictly than `=`, to which -0.0 is 0.0 and a month is 30 days."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.connectors.store.history import same_values
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.digest import digest
from flowlets.model.names import quote_name
from flowlets.model.tables import Column


def names_of(columns: Sequence[Column]) -> str:
    return ", ".join(quote_name(column.name) for column in columns)


def not_in(rows: str, others: str, columns: Sequence[Column]) -> str:
    """Write the SQL for those of `rows` whose `columns` no row of `others` has."""
    return f"SELECT a.* FROM ({rows}) AS a ANTI JOIN ({others}) AS b ON {same_values('a', 'b', columns)}"


def content_digest(cursor: Cursor, rows: str, columns: Sequence[Column]) -> str:
    """Digest rows, in whatever order they come."""
    text = f"CAST(row({', '.join(f'CAST({quote_name(name)} AS VARCHAR)' for name, _ in columns)}) AS VARCHAR)"
    return digest([columns, str(cursor.execute(f"SELECT sum(md5_number_lower({text})) FROM ({rows})").fetchall())])
