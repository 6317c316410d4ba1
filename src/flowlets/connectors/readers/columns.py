"""Turns a reader's fields into typed columns."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from flowlets.connectors.readers import conventions
from flowlets.connectors.readers.conventions import Decided, Surveyed
from flowlets.connectors.readers.header import Kind
from flowlets.connectors.readers.inference import ColumnInference, sample, survey, witnesses_by_file
from flowlets.connectors.readers.reader import FileGroup, Reader, without_nulls
from flowlets.ir.spellings.numbers import CURRENCY, Amount, Notation, decimal_type
from flowlets.ir.spellings.styles import Reading, Style, as_it_is
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_text
from flowlets.model.types import common_type, decimal_scale, is_decimal, is_number, whole_digits

_MOST_FORESEEN = 500  # columns; the few first rows of more are seldom right about them all


class Typed(NamedTuple):
    name: str
    type: str
    stored: str  # the type of `value`
    value: str  # SQL over the reader's rows
    misfit: str | None  # SQL, if there are rows that do not fit the declared type
    guesses: Sequence[ColumnInference]  # one for each group of files
    styles: Sequence[Style | None]  # likewise
    clashes: bool  # text only because its files disagree
    spelling: str | None  # SQL for twice the decimal places of a cell, and one more if it ends in 0
    is_omitted: bool = False  # nobody reads it, so it is not kept
    is_matched: bool = False  # its cells come with their type, and a pattern of whole lines checks them

    @property
    def is_blank(self) -> bool:
        """Whether it holds nothing but NULLs, empty text and spaces, and has no declared type."""
        return all(guess.styles and not (guess.values or guess.declared) for guess in self.guesses)


class Typing(NamedTuple):
    columns: list[Typed]
    margins: list[Typed]  # columns with no name and no values, which are left out
    settings: dict[str, Any]


def foresee(reader: Reader) -> Typing | None:
    """The types that the first rows suggest, if they suggest only one for each column."""
    if len(reader.groups) > 1 or len(reader.fields) > _MOST_FORESEEN:
        return None
    surveyed = _unsurveyed(reader, reader.groups[0])
    sample(reader.context.cursor, f"({reader.rows()})", surveyed.guesses)
    if any(len(guess.options) > 1 for guess in surveyed.guesses) or _may_differ(reader, surveyed):
        return None
    return _typing(reader, [surveyed])


def decide(reader: Reader) -> tuple[Typing, int]:
    """Find the types that hold for all rows, and the number of those.

    Each file is read as it would be alone. Files are surveyed together unless that could make a difference.
    """
    surveyed, count = [], 0
    for group in reader.groups:
        together = _unsurveyed(reader, group)
        count += survey(reader.context.cursor, _rows(reader, group), together.guesses)
        groups = _alike(reader, together) if _may_differ(reader, together) else [group]
        if len(groups) == 1:
            surveyed.append(together)
            continue
        reader.hold()
        for smaller in groups:
            surveyed.append(_unsurveyed(reader, smaller))
            survey(reader.context.cursor, _rows(reader, smaller), surveyed[-1].guesses)
    _unite_floats(reader, surveyed)
    typing = _typing(reader, surveyed)
    for column in typing.columns:
        if column.name in typing.settings.get("mixed", ()):
            _refuse_two_values(reader, column)
    return typing, count


def with_currencies(reader: Reader, typing: Typing) -> dict[str, Any]:
    """Return the settings with the currency sign of each column of amounts, and refuse a column that has several."""
    columns = dict(typing.settings.get("columns", {}))
    for column in typing.columns:
        guess = column.guesses[0]
        if guess.settings.currency or not any(isinstance(style, Amount) for style in column.styles):
            continue
        sign = f"regexp_extract({guess.raw}, {quote_text(CURRENCY)})"
        found = reader.context.cursor.execute(
            f"SELECT {sign} AS sign, min(file), arg_min({guess.raw}, (file, {guess.raw})) FROM ({reader.rows()})"
            f" WHERE sign <> '' AND {column.misfit or 'false'} IS NOT TRUE GROUP BY 1 ORDER BY 2, 1"
        ).fetchall()
        if len(found) > 1:
            (first, _, one), (_, file, other) = found[:2]
            cause = f"the column {column.name!r} mixes currencies, as in {shown(one)} and {shown(other)}"
            fix = f'declare it as VARCHAR, or give it currency = "{first}" and set on_error = "reject"'
            raise FlowletsError(cause, fix, reader.context.files[file].at())
        if found:
            columns[column.name] = {**columns.get(column.name, {}), "currency": found[0][0]}
    return typing.settings | {"columns": columns} if columns else typing.settings


def _rows(reader: Reader, group: FileGroup) -> str:
    return f"(FROM ({reader.rows()}) WHERE {group.condition})"


def _unsurveyed(reader: Reader, group: FileGroup) -> Surveyed:
    return Surveyed(group, [_guess(reader, group, at) for at in range(len(reader.fields))])


def _guess(reader: Reader, group: FileGroup, at: int) -> ColumnInference:
    field, settings = reader.fields[at], reader.context.column(reader.fields[at].name)
    cell = without_nulls(f"c{at}", settings.nulls if field.type == "VARCHAR" else ())
    return ColumnInference(field, cell, settings, reader.context.zone, empty=group.has_empty_text)


def _may_differ(reader: Reader, surveyed: Surveyed) -> bool:
    return len(surveyed.group.files or reader.context.files) > 1 and conventions.may_differ(surveyed)


def _alike(reader: Reader, together: Surveyed) -> list[FileGroup]:
    """Part a group into the files that show the same decimal marks, orders of dates and spellings."""
    group, guesses = together
    mixed = {at for at, guess in enumerate(guesses) if guess.is_mixed}
    telling = [at for at, guess in enumerate(guesses) if at in mixed or guess.options]
    witnesses = witnesses_by_file(reader.context.cursor, _rows(reader, group), [guesses[at] for at in telling])
    alike: dict[object, list[int]] = {}
    for file, found in groupby(witnesses, itemgetter(0)):
        own = {at: _guess(reader, group, at) for at in telling}
        for _, place, *values in found:
            own[telling[place]].learn(values)
        signature = conventions.evidence(list(own.values())), *(tuple(own[at].options) for at in sorted(mixed))
        alike.setdefault(signature, []).append(file)
    parts = list(alike.values()) or [[]]
    parts[0] += set(group.files or range(len(reader.context.files))).difference(*parts)  # they show nothing
    return [group._replace(files=tuple(sorted(files))) for files in parts]


def _unite_floats(reader: Reader, surveyed: Sequence[Surveyed]) -> None:
    """Where some files have floats in a column, read the others' numbers as floats too, if that keeps their digits."""
    columns = zip(*(guesses for _, guesses in surveyed), strict=True)
    floating = [at for at, column in enumerate(columns) if any("DOUBLE" in guess.types for guess in column)]
    for group, guesses in surveyed:
        if exact := [guesses[at] for at in floating if guesses[at].types - {"DOUBLE"}]:
            for guess in exact:
                guess.prefer_floats()
            survey(reader.context.cursor, _rows(reader, group), exact)


def _refuse_two_values(reader: Reader, column: Typed) -> None:
    """Fail if files that differ in their conventions have the same text in a column."""
    context = reader.context
    query = (
        f"SELECT trim({column.guesses[0].raw}) AS text, min(file), max(file) FROM ({reader.rows()})"
        f" GROUP BY 1 HAVING min({column.value}) <> max({column.value}) ORDER BY 1 LIMIT 1"
    )
    for text, first, last in context.cursor.execute(query).fetchall():
        key = "decimal" if is_number(column.type) else "date_format"
        cause = (
            f"{shown(text)} in the column {column.name!r} would be read differently than in {context.files[first].name}"
        )
        fix = f"set {key} if the files are written alike, or else make one source for each format"
        raise FlowletsError(cause, fix, context.files[last].at())


def _typing(reader: Reader, surveyed: Sequence[Surveyed]) -> Typing:
    decided = list(zip(*conventions.settle(surveyed, reader.context), strict=True))
    columns = [_typed(column, [group for group, _ in surveyed]) for column in decided]
    kept, margins = [column for column in columns if not _is_margin(column)], list(filter(_is_margin, columns))
    typed = [own for own, column in zip(decided, columns, strict=True) if not column.clashes]
    settings = conventions.settings(typed, reader.context)
    if not kept:
        return Typing(columns, [], settings)
    # Text costs ten times as much to keep as numbers do, and has nothing to check. The first column always stays:
    # mostly it is enough to show that a row is not blank.
    wanted = reader.context.wanted
    for at, column in enumerate(kept[1:], 1):
        if wanted is not None and column.name not in wanted and column.type == "VARCHAR" and not column.is_blank:
            kept[at] = column._replace(is_omitted=True)
    return Typing(kept, margins, settings)


def _is_margin(column: Typed) -> bool:
    return column.is_blank and column.guesses[0].field.is_unnamed


def _typed(decided: Sequence[Decided], groups: Sequence[FileGroup]) -> Typed:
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
    spelling = _by_group([_spelling(*pair) for pair in decided], groups) if decimal_scale(type_name) else "NULL"
    return Typed(
        name=guesses[0].field.name,
        type=type_name,
        stored=stored,
        value=_by_group(values, groups),
        misfit=misfit,
        guesses=guesses,
        styles=[style for _, style in decided],
        clashes=common is None,
        spelling=None if spelling == "NULL" else spelling,
    )


def _spelling(guess: ColumnInference, style: Style | None) -> str:
    is_guessed = guess.field.kind is Kind.UNKNOWN and not guess.declared
    if not (is_guessed and isinstance(style, Notation)) or any("e" in value.lower() for value in guess.values):
        return "NULL"
    cell, point = guess.cell, f"strpos({guess.cell}, '{style.mark}')"
    return (
        f"CAST(if({point} = 0, 0, 2 * (length({cell}) - {point}) + CAST(suffix({cell}, '0') AS INTEGER)) AS UTINYINT)"
    )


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
