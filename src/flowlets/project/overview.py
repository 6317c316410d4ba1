"""Shows a part of the project graph: as edges, as a drawing, or for Mermaid."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flowlets.model.display import printable
from flowlets.plan.drawing.lanes import Edge, LaneNode, cells, lay_out
from flowlets.project.graph import Graph, Node

_LANES_WIDTH = 39
_NAME_WIDTH = 32


class Overview:
    """The nodes that some selectors choose. A target that has its pipeline's name is one node with it."""

    def __init__(self, graph: Graph, selectors: Sequence[str] = ()) -> None:
        self._graph = graph
        chosen = dict.fromkeys(map(self._shown, graph.select(selectors)))
        self._reads = {
            node: [read for read in dict.fromkeys(map(self._shown, graph.inputs(node))) if read in chosen]
            for node in chosen
        }

    def edges(self) -> list[tuple[str, str]]:
        """List each name that is read, and its reader, in dependency order."""
        return [(read.name, node.name) for node, reads in self._reads.items() for read in reads]

    def drawing(self) -> list[str]:
        """Draw one line for each node, below all that it reads."""
        order = self._drawing_order()
        rows = {node: row for row, node in enumerate(order)}
        tracks = lay_out(
            [
                LaneNode(self._glyph(node), tuple(Edge(rows[read]) for read in self._reads[node] if rows[read] < row))
                for node, row in rows.items()
            ]
        )
        lanes = max((track.lanes for track in tracks), default=1)
        width = min(max((len(node.name) for node in order), default=0), _NAME_WIDTH)
        lines = []
        for node, track in zip(order, tracks, strict=True):
            picture = "".join(character for character, _ in cells(track, lanes, _LANES_WIDTH))
            # Lanes that do not fit fold away, and a cycle has an edge that goes up.
            is_hidden = track.lanes > _LANES_WIDTH or any(rows[read] >= rows[node] for read in self._reads[node])
            reads = f"◂ {', '.join(read.name for read in self._reads[node])}" if is_hidden and self._reads[node] else ""
            lines.append(printable(f"{picture} {node.name:<{width}}  {self._kind(node)}  {reads}".rstrip()))
        return lines

    def mermaid(self) -> list[str]:
        """Write a flowchart. Its ids are numbers, since a name may be one of Mermaid's own words."""
        ids = {node: f"n{number}" for number, node in enumerate(self._reads, 1)}
        lines = ["flowchart LR"]
        for node, id in ids.items():
            label = re.sub(r"[^\w ]", lambda found: f"#{ord(found[0])};", node.name)
            is_table = node.kind == "source" or self._graph.targets.get(node.name, "").lower() == node.name.lower()
            lines.append(f'  {id}[("{label}")]' if is_table else f'  {id}["{label}"]')
        return lines + [f"  {ids[read]} --> {ids[node]}" for node, reads in self._reads.items() for read in reads]

    def _drawing_order(self) -> list[Node]:
        """Depth first from the nodes that nothing reads, so that a source comes just before its first reader."""
        is_read = {read for reads in self._reads.values() for read in reads}
        ends = sorted(self._reads, key=lambda node: node in is_read)
        order: dict[Node, None] = {}
        seen: set[Node] = set()
        stack = [(node, False) for node in reversed(ends)]
        while stack:
            node, inputs_done = stack.pop()
            if inputs_done:
                order[node] = None
            elif node not in seen:
                seen.add(node)
                stack += [(node, True), *((read, False) for read in reversed(self._reads[node]))]
        return list(order)

    def _shown(self, node: Node) -> Node:
        writers = self._graph.inputs(node) if node.kind == "source" else []
        return next((writer for writer in writers if writer.name.lower() == node.name.lower()), node)

    def _glyph(self, node: Node) -> str:
        if node.kind == "source":
            return "■" if self._graph.inputs(node) else "○"
        return "✗" if "error" in self._graph.pipelines[node.name] else "●"

    def _kind(self, node: Node) -> str:
        if node.kind == "source":
            return "target" if self._graph.inputs(node) else "source"
        summary = self._graph.pipelines[node.name]
        return "broken" if "error" in summary else "private" if summary.get("private") else str(summary["mode"])
