"""Edits a SQL step, with suggestions. The preview follows the typing, and an error is marked where it lies."""

from __future__ import annotations

import re
from functools import lru_cache

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.plan.sql.reads import mentions
from flowlets.preview.conditions import column_sql
from flowlets.tui.kit.entry import Buffer
from flowlets.tui.kit.fields import Completion, Suggestion, matching
from flowlets.tui.kit.highlight import CLAUSES, coloured
from flowlets.tui.kit.lines import Line, cells, crop, error_lines, fit, plain, spread, width_of
from flowlets.tui.kit.views import Cursor, Dialog, marked
from flowlets.tui.ops.completion import expression
from flowlets.tui.ops.context import FormContext
from flowlets.tui.workbench import Workbench

_CHOOSING = {"ctrl+n": 1, "down": 1, "ctrl+p": -1, "up": -1}
_LEAST_ROWS = 7


class SqlEditor(Dialog):
    ui: Workbench
    place = "top"

    def __init__(self, ui: Workbench, step: str) -> None:
        self._draft, self._name = ui.draft, step
        self._step = self._draft.step(step) or {}
        self._buffer = Buffer(self._step["sql"])
        self._context = FormContext(ui, self._draft, step)
        self._tried: str | None = None
        self._typing = False  # Tab takes a suggestion only while a word is being typed
        self._choice, self._scroll = Cursor(), Cursor()
        self._left = self._tallest = 0

    def sync(self) -> None:
        self._completion()  # starts looking for the columns of a stream as soon as it is named
        if self._buffer.text != self._tried:
            self._tried = self._buffer.text
            self.ui.try_out(self._edited(), Selection(self._name))

    def press(self, key: str) -> bool:
        buffer, offered = self._buffer, self._offered()
        if key == "ctrl+s":
            self._keep()
        elif key == "ctrl+t" and (error := self._error()) and error.place.spot:
            buffer.go_to(*error.place.spot)
        elif key in _CHOOSING and offered:
            self._choice.index = (self._choice.index + _CHOOSING[key]) % len(offered.suggestions)
            return True
        elif offered and (key == "tab" or (key == "enter" and self._choice.index)):
            buffer.replace(offered.start, offered.suggestions[self._choice.index].text)
        elif key == "tab":
            buffer.replace(buffer.caret, "  ")
        else:
            buffer.press(key)
        self._typing = key == "ctrl+n" or (len(key) == 1 and (key.isalnum() or key in '_."{'))
        self._choice.index = 0
        return True

    def paste(self, text: str) -> None:
        self._buffer.replace(self._buffer.caret, text)
        self._typing = False

    def cancel(self) -> None:
        if self._offered():
            self._typing = False
        elif self._keep() and self.ui.state.timeline:
            self.ui.state.timeline.undo()
            self.ui.say(f"Cancelled. {self.ui.key_for('draft.redo')} brings back what you typed.")

    def title(self) -> Line:
        return [("SQL", "title"), (f"  {self._name}", "muted")]

    def footnote(self) -> Line:
        line, column = self._buffer.spot
        return [(f"{line + 1}:{column + 1}", "muted")]

    def hints(self) -> list[tuple[str, str]]:
        if self._offered():
            return [("^s", "keep"), ("tab", "complete"), ("↓↑", "choose"), ("esc", "hide")]
        to_error = [("^t", "to the error")] if (error := self._error()) and error.place.spot else []
        return [("^s", "keep"), *to_error, ("^n", "suggest"), ("^z", "undo"), ("esc", "cancel")]

    def wanted_height(self, width: int) -> int:
        self._tallest = max(self._tallest, self._buffer.text.count("\n") + 4, _LEAST_ROWS)
        return self._tallest

    def draw(self, width: int, height: int) -> list[Line]:
        error = self._error()
        foot = [[(" ", ""), *line] for line in error_lines(error, width - 2, with_place=False)] if error else []
        foot = foot[: height // 3]
        room = height - len(foot)
        rows = self._text(width, room, error.place.spot if error else None)
        rows += [[] for _ in range(room - len(rows))]
        if offered := self._offered():
            self._lay_over(rows, offered, width)
        return rows + foot

    def _text(self, width: int, height: int, error: tuple[int, int] | None) -> list[Line]:
        lines, (caret_line, caret_column) = _coloured_lines(self._buffer.text), self._buffer.spot
        digits = len(str(len(lines)))
        room = width - digits - 3
        caret_cell = width_of([(plain(lines[caret_line])[:caret_column], "")])
        if not self._left <= caret_cell < self._left + room - 1:
            self._left = max(0, caret_cell - room * 2 // 3) if caret_cell >= room - 1 else 0
        self._scroll.index = caret_line
        rows = []
        for number in self._scroll.window(len(lines), height):
            line = [*lines[number], (" ", "")]
            if culprit := error and error[0] == number:
                word = re.match(r"\w+|.?", plain(line)[error[1] :])
                line = _restyled(line, error[1], error[1] + (word.end() if word else 0), "error underline")
            if number == caret_line:
                line = _restyled(line, caret_column, caret_column + 1, "caret")
            gutter = [("✗" if culprit else " ", "error"), (f"{number + 1:>{digits}}  ", "faint")]
            rows.append([*gutter, *cells(crop(line, self._left + room), self._left, self._left + room)])
        return rows

    def _lay_over(self, rows: list[Line], offered: Completion, width: int) -> None:
        """At the right, and clear of the caret's line."""
        side, caret_row = min(width // 3, 40), self._scroll.index - self._scroll.top
        free = [row for row in range(len(rows)) if row != caret_row or width_of(rows[row]) < width - side - 1]
        for row, index in zip(free, self._choice.window(len(offered.suggestions), len(free)), strict=False):
            option = offered.suggestions[index]
            text = spread([(option.label or option.text, "")], [(option.detail, "muted")], side - 3)
            item = marked(text, side - 1, index == self._choice.index, True)
            rows[row] = [*fit(rows[row], width - side), ("│", "border"), *item]

    def _completion(self) -> Completion:
        return complete_sql(self._context, self._buffer.text, self._buffer.caret)

    def _offered(self) -> Completion | None:
        found = self._completion() if self._typing else Completion(0, [])
        word = self._buffer.text[found.start : self._buffer.caret].lower()
        return (
            found
            if found.suggestions and all(word != suggestion.text.lower() for suggestion in found.suggestions)
            else None
        )

    def _error(self) -> FlowletsError | None:
        tried = self.ui.state.tentative
        error = self.ui.state.results_for(tried.draft).error if tried else None
        return error if error and self._draft.locate(error.place.keys)[0] == self._name else None

    def _edited(self) -> Draft:
        return self._draft.with_step(self._name, {**self._step, "sql": self._buffer.text})

    def _keep(self) -> bool:
        if is_changed := self._buffer.text != str(self._step["sql"]):
            self.ui.edit(self._edited(), f"edit the SQL of {self._name}", Selection(self._name))
        self.close()
        return is_changed


@lru_cache(maxsize=1)
def _coloured_lines(sql: str) -> list[Line]:
    lines: list[Line] = [[]]
    for text, style in coloured(sql.replace("\t", " ")):
        first, *others = text.split("\n")
        lines[-1].append((first, style))
        lines += [[(other, style)] for other in others]
    return lines


def _restyled(line: Line, start: int, end: int, style: str) -> Line:
    """`start` and `end` count characters."""
    spans: Line = []
    at = 0
    for text, own in line:
        first, last = max(start - at, 0), max(end - at, 0)
        spans += [(text[:first], own), (text[first:last], style), (text[last:], own)]
        at += len(text)
    return spans


_PARAM = re.compile(r"\{\{\s*(\w*)$")
_STREAM = re.compile(r"""\b(?:from|join)\s+("[^"]*|[\w.]*)$""", re.IGNORECASE)


def complete_sql(context: FormContext, sql: str, caret: int) -> Completion:
    typed = sql[:caret]
    if begun := _PARAM.search(typed):
        params = [
            Suggestion(f"{{{{ {param['name']} }}}}", param["type"], param["name"]) for param in context.draft.params
        ]
        return Completion(begun.start(), matching(begun[1], params))
    if not typed or coloured(typed)[-1][1] in ("faint", "string"):
        return Completion(0, [])
    if begun := _STREAM.search(typed):
        streams = [
            suggestion._replace(text=column_sql(suggestion.text), label=suggestion.text)
            for suggestion in context.streams()
        ]
        return Completion(begun.start(1), matching(begun[1].lstrip('"'), streams))
    line = "".join(text if style != "faint" else " " * len(text) for text, style in coloured(typed)).rpartition("\n")[2]
    found = expression(lambda: columns_read(context, sql), (), context.functions)(line)
    word = line[found.start :].upper()
    clauses = [Suggestion(clause, "keyword") for clause in CLAUSES if word and clause.startswith(word)]
    exact = [
        suggestion
        for suggestion in found.suggestions
        if suggestion.label.upper().startswith(word) and suggestion.detail != "function"
    ]
    rest = [suggestion for suggestion in found.suggestions if suggestion not in exact]
    return Completion(caret - len(word), [*exact, *clauses, *rest])


def columns_read(context: FormContext, sql: str) -> list[Column]:
    streams = dict.fromkeys(mention.name for mention in mentions(sql))
    return list(dict.fromkeys(column for stream in streams for column in context.columns_of(stream)))
