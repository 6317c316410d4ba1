"""Runs a pipeline, one of its streams, a source, or a flowlet on a file."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from flowlets.build.narrowing import plan_narrowly
from flowlets.build.planning import Targets, planning
from flowlets.build.pull import pull_for
from flowlets.build.session import Session
from flowlets.connectors import registry
from flowlets.connectors.base import Writing
from flowlets.connectors.files import require_writable
from flowlets.connectors.writers.formats import format_of, write_rows
from flowlets.disk import replacing
from flowlets.engines.duckdb.engine import Cursor
from flowlets.ir.relation import Relation, upstream
from flowlets.ir.scope import Scope
from flowlets.ir.statement import standalone
from flowlets.model.errors import FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.events import Event, RowsDelivered, RowsRejected, Wrote
from flowlets.model.job import Job, NodeJob
from flowlets.model.names import split_version
from flowlets.model.params import bind_all_arguments, explaining_defaults
from flowlets.model.pipeline import EngineName, Pipeline
from flowlets.model.tables import Query
from flowlets.model.versioned import Flowlet
from flowlets.plan.planner import Plan
from flowlets.plan.steps import Output, build_ops, build_rejects
from flowlets.project.catalog import Kind, Loaded
from flowlets.project.graph import Node
from flowlets.project.lookup import resolve
from flowlets.project.pipelines import load_pipeline, record_hand_edit
from flowlets.project.project import Project
from flowlets.project.revisions import project_for
from flowlets.project.runs import recording

_RECENT = 60  # seconds; a copy that was pulled since then needs no notice


class RunResult(NamedTuple):
    """A result that has passed its checks and is ready to be read, for as long as its block lasts."""

    cursor: Cursor
    query: Query


@contextmanager
def running(
    project: Project,
    job: Job,
    reference: str,
    stream: str | None = None,
    params: Mapping[str, object] | None = None,
    engine: EngineName | None = None,
    *,
    offline: bool = False,
    overwrite: bool = False,
) -> Iterator[RunResult]:
    """Run a pipeline or read a source. With `stream`, only that stream is computed, and nothing is written.

    `offline` pulls no source first. `overwrite` lets a write replace contents that Flowlets did not write.
    """
    project = project_for(project, reference)
    name, version = split_version(reference)
    base = name.removesuffix(".rejects")
    # A pipeline whose target has its name stands for that target, unless more is asked of it.
    kinds: tuple[Kind, ...] = ("pipeline", "source") if version or stream or params else ("source", "pipeline")
    kind, found = resolve(project, base, ("source",) if base != name else kinds)
    if kind == "source" and (version or params or stream not in (None, f"{found}.rejects")):
        raise FlowletsError(f"{found!r} is a source, which has no versions, steps or params")
    with recording(project, job, "run"), job.node(found) as node, _counting(job, node):
        targets = Targets(project, node)
        if not offline:
            on_spark = (engine or (kind == "pipeline" and project.catalog.pipeline(found).value.engine)) == "spark"
            asked = Node("source" if kind == "source" else "pipeline", found)
            pull_for(project, node, targets.graph, [asked], on_spark=on_spark)
        if kind == "source":
            with _session(targets, engine) as session:
                yield from result_of(session, session.source(stream or found + name[len(base) :]))
            return
        loaded = load_pipeline(project, f"{found}@{version}" if version else found)
        engine = _engine_for(loaded, engine)
        with planned_run(targets, loaded, engine, params, stream, narrowly=True) as (session, plan):
            result = plan.stream(stream) if stream else run_all(session, plan, engine, overwrite=overwrite)
            record_hand_edit(project, loaded)
            yield from result_of(session, result)


@contextmanager
def _counting(job: Job, node: NodeJob) -> Iterator[None]:
    """Give the node the number of rows that the front delivers: to count them here would compute them twice."""

    def hear(event: Event) -> None:
        if isinstance(event, RowsDelivered) and not event.node:
            node.rows = event.rows

    job.listeners.append(hear)
    try:
        yield
    finally:
        job.listeners.remove(hear)


@contextmanager
def planned_run(
    targets: Targets,
    pipeline: Loaded[Pipeline],
    engine: EngineName,
    params: Mapping[str, object] | None = None,
    stream: str | None = None,
    *,
    narrowly: bool = False,
) -> Iterator[tuple[Session, Plan]]:
    """Plan a pipeline on an engine. What Spark cannot run is refused before Spark starts."""

    def wanted(session: Session) -> list[Relation]:
        plan = session.pipeline(pipeline, params)
        return [plan.stream(stream)] if stream else [*plan.all_streams().values(), plan.result()]

    if engine == "spark":
        from flowlets.build.spark import refuse_early

        refuse_early(targets.project, targets.job, wanted)
    with _session(targets, engine) as session:
        if narrowly and engine != "spark":
            yield plan_narrowly(targets, session.run.cursor, lambda own: own.pipeline(pipeline, params), stream)
        else:
            yield session, session.pipeline(pipeline, params)


def stream_counts(project: Project, job: Job, reference: str, params: Mapping[str, object]) -> dict[str, int]:
    """The rows of each source that a pipeline reads, then of each of its streams. No file is written."""
    project = project_for(project, reference)
    loaded = load_pipeline(project, reference)
    with planning(project, job) as session:
        streams = session.pipeline(loaded, params).all_streams()
        streams = {f"sources/{name}": rows for name, rows in session.sources.items()} | streams
        session.run.prepare([], counted=list(streams.values()))
        return {name: session.run.count(rows) for name, rows in streams.items()}


def checked_result(
    session: Session, plan: Plan, also_read: Sequence[Relation] = (), pipeline: str | None = None
) -> Relation:
    """Make the checks of every step, report the rows that were rejected or warned of, and return the result."""
    result, streams = plan.result(), plan.all_streams()
    own = [(pipeline, name, rows) for name, rows in streams.items() if name.endswith(".rejects")]
    rejects: list[tuple[str | None, str, Relation]] = [*session.planner.rejects_upstream.values(), *own]
    session.planner.rejects_upstream.clear()  # the session may go on to another pipeline
    session.run.prepare([result, *also_read], [rows for _, _, rows in rejects], list(streams.values()))
    for owner, name, rows in rejects:
        if count := session.run.count(rows):
            session.job.emit(RowsRejected(count, name, pipeline=owner))
    _report_rejects(session)
    return result


def run_all(
    session: Session, plan: Plan, engine: EngineName = "duckdb", *, overwrite: bool = False, name: str | None = None
) -> Relation:
    """Check every step, write the files, all or none, and return the result. Messages use `name` if given."""
    outputs = plan.outputs()
    write = _writer(session, outputs, engine, overwrite)
    result = checked_result(session, plan, [output.rows for output in outputs], name)
    if outputs:
        session.run.hold(result)  # it may fail too, and then no file may change
        write()
    return result


@contextmanager
def applying(
    project: Project, job: Job, flowlet: Flowlet, place: Location, file: Path, args: Mapping[str, object]
) -> Iterator[RunResult]:
    """A table argument is a stream of the project, or another file."""
    arguments = bind_all_arguments(flowlet.params, args)
    with planning(project, job) as session:

        def stream(name: str) -> Relation:
            if found := session.planner.outside(name, {}):
                return found
            if Path(name).is_file():
                return session.file(Path(name))
            raise NotFound(f"{name!r} is neither a source nor a file", suggest(name, session.names()))

        scope = Scope(session, stream, session.planner.salt, place, flowlet.id)
        with explaining_defaults(flowlet.params, args):
            *_, result = build_ops(flowlet.ops, session.file(file), arguments, scope)
        rejects = [build_rejects(result, scope)] if scope.rejects else []
        session.run.prepare([result], rejects)
        if count := sum(map(session.run.count, rejects)):
            job.emit(RowsRejected(count, None))
        yield from result_of(session, result)


def standalone_sql(
    project: Project,
    job: Job,
    reference: str,
    stream: str | None = None,
    params: Mapping[str, object] | None = None,
    engine: EngineName | None = None,
) -> str:
    project = project_for(project, reference)
    loaded = load_pipeline(project, reference)

    def wanted(session: Session) -> list[Relation]:
        plan = session.pipeline(loaded, params)
        return [plan.stream(stream) if stream else plan.result()]

    if _engine_for(loaded, engine) == "spark":
        from flowlets.build import spark as on_spark

        return on_spark.standalone_sql(project, job, wanted)
    with planning(project, job) as session:
        (result,) = wanted(session)
    for relation in upstream([result]):
        if relation.scan and not relation.scan.standalone and str(project.cache_folder) in relation.sql:
            job.notice(f"plain DuckDB cannot read {relation.label!r} as it is, so the SQL reads its cached copy")
    zone = project.settings.timezone
    zoned = (
        any("TIME ZONE" in column.type for node in upstream([result]) for column in node.columns) or result.reads_clock
    )
    return (f"SET TimeZone = '{zone}';\n" if zoned else "") + standalone(result) + ";"


def _engine_for(pipeline: Loaded[Pipeline], asked: EngineName | None) -> EngineName:
    if asked == "spark" and (mode := pipeline.value.mode) != "draft":
        fix = "run it without --engine spark"
        raise FlowletsError(f"a {mode} pipeline runs only on duckdb, not on spark", fix, pipeline.place)
    return asked or pipeline.value.engine


def _session(targets: Targets, engine: EngineName | None) -> AbstractContextManager[Session]:
    if engine != "spark":
        return targets.session()
    from flowlets.build.spark import planning_on_spark

    return planning_on_spark(targets.project, targets.job)


def _report_rejects(session: Session) -> None:
    """Tell of the rows that were set aside as the session's sources were read."""
    for name, source in session.sources.items():
        if source.scan and source.scan.rejects and source.scan.rejects.rows:
            session.job.emit(RowsRejected(source.scan.rejects.rows, f"{name}.rejects", origin=name))


def result_of(session: Session, result: Relation) -> Iterator[RunResult]:
    """Yield `result` once, ready to be read, after telling of its sources' rejected rows and old copies."""
    _report_rejects(session)
    for copy in session.copies:
        if time.time() - (copy.pulled_at() or 0) > _RECENT:
            session.job.notice("".join(copy.age()))
    query = session.run.query(result)
    with session.run.explaining(result):
        yield RunResult(session.run.cursor, query)


def _writer(session: Session, outputs: Sequence[Output], engine: EngineName, overwrite: bool) -> Callable[[], None]:
    """Refuses a path that may not be written, now; what it returns does the writing."""
    if engine == "spark":
        from flowlets.build.spark import writer

        return writer(session, outputs, partial(_write, session, overwrite=overwrite))
    registry.sinks(session.project, outputs)
    return partial(_write, session, outputs, overwrite=overwrite)


def _write(session: Session, outputs: Sequence[Output], *, overwrite: bool) -> None:
    """Stage the rows of every output, and only then commit any."""
    sinks, notices = registry.sinks(session.project, outputs), []
    with Writing(session.run.cursor, session.job, overwrite=overwrite) as writing:
        writing.reserve(sinks)
        for output, sink in zip(outputs, sinks, strict=True):
            session.job.stage = f"writing {output.path}"
            query = session.run.query(output.rows)
            with error_context(output.place), session.run.explaining(output.rows):
                notices.append(sink.stage(writing, query))
        writing.commit()
    for notice in notices:
        session.job.emit(Wrote(notice))


def export(
    project: Project,
    job: Job,
    reference: str,
    path: Path,
    *,
    stream: str | None = None,
    params: Mapping[str, object] | None = None,
    engine: EngineName | None = None,
    overwrite: bool = False,
) -> int:
    """In the format of the file's extension. Returns the number of rows."""
    format = format_of(path)
    require_writable(project, path)
    with (
        running(project, job, reference, stream, params, engine, overwrite=overwrite) as (cursor, query),
        replacing(path) as beside,
    ):
        return write_rows(cursor, query, format, beside, job)
