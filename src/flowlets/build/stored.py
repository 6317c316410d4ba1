"""Reading stored sources: those that `ingest` fills, and targets, which are first brought up to date."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from flowlets.build.targets.writers import cached_copy, writer_of
from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.store import parts
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.parts import require_lossless
from flowlets.connectors.store.table import Snapshot, Table
from flowlets.engines.instances import engine_of
from flowlets.model.errors import FlowletsError, NeedsData, error_context
from flowlets.model.job import Job
from flowlets.model.tables import Column, Scan, States
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.model.source import Source

_BEHIND = "cannot be brought up to date"


def scan_stored(project: Project, name: str, source: Source, job: Job) -> Scan:
    snapshot = Table(project.store_folder, name).snapshot()
    if not snapshot.manifest.holds_ingested_rows and (pipeline := writer_of(project, name)):
        return _scan_target(project, job, name, pipeline)
    if made_from := snapshot.manifest.made_from:
        if project.catalog.find("pipeline", made_from["pipeline"]):
            project.catalog.pipeline(made_from["pipeline"])  # it may be too broken to tell what it writes
        job.notice(f"no pipeline writes {name!r} any more: its rows are as {made_from['pipeline']!r} left them")
    columns = readable_columns(project, job, name, source, snapshot)
    return parts.scan(snapshot, columns)._replace(rejects=parts.scan_rejects(snapshot))


def readable_columns(project: Project, job: Job, name: str, source: Source, snapshot: Snapshot) -> tuple[Column, ...]:
    """The source's columns, if they hold every stored value."""
    if not source.columns:
        raise NeedsData(f"the stored source {name!r} has no [columns]", f"add a path, or `flowlets ingest {name} FILE`")
    require_lossless(engine_of(project), job, snapshot, columns := declared_columns(source))
    return columns


def definition_text(before: Loaded[Source], after: Source) -> str:
    """The text of a source's file, with the smallest change that makes it mean `after`."""
    from flowlets.project.documents import pair, within_limit

    if before.place.text:
        from flowlets.project.editing import edited

        return edited(before.place.text, before.value.table(), after.table())
    keys = "".join(pair(key, value) for key, value in after.table().items() if key != "columns")
    columns = "".join(pair(*column) for column in after.columns.items())
    return within_limit((keys and f"{keys}\n") + f"[columns]\n{columns}")


def stored_stamp(project: Project, name: str, seen: tuple[str, ...] = ()) -> str:
    """Changes whenever the source's rows could, as long as no definition changes. It starts no engine."""
    manifests = [Table(project.store_folder, name).manifest()]
    if not manifests[0].holds_ingested_rows:
        manifests.append(cached_copy(project, name).manifest())
    stamps = [manifest.commit for manifest in manifests]
    for read, mark in (pair for manifest in manifests for pair in manifest.inputs.items()):
        if "files" in mark:
            from flowlets.build.targets.inputs import file_stamps

            stamps.append(str(file_stamps(project, mark["path"])))
        elif read not in seen:
            stamps.append(stored_stamp(project, read, (*seen, read)))
    return " ".join(stamps)


def bind_states(project: Project, name: str, job: Job) -> States | None:
    """A target's states with no rows, for binding merge()."""
    from flowlets.build.targets.checking import bind_target

    if not (pipeline := writer_of(project, name)):
        return None
    return bind_target(project, job, pipeline)[0].states(Snapshot(Table(project.store_folder, name).folder, Manifest()))


def check_targets(project: Project, job: Job) -> Iterator[FlowletsError]:
    """The errors of materialized pipelines, and of [columns] that would lose stored values. It writes nothing."""
    from flowlets.build.targets.checking import pipeline_errors

    yield from pipeline_errors(project, job)
    for name, summary in project.index.of_kind("source").items():
        try:
            snapshot = Table(project.store_folder, name).snapshot()
            if summary.get("path", "") is None and snapshot.manifest.holds_ingested_rows:
                source = project.catalog.source(name)
                with error_context(source.place):
                    require_lossless(engine_of(project), job, snapshot, declared_columns(source.value))
        except FlowletsError as error:
            yield error


def _scan_target(project: Project, job: Job, name: str, pipeline: str) -> Scan:
    from flowlets.build.targets.update import update

    try:
        snapshot, plan, *_ = update(project, job, pipeline, "read")
    except FlowletsError as error:
        error.cause = error.cause if _BEHIND in error.cause else f"the target {name!r} {_BEHIND}: {error.cause}"
        raise
    states = plan.states(snapshot)  # now, so that the scan holds no lease on the target's inputs
    return parts.scan(snapshot, plan.columns)._replace(states=lambda: states)
