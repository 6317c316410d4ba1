"""Settles a column that can be read in two ways by what the rest of its file shows, or refuses to."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.dates import DateFormat
from flowlets.connectors.readers.inference import ColumnInference
from flowlets.connectors.readers.numbers import Notation
from flowlets.connectors.readers.reader import Kind
from flowlets.connectors.readers.readings import Style
from flowlets.model.display import shown
from flowlets.model.errors import Ambiguous, Location


def settle(guesses: Sequence[ColumnInference], delimiter: str | None, context: ReadContext) -> list[Style | None]:
    """Choose the style of each column; None where it has none."""
    if delimiter == "," and not context.source.decimal:
        _doubt_decimal_commas(guesses, context)
    marks, orders = _shown(guesses)
    if delimiter == "," and not any("," in value for guess in guesses if guess.options for value in guess.values):
        marks.discard(",")  # 12.345.678 may be an id
    styles = []
    for guess in guesses:
        options = list(guess.options)
        if len(notations := [style for style in options if isinstance(style, Notation)]) > 1:
            options = [_notation(guess, notations, marks, delimiter, context)]
        elif len(spellings := [style for style in options if isinstance(style, DateFormat)]) > 1:
            options = [_spelling(guess, spellings, orders, context)]
        styles.append(options[0] if options else None)
    return styles


def settings(decided: Sequence[tuple[ColumnInference, Style | None]]) -> dict[str, str]:
    """The keys that would make a later file be read the same way, even if it shows less."""
    styles = [style for _, style in decided]
    marks = {style.mark for guess, style in decided if isinstance(style, Notation) and _shows_mark(guess, style)}
    grouped = any(isinstance(style, Notation) and style.separators == "," for style in styles)
    ordered = [style for style in styles if isinstance(style, DateFormat) and style.order]
    found = {"decimal": marks.pop()} if marks == {","} or (grouped and marks == {"."}) else {}
    if len({style.order for style in ordered}) == 1:
        found["date_format"] = ordered[0].format
    return found


def _shown(guesses: Sequence[ColumnInference]) -> tuple[set[str], set[str]]:
    """The decimal marks, and the formats with day and month in some order, that columns leave no doubt about."""
    sure = [(guess, style) for guess in guesses if len(guess.options) == 1 for style in guess.options]
    marks = {style.mark for guess, style in sure if isinstance(style, Notation) and _shows_mark(guess, style)}
    return marks, {style.format for _, style in sure if isinstance(style, DateFormat) and style.order}


def _shows_mark(guess: ColumnInference, style: Notation) -> bool:
    if guess.field.kind not in (Kind.UNKNOWN, Kind.STRING):
        return False
    return any(("." in value or "," in value) and style.matches(value) for value in guess.values)


def _doubt_decimal_commas(guesses: Sequence[ColumnInference], context: ReadContext) -> None:
    """Keep "1,5" as text in a comma-separated file that has decimal points: it may well be a list."""
    has_points = "." in _shown(guesses)[0]
    for guess in guesses:
        style = next(iter(guess.options), None)
        if isinstance(style, Notation) and style.mark == "," and not guess.declared:
            if has_points:
                guess.ban(*guess.styles)
            else:
                context.notice(f'{guess.field.name!r} is read with decimal commas; decimal = "." keeps it as text')


def _notation(
    guess: ColumnInference, options: list[Notation], marks: set[str], delimiter: str | None, context: ReadContext
) -> Style:
    point, comma = options
    value = next(
        text for text in guess.values if ("." in text or "," in text) and all(o.matches(text) for o in options)
    )
    if marks == {"."} or (not marks and "." in value):
        return point
    if marks == {","} and (delimiter != "," or "," in value):
        return comma
    if delimiter == "," and len(marks) < 2:
        chosen, other = (comma, point) if marks else (point, comma)
        read_as = f"{shown(value)} in {guess.field.name!r} is read as {chosen.number(value)}"
        context.notice(f'{read_as}; if not, set decimal = "{other.mark}"')
        return chosen
    choices = {option.mark: f"{value} is {_in_words(str(option.number(value)))}" for option in options}
    cause = f"the column {guess.field.name!r} is ambiguous: {shown(value)} may have a fraction or grouped thousands"
    fix = "set " + ", or ".join(f'decimal = "{mark}" if {meaning}' for mark, meaning in choices.items())
    raise Ambiguous(cause, fix, Location(context.title), "decimal", choices)


def _in_words(number: str) -> str:
    whole, _, fraction = number.partition(".")
    return f"{whole} point {fraction}" if fraction else whole


def _spelling(guess: ColumnInference, options: list[DateFormat], formats: set[str], context: ReadContext) -> Style:
    texts = (value for value in guess.values if all(option.matches(value) for option in options))
    examples = [value.replace("T", " ").replace(",", " ").split()[0] for value in texts]
    # Day and month are both 12 or less, so each is a real date either way, unless its year is 0.
    dates = {text: [datetime.strptime(text[:-4] + "2000", option.format) for option in options] for text in examples}
    example = next((text for text, (one, other) in dates.items() if one != other), examples[0])
    choices = {
        option.format: f"{example} is {date.day} {date:%B} {example[-4:]}"
        for option, date in zip(options, dates[example], strict=True)
    }
    backed = [option for option in options if option.format in formats]
    # Nobody writes the month first between dots.
    if len(backed) == 1 or (not backed and "." in example):
        chosen = (backed or options)[0]
        why = "as in the file's other dates" if backed else "as usual with dots"
        context.notice(f"in {guess.field.name!r}, {choices[chosen.format]}, {why}; if not, set date_format")
        return chosen
    cause = f"the dates in {guess.field.name!r} are ambiguous: {shown(example)} may have its day or its month first"
    fix = "set " + ", or ".join(f'date_format = "{format}" if {meaning}' for format, meaning in choices.items())
    raise Ambiguous(cause, fix, Location(context.title), "date_format", choices)
