"""Makes new definitions, and copies of old ones. Each begins as an unsaved draft."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import FLOWLET_INPUT, Draft, Kind, Ref, Table, Trial, changed
from flowlets.authoring.drafts.saving import rename_pipeline
from flowlets.model.errors import FlowletsError
from flowlets.tui.kit.fields import Choice, Field, Text
from flowlets.tui.kit.form import Form
from flowlets.tui.ops.trial_form import MADE_UP, source_choice
from flowlets.tui.saving.flow import free_ref, name_field
from flowlets.tui.state import UndoStack
from flowlets.tui.workbench import Workbench


def nearest_source(ui: Workbench) -> str | None:
    """The one that is open, or that the open draft reads; else the first."""
    sources = [ref.name for ref in ui.state.entries if ref.kind == "source"]
    draft = ui.state.draft
    near = [*draft.trial.inputs.values(), *(step.get("from") for step in draft.steps)] if draft else []
    return next((name for name in (*near, *sources) if name in sources), None)


def open_new_form(ui: Workbench, kind: Kind) -> None:
    source = source_choice(ui, "source", "reads" if kind == "pipeline" else "try it on", nearest_source(ui))
    if kind == "pipeline":
        del source.choices[MADE_UP]
        source.help = "The source that its first step reads."
        if not source.choices:
            raise FlowletsError(
                "a pipeline needs a source to read", f"add a file: {ui.key_for('library.add')} in Library"
            )
    fields: list[Field] = [name_field(kind), source, Text("description", None, "One line for the library.")]

    def accept(form: Form) -> None:
        name, words = form["name"].strip(), changed({}, {"description": form["description"]})
        ref = free_ref(ui, kind, name)
        inputs = {FLOWLET_INPUT: form["source"]} if form["source"] and kind != "pipeline" else {}
        begin(ui, Draft(*ref, _starting(kind, name, words, source), trial=Trial(inputs)))

    ui.show(Form(f"New {kind}", fields, accept, verb="make it"))


def open_duplicate_form(ui: Workbench) -> None:
    draft = ui.draft

    def accept(form: Form) -> None:
        name = form["name"].strip()
        # An endpoint or a target has one owner, so the copy is a draft.
        data = changed(draft.data, {"name": name} if draft.is_versioned else {"publish": None, "to": None})
        begin(ui, Draft(*free_ref(ui, draft.kind, name), data, trial=draft.trial))

    name = name_field(draft.kind, f"{draft.title} copy" if draft.is_versioned else f"{draft.name}_copy")
    ui.show(Form(f"Duplicate {draft.title}", [name], accept, verb="make it"))


def open_rename_form(ui: Workbench) -> None:
    old = ui.draft.ref

    def done(new: Ref) -> None:
        ui.open(new, select=ui.state.selection)
        ui.state.timelines.pop(old, None)
        ui.changed(f"Renamed {old.name} to {new.name}.")

    def accept(form: Form) -> None:
        new = free_ref(ui, "pipeline", form["name"].strip())
        form.run("renaming", lambda _: rename_pipeline(ui.project, old.name, new.name), lambda _: done(new))

    ui.show(Form(f"Rename {old.name}", [name_field("pipeline", old.name)], accept, verb="rename"))


def begin(ui: Workbench, draft: Draft) -> None:
    ui.enter(UndoStack.starting(draft))
    ui.focus_on("graph" if draft.kind == "fragment" else "ops")


def _starting(kind: Kind, name: str, words: Table, source: Choice) -> Table:
    if kind == "pipeline":
        return {**words, "steps": [{"name": f"{source.value()}_ops", "from": source.value(), "ops": []}]}
    if kind == "fragment":
        return {"name": name, **words, "inputs": [FLOWLET_INPUT], "steps": []}
    return {"name": name, **words, "ops": []}
