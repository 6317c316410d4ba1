"""Marks what a target is computed from, and gives each source as it is, as it was, and by what changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.build.session import Session, TargetReader, literal_scan
from flowlets.connectors import registry
from flowlets.connectors.files import FileConnector, file_stamps
from flowlets.connectors.readers.scan import SourceFiles
from flowlets.connectors.store import parts
from flowlets.connectors.store.history import TableChanges, changes_since, compared, differing, spaced, watermark
from flowlets.connectors.store.manifest import Part
from flowlets.connectors.store.parts import ROW
from flowlets.connectors.store.table import Snapshot, Writer
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.source import Source
from flowlets.model.tables import Column, Query, Scan
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

Watermark = dict[str, Any]  # as the manifest holds it; docs/store-format.md has the keys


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
    """The files of a source that have to be read. The others are as they were."""

    source: Loaded[Source]
    scan: Scan | None
    come_last: bool
    replaced: Part | None  # the copy of the source's last file, if that changed and so is the first of these


class TargetSession(Session):
    """Notes a mark for each source that it reads.

    `before` has the marks that the target was made from, and `copies` what it keeps of the sources with no history: all
    the rows of a small one, or the last file of a large one, since that is the one that still grows.
    With `skips_known_files`, a source stands in by its new files where it can: to parse all can cost a whole rebuild.
    """

    def __init__(
        self,
        project: Project,
        job: Job,
        cursor: Cursor,
        targets: TargetReader,
        before: Mapping[str, Watermark],
        copies: Mapping[str, Part],
        *,
        skips_known_files: bool = False,
    ) -> None:
        super().__init__(project, job, cursor, targets)
        self._before, self._copies, self._skips_known_files = before, copies, skips_known_files
        self.marks: dict[str, Watermark] = {}
        self.snapshots: dict[str, Snapshot] = {}  # of the stored sources
        self.stored: dict[str, Scan] = {}  # all the rows of each snapshot
        self.partial: dict[str, _NewFiles] = {}  # the sources that stand in by their new files
        self._others: dict[str, Scan] = {}  # the sources that keep no history
        self._compared: dict[str, str] = {}  # small ones that changed: their rows, as the target now numbers them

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
        self.snapshots[name], self.stored[name] = snapshot, _by_key(scan)
        self.marks[name] = watermark(snapshot.manifest)
        return self.stored[name]

    def has_changed(self, name: str) -> bool:
        name = name.removesuffix(".rejects")
        return self.marks.get(name) != self._before.get(name)

    def versions(self, name: str, scan: Scan, folder: Path, *, stores_order: bool) -> Versions:
        """Give a source before and after its change. `folder` is the target's.

        With `stores_order`, the target holds the numbers of the source's rows, so no row that stays may get another.
        """
        if name in self.snapshots:
            return self._stored_versions(name, scan.columns)
        grown, before, copy = self.partial.get(name), self._before.get(name, {}), self._copies.get(name)
        now = cache(lambda: self._known_scan(grown.source, None, scan.columns) if grown else scan.sql)
        was_copied = before.get("rows") == 0 or (copy and _is_small(before.get("rows", 0)))
        old = parts.select(folder, [copy] if copy else [], scan.columns)
        if not self.has_changed(name):
            same = (lambda: old) if was_copied else now
            return Versions(same, same, _UNCHANGED, 0 if grown else scan.rows or 0)
        if name.endswith(".rejects"):
            raise MustRebuild("it reads the rejects of a source")
        rows = self.marks[name].get("rows", scan.rows)
        if was_copied and _is_small(rows):
            new, found = self._compare(name, old, now, scan.columns)
            self._compared[name] = new
            return Versions(lambda: new, lambda: old, found, rows or 0)
        if not grown or not grown.scan:
            raise MustRebuild(f"{name!r} changed, and no copy of its old rows is kept")
        if stores_order and (was_copied or not grown.come_last):
            raise MustRebuild(f"the rows of {name!r} changed order")
        start = before["span"] - (grown.replaced.end if grown.replaced else 0)
        added, gone = (f"SELECT * REPLACE ({ROW} + {start} AS {ROW}) FROM ({sql})" for sql in (grown.scan.sql, old))
        if grown.replaced:
            return Versions(
                now, now, differing(self.run.cursor, added, gone, scan.columns), rows or 0, since=start, gone=gone
            )
        known = cache(lambda: self._known_scan(grown.source, list(map(Path, before["files"])), scan.columns))
        found = TableChanges(added, None, grown.scan.rows or 0, 0)
        return Versions(now, (lambda: old) if was_copied else known, found, found.rows_added, in_order=True)

    def copied(self, name: str, writer: Writer, *, anew: bool) -> Part | None:
        """Copy what the target keeps of a source that has no history. A rebuild does it `anew`."""
        scan, mark, old = self._others[name], self.marks[name], self._copies.get(name)
        if not anew and not self.has_changed(name):
            return old
        if not anew and name in self._compared:
            scan = scan._replace(sql=self._compared[name])
        elif _is_small(mark.get("rows", scan.rows)):
            if not anew:  # no step that counts reads it
                return None
        elif len(files := list(mark.get("files", ()))) < 2:
            return None
        else:
            last = self._alone(self.project.catalog.source(name), files[-1:], mark)
            if not last or file_stamps(self.project, mark["path"]).get(files[-1]) != mark["files"][files[-1]]:
                return None
            scan = last
        written = parts.write(writer, self.run.cursor, Query(scan.sql, scan.columns)) if _is_small(scan.rows) else ()
        return next((part._replace(end=scan.span or part.rows) for part in written), None)

    def _compare(
        self, name: str, old: str, now: Callable[[], str], columns: tuple[Column, ...]
    ) -> tuple[str, TableChanges]:
        """Find the changes of a small source from its copy. Also returns its rows, numbered as the next copy is."""
        grown = self.partial.get(name)
        if grown and grown.scan and grown.come_last:
            ((last,),) = self.run.cursor.execute(f"SELECT coalesce(max({ROW}), 0) FROM ({old})").fetchall()
            added = spaced(grown.scan.sql, last)
            return f"SELECT * FROM ({old} UNION ALL {added})", TableChanges(added, None, grown.scan.rows or 0, 0)
        if not (outcome := compared(self.run.cursor, now(), old, columns)):
            raise MustRebuild(f"too many rows were inserted at one position in {name!r}")
        return outcome

    def _stored_versions(self, name: str, columns: tuple[Column, ...]) -> Versions:
        snapshot, mark = self.snapshots[name], self._before[name]
        manifest, key = snapshot.manifest, snapshot.manifest.order_by
        found = changes_since(snapshot, parts.with_key(columns, key), mark)
        if not found:
            raise MustRebuild(f"{name!r} no longer has a record of which rows were removed")
        new = parts.live_rows(snapshot.folder, manifest, parts.with_key(columns, key))
        in_order = manifest.is_sorted and not manifest.dead and not found.removed
        return Versions(lambda: new, lambda: new, found, manifest.rows, in_order, key, mark["next_row"], found.removed)

    def _known_scan(self, source: Loaded[Source], only: list[Path] | None, columns: tuple[Column, ...]) -> str:
        """Read files that are already marked, which must still be as the mark says."""
        scan, mark = self._files(source, only)[0], self.marks[source.name.lower()]
        is_numbered_alike = only or _sizes(scan) == (mark["rows"], mark["span"])
        if scan.columns != columns or not is_numbered_alike or file_stamps(self.project, mark["path"]) != mark["files"]:
            raise MustRebuild(f"the files of {source.name!r} changed")
        return _spaced(scan).sql

    def _scan_files(self, name: str, source: Loaded[Source], path: str) -> Scan:
        before = self._before.get(name, {})
        while True:
            files = file_stamps(self.project, path)
            self._refuse_removed(name, files)
            if grown := self._skips_known_files and self._new_files(source, files):
                columns = [Column(*column) for column in before["columns"]]
                scan, settings = grown.scan or literal_scan(columns, []), before["settings"]
            else:
                scan, settings = self._files(source, None)
            if file_stamps(self.project, path) == files:
                break
            self.job.raise_if_cancelled()  # the rows may be of other files than the mark would say, so once more
        rows, span = _sizes(scan)
        if grown:
            self.partial[name] = grown
            if rows is not None and span is not None:
                rows += before["rows"] - (grown.replaced.rows if grown.replaced else 0)
                span += before["span"] - (grown.replaced.end if grown.replaced else 0)
        self._others[name] = _spaced(scan)
        self.marks[name] = {
            "path": path,
            "source": _digest(source.value),
            "files": files,
            "columns": [list(column) for column in scan.columns],
            "settings": settings,
            "rows": rows,
            "span": span,
        }
        return self._others[name]

    def _new_files(self, source: Loaded[Source], files: dict[str, str]) -> _NewFiles | None:
        """Read only the files that are new, and the last known one if it changed. None if that will not do."""
        name = source.name.lower()
        before = self._before.get(name, {})
        if before.get("span") is None or before["source"] != _digest(source.value):
            return None
        new = [file for file, stamp in files.items() if before["files"].get(file) != stamp]
        come_last = list(files)[len(files) - len(new) :] == new
        replaced = None
        if changed := [file for file, stamp in before["files"].items() if files.get(file) != stamp]:
            replaced = self._copies.get(name)
            if not replaced or _is_small(before["rows"] - replaced.rows) or not come_last:
                return None
            if changed != list(before["files"])[-1:] or changed != new[:1]:
                return None
        scan = self._alone(source, new, before) if new else None
        return _NewFiles(source, scan, come_last, replaced) if scan or not new else None

    def _alone(self, source: Loaded[Source], files: list[str], mark: Watermark) -> Scan | None:
        """Read some files of a source. None unless they read the same alone as among the others."""
        try:
            scan, settings = self._files(source, list(map(Path, files)))
        except FlowletsError:  # the other files may settle what these leave open; if not, the error comes again
            return None
        return (
            scan
            if [list(column) for column in scan.columns] == mark["columns"] and settings == mark["settings"]
            else None
        )

    def _files(self, source: Loaded[Source], only: list[Path] | None) -> tuple[Scan, dict[str, str]]:
        return SourceFiles(self.project, self.job, source.value, source.place, only=only).read()[:2]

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


def _sizes(scan: Scan) -> tuple[int | None, int | None]:
    return scan.rows, scan.span or scan.rows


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
