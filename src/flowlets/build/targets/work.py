"""Finds what it takes to bring a target up to date, and does it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Literal, NamedTuple

import duckdb

from flowlets.build.session import TargetReader
from flowlets.build.targets.applying import DeltaWriter
from flowlets.build.targets.deltas import DeltaPlanner, cells
from flowlets.build.targets.inputs import MustRebuild, TargetSession, Watermark
from flowlets.build.targets.plan import TargetPlan, plan_target, refuse_ingested
from flowlets.connectors.store import changes
from flowlets.connectors.store.manifest import Manifest, Part
from flowlets.connectors.store.table import Table, Writer
from flowlets.engines.duckdb.engine import Cursor, EngineError, translating
from flowlets.engines.instances import binder_of
from flowlets.ir.relation import Relation, upstream
from flowlets.ir.statement import select_rows
from flowlets.model.digest import digest
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.events import RowsRejected, RowsWarned
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Source
from flowlets.plan.incremental.blocks import derived
from flowlets.plan.incremental.strategy import fingerprint, refuse_volatile
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Node
from flowlets.project.project import Project

Action = Literal["none", "append", "merge", "keyed", "rebuild"]

_COMPARISON_COST = 4  # to compare a row with the old ones costs as much as to write so many


class RefreshPlan(NamedTuple):
    action: Action
    plan: TargetPlan
    session: TargetSession
    made_from: dict[str, Any]  # what the manifest says once it is done
    detail: str = ""  # why it is rebuilt, or what an update did
    full: bool = False

    def has_made(self, manifest: Manifest) -> bool:
        """Tell whether a table holds the rows that this would give."""
        return all(self.made_from[key] == (manifest.made_from or {}).get(key) for key in ("pipeline", "plan", "inputs"))


class RefreshPlanner(NamedTuple):
    project: Project
    job: Job
    cursor: Cursor
    targets: TargetReader
    pipeline: Loaded[Pipeline]
    target: Loaded[Source]

    def plan_refresh(self, manifest: Manifest, *, full: bool = False, guard_files: bool = True) -> RefreshPlan:
        """Plan the pipeline, and compare it and its inputs with what the target was made from."""
        refuse_ingested(manifest, self.pipeline)
        before = {} if full else manifest.made_from or {}
        marks = before.get("inputs", {})
        if not guard_files:  # a removed file is then like a changed one
            marks = {name: mark for name, mark in marks.items() if "files" not in mark}
        work = None
        if any("files" in mark for mark in marks.values()):
            with suppress(FlowletsError):  # a pivot takes its columns from the rows, so a plan over a few may fail
                work = self._planned(marks, _copies(manifest), skips_known_files=True)
        if not work or (work.session.partial and _needs_all_rows(work, before)):
            work = self._planned(marks, _copies(manifest))
        if not full and work.has_made(manifest):
            return work._replace(action="none")
        if not before:
            return work._replace(detail="asked for" if full and manifest.made_from else "the first fill", full=full)
        if work.made_from["plan"] != before["plan"] or work.session.marks.keys() != marks.keys():
            return work._replace(detail="the pipeline, its columns or its settings changed")
        strategy = work.plan.strategy
        for source, lack in strategy.obstacles.items():
            if work.session.has_changed(strategy.source_name(source.owner)):
                return work._replace(detail=lack)
        return work._replace(action=strategy.name_for(set(filter(work.session.has_changed, marks))))

    def perform(self, work: RefreshPlan, writer: Writer) -> RefreshPlan:
        """Update the target, and return what was really done.

        One commit holds the rows and what they were made from, so no change is ever applied twice.
        """
        if work.action != "rebuild":
            try:
                with translating():
                    return _follow_changes(work, writer)
            except RecursionError:
                work = work._replace(action="rebuild", detail="the pipeline is too long to update incrementally")
            except MustRebuild as reason:
                work = work._replace(action="rebuild", detail=str(reason))
            except EngineError as error:  # if the rows are to blame, the rebuild fails too, and says where
                work = work._replace(action="rebuild", detail=f"an update failed: {error.cause}")
        if work.session.partial:
            whole = self._planned(writer.manifest.inputs, {})
            work = work._replace(plan=whole.plan, session=whole.session, made_from=whole.made_from)
        before = writer.manifest.made_from or {}
        if work.made_from["plan"] != before.get("plan"):  # it takes the engine a while to say
            refuse_volatile([work.plan.result, *work.plan.streams], binder_of(self.project).volatile_functions)
        _rebuild(work, writer, self._most_compared())
        return work

    def _most_compared(self) -> int:
        """Tell up to how many rows it pays to compare a rebuilt target with its old ones, for the targets after it."""
        graph = self.targets.graph
        below = filter(None, map(graph.targets.get, graph.pipelines_downstream(Node("pipeline", self.pipeline.name))))
        sizes = []
        for name in below:
            with suppress(FlowletsError):  # its own update says so
                sizes.append(Table(self.project.store_folder, name).manifest().rows)
        return max(changes.CHEAP_HISTORY, sum(sizes) // _COMPARISON_COST) if sizes else 0

    def _planned(
        self, marks: dict[str, Watermark], copies: dict[str, Part], *, skips_known_files: bool = False
    ) -> RefreshPlan:
        session = TargetSession(
            self.project, self.job, self.cursor, self.targets, marks, copies, skips_known_files=skips_known_files
        )
        planned = plan_target(session, self.pipeline, self.target)
        rollup = planned.strategy.rollup
        shape = fingerprint([planned.result, *planned.streams, planned.strategy.rows], session.sources)
        surroundings = (planned.columns, self.project.settings.timezone, duckdb.__version__)
        made_from = {
            "pipeline": self.pipeline.name,
            "plan": digest([shape, rollup and rollup.combined, planned.order_by, surroundings]),
            "inputs": session.marks,
        }
        return RefreshPlan("rebuild", planned, session, made_from)


def _needs_all_rows(work: RefreshPlan, before: dict[str, Any]) -> bool:
    reads_rejects = any(f"{name}.rejects" in work.session.sources for name in work.session.partial)
    return reads_rejects or work.made_from["plan"] != before["plan"]


def _follow_changes(work: RefreshPlan, writer: Writer) -> RefreshPlan:
    session, plan, strategy = work.session, work.plan, work.plan.strategy
    relations = list(upstream([strategy.rows, *plan.streams], with_checks=True))
    sources = {rows: (strategy.source_name(rows), rows.scan) for rows in relations if rows.scan}
    versions = {
        strategy.blocks.of(rows): session.versions(
            name, scan, writer.folder, stores_order=strategy.stores_order_of(name)
        )
        for rows, (name, scan) in sources.items()
    }
    values = {name: value for rows in relations for name, value in rows.values.items()}
    values |= strategy.rollup.values if strategy.rollup else {}
    planner = DeltaPlanner(session.run, strategy.shapes, versions, values)
    delta_writer = DeltaWriter(writer, plan, planner)
    if strategy.rollup and strategy.merges:
        delta_writer.merge_groups(strategy.rollup)
    findings: list[RowsRejected | RowsWarned] = []
    for check in {check.offenders.key: check for rows in relations for check in rows.checks}.values():
        count = _newly_found(check.offenders, plan, planner)
        if count and not check.warning:
            raise MustRebuild("a check fails")
        findings += [RowsWarned(count, check.warning)] if count and check.warning else []
    for name, rows in plan.named_streams.items():
        if name.endswith(".rejects") and (count := _newly_found(rows, plan, planner)):
            findings.append(RowsRejected(count, name, pipeline=work.made_from["pipeline"]))
    manifest, added, removed = delta_writer.apply(planner.delta(strategy.blocks.of(strategy.rows)), writer.manifest)
    writer.commit(_with_inputs(work, writer, manifest))
    _report_source_rejects(session)
    for finding in findings:
        session.job.emit(finding)
    return work._replace(detail=f"{counted(added, 'row')} added, {removed:,} removed")


def _newly_found(found: Relation, plan: TargetPlan, planner: DeltaPlanner) -> int:
    """Count the rows that a change adds to those that fail a check. Where that cannot be told, count them all."""
    block = plan.strategy.blocks.of(found)
    try:
        delta = planner.delta(block)
    except MustRebuild:
        return planner.count(planner.rows(block))
    if not delta or not delta.added or not (count := planner.count(delta.added)):
        return 0
    if not (removed := delta.removed()):
        return count
    sql = " EXCEPT ALL ".join(f"SELECT {cells(found.columns)} FROM {rows.name}" for rows in (delta.added, removed))
    return planner.count(derived(sql, found.columns, [delta.added, removed]))


def _rebuild(work: RefreshPlan, writer: Writer, most_compared: int) -> None:
    """Compute all the rows. Up to `most_compared` rows, only those that differ are changed."""
    plan, run, strategy, before = work.plan, work.session.run, work.plan.strategy, writer.manifest
    columns, rows = plan.stored_columns, strategy.rows
    is_alike = before.order_by == plan.order_by and all(
        part.columns == columns for part in before.parts + before.history
    )
    with run.explaining(rows):
        run.prepare([rows], checked=plan.streams)
        query = select_rows(rows, run.held, tail="" if strategy.limit is None else f" LIMIT {strategy.limit}")
        empty = before._replace(parts=(), dead=(), order_by=plan.order_by, is_sorted=True)
        manifest = changes.with_rows(writer, run.cursor, empty, query._replace(columns=columns))
        keeps_history = is_alike and not work.full and max(before.rows, manifest.rows) < most_compared
        if keeps_history:
            manifest = changes.with_differences(writer, run.cursor, before, columns, manifest.parts)
        manifest = _with_inputs(work, writer, manifest)
    _report_source_rejects(work.session)
    for name, stream in plan.named_streams.items():
        if name.endswith(".rejects") and (count := run.count(stream)):
            run.job.emit(RowsRejected(count, name, pipeline=work.made_from["pipeline"]))
    writer.commit(manifest, rows_went=not keeps_history)


def _with_inputs(work: RefreshPlan, writer: Writer, manifest: Manifest) -> Manifest:
    """Record what the rows were made from, with a copy for each source whose change could be followed by one."""
    session, strategy, anew = work.session, work.plan.strategy, work.action == "rebuild"
    copies = {}
    if unstored := session.marks.keys() - session.snapshots.keys():
        useless = {strategy.source_name(source.owner) for source in strategy.obstacles}
        copies = {
            name: copy for name in sorted(unstored - useless) if (copy := session.copied(name, writer, anew=anew))
        }
    return manifest._replace(made_from={**work.made_from, "copies": list(copies)}, copies=tuple(copies.values()))


def _copies(manifest: Manifest) -> dict[str, Part]:
    return dict(zip((manifest.made_from or {}).get("copies", ()), manifest.copies, strict=True))


def _report_source_rejects(session: TargetSession) -> None:
    for name, rows in session.sources.items():
        if rows.scan and rows.scan.rejects and rows.scan.rejects.rows:
            session.job.emit(RowsRejected(rows.scan.rejects.rows, f"{name}.rejects", origin=name))
