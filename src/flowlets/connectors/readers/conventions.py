"""Settles a column that can be read in two ways by what its own file shows, then by the other files, or refuses to."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.header import Kind
from flowlets.connectors.readers.inference import ColumnInference
from flowlets.connectors.readers.reader import FileGroup
from flowlets.ir.spellings.dates import TWO_WAYS, DateFormat
from flowlets.ir.spellings.numbers import CURRENCY, Notation
from flowlets.ir.spellings.styles import Style
from flowlets.model.display import shown
from flowlets.model.errors import Ambiguous, Location

Decided = tuple[ColumnInference, Style | None]

_MARKS = {".": "decimal points", ",": "decimal commas"}


class Surveyed(NamedTuple):
    group: FileGroup
    guesses: Sequence[ColumnInference]  # one for each field


def settle(surveyed: Sequence[Surveyed], context: ReadContext) -> list[list[Decided]]:
    """Choose the style of each column in each group of files; None where it has none."""
    own = [_own_evidence(group, context) for group in surveyed]
    settled = []
    for (group, guesses), shown_here in zip(surveyed, own, strict=True):
        elsewhere = {
            convention: _name(other, context)
            for (other, _), shown_there in zip(surveyed, own, strict=True)
            for convention in shown_there
            if other.delimiter == group.delimiter and other != group
        }
        name = _name(group, context) if len(group.files) == 1 else context.title
        judge = _Judge(context, name, group.delimiter, shown_here, elsewhere)
        settled.append([(guess, judge.style(guess)) for guess in guesses])
    return settled


def evidence(guesses: Sequence[ColumnInference]) -> frozenset[str]:
    """The decimal marks, and the formats with day and month in some order, that columns leave no doubt about."""
    sure = ((guess, style) for guess in guesses if len(guess.options) == 1 for style in guess.options)
    return frozenset(filter(None, (convention(*pair) for pair in sure)))


def convention(guess: ColumnInference, style: Style | None) -> str | None:
    """The decimal mark or the date format that a column was found to have, if no key says so and it matters."""
    if isinstance(style, Notation) and guess.field.kind in (Kind.UNKNOWN, Kind.STRING) and not guess.settings.decimal:
        has_mark = any(("." in value or "," in value) and style.matches(value) for value in guess.values)
        return style.mark if has_mark else None
    if isinstance(style, DateFormat) and style.order:
        return None if guess.settings.format and DateFormat(guess.settings.format).order else style.format
    return None


def conflict(conventions: frozenset[str]) -> bool:
    """Whether some text would have two values under them."""
    return conventions >= _MARKS.keys() or {"%d", "%m"} <= {format[:2] for format in conventions}


def may_differ(surveyed: Surveyed) -> bool:
    """Whether one of the files could be read in another way if it stood alone."""
    found = evidence(surveyed.guesses)
    is_unusual = "%m.%d.%Y" in found or ("," in found and surveyed.group.delimiter != ";")
    return is_unusual or conflict(found) or any(guess.is_mixed for guess in surveyed.guesses)


def settings(columns: Sequence[Sequence[Decided]], context: ReadContext) -> dict[str, Any]:
    """The keys that make a later file be read the same way, even if it shows less. `mixed` names those that cannot."""
    found = {decided[0][0].field.name: {convention(*pair) or "" for pair in decided} - {""} for decided in columns}
    keys: dict[str, Any] = {}
    for key, own_key in (("decimal", "decimal"), ("date_format", "format")):
        relevant = {
            name: sorted(c for c in held if (c in _MARKS) == (key == "decimal")) for name, held in found.items()
        }
        every = [value for values in relevant.values() for value in values]
        if every and not conflict(frozenset(every)) and getattr(context.source, key) is None:
            keys[key] = every[0]
            continue
        for name, values in relevant.items():
            if conflict(frozenset(values)):
                keys.setdefault("mixed", []).append(name)
            elif values and getattr(context.column(name), own_key) == getattr(context.source, key):
                keys.setdefault("columns", {}).setdefault(name, {})[own_key] = values[0]
    return keys


def _name(group: FileGroup, context: ReadContext) -> str:
    return context.files[group.files[0]].name if group.files else context.title


def _own_evidence(surveyed: Surveyed, context: ReadContext) -> frozenset[str]:
    group, guesses = surveyed
    if group.delimiter != ",":
        return evidence(guesses)
    has_points = "." in evidence(guesses)
    for guess in guesses:  # between commas, "1,5" may well be a list
        style = next(iter(guess.options), None)
        if isinstance(style, Notation) and style.mark == "," and not guess.declared and not guess.settings.decimal:
            if has_points:
                guess.ban(*guess.styles)
            else:
                text = f'{guess.field.name!r} is read with decimal commas; decimal = "." keeps it as text'
                context.notice(text, _name(group, context), {"decimal": "."})
    has_commas = any("," in value for guess in guesses if guess.options for value in guess.values)
    return evidence(guesses) if has_commas else evidence(guesses) - {","}  # 12.345.678 may be an id


class _Judge(NamedTuple):
    """Settles the columns of one group of files."""

    context: ReadContext
    file: str
    delimiter: str | None
    own: frozenset[str]  # what these files show
    elsewhere: Mapping[str, str]  # what other files with this delimiter show, and one that does

    def style(self, guess: ColumnInference) -> Style | None:
        options = list(guess.options)
        if len(notations := {style.mark: style for style in options if isinstance(style, Notation)}) > 1:
            return self._notation(guess, notations)
        if len(formats := [style for style in options if isinstance(style, DateFormat)]) > 1:
            return self._spelling(guess, {style.format: style for style in formats})
        return options[0] if options else None

    def _choice(self, choices: Mapping[str, object], usual: str | None) -> str | None:
        """What the files themselves show; else what is usual and what other files show, if those agree."""
        backed = self.own & choices.keys() or ({*self.elsewhere, usual or ""} & choices.keys())
        return next(iter(backed)) if len(backed) == 1 else None

    def _notation(self, guess: ColumnInference, options: Mapping[str, Notation]) -> Style:
        marked = (text for text in guess.values if "." in text or "," in text)
        contested = [text for text in marked if all(option.matches(text) for option in options.values())]
        value, name = next((text for text in contested if "," in text), contested[0]), guess.field.name
        mark = self._choice(options, self._usual_mark(guess, contested))
        if mark is None:
            choices = {mark: f"{value} is {_in_words(str(options[mark].number(value)))}" for mark in ".,"}
            cause = (
                f"the column {name!r} is ambiguous: {shown(value)} could have a decimal mark or a thousands separator"
            )
            raise self._ambiguous(cause, "decimal", choices)
        if self.delimiter == "," and mark not in value and "." not in self.own:
            other = "," if mark == "." else "."
            text = (
                f'{shown(value)} in {name!r} is read as {options[mark].number(value)}; if not, set decimal = "{other}"'
            )
            self.context.notice(text, self.file, {"decimal": other})
        return options[mark]

    def _usual_mark(self, guess: ColumnInference, contested: Sequence[str]) -> str | None:
        """Semicolons separate cells where commas are decimal marks, and commas where they are not."""
        if commas := [text for text in contested if "," in text]:
            return "." if self.delimiter == "," or all(re.search("[$£¥₹]", text) for text in commas) else None
        if self.delimiter == ";" or any(re.search(CURRENCY, text) for text in contested):
            return None
        # What writes 12.500 for twelve and a half writes 980.000 too.
        is_padded = any(text.endswith("0") for text in contested) and any(map(str.isdigit, guess.values))
        return None if is_padded and self.delimiter not in (",", None) else "."

    def _spelling(self, guess: ColumnInference, options: Mapping[str, DateFormat]) -> Style:
        texts = (value for value in guess.values if all(option.matches(value) for option in options.values()))
        examples = [found[0] for value in texts if (found := re.match(TWO_WAYS, value))]
        parts = {text: [int(part) for part in re.split("[-/.]", text)[:2]] for text in examples}
        either_way = sorted(
            (text for text in parts if max(parts[text]) < 13), key=lambda text: len(set(parts[text])) < 2
        )
        example = next(iter(either_way), None)
        if example is None:
            return next(iter(options.values()))
        choices = {}
        for format, option in options.items():
            day, month = parts[example] if option.order == "day" else reversed(parts[example])
            choices[format] = f"{example} is {day} {datetime(2000, month, 1):%B} {example[-4:]}"
        chosen, name = self._choice(options, "%d.%m.%Y"), guess.field.name  # nobody writes the month first between dots
        if chosen is None:
            cause = f"the dates in {name!r} are ambiguous: {shown(example)} may have its day or its month first"
            raise self._ambiguous(cause, "date_format", choices)
        why = "as in the other dates" if chosen in {*self.own, *self.elsewhere} else "as usual with dots"
        other = next(format for format in options if format != chosen)
        text = f'in {name!r}, {choices[chosen]}, {why}; if not, set date_format = "{other}"'
        self.context.notice(text, self.file, {"columns": {name: {"format": other}}})
        return options[chosen]

    def _ambiguous(self, cause: str, key: str, choices: Mapping[str, str]) -> Ambiguous:
        for choice in filter(self.elsewhere.__contains__, choices):
            cause += f", and {self.elsewhere[choice]} has {_MARKS.get(choice, choice)}"
        fix = "set " + ", or ".join(f'{key} = "{choice}" if {meaning}' for choice, meaning in choices.items())
        return Ambiguous(cause, fix, Location(self.file), key, choices)


def _in_words(number: str) -> str:
    whole, _, fraction = number.partition(".")
    return f"{whole} point {fraction}" if fraction else whole
