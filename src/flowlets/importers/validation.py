"""Checks a push: each definition binds, and nothing breaks that worked."""

from __future__ import annotations

from flowlets.build.binding import bound, errors_of, target_cycles
from flowlets.build.planning import Targets
from flowlets.build.session import Session
from flowlets.build.stored import lossy_columns
from flowlets.build.target_files import target_or_blank, target_text, with_columns_of
from flowlets.build.targets.plan import plan_target, refuse_ingested, target_of
from flowlets.connectors.registry import sinks
from flowlets.connectors.store.table import Table
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.importers.confinement import require_write_inside
from flowlets.importers.incoming import CannotMaterialize, Incoming, ReadsAbsent, Staging, locate, placed
from flowlets.model.errors import FlowletsError, MissingArgument, NeedsData, error_context
from flowlets.model.pipeline import Pipeline
from flowlets.model.types import NULL_TYPE
from flowlets.plan.incremental.strategy import refuse_volatile
from flowlets.plan.planner import Plan, Published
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
        self._targets: list[Incoming] = []  # those whose columns are their pipeline's
        self._unbound: set[str] = set()  # targets whose columns only their rows can tell

    def check_all(self) -> None:
        staging = self._staging
        for node in self._unchecked():
            staging.job.raise_if_cancelled()
            self._settle(staging.definitions[node])
        for target in self._targets:
            staging.put(target)

    def _unchecked(self) -> list[Node]:
        """Lists the definitions in order, but for those that an earlier push checked over the same upstream."""
        staging, graph = self._staging, self._graph
        changed, unchecked = set(self._before.downstream(*staging.removed)), []
        for node in graph.in_order(graph.nodes):
            if not changed.isdisjoint(graph.inputs(node)):
                changed.add(node)
            if node in staging.definitions and (node in changed or not self._keep_as_it_is(node)):
                unchecked.append(node)
                if not staging.is_unchanged(node):
                    changed.add(node)
        self._follow_changes()
        return unchecked

    def _keep_as_it_is(self, node: Node) -> bool:
        """Takes the form of a generated pipeline that the project has already, if it has one, with its target."""
        staging = self._staging
        definition, target = staging.definitions[node], self._graph.targets.get(node.name)
        if not definition.is_generated or not staging.absent.isdisjoint(self._graph.streams_read(node.name)):
            return False
        target_file = staging.file_before("source", target or "")
        if target and not target_file:
            before = staging.text_of(staging.files[node])
            view = definition.instead(CannotMaterialize("as before")) if before and definition.instead else None
            if not view or view.text != before:
                return False
            staging.put(view)
            return True
        if not staging.is_unchanged(node):
            return False
        if target and target_file:
            self._targets.append(Incoming("source", target, staging.text_of(target_file) or "", definition.origin, {}))
        return True

    def _settle(self, definition: Incoming) -> None:
        """Tries each form of a definition until one holds, and else takes it out."""
        staging = self._staging
        while error := self._error_in(definition):
            other = definition.instead(error) if definition.instead and not isinstance(error, ReadsAbsent) else None
            if not other:
                break
            definition = other._replace(optional=definition.optional)
            staging.put(definition)
            self._follow_changes(has_plan=not isinstance(error, CannotMaterialize))
        if not error:
            for notice in definition.notice.splitlines():
                staging.job.notice(notice)
            return
        if error.place.file in (None, staging.files.get(Node(definition.kind, definition.name))):
            error = locate(error, definition)
        elif str(error.place.file).endswith(".toml"):  # it is in another definition
            error = placed(FlowletsError(str(error)), definition.origin)
        with staging.optionally(definition.optional):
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
        session = Session(project, job, self._cursor, Targets(project, job, self._graph), binding_only=True)
        session.planner.keeps_plans = True
        return session

    def _follow_changes(self, *, has_plan: bool = False) -> None:
        """Lets the session see the project as it now is. It keeps its plans, unless one is of a form that failed."""
        self._graph = self._project.graph()
        old, self._session = self._session, self._new_session()
        self._session.sources, self._session.without_data = old.sources, old.without_data
        if not has_plan:
            self._session.planner = old.planner
            old.planner.world = old.planner.backend = self._session

    def _check_source(self, definition: Incoming) -> None:
        name, source = definition.name, self._project.catalog.source(definition.name)
        if source.value.is_stored and not source.value.columns:
            raise FlowletsError("it has no steps, no path and no columns", "give it one of them", source.place)
        if not source.value.is_stored and Table(self._project.store_folder, name).manifest().holds_ingested_rows:
            cause = f"the source {name!r} holds ingested rows, which a path or a connection would hide"
            raise FlowletsError(cause, "push it under another name", source.place.at("path"))
        self._require_free(name)
        self._session.source(name)

    def _require_free(self, source: str) -> None:
        publisher = self._before.pipeline_named(source) or ""
        if not self._staging.find("pipeline", publisher) and Node("pipeline", publisher) not in self._staging.removed:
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
                self._check_target(definition, loaded, plan)
            elif loaded.value.publish:
                self._drop_old_target(loaded.value.publish)

    def _bound(self, loaded: Loaded[Pipeline]) -> Plan:
        session = self._session
        is_shared = loaded.value.publish and not loaded.value.params  # so its readers need not plan it again
        plan = session.planner.published(Published(*loaded), {}) if is_shared else bound(session, loaded)
        errors = list(errors_of(session, loaded) if loaded.value.params or not loaded.value.steps else plan.errors())
        if any(param.default is None for param in loaded.value.params):  # a template has other arms without them
            errors += [error for error in session.pipeline(loaded).errors() if not isinstance(error, MissingArgument)]
        for error in sorted(errors, key=lambda error: isinstance(error, NeedsData)):
            raise error
        if any(step.write or step.fragment for step in loaded.value.steps):
            outputs = plan.outputs()
            for output in outputs:
                with error_context(output.place):
                    require_write_inside(session.project, output.write, output.path, remote=self._staging.remote)
            if loaded.value.engine == "duckdb":
                sinks(session.project, outputs)
        return plan

    def _check_target(self, definition: Incoming, pipeline: Loaded[Pipeline], plan: Plan) -> None:
        """Plans the target. It gets the pipeline's columns, unless someone has declared them."""
        project, session, name = self._project, self._session, str(pipeline.value.to)
        self._graph.writer_of(name)
        refuse_ingested(Table(project.store_folder, name).manifest(), pipeline)
        target = target_or_blank(project, name)
        if target.place.text and (self._staging.find("source", name) or not target.value.generated):
            plan_target(session, pipeline, target_of(project, pipeline))
            return
        self._require_free(name)
        columns = plan.result().columns
        untyped = next((column.name for column in columns if column.type == NULL_TYPE), None)
        if untyped and definition.may_be_view and self._graph.readers(Node("source", target.name)):
            raise CannotMaterialize(f"{untyped!r} is a NULL of no type, which a target would store as text; cast it")
        try:
            refuse_volatile(list(plan.all_streams().values()))
        except FlowletsError as error:
            raise CannotMaterialize(error.cause, error.fix, error.place) from None
        session.sources[name.lower()] = session.read(with_columns_of(target, columns))
        text = target_text(target, columns)
        self._targets.append(Incoming("source", name, text, definition.origin, {}, definition.folder))

    def _drop_old_target(self, endpoint: str) -> None:
        """Removes a target that nothing writes any more, and that readers would get in place of the endpoint."""
        catalog = self._project.catalog
        name = catalog.find("source", endpoint)
        if name and catalog.source(name).value.generated and not self._graph.writer_of(name):
            self._staging.remove(Node("source", name))
            self._follow_changes()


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
    targets = Targets(project, staging.job)
    graph, sources = targets.graph, [node.name for node in staging.definitions if node.kind == "source"]
    errors = [
        *target_cycles(graph),
        *lossy_columns(project, staging.job, [name for name in sources if name in graph.sources]),
    ]
    with targets.session(binding_only=True) as session:
        session.planner.keeps_plans = True
        for name in readers:
            errors += errors_of(session, project.catalog.pipeline(name))
    written = {name.lower() for name in sources}
    for name, target in graph.targets.items():
        if name in readers or (target.lower() in written and not staging.find("pipeline", name)):
            try:
                targets.bind(name)
            except FlowletsError as error:
                errors.append(error)
    return [error for error in errors if not isinstance(error, NeedsData)]
