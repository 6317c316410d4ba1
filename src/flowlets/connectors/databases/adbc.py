"""What the drivers that speak ADBC share: rows stream between the database and DuckDB as Arrow, with no pyarrow."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from flowlets.connectors.base import require_extra
from flowlets.connectors.databases.driver import WritingDriver


class AdbcDriver(WritingDriver):
    _connection: Any = None

    def open(self, extra: str, module: str, uri: str) -> None:
        library = require_extra(module, extra)
        self._manager = require_extra("adbc_driver_manager", extra)
        self.errors = (self._manager.Error,)
        self._streams, self._held = ExitStack(), ExitStack()
        self._connection = self._manager.AdbcConnection(self._held.enter_context(library.connect(uri)))
        self._held.push(self._connection)
        self._held.enter_context(self.job.running(self._cancel, lambda: -1))

    def close(self) -> None:
        if hasattr(self, "_held"):
            with self._held:
                self._cancel()  # or an abandoned stream would be read to its end
                self._streams.close()

    def execute(self, sql: str) -> None:
        with self._statement() as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    def stream(self, sql: str) -> str:
        """Start a query, and return the name under which DuckDB can read its rows, once and before the next query."""
        name = f"stream_{os.urandom(6).hex()}"
        statement = self._new_statement()
        self._streams.push(statement)
        self.tune(statement)
        statement.set_sql_query(sql)
        handle, _ = statement.execute_query()
        self.cursor.register(name, handle.__arrow_c_stream__())
        self._streams.callback(self.cursor.unregister, name)
        return name

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self.cursor.execute(f"FROM {self.stream(sql)}").fetchall()

    def ingest(self, select: str, table: str, options: Sequence[tuple[str, str]] = ()) -> None:
        """Append DuckDB's rows to a table. Nothing checks the types, so they must be the table's own."""
        with self._statement() as statement:
            given = {"target_table": table, "mode": "adbc.ingest.mode.append", **dict(options)}
            statement.set_options(**{f"adbc.ingest.{key}": value for key, value in given.items()})
            statement.bind_stream(self.cursor.sql(select).__arrow_c_stream__())
            statement.execute_update()

    def tune(self, statement: Any) -> None:
        """Set the options of a query's statement."""

    def explain(self, error: Exception) -> str:
        """Keep the database's own words, without the driver's, and without SQL that the user never wrote."""
        text = re.split(r"\n(?:LINE \d+|Query was|query):|\. SQLSTATE", str(error), flags=re.IGNORECASE)[0]
        text = re.sub(r"^[A-Z_]+: (\[\w+\] )?(Failed to [\w ]+: )*", "", text)
        return " ".join(re.split("ERROR: +", text)[-1].split())

    def _new_statement(self) -> Any:
        self._streams.close()
        self.job.raise_if_cancelled()
        return self._manager.AdbcStatement(self._connection)

    @contextmanager
    def _statement(self) -> Iterator[Any]:
        with self._new_statement() as statement:
            yield statement

    def _cancel(self) -> None:
        if self._connection:
            with suppress(*self.errors):
                self._connection.cancel()
