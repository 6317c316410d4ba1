"""Shows the rows that differ between two states of a definition: its own, and those of each pipeline downstream."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from flowlets.authoring.drafts.as_text import text_of
from flowlets.authoring.drafts.draft import Draft
from flowlets.authoring.save import next_version
from flowlets.authoring.upgrade.versions import diff_rows
from flowlets.build.impact.comparison import Impact, compare
from flowlets.build.impact.report import (
    Block,
    Changes,
    Heading,
    Remark,
    RowsBlock,
    impact_blocks,
    impact_summary,
    tally,
)
from flowlets.model.errors import NOWHERE
from flowlets.model.job import Job
from flowlets.project.project import Project
from flowlets.project.versions import parse_definition
from flowlets.tui.kit.browser import Browser, table_lines
from flowlets.tui.kit.highlight import diff_lines
from flowlets.tui.kit.lines import Line, empty_state, error_lines, fit, joined, wrap
from flowlets.tui.workbench import Workbench

MOST_ROWS = 100
VERDICTS = {
    "same": ("= same", "good"),
    "changes": ("≠ changes", "warn"),
    "breaks": ("✗ breaks", "error"),
    "new": ("+ new", "added"),
    "removed": ("- removed", "removed"),
    "edited": ("✎ edited", "muted"),
    "unknown": ("? unknown", "muted"),
}


def show_differences(ui: Workbench, title: str, work: Callable[[Job], Sequence[Impact]]) -> None:
    ui.run(work, lambda impacts: ui.show(Differences(title, impacts)), label="comparing the rows", hold=True)


def impact_of_edits(project: Project, job: Job, draft: Draft) -> list[Impact]:
    """Compare a draft with what is saved. A flowlet's users are put on its saved version, then on the next."""
    if draft.kind == "pipeline":
        edited = project.with_files({project.catalog.file_of("pipeline", draft.name): text_of(project, draft)})
        return list(compare(project, edited, job, params=draft.trial.args, most_rows=MOST_ROWS))
    definition = parse_definition(draft.data, NOWHERE, "fragment" if draft.kind == "fragment" else "flowlet")
    number, files = next_version(project, definition, "unsaved edits")
    old, new = f"{draft.name}@{draft.version}", f"{definition.id}@{number}"
    return diff_rows(project.with_files(files), job, old, new, most_rows=MOST_ROWS)


def impact_line(impact: Impact, name_width: int) -> Line:
    verdict = fit([VERDICTS[impact.verdict]], 10)
    return joined([fit([(impact.name, "bold")], name_width + 1), verdict, [(impact_summary(impact), "muted")]])


def block_lines(blocks: Iterable[Block], width: int) -> list[Line]:
    lines: list[Line] = []
    for block in blocks:
        match block:
            case Heading(text):
                lines += [[]] * bool(lines) + wrap(text, width, "title")
            case Remark(text):
                lines += wrap(text, width)
            case Changes(changes):
                lines += diff_lines(changes, width)
            case RowsBlock(sign, columns, rows):
                lines += table_lines(columns, rows, sign)
            case _:
                lines += error_lines(block, width)
    return lines


class Differences(Browser):
    scope = "differences"

    def __init__(self, title: str, impacts: Sequence[Impact]) -> None:
        super().__init__()
        self._title, self._impacts = title, impacts

    def title(self) -> Line:
        return [(self._title, "title")]

    def status(self) -> Line:
        return [(tally(self._impacts), "muted")] if self._impacts else []

    def count(self) -> int:
        return len(self._impacts)

    def edition(self) -> object:
        return None

    def empty(self, width: int, height: int) -> list[Line]:
        return empty_state(width, height, "No pipeline's rows change.")

    def row(self, index: int, width: int) -> Line:
        return impact_line(self._impacts[index], min(max(len(impact.name) for impact in self._impacts), width // 3))

    def details(self, width: int) -> list[Line]:
        impact = self._impacts[self.cursor.index]
        return block_lines(impact_blocks(impact), width) or wrap(impact_summary(impact), width, "muted")
