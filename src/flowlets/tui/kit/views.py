"""What fills a frame on the screen: a pane or a dialog.

A view is drawn anew after every key, and only the cells that changed are sent. So it holds no picture of its own and
never asks for a repaint, and `draw` must cost no more than the rows that it shows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from flowlets.tui.kit.lines import Line

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

FAR = 10**15  # a move that reaches either end of anything


class View:
    scope = ""  # the name by which actions choose this view
    query = ""  # of its filter
    ui: Workbench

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

    def filter(self, query: str) -> None:
        """Show only what matches, for a view that has the filter key."""

    def copy(self) -> str | None:
        """What the copy key takes."""
        return None


class Pane(View):
    name = ""

    def __init__(self, ui: Workbench) -> None:
        self.ui = ui

    @property
    def focused(self) -> bool:
        return self.ui.focus == self.scope and all(dialog.place == "footer" for dialog in self.ui.dialogs)

    def title(self) -> Line:
        return [(self.name, "title")]

    def sync(self) -> None:
        """Called after every key and every finished task, seen or not: the place to notice changes and start work."""

    def wanted_height(self) -> int:
        """How many rows it could fill, for the panes that share the screen with the preview."""
        return 0


class Dialog(View):
    """It takes all keys while it is on top. With a `scope`, those that `press` leaves go to that scope's actions."""

    place: Literal["center", "top", "full", "footer"] = "center"  # "top" keeps the preview in view
    wanted_width = 72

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

    def cancel(self) -> None:
        """Escape or Ctrl+G."""
        self.close()

    def close(self) -> None:
        self.ui.close(self)
