"""Reads a Delta table, local or on S3. Its files alone would give deleted rows too, so deltalake reads it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from flowlets.connectors.base import require_extra
from flowlets.connectors.databases.driver import Changes, Driver, Rows, columns_of
from flowlets.model.connection import storage_options
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import scheme_of

if TYPE_CHECKING:
    from flowlets.model.source import Source


class Delta(Driver):
    def connect(self, sources: Sequence[Source]) -> None:
        self._library = require_extra("deltalake", "delta")
        self.errors = (require_extra("deltalake.exceptions", "delta").DeltaError,)
        self._table = self._library.DeltaTable(self.url, storage_options=self._options())
        self._mark = [self._table.metadata().id, self._table.version()]

    def close(self) -> None:
        pass

    def read(self, source: Source) -> Rows:
        if source.table_name or source.query:
            key = "table" if source.table_name else "query"
            raise FlowletsError(f"a Delta table takes no {key}", "remove it", Location(keys=(key,)))
        name = f"delta_{os.urandom(6).hex()}"
        stream = self._library.QueryBuilder().register("delta", self._table).execute("SELECT * FROM delta")
        self.cursor.register(name, stream.__arrow_c_stream__())
        return Rows(f"SELECT * FROM {name}", columns_of(self.cursor, f"FROM {name}"), mark=self._mark)

    def changes(self, source: Source, mark: Any) -> Changes | None:
        return Changes(None) if mark == self._mark else None

    def explain(self, error: Exception) -> str:
        return " ".join(re.sub(r"\x1b\[[0-9;]*m|↳", "", str(error)).split())

    def _options(self) -> dict[str, str] | None:
        if not scheme_of(self.url):
            return None
        options = storage_options(self.connection)
        is_plain = options.get("aws_endpoint", "").startswith("http://")
        return options | {"aws_allow_http": str(is_plain).lower(), "max_retries": "3", "retry_timeout": "30s"}
