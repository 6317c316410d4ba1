"""Creates, updates, verifies and reports on the targets of materialized pipelines."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from flowlets.build.planning import Targets, planning
from flowlets.build.target_files import result_columns, target_or_blank, target_text, updated_at
from flowlets.build.targets.inputs import TargetSession
from flowlets.build.targets.update import Updated
from flowlets.build.targets.work import Action
from flowlets.connectors.store import parts
from flowlets.connectors.store.table import Table
from flowlets.engines.duckdb.row_diff.compare import diff_rows
from flowlets.engines.instances import engine_of
from flowlets.ir.relation import from_scan
from flowlets.ir.scope import Scope
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.model.job import Job
from flowlets.model.names import identifier
from flowlets.model.pipeline import Pipeline
from flowlets.model.tables import Query
from flowlets.plan.incremental.strategy import Strategy
from flowlets.project.catalog import Loaded
from flowlets.project.pipelines import changed, for_readers, save_texts
from flowlets.project.project import Project
from flowlets.project.runs import recording

_DONE = {
    "none": "up to date",
    "append": "changes applied",
    "merge": "changes merged",
    "keyed": "changed keys recomputed",
    "rebuild": "rebuilt",
}


class RefreshResult(NamedTuple):
    pipeline: str
    target: str
    action: Action | None = None
    rows: int | None = None
    error: FlowletsError | None = None

    def __str__(self) -> str:
        done = f"{_DONE[self.action]}, {counted(self.rows or 0, 'row')}" if self.action else f"failed: {self.error}"
        return f"{self.target}: {done}"


class Status(NamedTuple):
    pipeline: str
    target: str
    strategy: str | None  # None if the pipeline cannot be planned
    reason: str  # for the strategy, or for the failure
    rows: int | None
    state: Literal["current", "behind", "failed"]
    updated_at: datetime | None = None  # when its rows were last written


def materialize(
    project: Project, job: Job, pipeline: str, target: str | None = None, *, replace: bool = False
) -> RefreshResult:
    """Give a pipeline a target, and with `replace` give that the result's columns. A failure changes nothing."""
    before = project.catalog.pipeline(pipeline)
    if before.value.publish:
        fix = "remove `publish` from it, and publish another pipeline that reads the target"
        raise FlowletsError(f"{before.name!r} is published, and only a draft can be materialized", fix)
    target = project.catalog.find(
        "source", target := (target or before.value.to or before.name).removeprefix("sources/")
    ) or identifier(target)
    project.graph().require_free_source_name(target)
    after = changed(before, Pipeline.parse({**for_readers(before.value, job).table(), "to": target}, before.place))
    sources = _target_text(project, job, after, replace=replace)
    overlaid = project.with_files({**sources, str(after.place.file): after.place.text})
    with recording(project, job, "materialize"), job.node(before.name) as node:
        updated = Targets(overlaid, node).update(before.name, "write", full=before.value.to != target, node=node)
    with project.lock():
        overlaid.graph().writer_of(target)
        beside = {project.root / file: text for file, text in sources.items()}
        save_texts(project, {before.name: (before.place.text, after.place.text)}, f"materialize to {target}", beside)
    strategy = updated.plan.strategy
    job.notice(f"strategy {strategy.name}: {strategy.reason}")
    return _outcome(before.name, target, updated)


def refresh(project: Project, job: Job, names: Sequence[str] = (), *, full: bool = False) -> list[RefreshResult]:
    """Update the named pipelines or targets, by default all. One failure does not stop the others."""
    outcomes, targets = [], Targets(project, job)
    with recording(project, job, "refresh"):
        for pipeline, target in targets.graph.materialized(names).items():
            try:
                with job.node(pipeline) as node:
                    outcomes.append(_outcome(pipeline, target, targets.update(pipeline, "write", full=full, node=node)))
            except FlowletsError as error:
                outcomes.append(RefreshResult(pipeline, target, error=error))
    return outcomes


def statuses(project: Project, job: Job, *, update: bool = True) -> list[Status]:
    """Report on each target. Without `update`, a target that is behind stays so, unless another target reads it."""
    targets = Targets(project, job)
    return [_status(targets, *pair, update=update) for pair in targets.graph.targets.items()]


def _status(targets: Targets, pipeline: str, target: str, *, update: bool) -> Status:
    try:
        snapshot, plan, action, *_ = targets.update(pipeline, "read" if update else "look")
    except FlowletsError as error:
        strategy = None
        with suppress(FlowletsError):
            strategy = targets.bind(pipeline).strategy.name
        return Status(pipeline, target, strategy, f"failed: {error}", None, "failed", _written(targets.project, target))
    state: Literal["current", "behind"] = "current" if update or action == "none" else "behind"
    return Status(
        pipeline,
        target,
        plan.strategy.name,
        plan.strategy.reason,
        snapshot.manifest.rows,
        state,
        _written(targets.project, target),
    )


def _written(project: Project, target: str) -> datetime | None:
    with suppress(FlowletsError):
        snapshot = Table(project.store_folder, target).snapshot()
        return updated_at(project, snapshot) if snapshot.manifest.made_from else None
    return None


def _outcome(pipeline: str, target: str, updated: Updated) -> RefreshResult:
    return RefreshResult(pipeline, target, updated.action, updated.snapshot.manifest.rows)


def _target_text(project: Project, job: Job, pipeline: Loaded[Pipeline], *, replace: bool) -> dict[str, str]:
    """The target's file with the result's columns, or nothing if the file stays as it is."""
    target = target_or_blank(project, str(pipeline.value.to))
    if not target.value.is_stored or (target.value.columns and not replace):
        return {}
    try:
        with planning(project, job, binding_only=True) as session:
            columns = result_columns(session, pipeline)
    except NeedsData:  # as for a pivot
        with planning(project, job) as session:
            columns = result_columns(session, pipeline)
    return {str(target.place.file): target_text(target, columns)}


_EXAMPLES = 3


class Verdict(NamedTuple):
    pipeline: str
    target: str
    rows: int | None
    missing: int | None  # rows of the recompute that the target lacks
    extra: int | None
    detail: str  # empty if the two are equal


def verify(project: Project, job: Job, names: Sequence[str] = ()) -> list[Verdict]:
    """Compare the named targets, by default all, with a recompute. Each is first brought up to date."""
    verdicts = []
    for pipeline, target in project.graph().materialized(names).items():
        try:
            while not (verdict := _compare(project, job, pipeline, target)):
                job.raise_if_cancelled()
        except FlowletsError as error:
            verdict = Verdict(pipeline, target, None, None, None, f"failed: {error}")
        verdicts.append(verdict)
    return verdicts


def _compare(project: Project, job: Job, pipeline: str, target: str) -> Verdict | None:
    """Compare one target. None if a file changed between the update and the recompute."""
    targets = Targets(project, job)
    snapshot, plan, _, inputs, _ = targets.update(pipeline, "read")
    with engine_of(project).cursor(job) as cursor:
        session = TargetSession(project, job, cursor, targets, {}, {})
        session.sources |= {name: from_scan(scan, name) for name, scan in inputs.items()}  # whatever came since
        result = session.pipeline(project.catalog.pipeline(pipeline)).result()
        result = Strategy(result, [], session.sources, Scope(session, session.source)).as_read()
        marks = snapshot.manifest.inputs
        if any(mark.get("files") != marks.get(name, {}).get("files") for name, mark in session.marks.items()):
            return None
        job.stage = f"verifying {target}"
        stored = Query(parts.scan(snapshot, plan.columns).sql, plan.columns)
        with session.run.explaining(result), diff_rows(cursor, stored, session.run.query(result)) as diff:
            lines = [_line(diff.added, "missing", diff.added_rows), _line(diff.removed, "extra", diff.removed_rows)]
            # Floats that differ in their last digits may sort either way.
            if diff.reordered and not any(re.search("DOUBLE|FLOAT", column.type) for column in plan.stored_columns):
                lines.append(f"the rows are in another order, from row {(diff.first_difference or 0) + 1:,} on")
            detail = "\n".join(filter(None, lines))
            return Verdict(pipeline, target, snapshot.manifest.rows, diff.added, diff.removed, detail)


def _line(count: int, what: str, first_rows: Callable[[int], Sequence[Sequence[str | None]]]) -> str:
    if not count:
        return ""
    examples = "; ".join(", ".join(map(shown, row)) for row in first_rows(_EXAMPLES))
    return f"{counted(count, 'row')} {what}, such as {examples}"
