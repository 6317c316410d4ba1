"""Adds, edits, moves and deletes ops and params."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import Selection
from flowlets.tui.actions import Actions, Reason, a_draft, editable, kind_is
from flowlets.tui.kit.dialogs import Item, Picker, TextView
from flowlets.tui.ops.outline import OutlineRow
from flowlets.tui.ops.pane import OpsPane
from flowlets.tui.workbench import Workbench

action = Actions()

_STEP_EDITORS = {"sql": "pipes.edit_sql", "flowlet": "ops.reinsert", "ops": "graph.connect"}


def _row(ui: Workbench) -> OutlineRow:
    return ui.part(OpsPane).current or OutlineRow("hint")


def _on(*kinds: str) -> Reason:
    return lambda ui: (
        editable(ui) or (None if _row(ui).kind in kinds else f"the cursor is not on an {' or a '.join(kinds)}")
    )


@action("ops.add", "Add an op", keys="a", panes="ops preview", hint="add op", needs=[editable])
def add(ui: Workbench) -> None:
    from flowlets.tui.ops.op_form import pick_op

    if "ops" in (ui.state.step or {}):
        pick_op(ui)
    else:
        ui.focus_on("graph")
        ui.sync()
        ui.do("graph.add")


@action("ops.edit", "Edit the op, param or step", keys="e enter", panes="ops", hint="edit", needs=[a_draft])
def edit(ui: Workbench) -> None:
    row, draft = _row(ui), ui.draft
    if row.kind == "step" and not draft.has_steps:
        ui.do("source.settings" if draft.kind == "source" else "ops.trial")
    elif draft.read_only:
        ui.show(TextView(f"{draft.title}, read-only", ui.part(OpsPane).copy() or draft.data.get("description", "")))
    elif row.kind == "op" and row.step:
        from flowlets.tui.ops.op_form import edit_op

        ui.select(Selection(row.step["name"], row.position))
        edit_op(ui, row.step["name"], row.position)
    elif row.kind == "param":
        from flowlets.tui.ops.param_form import open_param_form

        open_param_form(ui, row.position)
    elif row.step:
        ui.do(next((id for key, id in _STEP_EDITORS.items() if key in row.step), "graph.edit"))
    else:
        from flowlets.tui.ops.trial_form import open_about_form

        open_about_form(ui)


@action("ops.edit_shown", "Edit the op that gives these rows", keys="e", panes="preview", needs=[_on("op")])
def edit_shown(ui: Workbench) -> None:
    ui.do("ops.edit")


@action("ops.delete", "Delete the op or param", keys="d delete", panes="ops", hint="delete", needs=[_on("op", "param")])
def delete(ui: Workbench) -> None:
    from flowlets.authoring.drafts.params import without_param

    row, draft = _row(ui), ui.draft
    if row.step is None:
        what = f"the param {draft.params[row.position]['name']}"
        ui.edit(without_param(draft, row.position), f"delete {what}")
    else:
        name, ops = row.step["name"], list(row.step["ops"])
        what = ops.pop(row.position).get("op")
        ui.edit(draft.with_ops(name, ops), f"delete {what}", Selection(name, row.position))
    ui.say(f"Deleted {what}. {ui.key_for('draft.undo')} undoes it.")


def _on_a_step(ui: Workbench) -> str | None:
    return editable(ui) or (None if ui.draft.has_steps and _row(ui).kind == "step" else "the cursor is not on a step")


@action(
    "ops.delete_step",
    "Delete the step under the cursor",
    keys="d delete",
    panes="ops",
    hint="delete",
    needs=[_on_a_step],
)
def delete_step(ui: Workbench) -> None:
    ui.do("graph.delete")


@action("ops.rename_step", "Rename the step under the cursor", keys="r", panes="ops", hint="rename", needs=[_on_a_step])
def rename_step(ui: Workbench) -> None:
    ui.do("graph.rename")


@action("ops.down", "Move the op or param down", keys="J", panes="ops", hint="move", needs=[_on("op", "param")])
def move_down(ui: Workbench) -> None:
    _move(ui, 1)


@action("ops.up", "Move the op or param up", keys="K", panes="ops", hint="move", needs=[_on("op", "param")])
def move_up(ui: Workbench) -> None:
    _move(ui, -1)


def _move(ui: Workbench, by: int) -> None:
    row, draft = _row(ui), ui.draft
    listed, to = list(row.step["ops"]) if row.step else draft.params, row.position + by
    if not 0 <= to < len(listed):
        ui.say(f"It is the {'first' if by < 0 else 'last'} already.")
        return
    listed.insert(to, listed.pop(row.position))
    if row.step:
        name = row.step["name"]
        ui.edit(draft.with_ops(name, listed), f"move {listed[to].get('op')}", Selection(name, to))
    else:
        ui.edit(draft.with_keys(params=listed), f"move the param {listed[to]['name']}")
        ui.part(OpsPane).move(by)


@action("ops.copy", "Duplicate the op", keys="c", panes="ops", needs=[_on("op")])
def duplicate(ui: Workbench) -> None:
    row = _row(ui)
    assert row.step
    name, op, below = row.step["name"], row.step["ops"][row.position], row.position + 1
    ui.edit(ui.draft.with_op(name, below, op), f"add {op.get('op')}", Selection(name, below))


@action(
    "ops.param",
    "Add a param",
    keys="p",
    panes="ops",
    hint="param",
    needs=[editable, kind_is("flowlet", "fragment", "pipeline")],
)
def add_param(ui: Workbench) -> None:
    from flowlets.tui.ops.param_form import open_param_form

    open_param_form(ui, len(ui.draft.params))


def _apply_command(ui: Workbench) -> list[str] | None:
    from flowlets.tui.ops.arguments import argument_options

    draft = ui.draft
    words = argument_options(draft.trial.args)
    return (
        ["apply", f"{draft.name}@{draft.version}", "FILE", *words]
        if draft.kind == "flowlet" and draft.version
        else None
    )


@action(
    "ops.trial",
    "Try it on a source, with arguments",
    keys="t",
    hint="try",
    needs=[kind_is("flowlet", "fragment")],
    shell=_apply_command,
)
def trial(ui: Workbench) -> None:
    from flowlets.tui.ops.trial_form import open_trial_form

    open_trial_form(ui)


@action("ops.next_step", "Go to the next step", keys="]", panes="ops", needs=[kind_is("pipeline", "fragment")])
def next_step(ui: Workbench) -> None:
    _step(ui, 1)


@action("ops.previous_step", "Go to the previous step", keys="[", panes="ops", needs=[kind_is("pipeline", "fragment")])
def previous_step(ui: Workbench) -> None:
    _step(ui, -1)


def _step(ui: Workbench, by: int) -> None:
    names = [step["name"] for step in ui.draft.steps]
    if ui.state.selection.step in names:
        ui.select(Selection(names[max(0, min(names.index(ui.state.selection.step) + by, len(names) - 1))]))


@action("ops.find", "Find an op or a step", keys="/", panes="ops", needs=[a_draft])
def find(ui: Workbench) -> None:
    from flowlets.plan.op_tables import gist

    def item(row: OutlineRow) -> Item:
        step = row.step or {}
        op = step["ops"][row.position] if row.kind == "op" else None
        label = f"{op.get('op')} {gist(op)}" if op else step["name"]
        return Item(label, row.selection, aside=step["name"] if op and ui.draft.has_steps else "")

    ui.show(Picker("Find", [item(row) for row in ui.part(OpsPane).rows if row.selection], ui.select, verb="go"))
