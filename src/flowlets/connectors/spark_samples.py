"""Stands in for a source that only Spark can reach, with its local sample."""

from __future__ import annotations

from flowlets.connectors.base import Connector
from flowlets.connectors.files import FileConnector
from flowlets.model.errors import FlowletsError, Location, NeedsData
from flowlets.model.job import Job
from flowlets.model.tables import Scan

_PATH = Location(keys=("path",))


class SparkConnector(Connector):
    """Gives the sample to previews and binding. Rows that someone relies on never come from it."""

    def scan(self, job: Job) -> Scan:
        fix = 'set engine = "spark" in the pipeline, or run it with --engine spark'
        raise FlowletsError(f"only Spark reads {self.source.value.path}", fix, _PATH)

    def sample(self, job: Job) -> Scan:
        name, source, _ = self.source
        if not source.sample:
            fix = 'for previews, name a local file: sample = "data/…"'
            raise NeedsData(f"only Spark reads {source.path}", fix, _PATH)
        if job.watched:
            job.notice(f"{name} is shown from its sample, {source.sample}")
        local = self.source._replace(value=source.but(path=source.sample, sample=None))
        return FileConnector(self.project, local).scan(job)._replace(is_sample=True)

    def stamp(self) -> None:
        return None
