"""Builds a project: chooses the nodes, runs them in dependency order and side by side, and passes over the unchanged.

Until a node has work to do, this loads no parser and no engine.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from flowlets.build.build_state import Built, Fingerprints, Records, output_stamps
from flowlets.model.errors import FlowletsError, MissingArgument
from flowlets.model.events import Event, NodeFinished, finding_from
from flowlets.model.job import Job, NodeJob
from flowlets.project.graph import Node
from flowlets.project.index import Summary
from flowlets.project.project import Project
from flowlets.project.runs import recording

if TYPE_CHECKING:
    from flowlets.build.nodes import NodeBuilder


def build(
    project: Project,
    job: Job,
    selectors: Sequence[str] = (),
    *,
    full: bool = False,
    offline: bool = False,
    threads: int | None = None,
) -> list[NodeFinished]:
    """Bring the selected nodes up to date, by default all, and return how each went, in dependency order.

    A failure is a result, not an exception. `job` hears of each node as it starts and ends. `full` does all the work
    again, and `offline` pulls no source.
    """
    with recording(project, job, "build"):
        return _Build(project, job, full=full, offline=offline).run(selectors, threads or _default_threads())


def _default_threads() -> int:
    """One query can use every core, so more than a few nodes at once would only take more memory."""
    return min((os.cpu_count() or 1) + 2, 8)


class _Build:
    def __init__(self, project: Project, job: Job, *, full: bool, offline: bool) -> None:
        self._project, self._job, self._full, self._offline = project, job, full, offline
        self._graph, self._started = project.graph(), time.time()
        self._records, self._fingerprints = Records(project), Fingerprints(project, self._graph)
        self._results: dict[Node, NodeFinished] = {}
        self._stopped_by: dict[Node, str] = {}  # the name of the failed node at or above it

    def run(self, selectors: Sequence[str], threads: int) -> list[NodeFinished]:
        graph = self._graph
        taken = {node for node in graph.select(selectors) if self._has_work(node)}
        taken |= {node for node in graph.nodes if "error" in self._summary(node)}
        order = graph.in_order([*taken, *graph.upstream(*taken)])
        position = {node: index for index, node in enumerate(order)}
        # An edge against the order closes a cycle, which planning reports if it is a real one.
        sorter = TopologicalSorter(
            {node: [read for read in graph.inputs(node) if position[read] < position[node]] for node in order}
        )
        sorter.prepare()
        running: dict[Future[None], Node] = {}
        with ThreadPoolExecutor(threads, "build") as pool:
            try:
                while sorter.is_active():
                    self._job.raise_if_cancelled()
                    for node in (ready := sorted(sorter.get_ready(), key=position.__getitem__)):
                        if work := self._look_at(node, is_taken=node in taken):
                            running[pool.submit(self._report, node, work)] = node
                        else:
                            sorter.done(node)
                    if not ready:
                        names = ", ".join(node.name for node in list(running.values())[:threads])
                        self._job.stage = f"{len(self._results):,} of {len(taken):,} done; building {names}"
                        for future in wait(running, return_when=FIRST_COMPLETED).done:
                            future.result()
                            sorter.done(running.pop(future))
            except BaseException:
                self._job.cancel()
                pool.shutdown(cancel_futures=True)
                raise
        return [self._results[node] for node in order if node in taken]

    def _summary(self, node: Node) -> Summary:
        return (self._graph.sources if node.kind == "source" else self._graph.pipelines).get(node.name, {})

    def _has_work(self, node: Node) -> bool:
        summary = self._summary(node)
        if node.kind == "source":
            return bool(summary.get("fresh"))
        return summary.get("build", True) and (node.name in self._graph.targets or self._has(node, "writes", "checks"))

    def _has(self, node: Node, *kinds: str) -> bool:
        """Tell whether a pipeline or its fragments have such steps. A fragment that cannot be read may have any."""
        summaries = [self._summary(node), *self._project.index.summaries(self._graph.fragment_files(node.name))]
        return any(summary.get(kind, True) for summary in summaries for kind in kinds)

    def _look_at(self, node: Node, *, is_taken: bool) -> Callable[[NodeJob], None] | None:
        """Settle a node whose inputs are done if that needs no work; else return the work."""
        summary = self._summary(node)
        culprit = next((self._stopped_by[read] for read in self._graph.inputs(node) if read in self._stopped_by), None)
        if "error" in summary:
            self._report(node, lambda job: job.ends("failed", summary["error"]))
        elif culprit:
            self._stopped_by[node] = culprit
            if is_taken:
                self._report(node, lambda job: job.ends("skipped", f"{culprit} failed"))
        else:
            fingerprint = self._fingerprints.take(node)
            if is_taken and (built := self._still_good(node, fingerprint)):
                self._report(node, lambda job: _as_before(job, built))
            elif is_taken:
                builder = self._builder
                return lambda job: self._work(builder, node, fingerprint, job)
        return None

    def _still_good(self, node: Node, fingerprint: str | None) -> Built | None:
        built = self._records.read(node)
        if not built or not fingerprint or built.inputs != fingerprint:
            return None
        if built.at < self._started and (self._full or built.volatile):  # else another build did it just now
            return None
        if built.newest is not None and built.newest < time.time() - self._summary(node)["fresh"]:
            return None
        with suppress(FlowletsError):
            if self._outputs_stand(built) and built.target == self._target_stamp(node):
                return built
        return None

    def _outputs_stand(self, built: Built) -> bool:
        return all(built.outputs.values()) and built.outputs == output_stamps(self._project, list(built.outputs))

    def _target_stamp(self, node: Node) -> str | None:
        return self._fingerprints.target_stamp(node) if node.kind == "pipeline" else None

    def _work(self, builder: NodeBuilder, node: Node, fingerprint: str | None, job: NodeJob) -> None:
        with self._records.locked(node, job):
            if built := self._still_good(node, fingerprint):
                _as_before(job, built)
                return
            before = self._records.read(node)
            self._records.forget(node)
            try:
                if node.kind == "source":
                    built = builder.source(job, node.name)
                else:
                    before = before if before and not self._full and self._outputs_stand(before) else None
                    built = builder.pipeline(job, node.name, before, writes=self._has(node, "writes"))
            except MissingArgument as error:
                job.ends("skipped", error.cause)
                return
            self._records.write(node, built._replace(inputs=fingerprint, target=self._target_stamp(node)))

    def _report(self, node: Node, work: Callable[[NodeJob], None]) -> None:
        def keep(event: Event) -> None:
            if isinstance(event, NodeFinished):  # its own comes last, after those of targets that it updated
                self._results[node] = event

        with suppress(FlowletsError), self._job.node(node.name) as job:
            job.listeners.append(keep)
            work(job)
        if self._results[node].state == "failed":
            self._stopped_by[node] = node.name

    @cached_property
    def _builder(self) -> NodeBuilder:
        from flowlets.build.nodes import NodeBuilder

        _ = self._project.settings  # no node can be built without them
        return NodeBuilder(self._project, self._graph, self._fingerprints.settings, full=self._full)


def _as_before(job: NodeJob, built: Built) -> None:
    job.state, job.rows = "unchanged", built.rows
    for finding in built.findings:
        job.emit(finding_from(finding))
