"""Holds each target to a full recompute of its pipeline."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Query
from flowlets.ops.relation import from_scan
from flowlets.runtime.job import Job
from flowlets.runtime.row_diff.compare import diff_rows
from flowlets.runtime.store import parts
from flowlets.workspace.project import Project
from flowlets.workspace.targets.inputs import TargetSession
from flowlets.workspace.targets.update import update
from flowlets.workspace.targets.writers import in_order

_EXAMPLES = 3


class Verdict(NamedTuple):
    pipeline: str
    target: str
    rows: int | None
    missing: int | None  # rows of the recompute that the target lacks
    extra: int | None
    detail: str  # empty if the two are equal


def verify(project: Project, job: Job, names: Sequence[str] = ()) -> list[Verdict]:
    """`names` are pipelines or targets; by default all. Each is first brought up to date, as for any reader."""
    verdicts = []
    for pipeline, target in in_order(project, names).items():
        try:
            while not (verdict := _compare(project, job, pipeline, target)):
                job.raise_if_cancelled()
        except FlowletsError as fault:
            verdict = Verdict(pipeline, target, None, None, None, f"failed: {fault}")
        verdicts.append(verdict)
    return verdicts


def _compare(project: Project, job: Job, pipeline: str, target: str) -> Verdict | None:
    """None if a file changed between the update and the recompute."""
    snapshot, design, _, inputs = update(project, job, pipeline, "read")
    with project.engine.cursor(job) as cursor:
        session = TargetSession(project, job, cursor, {})
        session.sources |= {name: from_scan(scan, name) for name, scan in inputs.items()}  # whatever came since
        result = session.pipeline(project.catalog.pipeline(pipeline)).result()
        marks = snapshot.manifest.inputs
        if any(mark.get("files") != marks.get(name, {}).get("files") for name, mark in session.marks.items()):
            return None
        job.stage = f"verifying {target}"
        stored = Query(parts.scan(snapshot, design.columns).sql, design.columns)
        with session.run.explaining(result), diff_rows(cursor, stored, session.run.query(result)) as diff:
            lines = [_line(diff.added, "missing", diff.added_rows), _line(diff.removed, "extra", diff.removed_rows)]
            detail = "\n".join(filter(None, lines))
            return Verdict(pipeline, target, snapshot.manifest.rows, diff.added, diff.removed, detail)


def _line(count: int, what: str, first_rows: Callable[[int], Sequence[Sequence[str | None]]]) -> str:
    if not count:
        return ""
    examples = "; ".join(", ".join(map(shown, row)) for row in first_rows(_EXAMPLES))
    return f"{counted(count, 'row')} {what}, such as {examples}"
