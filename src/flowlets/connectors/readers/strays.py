"""Tells why a column that looks like numbers or dates is text, and where a code became a number."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flowlets.connectors.readers.columns import Typed
from flowlets.connectors.readers.inference import ColumnInference
from flowlets.connectors.readers.numbers import Notation
from flowlets.connectors.readers.reader import Kind, Reader
from flowlets.connectors.readers.readings import Style
from flowlets.model.display import counted, shown
from flowlets.model.types import is_number

_NEAR = 500_000  # rows; finding the line of a later one takes longer than a notice is worth
_MOST_EXPLAINED = 12  # columns
_DECLARE = "declare it under [columns]"
_LOOKS = {
    r"\d\d?([/.])\d\d?\1\d\d( .*)?|\d\d?[- ][A-Za-z]{3}[- ]\d\d": (
        "a date with a two-digit year could mean several; set date_format to read it"
    ),
    r"\d\d?([/.-])\d\d?\1\d{4}( .*)?": "it is not a date as date_format has it, or not a date at all",
    r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+\s?([%$€£¥]|kg|km|cm|EUR|USD|GBP)": (
        "a sign or unit goes with its numbers; replace that, then cast"
    ),
}
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_CODE = re.compile(r"0\d+")
_VERSION = re.compile(r"\d\.\d\d?\.\d\d")


def notice_strays(reader: Reader, columns: Sequence[Typed], numbered: str) -> None:
    """Tell which values keep a column as text. `numbered` is the reader's rows, with their number as `n`."""
    context, nearly = reader.context, []
    for column in columns:
        _notice_lost_zeros(reader, column)
        guess = next((guess for guess in column.guesses if guess.values), None)
        if guess is None or column.type != "VARCHAR" or guess.declared:
            continue
        guess.sample = guess.sample or list(guess.values)
        style = guess.nearest_style()
        if isinstance(style, Notation) and all(map(style.matches, guess.values)) and style.are_codes(guess.values):
            continue
        if style:
            nearly.append((guess, style))
        elif why := _looks(guess) or (column.clashes and "its files hold different types in it"):
            context.notice(f"the column {column.name!r} stays text, such as {shown(guess.sample[0])}: {why}")
    if not nearly:
        return
    nearly, unexplained = nearly[:_MOST_EXPLAINED], [guess.field.name for guess, _ in nearly[_MOST_EXPLAINED:]]
    measures = (
        f"[count_if({guess.misfit('false')}), count({row}), min({row})], arg_min({guess.raw}, {row})"
        for guess, style in nearly
        for row in [f"CASE WHEN {guess.misfit(style.belongs(guess.cell))} THEN n END"]
    )
    (found,) = context.cursor.execute(f"SELECT {', '.join(measures)} FROM {numbered}").fetchall()
    near = sorted({row for _, _, row in found[::2] if row and row <= _NEAR})
    places = {row: context.files[at.file].at(at.line) for at, row in reader.locate((row, row) for row in near)}
    for (guess, style), (values, strays, row), first in zip(nearly, found[::2], found[1::2], strict=True):
        if strays * 2 <= values:
            where = places.get(row) or (f"{context.title}, row {row:,}" if row else None)
            context.notice(f"the column {guess.field.name!r} stays text: {_why(guess, style, strays, first)}", where)
    if unexplained:
        others = counted(len(unexplained), "other column")
        context.notice(f"stray values also keep {others} as text: {shown(', '.join(unexplained))}")


def _notice_lost_zeros(reader: Reader, column: Typed) -> None:
    """Such as next month's postal codes, in a column that was declared from this month's."""
    values = (value for guess in column.guesses if guess.declared for value in guess.values)
    if is_number(column.type) and (code := next(filter(_CODE.fullmatch, values), None)):
        cause = f"{shown(code)} in {column.name!r} loses its leading 0, since its declared type is {column.type}"
        reader.context.notice(f"{cause}; if it is a code, declare VARCHAR")


def _why(guess: ColumnInference, style: Style, strays: int, first: str) -> str:
    if strays and first.strip().lower() == guess.field.name.lower():
        return "the header stands here again; remove the line, or read the parts as a glob"
    if strays and style.noun == Notation.noun and re.fullmatch(r"[0+]\d+", first):
        return f"as a number, {shown(first)} would lose its {first[0]}; to read numbers, {_DECLARE}"
    if strays:
        others = f", like {counted(strays - 1, 'other value')}" if strays > 1 else ""
        return f"{shown(first)} is not {style.noun}{others}; list it in nulls, or declare the type under [columns]"
    if guess.field.kind is Kind.MIXED:
        return f"it has values both in and out of quotes; {_DECLARE}"
    return f"no type is sure to keep values such as {shown(max(guess.values, key=len))} as they are; {_DECLARE}"


def _looks(guess: ColumnInference) -> str | None:
    if all(map(_VERSION.fullmatch, guess.sample)):
        return None
    if all(map(_NUMBER.fullmatch, guess.sample)) and any(set(text) & set(".,") for text in guess.sample):
        return f"its numbers are in quotes, or have another decimal mark than the file's others; {_DECLARE}"
    return next((why for look, why in _LOOKS.items() if all(re.fullmatch(look, text) for text in guess.sample)), None)
