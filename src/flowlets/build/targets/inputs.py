"""Marks what a target is computed from, and gives each source as it is, as it was, and by what changed."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.build.session import Session, TargetReader, literal_scan
from flowlets.connectors import registry
from flowlets.connectors.files import FileConnector, file_stamps
from flowlets.connectors.readers.scan import scan_with_settings
from flowlets.connectors.store import parts
from flowlets.connectors.store.history import TableChanges, changes_since, compared, spaced, watermark
from flowlets.connectors.store.manifest import Part
from flowlets.connectors.store.parts import ROW
from flowlets.connectors.store.table import Snapshot, Writer
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.source import Source
from flowlets.model.tables import Column, Query, Scan
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

Watermark = dict[str, Any]  # as the manifest holds it; docs/stored.md has the keys


_COPIED_ROWS = 200_000  # past this, to compare a source with its copy costs about as much as a rebuild
_UNCHANGED = TableChanges(None, None, 0, 0)


class MustRebuild(Exception):
    """The change cannot be followed, or a rebuild is cheaper. The message says why."""


class Versions(NamedTuple):
    """A source before and after a change. Each is SQL for its columns and each row's number, in any order."""

    new: Callable[[], str]  # on demand, since files may have to be parsed
    old: Callable[[], str]
    changes: TableChanges
    rows: int  # about how many it has
    in_order: bool = False  # the SQL of its changes gives them in order
    key: tuple[Column, ...] = ()  # what orders its rows, if their numbers do not; each SQL reads it `with_key`
    since: int | None = None  # if given, its old rows are those of `new` with a lower number, and `gone`
    gone: str | None = None


class _NewFiles(NamedTuple):
    """A source whose known files are as they were."""

    source: Loaded[Source]
    added: Scan | None
    come_last: bool


class TargetSession(Session):
    """Notes a mark for each source that it reads.

    With `skips_known_files`, a source stands in by its new files where it can: to parse all can cost a whole rebuild.
    """

    def __init__(
        self,
        project: Project,
        job: Job,
        cursor: Cursor,
        targets: TargetReader,
        before: dict[str, Watermark],
        *,
        skips_known_files: bool = False,
    ) -> None:
        super().__init__(project, job, cursor, targets)
        self._before, self._skips_known_files = before, skips_known_files
        self.marks: dict[str, Watermark] = {}
        self.snapshots: dict[str, Snapshot] = {}  # of the stored sources
        self.stored: dict[str, Scan] = {}  # all the rows of each snapshot
        self.partial: dict[str, _NewFiles] = {}  # the sources that stand in by their new files
        self._others: dict[str, Scan] = {}  # the sources that keep no history, and were read whole
        self._to_copy: dict[str, Query | None] = {}  # those whose change was followed, as the target now knows them

    def scan(self, source: Loaded[Source]) -> Scan:
        name, path = source.name.lower(), source.value.path
        if path and isinstance(registry.connector(self.project, source), FileConnector):
            return self._scan_files(name, source, path)
        scan = super().scan(source)
        if not isinstance(snapshot := scan.lease, Snapshot) or not (
            source.value.is_stored or snapshot.manifest.order_by
        ):
            self._others[name], self.marks[name] = _spaced(scan), {"key": scan.key}
            return self._others[name]
        self.snapshots[name], self.stored[name] = snapshot, scan
        self.marks[name] = watermark(snapshot.manifest)
        return _by_key(scan)

    def has_changed(self, name: str) -> bool:
        name = name.removesuffix(".rejects")
        return self.marks.get(name) != self._before.get(name)

    def versions(self, name: str, scan: Scan, copy: str | None, *, stores_order: bool) -> Versions:
        """Give a source before and after its change. `copy` is SQL for its old rows, if the target kept them.

        With `stores_order`, the target holds the numbers of the source's rows, so no row that stays may get another.
        """
        if name in self.snapshots:
            return self._stored_versions(name, scan.columns)
        grown = self.partial.get(name)
        if not self.has_changed(name):
            same = cache(lambda: copy or (self._known_scan(grown.source, None, scan.columns) if grown else scan.sql))
            return Versions(same, same, _UNCHANGED, 0 if grown else scan.rows or 0)
        if name.endswith(".rejects"):
            raise MustRebuild("it reads the rejects of a source")
        rows = self.marks[name].get("rows", scan.rows)
        if self._before[name].get("rows") == 0:
            copy = literal_scan(scan.columns, []).sql
        if not copy or not _is_small(rows):
            if not grown or not grown.added:
                raise MustRebuild(f"{name!r} changed, and no copy of its old rows is kept")
            if stores_order and (copy or not grown.come_last or self._before[name]["span"] is None):
                raise MustRebuild(f"the rows of {name!r} got other places")
            self._to_copy[name] = None
            return self._grown_versions(name, grown.source, grown.added, copy)
        if grown and grown.added and grown.come_last:
            ((last,),) = self.run.cursor.execute(f"SELECT coalesce(max({ROW}), 0) FROM ({copy})").fetchall()
            added = spaced(grown.added.sql, last)
            new, found = (
                f"SELECT * FROM ({copy} UNION ALL {added})",
                TableChanges(added, None, grown.added.rows or 0, 0),
            )
        else:
            whole = self._known_scan(grown.source, None, scan.columns) if grown else scan.sql
            if not (outcome := compared(self.run.cursor, whole, copy, scan.columns)):
                raise MustRebuild(f"too many rows were put in at one place of {name!r}")
            new, found = outcome
        self._to_copy[name] = Query(new, scan.columns)
        return Versions(lambda: new, lambda: copy, found, rows or 0)

    def copied(self, name: str, writer: Writer, old: Part | None) -> Part | None:
        """Copy a small source that keeps no history, so that its next change can be found. `old` is the last copy."""
        if name in self._to_copy:
            rows = self._to_copy[name]
        elif old or name in self.partial:
            return old
        else:
            scan = self._others[name]
            rows = Query(scan.sql, scan.columns) if _is_small(scan.rows) else None
        return next(iter(parts.write(writer, self.run.cursor, rows)), None) if rows else None

    def forget_changes(self) -> None:
        """Go back to the sources as they were planned, for a rebuild."""
        self._to_copy.clear()

    def _stored_versions(self, name: str, columns: tuple[Column, ...]) -> Versions:
        snapshot, mark = self.snapshots[name], self._before[name]
        manifest, key = snapshot.manifest, snapshot.manifest.order_by
        found = changes_since(snapshot, parts.with_key(columns, key), mark)
        if not found:
            raise MustRebuild(f"{name!r} no longer knows which of its rows went")
        new = parts.live_rows(snapshot.folder, manifest, parts.with_key(columns, key))
        in_order = manifest.is_sorted and not manifest.dead and not found.removed
        return Versions(lambda: new, lambda: new, found, manifest.rows, in_order, key, mark["next_row"], found.removed)

    def _grown_versions(self, name: str, source: Loaded[Source], added: Scan, copy: str | None) -> Versions:
        """Give a large source that gained files. Their rows get the numbers that they have if those come last."""
        before = self._before[name]
        new = cache(lambda: self._known_scan(source, None, added.columns))
        old = cache(lambda: copy or self._known_scan(source, list(map(Path, before["files"])), added.columns))
        rows = f"SELECT * REPLACE ({ROW} + {before['span'] or 0} AS {ROW}) FROM ({added.sql})"
        return Versions(new, old, TableChanges(rows, None, added.rows or 0, 0), added.rows or 0, in_order=True)

    def _known_scan(self, source: Loaded[Source], only: list[Path] | None, columns: tuple[Column, ...]) -> str:
        """Read files that are already marked, which must still be as the mark says."""
        scan, mark = self._files(source, only)[0], self.marks[source.name.lower()]
        if scan.columns != columns or file_stamps(self.project, mark["path"]) != mark["files"]:
            raise MustRebuild(f"the files of {source.name!r} changed")
        return _spaced(scan).sql

    def _scan_files(self, name: str, source: Loaded[Source], path: str) -> Scan:
        while True:
            files = file_stamps(self.project, path)
            self._refuse_removed(name, files)
            self.partial.pop(name, None)
            scan, settings = (self._skips_known_files and self._new_files(source, files)) or self._files(source, None)
            if file_stamps(self.project, path) == files:
                break
            self.job.raise_if_cancelled()  # the rows may be of other files than the mark would say, so once more
        sizes = {"rows": scan.rows, "span": scan.span or scan.rows}
        if name in self.partial:
            before = self._before[name]
            sizes = {
                key: None if size is None or before[key] is None else before[key] + size for key, size in sizes.items()
            }
        self._others[name] = _spaced(scan)
        self.marks[name] = {
            "path": path,
            "source": _digest(source.value),
            "files": files,
            "columns": [list(column) for column in scan.columns],
            "settings": settings,
            **sizes,
        }
        return self._others[name]

    def _new_files(self, source: Loaded[Source], files: dict[str, str]) -> tuple[Scan, dict[str, str]] | None:
        """None unless the known files are as they were, and the new ones read the same alone as among them."""
        name = source.name.lower()
        before = self._before.get(name, {})
        if (
            "span" not in before
            or before["source"] != _digest(source.value)
            or not before["files"].items() <= files.items()
        ):
            return None
        columns = tuple(Column(*column) for column in before["columns"])
        new = [file for file in files if file not in before["files"]]
        scan, settings = literal_scan(columns, []), before["settings"]
        try:
            if new:
                scan, settings = self._files(source, [Path(file) for file in new])
        except FlowletsError:  # the other files may settle what these leave open; if not, the error comes again
            return None
        if scan.columns != columns or settings != before["settings"]:
            return None
        self.partial[name] = _NewFiles(source, scan if new else None, list(files)[len(before["files"]) :] == new)
        return scan, settings

    def _files(self, source: Loaded[Source], only: list[Path] | None) -> tuple[Scan, dict[str, str]]:
        return scan_with_settings(
            engine_of(self.project),
            self.job,
            source.value,
            root=self.project.root,
            cache=self.project.cache_folder,
            place=source.place,
            files=only,
        )

    def _refuse_removed(self, name: str, files: dict[str, str]) -> None:
        known = self._before.get(name, {}).get("files", ())
        if gone := [file for file in known if file not in files and not os.path.exists(self.project.root / file)]:
            more = f" (and {len(gone) - 1} more)" if len(gone) > 1 else ""
            raise FlowletsError(
                f"the file {gone[0]}{more} was removed, and a rebuild would erase its rows from the target",
                "put it back, or accept that with `flowlets refresh --full`; `flowlets ingest` suits files that rotate",
            )


def _is_small(rows: int | None) -> bool:
    return rows is not None and rows <= _COPIED_ROWS


def _spaced(scan: Scan) -> Scan:
    """Number the rows of a source as its copy does, if it gets one."""
    return scan._replace(sql=spaced(scan.sql), unsorted=None, ordinal_type="BIGINT") if _is_small(scan.rows) else scan


def _by_key(scan: Scan) -> Scan:
    """Order a table by its stable key, also while the numbers of its rows would do."""
    assert isinstance(scan.lease, Snapshot)
    own = parts.scan(scan.lease, scan.columns, by_key=True)._replace(rejects=scan.rejects, notices=scan.notices)
    states = scan.states() if scan.states else None
    if states:
        states = states._replace(scan=_by_key(states.scan))
    return own._replace(states=scan.states and (lambda: states))


def _digest(source: Source) -> str:
    return digest([source.but(description="").table(), list(source.columns)])
