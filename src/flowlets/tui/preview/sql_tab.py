"""The SQL tab: one statement that gives the selected rows in plain DuckDB."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.model.names import to_identifier
from flowlets.tui.kit.lines import Line, folded, plain
from flowlets.tui.kit.sql_styles import coloured
from flowlets.tui.preview.tabs import Tab

if TYPE_CHECKING:
    from flowlets.tui.preview.feed import Feed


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
