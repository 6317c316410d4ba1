"""The planner's view of the project during a preview. It outlives one preview, and each lends it a reader."""

from __future__ import annotations

from collections.abc import Mapping

from flowlets.build.planning import Targets, planning
from flowlets.build.session import Session
from flowlets.connectors import registry
from flowlets.engines.duckdb.engine import Cursor
from flowlets.ir.relation import Relation
from flowlets.model.events import RowsRejected
from flowlets.model.job import Job
from flowlets.model.source import Source
from flowlets.model.tables import Column, Scan
from flowlets.preview.errors import catching
from flowlets.preview.reader import Cells, PreviewReader
from flowlets.preview.single_flight import SingleFlight
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

READING = "reading"  # starts the key under which a source is handed over


class PreviewSession(Session):
    def __init__(self, project: Project, single_flight: SingleFlight, reader: PreviewReader, cursor: Cursor) -> None:
        super().__init__(project, reader.job, cursor, Targets(project, reader.job))
        self.reader = reader
        self.hasty = False  # the head of a big text file may stand in for it, if the whole is not parsed yet
        self.has_heads = False
        self.notices: dict[str, str] = {}  # each with the source that was being read
        self.tried: dict[str, Source] = {}  # settings that stand in for those of a source's file
        self.superseded = False  # no later preview will use this plan, so a cancelled one can leave it half built
        self.peeking = False  # planning waits for rows, so the next preview should not wait for the plan
        self.partial: set[str] = set()  # the keys of the scans that hold only a part of their source
        self._single_flight = single_flight
        self._scanned: list[tuple[Loaded[Source], Scan | None]] = []

    def scan(self, source: Loaded[Source]) -> Scan:
        source = source._replace(value=self.tried.get(source.name, source.value))
        self._scanned.append((source, None))
        head = self._head(source) if self.hasty else None
        scan = head or self._scan(source, self.job)
        self.has_heads |= head is not None
        self._scanned[-1] = source, None if head else scan
        if scan.rejects and scan.rejects.rows:
            self.job.emit(RowsRejected(scan.rejects.rows, f"{source.name}.rejects", origin=source.name))
        for notice in (*scan.notices, *self.job.notices):
            self.notices.setdefault(notice, source.name)
        if head or scan.is_sample:
            self.partial.add(scan.key)
        return scan

    def is_current(self, job: Job) -> bool:
        """Whether every source still has the rows that it had."""
        with catching():
            return all(scan and self._scan(source, job).key == scan.key for source, scan in list(self._scanned))
        return False

    def describe(self, sql: str, values: Mapping[str, str | None]) -> tuple[Column, ...]:
        if self.superseded:
            self.job.raise_if_cancelled()
        return super().describe(sql, values)

    def peek(self, relation: Relation, most: int) -> Cells:
        if (rows := self.reader.known(f"first {most}", relation)) is None:
            self.peeking = True
            try:
                rows = self.reader.page(relation, range(most), relation.columns)
            finally:
                self.peeking = self.job.cancelled
            self.reader.remember(f"first {most}", relation, rows)
        return list(rows)

    def _head(self, source: Loaded[Source]) -> Scan | None:
        return registry.connector(self.project, source).head(self.job)

    def _scan(self, source: Loaded[Source], job: Job) -> Scan:
        def scan(inner: Job) -> Scan:
            with planning(self.project, inner) as session:
                session.samples = True
                return session.scan(source)

        with job.doing(f"reading {source.name}"):
            return self._single_flight.run(f"{READING} {source.value!r} {source.name}", job, scan)
