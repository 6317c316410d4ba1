"""Defines a tab of the Preview pane, and the first two: the rows and their SQL."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.authoring.drafts.draft import Ref
from flowlets.model.display import counted
from flowlets.model.job import Job
from flowlets.model.names import to_identifier
from flowlets.model.tables import Column
from flowlets.model.types import is_number
from flowlets.preview.rows import PAGE_ROWS, Page, PreviewRows
from flowlets.tui.feed import Feed
from flowlets.tui.kit.grid import Grid, value_line
from flowlets.tui.kit.highlight import coloured
from flowlets.tui.kit.lines import Line, folded, plain


class Tab:
    name = ""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def sync(self) -> None:
        """Called while it is the tab in view."""

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        raise NotImplementedError

    def footnote(self) -> Line:
        return []

    def move(self, rows: int, columns: int = 0) -> None:
        raise NotImplementedError

    def click(self, x: int, y: int) -> None:
        """In the cells that `draw` filled."""

    def copy(self) -> str | None:
        return None

    def column(self) -> Column | None:
        """The one under the cursor."""
        return None

    def go_to(self, name: str) -> None:
        """Put the cursor on that column."""


class RowCells:
    def __init__(self, rows: PreviewRows) -> None:
        self.rows = rows
        self.columns: Sequence[Column] = rows.columns
        self.count = rows.count

    def cell(self, row: int, column: int) -> Line | None:
        if not self.rows.has(row, column):
            return None
        return value_line(self.rows.value(row, column), "number" if is_number(self.columns[column].type) else "")

    def mark(self, row: int) -> Line:
        return []

    def missing(self, rows: range, columns: range) -> list[Page]:
        return self.rows.missing(rows, columns)


class GridTab(Tab):
    """Rows in a grid. Pages are fetched a little before the cursor reaches them."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self.grid = Grid()
        self.cells: RowCells | None = None
        self._fetching: tuple[PreviewRows, list[Page], Job] | None = None

    def show(self, cells: RowCells) -> None:
        if self.grid.rows.index >= PAGE_ROWS and not (self.cells and self.cells.rows.key == cells.rows.key):
            self.grid.rows.index = 0
        self.cells = cells
        self.grid.show(cells)

    def sync(self) -> None:
        if self.cells is None:
            return
        rows, (width, height), grid = self.cells.rows, self.feed.ui.app.size, self.grid
        down, across = height + PAGE_ROWS // 2, width // 5  # no column is narrower
        wanted = self.cells.missing(
            range(grid.rows.index - down, grid.rows.index + down), range(grid.column - across, grid.column + across)
        )
        on_its_way = self._fetching and self._fetching[0] is rows and set(wanted) <= set(self._fetching[1])
        if wanted and not on_its_way:
            job = self.feed.ask(rows, lambda reader: rows.fetch(reader, wanted), self._fetched, "fetching rows", "page")
            self._fetching = rows, wanted, job

    def _fetched(self, _: object) -> None:
        self._fetching = None

    def move(self, rows: int, columns: int = 0) -> None:
        self.grid.move(rows, columns)
        if self._fetching and self._fetching[2].cancelled:
            self._fetching = None

    def click(self, x: int, y: int) -> None:
        self.grid.click(x, y)

    def column(self) -> Column | None:
        return self.grid.current()

    def go_to(self, name: str) -> None:
        names = [column.name for column in self.cells.columns] if self.cells else []
        if name in names:
            self.grid.column = names.index(name)

    def position(self, total: str) -> Line:
        if self.cells is None:
            return []
        columns = len(self.cells.columns)
        row = f"row {self.grid.rows.index + 1:,} of {total}" if self.cells.count else total
        return [(f"{row} · col {self.grid.column + 1}/{columns}", "muted")]


class RowsTab(GridTab):
    name = "Preview"
    _ref: Ref | None = None  # of the draft that the cursor was last in

    def sync(self) -> None:
        if (rows := self.feed.rows) is None:
            self.cells = None
        elif self.cells is None or self.cells.rows is not rows:
            if self.feed.preview and self.feed.preview.draft.ref != self._ref:
                self._ref, self.grid = self.feed.preview.draft.ref, Grid()
            self.show(RowCells(rows))
            self._follow_the_form()
        super().sync()

    def _follow_the_form(self) -> None:
        """Bring the column that an op's form is about into view: one that it adds, else the one that it works on."""
        state = self.feed.ui.state
        if not (tried := state.tentative) or tried.selection.step is None or tried.selection.op is None:
            return
        step, index, columns = tried.selection.step, tried.selection.op, state.results_for(tried.draft).columns
        if (before := columns.get((step, index - 1))) and (after := columns.get((step, index))):
            op, old = tried.draft.ops(step)[index], {column.name for column in before}
            added = [column.name for column in after if column.name not in old]
            self.go_to(added[0] if added else op.get("column") or next(iter(op.get("columns", ())), ""))

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        lines = self.grid.draw(width, height, focused)
        if self.cells and not self.cells.count:
            lines.append([(" No rows in the sample." if self.cells.rows.basis == "sample" else " No rows.", "muted")])
        return lines

    def footnote(self) -> Line:
        if self.cells is None:
            return []
        if self.cells.rows.basis == "sample":
            return self.position("a sample")
        return self.position(f"{self.cells.count:,}" if self.cells.count else counted(0, "row"))

    def has_cell(self) -> bool:
        cells, grid = self.cells, self.grid
        return bool(cells and cells.count and cells.rows.has(grid.rows.index, grid.column))

    def value(self) -> str | None:
        """Of the cell under the cursor, if it `has_cell`."""
        assert self.cells
        return self.cells.rows.value(self.grid.rows.index, self.grid.column)

    def copy(self) -> str | None:
        return (self.value() or "") if self.has_cell() else None


class SqlTab(Tab):
    name = "SQL"

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self._key: str | None = None
        self._sql = ""
        self._laid_out: tuple[str, int, list[Line]] = ("", 0, [])
        self._definition = ""  # what marks the line at which the selected op begins
        self._top: int | None = None  # None is that line
        self._shown = range(0)

    def sync(self) -> None:
        preview, rows = self.feed.preview, self.feed.rows
        spot = (preview and preview.spot) or (rows and rows.spot)
        if spot and spot.rows.key != self._key:
            from flowlets.ir.statement import standalone

            self._key, self._sql, self._top = spot.rows.key, standalone(spot.rows) + ";", None
            self._definition = f'_{to_identifier(spot.rows.label)}" AS'

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        if self._laid_out[:2] != (self._sql, width):
            lines = [part for line in self._sql.splitlines() for part in folded(coloured(line), width - 2, indent=4)]
            self._laid_out = self._sql, width, lines
        lines = self._laid_out[2]
        if self._top is None:
            self._top = next((at for at, line in enumerate(lines) if self._definition in plain(line)), len(lines))
        self._top = max(0, min(self._top, len(lines) - height))
        self._shown = range(self._top, min(self._top + height, len(lines)))
        return [[(" ", ""), *lines[index]] for index in self._shown]

    def move(self, rows: int, columns: int = 0) -> None:
        if self._top is not None:
            self._top = max(0, min(self._top + rows, len(self._laid_out[2]) - len(self._shown)))

    def footnote(self) -> Line:
        return [(f"lines {self._shown.start + 1:,}–{self._shown.stop:,} of {len(self._laid_out[2]):,}", "muted")]

    def copy(self) -> str | None:
        return self._sql
