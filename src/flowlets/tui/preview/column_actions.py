"""Makes an op from the column under the cursor."""

from __future__ import annotations

from collections.abc import Callable

from flowlets.authoring.drafts.draft import Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.tui.actions import Actions, Handler, editable
from flowlets.tui.kit.fields import Text
from flowlets.tui.kit.form import Form
from flowlets.tui.preview.pane import PreviewPane, a_column, a_place_for_ops, the_selected_rows
from flowlets.tui.workbench import Workbench

action = Actions()


def _a_real_column(ui: Workbench) -> str | None:
    pane = ui.part(PreviewPane)
    if pane.feed.rows and pane.tab.column() in pane.feed.rows.columns:
        return None
    return f"this column is only in the view; {ui.key_for('view.keep')} keeps that as ops"


def _on_a_column(name: str, text: str, keys: str, hint: str = "") -> Callable[[Handler], Handler]:
    needs = [editable, a_place_for_ops, the_selected_rows, a_column, _a_real_column]
    return action(f"preview.{name}", text, keys=keys, panes="preview", hint=hint, needs=needs)


@_on_a_column("drop", "Drop the column", "d", "drop")
def drop(ui: Workbench) -> None:
    if (last := _selected_op(ui)).get("op") == "drop" and isinstance(last.get("columns"), list):
        _replace(ui, {**last, "columns": [*last["columns"], _name(ui)]})
    else:
        _add(ui, {"op": "drop", "columns": [_name(ui)]})


@_on_a_column("dedupe", "Dedupe by the column", "D", "dedupe")
def dedupe(ui: Workbench) -> None:
    remark = f"Each key's first row stays; {ui.key_for('ops.edit_shown')} edits which is first."
    _add(ui, {"op": "dedupe", "columns": [_name(ui)]}, remark)


@_on_a_column("rename", "Rename the column", "r", "rename")
def rename(ui: Workbench) -> None:
    from flowlets.model.placeholders import escaped

    pane, old = ui.part(PreviewPane), _name(ui)
    column, rows = pane.tab.column(), pane.feed.rows
    assert column and rows

    def accept(form: Form) -> None:
        if (taken := rows.spot.rows.find(new := form["name"])) and taken != column:
            raise FlowletsError(f"there is a column {taken.name!r} already", place=Location(keys=("name",)))
        if new != column.name:
            _add(ui, {"op": "rename", "columns": {old: escaped(new)}})

    field = Text("name", "new name", text=column.name, proposed=True, required=True)
    ui.show(Form(f"Rename {column.name}", [field], accept, verb="rename"))


@_on_a_column("cast", "Cast the column to another type", "c", "cast")
def cast(ui: Workbench) -> None:
    _open_form(ui, {"op": "cast", "column": _name(ui)})


@_on_a_column("derive", "Replace the column with an expression", "=")
def derive(ui: Workbench) -> None:
    from flowlets.preview.conditions import column_sql

    _open_form(ui, {"op": "derive", "column": _name(ui), "expr": column_sql(_name(ui))}, focus="expr")


def _name(ui: Workbench) -> str:
    from flowlets.model.placeholders import escaped

    column = ui.part(PreviewPane).tab.column()
    assert column
    return escaped(column.name)


def _selected_op(ui: Workbench) -> Table:
    """If a column key may change it, which it may not in a flowlet's step."""
    from flowlets.tui.ops.op_form import is_intact_flowlet

    step, op, stream = ui.state.selection
    if stream or op is None or op < 0 or is_intact_flowlet(ui, ui.state.step):
        return {}
    return ui.draft.ops(step)[op]


def _replace(ui: Workbench, op: Table) -> None:
    step, index, _ = ui.state.selection
    assert step and index is not None
    ui.edit(ui.draft.with_op(step, index, op, replacing=True), f"change {op['op']}")


def _add(ui: Workbench, op: Table, remark: str = "") -> None:
    from flowlets.tui.ops.op_form import add_op

    add_op(ui, op)
    ui.say(f"Added {op['op']}. {remark or ui.key_for('draft.undo') + ' undoes it.'}")


def _open_form(ui: Workbench, op: Table, focus: str | None = None) -> None:
    from flowlets.tui.ops.op_form import open_op_form

    open_op_form(ui, op, focus=focus)
