"""Opens the sessions that plan a project, and decides which targets are brought up to date for them, and when."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from flowlets.build.session import Session
from flowlets.engines.instances import engine_of
from flowlets.model.errors import NOWHERE, FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.tables import Scan, States
from flowlets.project.graph import Graph, Node
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.build.targets.plan import TargetPlan
    from flowlets.build.targets.update import Purpose, Updated


@contextmanager
def planning(project: Project, job: Job, *, binding_only: bool = False) -> Iterator[Session]:
    """Open a session, in which a target is brought up to date before it is read."""
    with engine_of(project).cursor(job) as cursor:
        yield Session(project, job, cursor, Targets(project, job), binding_only=binding_only)


class Targets:
    """The targets as one piece of work sees them: each is updated, or bound, once, however many pipelines read it.

    Methods take the name of the pipeline that writes the target.
    """

    def __init__(self, project: Project, job: Job, graph: Graph | None = None) -> None:
        self.project, self.job, self.graph = project, job, graph or project.graph()
        self._scans: dict[str, Scan | FlowletsError] = {}
        self._bound: dict[str, TargetPlan] = {}
        self._visiting: list[str] = []

    def update(self, pipeline: str, purpose: Purpose, *, full: bool = False) -> Updated:
        """Bring a target up to date, after those that it reads."""
        from flowlets.build.targets.update import update

        with self._visit(pipeline):
            for above in self._materialized_above(pipeline):
                with suppress(FlowletsError):  # it comes again if the pipeline really reads that target
                    self.scan(above)
            updated = update(self.project, self.job, self, pipeline, purpose, full=full)
        is_read = any(map(self.graph.readers, self.graph.readers(Node("pipeline", pipeline))))
        if purpose != "look" and is_read:  # a scan keeps old files from being deleted
            self._scans[pipeline] = updated.scan()
        return updated

    def scan(self, pipeline: str) -> Scan:
        """Return the rows of a target that is up to date."""
        if pipeline not in self._scans:
            try:
                self._scans[pipeline] = self.update(pipeline, "read").scan()
            except FlowletsError as error:
                if not error.failed_target:
                    target = error.failed_target = self.graph.targets[pipeline]
                    error.cause = f"the target {target!r} cannot be brought up to date: {error.cause}"
                self._scans[pipeline] = error
        if isinstance(found := self._scans[pipeline], FlowletsError):
            raise _copy_of(found)
        return found

    def forget(self) -> None:
        """Look at the targets again from now on, since another process has been updating them."""
        self._scans.clear()

    def bind(self, pipeline: str) -> TargetPlan:
        """Plan a target from its sources' [columns], where there are no rows. It writes nothing."""
        from flowlets.build.targets.plan import plan_target, refuse_ingested, target_of
        from flowlets.connectors.store.table import Table

        if pipeline not in self._bound:
            loaded = self.project.catalog.pipeline(pipeline)
            target = target_of(self.project, loaded)
            self.graph.writer_of(target.name)
            refuse_ingested(Table(self.project.store_folder, target.name).manifest(), loaded)
            with self._visit(pipeline), engine_of(self.project).cursor(self.job) as cursor:
                session = Session(self.project, self.job, cursor, self, binding_only=True)
                self._bound[pipeline] = plan_target(session, loaded, target)
        return self._bound[pipeline]

    def empty_states(self, pipeline: str) -> States | None:
        """Return a target's states with no rows, for binding merge()."""
        from flowlets.connectors.store.manifest import Manifest
        from flowlets.connectors.store.table import Snapshot, Table

        folder = Table(self.project.store_folder, self.graph.targets[pipeline]).folder
        return self.bind(pipeline).states(Snapshot(folder, Manifest()))

    def _materialized_above(self, pipeline: str) -> list[str]:
        """In dependency order, so that a long chain of targets needs no deep recursion."""
        if len(self._visiting) > 1:
            return []
        node = Node("pipeline", pipeline)
        above = self.graph.in_order(set(self.graph.upstream(node)).difference(self.graph.downstream(node)))
        return [node.name for node in above if node.kind == "pipeline" and node.name in self.graph.targets]

    @contextmanager
    def _visit(self, pipeline: str) -> Iterator[None]:
        target = self.graph.targets[pipeline]
        if target in self._visiting:
            raise cycle_error([*self._visiting[self._visiting.index(target) :], target])
        self._visiting.append(target)
        try:
            yield
        finally:
            self._visiting.pop()


def _copy_of(error: FlowletsError) -> FlowletsError:
    """Each reader of a target adds its own place to the error."""
    copy = type(error).__new__(type(error), *error.args)
    vars(copy).update(vars(error))
    return copy


def cycle_error(targets: list[str], place: Location = NOWHERE) -> FlowletsError:
    cause = f"the targets are made from each other in a cycle: {' → '.join(targets)}"
    return FlowletsError(cause, "a materialized pipeline cannot read its own target, directly or through others", place)
