"""Edits one line of text, with readline's keys.

Textual's Input takes keys from a queue of its own, so over a slow link a key typed ahead can reach the wrong widget.
"""

from __future__ import annotations

import re

from rich.cells import cell_len

from flowlets.model.display import printable
from flowlets.tui.kit.lines import Line, character_at

_WORD = re.compile(r"\S{1,200}")  # a short one is not split between rows
_MOST_UNDOS = 200


class TextInput:
    def __init__(self, text: str = "", *, selected: bool = False) -> None:
        self.text = text
        self.caret = len(text)
        self.selected = selected and bool(text)  # a proposal: typing replaces it
        self._killed = ""  # what Ctrl+Y brings back
        self._past: list[tuple[str, int]] = []
        self._future: list[tuple[str, int]] = []
        self._in_word = False  # a word that is typed is one step of undo
        self._row_starts: list[int] = []

    def set(self, text: str, caret: int | None = None) -> None:
        self.text, self.caret, self.selected = text, len(text) if caret is None else caret, False

    def insert(self, text: str) -> None:
        before, after = ("", "") if self.selected else (self.text[: self.caret], self.text[self.caret :])
        self.set(before + text + after, len(before) + len(text))

    def press(self, key: str) -> bool:
        before = self.text, self.caret
        if key in ("ctrl+z", "ctrl+underscore", "ctrl+r"):
            take, give = (self._future, self._past) if key == "ctrl+r" else (self._past, self._future)
            if take:
                give.append(before)
                self.set(*take.pop())
            self._in_word = False
            return True
        if not self._edit(key):
            return False
        is_letter = len(key) == 1 and not key.isspace()
        if self.text != before[0] and not (is_letter and self._in_word):
            self._remember(*before)
        self._in_word = is_letter
        return True

    def _edit(self, key: str) -> bool:
        if len(key) == 1:
            self.insert(key)
        elif key in _MOVES:
            self.set(self.text, self._reach(_MOVES[key]))
        elif key in _DELETES:
            start, end = (0, len(self.text)) if self.selected else sorted((self.caret, self._reach(_DELETES[key])))
            if _DELETES[key] not in ("left", "right") and start < end:
                self._killed = self.text[start:end]
            self.set(self.text[:start] + self.text[end:], start)
        elif key in _CASES:
            end = self._reach("word right")
            head = self.text[: self.caret] + _CASES[key](self.text[self.caret : end])
            self.set(head + self.text[end:], len(head))
        elif key == "ctrl+y":
            self.insert(self._killed)
        elif key == "ctrl+t":
            at = min(self.caret, len(self.text) - 1)
            if at > 0:
                self.set(self.text[: at - 1] + self.text[at] + self.text[at - 1] + self.text[at + 1 :], at + 1)
        else:
            return False
        return True

    def _remember(self, text: str, caret: int) -> None:
        self._past, self._future = [*self._past[-_MOST_UNDOS:], (text, caret)], []
        self._in_word = False

    def click(self, x: int, row: int) -> None:
        """Put the caret on a cell of what `draw` last gave."""
        if 0 <= row < len(self._row_starts):
            start, end = [*self._row_starts, len(self.text) + 1][row : row + 2]
            self.set(self.text, min(start + character_at(self.text[start:end], x), end - 1, len(self.text)))

    def draw(self, width: int, *, focused: bool, most: int = 1) -> list[Line]:
        """The text on up to `most` rows: those around the caret."""
        rows: list[Line] = [[]]
        used = caret_row = 0
        first = max(0, self.caret - width * most * 2) if focused else 0
        starts = [first]
        style = "chosen underline" if self.selected and focused else ""
        for index, character in enumerate((self.text + " " * focused)[first : first + width * most * 4 + 1], first):
            shown = printable(character)
            word = _WORD.match(self.text, index) if most > 1 and self.text[index - 1 : index] == " " else None
            needed = cell_len(word[0]) if word and cell_len(word[0]) <= width // 2 else cell_len(shown)
            if used + needed > width:
                rows.append([])
                starts.append(index)
                used = 0
            used += cell_len(shown)
            if at_caret := focused and index == self.caret:
                caret_row = len(rows) - 1
            rows[-1].append((shown, "caret" if at_caret else style))
        top = max(0, caret_row - most + 1)
        self._row_starts = starts[top : top + most + 1]
        return rows[top : top + most]

    def _reach(self, target: str) -> int:
        before, after = self.text[: self.caret], self.text[self.caret :]
        word = r"\W*\w*"
        return {
            "left": max(self.caret - 1, 0),
            "right": min(self.caret + 1, len(self.text)),
            "start": before.rfind("\n") + 1,
            "end": self.caret + len(after.partition("\n")[0]),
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
    "alt+b": "word left",
    "ctrl+right": "word right",
    "alt+f": "word right",
}
_DELETES = {
    "backspace": "left",
    "delete": "right",
    "ctrl+d": "right",
    "ctrl+w": "word left",
    "alt+backspace": "word left",
    "alt+d": "word right",
    "ctrl+delete": "word right",
    "ctrl+u": "start",
    "ctrl+k": "end",
}


_CASES = {"alt+u": str.upper, "alt+l": str.lower, "alt+c": str.title}
# Those that do nothing here are listed too: as Escape and a letter, they would close a form and run an action.
READLINE_KEYS = {*_MOVES, *_DELETES, *_CASES, "alt+t", "alt+y", "alt+r", "alt+."}
