"""After a source's rows change, the targets downstream follow."""

from __future__ import annotations

from flowlets.build.targets.writers import targets_by_pipeline
from flowlets.connectors.store.table import Table
from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.job import Job
from flowlets.project.catalog import file_of
from flowlets.project.project import Project


def update_readers(project: Project, job: Job, source: str) -> None:
    """A failure is only a notice, since the change stands. A target that is missed here catches up when it is read."""
    waiting, changed = targets_by_pipeline(project), [source.lower()]
    for name in changed:
        for pipeline, target in list(waiting.items()):
            try:
                if _may_read(project, pipeline, target, name):
                    from flowlets.build.targets.update import update

                    del waiting[pipeline]
                    update(project, job, pipeline, "write")
                    changed.append(target.lower())
            except Cancelled:
                return
            except FlowletsError as error:
                job.notice(f"the change to {source!r} stands, but the target {target!r} failed: {error}")


def _may_read(project: Project, pipeline: str, target: str, source: str) -> bool:
    if inputs := Table(project.store_folder, target).manifest().inputs:
        return source in inputs
    return source in project.catalog.open(file_of("pipeline", pipeline)).text.lower()
