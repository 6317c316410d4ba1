"""Takes rows out of the preview: into a file, or onto the clipboard."""

from __future__ import annotations

import csv
import io
import os
from functools import partial
from pathlib import Path

from flowlets.authoring.drafts.draft import Draft
from flowlets.connectors.files import require_writable
from flowlets.connectors.writers.hazards import UnsafeCell, guarded
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.names import to_identifier
from flowlets.preview.explore import viewed
from flowlets.preview.export import export
from flowlets.tui.feed import Feed
from flowlets.tui.kit.dialogs import confirm
from flowlets.tui.kit.fields import Text, as_path, file_path
from flowlets.tui.kit.form import Form
from flowlets.tui.preview.pane import screen_of, sheet_of
from flowlets.tui.preview.sheet import Sheet
from flowlets.tui.workbench import Workbench


def export_form(ui: Workbench) -> Form:
    feed, selection, screen = ui.part(Feed), ui.state.selection, screen_of(ui)
    draft = ui.state.draft or Draft("pipeline", "query", {"steps": []})
    shown, view = sheet_of(ui).rows, sheet_of(ui).view

    def write(path: Path, job: Job) -> str:
        with feed.previewer.looking(job, draft, shown) as (subject, reader):
            if screen and shown:
                rows, basis = shown.spot.rows, shown.basis
            else:  # a sample may be on the screen, and the file gets all rows
                rows = viewed(ui.project, subject.spot(reader, selection).rows, view).rows
                basis = subject.basis(rows)
            count = export(ui.project, reader, rows, path)
        wrote = f"Wrote {counted(count, 'row' if basis == 'exact' else f'{basis} row')} to {path}"
        return "; ".join([wrote, *(str(message) for message in job.messages if isinstance(message, UnsafeCell))])

    def accept(form: Form) -> None:
        path = as_path(form["file"])
        if os.path.isdir(path):
            raise FlowletsError("that is a folder", "add a file's name", Location(keys=("file",)))
        require_writable(ui.project, path)  # before it asks whether to replace the file
        if not os.path.lexists(path):
            form.run("exporting", lambda job: write(path, job), said)
            return
        replace = partial(ui.run, partial(write, path), said, label="exporting")
        ui.show(confirm("Export", f"{path} exists.", "replace it", replace))

    def said(message: str) -> None:
        ui.say(message, "good")

    name = (selection.stream or selection.step if draft.has_steps else None) or f"{draft.name}_rows"
    about = "Its extension gives the format: csv, tsv, json, ndjson, parquet or xlsx."
    text = f"{screen.scope if screen else to_identifier(name)}.csv"
    field = Text("file", None, about, text=text, proposed=True, required=True, complete=file_path())
    return Form(
        "Export the rows of the view" if sheet_of(ui).reshapes else "Export all rows", [field], accept, verb="export"
    )


def copy_in_view(sheet: Sheet) -> None:
    """Copy every column of the rows on the screen, for a spreadsheet."""
    rows, shown = sheet.rows, sheet.grid.visible
    assert rows

    def copy(cells: list[list[str | None]]) -> None:
        text = io.StringIO()
        exact: list[list[str | None]] = [[name for name, _ in rows.columns], *cells]
        safe = [[cell and guarded(cell) for cell in row] for row in exact]
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(safe)
        sheet.ui.copy(text.getvalue())
        if safe != exact:
            sheet.ui.say("Copied, with an apostrophe before each cell that a spreadsheet would run.", "warn")

    sheet.feed.ask(rows, lambda reader: [rows.row(reader, index) for index in shown], copy, "copying", "row")
