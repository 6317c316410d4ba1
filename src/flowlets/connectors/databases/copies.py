"""Keeps the typed local copy of a database's table or query, in the store, and brings it up to date."""

from __future__ import annotations

import json
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from flowlets.connectors import registry
from flowlets.connectors.base import Pulled, PulledConnector
from flowlets.connectors.databases.comparing import names_of, not_in
from flowlets.connectors.databases.driver import Driver, Rows, TryAgain, naming, opened
from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.store import changes, parts
from flowlets.connectors.store.manifest import Manifest, Part
from flowlets.connectors.store.parts import ROW
from flowlets.connectors.store.table import Table, Writer
from flowlets.disk import explaining, write_file
from flowlets.engines.duckdb.engine import Cursor, Engine
from flowlets.engines.instances import engine_of
from flowlets.model.digest import digest
from flowlets.model.display import counted
from flowlets.model.errors import Cancelled, FlowletsError, Location, NotPulled, error_context, suggest
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column, Query, Scan
from flowlets.model.types import decimal_scale, whole_digits
from flowlets.project.project import Project

_ATTEMPTS = 5
_MEMORY = "1GB"  # what does not fit goes to disk, so a large table needs no more than a small one
_MOST_CHANGED = 1 / 3  # of a copy's rows; with more, it is written again
_DAY, _TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}", r"[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
_SPELLINGS = {
    "DATE": _DAY,
    "TIMESTAMP": f"{_DAY}{_TIME}",
    "TIMESTAMP WITH TIME ZONE": rf"{_DAY}{_TIME}(Z|[+-][0-9]{{2}}(:[0-9]{{2}}){{0,2}})",
}


class DatabaseConnector(PulledConnector):
    @property
    def table(self) -> Table:
        return Table(self.project.store_folder / "copies", self.source.name)

    @property
    def definition(self) -> str:
        """Digests what decides which rows the copy has."""
        source = self.source.value
        return digest([source.connection, source.path, source.table_name, source.query])

    @property
    def group(self) -> str:
        return self.source.value.path or f"connection {self.source.value.connection}".lower()

    def scan(self, job: Job) -> Scan:
        snapshot, name = self.table.snapshot(), self.source.name
        if connection := self.source.value.connection:
            registry.connection_named(self.project, connection)  # so that `check` finds a misspelt one
        if not (held := self.columns_in(snapshot.manifest)):
            advice = f"run `flowlets pull {name}`; `check` needs only its [columns]"
            raise NotPulled(f"{name!r} has not been pulled yet", advice)
        declared = {column.name.lower(): column for column in declared_columns(self.source.value)}
        for missing in sorted(declared.keys() - {column.name.lower() for column in held}):
            fix = suggest(missing, (column.name for column in held))
            raise FlowletsError(f"{name!r} has no column {missing!r}", fix, Location(keys=("columns", missing)))
        types = {key.lower() for key in self.source.value.types}
        columns = [
            own._replace(type=declared[own.name.lower()].type) if own.name.lower() in types else own for own in held
        ]
        parts.require_lossless(engine_of(self.project), job, snapshot, tuple(columns))
        return parts.scan(snapshot, columns)

    def stamp(self) -> str:
        return self.table.manifest().commit or "none"

    def pulled_at(self) -> float | None:
        with suppress(OSError):
            return (self.table.folder / "pulled.json").stat().st_mtime
        return None

    def columns_in(self, manifest: Manifest) -> tuple[Column, ...]:
        """Return the columns of the copy, or none if it is not a copy of this definition."""
        made_from = manifest.made_from or {}
        if made_from.get("definition") != self.definition:
            return ()
        return tuple(Column(*column) for column in made_from["columns"])

    def pull(self, job: Job, group: Sequence[PulledConnector], *, full: bool) -> list[Pulled | FlowletsError]:
        members = [member for member in group if isinstance(member, DatabaseConnector)]
        failed: dict[str, FlowletsError] = {}
        self.project.writable_store()
        with ExitStack() as stack:
            # Locked before the snapshot is taken, so that an older snapshot never replaces a newer one.
            in_order = sorted(members, key=lambda member: member.source.name.lower())
            writers = {member.source.name: stack.enter_context(member.table.writing(job)) for member in in_order}
            cursor = stack.enter_context(transfer_cursor(self.project, job))
            copies = [_Copy(member, writers[member.source.name], cursor) for member in members]
            retries = 0
            while rest := [copy for copy in copies if copy.name not in failed]:
                if not (failure := self._attempt(job, cursor, rest, full=full, is_retry=retries > 0)):
                    break
                if isinstance(failure[1], TryAgain) and retries < _ATTEMPTS:
                    retries += 1
                else:  # an error spoils the snapshot, so the others start again
                    failed |= dict.fromkeys(failure[0], failure[1])
            return [failed.get(copy.name) or copy.commit() for copy in copies]

    def _attempt(
        self, job: Job, cursor: Cursor, copies: Sequence[_Copy], *, full: bool, is_retry: bool
    ) -> tuple[list[str], FlowletsError] | None:
        """Read all from one snapshot. On an error, return the sources that it is about."""
        about, source = list(copies), self.source.value
        try:
            with opened(self.project, source, cursor, job) as driver, naming(source, driver):
                driver.is_retry = is_retry
                with job.doing(f"connecting to {source.path or source.connection}"):
                    driver.connect([copy.source.value for copy in copies])
                for copy in copies:
                    about = [copy]
                    with error_context(copy.source.place), _showing_progress(job, copy):
                        copy.fetch(driver, full=full)
                about = list(copies)
                driver.confirm()
        except Cancelled:
            raise
        except FlowletsError as error:
            return [copy.name for copy in about], error
        return None


@contextmanager
def transfer_cursor(project: Project, job: Job) -> Iterator[Cursor]:
    """Open a DuckDB of its own, with bounded memory."""
    with explaining("write", project.cache_folder):
        scratch = tempfile.TemporaryDirectory(prefix="pull-", dir=project.cache_folder)
    with scratch, Engine("UTC", Path(scratch.name), project.settings.memory_limit or _MEMORY).cursor(job) as cursor:
        yield cursor


@contextmanager
def _showing_progress(job: Job, copy: _Copy) -> Iterator[None]:
    """A stream does not know its length, so the stage tells how much has come."""
    done, folder = threading.Event(), copy.writer.folder
    known = set(folder.iterdir())

    def tell() -> None:
        while not done.wait(0.5):
            with suppress(OSError):
                size = sum(file.stat().st_size for file in folder.iterdir() if file not in known)
                job.stage = f"pulling {copy.name}: {size / 1e6:,.0f} MB"

    ticker = threading.Thread(target=tell, daemon=True)
    with job.doing(f"pulling {copy.name}"):
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()


class _Copy:
    """One copy during a pull: `fetch` writes its new parts, and `commit` makes them its rows."""

    def __init__(self, connector: DatabaseConnector, writer: Writer, cursor: Cursor) -> None:
        self.source, self.name, self.writer = connector.source, connector.source.name, writer
        self._cursor, self._definition, self._note = cursor, connector.definition, writer.folder / "pulled.json"
        self._columns = connector.columns_in(writer.manifest)
        self._new: Manifest | None = None
        self._mark: Any = None
        self._detail = ""

    def fetch(self, driver: Driver, *, full: bool) -> None:
        self._new, self._mark, self._detail = None, self._last_mark(), "no change"
        if full or self._mark is None or not self._fetch_changes(driver):
            self._fetch_all(driver.read(self.source.value))

    def commit(self) -> Pulled:
        if self._new:
            self.writer.commit(self._new, rows_went=not self._new.lineage)
        write_file(self._note, json.dumps({"commit": self.writer.manifest.commit, "mark": self._mark}))
        return Pulled(self._new is not None, self.writer.manifest.rows, self._detail)

    def _last_mark(self) -> Any:
        with suppress(OSError, ValueError):
            note = json.loads(self._note.read_bytes())
            return note["mark"] if self._columns and note["commit"] == self.writer.manifest.commit else None
        return None

    def _fetch_changes(self, driver: Driver) -> bool:
        """Apply only what changed, if the driver can tell and the copy's types hold it."""
        if not (found := driver.changes(self.source.value, self._mark)):
            return False
        if not (rows := found.rows):
            return True
        landed = self._land(rows)
        if self._settled(landed, rows, self._columns) != self._columns:
            return False
        key, touched = _key_of(rows.key, self._columns), self._select(landed, self._columns)
        replaced = changes.rows_with_keys(
            self.writer, self._columns, rows.key, f"SELECT {names_of(key)} FROM ({touched})"
        )
        self._cursor.execute(f"CREATE OR REPLACE TEMP TABLE replaced AS {replaced}")
        removed = not_in("FROM replaced", touched, self._columns)
        # With the new keys added, the copy has every key of the table: so if it is no longer, none was deleted.
        if not found.has_rows(self.writer.manifest.rows - self._count("FROM replaced") + _rows_in(landed)):
            keys = self._select(self._land(driver.keys(self.source.value)), key)
            numbers = f"SELECT {ROW} FROM ({not_in(self._stored(key), keys, key)})"
            removed += f" UNION ALL SELECT * FROM ({self._stored(self._columns)}) SEMI JOIN ({numbers}) USING ({ROW})"
        self._apply(not_in(touched, "FROM replaced", self._columns), removed, rows.key)
        self._mark = rows.mark
        return True

    def _fetch_all(self, rows: Rows) -> None:
        landed, before = self._land(rows), self.writer.manifest
        self._mark, columns = rows.mark, self._settled(landed, rows, ())
        new, key = self._select(landed, columns), _key_of(rows.key, columns)
        made_from = {"definition": self._definition, "columns": columns, "key": list(rows.key), "inputs": {}}
        is_alike = columns == self._columns and (before.made_from or {})["key"] == list(rows.key)
        if is_alike and key:
            self._cursor.execute(f"CREATE OR REPLACE TEMP TABLE gone AS {not_in(self._stored(columns), new, columns)}")
            gone = self._count("FROM gone")
            if max(gone, _rows_in(landed) - before.rows + gone) <= before.rows * _MOST_CHANGED:
                nothing = not gone and _rows_in(landed) == before.rows
                if not nothing:
                    self._apply(not_in(new, self._stored(columns), columns), "FROM gone", rows.key)
                return
        is_sorted = self._is_sorted(new, key) if key else rows.is_ordered
        if columns != tuple(rows.columns) or not is_sorted:
            order = "" if is_sorted else f"ORDER BY {names_of(key or columns)}"
            ordered = f"SELECT {names_of(columns)} FROM ({new}) {order}"
            landed = parts.write_new(self.writer, self._cursor, Query(ordered, columns), before.next_row)
        if is_alike and _rows_in(landed) == before.rows and self._is_stored(landed):
            return
        next_row = before.next_row + _rows_in(landed) + 1
        if is_alike and key and before.rows <= changes.CHEAP_HISTORY:
            keyed = before._replace(order_by=tuple(key))
            self._new = changes.with_differences(self.writer, self._cursor, keyed, columns, landed)
        else:  # no reader can follow this as changes, and the horizon tells them so
            self._new = Manifest(
                next_row=next_row, parts=landed, made_from=made_from, horizon=next_row, order_by=tuple(key)
            )
        self._detail = "read in full"

    def _apply(self, added: str, removed: str, key: Sequence[str]) -> None:
        self._cursor.execute(f"CREATE OR REPLACE TEMP TABLE added AS SELECT {names_of(self._columns)} FROM ({added})")
        self._cursor.execute(f"CREATE OR REPLACE TEMP TABLE removed AS {removed}")
        came, went = self._count("FROM added"), self._count("FROM removed")
        if came or went:
            keys = names_of(_key_of(key, self._columns))
            updated = self._count(f"FROM added SEMI JOIN removed USING ({keys})")
            self._new = changes.with_changes(
                self.writer,
                self._cursor,
                self.writer.manifest._replace(order_by=tuple(_key_of(key, self._columns))),
                self._columns,
                added=Query("FROM added", self._columns),
                removed="FROM removed" if went else None,
            )
            counts = {"inserted": came - updated, "updated": updated, "deleted": went - updated}
            self._detail = ", ".join(f"{counted(count, 'row')} {how}" for how, count in counts.items() if count)

    def _land(self, rows: Rows) -> tuple[Part, ...]:
        """Write a stream to disk as it comes. The part is swept away unless a commit lists it."""
        seen: set[str] = set()
        for name, _ in rows.columns:
            if name.lower() in seen or name.lower().startswith(HIDDEN):
                fix = "use a `query` that gives it another name"
                raise FlowletsError(f"the column name {name!r} is taken (names ignore case)", fix)
            seen.add(name.lower())
        if not seen:
            raise FlowletsError("it has no columns")
        return parts.write_new(
            self.writer, self._cursor, Query(rows.sql, tuple(rows.columns)), self.writer.manifest.next_row
        )

    def _settled(self, landed: Sequence[Part], rows: Rows, known: Sequence[Column]) -> tuple[Column, ...]:
        """Give each loose column the type that holds all its values: the `known` one if that does."""
        held, types = self._select(landed, rows.columns), dict(known)
        return tuple(
            Column(name, _fitting(self._cursor, held, name, rows.loose, types.get(name)) if name in rows.loose else own)
            for name, own in rows.columns
        )

    def _is_sorted(self, rows: str, key: Sequence[Column]) -> bool:
        value = names_of(key) if len(key) == 1 else f"row({names_of(key)})"
        return not self._count(f"FROM (SELECT {value} < lag({value}) OVER () AS falls FROM ({rows})) WHERE falls")

    def _is_stored(self, landed: Sequence[Part]) -> bool:
        """Tell whether the copy has just these rows, in this order."""
        before = self.writer.manifest
        if not before.is_sorted or before.dead or not landed:
            return not landed
        shift = landed[0].start - before.parts[0].start
        old = f"SELECT * REPLACE ({ROW} + {shift} AS {ROW}) FROM ({self._stored(self._columns)})"
        numbered = [*self._columns, Column(f"{HIDDEN}row", "BIGINT")]
        return not self._count(not_in(self._select(landed, self._columns), old, numbered))

    def _select(self, landed: Sequence[Part], columns: Sequence[Column]) -> str:
        return parts.select(self.writer.folder, landed, columns)

    def _stored(self, columns: Sequence[Column]) -> str:
        return parts.live_rows(self.writer.folder, self.writer.manifest, columns)

    def _count(self, rows: str) -> int:
        return int(self._cursor.execute(f"SELECT count(*) FROM ({rows})").fetchall()[0][0])


def _rows_in(landed: Sequence[Part]) -> int:
    return sum(part.rows for part in landed)


def _key_of(key: Sequence[str], columns: Sequence[Column]) -> list[Column]:
    return [Column(name, dict(columns)[name]) for name in key]


def _fitting(cursor: Cursor, rows: str, name: str, loose: Mapping[str, str], known: str | None) -> str:
    """Find the type of a loose column. If one value does not fit, the column stays text."""
    cell, wanted = quote_name(name), loose[name]
    if known == "VARCHAR":
        return known
    if wanted != "DECIMAL":
        fits = f"regexp_full_match({cell}, '-?infinity|{_SPELLINGS[wanted]}') AND TRY_CAST({cell} AS {wanted}) NOTNULL"
        ((misfits,),) = cursor.execute(
            f"SELECT count(*) FROM ({rows}) WHERE NOT ({fits}) AND {cell} NOTNULL"
        ).fetchall()
        return "VARCHAR" if misfits else wanted
    ((misfits, whole, scale),) = cursor.execute(
        f"SELECT count(*) FILTER (NOT regexp_full_match({cell}, '-?(0|[1-9][0-9]*)(\\.[0-9]+)?')), "
        f"coalesce(max(length(ltrim(split_part({cell}, '.', 1), '-0'))), 0), "
        f"coalesce(max(length(split_part({cell}, '.', 2))), 0) FROM ({rows})"
    ).fetchall()
    if misfits or whole + scale > 38:
        return "VARCHAR"
    if known and whole <= whole_digits(known) and scale <= (decimal_scale(known) or 0):
        return known
    return f"DECIMAL({18 if whole + scale <= 18 else 38},{scale})"
