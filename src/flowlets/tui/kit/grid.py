"""Draws a table of any size with a cursor in it. It asks only for the cells that it shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from flowlets.model.display import NULL
from flowlets.model.tables import Column
from flowlets.model.types import is_integer, is_list, is_number, is_struct
from flowlets.tui.kit.lines import Line, crop, fit, styled, width_of
from flowlets.tui.kit.views import Cursor

_SHORT = {
    "VARCHAR": "text",
    "BOOLEAN": "bool",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    "TIME WITH TIME ZONE": "timetz",
    '"NULL"': "null",
}


def short_type(type_name: str) -> str:
    if is_list(type_name):
        return "list"
    if is_struct(type_name):
        return "struct"
    if is_integer(type_name):
        return "int"
    name = type_name.partition("(")[0]
    return "dec" if name == "DECIMAL" else _SHORT.get(name, name.lower())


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


HEADER = 2  # lines: the names, then the types
_GAP = 2
_USUAL_TEXT = 28  # the width that a column of text gets while others wait for room
_MEASURED = 100  # rows; more than the screen shows, so that columns do not jump at every page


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
        self.visible = range(0), range(0)  # the rows and columns last drawn
        self._left = 0
        self._widths: dict[int, int] = {}
        self._measured: set[tuple[int, int]] = set()
        self._edges: list[int] = []

    def show(self, cells: Cells) -> None:
        """Other rows. A cursor that was moved stays on the column of the same name."""
        names = [column.name for column in cells.columns]
        if self.column and (current := self.current()) and current.name in names:
            self.column = names.index(current.name)
        self.cells, self._widths, self._measured = cells, {}, set()
        self.move(0, 0)

    def current(self) -> Column | None:
        return self.cells.columns[self.column] if self.cells and self.cells.columns else None

    def move(self, rows: int, columns: int = 0) -> None:
        if self.cells:
            self.rows.move(rows, self.cells.count)
            self.column = max(0, min(self.column + columns, len(self.cells.columns) - 1))

    def click(self, x: int, y: int) -> None:
        column = self._left + sum(x >= edge for edge in self._edges)
        self.move(self.rows.top + y - HEADER - self.rows.index if y >= HEADER else 0, column - self.column)

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        if (cells := self.cells) is None or not cells.columns:
            return []
        rows = self.rows.window(cells.count, max(height - HEADER, 1))
        indent = 1 + width_of(cells.mark(0))
        widths = self._fitted(cells, rows, max(width - indent - 1, 1))
        self.visible = rows, range(self._left, self._left + len(widths))
        self._edges = [indent + sum(widths[: end + 1]) + _GAP * (end + 1) for end in range(len(widths) - 1)]
        shown = list(zip(self.visible[1], widths, strict=True))

        def line(parts: list[Line], chosen: str = "") -> Line:
            drawn: Line = []
            for (index, room), part in zip(shown, parts, strict=True):
                cell = fit(part, room, right=is_number(cells.columns[index].type))
                drawn += [*(styled(cell, chosen) if chosen and index == self.column else cell), (" " * _GAP, "")]
            return drawn[:-1]

        columns = [cells.columns[index] for index in self.visible[1]]
        names = line([[(column.name, "bold")] for column in columns], "accent underline" if focused else "")
        more = self.visible[1].stop < len(cells.columns)
        lines = [
            [
                *fit([("‹".ljust(indent) if self._left else " " * indent, "accent"), *names], width - 1),
                ("›" * more, "accent"),
            ],
            [(" " * indent, ""), *line([[(short_type(column.type), "muted")] for column in columns])],
        ]
        for row in rows:
            here = focused and row == self.rows.index
            values = [[("…", "faint")] if (cell := cells.cell(row, index)) is None else cell for index, _ in shown]
            lines.append([("▸" if here else " ", "accent"), *cells.mark(row), *line(values, "cursor bold" * here)])
        return lines

    def _fitted(self, cells: Cells, rows: range, room: int) -> list[int]:
        """The widths of the columns that show, after scrolling so that the cursor's is whole."""

        def usual(index: int) -> int:
            wanted = self._width(cells, rows, index)
            return min(wanted if is_number(cells.columns[index].type) else min(wanted, _USUAL_TEXT), room)

        leftmost, taken = self.column, usual(self.column)
        while leftmost > min(self._left, self.column) and (taken := taken + _GAP + usual(leftmost - 1)) <= room:
            leftmost -= 1
        self._left = leftmost
        widths: list[int] = []
        spare = room
        for index in range(self._left, len(cells.columns)):
            if spare < min(usual(index), 5):
                return widths
            widths.append(min(usual(index), spare))
            spare -= widths[-1] + _GAP
        spare += _GAP
        for position, given in enumerate(widths):
            extra = min(self._width(cells, rows, self._left + position) - given, spare)
            widths[position], spare = given + extra, spare - extra
        return widths

    def _width(self, cells: Cells, rows: range, index: int) -> int:
        """What the column needs for the rows seen so far."""
        column = cells.columns[index]
        width = self._widths.get(index) or max(width_of([(column.name, "")]), len(short_type(column.type)))
        for block in range(rows.start // _MEASURED, (rows.stop + _MEASURED - 1) // _MEASURED):
            if (index, block) not in self._measured and cells.cell(block * _MEASURED, index) is not None:
                self._measured.add((index, block))
                measured = range(block * _MEASURED, min((block + 1) * _MEASURED, cells.count))
                width = max(width, *(width_of(crop(cells.cell(row, index) or [], 200)) for row in measured))
        self._widths[index] = width
        return width
