"""Shows one cell or one row in full."""

from __future__ import annotations

import re

from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.tui.kit.dialogs import Item, Picker, TextView
from flowlets.tui.kit.fields import Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.grid import value_line
from flowlets.tui.kit.lines import Line, folded, plain
from flowlets.tui.preview.sheet import Sheet

_MOST_SHOWN = 200_000  # characters; copying takes them all


def cell_view(tab: Sheet) -> TextView:
    column, value = tab.column(), tab.value()
    assert column
    size = "NULL" if value is None else counted(len(value), "character") if value else "empty text"

    def body(width: int) -> list[Line]:
        shown = value if value is None else value[:_MOST_SHOWN]
        lines = [value_line(line) for line in ([None] if shown is None else shown.split("\n"))]
        facts = column.type + (f" · {size}" if value is None or column.type == "VARCHAR" or shown != value else "")
        facts += f", of which {_MOST_SHOWN:,} show" if shown != value else ""
        return [*(part for line in lines for part in folded(line, width) or [[]]), [], [(facts, "muted")]]

    view = TextView(f"{column.name}, row {tab.grid.rows.index + 1:,}", body, text=value or "")
    view.wanted_width = min(max(len(value or "") + 4, 48), 100)
    return view


def show_row(sheet: Sheet) -> None:
    rows, index = sheet.rows, sheet.grid.rows.index
    assert rows

    def show(values: list[str | None]) -> None:
        cells = zip(rows.columns, values, strict=True)
        items = [Item(name, name, plain(value_line(value))[:400]) for (name, _), value in cells]
        start = sheet.grid.column
        sheet.ui.show(Picker(f"Row {index + 1:,}", items, sheet.go_to, start=start, verb="go to the cell"))

    sheet.feed.ask(rows, lambda reader: rows.row(reader, index), show, "fetching the row", "row")


def row_number_form(tab: Sheet) -> Form:
    def number(text: str) -> int:
        if not re.fullmatch(r"[0-9][0-9,_]{0,20}", text.strip()):
            raise FlowletsError("write a whole number")
        return int(re.sub(r"\D", "", text))

    field = Text("row", required=True, parse=number)
    form = Form("Go to a row", [field], lambda form: tab.move(form["row"] - 1 - tab.grid.rows.index), verb="go there")
    form.wanted_width = 40
    return form
