"""A look at a project whose rows are computed by Spark. DuckDB still binds every column."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from flowlets.compiler.spark.context import Setting
from flowlets.compiler.spark.statement import Translation
from flowlets.disk import explaining
from flowlets.library.catalog import Loaded
from flowlets.model.errors import NeedsData, blame
from flowlets.model.source import Source
from flowlets.model.tables import Scan
from flowlets.ops.relation import Relation, content_key, from_scan
from flowlets.runtime.engine import Cursor
from flowlets.runtime.intake.parsed import no_rejects
from flowlets.runtime.job import Job
from flowlets.runtime.spark import exchange
from flowlets.runtime.spark.cluster import Cluster
from flowlets.runtime.spark.run import SparkRun
from flowlets.workspace.planning import Session
from flowlets.workspace.project import Project
from flowlets.workspace.spark.sources import Sources


@contextmanager
def planning_on_spark(project: Project, job: Job, *, offline: bool = False) -> Iterator[SparkSession]:
    """`offline` never starts Spark, and raises NeedsData where it would have to."""
    with explaining("write", project.cache_folder):
        scratch = tempfile.TemporaryDirectory(prefix="spark-", dir=project.cache_folder)
    with scratch, project.engine.cursor(job) as cursor, closing(Cluster(project.settings.spark, job)) as cluster:
        yield SparkSession(project, job, cursor, cluster, Path(scratch.name).absolute(), offline=offline)


class SparkSession(Session):
    keeps_order = False
    run: SparkRun

    def __init__(
        self, project: Project, job: Job, cursor: Cursor, cluster: Cluster, scratch: Path, *, offline: bool
    ) -> None:
        super().__init__(project, job, cursor)
        zone, is_local = project.settings.timezone, cluster.settings.is_local
        clock = "current_timestamp()" if offline else f"TIMESTAMP_LTZ '{datetime.now(UTC)}'"
        self.run = SparkRun(cursor, job, cluster, Translation(Setting(self, zone, clock), self._select), scratch)
        self.staged: list[str] = []  # the sources of which Spark reads a copy
        self.guards: list[str] = []  # statements that check the text files which were read
        self._offline = offline
        self._files = Sources(project.root, zone, cursor, None if offline else cluster, is_local=is_local)
        self._selects: dict[str, str] = {}  # Spark's SQL, by the key of a Scan

    def read(self, source: Loaded[Source]) -> Relation:
        path = source.value.path
        with blame(source.place):
            stage, self.job.stage = self.job.stage, f"reading {path or source.name}"
            try:
                reading = path and (self._files.remote if "://" in path else self._files.local)(source.value)
            except NeedsData:
                if not self.binding_only:
                    raise
                reading = None
            self.job.stage = stage
        if not reading:
            return super().read(source)
        key = content_key(reading.sql)
        rejects = no_rejects()
        self._selects[key] = reading.sql
        self.guards += filter(None, [reading.guard])
        if reading.rejects:
            rejects = rejects._replace(key=f"{key}.rejects", rows=reading.rejected)
            self._selects[rejects.key] = reading.rejects
        scan = Scan(tuple(reading.columns), "", key, rejects=rejects if source.value.on_error == "reject" else None)
        return replace(from_scan(scan, source.name, source.place, in_order=False), order=reading.order)

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        if self._offline:
            raise NeedsData("the pivot's columns depend on rows that only Spark reads", "list its values")
        return self.run.peek(relation, most)

    def _select(self, source: Relation) -> str:
        if source.scan and source.scan.key in self._selects:
            return self._selects[source.scan.key]
        if not self.run.cluster.settings.is_local:
            return exchange.staged_text(self.run.cursor, source)
        self.staged.append(source.label)
        return exchange.staged_file(self.run.cursor, self.job, source, self.project.cache_folder)
