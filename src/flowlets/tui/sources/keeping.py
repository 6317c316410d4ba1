"""Keeping the ops that were tried on a source or a bare file: as a flowlet or a pipeline, and in a project."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Draft, Kind, changed
from flowlets.authoring.drafts.from_source import as_flowlet, as_pipeline, columns_named
from flowlets.authoring.drafts.saving import save_draft
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.fields import Field, Suggestion, Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.paths import as_path, file_path
from flowlets.tui.library.making import free_ref, name_field
from flowlets.tui.ops import completion, spelling
from flowlets.tui.saving.flow import Then, saved
from flowlets.tui.undo import UndoStack

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


def ask_how_to_keep(ui: Workbench, then: Then) -> None:
    answers = [
        Answer("f", "a flowlet, to use on any rows", lambda: _open_form(ui, "flowlet", then)),
        Answer("p", f"a pipeline that reads {ui.draft.name}", lambda: _open_form(ui, "pipeline", then)),
    ]
    ui.show(Question("Keep these ops as", [], answers))


def open_keep_form(ui: Workbench, then: Callable[[Workbench], object]) -> None:
    """Leaves the stand-in project of a bare file for a real one."""
    scratch = ui.scratch
    assert scratch

    def folder(form: Form) -> Path:
        return as_path(form["folder"])

    def change(form: Form) -> None:
        exists = os.path.isfile(folder(form) / SETTINGS_FILE)
        field.help = (
            "The file is added to the project there."
            if exists
            else f"A new project: this writes {SETTINGS_FILE} and a few folders there."
        )

    def done(project: Project) -> None:
        moved = ui.app.move_to(project)
        moved.say(f"The project is in {project.root}.", "good")
        then(moved)

    def accept(form: Form) -> None:
        root = folder(form)
        form.run("making the project", lambda job: scratch.keep_in(root, job), done)

    field = Text("folder", text=str(scratch.home), required=True, complete=file_path(lambda _: False))
    ui.show(Form("Saving needs a project", [field], accept, change=change, verb="go on"))


def _open_form(ui: Workbench, kind: Kind, then: Then) -> None:
    source, old = ui.draft, ui.state.timeline
    assert old
    fields: list[Field] = [name_field(kind), Text("description", None, "One line for the library.")]
    if kind == "flowlet" and (named := columns_named(source)):
        help = "Columns or values that become params, so that it fits other tables. Each is its own default."
        complete = completion.listing(lambda: map(Suggestion, named))
        fields.append(
            Text("params", None, help, text=spelling.spell_keys(named), parse=spelling.read_names, complete=complete)
        )

    def accept(form: Form) -> None:
        name = form["name"].strip()
        ref = free_ref(ui, kind, name)
        words = changed({}, {"description": form["description"]})
        columns = form.values().get("params", [])
        new = (
            as_flowlet(source, ref, {"name": name, **words}, columns)
            if kind == "flowlet"
            else as_pipeline(source, ref, words)
        )

        def done(on_disk: Draft) -> None:
            ui.state.timelines.pop(source.ref, None)
            saved(ui, UndoStack.starting(new), on_disk)
            ui.focus_on("ops")
            if then:
                then(ui)

        form.run("saving", lambda job: save_draft(ui.project, job, new, "first version"), done)

    ui.show(Form(f"Save as a {kind}", fields, accept, verb="save"))
