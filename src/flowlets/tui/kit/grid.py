"""Draws a table of any size with a cursor in it. It asks only for the cells that it shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Protocol

from flowlets.model.display import NULL
from flowlets.model.tables import Column
from flowlets.model.types import is_float, is_list, is_number, item_type
from flowlets.tui.kit.lines import Line, crop, fit, plain, styled, width_of
from flowlets.tui.kit.views import Cursor

HEADER = 2  # lines: the names, then the types
_GAP = 2
_USUAL_TEXT = 28  # the width that a column of text gets while others wait for room
_MEASURED = 100  # rows; more than the screen shows, so that columns do not jump at every page
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_SHORT = {"TIMESTAMP WITH TIME ZONE": "timestamptz", "TIME WITH TIME ZONE": "timetz", '"NULL"': "null"}


def short_type(type_name: str) -> str:
    """Name a type as SQL and the forms do, without what stands in its brackets."""
    if is_list(type_name):
        return f"{short_type(item_type(type_name))}[]"
    name = type_name.partition("(")[0]
    return _SHORT.get(name, name.lower())


def value_line(value: str | None, style: str = "") -> Line:
    """Spaces at either end show as dots: they are why two equal-looking keys do not match."""
    if value is None:
        return [(NULL, "null")]
    if value == NULL:
        return [(f'"{NULL}"', style)]
    inner = value.strip(" ")
    if inner == value:
        return [(value, style)]
    before = len(value) - len(value.lstrip(" "))
    return [("·" * before, "faint"), (inner, style), ("·" * (len(value) - len(inner) - before), "faint")]


class Cells(Protocol):
    @property
    def columns(self) -> Sequence[Column]: ...

    @property
    def count(self) -> int: ...

    def cell(self, row: int, column: int) -> Line | None:
        """None while it is not fetched."""

    def mark(self, row: int) -> Line:
        """What stands before a row; equally wide for every row."""


class Grid:
    def __init__(self) -> None:
        self.rows = Cursor()
        self.column = 0
        self.cells: Cells | None = None
        self.visible = range(0)  # the rows last drawn
        self.frozen = 0  # so many columns stay at the left
        self.wide: Container[str] = ()  # these get all the room that their values need
        self.signs: Mapping[str, Line] = {}  # what follows a column's name
        self._left = 0
        self._widths: dict[int, int] = {}
        self._measured: set[tuple[int, int]] = set()
        self._fractions: dict[int, int] = {}  # the longest, with its point, in each column of floats
        self._ends: list[tuple[int, int]] = []  # each column that was drawn, and the cell at which it ends

    def show(self, cells: Cells) -> None:
        """Other rows. A cursor that was moved stays on the column of the same name."""
        names = [column.name for column in cells.columns]
        if self.column and (current := self.current()) and current.name in names:
            self.column = names.index(current.name)
        self.cells, self._widths, self._measured, self._fractions = cells, {}, set(), {}
        self.move(0, 0)

    def current(self) -> Column | None:
        return self.cells.columns[self.column] if self.cells and self.cells.columns else None

    def move(self, rows: int, columns: int = 0) -> None:
        if self.cells:
            self.rows.move(rows, self.cells.count)
            self.column = max(0, min(self.column + columns, len(self.cells.columns) - 1))

    def click(self, x: int, y: int) -> None:
        column = next((index for index, end in self._ends if x < end), self._ends[-1][0] if self._ends else 0)
        self.move(self.rows.top + y - HEADER - self.rows.index if y >= HEADER else 0, column - self.column)

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        if (cells := self.cells) is None or not cells.columns:
            return []
        rows = self.visible = self.rows.window(cells.count, max(height - HEADER, 1))
        indent = 1 + width_of(cells.mark(0))
        room = max(width - indent - 1, 1)
        pinned = self._pinned(cells, room)
        shown = pinned | self._fitted(
            cells, len(pinned), room - sum(pinned.values()) - _GAP * len(pinned) - bool(pinned)
        )
        gaps = {index: " │ " if index == len(pinned) - 1 else " " * _GAP for index in shown}
        ends = accumulate(given + len(gaps[index]) for index, given in shown.items())
        self._ends = [(index, indent + end) for index, end in zip(shown, ends, strict=True)]
        layout = [
            (index, shown[index], is_number(cells.columns[index].type), (gap, "" if gap.isspace() else "border"))
            for index, gap in gaps.items()
        ]

        def line(part: Callable[[int], Line], chosen: str = "") -> Line:
            drawn: Line = []
            for index, given, is_right, gap in layout:
                cell = fit(part(index), given, right=is_right)
                drawn += [*(styled(cell, chosen) if chosen and index == self.column else cell), gap]
            return drawn[:-1]

        names = line(lambda index: self._heading(cells.columns[index]), "accent underline" if focused else "")
        before, after = self._left > len(pinned), max(shown) + 1 < len(cells.columns)
        lines = [
            [*fit([(("‹" if before else "").ljust(indent), "accent"), *names], width - 1), ("›" * after, "accent")],
            [(" " * indent, ""), *line(lambda index: [(short_type(cells.columns[index].type), "muted")])],
        ]
        for row in rows:
            here = focused and row == self.rows.index
            values = line(partial(self._cell, cells, row), "cursor bold" if here else "")
            lines.append([("▸" if here else " ", "accent"), *cells.mark(row), *values])
        return lines

    def _heading(self, column: Column) -> Line:
        return [(column.name, "bold"), *self.signs.get(column.name, ())]

    def _cell(self, cells: Cells, row: int, index: int) -> Line:
        """Pad a float on the right, so that the decimal points of its column line up."""
        if (cell := cells.cell(row, index)) is None:
            return [("…", "faint")]
        own = _fraction(cell) if index in self._fractions else None
        return cell if own is None else [*cell, (" " * (self._fractions[index] - own), "")]

    def _usual(self, cells: Cells, index: int, room: int) -> int:
        column, wanted = cells.columns[index], self._width(cells, index)
        return min(wanted if is_number(column.type) or column.name in self.wide else min(wanted, _USUAL_TEXT), room)

    def _pinned(self, cells: Cells, room: int) -> dict[int, int]:
        """Give the widths of the frozen columns: those that leave a third of the room to the others."""
        widths: dict[int, int] = {}
        for index in range(min(self.frozen, len(cells.columns) - 1)):
            width = self._usual(cells, index, room // 2)
            if sum(widths.values()) + width + _GAP * (index + 1) > room * 2 // 3:
                break
            widths[index] = width
        return widths

    def _fitted(self, cells: Cells, first: int, room: int) -> dict[int, int]:
        """Give the widths of the columns from `first` on that show, after scrolling so that the cursor's is whole."""
        self._left = max(self._left, first)
        if self.column >= first:
            leftmost, taken = self.column, self._usual(cells, self.column, room)
            while leftmost > min(self._left, self.column):
                taken += _GAP + self._usual(cells, leftmost - 1, room)
                if taken > room:
                    break
                leftmost -= 1
            self._left = leftmost
        self._left = min(self._left, len(cells.columns) - 1)
        taken = -_GAP
        for index in reversed(
            range(first, len(cells.columns)) if self._left > first else ()
        ):  # after a resize or a zoom, more may fit at the left
            taken += _GAP + self._usual(cells, index, room)
            if taken > room:
                break
            self._left = min(self._left, index)
        widths: dict[int, int] = {}
        spare = room
        for index in range(self._left, len(cells.columns)):
            usual = self._usual(cells, index, room)
            if spare < min(usual, 5):
                return widths
            widths[index] = min(usual, spare)
            spare -= widths[index] + _GAP
        spare += _GAP
        for index, given in widths.items():
            extra = min(self._width(cells, index) - given, spare)
            widths[index], spare = given + extra, spare - extra
        return widths

    def _width(self, cells: Cells, index: int) -> int:
        """Measure what the column needs for the rows seen so far."""
        column, rows = cells.columns[index], self.visible
        width = self._widths.get(index, 0)
        for block in range(rows.start // _MEASURED, (rows.stop + _MEASURED - 1) // _MEASURED):
            if (index, block) not in self._measured and cells.cell(block * _MEASURED, index) is not None:
                self._measured.add((index, block))
                measured = range(block * _MEASURED, min((block + 1) * _MEASURED, cells.count))
                if is_float(column.type):
                    before = self._fractions.get(index, 0)
                    longest = max(before, *(_fraction(cells.cell(row, index) or []) or 0 for row in measured))
                    self._fractions[index], width = longest, width + longest - before
                width = max(width, *(width_of(crop(self._cell(cells, row, index), 400)) for row in measured))
        self._widths[index] = width
        return max(width, width_of(self._heading(column)), len(short_type(column.type)))


def _fraction(cell: Line) -> int | None:
    """Count the characters from a number's point on. None for NULL, NaN and a number with an exponent."""
    number = _PLAIN_NUMBER.fullmatch(plain(cell))
    return len(number[1] or "") if number else None
