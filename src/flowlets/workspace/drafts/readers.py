"""Who depends on a source or a pipeline."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from flowlets.library.catalog import Loaded, file_of
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.model.pipeline import Pipeline
from flowlets.runtime.job import Job
from flowlets.workspace.binding import faults_of
from flowlets.workspace.drafts.draft import Draft
from flowlets.workspace.drafts.saving import pipeline_change
from flowlets.workspace.insert import wired
from flowlets.workspace.planning import planning
from flowlets.workspace.project import Project


class Reader(NamedTuple):
    pipeline: str
    breaks: str | None  # why it would no longer run


def readers_of(project: Project, job: Job, draft: Draft) -> list[Reader]:
    """Those of a published pipeline, or of a materialized one's target, as they would be once the draft is saved."""
    before, after = pipeline_change(project, draft)
    old = before.value
    readers = pipelines_reading(project, filter(None, (old.to, old.publish, old.publish and before.name)))
    found = []
    imagined = project.with_files({file_of("pipeline", after.name): after.place.text})
    with planning(imagined, job, binding_only=True) as session:
        for reader in readers:
            causes = (fault.cause for fault in faults_of(session, reader) if not isinstance(fault, NeedsData))
            found.append(Reader(reader.name, next(causes, None)))
    return found


def pipelines_reading(project: Project, names: Iterable[str]) -> list[Loaded[Pipeline]]:
    wanted = {name.lower() for name in names}
    found = []
    for name in project.catalog.names("pipeline") if wanted else ():
        with suppress(FlowletsError):
            text = project.catalog.open(file_of("pipeline", name)).text.lower()
            if (
                any(each in text for each in wanted)
                and _reads(project, loaded := project.catalog.pipeline(name)) & wanted
            ):
                found.append(loaded)
    return found


def _reads(project: Project, pipeline: Loaded[Pipeline]) -> set[str]:
    reads: set[str] = set()
    steps: set[str] = set()
    for node in wired(project, pipeline.value.steps):
        reads |= {stream.lower().partition(".")[0] for stream in node.reads} - steps
        steps.add(node.name.lower())
    return {name.rpartition("/")[2] for name in reads}
