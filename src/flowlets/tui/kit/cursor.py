"""A cursor in a list of any length, and the window of rows around it."""

from __future__ import annotations

from collections.abc import Callable

from flowlets.tui.kit.lines import Line, fit, styled


class Cursor:
    def __init__(self, index: int = 0) -> None:
        self.index = index
        self.top = 0

    def move(self, rows: int, count: int) -> None:
        self.index = max(0, min(self.index + rows, count - 1))

    def window(self, count: int, height: int) -> range:
        """The rows to show. It jumps by half a page: scrolling by one would send the whole pane for each key."""
        self.move(0, count)
        if not self.top <= self.index < self.top + height:
            self.top = self.index - height // 2
        self.top = max(0, min(self.top, count - height))
        return range(self.top, min(count, self.top + height))

    def draw(self, count: int, row: Callable[[int], Line], width: int, height: int, focused: bool) -> list[Line]:
        """`row` gives one row, for `width - 1` cells: the first cell is the cursor's mark."""
        return [marked(row(index), width, index == self.index, focused) for index in self.window(count, height)]

    def position(self, count: int) -> Line:
        return [(f"{self.index + 1:,} of {count:,}", "muted")] if count else []


def marked(line: Line, width: int, chosen: bool, focused: bool) -> Line:
    if not chosen:
        return [(" ", ""), *line]
    if focused:  # quiet colours cannot be read on the cursor's
        line = [(text, "" if style in ("muted", "faint") else style) for text, style in line]
    return styled(fit([("▸", "accent"), *line], width), "cursor" if focused else "chosen")
