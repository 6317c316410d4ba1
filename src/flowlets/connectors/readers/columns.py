"""Turns a reader's fields into typed columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.connectors.readers import conventions
from flowlets.connectors.readers.declared import decimal_type
from flowlets.connectors.readers.inference import ColumnInference, doubt, sample, survey
from flowlets.connectors.readers.reader import FileGroup, Reader, without_nulls
from flowlets.connectors.readers.readings import Reading, Style, as_it_is
from flowlets.model.types import common_type, decimal_scale, is_decimal, whole_digits


class Typed(NamedTuple):
    name: str
    type: str
    stored: str  # the type of `value`
    value: str  # SQL over the reader's rows
    misfit: str | None  # SQL, if there are rows that do not fit the declared type
    guesses: Sequence[ColumnInference]  # one for each group of files
    clashes: bool = False  # text only because its files disagree

    @property
    def is_blank(self) -> bool:
        """Whether it holds nothing but NULLs, empty text and spaces, and has no declared type."""
        return all(guess.styles and not (guess.values or guess.declared) for guess in self.guesses)

    def doubt(self, value: str) -> str | None:
        return doubt(self.guesses[0], value)


class Typing(NamedTuple):
    columns: list[Typed]
    margins: list[Typed]  # columns with no name and no values, which are left out
    settings: dict[str, str]


def foresee(reader: Reader) -> Typing | None:
    """The types that the first rows suggest, if they suggest only one for each column."""
    if len(reader.groups) > 1:
        return None
    guesses = _guesses(reader)
    sample(reader.context.cursor, f"({reader.rows()})", guesses)
    return None if any(len(guess.options) > 1 for guess in guesses) else _typing(reader, [guesses])


def decide(reader: Reader) -> tuple[Typing, int]:
    """The types that hold for all rows, and the number of those."""
    groups = [_guesses(reader) for _ in reader.groups]
    rows = sum(
        survey(reader.context.cursor, f"(FROM ({reader.rows()}) WHERE {group.condition})", guesses)
        for group, guesses in zip(reader.groups, groups, strict=True)
    )
    return _typing(reader, groups), rows


def _guesses(reader: Reader) -> list[ColumnInference]:
    source, guesses = reader.context.source, []
    for at, field in enumerate(reader.fields):
        cell = without_nulls(f"c{at}", source.nulls if field.type == "VARCHAR" else ())
        guesses.append(ColumnInference(field, cell, reader.context.declared.get(field.name.lower()), source))
    return guesses


def _typing(reader: Reader, groups: Sequence[Sequence[ColumnInference]]) -> Typing:
    settled = [
        list(zip(guesses, conventions.settle(guesses, group.delimiter, reader.context), strict=True))
        for group, guesses in zip(reader.groups, groups, strict=True)
    ]
    columns = [_typed(decided, reader.groups) for decided in zip(*settled, strict=True)]
    kept, margins = [column for column in columns if not _is_margin(column)], list(filter(_is_margin, columns))
    settings = conventions.settings([pair for group in settled for pair in group])
    return Typing(kept, margins, settings) if kept else Typing(columns, [], settings)


def _is_margin(column: Typed) -> bool:
    return column.is_blank and column.guesses[0].field.synthetic_input


def _typed(decided: Sequence[tuple[ColumnInference, Style | None]], groups: Sequence[FileGroup]) -> Typed:
    guesses = [guess for guess, _ in decided]
    readings = [guess.options[style] if style else guess.plain_reading() for guess, style in decided]
    telling = [reading for guess, reading in zip(guesses, readings, strict=True) if guess.values] or readings
    common = _common_type(telling)
    if common is None:
        readings = [as_it_is(guess.raw) for guess in guesses]
    type_name = common or "VARCHAR"
    stored = readings[0].stored or type_name if len(readings) == 1 else type_name
    values = [reading.value if len(readings) == 1 else f"TRY_CAST({reading.value} AS {stored})" for reading in readings]
    misfits = [
        guess.misfit(reading.fits) if guess.declared and guess.misfits.get(reading) else "false"
        for guess, reading in zip(guesses, readings, strict=True)
    ]
    misfit = None if set(misfits) == {"false"} else _by_group(misfits, groups)
    return Typed(guesses[0].field.name, type_name, stored, _by_group(values, groups), misfit, guesses, common is None)


def _common_type(readings: Sequence[Reading]) -> str | None:
    """The type for a column that groups of files read differently; None where only its text holds every value."""
    types = {reading.type for reading in readings}
    if len(types) == 1:
        return types.pop()
    common = common_type(reading.stored or reading.type for reading in readings)
    if is_decimal(common):
        whole = max(whole_digits(reading.stored or reading.type) for reading in readings)
        return decimal_type(whole, decimal_scale(common) or 0)
    return common if common == "TIMESTAMP" else None


def _by_group(expressions: Sequence[str], groups: Sequence[FileGroup]) -> str:
    if len(set(expressions)) == 1:
        return expressions[0]
    cases = (f"WHEN {group.condition} THEN {sql}" for group, sql in zip(groups, expressions, strict=True))
    return f"CASE {' '.join(cases)} END"
