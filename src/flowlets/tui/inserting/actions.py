"""Starts an insert from either end: the pipeline's, or the flowlet's."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import Draft, Ref, use_in
from flowlets.tui.actions import Actions, editable, kind_is, on_disk
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.workbench import Workbench

action = Actions()


def _takes_steps(ui: Workbench) -> str | None:
    browsing = ui.focus in ("library", "versions")
    kinds = ("pipeline", "source") if browsing else ("pipeline", "source", "fragment")
    return editable(ui) or (None if ui.draft.kind in kinds else "open a pipeline or a source")


def _made_from_a_version(ui: Workbench) -> str | None:
    return editable(ui) or (None if use_in(ui.state.step) else "the step is not from a flowlet or fragment")


def _insert_command(ui: Workbench) -> list[str] | None:
    from flowlets.tui.ops.arguments import argument_options

    step = ui.state.step or {}
    use = use_in(step)
    words = ["insert", f"{use['name']}@{use['version']}", ui.draft.name, "--step", step["name"], "--replace"]
    return [*words, *argument_options(use.get("args", {}))] if ui.draft.kind == "pipeline" else None


@action("insert.here", "Insert a flowlet or fragment here", keys="i", hint="insert", needs=[_takes_steps])
def insert_here(ui: Workbench) -> None:
    from flowlets.authoring.drafts.from_source import as_pipeline
    from flowlets.authoring.steps import offered
    from flowlets.tui.inserting.dialog import open_insert

    draft = ui.draft
    usable = offered(ui.project, draft, ui.state.entries.values())
    usable.sort(key=lambda entry: (entry.is_starter, "/" in entry.name))  # one's own come first
    items = [
        Item(entry.title, entry.name, entry.description, f"{'fragment ' * (entry.kind == 'fragment')}v{entry.version}")
        for entry in usable
    ]
    into = as_pipeline(draft, Ref("pipeline", ""), {}) if draft.kind == "source" else None
    empty = "Nothing matches." if items else f"There are no flowlets yet. {ui.key_for('library.new')} makes one."
    ui.show(Picker("Insert", items, lambda id: open_insert(ui, id, into=into), empty=empty, width=100))


@action(
    "insert.this",
    "Insert this version into a pipeline",
    keys="i",
    hint="insert",
    needs=[kind_is("flowlet", "fragment"), on_disk],
    shell=lambda ui: ["insert", f"{ui.draft.name}@{ui.draft.version}", "PIPELINE", "--step", "STEP"],
)
def insert_this(ui: Workbench) -> None:
    from flowlets.tui.inserting.dialog import open_insert
    from flowlets.tui.saving.flow import after_saving

    def into(ref: Ref | None) -> None:
        id, version = ui.draft.name, ui.draft.version
        if ref:
            ui.open(ref, jump=True)
            if why_not := editable(ui):
                return ui.say(f"{ref.name}: {why_not}", "warn")
        return open_insert(ui, id, version, into=None if ref else Draft("pipeline", "", {"steps": []}))

    refs = dict.fromkeys(ref for ref in (*ui.state.timelines, *ui.state.entries) if ref.kind == "pipeline")
    items = [Item(ref.name, ref, ui.state.entries[ref].description if ref in ui.state.entries else "") for ref in refs]
    after_saving(
        ui, lambda: ui.show(Picker(f"Insert {ui.draft.title} into", [Item("a new pipeline", None), *items], into))
    )


@action(
    "ops.reinsert",
    "Change the step's version or arguments",
    keys="v",
    panes="ops",
    hint="version",
    needs=[_made_from_a_version],
    shell=_insert_command,
)
def reinsert(ui: Workbench) -> None:
    from flowlets.tui.inserting.dialog import open_reinsert

    open_reinsert(ui, ui.state.step or {})
