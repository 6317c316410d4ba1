"""Draws steps, the sources that they read and their streams, as rows or as plain text."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from flowlets.model.display import printable
from flowlets.plan.drawing.lanes import Edge, LaneNode, Track, cells, lay_out
from flowlets.plan.wiring import Stream, stream_order

if TYPE_CHECKING:
    from flowlets.model.pipeline import Route
    from flowlets.plan.wiring import WiredStep

RowKind = Literal["source", "input", "step", "stream", "output"]

_GLYPHS = {"ops": "●", "sql": "●", "route": "◆", "write": "■", "fragment": "▣"}
_SOURCE = "○"
_INSIDE = "┃ "


class DrawingRow(NamedTuple):
    kind: RowKind
    stream: str  # what to preview: a stream, a step or a source, by its full name
    step: str | None  # the step that it belongs to; for a source, the first that reads it
    prefix: str  # lines and numbers before the name
    name: str
    detail: str = ""
    reads: str = ""  # the streams that the lanes alone do not tell
    event: bool = False
    inside: bool = False  # part of an expanded fragment
    counted: bool = True  # False where the rows below hold the counts


class Drawing(NamedTuple):
    rows: list[DrawingRow]
    tracks: list[Track]
    lanes: int


def drawing(
    steps: Sequence[WiredStep],
    expanded: Container[str] = (),
    inputs: Sequence[str] | None = None,
    result: str | None = None,
) -> Drawing:
    """Lay the steps out as rows and lanes.

    `expanded` names the fragment steps to open. With `inputs`, the steps are a fragment's own. `result` is marked.
    """
    builder = _DrawingBuilder(numbered=inputs is None)
    for number, name in enumerate(inputs or (), 1):
        builder.give(name, builder.add(DrawingRow("input", name, None, f"in {number}. ", name), LaneNode(_SOURCE)))
    for step in steps:
        if step.fragment and step.name in expanded:
            builder.opened(step)
        else:
            builder.step(step)
    for number, stream in enumerate(() if inputs is None else stream_order(steps, inputs), 1):
        event = stream.kind == "event"
        prefix = f"out {number}. {'┄' if event else '─'}▶ "
        builder.add(DrawingRow("output", stream.name, stream.name.partition(".")[0], prefix, stream.name, event=event))
    for at, row in enumerate(builder.rows):
        if result and row.kind in ("step", "stream") and row.stream.lower() == result.lower():
            builder.rows[at] = row._replace(detail=f"★ result  {row.detail}".rstrip())
    tracks = lay_out(builder.nodes)
    return Drawing(builder.rows, tracks, max((track.lanes for track in tracks), default=1))


class _DrawingBuilder:
    """Gathers the rows of a drawing and their nodes."""

    def __init__(self, *, numbered: bool) -> None:
        self.rows: list[DrawingRow] = []
        self.nodes: list[LaneNode] = []
        self._givers: dict[str, Edge] = {}
        self._numbered = numbered  # in a fragment, the numbers are those of its inputs and outputs

    def add(self, row: DrawingRow, node: LaneNode | None = None) -> int:
        self.rows.append(row)
        self.nodes.append(node or LaneNode())
        return len(self.rows) - 1

    def give(self, stream: str, row: int, *, dashed: bool = False) -> None:
        self._givers[stream.lower()] = Edge(row, dashed)

    def step(self, step: WiredStep, within: WiredStep | None = None, outer: Mapping[str, str] | None = None) -> int:
        """Add a step's rows. `outer` has the full name of each stream that a step within a fragment reads."""
        owner, path, bar = (within.name, f"{within.name}.", _INSIDE) if within else (step.name, "", "")
        edges = tuple(self._edge((outer or {}).get(name.lower(), name), owner, bar) for name in step.reads)
        several = step.step.route is not None or (step.fragment is not None and len(step.gives) > 1)
        told = ", ".join(name for name in step.reads if "." in name)
        row = DrawingRow("step", path + step.name, owner, bar, step.name, _detail(step), told, inside=bool(within))
        at = self.add(row._replace(counted=not several), LaneNode(_GLYPHS[step.step.kind], edges))
        self.give(path + step.name, at)
        for stream in step.gives:
            self.give(path + stream.name, at, dashed=stream.kind == "event")
        self._inputs(step, bar)
        own = not several and not step.step.write  # its own row is its first stream
        self._streams(
            step.gives[own:], row, path, numbered=several and self._numbered and not within, route=step.step.route
        )
        return at

    def opened(self, step: WiredStep) -> None:
        from flowlets.plan.wiring import wire_fragment

        assert step.fragment and step.step.fragment
        for name in step.reads:
            self._edge(name, step.name, "")
        row = DrawingRow("step", step.name, step.name, "┏ ", step.name, _detail(step), counted=False)
        self.add(row)
        self._inputs(step, _INSIDE)
        inner = wire_fragment(step.fragment)
        arguments = {param.name: param.default for param in step.fragment.params} | step.step.fragment.args
        given = {f"${{{name}}}": value for name, value in arguments.items() if isinstance(value, str)} | step.inputs
        known = {name.lower(): stream for name, stream in given.items()}
        for node in inner:
            last = self.step(node, step, known)
            known |= {stream.name.lower(): f"{step.name}.{stream.name}" for stream in node.gives}
        self.give(step.name, last)
        if step.step.events:
            self.give(f"{step.name}.events", last, dashed=True)
        self._streams(step.gives, row, "", numbered=True, corners="┣┗")

    def _edge(self, stream: str, reader: str, bar: str) -> Edge:
        """Find the row that gives a stream, adding one for a source.

        A source is drawn just before its first reader, so that it holds no lane until then.
        """
        if edge := self._givers.get(stream.lower()):
            return edge
        step = self._givers.get(stream.partition(".")[0].lower())
        if step and self.rows[step.row].kind != "source":  # a stream that the step does not have
            return step
        self.give(stream, self.add(DrawingRow("source", stream, reader, bar, stream), LaneNode(_SOURCE)))
        return self._givers[stream.lower()]

    def _inputs(self, step: WiredStep, bar: str) -> None:
        for number, (name, stream) in enumerate(step.inputs.items() if len(step.inputs) > 1 else (), 1):
            self.add(DrawingRow("input", stream, step.name, f"{bar or ' '}in {number}. ", name, reads=stream))

    def _streams(
        self,
        streams: Sequence[Stream],
        of: DrawingRow,
        path: str,
        *,
        numbered: bool,
        route: Route | None = None,
        corners: str = "├╰",
    ) -> None:
        for index, stream in enumerate(streams):
            event = stream.kind == "event"
            corner = corners[index == len(streams) - 1] + ("┄" if event else "─")
            prefix = (_INSIDE if of.inside else "") + corner + (f" {index + 1}. " if numbered else " ")
            name = stream.name.partition(".")[2]
            condition = " ".join(route.branches.get(name, "").split()) if route else ""
            self.add(
                DrawingRow(
                    "stream", path + stream.name, of.step, prefix, name, condition, event=event, inside=of.inside
                )
            )


def _detail(wired: WiredStep) -> str:
    step = wired.step
    if step.fragment:
        return f"{wired.fragment.name if wired.fragment else step.fragment.name} v{step.fragment.version}"
    if step.write:
        return f"write {step.write.address}"
    if step.route:
        return "route" + (", first match" if step.route.match == "first" else "")
    return "sql" if step.ops is None else ", ".join(str(op.get("op")) for op in step.ops) or "no ops"


_LANES_WIDTH = 39
_NAME_WIDTH = 32


def draw_steps(
    steps: Sequence[WiredStep],
    *,
    expanded: Container[str] = (),
    inputs: Sequence[str] | None = None,
    badges: Mapping[str, str] | None = None,
    result: str | None = None,
) -> list[str]:
    """Draw the steps as lines of text.

    `expanded` names the fragment steps to open; `inputs` are a fragment's own; `badges` go by step name.
    """
    rows, tracks, lanes = drawing(steps, expanded, inputs, result)
    name_width = min(max((len(row.prefix + row.name) for row in rows), default=0), _NAME_WIDTH)
    lines = []
    for row, track in zip(rows, tracks, strict=True):
        badge = (badges or {}).get(row.stream, "") if row.kind == "step" else ""
        detail = "" if row.detail in badge else row.detail  # a fragment's badge names it
        notes = "  ".join(filter(None, [detail, row.reads and f"◂ {row.reads}", badge]))
        picture = "".join(character for character, _ in cells(track, lanes, _LANES_WIDTH))
        lines.append(printable(f"{picture} {row.prefix + row.name:<{name_width}}  {notes}".rstrip()))
    return lines
