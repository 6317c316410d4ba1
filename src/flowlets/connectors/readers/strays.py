"""Tells why a column that looks like numbers or dates is text, and where one that has a type may not deserve it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import compress

from flowlets.connectors.readers.columns import Typed
from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.header import Kind
from flowlets.connectors.readers.inference import MOST_AGGREGATES, ColumnInference
from flowlets.connectors.readers.reader import Reader
from flowlets.ir.spellings.numbers import CURRENCY, Notation, amounts
from flowlets.ir.spellings.styles import Style
from flowlets.model.display import counted, shown
from flowlets.model.types import INSTANT, is_integer

_NEAR = 500_000  # rows; finding the line of a later one takes longer than a notice is worth
_MOST_EXPLAINED = 12  # columns
_DECLARE = "declare it under [columns]"
_LOOKS = {
    r"\d\d?([/.])\d\d?\1\d\d( .*)?|\d\d?[- ][A-Za-z]{3}[- ]\d\d": (
        "a date with a two-digit year could mean several; set date_format to read it"
    ),
    r"\d\d?([/.-])\d\d?\1\d{4}( .*)?": "it does not match date_format",
    rf"[-(]?(({CURRENCY})\s?-?[\d.,]+|[\d.,]+\s?({CURRENCY}))\)?": (
        'its numbers have a currency sign; to read those, declare a type such as "DECIMAL(18,2)" under [columns]'
    ),
    r"-?[\d.,]+\s?(%|kg|km|cm)": "its numbers have a unit; remove it with the replace op, then cast",
}
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_ID_LIST = re.compile(r"\d{3}(,\d{3}){2,}")
_LOCAL_TIME = re.compile(r"[T ][\d:.,]+:[\d.,]+( ?[AP]M)?$")
_VERSION = re.compile(r"\d\.\d\d?\.\d\d")


def notice_strays(reader: Reader, columns: Sequence[Typed], numbered: str) -> None:
    """Tell which values keep a column as text. `numbered` is the reader's rows, with their number as `n`."""
    context, nearly = reader.context, []
    for column in columns:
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
            why, keys = _why(guess, style, strays, first)
            name = guess.field.name
            context.notice(f"the column {name!r} stays text: {why}", where, keys and {"columns": {name: keys}})
    if unexplained:
        others = counted(len(unexplained), "other column")
        context.notice(f"stray values also keep {others} as text: {shown(', '.join(unexplained))}")


def notice_doubts(context: ReadContext, columns: Sequence[Typed], written: str) -> None:
    """Tell of numbers that may be versions or lists, and of local times that happen twice. `written` has the values."""
    uneven = _with_uneven_places(context, columns, written)
    for at, column in enumerate(columns):
        as_text = {"columns": {column.name: {"type": "VARCHAR"}}}
        guess = column.guesses[0]
        if texts := at in uneven and _merged_texts(context, f"(SELECT v{at} AS v, s{at} AS s FROM {written})"):
            mark = next((style.mark for style in column.styles if isinstance(style, Notation)), ".")
            one, other = (shown(text.replace(".", mark)) for text in texts)
            text = f"{one} and {other} in the column {column.name!r} are one number; if they differ, declare it VARCHAR"
            context.notice(text, keys=as_text)
        is_guessed = is_integer(column.type) and not guess.declared and not guess.settings.decimal
        if is_guessed and (ids := next(filter(_ID_LIST.fullmatch, guess.values), None)):
            text = (
                f"{shown(ids)} in the column {column.name!r} is read as one number; if it is a list, declare it VARCHAR"
            )
            context.notice(text, keys=as_text)
        if column.type == INSTANT and guess.declared and any(map(_LOCAL_TIME.search, guess.values)):
            local = f"CAST(v{at} AS TIMESTAMP)"
            earlier = f"CAST(v{at} - INTERVAL 1 HOUR AS TIMESTAMP)"
            twice = f"SELECT CAST(min({local}) AS VARCHAR) FROM {written} WHERE {local} = {earlier}"
            if moment := context.cursor.execute(twice).fetchall()[0][0]:
                cause = f"{moment} in the column {column.name!r} happens twice in {context.zone}"
                context.notice(
                    f"{cause}, and with no offset it is the later one; TIMESTAMP keeps local times as they are"
                )


def _with_uneven_places(context: ReadContext, columns: Sequence[Typed], written: str) -> set[int]:
    """Find the columns in which a fraction ends in 0, and some other number has fewer places than that one."""
    spelt, uneven = [at for at, column in enumerate(columns) if column.spelling], set[int]()
    for start in range(0, len(spelt), MOST_AGGREGATES // 2):
        some = spelt[start : start + MOST_AGGREGATES // 2]
        tests = ", ".join(f"min(s{at}) // 2 < max(s{at} * (s{at} % 2)) // 2" for at in some)
        uneven.update(compress(some, context.cursor.execute(f"SELECT {tests} FROM {written}").fetchall()[0]))
    return uneven


def _merged_texts(context: ReadContext, numbers: str) -> list[str]:
    """Find two spellings of one number, from the values `v` and their `Typed.spelling`, `s`."""
    found = context.cursor.execute(
        f"SELECT v, min(s) // 2, max(s) // 2 FROM {numbers} WHERE v IN (SELECT v FROM {numbers} WHERE s % 2 = 1)"
        f" GROUP BY v HAVING min(s) <> max(s) ORDER BY min(s) = 0, v LIMIT 1"
    ).fetchall()
    return [f"{number:.{places}f}" for number, *both in found for places in both]


def _why(guess: ColumnInference, style: Style, strays: int, first: str) -> tuple[str, dict[str, object] | None]:
    """The reason, and the keys of the column that would give it a type."""
    if strays and first.strip().lower() == guess.field.name.lower():
        return "the header is repeated here; remove the line, or read the parts as a glob", None
    if strays and style.noun == Notation.noun and re.fullmatch(r"0\d+", first):
        why = (
            f'as a number, {shown(first)} would lose its 0; to read numbers, give it {{ zeros = "drop" }} in [columns]'
        )
        return why, {"zeros": "drop"}
    if strays and isinstance(style, Notation) and amounts(style.mark, False).matches(first.strip()):
        return f'{shown(first)} is written as an amount; declare a type such as "DECIMAL(18,2)" under [columns]', None
    if strays:
        others = f", like {counted(strays - 1, 'other value')}" if strays > 1 else ""
        why = f"{shown(first)} is not {style.noun}{others}; list it in nulls, or declare the type under [columns]"
        return why, None if re.search(r"\d", first) else {"nulls": [*guess.settings.nulls, first]}
    if guess.field.kind is Kind.MIXED:
        return f"it has values both in and out of quotes; {_DECLARE}", None
    longest = shown(max(guess.values, key=len))
    return f"no type is sure to keep values such as {longest} as they are; {_DECLARE}", None


def _looks(guess: ColumnInference) -> str | None:
    if all(map(_VERSION.fullmatch, guess.sample)):
        return None
    if all(map(_NUMBER.fullmatch, guess.sample)) and any(set(text) & set(".,") for text in guess.sample):
        return f"its numbers are in quotes, or use a different decimal mark from the rest of the file; {_DECLARE}"
    return next((why for look, why in _LOOKS.items() if all(re.fullmatch(look, text) for text in guess.sample)), None)
