"""Shows where a column comes from or goes, with each op on the way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flowlets.authoring.drafts.as_text import text_of
from flowlets.authoring.drafts.draft import Ref, Selection
from flowlets.authoring.steps import nodes_of
from flowlets.build.column_maps import Hop
from flowlets.build.lineage import Link, lineage
from flowlets.model.job import Job
from flowlets.plan.op_tables import gist
from flowlets.project.project import Project
from flowlets.tui.kit.highlight import coloured
from flowlets.tui.kit.lines import Line, plain
from flowlets.tui.kit.views import Cursor, Dialog, marked
from flowlets.tui.preview.pane import PreviewPane
from flowlets.tui.workbench import Workbench

_HEADINGS = {
    (False, "value"): "Its values come from",
    (False, "rows"): "These decide which rows there are",
    (True, "value"): "Its values reach",
    (True, "rows"): "It decides which rows there are in",
}


class LineageRow(NamedTuple):
    line: Line
    ref: Ref | None = None  # where Enter goes; a heading has none
    selection: Selection | None = None
    column: str | None = None


def show_lineage(ui: Workbench, *, down: bool) -> None:
    draft, (step, op, stream), column = ui.draft, ui.state.selection, ui.part(PreviewPane).tab.column()
    assert column
    if draft.kind == "source" or down:
        step = op = stream = None
    elif "write" in (ui.state.step or {}) and not stream:  # it shows the rows that it reads
        stream = next(node.inputs[""] for node in nodes_of(ui.project, draft) if node.name == step)
    owner = f"{draft.kind}s/{draft.name}"
    if stream and not draft.step(stream.partition(".")[0]):  # a source or another pipeline
        owner, step, op, stream = stream, None, None, None

    def work(job: Job) -> list[LineageRow]:
        project = ui.project
        if draft.kind == "pipeline" and (draft.unsaved or draft.read_only):
            project = project.with_files({project.catalog.file_of("pipeline", draft.name): text_of(project, draft)})
        reference = f"{owner}.{column.name}"
        links = lineage(project, job, reference, down=down, step=stream or step, op=None if stream else op)
        return list(_rows(project, links, down))

    def show(rows: list[LineageRow]) -> None:
        if not rows:
            ui.say(
                f"{column.name} reaches no other pipeline." if down else f"{column.name} comes from no source column."
            )
            return
        if isinstance(ui.active, LineageDialog):
            ui.active.close()
        ui.show(LineageDialog(f"{draft.name}.{column.name}", rows))

    ui.run(work, show, label="following the column", hold=True)


def _rows(project: Project, links: Sequence[Link], down: bool) -> Iterator[LineageRow]:
    for role in ("value", "rows"):
        own = [link for link in links if link.role == role]
        if own:
            yield LineageRow([(_HEADINGS[down, role], "accent bold")])
        for link in own:
            name = [(f" {link.name}", ""), (f".{link.column}" if link.column else "", "bold")]
            yield LineageRow(name, Ref("pipeline" if down else "source", link.name), None, link.column)
            for number, hop in enumerate(link.hops, 1):
                branch = (f"  {'╰' if number == len(link.hops) else '├'} ", "border")
                line = [branch, (f"{hop.pipeline} › {hop.step}  ", "muted"), *_what(project, hop)]
                selection = Selection(hop.step.partition(".")[0], hop.op) if hop.step else None
                yield LineageRow(line, Ref("pipeline", hop.pipeline), selection, hop.column)


def _what(project: Project, hop: Hop) -> Line:
    step = next((step for step in project.catalog.pipeline(hop.pipeline).value.steps if step.name == hop.step), None)
    if step and step.ops and hop.op is not None and hop.op < len(step.ops):
        op = step.ops[hop.op]
        return [(f"{hop.op + 1} ", "faint"), (f"{op.get('op')} ", "keyword"), *coloured(gist(op)[:300])]
    kind = "" if step is None else "sql" if step.sql is not None else "route" if step.route else "fragment"
    return [(kind, "keyword"), (f" → {hop.column}" if hop.column else "", "")]


class LineageDialog(Dialog):
    scope = "lineage"
    wanted_width = 110
    ui: Workbench

    def __init__(self, name: str, rows: list[LineageRow]) -> None:
        self._name, self._rows = name, rows
        self._stops = [index for index, row in enumerate(rows) if row.ref]
        self._cursor = Cursor(self._stops[0])

    def go(self) -> None:
        ui, (_, ref, selection, column) = self.ui, self._rows[self._cursor.index]
        assert ref
        self.close()
        if ref != ui.draft.ref:
            ui.open(ref, jump=True)
        ui.select(selection or Selection())
        ui.focus_on("ops" if selection else "preview")
        ui.part(PreviewPane).rows.wanted_column = column

    def move(self, rows: int) -> None:
        at = self._stops.index(self._cursor.index) + rows
        self._cursor.index = self._stops[max(0, min(at, len(self._stops) - 1))]

    def click(self, x: int, y: int) -> None:
        if self._cursor.top + y in self._stops:
            self._cursor.index = self._cursor.top + y
            self.go()

    def copy(self) -> str | None:
        return "\n".join(plain(row.line) for row in self._rows)

    def title(self) -> Line:
        return [(f"Lineage of {self._name}", "title")]

    def footnote(self) -> Line:
        return Cursor(self._stops.index(self._cursor.index)).position(len(self._stops))

    def wanted_height(self, width: int) -> int:
        return len(self._rows)

    def draw(self, width: int, height: int) -> list[Line]:
        if self._cursor.index == self._stops[0]:
            self._cursor.top = 0
        shown = self._cursor.window(len(self._rows), height)
        return [marked(self._rows[index].line, width, index == self._cursor.index, True) for index in shown]
