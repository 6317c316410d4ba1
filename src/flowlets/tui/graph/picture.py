"""Lays out one state of a draft as the lines of the Graph pane."""

from __future__ import annotations

from collections.abc import Container

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.authoring.steps import nodes_of
from flowlets.plan.drawing.lanes import cells
from flowlets.plan.drawing.rows import DrawingRow, drawing
from flowlets.preview.outcome import Preview
from flowlets.project.badges import Badge, badge_of
from flowlets.project.project import Project
from flowlets.tui.kit.lines import GAP, Line, crop, fit, joined, spread, width_of

_LANE_COLOURS = 6
_USUAL_COUNT = 5  # cells; so that the notes of most rows end in one place


class Picture:
    def __init__(self, project: Project, draft: Draft, expanded: Container[str]) -> None:
        self.nodes = {node.name: node for node in nodes_of(project, draft)}
        inputs = draft.inputs if draft.is_versioned else None
        self.rows, self._tracks, self._lanes = drawing(
            list(self.nodes.values()), expanded, inputs, draft.data.get("result")
        )
        self._project = project
        self._name_width = max((len(row.prefix + row.name) for row in self.rows if row.detail), default=0)
        self._badges: dict[str, Badge | None] = {}
        self._positions: dict[Selection, int] = {}
        for index in range(len(self.rows)):
            self._positions.setdefault(self.selection(index), index)

    def selection(self, index: int) -> Selection:
        row = self.rows[index]
        if row.kind == "step" and not row.inside:
            return Selection(row.step)
        return Selection(row.step or next(iter(self.nodes), None), stream=self._stream(row))

    def find(self, selection: Selection, index: int) -> int:
        """The row of `selection`; `index` if that is one of several. A hidden stream is shown by its step."""
        selection = selection._replace(op=None)
        if index < len(self.rows) and self.selection(index) == selection:
            return index
        return self._positions.get(selection, self._positions.get(Selection(selection.step), 0))

    def lane_width(self, shown: range, width: int) -> int:
        """Where lanes would crowd the names out, they get only the room that the rows in view need."""
        if 2 * self._lanes - 1 <= width // 4:
            return self._lanes
        return max(self._tracks[index].lanes for index in shown)

    def line(self, index: int, width: int, lanes: int, preview: Preview | None, marked: Container[str]) -> Line:
        row = self.rows[index]
        picture = cells(self._tracks[index], lanes, max(width // 3, 2))
        own = row.kind == "step" and not row.inside
        left: Line = [(character, f"lane{lane % _LANE_COLOURS}") for character, lane in picture]
        left.append(("✓", "warn bold") if own and row.step in marked else (" ", ""))
        style = "bold" if own else "muted" if row.event else ""
        name: Line = [(row.prefix, "muted"), (row.name, style)]
        left += fit(name, max(width_of(name), min(self._name_width, width // 3)))
        badge = self._badge(row.step) if own and row.step else None
        right = joined([self._newer(badge), self._count(row, preview)])
        room = width - width_of(left) - max(width_of(right), _USUAL_COUNT) - 4
        notes = self._notes(row, badge, room)
        return spread([*left, GAP, *crop(notes, room)] if room > 3 else left, right, width)

    def about(self, index: int) -> Line:
        """In full, what a narrow row cuts short."""
        row = self.rows[index]
        node = self.nodes.get(row.step or "")
        reads = ", ".join(node.reads) if node and row.kind == "step" and not row.inside else ""
        position = f"{index + 1}/{len(self.rows)}"
        said = "read-only" if row.inside else f"reads {reads}" if reads else row.stream
        return [(f"{said} · {position}", "muted")]

    def _stream(self, row: DrawingRow) -> str:
        hidden = row.kind == "source" and row.stream.lower() in map(str.lower, self.nodes)
        return f"sources/{row.stream}" if hidden else row.stream

    def _badge(self, step: str) -> Badge | None:
        if step not in self._badges:
            self._badges[step] = badge_of(self._project, self.nodes[step].step)
        return self._badges[step]

    def _notes(self, row: DrawingRow, badge: Badge | None, room: int) -> Line:
        reads: Line = [(f"◂ {row.reads}", "muted")] if row.reads else []
        if badge is None or row.detail.startswith("★"):
            return joined([reads, [(row.detail, "muted")] if row.detail else []], GAP)
        if badge.state in ("edited", "clash"):
            return joined([[(badge.state, "warn")], reads, [(row.detail, "muted")]], GAP)
        version = f" v{badge.version}"  # it outlasts the title when room is short
        copied = self.nodes[row.step or ""].step.flowlet and len(badge.title) + len(version) + 5 <= room
        title = crop([(f"from {badge.title}" if copied else badge.title, "badge")], room - len(version))
        return joined([[*title, (version, "badge")], reads], GAP)

    def _newer(self, badge: Badge | None) -> Line:
        return [(f"↑v{badge.newest}", "warn")] if badge and badge.state == "outdated" else []

    def _count(self, row: DrawingRow, preview: Preview | None) -> Line:
        if preview is None:
            return []
        if row.kind == "step" and not row.inside and (error := preview.errors.get(row.stream)):
            first = next(step for step, other in preview.errors.items() if str(other) == str(error))
            return [("✗ error", "error")] if first == row.stream else [("stopped", "faint")]
        if not row.counted or (tally := preview.stream_counts.get(self._stream(row))) is None:
            return []
        if not tally.exact:
            return [("sample", "warn")]
        rejected = tally.rows and row.stream.endswith(".rejects")
        return [(f"{tally.rows:,}", "warn" if rejected else "muted" if row.event else "number")]
