"""Edits one line of text, or several, with readline's keys.

Textual's Input takes keys from a queue of its own, so over a slow link a key typed ahead can reach the wrong widget.
"""

from __future__ import annotations

import re

from rich.cells import cell_len

from flowlets.model.display import printable
from flowlets.tui.kit.lines import Line

_WORD = re.compile(r"\S{1,200}")  # a short one is not split between rows


class TextInput:
    def __init__(self, text: str = "", *, selected: bool = False) -> None:
        self.text = text
        self.caret = len(text)
        self.selected = selected and bool(text)  # a proposal: typing replaces it

    def set(self, text: str, caret: int | None = None) -> None:
        self.text, self.caret, self.selected = text, len(text) if caret is None else caret, False

    def insert(self, text: str) -> None:
        before, after = ("", "") if self.selected else (self.text[: self.caret], self.text[self.caret :])
        self.set(before + text + after, len(before) + len(text))

    def press(self, key: str) -> bool:
        if len(key) == 1:
            self.insert(key)
        elif key in _MOVES:
            self.set(self.text, self._reach(_MOVES[key]))
        elif key in _DELETES:
            start, end = (0, len(self.text)) if self.selected else sorted((self.caret, self._reach(_DELETES[key])))
            self.set(self.text[:start] + self.text[end:], start)
        else:
            return False
        return True

    def draw(self, width: int, *, focused: bool, most: int = 1) -> list[Line]:
        """The text on up to `most` rows: those around the caret."""
        rows: list[Line] = [[]]
        used = caret_row = 0
        first = max(0, self.caret - width * most * 2) if focused else 0
        style = "chosen underline" if self.selected and focused else ""
        for index, character in enumerate((self.text + " " * focused)[first : first + width * most * 4 + 1], first):
            shown = printable(character)
            word = _WORD.match(self.text, index) if most > 1 and self.text[index - 1 : index] == " " else None
            needed = cell_len(word[0]) if word and cell_len(word[0]) <= width // 2 else cell_len(shown)
            if used + needed > width:
                rows.append([])
                used = 0
            used += cell_len(shown)
            if at_caret := focused and index == self.caret:
                caret_row = len(rows) - 1
            rows[-1].append((shown, "caret" if at_caret else style))
        top = max(0, caret_row - most + 1)
        return rows[top : top + most]

    def _reach(self, target: str) -> int:
        before, after = self.text[: self.caret], self.text[self.caret :]
        word = r"\W*\w*"
        return {
            "left": max(self.caret - 1, 0),
            "right": min(self.caret + 1, len(self.text)),
            "start": 0,
            "end": len(self.text),
            "word left": self.caret - len(re.findall(word, before[::-1])[0]),
            "word right": self.caret + len(re.findall(word, after)[0]),
        }[target]


_MOVES = {
    "left": "left",
    "ctrl+b": "left",
    "right": "right",
    "ctrl+f": "right",
    "home": "start",
    "ctrl+a": "start",
    "end": "end",
    "ctrl+e": "end",
    "ctrl+left": "word left",
    "ctrl+right": "word right",
}
_DELETES = {
    "backspace": "left",
    "delete": "right",
    "ctrl+d": "right",
    "ctrl+w": "word left",
    "ctrl+u": "start",
    "ctrl+k": "end",
}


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
