"""Adds, changes and opens the steps of the graph."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import Ref, Selection, use_in
from flowlets.model.errors import FlowletsError
from flowlets.project.lookup import resolve
from flowlets.project.version_store import require_version_store
from flowlets.tui.actions import Actions, a_draft, editable, kind_is
from flowlets.tui.graph.pane import GraphPane
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.workbench import Workbench

action = Actions()

has_steps = kind_is("pipeline", "fragment")


def a_step(ui: Workbench) -> str | None:
    if reason := has_steps(ui):
        return reason
    row = ui.part(GraphPane).row() if ui.focus == "graph" else None
    if row and row.inside:
        return f"a fragment is read-only here; {ui.key_for('graph.definition')} opens its definition"
    is_read = row and (row.kind == "source" or row.step is None)
    return "put the cursor on a step" if is_read or ui.state.step is None else None


def a_fragment(ui: Workbench) -> str | None:
    return a_draft(ui) or (None if "fragment" in (ui.state.step or {}) else "put the cursor on a fragment")


def _a_definition(ui: Workbench) -> str | None:
    row = None if a_draft(ui) else ui.part(GraphPane).row()
    found = row and ("${" not in row.stream if row.kind == "source" else row.step and use_in(ui.state.step))
    return None if found else "put the cursor on a fragment, a flowlet's step or a source"


def _some_fragment(ui: Workbench) -> str | None:
    return a_draft(ui) or (None if any("fragment" in step for step in ui.draft.steps) else "there is no fragment")


def _step(ui: Workbench) -> str:
    return ui.state.selection.step or ""


_CHANGES = [editable, a_step]


@action(
    "graph.add",
    "Add a step",
    keys="a",
    panes="graph",
    hint="add",
    needs=[editable, has_steps],
    words="new sql query route write",
)
def add(ui: Workbench) -> None:
    from flowlets.tui.graph.menus import offer_steps

    offer_steps(ui)


@action("graph.edit", "Edit the step", keys="e enter", panes="graph", hint="edit", needs=[a_step])
def edit(ui: Workbench) -> None:
    from flowlets.authoring.steps import nodes_of
    from flowlets.tui.graph.forms import route_form, write_form
    from flowlets.tui.inserting.dialog import open_reinsert

    node = next(node for node in nodes_of(ui.project, ui.draft) if node.name == _step(ui))
    if node.step.ops is not None:
        ui.select(Selection(node.name))
        ui.focus_on("ops")
    elif node.step.sql is not None:
        ui.do("pipes.edit_sql")
    elif reason := editable(ui):
        ui.say(f"Edit the step: {reason}", "warn")
    elif node.step.fragment:
        open_reinsert(ui, ui.state.step or {})
    else:
        ui.show((route_form if node.step.route else write_form)(ui, node.name, node.inputs.get("", "")))


@action("graph.fold", "Expand or collapse the fragment", keys="z", panes="graph", hint="expand", needs=[a_fragment])
def fold(ui: Workbench) -> None:
    ui.part(GraphPane).expanded.symmetric_difference_update([_step(ui)])
    ui.select(Selection(_step(ui)))


@action("graph.expand", "Expand the fragment", keys="l right", panes="graph", needs=[a_fragment])
def expand(ui: Workbench) -> None:
    ui.part(GraphPane).expanded.add(_step(ui))


@action("graph.collapse", "Collapse the fragment", keys="h left", panes="graph", needs=[a_fragment])
def collapse(ui: Workbench) -> None:
    ui.part(GraphPane).expanded.discard(_step(ui))
    ui.select(Selection(_step(ui)))


@action("graph.fold_all", "Expand or collapse all fragments", keys="Z", panes="graph", needs=[_some_fragment])
def fold_all(ui: Workbench) -> None:
    expanded = ui.part(GraphPane).expanded
    fragments = {step["name"] for step in ui.draft.steps if "fragment" in step}
    if fragments <= expanded:
        expanded.clear()
        ui.select(Selection(_step(ui)))
    else:
        expanded.update(fragments)


@action(
    "graph.definition", "Open its definition", keys="o enter", panes="graph", hint="definition", needs=[_a_definition]
)
def definition(ui: Workbench) -> None:
    row, use = ui.part(GraphPane).row(), use_in(ui.state.step)
    assert row
    if row.kind == "source":
        kind, name = resolve(ui.project, row.stream.removesuffix(".rejects"), ("source", "pipeline"))
        ui.open(Ref(kind, name), jump=True)
        return
    version_store = require_version_store(ui.project.catalog, use["name"])
    version = None if use["version"] == version_store.number(None) else str(use["version"])
    inner = row.stream.split(".")[1:2]
    ui.open(Ref(version_store.kind, version_store.id), version, Selection(inner[0]) if inner else None, jump=True)
    ui.focus_on("graph" if version_store.kind == "fragment" else "ops")


@action(
    "graph.version",
    "Pick the fragment's version",
    keys="v",
    panes="graph",
    hint="version",
    needs=[editable, a_fragment],
)
def version(ui: Workbench) -> None:
    from flowlets.tui.graph.menus import offer_versions

    offer_versions(ui, _step(ui))


@action("graph.connect", "Connect the step to another stream", keys="c", panes="graph", hint="connect", needs=_CHANGES)
def connect(ui: Workbench) -> None:
    from flowlets.tui.graph.menus import offer_inputs

    offer_inputs(ui, _step(ui))


@action("graph.down", "Move the step or branch down", keys="J", panes="graph", hint="move", needs=_CHANGES)
def move_down(ui: Workbench) -> None:
    _move(ui, 1)


@action("graph.up", "Move the step or branch up", keys="K", panes="graph", hint="move", needs=_CHANGES)
def move_up(ui: Workbench) -> None:
    _move(ui, -1)


@action("graph.delete", "Delete the step", keys="d", panes="graph", hint="delete", needs=_CHANGES)
def delete(ui: Workbench) -> None:
    from flowlets.authoring.steps import without_step

    name, names = _step(ui), [step["name"] for step in ui.draft.steps]
    neighbour = [*names[: names.index(name)][-1:], *names[names.index(name) + 1 :], None][0]
    ui.edit(without_step(ui.project, ui.draft, name), f"delete {name}", Selection(neighbour))
    ui.say(f"Deleted {name}. {ui.key_for('draft.undo')} brings it back.")


@action("graph.rename", "Rename the step", keys="r", panes="graph", hint="rename", needs=_CHANGES)
def rename(ui: Workbench) -> None:
    from flowlets.tui.graph.forms import rename_form

    ui.show(rename_form(ui, _step(ui)))


@action("graph.events", "Turn the step's event stream on or off", keys="!", panes="graph", needs=_CHANGES)
def events(ui: Workbench) -> None:
    from flowlets.authoring.steps import with_events_toggled

    ui.edit(with_events_toggled(ui.project, ui.draft, _step(ui)), "toggle events", Selection(_step(ui)))


@action(
    "graph.inputs",
    "Edit the fragment's inputs",
    keys="N",
    panes="graph",
    hint="inputs",
    needs=[editable, kind_is("fragment")],
)
def inputs(ui: Workbench) -> None:
    from flowlets.tui.graph.forms import inputs_form

    ui.show(inputs_form(ui))


@action("graph.mark", "Mark the step, to extract several as a fragment", keys="space", panes="graph", needs=[a_step])
def mark(ui: Workbench) -> None:
    pane, names = ui.part(GraphPane), [step["name"] for step in ui.draft.steps]
    pane.toggle_mark(name := _step(ui))
    ui.select(Selection(names[min(names.index(name) + 1, len(names) - 1)]))


@action("graph.find", "Find a step or stream", keys="/", panes="graph", needs=[a_draft])
def find(ui: Workbench) -> None:
    if picture := ui.part(GraphPane).picture():
        found = {row.stream: Item(row.stream, picture.selection(at), row.detail) for at, row in enumerate(picture.rows)}
        ui.show(Picker("Steps and streams", list(found.values()), ui.select, verb="go there"))


def _move(ui: Workbench, by: int) -> None:
    from flowlets.authoring.steps import with_branch_moved, with_step_moved

    row, name = ui.part(GraphPane).row(), _step(ui)
    route = (ui.state.step or {}).get("route")
    try:
        if route and row and row.kind != "step" and not row.event:
            ui.edit(with_branch_moved(ui.draft, name, row.stream.partition(".")[2], by), "move branch")
        else:
            ui.edit(with_step_moved(ui.project, ui.draft, name, by), f"move {name}")
    except FlowletsError as error:
        ui.say(f"Not moved: {error.cause}.", "warn")
