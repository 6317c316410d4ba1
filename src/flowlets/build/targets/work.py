"""What it takes to bring a target up to date, and doing it."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import duckdb

from flowlets.build.session import TargetReader
from flowlets.build.targets.inputs import TargetSession, Watermark
from flowlets.build.targets.plan import TargetPlan, plan_target, refuse_ingested
from flowlets.connectors.store.changes import compact, with_rows
from flowlets.connectors.store.groups import with_groups
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.table import Writer
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError
from flowlets.model.events import RowsRejected
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Source
from flowlets.plan.incremental.strategy import fingerprint
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project

Action = Literal["none", "append", "merge", "rebuild"]


class RefreshPlan(NamedTuple):
    action: Action
    plan: TargetPlan
    session: TargetSession
    made_from: dict[str, Any]  # what the manifest says once it is done


class RefreshPlanner(NamedTuple):
    project: Project
    job: Job
    cursor: Cursor
    targets: TargetReader
    pipeline: Loaded[Pipeline]
    target: Loaded[Source]

    def plan_refresh(self, manifest: Manifest, *, full: bool = False, guard_files: bool = True) -> RefreshPlan:
        """Plan over the new rows alone first: reading all of a source can cost as much as a rebuild."""
        refuse_ingested(manifest, self.pipeline)
        before = {} if full else manifest.made_from or {}
        marks, driver = before.get("inputs", {}), before.get("driver")
        if not guard_files:  # a removed file is then like a changed one
            marks = {name: mark for name, mark in marks.items() if "files" not in mark}
        try:
            work = self._planned(manifest, marks, driver)
        except FlowletsError:
            if not driver:
                raise
        else:  # a pivot takes its columns from the rows, so a plan over a few may differ, or fail
            if work.made_from == before:
                return work._replace(action="none")
            if not work.session.only_new:
                return work
            if _only_driver_grew(before, work):
                return work._replace(action=work.plan.strategy.name)
        work = self._planned(manifest, marks, None)
        return work._replace(action="none") if work.made_from == before else work

    def _planned(self, manifest: Manifest, marks: dict[str, Watermark], driver: str | None) -> RefreshPlan:
        session = TargetSession(self.project, self.job, self.cursor, self.targets, marks, driver)
        planned = plan_target(session, self.pipeline, self.target, manifest.next_row)
        strategy = planned.strategy
        upstream = session.snapshots.get(strategy.driver or "")
        if upstream and (theirs := upstream.manifest.made_from) and theirs["strategy"] != "append":
            strategy = strategy.rebuilt(f"it reads the target {strategy.driver!r}, whose rows change in place")
        rollup = strategy.rollup
        shape = fingerprint([planned.result, *planned.streams, *([rollup.rows] if rollup else [])], session.sources)
        surroundings = (planned.columns, self.project.settings.timezone, duckdb.__version__)
        made_from = {
            "pipeline": self.pipeline.name,
            "plan": digest([shape, rollup and rollup.combined, surroundings]),
            "strategy": strategy.name,
            "driver": strategy.driver,
            "inputs": session.marks,
        }
        return RefreshPlan("rebuild", planned._replace(strategy=strategy), session, made_from)


def perform(work: RefreshPlan, writer: Writer) -> None:
    """One commit holds the rows and what they were made from, so no batch is ever applied twice."""
    planned, run, rollup = work.plan, work.session.run, work.plan.strategy.rollup
    manifest = writer.manifest._replace(made_from=work.made_from)
    manifest = manifest._replace(parts=()) if work.action == "rebuild" else manifest
    rows = rollup.rows if rollup else planned.result
    with run.explaining(rows):
        if rollup and planned.strategy.name == "merge":
            manifest = with_groups(writer, run, manifest, rollup, planned.stored_columns, planned.streams)
        else:
            run.prepare([rows], checked=planned.streams)
            manifest = with_rows(writer, run.cursor, manifest, run.query(rows)._replace(columns=planned.stored_columns))
    _report_rejects(work)
    writer.commit(manifest, rows_went=work.action != "append")
    if work.action == "append":
        compact(writer, run.cursor, run.job, planned.columns)


def _only_driver_grew(before: dict[str, Any], work: RefreshPlan) -> bool:
    driver, rollup = before["driver"], work.plan.strategy.rollup
    if rollup and rollup.follows_order and not work.session.new_rows_come_last:
        return False
    return work.made_from == {**before, "inputs": {**before["inputs"], driver: work.session.marks[driver]}}


def _report_rejects(work: RefreshPlan) -> None:
    session, pipeline = work.session, work.made_from["pipeline"]
    for name, rows in session.sources.items():
        if rows.scan and rows.scan.rejects and rows.scan.rejects.rows:
            session.job.emit(RowsRejected(rows.scan.rejects.rows, f"{name}.rejects", origin=name))
    for name, rows in work.plan.named_streams.items():
        if name.endswith(".rejects") and (count := session.run.count(rows)):
            session.job.emit(RowsRejected(count, name, pipeline=pipeline))
