"""Edits SQL of several lines: selection, undo, suggestions, and a mark on the place of an error.

It is not Textual's TextArea, which takes keys from a queue of its own and paints whole lines.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from flowlets.model.errors import FlowletsError
from flowlets.tui.kit.entry import TextInput
from flowlets.tui.kit.fields import Completion
from flowlets.tui.kit.highlight import coloured
from flowlets.tui.kit.lines import (
    Line,
    cells,
    character_at,
    crop,
    error_lines,
    fit,
    indented,
    plain,
    restyled,
    spread,
    width_of,
)
from flowlets.tui.kit.views import Cursor, marked

_ROWS = {"up": -1, "down": 1, "pageup": -10, "pagedown": 10, "ctrl+home": -(10**9), "ctrl+end": 10**9}
_MOTIONS = {*_ROWS, "left", "right", "home", "end", "ctrl+left", "ctrl+right", "ctrl+a", "ctrl+e", "ctrl+b", "ctrl+f"}
_CHOOSING = {"ctrl+n": 1, "down": 1, "ctrl+p": -1, "up": -1}


class Buffer(TextInput):
    """Text of several lines. Shift with a motion selects, and so does any motion after Ctrl+Space."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.caret = len(text.rstrip())
        self.anchor: int | None = None  # the other end of the selection
        self._marking = False
        self._goal: int | None = None  # the column that up and down keep to, across shorter lines

    @property
    def spot(self) -> tuple[int, int]:
        """The caret's line and column, from 0."""
        return self.text.count("\n", 0, self.caret), self.caret - self._reach("start")

    @property
    def selection(self) -> tuple[int, int]:
        other = self.caret if self.anchor is None else self.anchor
        return min(other, self.caret), max(other, self.caret)

    @property
    def selected_text(self) -> str:
        return self.text[slice(*self.selection)]

    def deselect(self) -> None:
        self.anchor, self._marking = None, False

    def go_to(self, line: int, column: int) -> None:
        lines = self.text.split("\n")
        line = max(0, min(line, len(lines) - 1))
        self.caret = sum(len(above) + 1 for above in lines[:line]) + min(column, len(lines[line]))

    def replace(self, start: int, end: int, text: str) -> None:
        """Replace a part of the text, as one step of undo."""
        self._remember(self.text, self.caret)
        self.set(self.text[:start] + text + self.text[end:], start + len(text))
        self.deselect()

    def press(self, key: str) -> bool:
        motion = key.replace("shift+", "")
        if key in ("ctrl+@", "ctrl+space"):
            self.anchor, self._marking = self.caret, True
            return True
        if motion not in _MOTIONS:
            taken = super().press(key)
            self.deselect()
            return taken
        if motion == key and not self._marking:
            self.anchor = None
        elif self.anchor is None:
            self.anchor = self.caret
        return super().press(motion)

    def _edit(self, key: str) -> bool:
        goal, self._goal = self._goal, None
        start, end = self.selection
        removes = key in ("backspace", "delete", "ctrl+d", "ctrl+w", "ctrl+x")
        if start < end and (removes or len(key) == 1 or key in ("enter", "ctrl+y")):
            if key in ("ctrl+w", "ctrl+x"):
                self._killed = self.selected_text
            self.set(self.text[:start] + self.text[end:], start)
            if removes:
                return True
        if key in _ROWS:
            line, column = self.spot
            self._goal = column if goal is None else goal
            self.go_to(line + _ROWS[key], max(_ROWS[key], 0) if key.startswith("ctrl") else self._goal)
        elif key == "enter":
            self.insert("\n" + re.findall(r"^[ \t]*", self.text[self._reach("start") : self.caret])[0])
        else:
            return super()._edit("delete" if key == "ctrl+k" and self._reach("end") == self.caret else key)
        return True


class SqlBox:
    """A buffer on the screen. `complete` is given the text and the caret."""

    def __init__(self, text: str, complete: Callable[[str, int], Completion], copy: Callable[[str], object]) -> None:
        self.buffer = Buffer(text)
        self._complete, self._copy = complete, copy
        self._typing = False  # Tab takes a suggestion only while a word is being typed
        self._choice, self._scroll = Cursor(), Cursor()
        self._left = self._gutter = 0

    @property
    def text(self) -> str:
        return self.buffer.text

    def completion(self) -> Completion:
        return self._complete(self.text, self.buffer.caret)

    def offered(self) -> Completion | None:
        found = self.completion() if self._typing else Completion(0, [])
        word = self.text[found.start : self.buffer.caret].lower()
        is_whole = any(word == suggestion.text.lower() for suggestion in found.suggestions)
        return found if found.suggestions and not is_whole else None

    def is_choosing(self) -> bool:
        """Whether the arrows went to a suggestion, which Enter then takes."""
        return bool(self._choice.index and self.offered())

    def press(self, key: str, error: FlowletsError | None = None) -> None:
        buffer, offered = self.buffer, self.offered()
        if key in _CHOOSING and offered:
            self._choice.index = (self._choice.index + _CHOOSING[key]) % len(offered.suggestions)
            return
        if key == "ctrl+t" and error and error.place.spot:
            buffer.go_to(*error.place.spot)
        elif offered and (key == "tab" or (key == "enter" and self._choice.index)):
            buffer.replace(offered.start, buffer.caret, offered.suggestions[self._choice.index].text)
        elif key == "tab":
            buffer.replace(*buffer.selection, "  ")
        else:
            if key == "ctrl+x" and buffer.selected_text:
                self._copy(buffer.selected_text)
            buffer.press(key)
        self._typing = key == "ctrl+n" or (len(key) == 1 and (key.isalnum() or key in '_."{'))
        self._choice.index = 0

    def paste(self, text: str) -> None:
        self.buffer.replace(*self.buffer.selection, text)
        self._typing = False

    def dismiss(self) -> bool:
        """Hide the suggestions and drop the selection. False if there was neither."""
        had_one = bool(self.offered()) or bool(self.buffer.selected_text)
        self._typing = False
        self.buffer.deselect()
        return had_one

    def click(self, x: int, y: int, *, selecting: bool = False) -> None:
        start = self.buffer.caret if self.buffer.anchor is None else self.buffer.anchor
        self.dismiss()
        lines = self.text.split("\n")
        line = max(0, min(self._scroll.top + y, len(lines) - 1))
        self.buffer.go_to(line, character_at(lines[line], x - self._gutter + self._left))
        self.buffer.anchor = start if selecting else None

    def move(self, rows: int) -> None:
        self.dismiss()
        line, column = self.buffer.spot
        self.buffer.go_to(line + rows, column)

    def position(self) -> Line:
        line, column = self.buffer.spot
        return [(f"{line + 1}:{column + 1}", "muted")]

    def hints(self, error: FlowletsError | None) -> list[tuple[str, str]]:
        """List the keys that matter at this moment, if any do."""
        if self.offered():
            return [("tab", "complete"), ("↓↑", "choose"), ("esc", "hide")]
        if self.buffer.selected_text:
            return [("^x", "cut and copy"), ("^y", "put back"), ("esc", "deselect")]
        return [("^t", "to the error")] if error and error.place.spot else []

    def draw(self, width: int, height: int, error: FlowletsError | None, *, focused: bool = True) -> list[Line]:
        foot = indented(sql_error_lines(error, width - 2))[: max(height // 3, min(height - 1, 2))] if error else []
        room = height - len(foot)
        rows = self._text(width, room, error.place.spot if error else None, focused)
        rows += [[] for _ in range(room - len(rows))]
        if offered := self.offered():
            self._lay_over(rows, offered, width)
        return rows + foot

    def _text(self, width: int, height: int, error: tuple[int, int] | None, focused: bool) -> list[Line]:
        lines, (caret_line, caret_column) = _coloured_lines(self.text), self.buffer.spot
        digits = len(str(len(lines)))
        self._gutter = digits + 3
        room = width - self._gutter
        caret_cell = width_of([(plain(lines[caret_line])[:caret_column], "")])
        if not focused:
            self._left = caret_line = 0
        elif not self._left <= caret_cell < self._left + room - 1:
            self._left = max(0, caret_cell - room * 2 // 3) if caret_cell >= room - 1 else 0
        self._scroll.index = caret_line
        shown = self._scroll.window(len(lines), height)
        first, last = self.buffer.selection
        offset = sum(len(plain(line)) + 1 for line in lines[: shown.start])
        rows = []
        for number in shown:
            line = [*lines[number], (" ", "")]
            if culprit := error and error[0] == number:
                word = re.match(r"\w+|.?", plain(line)[error[1] :])
                line = restyled(line, error[1], error[1] + (word.end() if word else 0), "error underline")
            line = restyled(line, first - offset, last - offset, "selected")
            offset += len(plain(line))
            if focused and number == caret_line:
                line = restyled(line, caret_column, caret_column + 1, "caret")
            gutter = [("✗" if culprit else " ", "error"), (f"{number + 1:>{digits}}  ", "faint")]
            rows.append([*gutter, *cells(crop(line, self._left + room), self._left, self._left + room)])
        return rows

    def _lay_over(self, rows: list[Line], offered: Completion, width: int) -> None:
        """Draw the suggestions at the right, clear of the caret's line."""
        side, caret_row = min(width // 3, 40), self._scroll.index - self._scroll.top
        free = [row for row in range(len(rows)) if row != caret_row or width_of(rows[row]) < width - side - 1]
        for row, index in zip(free, self._choice.window(len(offered.suggestions), len(free)), strict=False):
            option = offered.suggestions[index]
            text = spread([(option.label or option.text, "")], [(option.detail, "muted")], side - 3)
            item = marked(text, side - 1, index == self._choice.index, True)
            rows[row] = [*fit(rows[row], width - side), ("│", "border"), *item]


def sql_error_lines(error: FlowletsError, width: int) -> list[Line]:
    where = f"line {error.place.spot[0] + 1}: " if error.place.spot else ""
    return error_lines(FlowletsError(where + error.cause, error.fix), width)


@lru_cache(maxsize=1)
def _coloured_lines(sql: str) -> list[Line]:
    lines: list[Line] = [[]]
    for text, style in coloured(sql.replace("\t", " ")):
        first, *others = text.split("\n")
        lines[-1].append((first, style))
        lines += [[(other, style)] for other in others]
    return lines
