"""Does the work of one node of a build: a pipeline's target, checks and writes, or a source's freshness."""

from __future__ import annotations

import threading
import time
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from zoneinfo import ZoneInfo

from flowlets.build.binding import freshness_column
from flowlets.build.build_state import Built, output_stamp
from flowlets.build.planning import Targets
from flowlets.build.running import planned_run, run_all
from flowlets.ir.relation import content_key
from flowlets.ir.statement import statement
from flowlets.model.display import duration
from flowlets.model.errors import FlowletsError, error_context
from flowlets.model.events import Wrote, finding_from, findings_in
from flowlets.model.job import Job, NodeJob
from flowlets.model.names import quote_name
from flowlets.project.graph import Graph
from flowlets.project.pipelines import record_hand_edit
from flowlets.project.project import Project


class NodeBuilder:
    """Works on the nodes of one build, on any thread. They share what is known of the targets."""

    def __init__(self, project: Project, graph: Graph, settings: str, *, full: bool) -> None:
        self._project, self._settings, self._full = project, settings, full
        self._targets = Targets(project, Job(), graph, in_build=True)
        self._spark = threading.Lock()  # one run takes all of a cluster, and a local one is shared

    def pipeline(self, job: NodeJob, name: str, before: Built | None, *, writes: bool) -> Built:
        """Build a pipeline. `before` is its last build, if what that wrote is still there."""
        loaded, targets = self._project.catalog.pipeline(name), self._targets.for_job(job)
        job.state, built = "unchanged", Built()
        if loaded.value.to:
            targets.update(name, "write", full=self._full, node=job)
        if writes or not loaded.value.to:
            alone: AbstractContextManager[object] = self._spark if loaded.value.engine == "spark" else nullcontext()
            with alone:
                built = self._run(job, targets, name, before)
        record_hand_edit(self._project, loaded)
        return built._replace(rows=job.rows, findings=findings_in(job.own_messages))

    def source(self, job: NodeJob, name: str) -> Built:
        """Check that a source's newest row is new enough."""
        source = self._project.catalog.source(name)
        fresh = source.value.fresh
        assert fresh
        with self._targets.for_job(job).session() as session, error_context(source.place.at("fresh")):
            rows = session.source(name)
            column = freshness_column(rows, fresh)
            moment = f"CAST({quote_name(column.name)} AS TIMESTAMPTZ)"
            select = f"SELECT count(*), epoch(max({moment}) FILTER (isfinite({moment}))) FROM {rows.name}"
            ((job.rows, newest),) = session.run.fetch(statement(select, [rows]))
            if newest is None:
                raise FlowletsError(f"{name!r} is not fresh within {fresh.within}: no row has a {column.name!r}")
            age = time.time() - newest
            if age > fresh.seconds:
                when = datetime.fromtimestamp(newest, ZoneInfo(self._project.settings.timezone))
                raise FlowletsError(
                    f"{name!r} is not fresh within {fresh.within}: its newest {column.name!r} is "
                    f"{when.isoformat(' ', 'seconds')}, {duration(age)} ago",
                    "check the job that delivers its rows, or raise `within`",
                )
        job.detail = f"fresh: the newest row is {duration(max(age, 0))} old"
        return Built(newest=newest, rows=job.rows)

    def _run(self, job: NodeJob, targets: Targets, name: str, before: Built | None) -> Built:
        """Make a pipeline's checks and writes, unless it plans to the very rows that it had."""
        loaded = self._project.catalog.pipeline(name)
        engine = loaded.value.engine
        with planned_run(targets, loaded, engine) as (session, plan):
            outputs, everything = plan.outputs(), [*plan.all_streams().values(), plan.result()]
            volatile = any(rows.random or rows.reads_clock for rows in everything)
            keys = [rows.key for rows in (*everything, *(output.rows for output in outputs))]
            writes = [output.write.table() for output in outputs]
            # On Spark, a source's key does not follow its files.
            key = None if volatile or engine == "spark" else content_key(self._settings, keys, writes)
            if before and key and key == before.plan:
                for finding in before.findings if not loaded.value.to else ():
                    job.emit(finding_from(finding))
                job.rows = before.rows if job.rows is None else job.rows
                return before
            result = run_all(session, plan, engine, name=name)
            if job.rows is None:
                job.rows = sum(session.run.count(rows) for rows in [output.rows for output in outputs] or [result])
        done = [str(message) for message in job.own_messages if isinstance(message, Wrote)] or ["checked"]
        job.ends("built", "; ".join(filter(None, [job.detail, *done])))
        stamps = [output_stamp(self._project, job, write) for write in writes]
        return Built(plan=key, writes=writes, stamps=stamps, volatile=volatile)
