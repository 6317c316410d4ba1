"""The rows of a preview, of which only the pages that someone looked at are fetched."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column

if TYPE_CHECKING:
    from flowlets.preview.reader import Cells, PreviewReader
    from flowlets.preview.subject import Basis, PreviewPoint

PAGE_ROWS = 200
PAGE_COLUMNS = 40
_MOST_PAGES = 64

Page = tuple[int, int]  # its number down and across


@dataclass(eq=False)
class PreviewRows:
    spot: PreviewPoint
    basis: Basis
    count: int
    clock: str
    key: str  # equal keys mean equal rows
    _pages: dict[Page, Cells] = field(default_factory=dict)

    @classmethod
    def fetched(cls, reader: PreviewReader, spot: PreviewPoint, basis: Basis) -> PreviewRows:
        """Count the rows, and fetch their first page."""
        if spot.rows.reads_clock:
            reader.keep(spot.rows)  # so that every page is of one moment
        rows = cls(spot, basis, reader.count(spot.rows), reader.clock, reader.key(spot.rows))
        rows.fetch(reader, [(0, 0)])
        return rows

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.spot.rows.columns

    def has(self, row: int, column: int) -> bool:
        return (row // PAGE_ROWS, column // PAGE_COLUMNS) in self._pages

    def value(self, row: int, column: int) -> str | None:
        """A cell that it `has`, as text."""
        return self._pages[row // PAGE_ROWS, column // PAGE_COLUMNS][row % PAGE_ROWS][column % PAGE_COLUMNS]

    def missing(self, rows: range, columns: range) -> list[Page]:
        last_row, last_column = min(rows.stop, self.count) - 1, min(columns.stop, len(self.columns)) - 1
        downs = range(max(rows.start, 0) // PAGE_ROWS, last_row // PAGE_ROWS + 1)
        acrosses = range(max(columns.start, 0) // PAGE_COLUMNS, last_column // PAGE_COLUMNS + 1)
        return [(down, across) for down in downs for across in acrosses if (down, across) not in self._pages]

    def fetch(self, reader: PreviewReader, pages: Iterable[Page]) -> None:
        for page in pages:
            self._page(reader, *page)

    def row(self, reader: PreviewReader, row: int) -> list[str | None]:
        pages = (
            self._page(reader, row // PAGE_ROWS, first // PAGE_COLUMNS)
            for first in range(0, len(self.columns), PAGE_COLUMNS)
        )
        return [cell for page in pages for cell in page[row % PAGE_ROWS]]

    def _page(self, reader: PreviewReader, down: int, across: int) -> Cells:
        if (cells := self._pages.get((down, across))) is not None:
            return cells
        rows = range(down * PAGE_ROWS, min((down + 1) * PAGE_ROWS, self.count))
        columns = self.columns[across * PAGE_COLUMNS : (across + 1) * PAGE_COLUMNS]
        cells = (reader.page if down or across else reader.first_page)(self.spot.rows, rows, columns)
        if len(cells) != len(rows):
            raise FlowletsError("a source changed while its rows were shown", "reload them")
        # A new dict, since another thread draws from the old one.
        self._pages = dict([*self._pages.items(), ((down, across), cells)][-_MOST_PAGES:])
        return cells
