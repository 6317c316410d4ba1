"""The one widget. It shows a frame, and repaints only the cells that differ from the last one."""

from __future__ import annotations

from itertools import takewhile

from rich.cells import cell_len
from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from flowlets.tui.kit.lines import Line
from flowlets.tui.themes import Theme


class Surface(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Surface { width: 100%; height: 100%; }"

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Line] = []
        self._theme: Theme | None = None

    def show(self, rows: list[Line], theme: Theme) -> None:
        before, self._rows = self._rows, rows
        if theme is not self._theme or len(rows) != len(before):
            self._theme = theme
            self.refresh()
            return
        changes = [_change(y, old, new) for y, (old, new) in enumerate(zip(before, rows, strict=True)) if old != new]
        if changes:
            self.refresh(*changes)

    def render_line(self, y: int) -> Strip:
        if self._theme is None or y >= len(self._rows):
            return Strip.blank(self.size.width)
        segments: list[Segment] = []
        for text, names in self._rows[y]:
            style = self._theme.style(names)
            last = segments[-1].style if segments else None
            # A blank shows no ink, so it joins its neighbour and saves a change of colour on the wire.
            blank = text.isspace() and not (
                style.reverse or style.underline or (last and (last.reverse or last.underline))
            )
            if last and (last == style or (blank and last.bgcolor == style.bgcolor)):
                segments[-1] = Segment(segments[-1].text + text, last)
            elif text:
                segments.append(Segment(text, style))
        return Strip(segments)


def _change(y: int, old: Line, new: Line) -> Region:
    width = sum(cell_len(text) for text, _ in new)
    start, end = _alike(old, new), _alike(old[::-1], new[::-1])
    return Region(start, y, max(width - start - end, 1), 1)


def _alike(old: Line, new: Line) -> int:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))
    return sum(cell_len(text) for (text, _), _ in pairs)
