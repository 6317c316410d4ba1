"""Infers each column's type from all of its rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from flowlets.connectors.readers.header import FileColumn, Kind
from flowlets.engines.duckdb.engine import Cursor
from flowlets.ir.spellings.dates import FRACTION_DIGITS, TWO_WAYS, mixed_spellings, spellings, zone_rewrite
from flowlets.ir.spellings.numbers import TWO_MARKS, Notation, amounts, notations
from flowlets.ir.spellings.styles import TRUTH, Reading, Style, as_it_is, by_cast, matching
from flowlets.model.source import ColumnSettings
from flowlets.model.types import FLOAT_DIGITS, decimal_scale, is_number, is_temporal

_WRITTEN_PLACES = 10
_PADDING = " \t\u00a0"
_TWO_MEANINGS = re.compile(rf"^{TWO_WAYS}|{TWO_MARKS}")
_COULD_BE_TYPED = re.compile(r"(?is).*\d.*|true|false|[+-]?(nan|inf|infinity)")


class ColumnInference:
    def __init__(
        self, field: FileColumn, cell: str, settings: ColumnSettings, zone: str, *, empty: bool = False
    ) -> None:
        """With `empty`, empty text is a value, and not a way to write NULL."""
        self.field, self.raw, self.settings, self.declared = field, cell, settings, settings.type
        self.styles = _styles(field, settings)
        self.sample: list[str] = []
        self.values: dict[str, None] = {}  # those seen so far, without padding
        self.banned: set[Style] = set()
        self.misfits: dict[Reading | None, int] = {}  # for each reading that was tried on all rows
        self._padded = self._is_rewritten = False
        self._is_floating = field.kind is Kind.FLOAT
        self._rewrite = zone_rewrite(settings.type, settings.format, zone)
        self._counts_empty = empty and not self.declared
        self._options: dict[Style, Reading] | None = None

    @property
    def cell(self) -> str:
        cell = f"trim({self.raw}, '{_PADDING}')" if self._padded else self.raw
        return self._rewrite.sql(cell) if self._rewrite and self._is_rewritten else cell

    @cached_property
    def mixed_styles(self) -> Sequence[Style]:
        """The slower styles for a declared column that none of `styles` reads as a whole."""
        settings, kind = self.settings, self.field.kind
        if not self.styles or not self.declared or kind in (Kind.NUMBER, Kind.FLOAT) or self.declared == "TIME":
            return ()
        if not is_number(self.declared):
            return mixed_spellings(settings.format)
        marks = [
            mark for mark in (".," if kind in (Kind.UNKNOWN, Kind.STRING) else ".") if settings.decimal in (None, mark)
        ]
        return [amounts(mark, settings.zeros == "drop", settings.currency) for mark in marks]

    @property
    def is_mixed(self) -> bool:
        """Whether no one style is sure to hold for the column, though one might for each of its files."""
        if self.declared:
            return bool(self.styles) and any(map(self.misfits.get, self.options.values()))
        if any(
            isinstance(style, Notation) and style.are_codes([value]) for style in self.options for value in self.values
        ):
            return True
        if self.options or not self.values or self.field.kind is Kind.MIXED:
            return False
        return all(any(style.matches(value) for style in self.styles) for value in self.values)

    def learn(self, texts: Iterable[str | None]) -> list[str]:
        written = [text for text in texts if text is not None] if self.styles else []
        self._padded |= any(text != text.strip(_PADDING) for text in written)
        values = [value for text in written if (value := text.strip(_PADDING)) or (self._counts_empty and not text)]
        if self._rewrite:
            given, values = values, list(map(self._rewrite.of, values))
            self._is_rewritten |= values != given
        self.values.update(dict.fromkeys(values))
        self._options = None
        return values

    def prefer_floats(self) -> None:
        self._is_floating, self._options = True, None

    @property
    def types(self) -> set[str]:
        return {reading.type for reading in self.options.values()}

    @property
    def may_be_floats(self) -> bool:
        """Whether it is read as a DECIMAL with more places than people write."""
        return not self.declared and any((decimal_scale(type_name) or 0) > _WRITTEN_PLACES for type_name in self.types)

    def ban(self, *styles: Style) -> None:
        self.banned.update(styles)
        self._options = None

    @property
    def options(self) -> dict[Style, Reading]:
        """The readings that hold so far, the best first. Any others would give some value another meaning."""
        if self._options is None:
            self._options = self._declared_options(self.declared) if self.declared else self._inferred_options()
        return self._options

    @property
    def matched_reading(self) -> Reading | None:
        """The one reading, if it has a pattern that can be matched against the cell as the file has it."""
        reading = next(iter(self.options.values()), None)
        return reading if reading and reading.pattern and self.cell.isidentifier() else None

    def plain_reading(self) -> Reading:
        """The reading of a column that no style applies to."""
        if self.declared in (None, self.field.type):
            return as_it_is(self.raw, self.field.type)
        return by_cast(self.raw, self.field.type, self.declared or "", zeros=self.settings.zeros == "drop")

    def misfit(self, fits: str) -> str:
        """SQL: whether the cell holds something for which `fits` is not true."""
        present = f"{self.cell} <> ''" if self.field.type == "VARCHAR" else f"{self.raw} IS NOT NULL"
        if self._counts_empty:
            present = f"({present} OR {self.raw} = '')"
        return f"({present} AND ({fits}) IS NOT TRUE)"

    def nearest_style(self) -> Style | None:
        """The style of at least half of the first values, for a column that is text all the same."""
        values = [value for value in self.sample[:200] if len(value) < 100 and _COULD_BE_TYPED.fullmatch(value)]
        half = min(len(self.sample), 200) / 2
        if not values or len(values) < half:
            return None
        counts = {style: sum(map(style.matches, values)) for style in self.styles}
        best = max(counts, key=counts.__getitem__)
        return best if counts[best] >= half else None

    def _inferred_options(self) -> dict[Style, Reading]:
        if not self.values or self.field.kind is Kind.MIXED or not _COULD_BE_TYPED.fullmatch(next(iter(self.values))):
            return {}
        options: dict[Style, Reading] = {}
        for style in self.styles:
            if style in self.banned or (options and not self._contests(style, list(options))):
                continue
            if all(map(style.matches, self.values)):
                infer = style.floating if isinstance(style, Notation) and self._is_floating else style.infer
                if reading := infer(self.cell, self.values):
                    options[style] = reading
        return options

    def _declared_options(self, declared: str) -> dict[Style, Reading]:
        """Keep the styles that read the most values. Values that no style reads are bad rows."""
        counts: dict[Style, int] = {}
        for style in self.styles:
            counts[style] = sum(map(style.matches, self.values))
            if counts[self.styles[0]] == len(self.values) and not self._may_be_contested():
                break
        most = max(counts.values(), default=0)
        for style in self.mixed_styles if most < len(self.values) else ():
            if (count := sum(map(style.matches, self.values))) > most:
                counts[style] = count
        chosen: list[Style] = []
        for style in sorted(counts, key=counts.__getitem__, reverse=True):
            if not chosen or (self._rivals(style, chosen[0], counts) and self._contests(style, chosen)):
                chosen.append(style)
        return {style: style.read_as(declared, self.cell, list(filter(style.matches, self.values))) for style in chosen}

    def _rivals(self, style: Style, best: Style, counts: dict[Style, int]) -> bool:
        """Whether `style` may be the column's as well. That more values fit the other one proves nothing."""
        if counts[style] in (0, counts[best]):
            return counts[style] > 0
        read = list(filter(style.matches, self.values))
        shared = [value for value in read if best.matches(value)]
        return len(shared) < len(read) and any(_TWO_MEANINGS.search(value) for value in shared)

    def _may_be_contested(self) -> bool:
        return isinstance(self.styles[0], Notation) and any("." in value or "," in value for value in self.values)

    def _contests(self, style: Style, chosen: Sequence[Style]) -> bool:
        if len(chosen) > 1:
            return False
        if isinstance(style, Notation) and isinstance(first := chosen[0], Notation):
            marked = (value for value in self.values if "." in value or "," in value)
            return style.mark != first.mark and any(style.matches(value) and first.matches(value) for value in marked)
        orders = {getattr(option, "order", None) for option in (style, chosen[0])}
        return orders == {"day", "month"}


def _styles(field: FileColumn, settings: ColumnSettings) -> Sequence[Style]:
    declared, is_numeric = settings.type, field.kind in (Kind.NUMBER, Kind.FLOAT)
    if field.kind is Kind.TYPED:
        return ()
    numbers = notations(lenient=bool(declared) or is_numeric, zeros=settings.zeros == "drop")
    if field.kind is Kind.UNKNOWN or (field.kind is Kind.STRING and declared):
        numbers = tuple(notation for notation in numbers if settings.decimal in (None, notation.mark))
    else:
        numbers = numbers[:1]
    dates = spellings(settings.format)
    own = dates[:1] if settings.format else ()  # first, since 20240131 is a number too
    if declared == "TIME":
        return () if re.search("%-?[Yyd]", settings.format or "") else own
    if declared:
        return numbers if is_number(declared) else dates if declared in FRACTION_DIGITS else ()
    if field.kind is Kind.STRING:
        return dates
    return (*own, *numbers) if is_numeric else (*own, *numbers, TRUTH, *dates)


_SAMPLE_CELLS, _SAMPLE_ROWS, _FLOAT_ROWS = 3_000, 30, 20_000
MOST_AGGREGATES = 100  # the time to plan them grows with the square of their number


class _Probe(NamedTuple):
    guess: ColumnInference
    style: Style | None
    reading: Reading | None  # None for "the column is empty"

    @property
    def misfit(self) -> str:
        return self.guess.misfit(self.reading.fits if self.reading else "false")

    def is_usual(self, value: str) -> str:
        """SQL that is true of most cells that fit, and of no others: they are written as DuckDB prints their value."""
        if not (self.reading and self.reading.shortcut):
            return "false"
        return f"CAST({value} AS VARCHAR) = {self.reading.printed or self.guess.cell} AND {self.reading.shortcut}"

    @property
    def quick_misfit(self) -> str:
        return f"if({self.is_usual(self.reading.value)}, false, {self.misfit})" if self.reading else self.misfit


def sample(cursor: Cursor, rows: str, guesses: Sequence[ColumnInference]) -> None:
    """Show each guess its first values."""
    if typed := [guess for guess in guesses if guess.styles]:
        limit = max(_SAMPLE_ROWS, _SAMPLE_CELLS // len(typed))
        head = cursor.execute(f"SELECT {', '.join(guess.raw for guess in typed)} FROM {rows} LIMIT {limit}").fetchall()
        for position, guess in enumerate(typed):
            guess.sample = guess.learn(row[position] for row in head)
    # Long fractions are mostly floats, but only a longer one shows that. To look for it now saves several passes.
    if unsure := [guess for guess in typed if guess.may_be_floats]:
        longest = ", ".join(
            f"max(CASE WHEN strlen({raw}) - strpos(replace({raw}, ',', '.'), '.') >= {FLOAT_DIGITS} THEN {raw} END)"
            for raw in (guess.raw for guess in unsure)
        )
        (found,) = cursor.execute(f"SELECT {longest} FROM (FROM {rows} LIMIT {_FLOAT_ROWS})").fetchall()
        for guess, text in zip(unsure, found, strict=True):
            guess.learn([text])


def survey(cursor: Cursor, rows: str, guesses: Sequence[ColumnInference]) -> int:
    """Leave in each guess only readings that hold for all of `rows`, and return how many those are."""
    sample(cursor, rows, guesses)
    # DuckDB checks the encoding of only the columns that it is asked for.
    extras = [
        "true",
        *(f"{guess.raw} = ''" for guess in guesses if guess.field.type == "VARCHAR" and not _probes(guess)),
    ]
    total = _try(cursor, rows, _untried(guesses), extras)[0]
    while probes := _untried(guesses):
        _try(cursor, rows, probes, [])
    return total


def doubt(guess: ColumnInference, value: str) -> tuple[str, str]:
    """Give SQL for whether a cell that has this value is written as usual, and else whether it is a misfit."""
    return next(((probe.is_usual(value), probe.misfit) for probe in _probes(guess)), ("false", "false"))


def _untried(guesses: Sequence[ColumnInference]) -> list[_Probe]:
    return [probe for guess in guesses for probe in _probes(guess) if probe.reading not in guess.misfits]


def _try(cursor: Cursor, rows: str, probes: Sequence[_Probe], extras: list[str]) -> Sequence[int]:
    found = _counts(cursor, rows, [*(probe.quick_misfit for probe in probes), *extras])
    for probe, count in zip(probes, found, strict=False):
        probe.guess.misfits[probe.reading] = count
    _learn(cursor, rows, [probe for probe in probes if probe.guess.misfits[probe.reading] and probe.guess.styles])
    return found[len(probes) :]


def _counts(cursor: Cursor, rows: str, conditions: Sequence[str]) -> Sequence[int]:
    """Count the rows for which each condition holds."""
    cases = [f"CASE WHEN {condition} THEN {at} END" for at, condition in enumerate(conditions)]
    if len(cases) <= MOST_AGGREGATES:
        return cursor.execute(f"SELECT {', '.join(f'count({case})' for case in cases)} FROM {rows}").fetchall()[0]
    holding = f"SELECT unnest(list_filter([{', '.join(cases)}], lambda place: place IS NOT NULL)) AS place FROM {rows}"
    counts = dict(cursor.execute(f"SELECT place, count(*) FROM ({holding}) GROUP BY place").fetchall())
    return [counts.get(at, 0) for at in range(len(cases))]


def _probes(guess: ColumnInference) -> list[_Probe]:
    if guess.options:
        return [_Probe(guess, style, reading) for style, reading in guess.options.items()]
    if guess.declared:
        return [_Probe(guess, None, reading)] if (reading := guess.plain_reading()).fits != "true" else []
    return [_Probe(guess, None, None)] if guess.styles and not guess.values else []


def _learn(cursor: Cursor, rows: str, failed: Sequence[_Probe]) -> None:
    """Show each guess the least and the greatest misfit of every shape."""
    if not failed:
        return
    tagged = ", ".join(
        f"CASE WHEN {probe.quick_misfit} THEN '{at:05}' || {probe.guess.raw} END" for at, probe in enumerate(failed)
    )
    misfits = f"SELECT unnest(list_filter([{tagged}], lambda cell: cell IS NOT NULL)) AS cell FROM {rows}"
    shape = _shape([probe.guess for probe in failed])
    witnesses = cursor.execute(
        f"SELECT probe, min(value), max(value)"
        f" FROM (SELECT CAST(left(cell, 5) AS INTEGER) AS probe, substr(cell, 6) AS value FROM ({misfits}))"
        f" GROUP BY probe, {shape} ORDER BY ALL"
    ).fetchall()
    for position, found in groupby(witnesses, itemgetter(0)):
        failed[position].guess.learn(value for _, *values in found for value in values)
    for guess, style, reading in failed:
        # The pattern cannot see everything that DuckDB does, such as 30 February.
        if style and not guess.declared and guess.options.get(style) == reading:
            guess.ban(style)


def witnesses_by_file(cursor: Cursor, rows: str, guesses: Sequence[ColumnInference]) -> list[tuple[int, int, str, str]]:
    """Fetch each file, the position of each guess, and the least and the greatest value of every shape there."""
    cells = f"unnest([{', '.join(guess.raw for guess in guesses)}]) AS value, unnest(range({len(guesses)})) AS place"
    return cursor.execute(
        f"SELECT file, place, min(value), max(value) FROM (SELECT DISTINCT * FROM (SELECT file, {cells} FROM {rows}))"
        f" WHERE value IS NOT NULL GROUP BY file, place, {_shape(guesses)} ORDER BY ALL"
    ).fetchall()


def _shape(guesses: Sequence[ColumnInference]) -> str:
    """SQL for what sets `value` apart as evidence: its digits do not, but for a day above 12. Other text is alike."""
    styles = dict.fromkeys(style for guess in guesses for style in (*guess.styles, *guess.mixed_styles))
    is_known = matching("trim(value)", "|".join(f"(?:{style.pattern})" for style in styles))
    if any(guess.declared and is_temporal(guess.declared) for guess in guesses):
        is_known += r" OR regexp_matches(value, '\d:\d\d.*(Z|[A-Z]{3})')"  # it may be, once its zone is rewritten
    marked = r"regexp_replace(value[:5], '1[3-9]|[23]\d', 'd', 'g') || value[6:]"
    days = f"if(regexp_matches(value, '^{TWO_WAYS}'), {marked}, value)"
    return f"CASE WHEN {is_known} THEN translate({days}, '012345678', '999999999') END"
