"""Starts a search, a count, a chart, a tree or a query, and binds the keys of their screens."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from flowlets.tui.actions import Actions, Reason
from flowlets.tui.kit.dialogs import Prompt
from flowlets.tui.kit.views import FAR
from flowlets.tui.preview.pane import SHEETS, a_cell, a_column, in_the_grid, sheet_of, some_rows
from flowlets.tui.preview.sheet import Sheet
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.tui.explore.chart import ChartScreen
    from flowlets.tui.explore.counts import CountsScreen
    from flowlets.tui.explore.query import QueryScreen
    from flowlets.tui.explore.tree import TreeDialog

action = Actions()


class SearchPrompt(Prompt):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet.search.text if sheet.search else "")
        self._sheet = sheet

    def hints(self) -> list[tuple[str, str]]:
        return [("enter", "find"), ("tab", "only those rows"), ("esc", "cancel")]

    def press(self, key: str) -> bool:
        sheet, text = self._sheet, self.entry.text
        if key not in ("enter", "ctrl+s", "tab"):
            return super().press(key)
        self.close()
        if text and key == "tab" and sheet.rows:
            from flowlets.preview.explore import holding

            sheet.search = None
            sheet.look(sheet.view.with_filter(holding(sheet.rows.columns, text), f"holds {text!r}"))
        elif text:
            sheet.find(text, sheet.grid.rows.index)
        return True


def _searching(ui: Workbench) -> str | None:
    return None if sheet_of(ui).search else f"{ui.key_for('search.start')} starts a search"


@action(
    "search.start",
    "Search all rows and columns for a text",
    keys="/",
    panes=SHEETS,
    hint="search",
    needs=[some_rows],
    words="find value grep contains look",
)
def search(ui: Workbench) -> None:
    ui.show(SearchPrompt(in_the_grid(ui)))


def _go_on(name: str, keys: str, by: int) -> None:
    text = f"Go to the {name} match"

    @action(f"search.{name}", text, keys=keys, panes=SHEETS, hint="match", needs=[_searching], words="search find")
    def go_on(ui: Workbench) -> None:
        sheet = in_the_grid(ui)
        assert sheet.search
        sheet.find(sheet.search.text, sheet.grid.rows.index + by, backwards=by < 0)


_go_on("next", "n", 1)
_go_on("previous", "N", -1)


@action(
    "explore.count",
    "Count each value of the column",
    keys="F",
    panes=SHEETS,
    hint="count",
    needs=[a_column],
    words="frequency table commonest most common distinct unique group top",
)
def count_values(ui: Workbench) -> None:
    from flowlets.tui.explore.counts import CountsScreen

    sheet = in_the_grid(ui)
    ui.show(CountsScreen(ui, sheet, sheet.chosen()))


@action("counts.rows", "Show the rows with this value", keys="enter", panes="counts", hint="rows", needs=[a_cell])
def show_counted_rows(ui: Workbench) -> None:
    cast("CountsScreen", ui.active).show_rows()


@action(
    "explore.chart",
    "Chart the column, against the marked ones",
    keys=".",
    panes=SHEETS,
    hint="chart",
    needs=[a_column],
    words="plot graph line bar histogram distribution visualize",
)
def chart(ui: Workbench) -> None:
    from flowlets.tui.explore.chart import ChartScreen

    ui.show(ChartScreen(ui, in_the_grid(ui)))


def _chart(ui: Workbench) -> ChartScreen:
    return cast("ChartScreen", ui.active)


@action(
    "chart.kind",
    "Switch between bars and a line",
    keys="t tab",
    panes="chart",
    hint="bars or line",
    needs=[lambda ui: None if _chart(ui).can_be_line else "a line needs a number or a time along it"],
)
def turn_chart(ui: Workbench) -> None:
    _chart(ui).is_line = not _chart(ui).is_line


@action(
    "chart.function",
    "Switch between sum, avg, min, max and count",
    keys="a",
    panes="chart",
    hint="sum, avg…",
    needs=[lambda ui: None if _chart(ui).ys else "it counts rows; mark a column, and chart a number against it"],
)
def turn_function(ui: Workbench) -> None:
    _chart(ui).next_function()


def _along(name: str, keys: str, by: int, hint: str = "") -> None:
    needs: list[Reason] = [lambda ui: None if _chart(ui).is_line else "this is for a line"]
    bind = action(f"chart.{name}", f"Read the {name} point", keys=keys, panes="chart", hint=hint, needs=needs)
    bind(lambda ui: _chart(ui).pan(by))


_along("previous", "h left", -1, "read")
_along("next", "l right", 1, "read")
_along("first", "H", -FAR)
_along("last", "L", FAR)


@action(
    "preview.cell",
    "Open the cell",
    keys="enter",
    panes=SHEETS,
    needs=[a_cell],
    words="value json tree nested struct list inspect",
)
def open_cell(ui: Workbench) -> None:
    from flowlets.tui.explore.tree import open_value

    open_value(sheet_of(ui))


@action(
    "explore.expand",
    "Expand the nested column into columns",
    keys="(",
    panes=SHEETS,
    needs=[a_cell],
    words="json struct list fields flatten unnest",
)
def expand(ui: Workbench) -> None:
    from flowlets.tui.explore.tree import expand_cell

    expand_cell(sheet_of(ui))


def _tree(ui: Workbench) -> TreeDialog:
    return cast("TreeDialog", ui.active)


action("tree.fold", "Fold or unfold", keys="enter space", panes="tree", hint="fold")(lambda ui: _tree(ui).toggle())
action("tree.unfold", "Unfold", keys="l right", panes="tree")(lambda ui: _tree(ui).unfold())
action("tree.out", "Fold, or go to what holds it", keys="h left", panes="tree")(lambda ui: _tree(ui).fold())
action("tree.column", "Expand the field into a column", keys="( c", panes="tree", hint="make it a column")(
    lambda ui: _tree(ui).expand()
)
action("tree.all", "Unfold all, or fold all", keys="*", panes="tree", hint="all")(lambda ui: _tree(ui).toggle_all())


@action(
    "query.open",
    "Ask a question in SQL",
    keys="Q",
    hint="SQL",
    words="query scratch select console history",
    shell=lambda _: ["query", "SQL"],
)
def query(ui: Workbench) -> None:
    from flowlets.tui.explore.query import QueryScreen

    ui.show(QueryScreen(ui))


def _query(ui: Workbench) -> QueryScreen:
    return cast("QueryScreen", ui.active)


@action(
    "query.edit",
    "Edit the query",
    keys="e Q tab",
    panes="query",
    hint="edit",
    shell=lambda ui: ["query", _query(ui).sql],
)
def edit_query(ui: Workbench) -> None:
    _query(ui).editing = True


@action("query.keep", "Keep the query as a step", keys="K ctrl+s", panes="query", hint="keep as a step")
def keep_query(ui: Workbench) -> None:
    _query(ui).keep()


@action("explore.close", "Close", keys="q", panes="counts query chart tree")
def close(ui: Workbench) -> None:
    ui.dialogs[-1].close()
