"""A stored source: the rows that were ingested, or that a pipeline left in its target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.connectors.base import Connector
from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.store import parts
from flowlets.connectors.store.log import BATCH_COLUMNS
from flowlets.connectors.store.table import Snapshot, Table
from flowlets.engines.instances import engine_of
from flowlets.model.errors import FlowletsError, Location, NeedsData
from flowlets.model.job import Job
from flowlets.model.tables import Column, Scan
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.model.source import Source


class StoreConnector(Connector):
    def scan(self, job: Job) -> Scan:
        name, source, _ = self.source
        snapshot = Table(self.project.store_folder, name).snapshot()
        columns = readable_columns(self.project, job, name, source, snapshot)
        return parts.scan(snapshot, columns)._replace(rejects=parts.scan_rejects(snapshot))

    def stamp(self) -> str:
        return Table(self.project.store_folder, self.source.name).manifest().commit or "none"


def readable_columns(project: Project, job: Job, name: str, source: Source, snapshot: Snapshot) -> tuple[Column, ...]:
    """Return the source's columns, if they hold every stored value."""
    if not source.columns:
        raise NeedsData(f"the stored source {name!r} has no [columns]", f"add a path, or `flowlets ingest {name} FILE`")
    parts.require_lossless(engine_of(project), job, snapshot, columns := declared_columns(source))
    return with_batch_columns(source, columns)


def with_batch_columns(source: Source, columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """Add `_batch` and `_ingested_at` to a source's own columns, if it asks for them."""
    if not source.batch_columns:
        return columns
    for name, _ in columns:
        if name.lower() in dict(BATCH_COLUMNS):
            cause = f"batch_columns adds the column {name.lower()!r}, and the source has one of its own"
            raise FlowletsError(cause, "remove one of the two", Location(keys=("batch_columns",)))
    return (*columns, *BATCH_COLUMNS)
