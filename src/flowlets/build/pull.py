"""Brings the local copies of database and bucket sources up to date."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from flowlets.connectors import registry
from flowlets.connectors.base import Pulled, PulledConnector, interruptible
from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.events import NodeState
from flowlets.model.job import Job
from flowlets.project.graph import Graph, Node
from flowlets.project.project import Project
from flowlets.project.runs import recording


class PullResult(NamedTuple):
    name: str
    state: NodeState
    rows: int | None
    seconds: float
    detail: str
    error: FlowletsError | None = None


def pull(project: Project, job: Job, names: Sequence[str] = (), *, full: bool = False) -> list[PullResult]:
    """Pull the named sources, and those behind the named pipelines; by default all. A failure is a result.

    Sources of one database come from one snapshot. `full` reads every row, even where the changes would do.
    """
    graph = project.graph()
    if not names:
        graph.require_unbroken()
        return pull_sources(project, job, pulled_among(project, graph, graph.nodes), full=full)
    wanted: list[PulledConnector] = []
    for name in names:
        nodes = graph.select([name])
        if not (found := pulled_among(project, graph, [*nodes, *graph.upstream(*nodes)])):
            graph.require_unbroken()
            raise FlowletsError(f"{name!r} does not read a database or a bucket, so there is nothing to pull")
        wanted += found
    return pull_sources(project, job, list({own.source.name: own for own in wanted}.values()), full=full)


def pull_for(project: Project, job: Job, graph: Graph, nodes: Sequence[Node], *, on_spark: bool = False) -> None:
    """Pull all that `nodes` are made from, and raise the first failure. Spark reads a URI by itself."""
    if not any(registry.may_pull(project, summary) for summary in graph.sources.values()):
        return  # to find what is upstream takes a look at every pipeline
    wanted = pulled_among(project, graph, [*nodes, *graph.upstream(*nodes)])
    for result in pull_sources(project, job, [own for own in wanted if not (on_spark and own.source.value.is_uri)]):
        if result.error:
            raise result.error


def pulled_among(project: Project, graph: Graph, nodes: Iterable[Node]) -> list[PulledConnector]:
    """Return the connectors of those nodes that are sources with a local copy."""
    names = sorted({node.name for node in nodes if node.kind == "source"})
    loaded = (project.catalog.source(name) for name in names if registry.may_pull(project, graph.sources.get(name, {})))
    connectors = (registry.connector(project, source) for source in loaded)
    return [connector for connector in connectors if isinstance(connector, PulledConnector)]


def pull_sources(
    project: Project, job: Job, connectors: Sequence[PulledConnector], *, full: bool = False
) -> list[PullResult]:
    """Pull each group from one snapshot, and report each source as a node."""
    groups: dict[str, list[PulledConnector]] = {}
    for connector in connectors:
        groups.setdefault(connector.group, []).append(connector)
    results = []
    for group in groups.values():
        with recording(project, job, "pull"), ExitStack() as stack:
            nodes, started = [stack.enter_context(job.node(own.source.name)) for own in group], time.monotonic()
            outcomes: Sequence[Pulled | FlowletsError]
            try:
                outcomes = interruptible(job, partial(group[0].pull, job, group, full=full))
            except Cancelled:
                raise
            except FlowletsError as failure:
                outcomes = [failure] * len(group)
            for node, outcome in zip(nodes, outcomes, strict=True):
                error = outcome if isinstance(outcome, FlowletsError) else None
                if isinstance(outcome, Pulled):
                    node.rows = outcome.rows
                    node.ends("built" if outcome.changed else "unchanged", outcome.detail)
                else:
                    node.ends("failed", str(outcome))
                results.append(
                    PullResult(node.name, node.state, node.rows, time.monotonic() - started, node.detail, error)
                )
    return sorted(results, key=lambda result: result.name)
