"""Looks at rows without editing: filters, sorts, hides, freezes and widens them, and keeps that view as ops."""

from __future__ import annotations

from collections.abc import Callable

from flowlets.model.errors import FlowletsError, Location
from flowlets.preview.view import RowView, toggled
from flowlets.tui.actions import Actions, Handler, editable
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.kit.fields import Text
from flowlets.tui.kit.form import Form
from flowlets.tui.preview.pane import (
    SHEETS,
    a_column,
    a_place_for_ops,
    in_the_grid,
    sheet_of,
    tab_of,
    the_selected_rows,
)
from flowlets.tui.preview.sheet import Sheet
from flowlets.tui.workbench import Workbench

action = Actions()


def _on_columns(name: str, text: str, keys: str, words: str, hint: str = "") -> Callable[[Handler], Handler]:
    return action(f"preview.{name}", text, keys=keys, panes=SHEETS, hint=hint, needs=[a_column], words=f"view {words}")


def _take_chosen(ui: Workbench) -> tuple[Sheet, list[str]]:
    sheet = in_the_grid(ui)
    names, sheet.marked = sheet.chosen(), ()
    return sheet, names


@_on_columns("filter", "Filter by the cell or the column", "f", "where condition only select rows", "filter")
def filter_rows(ui: Workbench) -> None:
    from flowlets.preview.conditions import column_sql, conditions_for

    sheet, column = sheet_of(ui), tab_of(ui).column()
    assert column
    value = sheet.value() if tab_of(ui) is sheet and sheet.has_cell() else None

    def choose(condition: str | None) -> None:
        if condition:
            sheet.look(sheet.view.with_filter(condition))
        else:
            ui.show(_condition_form(sheet, column_sql(column.name) + " "))

    items = [Item(words, condition, condition) for words, condition in conditions_for(column, value)]
    ui.show(Picker("Show the rows where it…", [*items, Item("write a condition", None)], choose, verb="filter"))


def _condition_form(sheet: Sheet, start: str) -> Form:
    from flowlets.preview.explore import with_op
    from flowlets.tui.ops.completion import expression

    rows = sheet.rows
    assert rows

    def accept(form: Form) -> None:
        view = sheet.view.with_filter(form["where"].strip())
        try:
            with_op(sheet.ui.project, rows.spot.rows, view.ops[-1].op)
        except FlowletsError as error:
            raise FlowletsError(error.cause, error.fix, Location(keys=("where",))) from None
        sheet.look(view)

    about = "Any SQL condition. It changes only what you see."
    field = Text("where", None, about, text=start, required=True, complete=expression(lambda: rows.columns))
    return Form("Filter the view", [field], accept, verb="filter")


def _sort(ui: Workbench, *, descends: bool) -> None:
    sheet, names = _take_chosen(ui)
    order = tuple((name, descends) for name in names)
    sheet.look(sheet.view._replace(sort=() if order == sheet.view.sort else order))


@_on_columns("sort", "Sort by the column, ascending", "o", "order smallest up", "sort")
def sort_up(ui: Workbench) -> None:
    _sort(ui, descends=False)


@_on_columns("sort_down", "Sort by the column, descending", "O", "order largest down", "sort")
def sort_down(ui: Workbench) -> None:
    _sort(ui, descends=True)


@_on_columns("hide", "Hide the column", "-", "conceal", "hide")
def hide(ui: Workbench) -> None:
    sheet, names = _take_chosen(ui)
    if sheet.rows and len(names) == len(sheet.rows.columns):
        ui.say("One column has to stay.", "warn")
    else:
        sheet.look(sheet.view._replace(hidden=tuple(dict.fromkeys([*sheet.view.hidden, *names]))))


@_on_columns("freeze", "Freeze the column at the left, or let it go", "z", "pin lock key unfreeze")
def freeze(ui: Workbench) -> None:
    sheet, names = _take_chosen(ui)
    sheet.look(sheet.view._replace(frozen=toggled(sheet.view.frozen, names)))
    sheet.wanted_column = names[0]


@_on_columns("widen", "Widen the column to fit its values, or back", "_", "width resize narrow")
def widen(ui: Workbench) -> None:
    sheet, names = _take_chosen(ui)
    sheet.look(sheet.view._replace(wide=toggled(sheet.view.wide, names)))


@_on_columns("mark", "Mark the column, to count, chart, sort or hide several", "space", "choose select unmark")
def mark(ui: Workbench) -> None:
    sheet = in_the_grid(ui)
    if column := sheet.column():
        sheet.marked = toggled(sheet.marked, [column.name])


def _a_view(ui: Workbench) -> str | None:
    viewed = sheet_of(ui).viewed.value
    return None if viewed and viewed.ops else "filter, sort or hide something first"


@action(
    "view.keep",
    "Keep the view as ops",
    keys="K",
    panes="preview",
    hint="keep as ops",
    needs=[_a_view, editable, a_place_for_ops, the_selected_rows],
    words="apply commit save filter sort",
)
def keep(ui: Workbench) -> None:
    from flowlets.tui.ops.op_form import with_ops_added

    sheet = sheet_of(ui)
    assert sheet.viewed.value
    ops = sheet.viewed.value.ops
    draft, selection = with_ops_added(ui, ops)
    ui.edit(draft, "keep the view", selection)
    sheet.view, sheet.history = RowView(wide=sheet.view.wide), []
    ui.say(f"Added {', '.join(op['op'] for op in ops)}. {ui.key_for('draft.undo')} undoes it.", "good")


@action(
    "view.back",
    "Undo the last change of the view",
    keys="backspace",
    panes=SHEETS,
    needs=[lambda ui: None if sheet_of(ui).history else "the view has not changed"],
    words="undo unhide unfilter",
)
def back(ui: Workbench) -> None:
    sheet_of(ui).look_back()


def _something_to_clear(ui: Workbench) -> str | None:
    if ui.tasks.slow():
        return "it first stops what is running"
    return None if sheet_of(ui).can_clear() else "there is no view"


@action(
    "view.clear",
    "Clear the search, the marks or the view",
    keys="escape",
    panes=SHEETS,
    needs=[_something_to_clear],
    words="reset unhide unfilter unsort",
)
def clear(ui: Workbench) -> None:
    sheet_of(ui).clear()
