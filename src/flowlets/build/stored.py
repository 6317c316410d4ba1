"""Reads stored sources as they are, and checks their columns against the rows that they hold."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.store.connector import StoreConnector
from flowlets.connectors.store.parts import require_lossless
from flowlets.connectors.store.table import Table
from flowlets.engines.instances import engine_of
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, error_context
from flowlets.model.job import Job
from flowlets.model.tables import Scan
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Graph, Node
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.model.source import Source


def scan_stored(project: Project, source: Loaded[Source], job: Job) -> Scan:
    """Read a stored source that no pipeline writes."""
    name, manifest = source.name, Table(project.store_folder, source.name).manifest()
    if not manifest.commit:
        _refuse_renamed(project, name)
    if made_from := manifest.made_from:
        if project.catalog.find("pipeline", made_from["pipeline"]):
            project.catalog.pipeline(made_from["pipeline"])  # it may be too broken to tell what it writes
        job.notice(f"no pipeline writes {name!r} any more: its rows are as {made_from['pipeline']!r} left them")
    return StoreConnector(project, source).scan(job)


def definition_text(before: Loaded[Source], after: Source) -> str:
    """Write the text of a source's file, with the smallest change that makes it mean `after`."""
    if not before.place.text:
        return source_text(after)
    from flowlets.project.editing import edited

    return edited(before.place.text, before.value.table(), after.table())


def source_text(source: Source) -> str:
    """Write the text of a new source's file."""
    from flowlets.project.documents import pair, within_limit

    table = source.table()
    columns = "".join(pair(*column) for column in table.pop("columns", {}).items())
    keys = "".join(pair(key, value) for key, value in table.items())
    return within_limit((keys and f"{keys}\n") + f"[columns]\n{columns}")


def renamed_sources(project: Project, graph: Graph) -> Iterator[FlowletsError]:
    """Yield an error for each empty stored source whose rows seem to lie under an earlier name."""
    for name, summary in graph.sources.items():
        if summary.get("is_stored") and not graph.inputs(Node("source", name)):
            try:
                _refuse_renamed(project, name)
            except FlowletsError as error:
                yield error


def _refuse_renamed(project: Project, name: str) -> None:
    """Rows are stored under their source's name, so a source whose file was renamed would silently be empty."""
    own = Table(project.store_folder, name)
    if own.manifest().commit or not own.folder.parent.is_dir():
        return
    for folder in sorted(own.folder.parent.iterdir()):
        if folder.is_dir() and not project.catalog.find("source", folder.name):
            manifest, source = Table(project.store_folder, folder.name).manifest(), project.catalog.source(name)
            declared = {column.lower() for column in source.value.columns}
            stored = {column.name.lower() for part in manifest.parts for column in part.columns}
            if manifest.holds_ingested_rows and declared and stored <= declared:
                old, new = (shlex.quote(os.path.relpath(path, project.root)) for path in (folder, own.folder))
                raise FlowletsError(
                    f"{name!r} has no rows, and the store has {counted(manifest.rows, 'row')} with its columns under "
                    f"{folder.name!r}, a name that no source has: was its file renamed?",
                    f"move the rows too: mv -T {old} {new}; if they are not its rows, move them out of the store",
                    source.place,
                )


def cached_copy(project: Project, target: str) -> Table:
    """Return where a target is computed when the store cannot be written, or an unsaved edit must not reach it."""
    return Table(project.cache_folder / "targets", target)


def forks_of(project: Project, target: str) -> Path:
    """Return where readers compute a target while another process writes it."""
    return project.cache_folder / "forks" / target.lower()


def lossy_columns(project: Project, job: Job, names: Sequence[str]) -> Iterator[FlowletsError]:
    """Yield an error for each of these sources whose [columns] would lose stored values."""
    for name in names:
        try:
            snapshot = Table(project.store_folder, name).snapshot()
            if snapshot.manifest.holds_ingested_rows and (source := project.catalog.source(name)).value.is_stored:
                with error_context(source.place):
                    require_lossless(engine_of(project), job, snapshot, declared_columns(source.value))
        except FlowletsError as error:
            yield error
