"""Adding a batch of rows to a stored source: all or nothing, and durable once it returns."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from flowlets.build.following import update_readers
from flowlets.build.stored import definition_text
from flowlets.connectors.readers.declared import declared_columns, origin_columns, with_decisions
from flowlets.connectors.readers.files import is_empty, name_of
from flowlets.connectors.readers.scan import SourceFiles
from flowlets.connectors.store import changes
from flowlets.connectors.store.connector import readable_columns
from flowlets.connectors.store.log import Batch, BatchColumn, Log
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.table import Snapshot, Table, Writer
from flowlets.disk import explaining, write_file
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.model import limits
from flowlets.model.display import printable, shown
from flowlets.model.errors import Ambiguous, FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.events import RowsRejected
from flowlets.model.job import Job
from flowlets.model.names import identifier, name_key, quote_name, quote_text
from flowlets.model.source import ColumnSettings, Source
from flowlets.model.tables import HIDDEN, Column, Query, Scan
from flowlets.model.types import NULL_TYPE
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project
from flowlets.project.runs import recording

KEY_CHARACTERS = 500
_ABANDONED = 24 * 3600  # seconds


class Ingested(NamedTuple):
    source: str
    batch: Batch
    repeated: bool  # the key was known, so nothing was added
    created: bool  # the source's columns were taken from this batch


class Rehearsal(NamedTuple):
    """What an ingest would do."""

    columns: tuple[Column, ...]  # the source's, afterwards
    rows: int
    rejected: int
    created: bool
    same_as: Batch | None  # a batch that has the same bytes


class _Input(NamedTuple):
    file: Path
    label: str
    key: str | None
    sha256: str
    reading: Mapping[str, object]


def ingest(
    project: Project,
    job: Job,
    source: str,
    file: Path,
    *,
    key: str | None = None,
    label: str | None = None,
    update: bool = True,
    reading: Mapping[str, object] | None = None,
) -> Ingested:
    """Add a file's rows as one batch. Without `update`, targets catch up when they are next read.

    `label` names the file to people. `reading` has keys of the source that hold for this batch only.
    """
    name, given = _source_name(project, source), _input(file, label, key, reading)
    table, done = Table(project.store_folder, name), None
    with recording(project, job, "ingest"):
        with job.node(name) as node:
            while not done:  # again, if the source's file changed meanwhile
                definition, manifest = _definition(project, name), table.manifest()
                _refuse_target(project, name, manifest)
                done = _repeated(name, Log(table.folder, manifest), given)
                done = done or _add(project, node, table, definition, given)
            if done.batch.rejected:
                node.emit(RowsRejected(done.batch.rejected, f"{name}.rejects", origin=given.label))
            node.rows = done.batch.rows
            node.ends("unchanged" if done.repeated else "built", f"batch {done.batch.number}, from {given.label}")
        if update:
            update_readers(project, job, name)
    return done


def rehearse(
    project: Project, job: Job, source: str, file: Path, reading: Mapping[str, object] | None = None
) -> Rehearsal:
    """Read a file as `ingest` would, with its notices and errors, and store nothing."""
    name, given = _source_name(project, source), _input(file, None, None, reading)
    table, definition = Table(project.store_folder, name), _definition(project, name)
    _refuse_target(project, name, manifest := table.manifest())
    with scratch(project) as folder:
        scan, after = _parse(project, job, definition, given, folder, manifest)
    rejected = (scan.rejects.rows or 0) if scan.rejects else 0
    same_as = Log(table.folder, manifest).with_digest(given.sha256)
    return Rehearsal(declared_columns(after), scan.rows or 0, rejected, not definition.value.columns, same_as)


def _source_name(project: Project, source: str) -> str:
    source = source.removeprefix("sources/")
    return project.catalog.find("source", source) or identifier(source)


@contextmanager
def scratch(project: Project) -> Iterator[Path]:
    """A private folder that lasts as long as the block."""
    cache = project.cache_folder
    for left in cache.glob("ingest-*"):  # by a process that was killed
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > _ABANDONED:
                shutil.rmtree(left)
    with explaining("write", cache):
        folder = tempfile.TemporaryDirectory(prefix="ingest-", dir=cache, ignore_cleanup_errors=True)
    with folder as path:
        yield Path(path)


def _add(project: Project, job: Job, table: Table, definition: Loaded[Source], given: _Input) -> Ingested | None:
    name, created = definition.name, not definition.value.columns
    project.writable_store()
    with scratch(project) as folder:
        scan, source = _parse(project, job, definition, given, folder, table.manifest())
        is_changed = source != definition.value
        with table.writing(job) as writer:
            if _definition(project, name).place.text != definition.place.text:
                return None
            _refuse_target(project, name, writer.manifest)
            log = Log(table.folder, writer.manifest)
            if repeated := _repeated(name, log, given):
                return repeated
            same_as = None if given.key else log.with_digest(given.sha256)
            with error_context(definition.place):
                columns = readable_columns(project, job, name, source, Snapshot(table.folder, writer.manifest))
            with engine_of(project).cursor(job) as cursor:
                manifest, batch = _write(writer, cursor, _with_defaults(scan, source), columns, given)
                with _declaring(project, table, definition, source) if is_changed else nullcontext():
                    changes.commit_batch(writer, manifest, batch)
                changes.compact(writer, cursor, job, columns)
    if is_changed and not created:
        job.notice(f"{definition.place.file} now says {_news(definition.value, source)}, as {given.label} showed")
    if same_as and batch.rows:
        cause = f"{given.label} has the same bytes as batch {same_as.number}, so {name!r} has those rows twice"
        job.notice(f"{cause}; `flowlets retract {name} batch:{batch.number}` undoes that, and a key prevents it")
    return Ingested(name, batch, False, created)


def _news(before: Source, after: Source) -> str:
    from flowlets.project.documents import inline

    old, new = before.table(), after.table()
    tables = [(old.pop("columns"), new.pop("columns")), (old, new)]
    return ", ".join(f"{key} = {inline(now[key])}" for was, now in tables for key in now if was.get(key) != now[key])


@contextmanager
def _declaring(project: Project, table: Table, definition: Loaded[Source], source: Source) -> Iterator[None]:
    """The source's file comes before its rows, and a new one goes again if the block commits none."""
    file, last_batch = project.root / str(definition.place.file), table.manifest().last_batch
    is_new = not file.exists()
    try:
        write_file(file, definition_text(definition, source))
        yield
    finally:
        if is_new and table.manifest().last_batch == last_batch:
            with suppress(OSError):
                file.unlink()


def _parse(
    project: Project, job: Job, definition: Loaded[Source], given: _Input, folder: Path, stored: Manifest
) -> tuple[Scan, Source]:
    """Read the batch, and return it with the source that takes it, which keeps all that the reading decided.

    A source without columns gets those of its stored rows, or else those of the batch.
    """
    source = definition.value
    if not source.columns:
        held = {
            column.name: column.type
            for part in stored.parts
            for column in part.columns
            if not column.name.startswith(HIDDEN)
        }
        types = {name: own for name, own in held.items() if Column(name, own) not in origin_columns(source)}
        source = source.but(
            columns={name: ColumnSettings() if own == NULL_TYPE else own for name, own in types.items()}
        )
    file = given.file.absolute()
    read_as = name_of(file, file.parent)
    try:
        own, place = source.but(**given.reading, path=file.name), definition.place
        place = place if place.text else Location(read_as)
        files = SourceFiles(project, job, own, place, root=file.parent, only=[file])
        scan, settings, _ = files.read_batch(folder)
    except FlowletsError as error:
        error.place = error.place._replace(file=given.label) if error.place.file == read_as else error.place
        if isinstance(error, Ambiguous):
            error.fix = f"{error.fix}, in {'' if definition.place.text else 'a new file '}{definition.place.file}"
        raise
    for notice in scan.notices:
        job.notice(given.label + notice.removeprefix(read_as) if notice.startswith(read_as) else notice)
    known = {name_key(column.name) for column in (declared_columns(source) if source.columns else scan.columns)}
    if unknown := [column.name for column in scan.columns if name_key(column.name) not in known]:
        cause = f"the source {definition.name!r} has no column {', '.join(map(repr, unknown[:8]))}"
        nearest = suggest(unknown[0], source.columns, most=8)
        fix = f"{nearest} (a new column goes under [columns] in {definition.place.file} first)"
        raise FlowletsError(cause, fix, Location(given.label))
    return scan, with_decisions(source, scan.columns, settings)


def _definition(project: Project, name: str) -> Loaded[Source]:
    if not project.catalog.find("source", name):
        project.graph().require_free_source_name(name)
        return Loaded(name, Source(), Location(project.catalog.file_of("source", name)))
    definition = project.catalog.source(name)
    if not definition.value.is_stored:
        cause = f"the source {name!r} reads {definition.value.address}, and only a stored source takes ingested rows"
        raise FlowletsError(cause, "ingest under another name", definition.place.at("path"))
    return definition


def _refuse_target(project: Project, name: str, manifest: Manifest) -> None:
    if manifest.holds_ingested_rows:
        return
    if pipeline := project.graph().writer_of(name):
        cause = f"{name!r} is the target of the pipeline {pipeline!r}, so rows cannot be ingested into it"
        raise FlowletsError(cause, "ingest into the source that the pipeline reads")
    if manifest.made_from:
        cause = f"{name!r} holds the rows that the pipeline {manifest.made_from['pipeline']!r} made"
        raise FlowletsError(cause, f"ingest under another name, or delete {Table(project.store_folder, name).folder}")


def _input(file: Path, label: str | None, key: str | None, reading: Mapping[str, object] | None) -> _Input:
    if not file.is_file():
        raise NotFound(f"{file} is a folder" if file.is_dir() else f"there is no file {str(file)!r}")
    if key is not None and not key.strip():
        raise FlowletsError("the key is empty", "give a key that names this batch, or leave it out")
    limits.at_most(len(key or ""), KEY_CHARACTERS, "characters in the key")
    label = label or file.name
    if is_empty(file, label):
        fix = "check whether the program that made it failed; for a batch of no rows, send only a header, or []"
        raise FlowletsError(f"{label} is empty (0 bytes), so nothing was ingested", fix)
    with explaining("read", file), file.open("rb") as content:
        return _Input(file, label, key, hashlib.file_digest(content, "sha256").hexdigest(), reading or {})


def _repeated(name: str, log: Log, given: _Input) -> Ingested | None:
    if given.key is None or not (batch := log.with_key(given.key)):
        return None
    if batch.sha256 != given.sha256:
        cause = f"the key {shown(given.key)} was used for other content, in batch {batch.number} of {name!r}"
        raise FlowletsError(cause, f"use a new key, or retract that batch: flowlets retract {name} {batch.number}")
    return Ingested(name, batch, True, False)


def _with_defaults(scan: Scan, source: Source) -> Scan:
    """Put the source's defaults in place of a batch's NULLs."""
    defaults = {name_key(name): text for name, text in source.defaults.items()}
    filled = [
        f"coalesce({name}, CAST({quote_text(defaults[name_key(column.name)])} AS {column.type})) AS {name}"
        for column in scan.columns
        if name_key(column.name) in defaults and (name := quote_name(column.name))
    ]
    return scan._replace(sql=f"SELECT * REPLACE ({', '.join(filled)}) FROM ({scan.sql})") if filled else scan


def _write(
    writer: Writer, cursor: Cursor, scan: Scan, columns: tuple[Column, ...], given: _Input
) -> tuple[Manifest, Batch]:
    before, at = writer.manifest, datetime.now(UTC).isoformat(timespec="seconds")
    cells = ", ".join(
        (f"{column.literal(before.last_batch + 1, at)} AS " if isinstance(column, BatchColumn) else "")
        + quote_name(column.name)
        for column in columns
    )
    manifest = changes.with_rows(writer, cursor, before, Query(f"SELECT {cells} FROM ({scan.sql})", columns))
    rows = manifest.next_row - before.next_row
    if scan.rejects and scan.rejects.rows:
        labelled = f"SELECT $label AS file, line, text, reason FROM ({scan.rejects.sql})"
        rejects = Query(labelled, scan.rejects.columns, {"label": printable(given.label)})
        manifest = changes.with_rejects(writer, cursor, manifest, rejects)
    return manifest, Batch(
        number=before.last_batch + 1,
        key=given.key,
        rows=rows,
        rejected=manifest.next_row - before.next_row - rows,
        at=at,
        file=given.label,
        start=before.next_row,
        sha256=given.sha256,
    )
