"""Edits a SQL step, with suggestions. The preview follows the typing, and an error is marked where it lies."""

from __future__ import annotations

import re
from functools import partial

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.model.errors import FlowletsError, MissingArgument
from flowlets.model.tables import Column
from flowlets.plan.sql.reads import mentions
from flowlets.preview.conditions import column_sql
from flowlets.tui.feed import Feed
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.editor import SqlBox, sql_error_lines
from flowlets.tui.kit.fields import Completion, Suggestion, matching
from flowlets.tui.kit.highlight import CLAUSES, coloured
from flowlets.tui.kit.lines import Line
from flowlets.tui.kit.views import Dialog
from flowlets.tui.ops.completion import expression
from flowlets.tui.ops.context import FormContext
from flowlets.tui.workbench import Workbench

_LEAST_ROWS = 7


class SqlEditor(Dialog):
    ui: Workbench
    place = "top"

    def __init__(self, ui: Workbench, step: str) -> None:
        self._draft, self._name = ui.draft, step
        self._step = self._draft.step(step) or {}
        self._box = SqlBox(self._step["sql"], partial(complete_sql, FormContext(ui, self._draft, step)), ui.copy)
        self._tried: str | None = None
        self._tallest = 0

    @property
    def takes_text(self) -> bool:
        return True

    def sync(self) -> None:
        self._box.completion()  # starts looking for the columns of a stream as soon as it is named
        if self._box.text != self._tried:
            self._tried = self._box.text
            self.ui.try_out(self._edited(), Selection(self._name))

    def press(self, key: str) -> bool:
        if key == "ctrl+s":
            self.ui.part(Feed).when_answered(self._keep_if_sound)
        else:
            self._box.press(key, self._error())
        return True

    def paste(self, text: str) -> None:
        self._box.paste(text)

    def click(self, x: int, y: int) -> None:
        self._box.click(x, y)

    def drag(self, x: int, y: int) -> None:
        self._box.click(x, y, selecting=True)

    def move(self, rows: int) -> None:
        self._box.move(rows)

    def cancel(self) -> None:
        if not self._box.dismiss() and self._keep() and self.ui.state.timeline:
            self.ui.state.timeline.undo()
            self.ui.say(f"Cancelled. {self.ui.key_for('draft.redo')} brings back what you typed.")

    def title(self) -> Line:
        return [("SQL", "title"), (f"  {self._name}", "muted")]

    def footnote(self) -> Line:
        return self._box.position()

    def hints(self) -> list[tuple[str, str]]:
        now = self._box.hints(self._error())
        usual = [("^n", "suggest"), ("^z", "undo"), ("^r", "redo"), ("shift+→", "select"), ("esc", "cancel")]
        return [("^s", "keep"), *now, *([] if "esc" in dict(now) else usual)]

    def wanted_height(self, width: int) -> int:
        self._tallest = max(self._tallest, self._box.text.count("\n") + 4, _LEAST_ROWS)
        return self._tallest

    def draw(self, width: int, height: int) -> list[Line]:
        return self._box.draw(width, height, self._error())

    def _error(self) -> FlowletsError | None:
        tried = self.ui.state.tentative
        error = self.ui.state.results_for(tried.draft).error if tried else None
        return error if error and self._draft.locate(error.place.keys)[0] == self._name else None

    def _edited(self) -> Draft:
        return self._draft.with_step(self._name, {**self._step, "sql": self._box.text})

    def _keep_if_sound(self) -> None:
        error = self._error()
        if error is None or isinstance(error, MissingArgument) or self._box.text == self._step["sql"]:
            self._keep()
            return
        answers = [Answer("e", "go on editing"), Answer("k", "keep it anyway", self._keep)]
        self.ui.show(Question("This SQL does not run", partial(sql_error_lines, error), answers))

    def _keep(self) -> bool:
        if is_changed := self._box.text != str(self._step["sql"]):
            self.ui.edit(self._edited(), f"edit the SQL of {self._name}", Selection(self._name))
        self.close()
        return is_changed


_PARAM = re.compile(r"\{\{\s*(\w*)$")
_STREAM = re.compile(r"""\b(?:from|join)\s+("[^"]*|[\w.]*)$""", re.IGNORECASE)


def complete_sql(context: FormContext, sql: str, caret: int, default: str = "") -> Completion:
    """Suggest what fits at the caret. Until the SQL names a stream, columns are those of `default`."""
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
    found = expression(lambda: columns_read(context, sql) or context.columns_of(default), (), context.functions)(line)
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
