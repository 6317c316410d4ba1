"""The errors of stored sources and materialized pipelines that show without writing anything."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from flowlets.build.session import planning
from flowlets.build.targets.plan import TargetPlan, plan_target, refuse_ingested, target_of
from flowlets.build.targets.writers import cycle, targets_by_pipeline, visiting, writer_of
from flowlets.connectors.store.table import Table
from flowlets.model.errors import FlowletsError, Location, NeedsData
from flowlets.model.job import Job
from flowlets.project.catalog import file_of
from flowlets.project.project import Project


def bind_target(project: Project, job: Job, pipeline: str) -> tuple[TargetPlan, list[str]]:
    """From the sources' [columns], where there are no rows. Also the names of the sources that it reads."""
    loaded = project.catalog.pipeline(pipeline)
    target = target_of(project, loaded)
    with visiting(target.name), planning(project, job, binding_only=True) as session:
        return plan_target(session, loaded, target), list(session.sources)


def pipeline_errors(project: Project, job: Job) -> Iterator[FlowletsError]:
    reads: dict[str, list[str]] = {}
    targets = targets_by_pipeline(project)
    for pipeline, target in targets.items():
        try:
            writer_of(project, target)
            refuse_ingested(Table(project.store_folder, target).manifest(), project.catalog.pipeline(pipeline))
            reads[target.lower()] = bind_target(project, job, pipeline)[1]
        except NeedsData:
            continue  # binding the pipeline says what it had to skip
        except FlowletsError as error:
            yield error
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        first = next(pipeline for pipeline, target in targets.items() if target.lower() == error.args[1][0])
        yield cycle(error.args[1], Location(file_of("pipeline", first)))
