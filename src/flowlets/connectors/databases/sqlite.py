"""Reads and writes SQLite files.

A column there can hold any mix of values, and the driver takes its type from the first ones. So each read first asks
what the columns really hold.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flowlets.connectors.databases.adbc import AdbcDriver
from flowlets.connectors.databases.comparing import content_digest
from flowlets.connectors.databases.driver import (
    SIGNATURE,
    Changes,
    Existing,
    Rows,
    TableInfo,
    columns_of,
    refuse_first,
    subquery,
)
from flowlets.disk import stamp_if_any
from flowlets.model.digest import digest
from flowlets.model.errors import NeedsData
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Column, Query
from flowlets.model.types import INSTANT, decimal_scale, is_decimal, is_float, is_nested, widens

if TYPE_CHECKING:
    from flowlets.model.source import Source

_WAIT = 30_000  # milliseconds, for another program's lock
# Each storage class, with a value of it and DuckDB's type.
_CLASSES = {"integer": ("0", "BIGINT"), "real": ("0.0", "DOUBLE"), "text": ("''", "VARCHAR"), "blob": ("x'00'", "BLOB")}
_LOOSE = {"DATE": "DATE", "DATETIME": "TIMESTAMP", "TIMESTAMP": "TIMESTAMP", "TIMESTAMPTZ": INSTANT}
_EMPTY = {"INTEGER": "integer", "REAL": "real", "NUMERIC": "text", "TEXT": "text", "BLOB": "text"}  # by affinity


class _Survey(NamedTuple):
    """What a column holds."""

    classes: list[str]
    has_null: bool
    least: int  # if all its values are numbers
    greatest: int


class SQLite(AdbcDriver):
    _stages = 0

    def connect(self, sources: Sequence[Source]) -> None:
        if not os.path.isfile(self.url):
            raise NeedsData("there is no such file", "paths are relative to the project's root")
        # In WAL mode a commit shows some time after its last write, so no stamp proves that it was seen.
        has_log = os.path.exists(f"{self.url}-wal")
        self._file_stamp = None if has_log else stamp_if_any(self.url)
        self._open("ro")
        self.execute("BEGIN")

    def tables(self) -> list[TableInfo]:
        found = self.fetch("SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1")
        return [TableInfo(name, kind) for name, kind in found if not name.startswith("sqlite_")]

    def changes(self, source: Source, mark: Any) -> Changes | None:
        return Changes(None) if mark == self._file_stamp else None

    def read(self, source: Source) -> Rows:
        if source.query:
            query = subquery(source.query)
            empty = self.stream(f"SELECT * FROM {query} LIMIT 0")
            return self._select(query, {column.name: "" for column in columns_of(self.cursor, f"FROM {empty}")})
        if not (found := self._find(source.table_name or "")):
            raise self.no_table(source.table_name or "")
        name, kind, _ = found
        fields = self._fields(name)
        key = [column for column, _, position in sorted(fields, key=lambda field: field[2]) if position]
        rows = self._select(quote_name(name), {column: declared for column, declared, _ in fields}, key)
        # A view may read the clock.
        return rows._replace(mark=self._file_stamp, is_ordered=True) if kind == "table" else rows

    def begin(self, timezone: str) -> None:
        Path(self.url).parent.mkdir(parents=True, exist_ok=True)
        self._open("rwc")
        self.execute("BEGIN IMMEDIATE")

    def inspect(self, table: str) -> Existing | None:
        if not (found := self._find(table)):
            return None
        name, _, definition = found
        types = {column: declared for column, declared, _ in self._fields(name)}
        has_rows = bool(self.fetch(f"SELECT 1 FROM main.{quote_name(name)} LIMIT 1"))
        identity = digest([os.stat(self.url).st_ino, definition])
        return Existing(f"main.{quote_name(name)}", types, identity, SIGNATURE in definition, has_rows)

    def create(self, table: str, columns: Sequence[Column], key: Sequence[str]) -> None:
        lines = [f"{quote_name(column.name)} {self.type_for(column)}" for column in columns]
        lines += [f"PRIMARY KEY ({', '.join(map(quote_name, key))})"] if key else []
        self.execute(f"CREATE TABLE main.{quote_name(table)} (/* {SIGNATURE} */ {', '.join(lines)})")

    def type_for(self, column: Column) -> str:
        """A declared type with TEXT in it keeps text as it is, where DECIMAL would make a double of it."""
        if is_decimal(column.type):
            return column.type.replace("DECIMAL", "DECIMAL_TEXT")
        if widens(column.type, "BIGINT") and decimal_scale(column.type) == 0:
            return "INTEGER"
        if decimal_scale(column.type) == 0:
            return "DECIMAL_TEXT"
        named = {"FLOAT": "REAL", "DOUBLE": "REAL", INSTANT: "TIMESTAMPTZ"}
        return (
            column.type if column.type in ("BOOLEAN", "BLOB", "DATE", "TIMESTAMP") else named.get(column.type, "TEXT")
        )

    def stage(self, rows: Query, table: Existing, key: Sequence[str]) -> str:
        self._stages += 1
        stage, cells, checks = f"flowlets_stage_{self._stages}", [], []
        for column in rows.columns:
            value, changed = _sent(column, _affinity(table.types[column.name]))
            cells.append(f"{value} AS {quote_name(column.name)}")
            checks += [(column.name, table.types[column.name] or "untyped", changed)] if changed else []
        refuse_first(self.cursor, rows, checks)
        lines = (f"{quote_name(name)} {_affinity(table.types[name])}" for name, _ in rows.columns)
        self.execute(f"CREATE TEMP TABLE {stage} ({', '.join(lines)})")
        self.ingest(f"SELECT {', '.join(cells)} FROM ({rows.sql})", stage, [("temporary", "true")])
        if key and table.has_rows:
            self.execute(f"CREATE UNIQUE INDEX temp.{stage}_key ON {stage} ({', '.join(map(quote_name, key))})")
        return f"SELECT * FROM temp.{stage}"

    def stamp(self, table: str) -> str | None:
        if not (found := self._find(table)):
            return None
        rows = self._select(quote_name(found[0]), {column: "" for column, _, _ in self._fields(found[0])})
        return digest([found, content_digest(self.cursor, rows.sql, rows.columns)])

    def tune(self, statement: Any) -> None:
        statement.set_options(**{"adbc.sqlite.query.batch_rows": "16384"})

    def _open(self, mode: str) -> None:
        self.open("sqlite", "adbc_driver_sqlite", f"{Path(self.url).as_uri()}?mode={mode}")
        self.fetch(f"PRAGMA busy_timeout = {_WAIT}")

    def _find(self, table: str) -> tuple[Any, ...] | None:
        named = f"name = {quote_text(table)} COLLATE NOCASE AND type IN ('table', 'view')"
        return next(iter(self.fetch(f"SELECT name, type, sql FROM sqlite_master WHERE {named}")), None)

    def _fields(self, table: str) -> list[tuple[Any, ...]]:
        return self.fetch(
            f"SELECT name, upper(type), pk FROM pragma_table_xinfo({quote_text(table)}) WHERE hidden <> 1"
        )

    def _survey(self, rows: str, names: Sequence[str]) -> list[_Survey]:
        """Find the storage classes in each column. A blob sorts after all else."""
        surveys = []
        for start in range(0, len(names), 200):  # a SELECT has at most 2,000 columns
            cells = ", ".join(
                f"coalesce(max(typeof({cell}) = 'integer'), 0), coalesce(max(typeof({cell}) = 'real'), 0), "
                f"coalesce(max(typeof({cell}) = 'text'), 0), typeof(max({cell})) = 'blob', count({cell}) < count(*), "
                f"CAST(coalesce(min({cell}), 0) AS INTEGER), CAST(coalesce(max({cell}), 0) AS INTEGER)"
                for cell in map(quote_name, names[start : start + 200])
            )
            (found,) = self.fetch(f"SELECT {cells} FROM {rows}")
            for at in range(0, len(found), 7):
                *has, has_null, least, greatest = found[at : at + 7]
                classes = [name for name, is_there in zip(_CLASSES, has, strict=True) if is_there]
                surveys.append(_Survey(classes, bool(has_null), least, greatest))
        return surveys

    def _select(self, rows: str, declared: dict[str, str], key: Sequence[str] = ()) -> Rows:
        """Send each storage class of a column on its own, after one row that shows the driver their types."""
        first, sent, cells, columns, loose = ["1 AS is_first"], ["0"], [], [], {}
        for (name, said), survey in zip(declared.items(), self._survey(rows, list(declared)), strict=True):
            unseen = "blob" if "BLOB" in said else "integer" if "BOOL" in said else _EMPTY[_affinity(said)]
            classes = survey.classes or [unseen]
            parts = []
            for held in classes:
                own, value = f"c{len(sent)}", quote_name(name)
                first.append(f"{_CLASSES[held][0]} AS {own}")
                sent.append(
                    f"+{value}" if len(classes) == 1 else f"CASE typeof({value}) WHEN '{held}' THEN {value} END"
                )
                parts.append(own)
            type_name = _type_of(classes, survey, said)
            cells.append(f"coalesce({', '.join(f'CAST({own} AS {type_name})' for own in parts)}) AS {quote_name(name)}")
            columns.append(Column(name, type_name))
            if name in key and (survey.has_null or len(classes) > 1):
                key = ()
            wanted = "DECIMAL" if said.startswith("DECIMAL_TEXT") else _LOOSE.get(said)
            if wanted and type_name == "VARCHAR" and name not in key:
                loose[name] = wanted
        stream = self.stream(f"SELECT {', '.join(first)} UNION ALL SELECT {', '.join(sent)} FROM {rows}")
        return Rows(f"SELECT {', '.join(cells)} FROM {stream} WHERE is_first = 0", columns, key, loose)


def _affinity(declared: str) -> str:
    """Apply SQLite's rules for what a declared type does to values."""
    rules = {"INT": "INTEGER", "CHAR|CLOB|TEXT": "TEXT", "BLOB|^$|^ANY$": "BLOB", "REAL|FLOA|DOUB": "REAL"}
    return next((affinity for pattern, affinity in rules.items() if re.search(pattern, declared)), "NUMERIC")


def _type_of(classes: Sequence[str], survey: _Survey, declared: str) -> str:
    if classes == ["integer"] and declared.startswith("BOOL") and 0 <= survey.least <= survey.greatest <= 1:
        return "BOOLEAN"
    if len(classes) == 1:
        return _CLASSES[classes[0]][1]
    fits_a_double = classes == ["integer", "real"] and max(-survey.least, survey.greatest) <= 2**53
    return "DOUBLE" if fits_a_double else "VARCHAR"


def _sent(column: Column, affinity: str) -> tuple[str, str | None]:
    """Write a value as it is sent, and the condition under which a column of that affinity would change it."""
    cell, kind = quote_name(column.name), column.type
    text = f"CAST({f'to_json({cell})' if is_nested(kind) else cell} AS VARCHAR)"
    if kind == INSTANT:  # SQLite's functions need the minutes of an offset
        text = rf"regexp_replace({text}, '(:.*[+-][0-9]{{2}})$', '\1:00')"
    if kind == "BLOB":
        return cell, None
    if is_float(kind):
        return (text, None) if affinity == "TEXT" else (f"CAST({cell} AS DOUBLE)", f"isnan({cell})")
    if kind == "BOOLEAN" or (decimal_scale(kind) == 0 and widens(kind, "BIGINT")):
        whole = f"CAST({cell} AS BIGINT)"
        return whole, f"CAST(CAST({whole} AS DOUBLE) AS HUGEINT) <> {whole}" if affinity == "REAL" else None
    if affinity in ("TEXT", "BLOB"):
        return text, None
    double, whole = f"CAST(TRY_CAST({text} AS DOUBLE) AS VARCHAR)", f"CAST(TRY_CAST({text} AS BIGINT) AS VARCHAR)"
    if decimal_scale(kind) == 0 and affinity != "REAL":
        return f"CAST({cell} AS BIGINT)", f"{whole} IS DISTINCT FROM {text}"
    if decimal_scale(kind) is not None:
        return f"CAST({text} AS DOUBLE)", f"TRY_CAST({double} AS {kind}) IS DISTINCT FROM {cell}"
    kept = f"{text} IS NOT DISTINCT FROM {double if affinity == 'REAL' else whole}"
    return text, f"regexp_matches({text}, '[0-9]') AND {double} NOTNULL AND NOT ({kept})"
