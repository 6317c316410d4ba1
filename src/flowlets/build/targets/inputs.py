"""What a target is computed from: a mark for each source, and the rows that came since an earlier mark."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from flowlets.build.session import Session, TargetReader, literal_scan
from flowlets.connectors.readers.files import name_of
from flowlets.connectors.readers.scan import scan_with_settings, source_files
from flowlets.connectors.store import parts
from flowlets.connectors.store.table import Snapshot
from flowlets.disk import explaining, stamp
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.source import Source
from flowlets.model.tables import Column, Scan
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

Watermark = dict[str, Any]  # as the manifest holds it; docs/stored.md has the keys


class TargetSession(Session):
    """Notes a mark for each source that it reads. Of `driver`, it reads only the new rows if it can."""

    def __init__(
        self,
        project: Project,
        job: Job,
        cursor: Cursor,
        targets: TargetReader,
        before: dict[str, Watermark],
        driver: str | None = None,
    ) -> None:
        super().__init__(project, job, cursor, targets)
        self._before, self._driver = before, driver
        self.marks: dict[str, Watermark] = {}
        self.snapshots: dict[str, Snapshot] = {}  # of the stored sources
        self.stored: dict[str, Scan] = {}  # all the rows of each snapshot
        self.only_new = False  # whether the driver gave only its new rows
        self.new_rows_come_last = True

    def scan(self, source: Loaded[Source]) -> Scan:
        name = source.name.lower()
        if source.value.path is None:
            return self._stored(name, super().scan(source))
        if "://" in source.value.path:
            return super().scan(source)
        while True:
            files = file_stamps(self.project, source.value.path)
            self._refuse_removed(name, files)
            scan, settings = (name == self._driver and self._new_files(source, files)) or self._files(source, None)
            if file_stamps(self.project, source.value.path) == files:
                break
            self.job.raise_if_cancelled()  # the rows may be of other files than the mark would say, so once more
            self.only_new &= name != self._driver
        columns = [list(column) for column in scan.columns]
        self.marks[name] = {
            "path": source.value.path,
            "source": _digest(source.value),
            "files": files,
            "columns": columns,
            "settings": settings,
        }
        return scan

    def _stored(self, name: str, scan: Scan) -> Scan:
        snapshot = scan.lease
        assert isinstance(snapshot, Snapshot)
        self.snapshots[name], manifest, before = snapshot, snapshot.manifest, self._before.get(name, {})
        self.stored[name] = scan
        self.marks[name] = {"lineage": manifest.lineage, "next_row": manifest.next_row}
        if name != self._driver or before.get("lineage") != manifest.lineage or before["next_row"] > manifest.next_row:
            return scan
        if manifest.history or manifest.order_by or manifest.horizon > before["next_row"]:
            return scan
        self.only_new = True
        return parts.scan(snapshot, scan.columns, before["next_row"])._replace(states=scan.states)

    def _new_files(self, source: Loaded[Source], files: dict[str, str]) -> tuple[Scan, dict[str, str]] | None:
        """None unless the known files are as they were, and the new ones read the same alone as among them."""
        before = self._before.get(source.name.lower(), {})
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
        self.only_new, self.new_rows_come_last = True, list(files)[len(before["files"]) :] == new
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


def file_stamps(project: Project, pattern: str) -> dict[str, str]:
    stamps = {}
    for path in source_files(Source(path=pattern), project.root):
        with explaining("read", name := name_of(path, project.root)):
            stamps[name] = stamp(path)
    return stamps


def _digest(source: Source) -> str:
    return digest([source.but(description="").table(), list(source.columns)])
