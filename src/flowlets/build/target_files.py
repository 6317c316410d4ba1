"""Writes what goes with a target beside its rows: its source file, and what its updates found in the rows."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from flowlets.build.session import Session
from flowlets.build.stored import definition_text
from flowlets.connectors.store.table import Snapshot
from flowlets.disk import explaining, write_file
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.events import finding_from, findings_in
from flowlets.model.job import NodeJob
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import ColumnSettings, Source
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

_GENERATED = "# Flowlets keeps these columns equal to the pipeline's. To hold them fixed, remove `generated`.\n"


def target_or_blank(project: Project, name: str) -> Loaded[Source]:
    """Load a target's source, or make one with no columns and no text if it has no file."""
    if project.catalog.find("source", name):
        return project.catalog.source(name)
    return Loaded(name, Source(generated=True), Location(project.catalog.file_of("source", name)))


def result_columns(session: Session, pipeline: Loaded[Pipeline]) -> Sequence[Column]:
    with error_context(pipeline.place):
        return session.pipeline(pipeline).result().columns


def has_columns(target: Loaded[Source], columns: Sequence[Column]) -> bool:
    return list(target.value.types.items()) == list(with_columns_of(target, columns).value.types.items())


def with_columns_of(target: Loaded[Source], columns: Sequence[Column]) -> Loaded[Source]:
    """Give a target these columns. One that it has already keeps its description."""
    described = {name.lower(): own for name, own in target.value.columns.items() if isinstance(own, ColumnSettings)}
    typed: dict[str, str | ColumnSettings] = {}
    for name, found in columns:
        type_name = "VARCHAR" if found == NULL_TYPE else found
        typed[name] = described[name.lower()].but(type=type_name) if name.lower() in described else type_name
    return target._replace(value=target.value.but(columns=typed))


def target_text(target: Loaded[Source], columns: Sequence[Column]) -> str:
    """Write a target's file with these columns, in their order."""
    after = with_columns_of(target, columns).value
    if not target.place.text:
        return _GENERATED + definition_text(target, after)
    # An edit leaves the keys of a table where they are, so columns that have moved are taken out first.
    kept = [name for name in target.value.columns if name in after.columns]
    if kept != list(after.columns)[: len(kept)]:
        bare = target.value.but(columns={})
        target = Loaded(target.name, bare, target.place._replace(text=definition_text(target, bare)))
    return definition_text(target, after)


def updated_at(project: Project, snapshot: Snapshot) -> datetime:
    """Return when a table's rows were last written, in the project's zone."""
    with explaining("read", snapshot.folder):
        seconds = int((snapshot.folder / "manifest.json").stat().st_mtime)
    return datetime.fromtimestamp(seconds, ZoneInfo(project.settings.timezone))


def pass_on_findings(project: Project, job: NodeJob, target: str, *, was_updated: bool) -> None:
    """Keep the rejects and warnings of a target's last update for later readers, who would else never hear of them."""
    file = project.store_folder / "builds" / f"findings-{target.lower()}.json"
    with suppress(OSError, ValueError, FlowletsError):  # there are none, or the store cannot be written
        if not was_updated:
            for finding in json.loads(file.read_bytes()):
                job.emit(finding_from({**finding, "node": job.name}))
        elif findings := findings_in(job.own_messages):
            write_file(file, json.dumps(findings))
        else:
            file.unlink()
