"""Lists the project's sources and pipelines as pane 6 draws them, and finds those that cannot run."""

from __future__ import annotations

from typing import NamedTuple

from flowlets.model.job import Job
from flowlets.model.names import scheme_of
from flowlets.plan.drawing.lanes import Edge, LaneNode, Track, lay_out
from flowlets.project.graph import Graph, Node
from flowlets.project.project import Project


class NodeRow(NamedTuple):
    """A source, or a pipeline with its target."""

    node: Node
    target: str | None
    kind: str
    error: str | None
    reads: list[str]
    readers: list[str]
    track: Track


def node_rows(graph: Graph) -> list[NodeRow]:
    """Put each node right after what it reads, which keeps the lanes few."""
    writers = {graph.source(target): graph.pipeline(name) for name, target in graph.targets.items()}
    nodes = [node for node in graph.in_order(graph.nodes) if node not in writers]
    position = {node: index for index, node in enumerate(nodes)}
    inputs = {node: list(dict.fromkeys(writers.get(read) or read for read in graph.inputs(node))) for node in nodes}
    readers: dict[Node, list[str]] = {node: [] for node in nodes}
    for node, reads in inputs.items():
        for read in reads:
            readers[read].append(node.name)
    rows: dict[Node, int] = {}
    waiting = sorted(nodes, key=lambda node: (bool(readers[node]), not inputs[node], node.name.lower()), reverse=True)
    while waiting:
        node = waiting[-1]
        # An input that comes later in the order closes a cycle.
        unseen = [read for read in inputs[node] if read not in rows and position[read] < position[node]]
        if unseen:
            waiting += unseen[::-1]
        else:
            rows.setdefault(waiting.pop(), len(rows))
    tracks = lay_out(
        [
            LaneNode(
                "○" if node.kind == "source" else "■" if node.name in graph.targets else "●",
                tuple(Edge(rows[read]) for read in inputs[node] if rows[read] < row),
            )
            for node, row in rows.items()
        ]
    )

    def described(node: Node, track: Track) -> NodeRow:
        is_source = node.kind == "source"
        summary = (graph.sources if is_source else graph.pipelines).get(node.name, {})
        kind = "source" if is_source else "private" if summary.get("private") else summary.get("mode", "")
        target = None if is_source else graph.targets.get(node.name)
        reads = [read.name for read in inputs[node]]
        return NodeRow(node, target, "target" if target else kind, summary.get("error"), reads, readers[node], track)

    return [described(node, track) for node, track in zip(rows, tracks, strict=True)]


def errors_by_node(project: Project, job: Job) -> dict[Node, str]:
    """Give each node's first error that `check` finds, and the sources whose files are missing, which it allows."""
    from flowlets.build.check import check
    from flowlets.connectors.files import file_stamps

    graph, by_file = project.graph(), dict[str | None, str]()
    for error in check(project, job).faults:
        by_file.setdefault(error.place.file, str(error))
    errors = {node: by_file[graph.file(node)] for node in graph.nodes if graph.file(node) in by_file}
    for name, summary in graph.sources.items():
        path = summary.get("path")
        if path and not scheme_of(path) and not (project.root / path).exists() and not file_stamps(project, path):
            errors.setdefault(Node("source", name), f"no file matches {path!r}")
    return errors
