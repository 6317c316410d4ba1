"""Text of several lines being typed."""

from __future__ import annotations

import re

from flowlets.tui.kit.entry import TextInput

_ROWS = {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}
_ON_ITS_LINE = ("home", "ctrl+a", "end", "ctrl+e", "ctrl+u", "ctrl+k")
_MOST_UNDOS = 200


class Buffer(TextInput):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.caret = len(text.rstrip())
        self._past: list[tuple[str, int]] = []
        self._in_word = False
        self._goal: int | None = None  # the column that up and down keep to, across shorter lines

    @property
    def spot(self) -> tuple[int, int]:
        """The caret's line and column, from 0."""
        return self.text.count("\n", 0, self.caret), self.caret - self._line_start()

    def go_to(self, line: int, column: int) -> None:
        lines = self.text.split("\n")
        line = max(0, min(line, len(lines) - 1))
        self.caret = sum(len(above) + 1 for above in lines[:line]) + min(column, len(lines[line]))

    def replace(self, start: int, text: str) -> None:
        """From `start` up to the caret, as one step of undo."""
        self._remember(self.text, self.caret)
        self.set(self.text[:start] + text + self.text[self.caret :], start + len(text))

    def press(self, key: str) -> bool:
        before, goal, self._goal = (self.text, self.caret), self._goal, None
        if key == "ctrl+z":
            self.set(*(self._past.pop() if self._past else before))
            self._in_word = False
            return True
        if key in _ROWS:
            line, column = self.spot
            self._goal = column if goal is None else goal
            self.go_to(line + _ROWS[key], self._goal)
        elif key == "enter":
            self.insert("\n" + re.findall(r"^[ \t]*", self.text[self._line_start() : self.caret])[0])
        elif key == "ctrl+k" and self.text[self.caret :].startswith("\n"):
            super().press("delete")
        elif key in _ON_ITS_LINE:
            self._press_on_line(key)
        elif not super().press(key):
            return False
        is_letter = len(key) == 1 and not key.isspace()
        if self.text != before[0] and not (is_letter and self._in_word):
            self._remember(*before)
        self._in_word = is_letter
        return True

    def _press_on_line(self, key: str) -> None:
        start, end = self._line_start(), (self.text + "\n").index("\n", self.caret)
        line = TextInput()
        line.set(self.text[start:end], self.caret - start)
        line.press(key)
        self.set(self.text[:start] + line.text + self.text[end:], start + line.caret)

    def _line_start(self) -> int:
        return self.text.rfind("\n", 0, self.caret) + 1

    def _remember(self, text: str, caret: int) -> None:
        self._past = [*self._past[-_MOST_UNDOS:], (text, caret)]
        self._in_word = False
