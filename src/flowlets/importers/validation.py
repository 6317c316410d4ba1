"""Checks a push: each definition binds, and nothing breaks that worked."""

from __future__ import annotations

from flowlets.build.binding import bound, check_targets, errors_of
from flowlets.build.outputs import destinations
from flowlets.build.planning import Targets, planning
from flowlets.build.session import Session
from flowlets.build.stored import definition_text
from flowlets.connectors.store.table import Table
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.importers.confinement import require_write_inside
from flowlets.importers.incoming import CannotMaterialize, Incoming, ReadsAbsent, Staging, locate, placed
from flowlets.model.errors import FlowletsError, Location, MissingArgument, NeedsData, error_context
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Source
from flowlets.model.types import NULL_TYPE
from flowlets.plan.planner import Plan
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Node
from flowlets.project.project import Project


def validate(staging: Staging, *, partial: bool) -> None:
    """Adds the targets that are missing, and raises every error. With `partial`, what has an error is taken out."""
    with engine_of(staging.project).cursor(staging.job) as cursor:
        _Validation(staging, cursor).check_all()
    if not partial:
        staging.raise_errors()
    known = len(staging.errors)
    _check_the_others(staging)
    if len(staging.errors) > known or not staging.files:
        staging.raise_errors()


class _Validation:
    """Binds each definition after those that it reads, so that an error is reported once, where it is."""

    def __init__(self, staging: Staging, cursor: Cursor) -> None:
        self._staging, self._cursor = staging, cursor
        self._graph = staging.overlaid.graph()
        self._before = staging.project.graph()
        self._session = self._new_session()
        self._unbound: set[str] = set()  # targets whose columns only their rows can tell

    def check_all(self) -> None:
        staging = self._staging
        for node in self._graph.in_order(staging.definitions):
            staging.job.raise_if_cancelled()
            if definition := staging.definitions.get(node):
                self._settle(definition)

    def _settle(self, definition: Incoming) -> None:
        """Tries each form of a definition until one holds, and else takes it out."""
        staging = self._staging
        while error := self._error_in(definition):
            other = definition.instead(error) if definition.instead and not isinstance(error, ReadsAbsent) else None
            if not other:
                break
            staging.put(definition := other)
            self._graph = staging.overlaid.graph()
        if not error:
            for notice in definition.notice.splitlines():
                staging.job.notice(notice)
            return
        if error.place.file in (None, staging.files.get(Node(definition.kind, definition.name))):
            error = locate(error, definition)
        elif str(error.place.file).endswith(".toml"):  # it is in another definition
            error = placed(FlowletsError(str(error)), definition.origin)
        if definition.is_optional:
            staging.leave_out(error.place, f"the test {definition.name}: {error.cause}")
        else:
            staging.refuse(error, *definition.streams)
        staging.withdraw(definition)

    def _error_in(self, definition: Incoming) -> FlowletsError | None:
        try:
            (self._check_source if definition.kind == "source" else self._check_pipeline)(definition)
        except NeedsData as skipped:
            self._staging.job.notice(f"{definition.origin.file}: columns were not checked: {skipped.cause}")
            if definition.kind == "pipeline":
                self._unbound |= {name for name in definition.streams if not self._project.catalog.find("source", name)}
        except FlowletsError as error:
            return error
        return None

    @property
    def _project(self) -> Project:
        return self._staging.overlaid

    def _new_session(self) -> Session:
        project, job = self._project, self._staging.job
        return Session(project, job, self._cursor, Targets(project, job, self._graph), binding_only=True)

    def _current_session(self) -> Session:
        if self._session.project is not self._project:
            old, self._session = self._session, self._new_session()
            files = {name: rows for name, rows in old.sources.items() if rows.key not in old.without_data}
            self._session.sources |= files
        return self._session

    def _check_source(self, definition: Incoming) -> None:
        name, source = definition.name, self._project.catalog.source(definition.name)
        if source.value.is_stored and not source.value.columns:
            raise FlowletsError("it has no steps, no path and no columns", "give it one of them", source.place)
        if not source.value.is_stored and Table(self._project.store_folder, name).manifest().holds_ingested_rows:
            cause = f"the source {name!r} holds ingested rows, which a path or a connection would hide"
            raise FlowletsError(cause, "push it under another name", source.place.at("path"))
        self._require_free(name)
        self._current_session().source(name)

    def _require_free(self, source: str) -> None:
        if not self._staging.find("pipeline", self._before.pipeline_named(source) or ""):
            self._before.require_free_source_name(source)

    def _check_pipeline(self, definition: Incoming) -> None:
        loaded = self._project.catalog.pipeline(definition.name)
        for stream in self._graph.streams_read(loaded.name):
            if stream in self._staging.absent:
                raise ReadsAbsent(stream)
            if stream in self._unbound:
                raise NeedsData(f"those of {stream!r} depend on its rows")
        with error_context(loaded.place):
            if loaded.value.publish:
                self._graph.pipeline_named(loaded.value.publish)
            plan = self._bound(loaded)
            if loaded.value.to:
                self._check_target(definition, loaded.value.to, plan)
            elif loaded.value.publish:
                self._drop_old_target(loaded.value.publish)

    def _bound(self, loaded: Loaded[Pipeline]) -> Plan:
        session = self._current_session()
        errors = list(errors_of(session, loaded))
        if any(param.default is None for param in loaded.value.params):  # a template has other arms without them
            errors += [error for error in session.pipeline(loaded).errors() if not isinstance(error, MissingArgument)]
        for error in sorted(errors, key=lambda error: isinstance(error, NeedsData)):
            raise error
        plan = bound(session, loaded)
        if any(step.write or step.fragment for step in loaded.value.steps):
            outputs = plan.outputs()
            for output in outputs:
                with error_context(output.place):
                    require_write_inside(session.project, output.write, output.path, remote=self._staging.remote)
            if loaded.value.engine == "duckdb":
                destinations(session.project, outputs)
        return plan

    def _check_target(self, definition: Incoming, name: str, plan: Plan) -> None:
        """Gives the target its columns, unless someone has declared them, and plans it."""
        staging, catalog = self._staging, self._project.catalog
        self._graph.writer_of(name)
        target = (
            catalog.source(name) if catalog.find("source", name) else Loaded(name, Source(generated=True), Location())
        )
        made = None
        if target.value.generated and not staging.find("source", name):
            self._require_free(name)
            columns = {key: "VARCHAR" if held == NULL_TYPE else held for key, held in plan.result().columns}
            text = definition_text(target, target.value.but(columns=columns))
            staging.put(made := Incoming("source", name, text, definition.origin, {}, definition.folder))
        try:
            Targets(self._project, staging.job, self._graph).bind(definition.name)
        except FlowletsError as error:
            if not made:
                raise
            staging.withdraw(made)
            raise CannotMaterialize(error.cause, error.fix, error.place) from None

    def _drop_old_target(self, endpoint: str) -> None:
        """Removes a target that nothing writes any more, and that readers would get in place of the endpoint."""
        catalog = self._project.catalog
        name = catalog.find("source", endpoint)
        if name and catalog.source(name).value.generated and not self._graph.writer_of(name):
            self._staging.remove(Node("source", name))
            self._graph = self._project.graph()


def _check_the_others(staging: Staging) -> None:
    """Finds what the push would break among the definitions that stay."""
    project, overlaid = staging.project, staging.overlaid
    before, changed = project.graph(), list(staging.files)
    touched = {*before.pipelines_downstream(*changed), *overlaid.graph().pipelines_downstream(*changed)}
    readers = [
        name
        for name in sorted(touched)
        if Node("pipeline", name) not in staging.files and "error" not in before.pipelines.get(name, {"error": ""})
    ]
    if not (errors := _errors_in(overlaid, staging, readers)):
        return
    old = {(error.place.file, error.cause) for error in _errors_in(project, staging, readers)}
    pushed = {staging.files[node]: definition for node, definition in staging.definitions.items()}
    for error in errors:
        if definition := pushed.get(str(error.place.file)):
            staging.refuse(locate(error, definition))
        elif (error.place.file, error.cause) not in old:
            staging.refuse(FlowletsError(f"the push would break it: {error.cause}", error.fix, error.place))


def _errors_in(project: Project, staging: Staging, readers: list[str]) -> list[FlowletsError]:
    errors = list(check_targets(project, staging.job))
    with planning(project, staging.job, binding_only=True) as session:
        for name in readers:
            errors += errors_of(session, project.catalog.pipeline(name))
    return [error for error in errors if not isinstance(error, NeedsData)]
