"""Brings one target up to date, beside any number of readers and other writers."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple

from flowlets.build.session import TargetReader
from flowlets.build.stored import cached_copy, forks_of
from flowlets.build.targets.plan import TargetPlan, target_of
from flowlets.build.targets.work import Action, RefreshPlan, RefreshPlanner
from flowlets.connectors.store import parts
from flowlets.connectors.store.table import Snapshot, Table, tables_in
from flowlets.engines.instances import engine_of
from flowlets.model.job import Job
from flowlets.model.tables import Scan
from flowlets.project.project import Project

# To read, a copy in the cache will do where the store cannot be written, or is being written. To look changes nothing.
Purpose = Literal["read", "write", "look"]


class Updated(NamedTuple):
    snapshot: Snapshot
    plan: TargetPlan
    action: Action  # that it took, or that it would take
    inputs: dict[str, Scan]  # the stored sources, as they were read
    detail: str = ""  # what was done: the action, then its rows or its reason

    def scan(self) -> Scan:
        states = self.plan.states(self.snapshot)  # now, so that the scan holds no lease on the target's inputs
        return parts.scan(self.snapshot, self.plan.columns)._replace(states=lambda: states)


def update(
    project: Project, job: Job, targets: TargetReader, pipeline: str, purpose: Purpose, *, full: bool = False
) -> Updated:
    loaded = project.catalog.pipeline(pipeline)
    target = target_of(project, loaded)
    targets.graph.writer_of(target.name)
    table = Table(project.store_folder, target.name)
    with engine_of(project).cursor(job) as cursor:
        refresh_planner, snapshot = RefreshPlanner(project, job, cursor, targets, loaded, target), table.snapshot()
        work = refresh_planner.plan_refresh(snapshot.manifest, full=full)
        if work.action == "none" or purpose == "look":
            return Updated(snapshot, work.plan, work.action, work.session.stored)
        surveyed = snapshot.manifest.commit
        del snapshot  # its lease would keep the parts that this update replaces
        if aside := purpose == "read" and (_is_overlaid(refresh_planner, work) or not _is_writable(table)):
            table = cached_copy(project, target.name)
        else:
            project.writable_store()
        forks = forks_of(project, target.name)
        reads_forks = any(snapshot.origin for snapshot in work.session.snapshots.values())
        is_taken = reads_forks or (not targets.waits and table.is_being_written())
        for fork in table.forks_in(forks) if is_taken else ():
            if work.has_made(fork.manifest):  # by an earlier reader
                return Updated(fork, work.plan, "none", work.session.stored)
        for unused in tables_in(forks):
            unused.delete_if_unused()
        writing = table.forking(job, forks) if reads_forks else table.writing(job, None if targets.waits else forks)
        stage, job.stage = job.stage, f"updating {target.name}"
        with writing as writer:
            if aside or writer.manifest.commit != surveyed:
                if not aside:
                    targets.forget()
                work = refresh_planner.plan_refresh(writer.manifest, full=full, guard_files=not aside)
            if work.action != "none":
                work = refresh_planner.perform(work, writer)
            job.stage = stage
            detail = f"{work.action}: {work.detail}" if work.detail else ""
            if detail and writer.origin:
                detail += ", for this reader alone, while another process was writing"
            return Updated(writer.snapshot(), work.plan, work.action, work.session.stored, detail)


def _is_overlaid(refresh_planner: RefreshPlanner, work: RefreshPlan) -> bool:
    """Whether the result rests on a definition that is not saved, or on a copy in the cache."""
    project, session = refresh_planner.project, work.session
    files = [refresh_planner.pipeline.place.file, refresh_planner.target.place.file]
    files += [published.place.file for published in session.published.values()]
    files += [project.catalog.file_of("source", rows.label) for rows in session.sources.values()]
    if any(file in files or "fragments/" in file for file in project.catalog.overlay):
        return True
    return any(snapshot.folder == cached_copy(project, name).folder for name, snapshot in session.snapshots.items())


def _is_writable(table: Table) -> bool:
    return os.access(next(folder for folder in (table.folder, *table.folder.parents) if folder.exists()), os.W_OK)
