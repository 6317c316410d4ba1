"""Places each pane, for any size of terminal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from flowlets.tui.kit.lines import Line
from flowlets.tui.kit.views import View

NARROW = 64  # below this many columns, or SHORT rows, one pane shows at a time
SHORT = 14
WIDE = 130  # from here Ops and Graph are side by side


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def holds(self, x: int, y: int) -> bool:
        return self.x <= x < self.x + self.width and self.y <= y < self.y + self.height

    def cut_top(self, height: int) -> tuple[Box, Box]:
        return self._replace(height=height), self._replace(y=self.y + height, height=self.height - height)

    def cut_left(self, width: int) -> tuple[Box, Box]:
        return self._replace(width=width), self._replace(x=self.x + width, width=self.width - width)

    def centre(self, width: int, height: int) -> Box:
        width, height = min(width, self.width), min(height, self.height)
        return Box(self.x + (self.width - width) // 2, self.y + (self.height - height) // 3, width, height)


def arrange(area: Box, focus: str, upper: str, zoomed: bool, wanted: Mapping[str, int]) -> dict[str, Box]:
    """`upper` is whichever of Ops and Graph was used last; `wanted` is the rows that each pane could fill."""
    if zoomed or focus == "project" or area.width < NARROW or area.height < SHORT:
        return {focus: area}
    left, right = area.cut_left(min(max(area.width * 33 // 100, 24), 30 if area.width < WIDE else 40))
    if focus == "versions":  # messages and users need the room
        left, right = area.cut_left(min(area.width * 46 // 100, 70))
    versions_height = area.height * (55 if focus == "versions" else 30) // 100
    library, versions = left.cut_top(area.height - versions_height)
    uppers = ["ops", "graph"] if area.width >= WIDE else [upper]
    # While someone browses the library, the panes keep their size: each change would send the whole screen.
    rows = max(wanted[name] for name in uppers) + 2 if focus in uppers else 0
    top, preview = right.cut_top(min(max(rows, area.height * 38 // 100), area.height * 60 // 100))
    tops = top.cut_left(top.width * 55 // 100) if len(uppers) == 2 else (top,)
    return {"library": library, "versions": versions, **dict(zip(uppers, tops, strict=True)), "preview": preview}


class Frame(NamedTuple):
    rows: list[Line]  # each exactly as wide as the screen, and safe to print
    boxes: list[tuple[View, Box]]  # from the bottom up
