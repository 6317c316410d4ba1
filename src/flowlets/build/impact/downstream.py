"""The pipelines that read another, and whether a change to it would stop them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from flowlets.build.binding import errors_of
from flowlets.build.impact.effects import outputs_of_plan
from flowlets.build.session import Session, planning, wired
from flowlets.engines.instances import engine_of
from flowlets.ir.relation import Relation
from flowlets.model.errors import FlowletsError, MissingArgument, NeedsData
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.plan.planner import Published
from flowlets.plan.wiring import wire_fragment
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

Params = Mapping[str, object]


class Readers:
    """Who reads whom. The pipelines are parsed once, and only if one that can be read is asked about."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def downstream_of(self, pipeline: Loaded[Pipeline]) -> list[Loaded[Pipeline]]:
        """Nearest first, through endpoints and targets alike."""
        found = {pipeline.name: pipeline}
        queue = [pipeline]
        for name, value, _ in queue:
            streams = [name, value.publish] if value.publish else [value.to] if value.to else []
            for reader in (pipeline for stream in streams for pipeline in self.of_stream(stream)):
                if reader.name not in found:
                    found[reader.name] = reader
                    queue.append(reader)
        return queue[1:]

    def of_stream(self, name: str) -> list[Loaded[Pipeline]]:
        return self._by_stream.get(name.lower(), [])

    @cached_property
    def _by_stream(self) -> dict[str, list[Loaded[Pipeline]]]:
        readers: dict[str, list[Loaded[Pipeline]]] = {}
        for name in self._project.catalog.names("pipeline"):
            with suppress(FlowletsError):
                loaded = self._project.catalog.pipeline(name)
                for stream in _outside_reads(self._project, loaded.value):
                    readers.setdefault(stream, []).append(loaded)
        return readers


def _outside_reads(project: Project, pipeline: Pipeline) -> set[str]:
    names = [str(choice) for param in pipeline.params if param.type == "table" for choice in param.choices]
    earlier: set[str] = set()
    for node in wired(project, pipeline.steps):
        names += [stream for stream in node.reads if stream.lower() not in earlier]
        earlier.add(node.name.lower())
        if node.fragment:
            inner = wire_fragment(node.fragment)
            own = {name.lower() for name in (*node.fragment.inputs, *(step.name for step in inner))}
            names += [stream for step in inner for stream in step.reads if stream.lower() not in own]
    return {name.lower().rpartition("/")[2] for name in names}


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
            session = OverlaySession(project, job, cursor)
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
    from flowlets.build.stored import check_targets

    return _first_new(lambda within: list(check_targets(within, job)), project, moved)


def _first_new(
    errors: Callable[[Project], list[FlowletsError]], project: Project, moved: Sequence[Loaded[Pipeline]]
) -> FlowletsError | None:
    found = errors(project.with_files({str(pipeline.place.file): pipeline.place.text for pipeline in moved}))
    found = [error for error in found if not isinstance(error, NeedsData)]
    old = {(error.cause, error.place.file) for error in errors(project)} if found else set()
    return next((error for error in found if (error.cause, error.place.file) not in old), None)
