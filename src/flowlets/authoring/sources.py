"""Makes a source of a data file, and changes how a source is read."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.build.stored import definition_text, source_text
from flowlets.connectors.readers.declared import with_decisions
from flowlets.connectors.readers.files import EXTENSIONS, without_compression
from flowlets.connectors.readers.scan import SourceFiles
from flowlets.disk import write_file
from flowlets.model.errors import NOWHERE, FlowletsError, Location, NeedsData, NotFound
from flowlets.model.job import Job
from flowlets.model.names import identifier, name_key, to_identifier
from flowlets.model.source import Source
from flowlets.model.tables import Column, Scan
from flowlets.project.project import Project


class Added(NamedTuple):
    name: str
    file: str  # the definition, by its path in the project
    source: Source
    columns: tuple[Column, ...]
    rows: int


def add_source(
    project: Project,
    job: Job,
    file: Path,
    name: str | None = None,
    settings: Source | None = None,
    *,
    replace: bool = False,
) -> Added:
    """Write a source for a file or a glob, with the types found in it.

    On `Ambiguous`, call again with its `key` set in `settings` to one of its `choices`.
    """
    name = identifier(name) if name is not None else suggested_name(file.resolve() if file.is_dir() else file)
    definition_file(project, name, replace)  # before a long read
    source, scan = describe_file(project, job, file, settings)
    with project.lock():
        definition = definition_file(project, name, replace)
        write_file(project.root / definition, source_text(source))
    return Added(name, definition, source, scan.columns, scan.rows or 0)


def describe_file(project: Project, job: Job, file: Path, settings: Source | None = None) -> tuple[Source, Scan]:
    """The source that `add_source` would write, and its rows."""
    source = (settings or Source()).but(path=path_in(project, file))
    try:
        found, keys, _ = SourceFiles(project, job, source, NOWHERE).read()
    except NeedsData:
        raise _no_file(file) from None
    for notice in found.notices:
        job.notice(notice)
    wide = with_decisions(source, found.columns, keys, keep_cents=True)
    order = {name_key(column.name): at for at, column in enumerate(found.columns)}
    wide = wide.but(columns=dict(sorted(wide.columns.items(), key=lambda pair: order.get(name_key(pair[0]), 0))))
    # Reading again shows that what is written holds, and fills the cache for the first run.
    return wide, SourceFiles(project, job, wide, NOWHERE).read().scan


def suggested_name(file: Path) -> str:
    """`Orders 2024.csv.gz` gives orders_2024, and `logs/*.csv` gives logs."""
    stem = Path(without_compression(file.name))
    text = stem.stem if stem.suffix[1:].lower() in (*EXTENSIONS, "txt", "dat", "*") else stem.name
    if not any(character.isalnum() for character in text):
        text = next((part for part in reversed(file.parent.parts) if not glob.has_magic(part)), "")
    return to_identifier(text)


def path_in(project: Project, file: Path) -> str:
    """Relative to the root if the file is under it, so that the project can move."""
    file = file if os.path.lexists(file) else Path(os.path.expanduser(file))
    start = Path.cwd()
    # A folder's name is no glob; and the file's own link is kept, since it may point to next month's file.
    path = Path(os.path.realpath(file.parent), file.name)
    root = Path(os.path.realpath(project.root))
    for view, base in ((Path(os.path.abspath(file)), project.root), (path, root)):
        if view.is_relative_to(base) and os.path.realpath(view) == os.path.realpath(file):
            path, start = view.relative_to(base), start.relative_to(root) if start.is_relative_to(root) else Path()
            break
    if not file.exists() and path.is_relative_to(start):
        path = glob.escape(str(start)) / path.relative_to(start)
    return f"./{path}" if str(path).startswith("~") else str(path)


def _no_file(file: Path) -> FlowletsError:
    if file.is_dir():
        return NotFound(f"the folder {file} has no data files")
    if file.exists() or str(file) == "-":
        return NotFound(
            f"{'standard input' if str(file) == '-' else file} can be read only once, so it cannot be a source",
            "save it as a file, or store its rows with `flowlets ingest`",
        )
    return NotFound(f"no file matches {str(file)!r}")


def definition_file(project: Project, name: str, replace: bool) -> str:
    project.graph().require_free_source_name(name)
    existing = project.catalog.find("source", name)
    file = project.catalog.file_of("source", existing or name)
    if existing and not replace:
        raise FlowletsError(
            f"there is a source {existing!r} already", "choose another with --name, or add --replace", Location(file)
        )
    if existing and project.catalog.source(existing).value.is_stored:
        raise FlowletsError(f"{existing!r} is a stored source, whose rows would be lost", "choose another name")
    return file


def set_source_keys(project: Project, name: str, keys: Mapping[str, Any]) -> None:
    """Set keys, such as those of an `Advice`, in a source's file, which keeps its comments."""
    with project.lock():
        source = project.catalog.source(name)
        text = definition_text(source, source.value.with_keys(keys))
        write_file(project.root / project.catalog.file_of("source", source.name), text)


def rewrite_source(project: Project, job: Job, name: str, settings: Source, *, record: bool = False) -> None:
    """Give a source other settings; its file keeps its comments. `record` adds the types, as `add` does."""
    if record and settings.path:
        found, _ = describe_file(project, job, project.root / os.path.expanduser(settings.path), settings)
        settings = found.but(path=settings.path)
    with project.lock():
        source = project.catalog.source(name)
        write_file(project.root / project.catalog.file_of("source", source.name), definition_text(source, settings))


def source_behind(project: Project, error: FlowletsError) -> str | None:
    """The source whose definition or data file an error is about."""
    file = error.place.file or ""
    for name, summary in project.index.of_kind("source").items():
        path = os.path.normpath(summary.get("path") or "?")
        if file in (project.catalog.file_of("source", name), summary.get("path"), path) or fnmatchcase(file, path):
            return name
    return None
