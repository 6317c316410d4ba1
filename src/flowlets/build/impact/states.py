"""Plans one state of a project for a comparison: each pipeline once, and with no target written."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from flowlets.build.planning import Targets, copy_of
from flowlets.build.session import Session, literal_scan
from flowlets.build.target_files import target_or_blank, with_columns_of
from flowlets.build.targets.plan import TargetPlan, plan_target, target_of
from flowlets.connectors.readers.declared import declared_columns
from flowlets.engines.duckdb.engine import Cursor
from flowlets.ir import trees
from flowlets.ir.relation import Relation, from_scan, upstream
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.tables import ORDINAL, Scan, States
from flowlets.plan.planner import Published
from flowlets.project.graph import Node
from flowlets.project.project import Project


class StoredTargets(Targets):
    """Gives the targets that are up to date as they are stored. It updates none."""

    def scan(self, pipeline: str) -> Scan:
        if pipeline not in self._scans:
            self._scans[pipeline] = FlowletsError(f"the target of {pipeline!r} is not up to date")
            with suppress(FlowletsError):
                if (found := self.update(pipeline, "look")).action == "none":
                    self._scans[pipeline] = found.scan()
        return super().scan(pipeline)


class ProjectState(Session):
    """A session in which a target that is stale, or that the change reaches, is computed from its pipeline."""

    def __init__(
        self,
        project: Project,
        job: Job,
        cursor: Cursor,
        stored: StoredTargets,
        reached: Container[str],
        *,
        binding_only: bool = False,
    ) -> None:
        super().__init__(project, job, cursor, Targets(project, job), binding_only=binding_only)
        self.results: dict[str, Relation | FlowletsError] = {}  # what readers get of each pipeline
        self._stored, self._reached = stored, reached

    def find(self, name: str) -> Callable[[], Relation] | Published | None:
        target = self.graph.source(name.removeprefix("sources/"))
        if target and (writer := self.graph.writer_of(target.name)):
            return partial(self.result, writer)
        found = super().find(name)
        if isinstance(found, Published) and not found.pipeline.params:
            return partial(self.result, found.name)
        return found

    def result(self, pipeline: str) -> Relation:
        """Plan what others read of a pipeline: its result, or its target."""
        if pipeline not in self.results:
            self.results[pipeline] = FlowletsError(f"the pipeline {pipeline!r} reads itself, through a cycle")
            try:
                self.results[pipeline] = self._planned(pipeline)
            except FlowletsError as error:
                self.results[pipeline] = error
        if isinstance(found := self.results[pipeline], FlowletsError):
            raise copy_of(found)
        return found

    def plan_inputs(self, pipeline: str) -> None:
        """Plan what a pipeline reads, from the top down, so that a long chain needs no deep recursion."""
        above, seen = [Node("pipeline", pipeline)], set()
        for node in above:
            is_known = node.kind == "pipeline" and (node.name in self.results or self._stored_scan(node.name))
            if node.name == pipeline or not is_known:
                above += [read for read in self.graph.inputs(node) if read not in seen]
                seen.update(self.graph.inputs(node))
        for node in self.graph.in_order(above[1:]):
            if node.kind == "pipeline":
                with suppress(FlowletsError):  # it comes again if the pipeline really reads that one
                    self.result(node.name)

    def as_read(self, pipeline: str, result: Relation) -> Relation:
        """Give a result the columns and states of its target, if it has one. Raises if it does not fit."""
        loaded = self.project.catalog.pipeline(pipeline)
        if not loaded.value.to:
            return result
        target = target_or_blank(self.project, loaded.value.to)
        # `build` would give a target that Flowlets made the columns of its pipeline.
        target = with_columns_of(target, result.columns) if target.value.generated else target_of(self.project, loaded)
        planned = cache(lambda: plan_target(self, loaded, target))
        rows = result = (
            planned().strategy.as_read() if any(step.sorted_by_value for step in upstream([result])) else result
        )
        if declared_columns(target.value) != result.columns:
            cells = {
                name: trees.cast(trees.column(result.column(name).name), kind, result.column(name).type)
                for name, kind in planned().columns
            }
            rows = Scope(self, self.source, place=loaded.place).select(result, cells)
        states = cache(lambda: self._states(planned()))
        return replace(rows, scan=Scan(rows.columns, rows.sql, rows.key, states=states), label=target.name)

    def _stored_scan(self, pipeline: str) -> Scan | None:
        if pipeline in self.graph.targets and pipeline not in self._reached and not self.binding_only:
            with suppress(FlowletsError):
                return self._stored.scan(pipeline)
        return None

    def _planned(self, pipeline: str) -> Relation:
        if scan := self._stored_scan(pipeline):
            return from_scan(scan, self.graph.targets[pipeline])
        return self.as_read(pipeline, self.pipeline(self.project.catalog.pipeline(pipeline)).result())

    def _states(self, plan: TargetPlan) -> States | None:
        """Compute a target's partial aggregates, for merge(), into a table that lasts as long as the cursor."""
        if not (rollup := plan.strategy.rollup):
            return None
        if self.binding_only:
            return States(literal_scan(plan.stored_columns, []), rollup.merges, rollup.values)
        table, query = f"states_{rollup.rows.key}", self.run.query(rollup.rows)
        cells = ", ".join(
            f"CAST({quote_name(name)} AS {kind}) AS {quote_name(name)}" for name, kind in plan.stored_columns
        )
        with self.run.explaining(rollup.rows):
            self.run.fetch(
                query._replace(sql=f"CREATE TEMP TABLE IF NOT EXISTS {table} AS SELECT {cells} FROM ({query.sql})")
            )
        scan = Scan(plan.stored_columns, f"SELECT *, rowid AS {quote_name(ORDINAL)} FROM {table}", table)
        return States(scan, rollup.merges, rollup.values)
