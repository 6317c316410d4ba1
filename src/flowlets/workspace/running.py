"""Running a pipeline, one of its streams, a source, or a flowlet on a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from flowlets.compiler.plan import Plan
from flowlets.compiler.statement import standalone
from flowlets.compiler.steps import Output, build_ops, build_rejects
from flowlets.disk import replacing
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, NotFound, Place, suggest
from flowlets.model.names import split_version
from flowlets.model.params import bind_all_arguments
from flowlets.model.tables import Query
from flowlets.model.versioned import Flowlet
from flowlets.ops.relation import Relation, upstream
from flowlets.ops.scope import Scope
from flowlets.runtime.engine import Cursor
from flowlets.runtime.job import Job
from flowlets.runtime.output.formats import write_rows
from flowlets.workspace.lookup import resolve
from flowlets.workspace.outputs import destinations
from flowlets.workspace.pipelines import load_pipeline, record_hand_edit
from flowlets.workspace.planning import Session, planning
from flowlets.workspace.project import Project


class Rows(NamedTuple):
    """A result that has passed its checks and is ready to be read, for as long as its block lasts."""

    cursor: Cursor
    query: Query


@contextmanager
def running(
    project: Project, job: Job, reference: str, stream: str | None = None, params: Mapping[str, object] | None = None
) -> Iterator[Rows]:
    """With `stream`, only that stream is computed, and no file is written."""
    name, version = split_version(reference)
    base = name.removesuffix(".rejects")
    kind, found = resolve(project, base, ("source",) if base != name else ("pipeline", "source"))
    with planning(project, job) as session:
        if kind == "source":
            if version or params or stream not in (None, f"{found}.rejects"):
                raise FlowletsError(f"{found!r} is a source, which has no versions, steps or params")
            result = session.source(stream or found + name[len(base) :])
        else:
            loaded = load_pipeline(project, f"{found}@{version}" if version else found)
            plan = session.pipeline(loaded, params)
            result = plan.stream(stream) if stream else run_all(session, plan)
            record_hand_edit(project, loaded)
        with _rows(session, result) as rows:
            yield rows


def run_all(session: Session, plan: Plan) -> Relation:
    """Check every step, write the files, all or none, and return the result."""
    outputs, result, streams = plan.outputs(), plan.result(), plan.all_streams()
    targets = destinations(session.project, outputs)
    rejects = {name: rows for name, rows in streams.items() if name.endswith(".rejects")}
    session.run.prepare([result, *(output.rows for output in outputs)], list(rejects.values()), list(streams.values()))
    for name, rows in rejects.items():
        if count := session.run.count(rows):
            session.job.notice(f"{counted(count, 'row')} rejected: see --step {name}")
    if outputs:
        session.run.hold(result)  # it may fail too, and then no file may change
        _write(session, outputs, targets)
    return result


@contextmanager
def applying(
    project: Project, job: Job, flowlet: Flowlet, place: Place, file: Path, args: Mapping[str, object]
) -> Iterator[Rows]:
    """A table argument is a stream of the project, or another file."""
    arguments = bind_all_arguments(flowlet.params, args)
    with planning(project, job) as session:

        def stream(name: str) -> Relation:
            if found := session.planner.outside(name, {}):
                return found
            if Path(name).is_file():
                return session.file(Path(name))
            raise NotFound(f"{name!r} is no source and no file", suggest(name, session.names()))

        scope = Scope(session, stream, session.planner.salt, place, flowlet.id)
        *_, result = build_ops(flowlet.ops, session.file(file), arguments, scope)
        rejects = [build_rejects(result, scope)] if scope.rejects else []
        session.run.prepare([result], rejects)
        if count := sum(map(session.run.count, rejects)):
            job.notice(f"{counted(count, 'row')} rejected; insert the flowlet in a pipeline to read them")
        with _rows(session, result) as rows:
            yield rows


def standalone_sql(
    project: Project, job: Job, reference: str, stream: str | None = None, params: Mapping[str, object] | None = None
) -> str:
    with planning(project, job) as session:
        plan = session.pipeline(load_pipeline(project, reference), params)
        result = plan.stream(stream) if stream else plan.result()
    for each in upstream([result]):
        if each.scan and not each.scan.standalone and str(project.cache_folder) in each.sql:
            job.notice(f"plain DuckDB cannot read {each.label!r} as it is, so the SQL reads its cached copy")
    zone = project.settings.timezone
    zoned = (
        any("TIME ZONE" in column.type for each in upstream([result]) for column in each.columns) or result.reads_clock
    )
    return (f"SET TimeZone = '{zone}';\n" if zoned else "") + standalone(result) + ";"


@contextmanager
def _rows(session: Session, result: Relation) -> Iterator[Rows]:
    for name, source in session.sources.items():
        if source.scan and source.scan.rejects and source.scan.rejects.rows:
            session.job.notice(f"{counted(source.scan.rejects.rows, 'row')} of {name} rejected: see {name}.rejects")
    query = session.run.query(result)
    with session.run.explaining(result):
        yield Rows(session.run.cursor, query)


def _write(session: Session, outputs: Sequence[Output], targets: Sequence[tuple[Path, str]]) -> None:
    notices = []
    with ExitStack() as files:
        for output, (path, format) in zip(outputs, targets, strict=True):
            session.job.stage = f"writing {output.path}"
            query = session.run.query(output.rows)
            with session.run.explaining(output.rows):
                count = write_rows(session.run.cursor, query, format, files.enter_context(replacing(path)))
            notices.append(f"wrote {counted(count, 'row')} to {output.path}")
    for notice in notices:
        session.job.notice(notice)
