"""Defines a tab of the Preview pane, the base of those that show a grid, and the one that shows SQL."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.model.job import Job
from flowlets.model.names import to_identifier
from flowlets.model.tables import Column
from flowlets.model.types import is_number
from flowlets.preview.rows import PAGE_ROWS, Page, PreviewRows
from flowlets.tui.feed import Feed
from flowlets.tui.kit.grid import Grid, value_line
from flowlets.tui.kit.highlight import coloured
from flowlets.tui.kit.lines import Line, folded, plain, restyled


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


def index_in(value: str, sought: str) -> int:
    """Find a text in a cell. Case counts only if the text has a capital."""
    return (value.lower() if sought == sought.lower() else value).find(sought)


class RowCells:
    def __init__(self, rows: PreviewRows) -> None:
        self.rows = rows
        self.sought = ""  # a text to mark wherever it stands
        self.columns: Sequence[Column] = rows.columns
        self.count = rows.count

    def cell(self, row: int, column: int) -> Line | None:
        if not self.rows.has(row, column):
            return None
        value = self.rows.value(row, column)
        line = value_line(value, "number" if is_number(self.columns[column].type) else "")
        if self.sought and value and (at := index_in(value, self.sought)) >= 0:
            return restyled(line, at, at + len(self.sought), "warn bold underline")
        return line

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
            slot = f"pages of {id(self)}"
            job = self.feed.ask(rows, lambda reader: rows.fetch(reader, wanted), self._fetched, "fetching rows", slot)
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
