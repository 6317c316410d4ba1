"""Moves through the rows, and opens a cell or a row."""

from __future__ import annotations

from flowlets.tui.actions import Actions
from flowlets.tui.kit.dialogs import Item, Picker, TextView
from flowlets.tui.kit.grid import short_type
from flowlets.tui.kit.views import FAR
from flowlets.tui.preview.pane import SHEETS, PreviewPane, a_cell, in_the_grid, sheet_of, some_rows, tab_of
from flowlets.tui.preview.profile_tab import profile_lines
from flowlets.tui.workbench import Workbench

action = Actions()


def _sideways(name: str, text: str, keys: str, columns: int) -> None:
    action(f"preview.{name}", text, keys=keys, panes=SHEETS)(lambda ui: tab_of(ui).move(0, columns))


def _turn(name: str, keys: str, by: int) -> None:
    @action(f"preview.{name}_tab", f"Show the {name} tab", keys=keys, panes="preview", hint="tabs")
    def turn(ui: Workbench) -> None:
        pane = ui.part(PreviewPane)
        pane.switch(pane.tabs[(pane.tabs.index(pane.tab) + by) % len(pane.tabs)])


def _tab(index: int, name: str, text: str, keys: str) -> None:
    @action(f"preview.{name}", f"Show {text}, or the rows again", keys=keys, panes="preview")
    def show(ui: Workbench) -> None:
        pane = ui.part(PreviewPane)
        pane.switch(pane.rows if pane.tab is pane.tabs[index] else pane.tabs[index])


_sideways("left", "Move a column left", "h left", -1)
_sideways("right", "Move a column right", "l right", 1)
_sideways("first_column", "Move to the first column", "H", -FAR)
_sideways("last_column", "Move to the last column", "L", FAR)
_turn("previous", "[", -1)
_turn("next", "]", 1)
_tab(1, "sql", "the SQL", "S")
_tab(2, "profile", "the profile of each column", "p")
_tab(3, "diff", "what the op changed", "~")


def _a_profile(ui: Workbench) -> str | None:
    pane = ui.part(PreviewPane)
    return None if pane.tab is pane.profile and pane.profile.profile() else "show the profile first"


@action("preview.histogram", "Open the column's histogram", keys="enter", panes="preview", needs=[_a_profile])
def open_histogram(ui: Workbench) -> None:
    pane = ui.part(PreviewPane)
    if (profile := pane.profile.profile()) and (column := pane.profile.column()) and pane.rows.rows:
        basis = "" if pane.rows.rows.basis == "exact" else f"  ({pane.rows.rows.basis})"
        ui.show(TextView(f"{column.name}  {column.type}{basis}", lambda width: profile_lines(profile, width)))


@action("preview.row", "Open the row, one column to a line", keys="v", panes=SHEETS, needs=[a_cell], words="record")
def open_row(ui: Workbench) -> None:
    from flowlets.tui.preview.details import show_row

    show_row(sheet_of(ui))


@action("preview.find", "Go to a column by its name", keys="|", panes=SHEETS, needs=[some_rows], words="find jump")
def find_column(ui: Workbench) -> None:
    rows = sheet_of(ui).rows

    def go(name: str) -> None:
        (tab_of(ui) if tab_of(ui).column() else in_the_grid(ui)).go_to(name)

    items = [Item(name, name, short_type(kind)) for name, kind in (rows.columns if rows else ())]
    ui.show(Picker("Columns", items, go, verb="go there"))


@action("preview.go_to_row", "Go to a row by its number", keys="#", panes=SHEETS, needs=[a_cell], words="line jump")
def go_to_row(ui: Workbench) -> None:
    from flowlets.tui.preview.details import row_number_form

    ui.show(row_number_form(sheet_of(ui)))
