"""The batches of a stored source, and taking one out again. Listing them starts no engine."""

from __future__ import annotations

import gc
import re

from flowlets.connectors.store.log import Batch, Log
from flowlets.connectors.store.table import Table
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, NotFound
from flowlets.model.job import Job
from flowlets.project.project import Project


def batches(project: Project, source: str) -> list[Batch]:
    """Those that stand, oldest first."""
    table = _table(project, source)
    return Log(table.folder, table.manifest()).batches()


def retract(project: Project, job: Job, source: str, reference: str) -> Batch:
    """`reference` is a number or a key; `batch:3` and `key:3` say which. The key is free again afterwards."""
    from flowlets.build.following import update_readers
    from flowlets.connectors.store import changes
    from flowlets.engines.instances import engine_of

    table = _table(project, source)
    _find(batches(project, source), reference, table.name)  # before anything is written
    with table.writing(job) as writer, engine_of(project).cursor(job) as cursor:
        batch = _find(Log(table.folder, writer.manifest).batches(), reference, table.name)
        changes.retract(writer, cursor, batch)
    try:
        update_readers(project, job, table.name, "retract")
    finally:
        gc.collect()  # the targets' finished plans are full of cycles, and still lease the retracted rows
        with table.writing(job) as writer:
            changes.forget_removed(writer)
    return batch


def _table(project: Project, source: str) -> Table:
    table = Table(project.store_folder, name := project.catalog.require("source", source))
    if table.manifest().holds_ingested_rows:
        return table
    if not (definition := project.catalog.source(name).value).is_stored:
        raise FlowletsError(f"the source {name!r} reads {definition.address}, and only a stored source has batches")
    if pipeline := project.graph().writer_of(name):
        cause = f"{name!r} is the target of the pipeline {pipeline!r}, so it has no batches"
        raise FlowletsError(cause, "use the source that the pipeline reads")
    return table


def _find(standing: list[Batch], reference: str, source: str) -> Batch:
    number = re.fullmatch(r"(?:batch:)?([0-9]{1,18})", reference)
    numbered = [batch for batch in standing if number and batch.number == int(number[1])]
    keyed = [batch for batch in standing if batch.key is not None and reference in (batch.key, f"key:{batch.key}")]
    if len(found := list(dict.fromkeys(numbered + keyed))) > 1:
        cause = f"{shown(reference)} stands for batch {found[0].number} and, as a key, for batch {found[1].number}"
        raise FlowletsError(cause, f"write batch:{found[0].number} or batch:{found[1].number}")
    if not found:
        cause = f"{source!r} has no batch with the number or key {shown(reference)}"
        raise NotFound(cause, f"see `flowlets batches {source}`")
    return found[0]
