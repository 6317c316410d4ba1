"""Brings one target up to date, beside any number of readers and other writers."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple

from flowlets.build.targets.plan import Design, target_of
from flowlets.build.targets.work import Action, Surveyor, Work, perform
from flowlets.build.targets.writers import cached_copy, visiting, writer_of
from flowlets.connectors.store.table import Snapshot, Table
from flowlets.engines.instances import engine_of
from flowlets.model.job import Job
from flowlets.model.tables import Scan
from flowlets.project.catalog import file_of
from flowlets.project.project import Project

# To read, a copy in the cache will do where the store cannot be written. To look changes nothing.
Purpose = Literal["read", "write", "look"]


class Updated(NamedTuple):
    snapshot: Snapshot
    design: Design
    action: Action  # that it took, or that it would take
    inputs: dict[str, Scan]  # the stored sources, as they were read


def update(project: Project, job: Job, pipeline: str, purpose: Purpose, *, full: bool = False) -> Updated:
    loaded = project.catalog.pipeline(pipeline)
    target = target_of(project, loaded)
    writer_of(project, target.name)
    table = Table(project.store_folder, target.name)
    with visiting(target.name), engine_of(project).cursor(job) as cursor:
        surveyor, snapshot = Surveyor(project, job, cursor, loaded, target), table.snapshot()
        work = surveyor.survey(snapshot.manifest, full=full)
        if work.action == "none" or purpose == "look":
            return Updated(snapshot, work.design, work.action, work.session.stored)
        surveyed = snapshot.manifest.commit
        del snapshot  # its lease would keep the parts that this update replaces
        if aside := purpose == "read" and (_is_imagined(surveyor, work) or not _is_writable(table)):
            table = cached_copy(project, target.name)
        else:
            project.writable_store()
        stage, job.stage = job.stage, f"updating {target.name}"
        with table.writing(job) as writer:
            if aside or writer.manifest.commit != surveyed:
                work = surveyor.survey(writer.manifest, full=full, guard_files=not aside)
            if work.action != "none":
                perform(work, writer)
            job.stage = stage
            return Updated(table.snapshot(), work.design, work.action, work.session.stored)


def _is_imagined(surveyor: Surveyor, work: Work) -> bool:
    """Whether the result rests on a definition that is not saved, or on a copy in the cache."""
    project, session = surveyor.project, work.session
    files = [surveyor.pipeline.place.file, surveyor.target.place.file]
    files += [each.place.file for each in session.published.values()]
    files += [file_of("source", rows.label) for rows in session.sources.values()]
    if any(file in files or file.startswith("fragments/") for file in project.catalog.overlay):
        return True
    return any(each.folder != Table(project.store_folder, name).folder for name, each in session.snapshots.items())


def _is_writable(table: Table) -> bool:
    return os.access(next(folder for folder in (table.folder, *table.folder.parents) if folder.exists()), os.W_OK)
