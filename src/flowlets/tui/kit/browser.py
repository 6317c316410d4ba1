"""Shows a full-screen list above the details of the row under its cursor, which may hold small tables."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from operator import eq

from flowlets.model.display import NULL
from flowlets.model.tables import Column
from flowlets.model.types import is_number
from flowlets.tui.kit.lines import GAP, Line, cells, fit, joined, plain, width_of
from flowlets.tui.kit.views import Cursor, Dialog

_PAN = 24


class Browser(Dialog):
    place = "full"

    def __init__(self) -> None:
        self.cursor = Cursor()
        self.reading = False  # the details have the screen, and the cursor keys
        self._top = self._left = self._list_height = self._height = self._width = 0
        self._laid_out: tuple[object, Sequence[Line], int] = (None, [], 0)

    def count(self) -> int:
        raise NotImplementedError

    def row(self, index: int, width: int) -> Line:
        raise NotImplementedError

    def details(self, width: int) -> Sequence[Line]:
        """Of the row under the cursor. Lines may be wider than `width`."""
        raise NotImplementedError

    def edition(self) -> object:
        """Changes whenever the details of the row under the cursor do."""
        raise NotImplementedError

    def empty(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def move(self, rows: int) -> None:
        if self.reading:
            self.scroll(rows)
        else:
            self.cursor.move(rows, self.count())
            self._top = self._left = 0

    def scroll(self, rows: int) -> None:
        self._top = max(0, min(self._top + rows, len(self._laid_out[1]) - self._height))

    def pan(self, columns: int) -> None:
        self._left = max(0, min(self._left + columns * _PAN, self._laid_out[2] - self._width))

    def click(self, x: int, y: int) -> None:
        if not self.reading and y < self._list_height:
            self.move(self.cursor.top + y - self.cursor.index)

    def cancel(self) -> None:
        if self.reading:
            self.reading = False
        else:
            self.close()

    def copy(self) -> str | None:
        return "\n".join(plain(line).rstrip() for line in self._laid_out[1])

    def footnote(self) -> Line:
        if not self.count():
            return []
        (_, lines, width), key = self._laid_out, self.ui.key_for
        across = [(f"{key('browser.left')}/{key('browser.right')}", "key"), (" more columns", "muted")]
        keys = "j/k" if self.reading else f"{key('browser.down')}/{key('browser.up')}"
        down = [(keys, "key"), (f" lines {self._top + 1:,}–{self._top + self._height:,} of {len(lines):,}", "muted")]
        return joined([across * (width > self._width), down * (len(lines) > self._height)], GAP)

    def draw(self, width: int, height: int) -> list[Line]:
        if not (count := self.count()):
            return self.empty(width, height)
        self.cursor.move(0, count)
        self._list_height = 1 if self.reading else min(count, max(height // 3, 1))
        rows = self.cursor.draw(count, lambda at: self.row(at, width - 2), width, self._list_height, not self.reading)
        self._width, self._height = width - 2, height - self._list_height - 1
        if self._laid_out[0] != (edition := (self.cursor.index, width, self.edition())):
            lines = self.details(self._width)
            self._laid_out = (edition, lines, max(map(width_of, lines), default=0))
        self.scroll(0)
        position = f" {self.cursor.index + 1:,} of {count:,} ─" if count > self._list_height else ""
        shown = self._laid_out[1][self._top : self._top + self._height]
        return [
            *rows,
            [("─" * (width - len(position)), "border"), (position, "muted")],
            *([(" ", ""), *cells(line, self._left, self._left + width)] for line in shown),
        ]


Row = Sequence[str | None]

_WIDEST = 40
_STYLES = {"+": "added", "-": "removed", "~": "changed", " ": ""}


def table_lines(columns: Sequence[Column], rows: Sequence[Row], sign: str = " ") -> list[Line]:
    """Under the sign ~, a row ends in a column's name, its old cell and its new one."""
    body = [_changed_cells(row) if sign == "~" else [_cell(text, _STYLES[sign]) for text in row] for row in rows]
    head: list[Line] = [[(column.name, "muted underline")] for column in columns]
    widths = [min(max(width_of(row[at]) for row in (head, *body)), _WIDEST) for at in range(len(columns))]

    def line(mark: str, row: Sequence[Line]) -> Line:
        fitted = (
            fit(cell, width, right=is_number(column.type))
            for cell, width, column in zip(row, widths, columns, strict=True)
        )
        return [(f"{mark} ", _STYLES[mark]), *joined(fitted, GAP)]

    return [line(" ", head), *(line(sign, row) for row in body)]


def _cell(text: str | None, style: str) -> Line:
    if text is None:
        return [(NULL, "null")]
    return [(f"'{text}'" if text != text.strip() or not text else text, style)]


def _changed_cells(row: Row) -> list[Line]:
    *key, name, old, new = row
    # Two long values are shown from just before where they part.
    shared = sum(1 for _ in takewhile(bool, map(eq, old or "", new or "")))
    if old and new and shared > _WIDEST // 2 and max(len(old), len(new)) > _WIDEST:
        old, new = (f"…{text[shared - 10 :]}" for text in (old, new))
    keys = [[("", "")] if text == "" else _cell(text, "") for text in key]
    return [*keys, [(name or "", "bold")], _cell(old, "removed"), _cell(new, "added")]
