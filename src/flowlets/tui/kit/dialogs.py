"""Provides the usual dialogs: pick one of many, filter a list, answer a question, read a text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from flowlets.model.errors import FlowletsError
from flowlets.tui.kit.entry import TextInput
from flowlets.tui.kit.fuzzy import ranked, with_words
from flowlets.tui.kit.lines import Line, error_lines, fit, indented, plain, pressing, spread, width_of, wrap
from flowlets.tui.kit.views import FAR, Cursor, Dialog, View

Body = str | Sequence[Line] | Callable[[int], Sequence[Line]]  # text to wrap, lines, or lines for a width

_STEPS = {"down": 1, "ctrl+n": 1, "tab": 1, "up": -1, "ctrl+p": -1, "shift+tab": -1, "pagedown": 10, "pageup": -10}


class Item(NamedTuple):
    label: str
    value: Any
    detail: str = ""
    aside: str = ""  # at the right: a key, a version
    dim: bool = False
    words: str = ""  # more to find it by, which is not shown


class Picker(Dialog):
    def __init__(
        self,
        title: str,
        items: Sequence[Item],
        choose: Callable[[Any], object],
        *,
        start: int = 0,
        empty: str = "Nothing matches.",
        verb: str = "choose",
        width: int = Dialog.wanted_width,
        by_words: bool = False,
    ) -> None:
        """With `by_words`, what is typed must be the starts of words: for sentences, in which any letters occur."""
        self._rank = with_words if by_words else ranked
        self.wanted_width = width
        self.name, self.items, self.empty, self.verb = title, items, empty, verb
        self.found = list(items)
        self._choose = choose
        self._entry, self._cursor = TextInput(), Cursor(start)
        self._label_width = max((len(item.label) for item in items), default=0)

    @property
    def takes_text(self) -> bool:
        return True

    @property
    def current(self) -> Item | None:
        return self.found[self._cursor.index] if self.found else None

    def press(self, key: str) -> bool:
        if key in ("enter", "ctrl+s"):
            if item := self.current:
                self.close()
                self._choose(item.value)
        elif key in _STEPS:
            self.move(_STEPS[key])
        elif self._entry.press(key):
            self._filter()
        return True

    def paste(self, text: str) -> None:
        self._entry.insert(text)
        self._filter()

    def move(self, rows: int) -> None:
        self._cursor.move(rows, len(self.found))

    def click(self, x: int, y: int) -> None:
        if y >= 1 and (index := self._cursor.top + y - 1) < len(self.found):
            self._cursor.index = index
            self.press("enter")

    def title(self) -> Line:
        return [(self.name, "title")]

    def footnote(self) -> Line:
        return self._cursor.position(len(self.found))

    def hints(self) -> list[tuple[str, str]]:
        return [("enter", self.verb), ("↓↑", "move"), ("esc", "cancel")]

    def wanted_height(self, width: int) -> int:
        return min(max(len(self.items), 1), 26) + 1

    def draw(self, width: int, height: int) -> list[Line]:
        typed = self._entry.draw(width - 4, focused=True)[0]
        prompt = [(" › ", "accent"), *typed, ("" if self._entry.text else "type to filter", "faint")]
        if not self.found:
            return [prompt, [(f" {self.empty}", "muted")]]
        rows = self._cursor.draw(len(self.found), lambda index: self._row(index, width - 2), width, height - 1, True)
        return [prompt, *rows]

    def _row(self, index: int, width: int) -> Line:
        item = self.found[index]
        label: Line = [(item.label, "muted" if item.dim else "")]
        if item.detail:
            label = [
                *fit(label, max(min(self._label_width, width // 2), width_of(label))),
                (f"  {item.detail}", "muted"),
            ]
        return spread(label, [(item.aside, "key")], width)

    def _more_words(self, item: Item) -> str:
        return item.words if self._rank is with_words else f"{item.detail} {item.words}"

    def _filter(self) -> None:
        query = self._entry.text
        self.found = self._rank(query, self.items, lambda item: item.label, self._more_words)
        self._cursor.index = 0


class TextView(Dialog):
    """Scrolls with the cursor keys, and copies or saves its text with the usual ones."""

    scope = "text"

    def __init__(
        self, title: str, body: Body, *, text: str | None = None, place: Literal["center", "full"] = "center"
    ) -> None:
        """`text` is what gets copied, where that is not just what is shown."""
        self.name, self.place = title, place
        self.wanted_width = 100 if callable(body) or not isinstance(body, str) else 76
        self._body, self._text = body, text
        self._laid_out: tuple[int, Sequence[Line]] = (0, [])
        self._top = self._height = 0

    def lines(self, width: int) -> Sequence[Line]:
        if self._laid_out[0] != width:
            body = self._body
            self._laid_out = (
                width,
                wrap(body, width) if isinstance(body, str) else body(width) if callable(body) else body,
            )
        return self._laid_out[1]

    def lay_out_again(self) -> None:
        self._laid_out, self._top = (0, []), 0

    def press(self, key: str) -> bool:
        if key in ("enter", "q"):
            self.cancel()
        return key in ("enter", "q")

    def move(self, rows: int) -> None:
        self._top = max(0, min(self._top + rows, len(self._laid_out[1]) - self._height))

    def copy(self) -> str | None:
        if self._text is None and not isinstance(self._body, str):
            return "\n".join(plain(line).rstrip() for line in self._laid_out[1])
        return self._body if self._text is None and isinstance(self._body, str) else self._text

    def title(self) -> Line:
        return [(self.name, "title")]

    def footnote(self) -> Line:
        count = len(self._laid_out[1])
        return (
            [(f"{self._top + 1:,}–{self._top + self._height:,} of {count:,}", "muted")] if count > self._height else []
        )

    def hints(self) -> list[tuple[str, str]]:
        return [("j/k", "scroll")] * bool(self.footnote()) + [("esc", "close")]

    def wanted_height(self, width: int) -> int:
        return len(self.lines(width - 2))

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width - 2)
        self._height = height
        self.move(0)
        return indented(lines[self._top : self._top + height])


class Answer(NamedTuple):
    key: str
    text: str
    then: Callable[[], object] | None = None


class Question(TextView):
    """One key for each answer. Escape gives none of them."""

    scope = "question"

    def __init__(
        self, title: str, body: Body, answers: Sequence[Answer], *, insist: bool = False, default: str = ""
    ) -> None:
        """Enter gives the `default` answer. With `insist`, Escape does nothing, since it would lose something."""
        super().__init__(title, body)
        self.answers, self._insist, self._default = answers, insist, default
        short = len(body) if isinstance(body, str) else FAR if callable(body) else max(map(width_of, body), default=0)
        self.wanted_width = min(max(short + 2, len(title) + 6, *(len(answer.text) + 6 for answer in answers)), 84)

    def press(self, key: str) -> bool:
        key = self._default if key == "enter" and self._default else key
        answer = next((answer for answer in self.answers if answer.key == key), None)
        if answer:
            self.close()
            if answer.then:
                answer.then()
        return answer is not None

    def cancel(self) -> None:
        if not self._insist:
            self.close()

    def hints(self) -> list[tuple[str, str]]:
        verb = self.answers[0].text if len(self.answers) == 1 else "answer"
        keys = [("/".join(answer.key for answer in self.answers), verb)]
        return keys + [("j/k", "scroll")] * bool(self.footnote()) + [("esc", "cancel")] * (not self._insist)

    def wanted_height(self, width: int) -> int:
        return (body := super().wanted_height(width)) + bool(body) + len(self.answers)

    def draw(self, width: int, height: int) -> list[Line]:
        pad = max(len(answer.key) for answer in self.answers)
        answers: list[Line] = [
            pressing([(f" {answer.key:<{pad}}  ", "key"), (answer.text, "")], answer.key) for answer in self.answers
        ]
        body = super().draw(width, max(height - len(answers) - 1, 0))
        return [*body, [], *answers] if body else answers


def confirm(title: str, body: Body, verb: str, then: Callable[[], object]) -> Question:
    return Question(title, body, [Answer("y", verb, then), Answer("n", "no")])


def error_view(error: FlowletsError, title: str = "That did not work") -> TextView:
    view = TextView(title, lambda width: error_lines(error, width), text=str(error))
    view.wanted_width = 76
    return view


class Prompt(Dialog):
    """One line of text in the footer, after a slash."""

    place = "footer"

    def __init__(self, text: str) -> None:
        self.entry = TextInput(text, selected=True)

    @property
    def takes_text(self) -> bool:
        return True

    def press(self, key: str) -> bool:
        if key in ("enter", "ctrl+s") or (key == "backspace" and not self.entry.text):
            self.close()
        elif self.entry.press(key):
            self.changed()
        return True

    def paste(self, text: str) -> None:
        self.entry.insert(text.strip("\n"))
        self.changed()

    def changed(self) -> None:
        """Called after each key that the text took."""

    def draw(self, width: int, height: int) -> list[Line]:
        return [[("/", "key"), *self.entry.draw(width - 1, focused=True)[0]]]


class ListFilter(Prompt):
    """Filters a view in place: it follows each key."""

    def __init__(self, view: View) -> None:
        super().__init__(view.query)
        self._view = view

    def press(self, key: str) -> bool:
        if key not in _STEPS:
            return super().press(key)
        self._view.move(_STEPS[key])
        return True

    def changed(self) -> None:
        self._view.filter(self.entry.text)

    def cancel(self) -> None:
        self._view.filter("")
        self.close()

    def hints(self) -> list[tuple[str, str]]:
        return [("enter", "keep"), ("↓↑", "move"), ("esc", "clear")]


def filtered_title(title: Line, query: str) -> Line:
    return [*title, (f" /{query}", "warn")] if query else title
