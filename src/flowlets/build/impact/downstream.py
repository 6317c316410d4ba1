"""The pipelines that read another, and whether a change to it would stop them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from flowlets.build.binding import check_targets, errors_of
from flowlets.build.impact.effects import outputs_of_plan
from flowlets.build.planning import Targets, planning
from flowlets.build.session import Session
from flowlets.engines.instances import engine_of
from flowlets.ir.relation import Relation
from flowlets.model.errors import FlowletsError, MissingArgument, NeedsData
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.plan.planner import Published
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Graph, Node
from flowlets.project.project import Project

Params = Mapping[str, object]


def pipelines_below(project: Project, graph: Graph, pipeline: str) -> list[Loaded[Pipeline]]:
    """Load the pipelines downstream, nearest first, through endpoints and targets alike."""
    names = graph.pipelines_downstream(Node("pipeline", pipeline))
    return [project.catalog.pipeline(name) for name in names if "error" not in graph.pipelines[name]]


class OverlaySession(Session):
    """Reads some pipelines as they would be, and the targets that they reach as recomputed. It writes no target."""

    replaced: Mapping[str, Loaded[Pipeline]] = {}
    writers: Mapping[str, Loaded[Pipeline]] = {}  # by the lower-case name of the target

    def find(self, name: str) -> Callable[[], Relation] | Published | None:
        if writer := self.writers.get(target := name.lower().removeprefix("sources/")):
            others = {key: pipeline for key, pipeline in self.writers.items() if key != target}
            return lambda: self._recomputed(writer, others)
        found = super().find(name)
        return Published(*self.replaced.get(found.name, found)) if isinstance(found, Published) else found

    def _recomputed(self, writer: Loaded[Pipeline], others: Mapping[str, Loaded[Pipeline]]) -> Relation:
        every, self.writers = self.writers, others  # so that targets in a cycle come to an end
        try:
            return self.pipeline(writer).result()
        finally:
            self.writers = every


def own_params(pipeline: Loaded[Pipeline], params: Params) -> dict[str, object]:
    declared = {param.name.lower() for param in pipeline.value.params}
    return {name: value for name, value in params.items() if name.lower() in declared and not pipeline.value.to}


def run_error(
    project: Project, job: Job, pipeline: Loaded[Pipeline], params: Params, others: Iterable[Loaded[Pipeline]] = ()
) -> FlowletsError | None:
    """What would stop a full run of `pipeline`, if `others` were as given. Nothing is written."""
    try:
        with engine_of(project).cursor(job) as cursor:
            session = OverlaySession(project, job, cursor, Targets(project, job))
            session.replaced = {pipeline.name: pipeline for pipeline in others}
            session.writers = {
                loaded.value.to.lower(): loaded
                for loaded in session.replaced.values()
                if loaded.value.to and loaded.name != pipeline.name
            }
            ends = outputs_of_plan(session, session.pipeline(pipeline, own_params(pipeline, params)))
            session.run.prepare(list(ends.exits.values()), checked=ends.streams)
            for rows in ends.exits.values():
                session.run.hold(rows)
    except FlowletsError as error:
        return error
    return None


def first_break(
    project: Project,
    job: Job,
    moved: Sequence[Loaded[Pipeline]],
    readers: Sequence[Loaded[Pipeline]],
    params: Params,
) -> tuple[str, FlowletsError] | None:
    """The first of `readers` that `moved` would stop, and why. One that cannot be run is at least bound."""
    after = {pipeline.name: pipeline for pipeline in (*readers, *moved)}
    before = [project.catalog.pipeline(name) for name in after]
    for reader in readers:
        job.stage = f"trying {reader.name}"
        if not (error := run_error(project, job, after[reader.name], params, after.values())):
            continue
        undecided = isinstance(error, NeedsData | MissingArgument)
        if undecided or run_error(project, job, project.catalog.pipeline(reader.name), params, before):
            error = binding_error(project, job, moved, reader.name)
        if error:
            return reader.name, error
    return None


def binding_error(project: Project, job: Job, moved: Sequence[Loaded[Pipeline]], name: str) -> FlowletsError | None:
    """An error that the pipeline `name` does not have now, and that shows without reading a row."""

    def errors(within: Project) -> list[FlowletsError]:
        with planning(within, job, binding_only=True) as session:
            return list(errors_of(session, within.catalog.pipeline(name)))

    return _first_new(errors, project, moved)


def target_error(project: Project, job: Job, moved: Sequence[Loaded[Pipeline]]) -> FlowletsError | None:
    """A materialized pipeline that would no longer fit its target."""
    return _first_new(lambda within: list(check_targets(within, job)), project, moved)


def _first_new(
    errors: Callable[[Project], list[FlowletsError]], project: Project, moved: Sequence[Loaded[Pipeline]]
) -> FlowletsError | None:
    found = errors(project.with_files({str(pipeline.place.file): pipeline.place.text for pipeline in moved}))
    found = [error for error in found if not isinstance(error, NeedsData)]
    old = {(error.cause, error.place.file) for error in errors(project)} if found else set()
    return next((error for error in found if (error.cause, error.place.file) not in old), None)
