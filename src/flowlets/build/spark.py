"""Checks and runs a pipeline on Spark. DuckDB still binds every column; checking needs neither pyspark nor Java."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from flowlets.build.planning import Targets
from flowlets.build.session import Session, literal_scan
from flowlets.connectors.files import FileConnector, require_writable
from flowlets.connectors.readers.parsed import REJECTS
from flowlets.connectors.registry import connector, overlap, sinks
from flowlets.connectors.spark_sources import Sources, SparkRead, remote_format
from flowlets.connectors.writers.formats import format_of
from flowlets.disk import explaining
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.engines.spark import exchange, folders
from flowlets.engines.spark.cluster import Cluster
from flowlets.engines.spark.folders import FORMATS, Folder
from flowlets.engines.spark.run import SparkRun
from flowlets.engines.spark.translate.context import RunSettings
from flowlets.engines.spark.translate.statement import Translation
from flowlets.engines.spark.translate.values import NotPortable
from flowlets.ir.relation import Relation, content_key, from_scan
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, NeedsData, error_context
from flowlets.model.events import Wrote
from flowlets.model.job import Job
from flowlets.model.names import scheme_of
from flowlets.model.pipeline import Write
from flowlets.model.source import Source
from flowlets.model.tables import Scan
from flowlets.plan.planner import Plan
from flowlets.plan.steps import Output
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project


def targets(project: Project, outputs: Sequence[Output]) -> tuple[list[Output], list[Folder]]:
    """The writes of one file, and those of a folder, if all of them are allowed."""
    files = [output for output in outputs if not _is_folder(output.write)]
    taken, folders = [f"file://{sink.address}" for sink in sinks(project, files)], []
    for output in outputs:
        if output not in files:
            with error_context(output.place):
                folders.append(folder := _folder(project, output))
                if any(overlap(folder.uri, other) for other in taken):
                    raise FlowletsError(f"two steps write {output.path}", "give each its own path")
            taken.append(folder.uri)
    return files, folders


def _folder(project: Project, output: Output) -> Folder:
    uri = output.path.rstrip("/")
    if (format := format_of(uri)).removesuffix(".gz") not in FORMATS:
        raise NotPortable(f"a folder of {format} files", f"use one of: {', '.join(FORMATS)}; or write one local file")
    if not scheme_of(uri) or uri.startswith("file://"):
        if not project.settings.spark.is_local and not scheme_of(uri):
            fix = "give a URI; use file:///… if every machine of the cluster has that folder"
            raise FlowletsError(f"the cluster cannot write to {output.path} on this machine", fix)
        path = Path(os.path.realpath(project.root / os.path.expanduser(uri.removeprefix("file://"))))
        for written in (path, path / f"part-00000.{format}", *(path.iterdir() if path.is_dir() else ())):
            require_writable(project, written)
        uri = f"file://{path}"
    for name, summary in project.index.of_kind("source").items():
        if scheme_of(read := summary.get("path") or "") and _may_read(read.rstrip("/"), uri):
            cause = f"{output.path} is where the source {name!r} is read from, and a run never writes there"
            raise FlowletsError(cause, "write somewhere else")
    return Folder(uri, format, output.rows, output.place)


def _is_folder(write: Write) -> bool:
    """Tell whether the executors write it. All else passes through this machine, to its sink."""
    has_sink = write.table_name or write.connection or write.partition_by
    return not has_sink and (scheme_of(write.path) is not None or write.path.endswith("/"))


def _may_read(pattern: str, uri: str) -> bool:
    """Whether a glob can match the folder, one above it or something in it."""
    pairs = zip(pattern.split("/"), uri.split("/"), strict=False)
    return all("{" in glob or fnmatchcase(part, glob) for glob, part in pairs)


@contextmanager
def planning_on_spark(project: Project, job: Job, *, offline: bool = False) -> Iterator[SparkSession]:
    """`offline` never starts Spark, and raises NeedsData where it would have to."""
    with explaining("write", project.cache_folder):
        scratch = tempfile.TemporaryDirectory(prefix="spark-", dir=project.cache_folder)
    with scratch, engine_of(project).cursor(job) as cursor, closing(Cluster(project.settings.spark, job)) as cluster:
        yield SparkSession(project, job, cursor, cluster, Path(scratch.name).absolute(), offline=offline)


class SparkSession(Session):
    keeps_order = False
    run: SparkRun

    def __init__(
        self, project: Project, job: Job, cursor: Cursor, cluster: Cluster, scratch: Path, *, offline: bool
    ) -> None:
        super().__init__(project, job, cursor, Targets(project, job))
        zone, is_local = project.settings.timezone, cluster.settings.is_local
        clock = "current_timestamp()" if offline else f"TIMESTAMP_LTZ '{datetime.now(UTC)}'"
        self.run = SparkRun(cursor, job, cluster, Translation(RunSettings(self, zone, clock), self._select), scratch)
        self.staged: list[str] = []  # the sources of which Spark reads a copy
        self.guards: list[str] = []  # statements that check the text files which were read
        self._offline = offline
        self._files = Sources(project.root, zone, cursor, None if offline else cluster, is_local=is_local)
        self._selects: dict[str, str] = {}  # Spark's SQL, by the key of a Scan

    def read(self, source: Loaded[Source]) -> Relation:
        path = source.value.path
        with error_context(source.place):
            stage, self.job.stage = self.job.stage, f"reading {path or source.name}"
            try:
                reading = self._reading(source)
            except NeedsData:
                if not self.binding_only:
                    raise
                reading = None
            self.job.stage = stage
        if not reading:
            return super().read(source)
        key = content_key(reading.sql)
        rejects = literal_scan(REJECTS, [])
        self._selects[key] = reading.sql
        self.guards += filter(None, [reading.guard])
        if reading.rejects:
            rejects = rejects._replace(key=f"{key}.rejects", rows=reading.rejected)
            self._selects[rejects.key] = reading.rejects
        scan = Scan(tuple(reading.columns), "", key, rejects=rejects if source.value.on_error == "reject" else None)
        return replace(from_scan(scan, source.name, source.place, in_order=False), order=reading.order)

    def _reading(self, source: Loaded[Source]) -> SparkRead | None:
        """Say how Spark reads a source by itself. None if it gets a copy, as of stored and pulled rows."""
        if source.value.is_uri and not source.value.connection:
            return self._files.remote(source.value)
        is_local_files = isinstance(connector(self.project, source), FileConnector)
        return self._files.local(source.value) if is_local_files else None

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        if self._offline:
            raise NeedsData("the pivot's columns depend on rows that only Spark reads", "list its values")
        return self.run.peek(relation, most)

    def _select(self, source: Relation) -> str:
        if source.scan and source.scan.key in self._selects:
            return self._selects[source.scan.key]
        if not self.run.cluster.settings.is_local:
            return exchange.staged_text(self.run.cursor, source)
        self.staged.append(source.label)
        return exchange.staged_file(self.run.cursor, self.job, source, self.project.cache_folder)


Wanted = Callable[[Session], Sequence[Relation]]  # what a run will compute


def refuse_early(project: Project, job: Job, wanted: Wanted) -> None:
    """Before any job starts. What cannot be planned without Spark is refused later, before rows are computed."""
    with planning_on_spark(project, job, offline=True) as session:
        session.binding_only = True
        try:
            roots = wanted(session)
        except NotPortable:
            raise
        except FlowletsError:
            return
        for error in session.run.translation.refusals(roots):
            raise error


def writer(
    session: Session, outputs: Sequence[Output], write_files: Callable[[Sequence[Output]], None]
) -> Callable[[], None]:
    """The folders are written first, and take their places once the single files are written too."""
    assert isinstance(session, SparkSession)
    run, notice = session.run, session.job.notice
    files, parts = targets(session.project, outputs)

    def write() -> None:
        if files and not run.cluster.settings.is_local:
            notice(f"the rows of {files[0].path} pass through this machine; a URI keeps them on the cluster")
        counts = [run.count(folder.rows) for folder in parts]
        with folders.writing(run, parts):
            write_files(files)
        for folder, count in zip(parts, counts, strict=True):
            session.job.emit(Wrote(f"wrote {counted(count, 'row')} to {folder.uri}"))

    return write


def standalone_sql(project: Project, job: Job, wanted: Wanted) -> str:
    """Spark starts only if the columns depend on it."""
    with suppress(NeedsData):
        return _standalone(project, job, wanted, offline=True)
    return _standalone(project, job, wanted, offline=False)


def _standalone(project: Project, job: Job, wanted: Wanted, *, offline: bool) -> str:
    with planning_on_spark(project, job, offline=offline) as session:
        (result,) = wanted(session)
        for error in session.run.translation.refusals([result]):
            raise error
        sql = session.run.translation.standalone(result, session.guards)
    for label in session.staged:
        job.notice(f"Spark cannot read {label!r} as it is, so the SQL reads its cached copy")
    return sql


def spark_errors(session: Session, plan: Plan) -> Iterator[FlowletsError]:
    """For a plan that binds. Each op that does not carry over is named once."""
    project, outputs = session.project, plan.outputs()
    translation = Translation(RunSettings(session, project.settings.timezone), lambda source: source.sql)
    errors = list(translation.refusals([*plan.all_streams().values(), plan.result()]))
    for name in session.sources:
        if (
            project.catalog.find("source", name)
            and (source := project.catalog.source(name)).value.is_uri
            and not source.value.connection
        ):
            try:
                with error_context(source.place):
                    remote_format(source.value)
            except FlowletsError as error:
                errors.append(error)
    try:
        targets(project, outputs)
    except FlowletsError as error:
        errors.append(error)
    return iter({str(error): error for error in errors}.values())
