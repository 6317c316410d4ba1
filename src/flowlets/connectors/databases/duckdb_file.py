"""Reads and writes DuckDB files. One is attached only while it is used, since that locks out other programs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowlets.connectors.databases.comparing import content_digest
from flowlets.connectors.databases.driver import (
    SIGNATURE,
    Changes,
    Existing,
    Rows,
    TableInfo,
    WritingDriver,
    columns_of,
    refuse_first,
    subquery,
)
from flowlets.disk import stamp_if_any
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Column, Query
from flowlets.model.types import NULL_TYPE, is_number, widens

if TYPE_CHECKING:
    from flowlets.model.source import Source


class DuckDBFile(WritingDriver):
    _held: ExitStack | None = None

    def connect(self, sources: Sequence[Source]) -> None:
        if not os.path.isfile(self.url):
            raise NeedsData("there is no such file", "paths are relative to the project's root")
        self._session, self._held = self.cursor, ExitStack()
        self._attach("(READ_ONLY)")
        self._file_stamp = [stamp_if_any(self.url), stamp_if_any(f"{self.url}.wal")]

    def close(self) -> None:
        if self._held is not None:
            self._held.close()

    def tables(self) -> list[TableInfo]:
        return [
            TableInfo(name if schema == "main" else f"{schema}.{name}", kind, rows)
            for schema, name, kind, rows, _ in self._listed()
        ]

    def changes(self, source: Source, mark: Any) -> Changes | None:
        return Changes(None) if mark == self._file_stamp else None

    def read(self, source: Source) -> Rows:
        if source.query:
            sql = f"SELECT * FROM {subquery(source.query)}"
            if len(self.cursor.extract_statements(sql)) != 1:
                raise FlowletsError("a source's query is one SELECT")
            self.cursor.execute(f"USE {self._alias}")
            return Rows(sql, columns_of(self.cursor, sql))
        if not (found := self._find(source.table_name or "")):
            raise self.no_table(source.table_name or "")
        schema, name, kind, _, _ = found
        keys = self.cursor.execute(
            "SELECT constraint_column_names FROM duckdb_constraints() WHERE constraint_type = 'PRIMARY KEY' "
            "AND database_name = ? AND schema_name = ? AND table_name = ?",
            [self._alias, schema, name],
        ).fetchall()
        sql = f"SELECT * FROM {self._sql_name(schema, name)}"
        mark = self._file_stamp if kind == "table" else None
        return Rows(
            sql, columns_of(self.cursor, sql), keys[0][0] if keys else (), is_ordered=kind == "table", mark=mark
        )

    def begin(self, timezone: str) -> None:
        Path(self.url).parent.mkdir(parents=True, exist_ok=True)
        self._held = ExitStack()
        self._session = self._held.enter_context(self.cursor.cursor())  # a transaction writes to one database
        self._held.enter_context(self.job.running(self._session.interrupt, self._session.query_progress))
        self._attach("")
        self.execute("BEGIN")
        self._is_open = True

    def execute(self, sql: str) -> None:
        self._session.execute(sql).fetchall()
        self._is_open &= sql != "COMMIT"

    def inspect(self, table: str) -> Existing | None:
        if not (found := self._find(table)):
            return None
        schema, name, _, _, comment = found
        sql_name = self._sql_name(schema, name)
        types = dict(columns_of(self._session, f"FROM {sql_name}"))
        has_rows = bool(self._session.execute(f"SELECT 1 FROM {sql_name} LIMIT 1").fetchall())
        return Existing(
            sql_name, types, digest([os.stat(self.url).st_ino, name, types]), comment == SIGNATURE, has_rows
        )

    def create(self, table: str, columns: Sequence[Column], key: Sequence[str]) -> None:
        schema, _, name = table.rpartition(".")
        lines = [f"{quote_name(column.name)} {self.type_for(column)}" for column in columns]
        lines += [f"PRIMARY KEY ({', '.join(map(quote_name, key))})"] if key else []
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self._alias}.{quote_name(schema or 'main')}")
        self.execute(f"CREATE TABLE {self._sql_name(schema or 'main', name)} ({', '.join(lines)})")
        self.execute(f"COMMENT ON TABLE {self._sql_name(schema or 'main', name)} IS '{SIGNATURE}'")

    def type_for(self, column: Column) -> str:
        return column.type.replace(NULL_TYPE, "VARCHAR")

    def stage(self, rows: Query, table: Existing, key: Sequence[str]) -> str:
        cells, checks = [], []
        for name, own in rows.columns:
            cell, to = quote_name(name), table.types[name]
            cells.append(f"CAST({cell} AS {to}) AS {cell}")
            if not widens(own, to) and own != NULL_TYPE:
                changed = f"TRY_CAST(TRY_CAST({cell} AS {to}) AS {own}) IS DISTINCT FROM {cell}"
                is_parsed = own == "VARCHAR" and not is_number(to) and not to.startswith(("DATE", "TIME"))
                checks.append(
                    (name, to, f"{cell} NOTNULL AND TRY_CAST({cell} AS {to}) ISNULL" if is_parsed else changed)
                )
        refuse_first(self.cursor, rows, checks)
        return f"SELECT {', '.join(cells)} FROM ({rows.sql})"

    def stamp(self, table: str) -> str | None:
        if not (found := self._find(table)):
            return None
        sql = f"FROM {self._sql_name(*found[:2])}"
        return content_digest(self._session, sql, columns_of(self._session, sql))

    def _attach(self, options: str) -> None:
        assert self._held is not None
        self._alias, self._is_open = f"file_{os.urandom(6).hex()}", False
        self._session.execute(f"ATTACH {quote_text(self.url)} AS {self._alias} {options}")
        self._held.callback(self._detach)

    def _detach(self) -> None:
        self._session.execute(f"{'ROLLBACK; ' if self._is_open else ''}USE memory; DETACH {self._alias}")

    def _listed(self) -> list[tuple[Any, ...]]:
        return self._session.execute(
            "SELECT schema_name, table_name, 'table', estimated_size, comment FROM duckdb_tables() "
            "WHERE database_name = $1 UNION ALL SELECT schema_name, view_name, 'view', NULL, comment "
            "FROM duckdb_views() WHERE database_name = $1 ORDER BY 1, 2",
            [self._alias],
        ).fetchall()

    def _find(self, table: str) -> tuple[Any, ...] | None:
        wanted = (table.lower(), f"main.{table.lower()}")
        return next((row for row in self._listed() if f"{row[0]}.{row[1]}".lower() in wanted), None)

    def _sql_name(self, schema: str, name: str) -> str:
        return f"{self._alias}.{quote_name(schema)}.{quote_name(name)}"
