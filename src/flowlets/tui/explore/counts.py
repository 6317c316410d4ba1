"""Shows how often each value of some columns occurs, commonest first."""

from __future__ import annotations

from flowlets.ir.relation import Relation
from flowlets.model.display import counted
from flowlets.preview.conditions import conditions_for
from flowlets.preview.explore import value_counts
from flowlets.preview.reader import PreviewReader
from flowlets.preview.rows import PreviewRows
from flowlets.preview.subject import Basis
from flowlets.tui.kit.lines import Line
from flowlets.tui.preview.sheet import Sheet, SheetScreen, fetched
from flowlets.tui.preview.tabs import RowCells
from flowlets.tui.workbench import Workbench


class _CountCells(RowCells):
    def __init__(self, rows: PreviewRows, figures: list[str]) -> None:
        super().__init__(rows)
        self._count, self._percent, self._bar = figures

    def cell(self, row: int, column: int) -> Line | None:
        name = self.columns[column].name
        if name not in (self._count, self._percent, self._bar) or not self.rows.has(row, column):
            return super().cell(row, column)
        value = self.rows.value(row, column) or ""
        if name == self._percent:
            return [("<0.01%" if value == "0.00" else f"{value}%", "muted")]
        return [(f"{int(value):,}", "number")] if name == self._count else [(value, "accent")]


class _CountSheet(Sheet):
    def cells_of(self, rows: PreviewRows) -> RowCells:
        origin = self.origin() or rows
        return _CountCells(rows, [column.name for column in origin.columns[-3:]])


class CountsScreen(SheetScreen):
    scope = "counts"

    def __init__(self, ui: Workbench, parent: Sheet, names: list[str]) -> None:
        super().__init__(ui, "counting values", _CountSheet)
        self._parent, self._names = parent, names
        parent.marked = ()

    def sync(self) -> None:
        def answer(reader: PreviewReader, rows: Relation, basis: Basis) -> PreviewRows:
            return fetched(reader, value_counts(rows, reader.count(rows), self._names), basis)

        self._parent.sync()
        if self._parent.rows:
            self.answer.about(self._parent.rows, None, answer)
        super().sync()

    def show_rows(self) -> None:
        """Close, and leave only the rows that have the values under the cursor."""
        rows, index, parent = self.sheet.rows, self.sheet.grid.rows.index, self._parent
        assert rows
        if hidden := [name for name in self._names if not rows.spot.rows.find(name)]:
            self.ui.say(f"{hidden[0]} is hidden, so its value is not known.", "warn")
            return

        def show(values: list[str | None]) -> None:
            view = parent.view
            for column, value in zip(rows.columns, values, strict=True):
                if column.name in self._names:
                    view = view.with_filter(conditions_for(column, value)[0][1])
            parent.look(view)
            self.close()

        self.sheet.feed.ask(rows, lambda reader: rows.row(reader, index), show, "fetching the row", "row", patience=1)

    def title(self) -> Line:
        counts, rows = self.answer.value, self._parent.rows
        whole = counts and rows and counts.basis != "sample"
        about = f"  {counts.count:,} distinct in {counted(rows.count, 'row')}" if counts and rows and whole else ""
        return [(f"Values of {', '.join(self._names)}", "title"), (about, "muted")]
