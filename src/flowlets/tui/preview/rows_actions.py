"""Asks where rows went, and takes them out."""

from __future__ import annotations

from flowlets.tui.actions import Actions, a_draft
from flowlets.tui.preview.pane import SHEETS, a_cell, sheet_of, the_selected_rows
from flowlets.tui.workbench import Workbench

action = Actions()


def _run_command(ui: Workbench) -> list[str] | None:
    if ui.dialogs or sheet_of(ui).reshapes:
        return None
    draft, (step, op, stream) = ui.draft, ui.state.selection
    if draft.kind != "pipeline" or draft.unsaved or op is not None or not step:
        return None
    return ["run", f"{draft.name}@{draft.version}" if draft.read_only else draft.name, "--step", stream or step]


@action("preview.trace", "Where did this row go?", keys="w", panes="preview ops graph", needs=[a_draft])
def trace_rows(ui: Workbench) -> None:
    from flowlets.tui.preview.tracing import trace_form

    ui.show(trace_form(ui))


@action(
    "preview.export",
    "Export the rows to a file",
    keys="x",
    panes=SHEETS,
    hint="export",
    words="save write download csv parquet excel xlsx json",
    needs=[the_selected_rows],
    shell=_run_command,
)
def export_rows(ui: Workbench) -> None:
    from flowlets.tui.preview.exporting import export_form

    ui.show(export_form(ui))


@action("preview.copy_rows", "Copy the rows in view, with tabs between cells", panes=SHEETS, needs=[a_cell])
def copy_rows(ui: Workbench) -> None:
    from flowlets.tui.preview.exporting import copy_in_view

    copy_in_view(sheet_of(ui))
