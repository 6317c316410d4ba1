"""The one widget. Textual paints it whole after a resize or a suspend; between those it sends its own changes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from flowlets.tui.kit.lines import Line, width_of
from flowlets.tui.themes import Theme, for_terminal
from flowlets.tui.wire import Pen, pen_of, update


class Surface(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Surface { width: 100%; height: 100%; }"

    def __init__(self, send: Callable[[str], None], colour_system: str | None) -> None:
        super().__init__()
        self._send, self._colour_system = send, colour_system
        self._rows: list[Line] = []
        self._theme: Theme | None = None
        self._style_for: Callable[[str], Style] = lambda _: Style()
        self._pen_for: Callable[[str], Pen] = lambda _: Pen()

    def show(self, rows: list[Line], theme: Theme) -> None:
        before, self._rows = self._rows, rows
        if theme is not self._theme:
            self._theme = theme
            self._style_for = cache(lambda names: for_terminal(theme.style(names), self._colour_system))
            self._pen_for = cache(lambda names: pen_of(self._style_for(names)))
            self.refresh()
        elif _size(rows) != _size(before):
            self.refresh()
        elif changes := update(before, rows, self._pen_for):
            self._send(changes)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Past Textual's cache of lines, which does not know what `show` has sent."""
        return [self.render_line(y).crop_extend(crop.x, crop.right, None) for y in crop.line_range]

    def render_line(self, y: int) -> Strip:
        row = self._rows[y] if y < len(self._rows) else []
        return Strip(Segment(text, self._style_for(names)) for text, names in row).simplify()


def _size(rows: list[Line]) -> tuple[int, int]:
    return (width_of(rows[0]) if rows else 0), len(rows)
