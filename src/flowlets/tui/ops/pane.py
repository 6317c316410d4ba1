"""Draws pane 3. Its cursor is the selection, so the preview shows the rows at whatever op it is on."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import Selection
from flowlets.model.display import counted
from flowlets.project.documents import inline, section
from flowlets.tui.kit.lines import Line, empty_state, error_lines, indented
from flowlets.tui.kit.views import Cursor, marked
from flowlets.tui.ops.outline import OutlineRow, outline
from flowlets.tui.workbench import Pane, Workbench


class OpsPane(Pane):
    scope, name = "ops", "Ops"

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.rows: list[OutlineRow] = []
        self._cursor = Cursor()
        self._places: dict[Selection, int] = {}
        self._outlined: tuple[object, ...] = ()
        self._above: tuple[object, Selection, int] | None = None  # the cursor, while it is on the words or a param

    @property
    def current(self) -> OutlineRow | None:
        return self.rows[self._cursor.index] if self.rows else None

    def sync(self) -> None:
        state = self.ui.state
        draft, results = state.draft, state.results_for(state.draft)
        outlined = (
            draft and draft.data,
            results.error,
            [(at, count.note) for at, count in results.counts.items() if count.note],
        )
        if not self._outlined or outlined[0] is not self._outlined[0] or outlined[1:] != self._outlined[1:]:
            self._outlined = outlined
            self.rows = outline(draft, results) if draft and not draft.broken else []
            self._places = {at: index for index, row in enumerate(self.rows) if (at := row.selection)}
        self._cursor.index = min(self._place(), max(len(self.rows) - 1, 0))

    def move(self, rows: int) -> None:
        stops = [index for index, row in enumerate(self.rows) if row.takes_cursor]
        if stops:
            here = sum(index < self._cursor.index for index in stops)
            self.go_to(stops[max(0, min(here + rows, len(stops) - 1))])

    def go_to(self, index: int) -> None:
        state = self.ui.state
        if selection := self.rows[index].selection:
            self.ui.select(selection)
        self._above = None if selection else (state.timeline, state.selection, index)
        self._cursor.index = index

    def click(self, x: int, y: int) -> None:
        if (index := self._cursor.top + y) < len(self.rows) and self.rows[index].takes_cursor:
            self.go_to(index)

    def copy(self) -> str | None:
        match self.current:
            case OutlineRow("op", dict(step), index):
                return inline(step["ops"][index])
            case OutlineRow("param", _, index):
                return inline(self.ui.draft.params[index])
            case OutlineRow("step", dict(step)) if self.ui.draft.has_steps:
                return str(step.get("sql") or section("steps", step))
        return None

    def wanted_height(self) -> int:
        return len(self.rows)

    def footnote(self) -> Line:
        draft = self.ui.state.draft
        if draft and draft.kind == "source" and draft.unsaved:
            return [(self.ui.key_for("draft.save"), "key"), (" keeps these as a flowlet or pipeline", "muted")]
        row, counts = self.current, self.ui.state.results_for(draft).counts
        if row and row.step and row.kind == "op":
            before, after = (counts.get((row.step["name"], index)) for index in (row.position - 1, row.position))
            if before and after and before.exact and after.exact:
                return [(f"{counted(before.rows, 'row')} in → {after.rows:,} out", "muted")]
        if draft and (tests := draft.data.get("tests")):
            return [(f"{counted(len(tests), 'test')} ", "muted"), (self.ui.key_for("upgrades.tests"), "key")]
        return []

    def draw(self, width: int, height: int) -> list[Line]:
        ui, draft = self.ui, self.ui.state.draft
        if draft is None:
            hints = [
                (ui.key_for("library.add"), "add a file, in Library"),
                (ui.key_for("library.new"), "make something new"),
            ]
            return empty_state(width, height, "Nothing is open.", *hints) if ui.ready else []
        if draft.broken:
            hint = [(ui.key_for("draft.editor"), "key"), (" opens it in your editor", "muted")]
            return indented((*error_lines(draft.broken, width - 2)[: height - 1], hint))
        from flowlets.tui.ops.row_lines import row_line

        results, here = ui.state.results_for(draft), self._cursor.index
        self._keep_in_view(height)
        lines = [
            marked(row_line(ui, self.rows[index], results, width - 2), width, index == here, self.focused)
            for index in self._cursor.window(len(self.rows), height)
        ]
        if not draft.steps:
            hints = [(ui.key_for("ops.add"), "add an op"), (ui.key_for("insert.here"), "insert a flowlet")]
            lines += empty_state(width, height - len(lines), "No steps yet.", *hints)
        return lines

    def _keep_in_view(self, height: int) -> None:
        """What stands under the cursor's row belongs to it: an error, a note, the lines of SQL."""
        end = self._cursor.index + 1
        while end < min(len(self.rows), self._cursor.index + height) and not self.rows[end].takes_cursor:
            end += 1
        if end > self._cursor.index + 1:
            self._cursor.top = max(self._cursor.top, end - height)

    def _place(self) -> int:
        state = self.ui.state
        step, op, _ = state.selection
        if self._above and self._above[:2] == (state.timeline, state.selection):
            return min(self._above[2], len(self.ui.draft.params))
        self._above = None
        if op is None and state.step and "ops" in state.step:
            op = len(state.step["ops"]) - 1
        return self._places.get(Selection(step, op), self._places.get(Selection(step), 0))
