"""Builds a project: chooses the nodes, runs them in dependency order and side by side, and passes over the unchanged.

Until a node has work to do, this loads no parser and no engine.
"""

from __future__ import annotations

import os
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property, partial
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from flowlets.build.build_state import (
    Built,
    Fingerprints,
    Records,
    is_local,
    is_one_file,
    is_read_by_spark,
    output_stamp,
)
from flowlets.model.errors import FlowletsError, MissingArgument
from flowlets.model.events import Event, NodeFinished, NodeStarted, StageChanged, finding_from
from flowlets.model.job import Job, NodeJob
from flowlets.project.graph import Node
from flowlets.project.index import Summary
from flowlets.project.project import Project
from flowlets.project.runs import recording

if TYPE_CHECKING:
    from flowlets.build.nodes import NodeBuilder
    from flowlets.connectors.base import PulledConnector

Pulls = dict[tuple[Node, ...], Callable[[], None]]  # each group of sources, and what pulls it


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
        self._taken: set[Node] = set()  # those with work of their own, apart from a pull
        self._errors: dict[Node, str] = {}  # of sources that cannot even be pulled
        self._results: dict[Node, NodeFinished] = {}
        self._stopped_by: dict[Node, str] = {}  # the name of the failed node at or above it

    def run(self, selectors: Sequence[str], threads: int) -> list[NodeFinished]:
        graph = self._graph
        selected = graph.select(selectors)
        self._taken = {node for node in selected if self._has_work(node)}
        self._taken |= {node for node in graph.nodes if "error" in self._summary(node)}
        pulls = self._pulls(selected)
        reported = self._taken.union(*pulls)
        order = graph.in_order([*reported, *graph.upstream(*reported)])

        def show_progress(event: Event) -> None:
            if event.node and isinstance(event, NodeStarted | StageChanged):
                stage = event.stage if isinstance(event, StageChanged) and event.stage else f"building {event.node}"
                self._job.stage = f"{len(self._results):,} of {len(reported):,} done; {stage}"

        self._job.listeners.append(show_progress)
        with ThreadPoolExecutor(threads, "build") as pool:
            try:
                self._walk(order, pulls, pool)
            except BaseException:
                self._job.cancel()
                pool.shutdown(cancel_futures=True)
                raise
            finally:
                self._job.listeners.remove(show_progress)
        self._project.index.of_kind("source")  # so that the next build need not read the new targets' files
        return [self._results[node] for node in order if node in reported]

    def _walk(self, order: list[Node], pulls: Pulls, pool: Executor) -> None:
        """Look at each node once its inputs are done, and at a pulled source once it is pulled."""
        position = {node: index for index, node in enumerate(order)}
        # An edge against the order closes a cycle, which planning reports if it is a real one.
        sorter = TopologicalSorter(
            {node: [read for read in self._graph.inputs(node) if position[read] < position[node]] for node in order}
        )
        sorter.prepare()
        running: dict[Future[None], Sequence[Node]] = {pool.submit(pull): group for group, pull in pulls.items()}
        pulling, pulled = {node for group in pulls for node in group}, list[Node]()
        while sorter.is_active():
            self._job.raise_if_cancelled()
            ready, pulled = [*pulled, *(node for node in sorter.get_ready() if node not in pulling)], []
            for node in sorted(ready, key=position.__getitem__):
                if work := self._look_at(node):
                    running[pool.submit(self._report, node, work)] = [node]
                else:
                    sorter.done(node)
            if ready:
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                future.result()
                nodes = running.pop(future)
                if pulling.isdisjoint(nodes):
                    sorter.done(*nodes)
                else:
                    pulling.difference_update(nodes)
                    pulled += nodes

    def _pulls(self, selected: Sequence[Node]) -> Pulls:
        """Group the sources to pull by the snapshot that they share."""
        sources = [node for node in selected if node.kind == "source" and not self._offline and self._may_pull(node)]
        if not sources:
            return {}
        from flowlets.build.pull import pull_sources, pulled_among

        def pull(connectors: list[PulledConnector]) -> None:
            for name, state, rows, seconds, detail, *_ in pull_sources(
                self._project, self._job, connectors, full=self._full
            ):
                self._settle(Node("source", name), NodeFinished(state, seconds, rows, detail=detail, node=name))

        groups: dict[str, list[PulledConnector]] = {}
        for node in sources:
            try:
                for connector in pulled_among(self._project, self._graph, [node]):
                    groups.setdefault(connector.group, []).append(connector)
            except FlowletsError as error:
                self._errors[node] = str(error)
                self._taken.add(node)
        return {
            tuple(Node("source", own.source.name) for own in group): partial(pull, group) for group in groups.values()
        }

    def _may_pull(self, node: Node) -> bool:
        summary = self._summary(node)
        if summary.get("is_stored", True) or "error" in summary or is_one_file(self._project, summary):
            return False
        engines = {self._summary(reader).get("engine") for reader in self._graph.readers(node)}
        return not (is_read_by_spark(summary) and engines == {"spark"})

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

    def _look_at(self, node: Node) -> Callable[[NodeJob], None] | None:
        """Settle a node whose inputs are done if that needs no work; else return the work."""
        if node in self._stopped_by:  # its pull failed
            return None
        if error := self._summary(node).get("error") or self._errors.get(node):
            self._report(node, lambda job: job.ends("failed", error))
            return None
        if culprit := next(filter(None, map(self._stopped_by.get, self._graph.inputs(node))), None):
            self._stopped_by[node] = culprit
            if node in self._taken:
                self._report(node, lambda job: job.ends("skipped", f"{culprit} failed"))
            return None
        fingerprint = self._fingerprints.take(node)
        if node not in self._taken:
            return None
        built = self._records.read(node)
        is_quick = built and all(map(is_local, built.writes))  # to ask a server is work
        if built and is_quick and self._is_current(node, built, fingerprint) and self._outputs_stand(built, self._job):
            self._report(node, partial(_as_before, built))
            return None
        return partial(self._work, self._builder, node, fingerprint)

    def _is_current(self, node: Node, built: Built, fingerprint: str | None) -> bool:
        """Tell whether a node was last built from what it would be built from now."""
        if not fingerprint or built.inputs != fingerprint:
            return False
        if built.at < self._started and (self._full or built.volatile):  # else another build did it just now
            return False
        if built.newest is not None and built.newest < time.time() - self._summary(node)["fresh"]:
            return False
        try:
            return built.target == self._target_stamp(node)
        except FlowletsError:
            return False

    def _outputs_stand(self, built: Built, job: Job) -> bool:
        pairs = zip(built.writes, built.stamps, strict=True)
        return all(stamp and stamp == output_stamp(self._project, job, write) for write, stamp in pairs)

    def _target_stamp(self, node: Node) -> str | None:
        return self._fingerprints.target_stamp(node) if node.kind == "pipeline" else None

    def _work(self, builder: NodeBuilder, node: Node, fingerprint: str | None, job: NodeJob) -> None:
        with self._records.locked(node, job):
            before = self._records.read(node)
            before = before if before and self._outputs_stand(before, job) else None
            if before and self._is_current(node, before, fingerprint):
                _as_before(before, job)
                return
            self._records.forget(node)
            try:
                if node.kind == "source":
                    built = builder.source(job, node.name)
                else:
                    before = None if self._full else before
                    built = builder.pipeline(job, node.name, before, writes=self._has(node, "writes"))
            except MissingArgument as error:
                job.ends("skipped", error.cause)
                return
            self._records.write(node, built._replace(inputs=fingerprint, target=self._target_stamp(node)))

    def _report(self, node: Node, work: Callable[[NodeJob], None]) -> None:
        ends: list[NodeFinished] = []
        with suppress(FlowletsError), self._job.node(node.name) as job:
            job.listeners.append(lambda event: ends.append(event) if isinstance(event, NodeFinished) else None)
            work(job)
        self._settle(node, ends[-1])  # its own comes after those of targets that it brought up to date

    def _settle(self, node: Node, result: NodeFinished) -> None:
        """A source that is pulled and then found fresh keeps the result of its pull."""
        if result.state == "failed":
            self._results[node], self._stopped_by[node] = result, node.name
        self._results.setdefault(node, result)

    @cached_property
    def _builder(self) -> NodeBuilder:
        from flowlets.build.nodes import NodeBuilder

        _ = self._project.settings  # no node can be built without them
        with suppress(ValueError, OSError):  # the build holds a file open for each target that is read
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        return NodeBuilder(self._project, self._graph, self._fingerprints.settings, full=self._full)


def _as_before(built: Built, job: NodeJob) -> None:
    job.state, job.rows = "unchanged", built.rows
    for finding in built.findings:
        job.emit(finding_from(finding))
