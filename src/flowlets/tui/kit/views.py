"""Defines what fills a frame on the screen, and a cursor for its rows.

A view is drawn anew after every key, and only the cells that changed are sent. So it holds no picture of its own and
never asks for a repaint, and `draw` must cost no more than the rows that it shows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, Protocol, TypeVar

from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.tui.kit.lines import Line, fit, styled

FAR = 10**15  # a move that reaches either end of anything


T = TypeVar("T")


class Host(Protocol):
    """What a view needs of the app. A view that needs more declares `ui: Workbench`."""

    def close(self, dialog: Dialog) -> None: ...

    def key_for(self, id: str) -> str: ...

    def run(
        self,
        work: Callable[[Job], T],
        done: Callable[[T], object] | None = None,
        *,
        failed: Callable[[FlowletsError], object] | None = None,
        label: str = "",
        hold: bool = False,
    ) -> Job: ...


class View:
    scope = ""  # the name by which actions choose this view
    query = ""  # of its filter
    ui: Host

    def title(self) -> Line:
        """At the left of the top edge."""
        return []

    def status(self) -> Line:
        """At the right of the top edge."""
        return []

    def footnote(self) -> Line:
        """At the right of the bottom edge."""
        return []

    def draw(self, width: int, height: int) -> list[Line]:
        """The inside of the frame. Lines are cut and padded to fit."""
        raise NotImplementedError

    def move(self, rows: int) -> None:
        """The cursor keys, the page keys and the wheel; `FAR` and `-FAR` are the two ends."""

    def click(self, x: int, y: int) -> None:
        """A click, in the cells that `draw` filled."""

    def drag(self, x: int, y: int) -> None:
        """The mouse moved there with its button held."""

    def pan(self, columns: int) -> None:
        """The sideways wheel."""

    def filter(self, query: str) -> None:
        """Show only what matches, for a view that has the filter key."""

    def copy(self) -> str | None:
        """What the copy key takes."""
        return None


class Dialog(View):
    """It takes all keys while it is on top. With a `scope`, those that `press` leaves go to that scope's actions."""

    place: Literal["center", "top", "full", "footer"] = "center"  # "top" keeps the preview in view
    wanted_width = 72

    @property
    def takes_text(self) -> bool:
        """Whether letters are text now, so that Alt with a letter is one of readline's keys."""
        return False

    def wanted_height(self, width: int) -> int:
        return FAR

    def hints(self) -> list[tuple[str, str]]:
        """Keys and what they do, for the footer."""
        return [("esc", "close")]

    def press(self, key: str) -> bool:
        """Take a key: one character for text, else a name such as "enter" or "ctrl+s". False leaves it."""
        return False

    def paste(self, text: str) -> None:
        """Pasted text, which is never taken as keys."""

    def sync(self) -> None:
        """As for a pane."""

    def shut_down(self) -> None:
        """Called when it closes, and when the app ends while it is open."""

    def cancel(self) -> None:
        """Escape or Ctrl+G."""
        self.close()

    def close(self) -> None:
        self.ui.close(self)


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
