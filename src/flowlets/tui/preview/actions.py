"""Moves through the rows, and opens a cell or a row."""

from __future__ import annotations

from flowlets.tui.actions import Actions
from flowlets.tui.kit.dialogs import Item, Picker, TextView
from flowlets.tui.kit.grid import short_type
from flowlets.tui.kit.views import FAR
from flowlets.tui.preview.pane import PreviewPane, a_cell, some_rows
from flowlets.tui.preview.profile_tab import profile_lines
from flowlets.tui.workbench import Workbench

action = Actions()


def _sideways(name: str, text: str, keys: str, columns: int) -> None:
    action(f"preview.{name}", text, keys=keys, panes="preview")(lambda ui: ui.part(PreviewPane).tab.move(0, columns))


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


@action("preview.cell", "Open the cell", keys="enter", panes="preview", needs=[a_cell])
def open_cell(ui: Workbench) -> None:
    from flowlets.tui.preview.details import cell_view

    ui.show(cell_view(ui.part(PreviewPane).rows))


def _a_profile(ui: Workbench) -> str | None:
    pane = ui.part(PreviewPane)
    return None if pane.tab is pane.profile and pane.profile.profile() else "show the profile first"


@action("preview.histogram", "Open the column's histogram", keys="enter", panes="preview", needs=[_a_profile])
def open_histogram(ui: Workbench) -> None:
    pane = ui.part(PreviewPane)
    if (profile := pane.profile.profile()) and (column := pane.profile.column()) and pane.feed.rows:
        basis = "" if pane.feed.rows.basis == "exact" else f"  ({pane.feed.rows.basis})"
        ui.show(TextView(f"{column.name}  {column.type}{basis}", lambda width: profile_lines(profile, width)))


@action("preview.row", "Open the row, one column to a line", keys="v", panes="preview", needs=[a_cell])
def open_row(ui: Workbench) -> None:
    from flowlets.tui.preview.details import show_row

    show_row(ui.part(PreviewPane))


@action("preview.find", "Find a column", keys="/", panes="preview", needs=[some_rows])
def find_column(ui: Workbench) -> None:
    pane = ui.part(PreviewPane)
    columns = pane.feed.rows.columns if pane.feed.rows else ()

    def go(name: str) -> None:
        if pane.tab.column() is None:
            pane.switch(pane.rows)
        pane.tab.go_to(name)

    ui.show(Picker("Columns", [Item(name, name, short_type(kind)) for name, kind in columns], go, verb="go there"))


@action("preview.go_to_row", "Go to a row by its number", keys="#", panes="preview", needs=[a_cell])
def go_to_row(ui: Workbench) -> None:
    from flowlets.tui.preview.details import row_number_form

    ui.show(row_number_form(ui.part(PreviewPane).rows))
