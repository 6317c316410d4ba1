"""From a reader's fields to typed columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.model.tables import decimal_scale, is_number
from flowlets.runtime.intake import conventions
from flowlets.runtime.intake.declared import MOST_DIGITS, whole_digits
from flowlets.runtime.intake.guess import Guess
from flowlets.runtime.intake.reader import Group, Reader, without_nulls
from flowlets.runtime.intake.readings import Reading, Style, as_it_is
from flowlets.runtime.intake.survey import survey


class Typed(NamedTuple):
    name: str
    type: str
    stored: str  # the type of `value`
    value: str  # SQL over the reader's rows
    misfit: str | None  # SQL, if there are rows that do not fit the declared type
    guesses: Sequence[Guess]  # one for each group of files
    clashes: bool = False  # text only because its files disagree


class Typing(NamedTuple):
    columns: list[Typed]
    rows: int
    settings: dict[str, str]


def decide(reader: Reader) -> Typing:
    context, total = reader.context, 0
    groups: list[list[tuple[Guess, Style | None]]] = []
    for group in reader.groups:
        guesses = [
            Guess(field, cell, context.declared.get(field.name.lower()), context.source)
            for at, field in enumerate(reader.fields)
            for cell in [without_nulls(f"c{at}", context.source.nulls if field.type == "VARCHAR" else ())]
        ]
        total += survey(context.cursor, f"(FROM ({reader.select(strict=True)}) WHERE {group.condition})", guesses)
        groups.append(list(zip(guesses, conventions.settle(guesses, group.delimiter, context), strict=True)))
    columns = [_typed(decided, reader.groups) for decided in zip(*groups, strict=True)]
    kept = [column for column in columns if not _is_margin(column)]
    return Typing(kept or columns, total, conventions.settings([pair for group in groups for pair in group]))


def _is_margin(column: Typed) -> bool:
    return all(
        guess.field.made_up and guess.styles and not (guess.values or guess.declared) for guess in column.guesses
    )


def _typed(decided: Sequence[tuple[Guess, Style | None]], groups: Sequence[Group]) -> Typed:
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
    types = {reading.type for reading in readings}
    if len(types) == 1:
        return types.pop()
    if types == {"DATE", "TIMESTAMP"}:
        return "TIMESTAMP"
    if all(map(is_number, types)) and "DOUBLE" not in types:
        scale = max(decimal_scale(each) or 0 for each in types)
        if all(whole_digits(reading.stored or reading.type) + scale < MOST_DIGITS for reading in readings):
            return f"DECIMAL({MOST_DIGITS},{scale})"
    return None


def _by_group(expressions: Sequence[str], groups: Sequence[Group]) -> str:
    if len(set(expressions)) == 1:
        return expressions[0]
    cases = (f"WHEN {group.condition} THEN {sql}" for group, sql in zip(groups, expressions, strict=True))
    return f"CASE {' '.join(cases)} END"
