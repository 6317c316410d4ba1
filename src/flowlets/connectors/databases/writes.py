"""Writes a table of a database, in one transaction. With a key, only the rows that changed are sent.

For each table the store keeps a ledger: that the project may replace it, and after a keyed write the rows and the
table's stamp. While the stamp holds, the table still has those rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from flowlets.connectors import registry
from flowlets.connectors.base import Sink, Writing, interruptible, local_path, not_ours
from flowlets.connectors.databases.comparing import names_of, not_in
from flowlets.connectors.databases.copies import transfer_cursor
from flowlets.connectors.databases.driver import Existing, WritingDriver, naming, opened
from flowlets.connectors.files import require_not_own
from flowlets.connectors.store import parts
from flowlets.connectors.store.manifest import Manifest, Part
from flowlets.connectors.store.table import Table, Writer
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.digest import digest
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.model.job import Job
from flowlets.model.names import quote_name, scheme_of
from flowlets.model.pipeline import Write
from flowlets.model.tables import Column, Query
from flowlets.project.project import Project


class TableSink(Sink):
    def __init__(self, project: Project, write: Write) -> None:
        super().__init__(project, write)
        self._table = write.table_name or ""
        if scheme_of(write.path):
            raise FlowletsError(f"{write.path} is not a local file", "name a `connection` to write a table on a server")
        if write.path:
            require_not_own(project, local_path(project, write.path))
        else:
            registry.connection_named(project, write.connection or "")
        self._database = self._database_of(write.path, write.connection)
        self.address = f"{self._database}/{_bare(self._table)}"
        for name, summary in project.index.of_kind("source").items() if write.mode == "replace" else ():
            is_same = _bare(summary.get("table") or "") == _bare(self._table)
            if is_same and self._database_of(summary["path"], summary["connection"]) == self._database:
                cause = f"{write.address} is the table of the source {name!r}, and a run never replaces a source"
                raise FlowletsError(cause, 'write another table, or set mode = "upsert"')

    def stage(self, writing: Writing, rows: Query) -> str:
        return interruptible(writing.job, partial(self._stage, writing, rows))

    def _stage(self, writing: Writing, rows: Query) -> str:
        cursor, write = writing.cursor, self.write
        self.project.writable_store()
        ledger = Table(self.project.store_folder / "written", digest(self.address)[-24:])
        writer = writing.enter_context(ledger.writing(writing.job))
        landed = parts.write(writer, cursor, rows._replace(sql=f"SELECT *, 0 AS {parts.ROW} FROM ({rows.sql})"))
        count, rows = sum(part.rows for part in landed), _read(writer, landed, rows.columns)
        key = checked_key(cursor, rows, write.key)

        driver = writing.shared(self._database, partial(self._transaction, writing))
        with naming(write, driver):
            table = self._table_for(driver, rows.columns, key)
            known = writer.manifest.made_from or {}
            was_ours = known.get("owns") == table.identity
            if write.mode == "replace" and table.has_rows and not (was_ours or table.is_signed or writing.overwrite):
                raise not_ours(f"the table {self._table}")
            shape = digest([rows.columns, key, write.mode, self.project.settings.timezone])
            is_known = table.has_rows and known.get("shape") == shape and known["stamp"] == driver.stamp(self._table)
            sent = self._send(driver, table, rows, key, writer if is_known else None)
            owns = table.identity if was_ours or write.mode == "replace" else None
            stamp = driver.stamp(self._table) if key else None
        if owns and not was_ours and not table.has_rows:  # now, so that a kill after the commit does not disown it
            writer.commit(Manifest(made_from={"owns": owns}))
        made_from = {"owns": owns, "shape": stamp and shape, "stamp": stamp}
        writing.on_commit(partial(writer.commit, Manifest(parts=landed if stamp else (), made_from=made_from)))
        return f"wrote {counted(count, 'row')} to {write.address}{sent}"

    def stamp(self, job: Job) -> str | None:
        with (
            suppress(FlowletsError),  # the write itself will say what is wrong
            transfer_cursor(self.project, job) as cursor,
            opened(self.project, self.write, cursor, job) as driver,
            naming(self.write, driver),
        ):
            driver.connect([])
            return driver.stamp(self._table) if isinstance(driver, WritingDriver) else None
        return None

    def _database_of(self, path: str | None, connection: str | None) -> str:
        return str(local_path(self.project, path)) if path else f"connection:{connection}".lower()

    @contextmanager
    def _transaction(self, writing: Writing) -> Iterator[WritingDriver]:
        with opened(self.project, self.write, writing.cursor, writing.job) as driver:
            if not isinstance(driver, WritingDriver):
                raise FlowletsError(f"Flowlets can read {self.write.address}, but not write it", "write somewhere else")

            def commit() -> None:
                with naming(self.write, driver):
                    driver.execute("COMMIT")

            with naming(self.write, driver):
                driver.begin(self.project.settings.timezone)
            writing.on_commit(commit)
            yield driver

    def _table_for(self, driver: WritingDriver, columns: Sequence[Column], key: Sequence[Column]) -> Existing:
        """Find or create the table. One that Flowlets made gains the columns that the rows have gained."""
        if table := driver.inspect(self._table):
            missing = [column for column in columns if not _own_name(column.name, table)]
            if not missing:
                return table
            if not table.is_signed:
                fix = suggest(missing[0].name, table.types) or "drop it in the pipeline, or add it to the table"
                raise FlowletsError(f"the table {self._table} has no column {missing[0].name!r}", fix)
            for column in missing:
                driver.execute(f"ALTER TABLE {table.sql_name} ADD {quote_name(column.name)} {driver.type_for(column)}")
        else:
            driver.create(self._table, columns, [column.name for column in key])
        table = driver.inspect(self._table)
        assert table
        return table

    def _send(
        self, driver: WritingDriver, table: Existing, rows: Query, key: Sequence[Column], ledger: Writer | None
    ) -> str:
        """Make the table hold the rows. Returns what to add to the notice."""
        target, replaces = table.sql_name, self.write.mode == "replace"
        key_names = [_own_name(column.name, table) or "" for column in key]
        if not key or not table.has_rows:
            if table.has_rows:
                driver.clear(table)
            driver.insert(_renamed(rows, table), table, key_names)
            return ""
        same = " AND ".join(f"held.{quote_name(name)} = given.{quote_name(name)}" for name in key_names)
        sent = ""
        if ledger:
            old, cursor = parts.select(ledger.folder, ledger.manifest.parts, rows.columns), driver.cursor
            gone = not_in(f"SELECT {names_of(key)} FROM ({old})", rows.sql, key)
            changed, rows = _aside(ledger, cursor, not_in(rows.sql, old, rows.columns), rows.columns)
            removed, gone_keys = _aside(ledger, cursor, gone, key) if replaces else (0, rows)
            if removed:
                keys = driver.stage(_renamed(gone_keys, table), table, key_names)
                driver.execute(f"DELETE FROM {target} AS held WHERE ({_list(key_names)}) IN ({keys})")
            sent = f": {changed:,} sent" + (f", {removed:,} deleted" if removed else "")
            if not changed:
                return sent
        rows = _renamed(rows, table)
        given, names = driver.stage(rows, table, key_names), [column.name for column in rows.columns]
        if replaces and not ledger:
            driver.execute(
                f"DELETE FROM {target} AS held WHERE NOT EXISTS (SELECT 1 FROM ({given}) AS given WHERE {same})"
            )
        if others := [name for name in names if name not in key_names]:
            changes = ", ".join(f"{quote_name(name)} = given.{quote_name(name)}" for name in others)
            where = f"{same} AND {driver.differs(others)}"
            driver.execute(f"UPDATE {target} AS held SET {changes} FROM ({given}) AS given WHERE {where}")
        new = f"SELECT * FROM ({given}) AS given WHERE NOT EXISTS (SELECT 1 FROM {target} AS held WHERE {same})"
        driver.insert_selected(table, names, new)
        return sent


def _bare(table: str) -> str:
    return table.lower().replace('"', "").removeprefix("public.").removeprefix("main.")


def _list(names: Sequence[str]) -> str:
    return ", ".join(map(quote_name, names))


def _aside(writer: Writer, cursor: Cursor, sql: str, columns: Sequence[Column]) -> tuple[int, Query]:
    """Compute rows into a file that goes when the writer does. Returns their number, and how to read them."""
    landed = parts.write(writer, cursor, Query(f"SELECT *, 0 AS {parts.ROW} FROM ({sql})", tuple(columns)))
    return sum(part.rows for part in landed), _read(writer, landed, columns)


def _read(writer: Writer, landed: Sequence[Part], columns: Sequence[Column]) -> Query:
    return Query(f"SELECT {names_of(columns)} FROM ({parts.select(writer.folder, landed, columns)})", tuple(columns))


def _own_name(name: str, table: Existing) -> str | None:
    return name if name in table.types else next((own for own in table.types if own.lower() == name.lower()), None)


def _renamed(rows: Query, table: Existing) -> Query:
    """Spell the names of the columns as the table does."""
    columns = tuple(Column(_own_name(name, table) or name, type_name) for name, type_name in rows.columns)
    return Query(f"SELECT * FROM ({rows.sql}) AS given({names_of(columns)})", columns)


def checked_key(cursor: Cursor, rows: Query, names: Sequence[str]) -> list[Column]:
    """Find the key's columns, and refuse a key that is NULL or repeated."""
    place, known = Location(keys=("key",)), {column.name.lower(): column for column in rows.columns}
    for name in names:
        if name.lower() not in known:
            raise FlowletsError(f"the rows have no column {name!r}", suggest(name, dict(rows.columns)), place)
    key = [known[name] for name in dict.fromkeys(name.lower() for name in names)]
    if key:
        is_null = " OR ".join(f"{quote_name(column.name)} IS NULL" for column in key)
        texts = ", ".join(f"CAST({quote_name(column.name)} AS VARCHAR)" for column in key)
        query = f"SELECT count(*), {texts} FROM ({rows.sql}) GROUP BY {names_of(key)} HAVING count(*) > 1 OR {is_null}"
        for count, *values in cursor.execute(f"{query} ORDER BY ALL LIMIT 1").fetchall():
            if None in values:
                cause = f"the key column {key[values.index(None)].name!r} is NULL in {counted(count, 'row')}"
                raise FlowletsError(cause, "fill or filter those rows before the write", place)
            pairs = ", ".join(f"{column.name} = {shown(value)}" for column, value in zip(key, values, strict=True))
            raise FlowletsError(f"the key {pairs} is repeated, in {count:,} rows", "dedupe before the write", place)
    return key
