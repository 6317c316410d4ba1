"""Marks what a target is computed from, and gives each source as it is, as it was, and by what changed."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.build.session import Session, TargetReader, literal_scan
from flowlets.connectors import registry
from flowlets.connectors.files import FileConnector, file_stamps
from flowlets.connectors.readers.scan import scan_with_settings
from flowlets.connectors.store import parts
from flowlets.connectors.store.history import TableChanges, changes_since, watermark, without_kept_rows
from flowlets.connectors.store.manifest import Part
from flowlets.connectors.store.table import Snapshot, Writer
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import quote_name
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
    in_order: Callable[[str], str] = str  # gives some of its rows numbers that tell their order
    appended: bool = False  # it only gained rows, which come last, and whose SQL gives them in order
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

    def scan(self, source: Loaded[Source]) -> Scan:
        name, path = source.name.lower(), source.value.path
        if path and isinstance(registry.connector(self.project, source), FileConnector):
            return self._scan_files(name, source, path)
        scan = super().scan(source)
        if isinstance(scan.lease, Snapshot):
            self.snapshots[name], self.stored[name] = scan.lease, scan
            self.marks[name] = watermark(scan.lease.manifest)
        else:
            self._others[name], self.marks[name] = scan, {"key": scan.key}
        return _sorted(scan)

    def has_changed(self, name: str) -> bool:
        name = name.removesuffix(".rejects")
        return self.marks.get(name) != self._before.get(name)

    def versions(self, name: str, scan: Scan, copy: str | None) -> Versions:
        """Give a source before and after its change. `copy` is SQL for its old rows, if the target kept them."""
        if name.endswith(".rejects") and self.has_changed(name):
            raise MustRebuild("it reads the rejects of a source")
        if name in self.snapshots:
            return self._stored_versions(name, scan.columns)
        if name in self.partial:
            return self._grown_versions(name, scan.columns, copy)
        if not self.has_changed(name):
            return Versions(lambda: scan.sql, lambda: scan.sql, _UNCHANGED, scan.rows or 0)
        if not copy or scan.rows is None or scan.rows > 2 * _COPIED_ROWS:
            raise MustRebuild(f"{name!r} changed, and no copy of its old rows is kept")
        found = without_kept_rows(self.run.cursor, scan.sql, copy, scan.columns)
        return Versions(lambda: scan.sql, lambda: copy, found, scan.rows)

    def copied(self, name: str, writer: Writer, old: Part | None) -> Part | None:
        """Copy a small source that keeps no history, so that its next change can be found."""
        if old and not self.has_changed(name):
            return old
        if grown := self.partial.get(name):
            if not old or not grown.added or old.rows + (grown.added.rows or 0) > _COPIED_ROWS:
                return None
            columns, last = grown.added.columns, [parts.select(writer.folder, [old], old.columns), grown.added.sql]
            selects = last if grown.come_last else [self._known_scan(grown.source, None, columns)]
        elif (scan := self._others.get(name)) and scan.rows is not None and scan.rows <= _COPIED_ROWS:
            columns, selects = scan.columns, [scan.sql]
        else:
            return None
        cells = ", ".join(quote_name(column.name) for column in columns)
        rows = Query(" UNION ALL ".join(f"SELECT {cells} FROM ({sql})" for sql in selects), columns)
        return next(iter(parts.write_new(writer, self.run.cursor, rows, 0)), None)

    def _stored_versions(self, name: str, columns: tuple[Column, ...]) -> Versions:
        snapshot, mark = self.snapshots[name], self._before[name]
        manifest = snapshot.manifest
        found = changes_since(snapshot, columns, mark)
        if not found:
            raise MustRebuild(f"{name!r} no longer knows which of its rows went")
        new = parts.live_rows(snapshot.folder, manifest, columns)
        gone = found.removed
        is_rewritten = all(part.start >= mark["next_row"] for part in manifest.parts)
        if found.added and found.removed and is_rewritten and manifest.rows <= 2 * _COPIED_ROWS:
            found = without_kept_rows(self.run.cursor, found.added, found.removed, columns)
        appended = not (
            manifest.dead or manifest.order_by or (manifest.history and manifest.history[-1].end > mark["next_row"])
        )
        in_order = partial(parts.in_key_order, manifest=manifest)
        return Versions(lambda: new, lambda: new, found, manifest.rows, in_order, appended, mark["next_row"], gone)

    def _grown_versions(self, name: str, columns: tuple[Column, ...], copy: str | None) -> Versions:
        source, added, come_last = self.partial[name]
        known = [Path(file) for file in self._before[name]["files"]]
        new = cache(lambda: (not added and copy) or self._known_scan(source, None, columns))
        old = cache(lambda: copy or self._known_scan(source, known, columns)) if added else new
        found = TableChanges(added.sql, None, added.rows or 0, 0) if added else _UNCHANGED
        return Versions(new, old, found, found.rows_added, appended=come_last)

    def _known_scan(self, source: Loaded[Source], only: list[Path] | None, columns: tuple[Column, ...]) -> str:
        """Read files that are already marked, which must still be as the mark says."""
        scan, mark = self._files(source, only)[0], self.marks[source.name.lower()]
        if scan.columns != columns or file_stamps(self.project, mark["path"]) != mark["files"]:
            raise MustRebuild(f"the files of {source.name!r} changed")
        return scan.sql

    def _scan_files(self, name: str, source: Loaded[Source], path: str) -> Scan:
        while True:
            files = file_stamps(self.project, path)
            self._refuse_removed(name, files)
            self.partial.pop(name, None)
            scan, settings = (self._skips_known_files and self._new_files(source, files)) or self._files(source, None)
            if file_stamps(self.project, path) == files:
                break
            self.job.raise_if_cancelled()  # the rows may be of other files than the mark would say, so once more
        self._others[name] = scan
        self.marks[name] = {
            "path": path,
            "source": _digest(source.value),
            "files": files,
            "columns": [list(column) for column in scan.columns],
            "settings": settings,
        }
        return scan

    def _new_files(self, source: Loaded[Source], files: dict[str, str]) -> tuple[Scan, dict[str, str]] | None:
        """None unless the known files are as they were, and the new ones read the same alone as among them."""
        name = source.name.lower()
        before = self._before.get(name, {})
        if before.get("source") != _digest(source.value) or not before["files"].items() <= files.items():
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


def _sorted(scan: Scan) -> Scan:
    """Read a table in order, or else the plan, and so its digest, would change with the table's first dead row."""
    states = scan.states() if scan.states else None
    if states:
        states = states._replace(scan=states.scan._replace(unsorted=None))
    return scan._replace(unsorted=None, states=scan.states and (lambda: states))


def _digest(source: Source) -> str:
    return digest([source.but(description="").table(), list(source.columns)])
