"""Why an action of the Preview pane cannot run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.tui.preview.pane import PreviewPane

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


def some_rows(ui: Workbench) -> str | None:
    return None if ui.pane(PreviewPane).feed.rows else "no rows are shown"


def a_column(ui: Workbench) -> str | None:
    return some_rows(ui) or (None if ui.pane(PreviewPane).tab.column() else "put the cursor on a column")


def a_cell(ui: Workbench) -> str | None:
    pane = ui.pane(PreviewPane)
    return None if pane.tab is pane.rows and pane.rows.has_cell() else "put the cursor on a cell of the rows"


def the_selected_rows(ui: Workbench) -> str | None:
    feed = ui.pane(PreviewPane).feed
    return "mend the error first" if feed.error else "the rows are on their way" if feed.pending else some_rows(ui)
