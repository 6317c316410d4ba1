"""Asks "Where did this row go?", and shows the answer."""

from __future__ import annotations

from flowlets.model.errors import Location, error_context
from flowlets.model.job import Job
from flowlets.model.tables import Column
from flowlets.preview.conditions import conditions_for
from flowlets.preview.trace import Finding, trace
from flowlets.tui.kit.fields import Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import GAP, Line, fit, indented, plain, spread, wrap
from flowlets.tui.kit.views import Cursor, Dialog
from flowlets.tui.ops.completion import expression
from flowlets.tui.preview.pane import PreviewPane
from flowlets.tui.workbench import Workbench


def trace_form(ui: Workbench) -> Form:
    pane, draft = ui.part(PreviewPane), ui.draft
    on_a_cell = ui.focus == "preview" and pane.tab is pane.rows and pane.rows.has_cell()
    column = pane.rows.column() if on_a_cell else None
    proposal = conditions_for(column, pane.rows.value())[0][1] if column else pane.traced

    def columns() -> list[Column]:
        results = ui.state.results_for(draft)
        every = [*results.columns.values(), *results.stream_columns.values()]
        return list({column.name: column for some in every for column in some}.values())

    def accept(form: Form) -> None:
        condition = pane.traced = form["condition"]

        def work(job: Job) -> list[Finding]:
            with (
                pane.feed.previewer.looking(job, draft) as (subject, reader),
                error_context(Location(keys=("condition",))),
            ):
                return trace(subject, reader, condition)

        form.run("following the rows", work, lambda findings: ui.show(Trail(condition, findings, draft.has_steps)))

    about = "The rows for which this is true are followed through every op and step."
    complete = expression(columns, [])
    field = Text("condition", "rows with", about, text=proposal, proposed=True, required=True, complete=complete)
    return Form("Where did this row go?", [field], accept, verb="follow")


class Trail(Dialog):
    ui: Workbench
    scope = "trail"
    wanted_width = 110

    def __init__(self, condition: str, findings: list[Finding], with_steps: bool) -> None:
        self._condition, self._findings, self._with_steps = condition, findings, with_steps
        self._events = [finding for finding in findings if finding.lost or finding.gained]
        self._cursor = Cursor(findings.index(self._events[0]) if self._events else 0)

    def title(self) -> Line:
        return [("Rows with ", "title"), (self._condition, "")]

    def hints(self) -> list[tuple[str, str]]:
        return [("enter", "go there"), ("j/k", "move"), ("esc", "close")]

    def press(self, key: str) -> bool:
        if key == "enter":
            point = self._findings[self._cursor.index].point
            self.ui.select(point.selection)
            self.ui.focus_on("graph" if point.selection.op is None or point.selection.stream else "ops")
        if key in ("enter", "q"):
            self.close()
        return key in ("enter", "q")

    def move(self, rows: int) -> None:
        self._cursor.move(rows, len(self._findings))

    def copy(self) -> str | None:
        return "\n".join(plain(self._row(index, self.wanted_width)).rstrip() for index in range(len(self._findings)))

    def footnote(self) -> Line:
        return self._cursor.position(len(self._findings))

    def wanted_height(self, width: int) -> int:
        return len(self._verdict(width)) + len(self._findings)

    def draw(self, width: int, height: int) -> list[Line]:
        verdict = self._verdict(width)
        room = height - len(verdict)
        return verdict + self._cursor.draw(len(self._findings), lambda at: self._row(at, width - 2), width, room, True)

    def _verdict(self, width: int) -> list[Line]:
        if not any(finding.rows for finding in self._findings):
            text = "No row matches, at any point."
        elif not self._events:
            text = "None was dropped or multiplied."
        else:
            first, more = self._events[0], len(self._events) - 1
            text = f"At {self._where(first)}: {first.note}." + (f" {more} more below." if more else "")
        return [*indented(wrap(text, width - 2, "bold")[:2]), []]

    def _where(self, finding: Finding) -> str:
        stream, what = finding.point.stream, finding.point.what
        op = f"op {what.split()[0]} ({what.split()[1]})" if what[:1].isdigit() else ""
        return ", ".join(filter(None, [stream * self._with_steps, op])) or stream

    def _row(self, index: int, width: int) -> Line:
        finding = self._findings[index]
        point = finding.point
        again = index and self._findings[index - 1].point.stream == point.stream
        name = "" if again or (point.what and not self._with_steps) else point.stream
        name_width = min(max(len(finding.point.stream) for finding in self._findings), width // 4)
        count_width = max(len(f"{finding.rows or 0:,}") for finding in self._findings)
        count = [("?" if finding.rows is None else f"{finding.rows:,}", "number" if finding.rows else "faint")]
        left = [*fit(count, count_width, right=True), GAP, *fit([(name, "bold")], name_width), (" ", "")]
        style = "removed" if finding.lost else "warn" if finding.gained else "muted"
        note = fit([(finding.note, style)], min(len(finding.note), width // 2))
        return spread([*left, (point.what, "" if finding.rows or finding.note else "faint")], note, width)
