"""Defines the controls of a form: text with completion, a dropdown, and a growing table of pairs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flowlets.model.errors import FlowletsError
from flowlets.tui.kit.entry import TextInput
from flowlets.tui.kit.fuzzy import ranked
from flowlets.tui.kit.lines import Line, fit, styled

_ALIASED = re.compile(r'\s*(.*\S)\s+as\s+(?:(\w+)|"((?:[^"]|"")+)")\s*', re.IGNORECASE | re.DOTALL)


class Suggestion(NamedTuple):
    text: str  # what is typed in
    detail: str = ""
    label: str = ""  # what is shown and matched, if not `text`


class Completion(NamedTuple):
    start: int  # a suggestion replaces the text from here to the caret
    suggestions: Sequence[Suggestion]
    eager: bool = False  # only a suggestion can be right here, so the best one counts as typed


Completer = Callable[[str], Completion]  # given the text before the caret


def one_of(options: Callable[[], Iterable[Suggestion]], *, eager: bool = True) -> Completer:
    """Completes the whole text."""
    return lambda typed: Completion(0, matching(typed, options()), eager)


def matching(typed: str, options: Iterable[Suggestion]) -> list[Suggestion]:
    return ranked(typed, options, lambda option: option.label or option.text)


class Field:
    """One labelled value. `key` names it in the form's values and in an error's place."""

    def __init__(self, key: str, label: str | None = None, help: str = "", *, required: bool = False) -> None:
        self.key, self.label, self.help, self.required = key, key if label is None else label, help, required

    def stops(self) -> Sequence[Text]:
        """The places that Tab visits."""
        raise NotImplementedError

    def value(self) -> Any:
        """None when it is empty. Raises FlowletsError when the text cannot be read."""
        raise NotImplementedError

    def draw(self, width: int, focus: Text | None) -> list[Line]:
        raise NotImplementedError

    def click(self, x: int, row: int) -> Text:
        """Take a click on what `draw` last gave, and return the stop that was hit."""
        raise NotImplementedError

    def named(self) -> list[Named]:
        return []

    def route(self, focus: Text, key: str) -> Text | None:
        """Take a key that leads to another of its stops, and return that."""
        return None


class Text(Field):
    def __init__(
        self,
        key: str,
        label: str | None = None,
        help: str = "",
        *,
        text: str = "",
        required: bool = False,
        placeholder: str = "",
        parse: Callable[[str], Any] = str,
        complete: Completer | None = None,
        proposed: bool = False,
    ) -> None:
        """With `proposed`, the first letter typed replaces `text`."""
        super().__init__(key, label, help, required=required)
        self.entry = TextInput(text, selected=proposed)
        self.placeholder, self.parse, self.complete = placeholder, parse, complete
        self.typing = False  # suggestions follow the text only once it is being changed
        self.picked: int | None = None  # the suggestion that the arrow keys went to

    def stops(self) -> Sequence[Text]:
        return [self]

    def completion(self) -> Completion:
        entry = self.entry
        if self.complete is None or (entry.text and not self.typing and not entry.selected):
            return Completion(0, [])
        return self.complete("" if entry.selected else entry.text[: entry.caret])

    def highlighted(self, completion: Completion) -> int | None:
        if not completion.suggestions:
            return None
        if self.picked is not None:
            return min(self.picked, len(completion.suggestions) - 1)
        word = self.entry.text[completion.start : self.entry.caret].strip()
        rest = self.entry.text[self.entry.caret :]
        finished = word.casefold() == completion.suggestions[0].text.casefold()
        return 0 if self.typing and word and not finished and not rest[:1].isalnum() else None

    def completed(self, *, only_if_meant: bool) -> tuple[str, int] | None:
        """The text and the caret with the highlighted suggestion taken."""
        completion = self.completion()
        index = self.highlighted(completion)
        if index is None or (only_if_meant and not completion.eager and self.picked is None):
            return None
        head = self.entry.text[: completion.start] + completion.suggestions[index].text
        return head + self.entry.text[self.entry.caret :], len(head)

    def take(self, *, only_if_meant: bool = False) -> bool:
        taken = self.completed(only_if_meant=only_if_meant)
        if taken:
            self.entry.set(*taken)
        self.typing, self.picked = False, None
        return taken is not None

    def pick(self, rows: int) -> bool:
        """Move through the suggestions. False where the arrow should leave the field instead."""
        completion = self.completion()
        index = self.highlighted(completion)
        if not completion.suggestions or (index is None and rows < 0):
            return False
        self.picked = 0 if index is None else (index + rows) % len(completion.suggestions)
        return True

    def press(self, key: str) -> bool:
        before = self.entry.text
        if key in (",", "=", " ") and not self.goes_on(key):
            self.take(only_if_meant=True)
        taken = self.entry.press(key)
        if taken:
            self.typing, self.picked = self.entry.text != before, None
        return taken

    def click(self, x: int, row: int) -> Text:
        if x >= 0:
            self.entry.click(x, row)
        return self

    def choose(self, index: int) -> None:
        """Take the suggestion that was clicked."""
        if index < len(self.completion().suggestions):
            self.picked = index
            self.take()

    def goes_on(self, key: str) -> bool:
        """Whether `key` may be part of the name that is being typed, and not its end."""
        completion = self.completion()
        typed = (self.entry.text[completion.start : self.entry.caret] + key).casefold()
        return any(typed.lstrip('"') in option.text.casefold() for option in completion.suggestions)

    def paste(self, text: str) -> None:
        self.entry.insert(text)
        self.typing, self.picked = False, None

    @property
    def text(self) -> str:
        taken = self.completed(only_if_meant=True)
        return taken[0] if taken else self.entry.text

    def value(self) -> Any:
        return self.parse(text) if (text := self.text) else None

    def draw(self, width: int, focus: Text | None) -> list[Line]:
        focused = focus is self
        rows = self.entry.draw(width, focused=focused, most=4 if focused else 2)
        if not self.entry.text:
            rows[0].append((self.placeholder, "faint"))
        return [styled(fit(row, width), "field") for row in rows]


class Number(Text):
    """It takes what a number or a ${param} is made of, and no other key."""

    def press(self, key: str) -> bool:
        spelt = (self.entry.text + key).startswith("$") or "NULL".startswith(self.entry.text + key)
        return True if len(key) == 1 and key not in "0123456789.-+" and not spelt else super().press(key)


class Choice(Text):
    """A dropdown. Arrows and Space step through it, and typing finds an entry."""

    def __init__(
        self,
        key: str,
        label: str | None = None,
        help: str = "",
        *,
        choices: Mapping[str, Any] | Sequence[str],
        value: Any = None,
        details: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(key, label, help)
        self.choices = dict(choices) if isinstance(choices, Mapping) else {name: name for name in choices}
        self.details = details or {}
        self.chosen = next(
            (name for name, choice in self.choices.items() if choice == value), next(iter(self.choices), "")
        )

    def completion(self) -> Completion:
        options = (Suggestion(name, self.details.get(name, "")) for name in self.choices)
        return Completion(0, matching(self.entry.text, options), eager=True)

    def highlighted(self, completion: Completion) -> int | None:
        names = [suggestion.text for suggestion in completion.suggestions]
        return names.index(self.chosen) if self.chosen in names else None

    def take(self, *, only_if_meant: bool = False) -> bool:
        self.entry.set("")
        return False

    def pick(self, rows: int) -> bool:
        completion = self.completion()
        if completion.suggestions:
            index = ((self.highlighted(completion) or 0) + rows) % len(completion.suggestions)
            self.chosen = completion.suggestions[index].text
        return True

    def press(self, key: str) -> bool:
        if key in ("left", "right") or (key == " " and not self.entry.text):
            return self.pick(-1 if key == "left" else 1)
        before = self.entry.text
        if not self.entry.press(key):
            return False
        if not (found := self.completion().suggestions):
            self.entry.set(before)
        elif self.entry.text:
            self.chosen = found[0].text
        return True

    def choose(self, index: int) -> None:
        for suggestion in self.completion().suggestions[index : index + 1]:
            self.chosen = suggestion.text

    def paste(self, text: str) -> None:
        for character in text[:100]:
            self.press(character)

    @property
    def text(self) -> str:
        return self.chosen

    def value(self) -> Any:
        return self.choices.get(self.chosen)

    def draw(self, width: int, focus: Text | None) -> list[Line]:
        return [styled(fit([(self.chosen, "bold" if focus is self else ""), (" ▾", "muted")], width), "field")]


def yes_no(key: str, label: str | None = None, help: str = "", *, value: bool = False) -> Choice:
    return Choice(key, label, help, choices={"no": False, "yes": True}, value=value)


class Named(NamedTuple):
    """A name and its value, which are two stops but can be typed as one: `name = expr`, or `expr AS name`."""

    name: Text
    value: Text
    is_sql: bool = True

    def route(self, focus: Text, key: str) -> Text | None:
        """Take a key that leads from the name to the value, and return the stop that is then typed in."""
        name, value = self.name.entry, self.value.entry
        if focus is self.value:
            return focus if key in " =" and not value.text and name.text else None
        if focus is not self.name or name.caret < len(name.text) or not name.text or value.text:
            return None
        if key == "=" and (self.is_sql or not self.name.completion().suggestions or not self.name.goes_on(key)):
            name.set(name.text.rstrip())
            self.name.take(only_if_meant=True)
            return self.value
        if key == "(" and self.is_sql and re.search(r"\w$", name.text):  # it is a call, so it was no name
            value.set(name.text + key)
            name.set("")
            return self.value
        return None

    def settle(self) -> None:
        """Move the name of `expr AS name` to its own stop."""
        whole = self.value if self.value.entry.text else self.name
        if self.is_sql and (found := _ALIASED.fullmatch(whole.entry.text)) and _is_closed(found[1]):
            self.value.entry.set(found[1])
            self.name.entry.set(found[2] or found[3].replace('""', '"'))


def _is_closed(sql: str) -> bool:
    """Tell whether every bracket and quote is."""
    bare = re.sub(r"""'[^']*'|"[^"]*\"""", "", sql)
    return not re.search("['\"]", bare) and sum(map(bare.count, "([{")) == sum(map(bare.count, ")]}"))


class Pairs(Field):
    """A table such as `old = new`. There is always one empty row to type in."""

    def __init__(
        self,
        key: str,
        label: str | None = None,
        help: str = "",
        *,
        left: Callable[[str], Text],
        right: Callable[[str], Text],
        pairs: Iterable[tuple[str, str]] = (),
        between: str = "=",
        required: bool = False,
        names: Literal["sql", "values"] | None = None,
    ) -> None:
        """`left` and `right` make a cell that holds the given text. With `names`, = leads from one to the other."""
        super().__init__(key, label, help, required=required)
        self._left, self._right, self._between = left, right, between
        self.rows = [(left(name), right(value)) for name, value in pairs]
        self._drawn: list[tuple[Text, Text, int]] = []  # for each line: its cells, and which of their rows it is
        self._right_starts, self._names = 0, names

    def named(self) -> list[Named]:
        return [Named(*row, is_sql=self._names == "sql") for row in self.rows] if self._names else []

    def route(self, focus: Text, key: str) -> Text | None:
        """A comma after a whole expression starts the next pair."""
        if self._names != "sql":
            return None
        if key == " " and not focus.entry.text and any(focus is left for left, _ in self.rows):
            return focus
        text, stops = focus.entry.text, self.stops()
        is_last = focus is stops[-3 if len(stops) > 2 else -1] and focus.entry.caret == len(text)
        return stops[-2] if key == "," and is_last and text and _is_closed(text) else None

    def click(self, x: int, row: int) -> Text:
        left, right, inner = self._drawn[min(row, len(self._drawn) - 1)]
        return left.click(x, inner) if x < self._right_starts else right.click(x - self._right_starts, inner)

    def stops(self) -> Sequence[Text]:
        if not self.rows or any(cell.entry.text for cell in self.rows[-1]):
            self.rows.append((self._left(""), self._right("")))
        return [cell for row in self.rows for cell in row]

    def value(self) -> Any:
        table = {}
        for left, right in self.rows:
            if not left.text and not right.text:
                continue
            for cell in (left, right):
                if cell.required and not cell.text:
                    raise Incomplete(f"{(left.text or right.text)!r} needs its {cell.placeholder or 'other half'}")
            if (name := left.parse(left.text)) in table:
                raise FlowletsError(f"{name!r} is given twice")
            table[name] = right.parse(right.text)
        return table or None

    def draw(self, width: int, focus: Text | None) -> list[Line]:
        self.stops()
        left_width = max(width * 2 // 5 - 2, 1)
        right_width = max(width - left_width - 3, 1)
        lines, self._drawn, self._right_starts = [], [], left_width + 3
        for left, right in self.rows:
            lefts, rights = left.draw(left_width, focus), right.draw(right_width, focus)
            for row in range(max(len(lefts), len(rights))):
                self._drawn.append((left, right, row))
                between = (f" {self._between if row == 0 else ' '} ", "muted")
                first = lefts[row] if row < len(lefts) else fit([], left_width)
                lines.append([*first, between, *(rights[row] if row < len(rights) else [])])
        return lines


class Incomplete(FlowletsError):
    """Something is still to be typed. A form says so only when it is accepted."""


def as_path(typed: str) -> Path:
    """Unlike `Path.expanduser`, it leaves a ~ that names nobody as it is."""
    return Path(os.path.expanduser(typed))


def file_path(wanted: Callable[[str], bool] = lambda _: True) -> Completer:
    """Folders, and the files whose name is `wanted`. Each folder is listed once."""

    @lru_cache(maxsize=32)
    def listed(folder: str) -> list[Suggestion]:
        try:
            entries = [(entry.name, entry.is_dir()) for entry in os.scandir(as_path(folder))]
        except (OSError, ValueError):
            return []
        shown = sorted((is_folder, name) for name, is_folder in entries if not name.startswith("."))
        return [Suggestion(name + "/" * is_folder) for is_folder, name in shown if is_folder or wanted(name)]

    def complete(typed: str) -> Completion:
        start = typed.rfind("/") + 1
        return Completion(start, matching(typed[start:], listed(typed[:start])))

    return complete
