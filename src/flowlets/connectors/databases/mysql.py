"""Reads MySQL and MariaDB. The server writes each row as one line of CSV, which DuckDB then types."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from flowlets.connectors.base import require_extra
from flowlets.connectors.databases.driver import Driver, Rows, TableInfo, TryAgain, subquery
from flowlets.engines.duckdb.paths import path_list
from flowlets.model.errors import FlowletsError, suggest
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import INSTANT, MOST_DIGITS

if TYPE_CHECKING:
    from flowlets.model.source import Source

_SESSION = (
    "SET SESSION time_zone = '+00:00', sql_select_limit = 18446744073709551615, net_write_timeout = 600",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",  # for one transaction, it would allow DROP
    "START TRANSACTION WITH CONSISTENT SNAPSHOT",
)
_CSV = (
    "auto_detect=false, header=false, hive_partitioning=false, delim=',', quote='\"', escape='\"', new_line='\\n',"
    " allow_quoted_nulls=false"
)
_TEXT_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")
_FLAG_OPTIONS = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
_NUMBER_OPTIONS = ("connect_timeout", "read_timeout")
_INTEGERS = {"TINY": "TINYINT", "SHORT": "SMALLINT", "INT24": "INTEGER", "LONG": "INTEGER", "LONGLONG": "BIGINT"}
_STRINGS = ("VARCHAR", "VAR_STRING", "STRING", "TINY_BLOB", "BLOB", "MEDIUM_BLOB", "LONG_BLOB", "GEOMETRY", "VECTOR")
_UNSIGNED, _BINARY_CHARSET = 32, 63
_NO_TABLE, _TABLE_CHANGED = 1146, 1412


class _Transfer(NamedTuple):
    """How one column travels. `{}` stands for its value."""

    type: str
    sent: str = "{}"  # MySQL's SQL for its text
    received: str = ""  # DuckDB's for its value; by default a cast
    loose: str | None = None  # the type that it takes if all values fit; zero dates do not

    def field(self, name: str) -> str:
        """Write MySQL's SQL for its field of a line. CONCAT gives NULL for a line that is too long."""
        text = f"CONVERT({self.sent.format(_quoted(name))} USING utf8mb4)"
        return f"""IF({_quoted(name)} IS NULL, '', CONCAT('"', REPLACE({text}, '"', '""'), '"'))"""

    def value(self, text: str) -> str:
        return self.received.format(text) or f"CAST({text} AS {self.type})"


class MySQL(Driver):
    def connect(self, sources: Sequence[Source]) -> None:
        self._library = require_extra("pymysql", "mysql")
        self.errors, self._held = (self._library.MySQLError,), ExitStack()
        self._server = self._open()
        self._held.callback(self._disconnect)
        self._held.enter_context(self.job.running(self._cancel, lambda: -1))
        for statement in _SESSION:
            self._fetch(statement)

    def close(self) -> None:
        if hasattr(self, "_held"):
            self._held.close()

    def tables(self) -> list[TableInfo]:
        found = self._fetch(
            "SELECT IF(table_schema = DATABASE(), table_name, CONCAT(table_schema, '.', table_name)),"
            " table_type, table_rows FROM information_schema.tables WHERE IFNULL(table_schema = DATABASE(),"
            " table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')) ORDER BY 1"
        )
        return [
            TableInfo(name.decode(), "view" if b"VIEW" in kind else "table", None if rows is None else int(rows))
            for name, kind, rows in found
        ]

    def read(self, source: Source) -> Rows:
        try:
            if source.query:
                return self._read(f"{subquery(source.query)} AS source", [])
            table = ".".join(map(_quoted, (source.table_name or "").split(".", 1)))
            keys = self._fetch(f"SHOW KEYS FROM {table} WHERE Key_name = 'PRIMARY'")
            return self._read(table, [row[4].decode() for row in keys])
        except self._library.MySQLError as error:
            if error.args[0] == _NO_TABLE and source.table_name:
                raise self.no_table(source.table_name) from None
            if error.args[0] == _TABLE_CHANGED:
                raise TryAgain(self.explain(error)) from None
            raise

    def explain(self, error: Exception) -> str:
        return str(error.args[-1] if error.args else error) or "the connection is closed"

    def _read(self, table: str, key: Sequence[str]) -> Rows:
        self._fetch(f"SELECT * FROM {table} LIMIT 0")
        transfers = {field.name: self._transfer(field) for field in self._server._result.fields}
        fields = ", ',', ".join(transfer.field(name) for name, transfer in transfers.items())
        path, longest = self._download(f"SELECT CONCAT('0,', {fields}, CHAR(10 USING utf8mb4)) FROM {table}")
        texts = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(transfers) + 1))
        lines = f"read_csv({path_list([path])}, {_CSV}, max_line_size={max(longest + 2, 2**21)}, columns={{{texts}}})"
        values = (f"{own.value(f'c{at}')} AS {quote_name(name)}" for at, (name, own) in enumerate(transfers.items(), 1))
        columns = [Column(name, transfer.type) for name, transfer in transfers.items()]
        loose = {name: transfer.loose for name, transfer in transfers.items() if transfer.loose}
        key = key if transfers.keys() >= set(key) else []  # an invisible column is not read
        return Rows(f"SELECT {', '.join(values)} FROM {lines}", columns, key, loose)

    def _transfer(self, field: Any) -> _Transfer:
        kinds = {name for name, code in vars(self._library.FIELD_TYPE).items() if code == field.type_code}
        is_unsigned = bool(field.flags & _UNSIGNED)
        if whole := next((ours for kind, ours in _INTEGERS.items() if kind in kinds), None):
            return _Transfer(f"U{whole}" if is_unsigned else whole)
        if kinds & {"DECIMAL", "NEWDECIMAL"}:
            digits = field.length - bool(field.scale) - (not is_unsigned)  # the length counts the point and the sign
            if digits > MOST_DIGITS:
                return _Transfer("VARCHAR", "{} + 0", loose="DECIMAL")
            return _Transfer(f"DECIMAL({max(digits, field.scale, 1)},{field.scale})")
        if kinds & {"FLOAT", "DOUBLE"}:  # as itself, a FLOAT is sent with six digits
            name = "FLOAT" if "FLOAT" in kinds else "DOUBLE"
            return _Transfer(name, "{} * 1e0", f"CAST(CAST({{}} AS DOUBLE) AS {name})")
        if kinds & {"YEAR", "BIT"}:
            return _Transfer("SMALLINT" if "YEAR" in kinds else "UBIGINT", "CAST({} AS UNSIGNED)")
        if "TIMESTAMP" in kinds:
            return _Transfer("VARCHAR", "CONCAT({}, '+00')", loose=INSTANT)
        if kinds & {"DATE", "NEWDATE", "DATETIME"}:
            return _Transfer("VARCHAR", loose="TIMESTAMP" if "DATETIME" in kinds else "DATE")
        if kinds.intersection(_STRINGS) and field.charsetnr == _BINARY_CHARSET:
            return _Transfer("BLOB", "HEX({})", "unhex({})")
        return _Transfer("VARCHAR")

    def _download(self, query: str) -> tuple[Path, int]:
        """Write a query's lines to a file. Also return the length of the longest."""
        [(scratch,)] = self.cursor.execute("SELECT current_setting('temp_directory')").fetchall()
        path, longest = Path(self._held.enter_context(tempfile.TemporaryDirectory(dir=scratch))) / "rows", 0
        self._stream = self._server.cursor(self._library.cursors.SSCursor)
        self._stream.execute(query)
        with open(path, "wb") as file:
            while lines := [line for (line,) in self._stream.fetchmany(2000)]:
                self.job.raise_if_cancelled()
                if None in lines:
                    cause = "a row is longer than the server's max_allowed_packet"
                    raise FlowletsError(cause, "raise that, or leave the long column out with a `query`")
                longest = max(longest, *map(len, lines))
                file.writelines(lines)
        return path, longest

    def _fetch(self, sql: str) -> Sequence[Any]:
        with self._server.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def _open(self) -> Any:
        """Connect. Values stay the server's own bytes."""
        try:
            url = urlsplit(self.url)
            options: dict[str, Any] = {"host": url.hostname, "port": url.port or 3306, "connect_timeout": 10}
            for name, text in parse_qsl(url.query):
                if name not in (known := (*_TEXT_OPTIONS, *_FLAG_OPTIONS, *_NUMBER_OPTIONS)):
                    raise FlowletsError(f"its url has the unknown option {name!r}", suggest(name, known, most=9))
                is_set = text.lower() in ("1", "true")
                options[name] = is_set if name in _FLAG_OPTIONS else int(text) if name in _NUMBER_OPTIONS else text
        except ValueError:
            fix = "write mysql://user:password@host:3306/database, with %-escapes in the password"
            raise FlowletsError("its url cannot be read", fix) from None
        password = (self.connection and self.connection.value("password")) or unquote(url.password or "")
        return self._library.connect(
            user=unquote(url.username or "") or None,
            password=password.encode(),
            database=unquote(url.path.lstrip("/")) or None,
            charset="utf8mb4",
            use_unicode=False,
            conv=self._library.converters.encoders,
            **options,
        )

    def _cancel(self) -> None:
        """Stop the server's query, which takes a connection of its own."""

        def kill() -> None:
            with suppress(*self.errors), self._open() as other:
                other.query(f"KILL CONNECTION {self._server.thread_id()}")

        threading.Thread(target=kill, daemon=True).start()

    def _disconnect(self) -> None:
        """Close without reading the rest of an abandoned stream, as the library would."""
        if stream := getattr(self, "_stream", None):
            stream.connection = None
        if self._server._result:
            self._server._result.unbuffered_active = False
        with suppress(*self.errors):
            self._server.close()


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
