"""Opens the sessions that plan a project, and decides which targets are brought up to date for them, and when."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from typing import TYPE_CHECKING

from flowlets.build.session import Session
from flowlets.build.target_files import (
    has_columns,
    pass_on_findings,
    result_columns,
    target_or_blank,
    target_text,
    updated_at,
    with_columns_of,
)
from flowlets.connectors.store import parts
from flowlets.connectors.store.connector import readable_columns
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.table import Snapshot, Table
from flowlets.disk import write_file
from flowlets.engines.instances import engine_of
from flowlets.model.errors import NOWHERE, FlowletsError, Location
from flowlets.model.events import LastGoodRows
from flowlets.model.job import Job, NodeJob
from flowlets.model.source import Source
from flowlets.model.tables import Scan, States
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Graph, Node
from flowlets.project.project import Project
from flowlets.project.runs import recording

if TYPE_CHECKING:
    from flowlets.build.targets.plan import TargetPlan
    from flowlets.build.targets.update import Purpose, Updated

_DEEP = 5  # targets that are being bound for each other, before the rest are taken in order


def planning(project: Project, job: Job, *, binding_only: bool = False) -> AbstractContextManager[Session]:
    """Open a session, in which a target is brought up to date before it is read."""
    return Targets(project, job).session(binding_only=binding_only)


class Targets:
    """The targets as one piece of work sees them: each is updated, or bound, once, however many pipelines read it.

    Methods take the name of the pipeline that writes the target. A target has its pipeline's columns if it has no file,
    or one that Flowlets made. `in_build`, a target that is read is written to the store, or fails: no copy in
    the cache and no last good rows will do.
    """

    def __init__(self, project: Project, job: Job, graph: Graph | None = None, *, in_build: bool = False) -> None:
        self.project, self.job, self.graph, self._in_build = project, job, graph or project.graph(), in_build
        self._scans: dict[str, Scan | FlowletsError] = {}
        self._bound: dict[str, TargetPlan | FlowletsError] = {}
        self._visiting: list[str] = []
        self.waits = in_build

    def for_job(self, job: Job) -> Targets:
        """Return a view for another job or thread, which shares what is known."""
        view = copy(self)
        view.job, view._visiting = job, list(self._visiting)
        return view

    @contextmanager
    def session(self, *, binding_only: bool = False) -> Iterator[Session]:
        with engine_of(self.project).cursor(self.job) as cursor:
            yield Session(self.project, self.job, cursor, self, binding_only=binding_only)

    def update(self, pipeline: str, purpose: Purpose, *, full: bool = False, node: NodeJob | None = None) -> Updated:
        """Bring a target up to date, after those that it reads. It is reported on `node`, or as a node of its own."""
        self.waits = self.waits or purpose == "write"
        with self._visit(pipeline):
            for above in self._materialized_above(pipeline) if len(self._visiting) == 1 else ():
                with suppress(FlowletsError):  # it comes again if the pipeline really reads that target
                    self.scan(above)
            if purpose == "look" or (self.project.catalog.overlay and not node):
                updated = self._updated(pipeline, purpose, full=full)
            else:
                with self._reporting(pipeline, node) as job:
                    updated = self.for_job(job)._updated(pipeline, purpose, full=full)
                    job.rows = updated.snapshot.manifest.rows
                    job.ends(*(("unchanged", "") if updated.action == "none" else ("built", updated.detail)))
                    pass_on_findings(
                        self.project, job, self.graph.targets[pipeline], was_updated=updated.action != "none"
                    )
        is_read = any(map(self.graph.readers, self.graph.readers(Node("pipeline", pipeline))))
        if purpose != "look" and is_read:  # a scan keeps old files from being deleted
            self._scans[pipeline] = updated.scan()
        return updated

    def scan(self, pipeline: str) -> Scan:
        """Return the rows of a target that is up to date, or its last good ones if its pipeline says so."""
        if not (found := self._scans.get(pipeline)):
            try:
                found = self.update(pipeline, "write" if self._in_build else "read").scan()
            except FlowletsError as error:
                if not error.failed_target:
                    target = error.failed_target = self.graph.targets[pipeline]
                    error.cause = f"the target {target!r} cannot be brought up to date: {error.cause}"
                found = self._last_good(pipeline, error) or error
            self._scans[pipeline] = found
        if isinstance(found, FlowletsError):
            raise copy_of(found)
        return found

    def forget(self) -> None:
        """Look at the targets again from now on, since another process has been updating them."""
        self._scans.clear()

    def definition(self, name: str, *, with_columns: bool) -> Loaded[Source]:
        """Load any source. Only `with_columns` finds those of a target that takes them from its pipeline."""
        if not (pipeline := self._followed_pipeline(name)):
            return self.project.catalog.source(name)
        target = target_or_blank(self.project, self.graph.targets[pipeline])
        try:
            return with_columns_of(target, self.bind(pipeline).columns) if with_columns else target
        except FlowletsError:
            if target.value.columns:
                return target  # the error is the pipeline's, and its readers can still be bound
            raise

    def bind(self, pipeline: str) -> TargetPlan:
        """Plan a target from its sources' [columns], where there are no rows. It writes nothing."""
        if pipeline not in self._bound:
            with self._visit(pipeline):
                for above in self._materialized_above(pipeline) if len(self._visiting) == _DEEP else ():
                    with suppress(FlowletsError):
                        self.bind(above)
                try:
                    self._bound[pipeline] = self._planned_without_rows(pipeline)
                except FlowletsError as error:
                    self._bound[pipeline] = error
        if isinstance(found := self._bound[pipeline], FlowletsError):
            raise copy_of(found)
        return found

    def empty_states(self, pipeline: str) -> States | None:
        """Return a target's states with no rows, for binding merge()."""
        folder = Table(self.project.store_folder, self.graph.targets[pipeline]).folder
        return self.bind(pipeline).states(Snapshot(folder, Manifest()))

    def _planned_without_rows(self, pipeline: str) -> TargetPlan:
        from flowlets.build.targets.plan import plan_target, refuse_ingested, target_of

        loaded, name = self.project.catalog.pipeline(pipeline), self.graph.targets[pipeline]
        self.graph.writer_of(name)
        refuse_ingested(Table(self.project.store_folder, name).manifest(), loaded)
        with self.session(binding_only=True) as session:
            if not self._followed_pipeline(name):
                return plan_target(session, loaded, target_of(self.project, loaded))
            target = with_columns_of(target_or_blank(self.project, name), result_columns(session, loaded))
            return plan_target(session, loaded, target)

    def _followed_pipeline(self, source: str) -> str | None:
        """Find the pipeline whose columns a source takes, if it does."""
        if not (found := self.project.catalog.find("source", source)):
            return self.graph.writer_of(source)
        summary = self.graph.sources.get(found, {"generated": True})  # else it was made since the graph was
        return self.graph.writer_of(source) if summary.get("generated") else None

    def _updated(self, pipeline: str, purpose: Purpose, *, full: bool) -> Updated:
        """Update a target as its file has it. Only if that shows other columns is the pipeline planned for them."""
        from flowlets.build.targets.update import update

        project, name = self.project, self.graph.targets[pipeline]
        if not self._followed_pipeline(name):
            return update(project, self.job, self, pipeline, purpose, full=full)
        before, failure = target_or_blank(project, name), None
        if before.place.text:
            try:
                updated = update(project, self.job, self, pipeline, purpose, full=full)
                if has_columns(before, updated.plan.result.columns):
                    return updated
            except FlowletsError as error:
                failure = error
        else:
            self.graph.require_free_source_name(name)
        with self.session() as session:
            columns = result_columns(session, project.catalog.pipeline(pipeline))
        if failure and has_columns(before, columns):
            raise failure
        file, text = str(before.place.file), target_text(before, columns)
        updated = update(project.with_files({file: text}), self.job, self, pipeline, purpose, full=full)
        if purpose == "write":  # only now, so that after a failure the file still fits the last good rows
            write_file(project.root / file, text)
            self.job.notice(f"{'gave its new columns to' if before.place.text else 'created'} {file}")
        return updated

    def _last_good(self, pipeline: str, error: FlowletsError) -> Scan | None:
        if self._in_build or self.graph.pipelines[pipeline].get("on_failure") != "keep":
            return None
        with suppress(FlowletsError):
            target = self.project.catalog.source(self.graph.targets[pipeline])
            snapshot = Table(self.project.store_folder, target.name).snapshot()
            declared = {name.lower() for name in target.value.columns}
            stored = ({column.name.lower() for column in part.columns} for part in snapshot.manifest.parts)
            if snapshot.manifest.made_from and all(declared <= names for names in stored):
                columns = readable_columns(self.project, self.job, target.name, target.value, snapshot)
                when = updated_at(self.project, snapshot).isoformat(" ")
                self.job.emit(message := LastGoodRows(target.name, when, str(error)))
                states = self._states_if_same_plan(pipeline, snapshot)
                return parts.scan(snapshot, columns)._replace(notices=(str(message),), states=lambda: states)
        return None

    def _states_if_same_plan(self, pipeline: str, snapshot: Snapshot) -> States | None:
        """Find the states for merge(). After an edit of the pipeline, the stored ones could mean something else."""
        with suppress(FlowletsError):
            looked = self.update(pipeline, "look")
            return looked.plan.states(snapshot) if looked.action != "rebuild" else None
        return None

    @contextmanager
    def _reporting(self, pipeline: str, node: NodeJob | None) -> Iterator[NodeJob]:
        if node:
            yield node
            return
        with recording(self.project, self.job, "read"), self.job.node(pipeline, only_if_changed=True) as job:
            yield job

    def _materialized_above(self, pipeline: str) -> list[str]:
        """List the targets upstream in dependency order, so that a long chain of targets needs no deep recursion."""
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


def copy_of(error: FlowletsError) -> FlowletsError:
    """Each reader of a target adds its own place to the error."""
    twin = type(error).__new__(type(error), *error.args)
    vars(twin).update(vars(error))
    return twin


def cycle_error(targets: list[str], place: Location = NOWHERE) -> FlowletsError:
    cause = f"the targets read each other in a cycle: {' → '.join(targets)}"
    return FlowletsError(cause, "a materialized pipeline cannot read its own target, directly or through others", place)
