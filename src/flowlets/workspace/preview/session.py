"""The planner's view of the project during a preview. It outlives one preview, and each lends it a reader."""

from __future__ import annotations

from collections.abc import Mapping

from flowlets.library.catalog import Loaded
from flowlets.model.errors import Cancelled, FlowletsError, NeedsData
from flowlets.model.source import Source
from flowlets.model.tables import Column, Scan
from flowlets.ops.relation import Relation
from flowlets.runtime.engine import Cursor
from flowlets.runtime.job import Job
from flowlets.workspace.planning import Session, planning
from flowlets.workspace.preview.handover import Handover
from flowlets.workspace.preview.reader import Cells, Reader
from flowlets.workspace.project import Project

READING = "reading"  # starts the key under which a source is handed over


class PreviewSession(Session):
    def __init__(self, project: Project, handover: Handover, reader: Reader, cursor: Cursor) -> None:
        super().__init__(project, reader.job, cursor)
        self.reader = reader
        self.notices: dict[str, None] = {}
        self.superseded = False  # no later preview will use this plan, so a cancelled one can leave it half built
        self.waiting = False  # for the engine; if that is cancelled, the plan holds the cancellation as a fault
        self.samples: set[str] = set()  # the keys of the scans that hold only a part of their source
        self._handover = handover
        self._scanned: list[tuple[Loaded[Source], Scan | None]] = []

    def scan(self, source: Loaded[Source]) -> Scan:
        self._scanned.append((source, None))
        self.waiting = True
        try:
            scan = self._scan(source, self.job)
        except FlowletsError as error:
            self.waiting = isinstance(error, Cancelled)
            raise
        self.waiting = False
        self._scanned[-1] = source, scan
        self.notices |= dict.fromkeys(scan.notices)
        if _is_remote(source.value):
            self.samples.add(scan.key)
        return scan

    def is_current(self, job: Job) -> bool:
        """Whether every source still has the rows that it had."""
        try:
            return all(scan and self._scan(source, job).key == scan.key for source, scan in list(self._scanned))
        except Cancelled:
            raise
        except FlowletsError:
            return False

    def describe(self, sql: str, values: Mapping[str, str | None]) -> tuple[Column, ...]:
        if self.superseded:
            self.job.raise_if_cancelled()
        return super().describe(sql, values)

    def peek(self, relation: Relation, most: int) -> Cells:
        if (rows := self.reader.known(f"first {most}", relation)) is None:
            self.waiting = True
            try:
                rows = self.reader.page(relation, range(most), relation.columns)
            finally:
                self.waiting = self.job.cancelled
            self.reader.remember(f"first {most}", relation, rows)
        return list(rows)

    def _scan(self, source: Loaded[Source], job: Job) -> Scan:
        def scan(inner: Job) -> Scan:
            with planning(self.project, inner) as session:
                return session.scan(_local(source))

        stage, job.stage = job.stage, f"reading {source.name}"
        try:
            return self._handover.run(f"{READING} {source.value!r} {source.name}", job, scan)
        finally:
            job.stage = stage


def _is_remote(source: Source) -> bool:
    return "://" in (source.path or "")


def _local(source: Loaded[Source]) -> Loaded[Source]:
    if not _is_remote(source.value):
        return source
    if not source.value.sample:
        fix = 'name a local file with some of its rows in the source: sample = "data/…"'
        raise NeedsData(f"{source.value.path} is remote, and previews read only local files", fix)
    return source._replace(value=source.value.but(path=source.value.sample))
