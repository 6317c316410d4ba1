"""Draws pane 4: the steps in lanes, with a cursor on a step or a stream."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Draft, Ref
from flowlets.model.errors import FlowletsError
from flowlets.tui.feed import Feed
from flowlets.tui.kit.lines import Line, empty_state, error_lines, indented
from flowlets.tui.kit.views import Cursor
from flowlets.tui.workbench import Pane, Workbench

if TYPE_CHECKING:
    from flowlets.plan.drawing.rows import DrawingRow
    from flowlets.tui.graph.picture import Picture


class GraphPane(Pane):
    scope = "graph"
    name = "Graph"

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.cursor = Cursor()
        self._expanded: dict[Ref, set[str]] = {}
        self._marked: dict[Ref, set[str]] = {}
        self._picture: Picture | None = None
        self._error: FlowletsError | None = None
        self._drawn: tuple[Draft, int, set[str]] | None = None

    @property
    def expanded(self) -> set[str]:
        """The fragment steps that are open."""
        return self._expanded.setdefault(self.ui.draft.ref, set())

    def marked(self) -> list[str]:
        """The steps that someone marked, in the file's order."""
        draft = self.ui.state.draft
        marks = self._marked.get(draft.ref, ()) if draft else ()
        return [step["name"] for step in draft.steps if step["name"] in marks] if draft and marks else []

    def toggle_mark(self, step: str) -> None:
        self._marked.setdefault(self.ui.draft.ref, set()).symmetric_difference_update([step])

    def unmark(self) -> None:
        self._marked.pop(self.ui.draft.ref, None)

    def picture(self) -> Picture | None:
        draft, generation = self.ui.state.draft, self.ui.state.generation
        if draft is None or not self.ui.ready:
            return None
        if not (self._drawn and self._drawn[0] is draft and self._drawn[1:] == (generation, self.expanded)):
            from flowlets.tui.graph.picture import Picture

            self._drawn = draft, generation, set(self.expanded)
            try:
                self._picture, self._error = Picture(self.ui.project, draft, self.expanded), draft.broken
            except FlowletsError as error:
                self._picture, self._error = None, error
        if self._picture:
            self.cursor.index = self._picture.find(self.ui.state.selection, self.cursor.index)
        return self._picture

    def row(self) -> DrawingRow | None:
        picture = self.picture()
        return picture.rows[self.cursor.index] if picture and picture.rows else None

    def move(self, rows: int) -> None:
        if (picture := self.picture()) and picture.rows:
            self.cursor.move(rows, len(picture.rows))
            self.ui.select(picture.selection(self.cursor.index))

    def click(self, x: int, y: int) -> None:
        self.move(self.cursor.top + y - self.cursor.index)

    def copy(self) -> str | None:
        return row.stream if (row := self.row()) else None

    def wanted_height(self) -> int:
        in_view = self.ui.upper == self.scope or self.ui.side_by_side
        return len(picture.rows) if in_view and (picture := self.picture()) else 0

    def status(self) -> Line:
        return [(f"{len(marked)} marked", "warn")] if (marked := self.marked()) else []

    def footnote(self) -> Line:
        picture = self.picture()
        return picture.about(self.cursor.index) if picture and picture.rows else []

    def draw(self, width: int, height: int) -> list[Line]:
        picture = self.picture()
        if self._error and self.ui.state.draft:
            return indented(error_lines(self._error, width - 2))
        if picture is None:
            return []
        if not picture.rows:
            return empty_state(width, height, "No steps yet.", (self.ui.key_for("graph.add"), "add one"))
        preview, marked = self.ui.part(Feed).current(), set(self.marked())
        lanes = picture.lane_width(self.cursor.window(len(picture.rows), height), width)

        def line(index: int) -> Line:
            return picture.line(index, width - 2, lanes, preview, marked)

        return self.cursor.draw(len(picture.rows), line, width, height, self.focused)
