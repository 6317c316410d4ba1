"""Answers one SELECT over every source and pipeline of a project, and over data files. It saves nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flowlets.build.planning import planning
from flowlets.build.running import RunResult, result_of
from flowlets.build.session import Session
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.model.job import Job
from flowlets.model.names import to_identifier
from flowlets.plan.sql.reads import pointing_into
from flowlets.plan.sql.step import build_sql
from flowlets.project.project import Project

THIS = "this"  # the rows on the screen, or the first file


def plan_query(session: Session, sql: str, own: Callable[[str], Relation | None]) -> Relation:
    """Plan `sql` as a SQL step would be, except that it may read any pipeline. `own` is asked first for each name."""

    def stream(name: str) -> Relation:
        if found := own(name) or _in_project(session, name):
            return found
        if "." in name and Path(name).exists():
            return session.file(Path(name))
        known = [*session.project.catalog.names("source"), *session.project.catalog.names("pipeline")]
        raise NotFound(f"there is no source, pipeline or file {name!r}", suggest(name, known))

    with pointing_into(sql):
        return build_sql(sql, {}, Scope(session, stream, session.planner.salt, label="query"))


def _in_project(session: Session, name: str) -> Relation | None:
    """Read a source, a pipeline's result, or `pipeline.step`. No file of a pipeline is written."""
    catalog, graph = session.project.catalog, session.graph
    if catalog.find("source", name.removeprefix("sources/").removesuffix(".rejects")):
        return session.source(name.removeprefix("sources/"))
    head, _, step = name.removeprefix("pipelines/").partition(".")
    if (pipeline := graph.pipeline_named(head)) is None:
        return None
    if not step and pipeline in graph.targets and catalog.find("source", graph.targets[pipeline]):
        return session.source(graph.targets[pipeline])
    plan = session.pipeline(catalog.pipeline(pipeline))
    return plan.stream(step) if step else plan.result()


@contextmanager
def querying(project: Project, job: Job, sql: str, files: Sequence[Path] = ()) -> Iterator[RunResult]:
    """Run `sql`. Each of `files` is a table of its own name, and the first is also `this`."""
    named: dict[str, Path] = {}
    for file in files:
        name = to_identifier(file.name.lstrip(".").partition(".")[0])
        if named.setdefault(name, file) != file:
            raise FlowletsError(f"two files would be the table {name!r}", f"name one in the SQL: FROM '{file}'")
    if files:
        named.setdefault(THIS, files[0])
    with planning(project, job) as session:
        try:
            rows = plan_query(
                session, sql, lambda name: session.file(named[name.lower()]) if name.lower() in named else None
            )
        except FlowletsError as error:
            if error.place.spot and not error.place.file:
                error.cause = f"line {error.place.spot[0] + 1}: {error.cause}"
            raise
        yield from result_of(session, rows)
