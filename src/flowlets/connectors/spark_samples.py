"""What DuckDB reads in place of a source that only Spark can reach."""

from __future__ import annotations

from flowlets.model.errors import FlowletsError, Location, NeedsData
from flowlets.model.job import Job
from flowlets.model.source import Source
from flowlets.project.catalog import Loaded


def sample_of(source: Loaded[Source], job: Job, *, allowed: bool) -> Loaded[Source]:
    """A sample is `allowed` for previews and binding. Rows that someone relies on never come from one."""
    path, place = source.value.path, Location(keys=("path",))
    if not allowed:
        fix = 'set engine = "spark" in the pipeline, or run it with --engine spark'
        raise FlowletsError(f"only Spark reads {path}", fix, place)
    if not source.value.sample:
        raise NeedsData(f"only Spark reads {path}", 'for previews, name a local file: sample = "data/…"', place)
    if job.watched:
        job.notice(f"{source.name} is shown from its sample, {source.value.sample}")
    return source._replace(value=source.value.but(path=source.value.sample, sample=None))
