"""Filtering a view in place: the prompt is in the footer, and the view follows each key."""

from __future__ import annotations

from flowlets.tui.kit.entry import TextInput
from flowlets.tui.kit.lines import Line
from flowlets.tui.kit.views import Dialog, View

_STEPS = {"down": 1, "ctrl+n": 1, "tab": 1, "up": -1, "ctrl+p": -1, "shift+tab": -1}


class ListFilter(Dialog):
    place = "footer"

    def __init__(self, view: View) -> None:
        self._view, self._entry = view, TextInput(view.query, selected=True)

    def press(self, key: str) -> bool:
        if key in ("enter", "ctrl+s") or (key == "backspace" and not self._entry.text):
            self.close()
        elif key in _STEPS:
            self._view.move(_STEPS[key])
        elif self._entry.press(key):
            self._view.filter(self._entry.text)
        return True

    def paste(self, text: str) -> None:
        self._entry.insert(text)
        self._view.filter(self._entry.text)

    def cancel(self) -> None:
        self._view.filter("")
        self.close()

    def hints(self) -> list[tuple[str, str]]:
        return [("enter", "keep"), ("↓↑", "move"), ("esc", "clear")]

    def draw(self, width: int, height: int) -> list[Line]:
        return [[("/", "key"), *self._entry.draw(width - 1, focused=True)[0]]]


def filtered_title(title: Line, query: str) -> Line:
    return [*title, (f" /{query}", "warn")] if query else title
