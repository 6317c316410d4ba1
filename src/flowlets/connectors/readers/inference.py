"""Infers each column's type from all of its rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from flowlets.connectors.readers.dates import FRACTION_DIGITS, spellings
from flowlets.connectors.readers.numbers import LENIENT_NOTATIONS, NOTATIONS, Notation
from flowlets.connectors.readers.reader import FileColumn, Kind
from flowlets.connectors.readers.readings import TRUTH, Reading, Style, as_it_is, by_cast, matching
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.types import is_number

if TYPE_CHECKING:
    from flowlets.model.source import Source

_PADDING = " \t\u00a0"
_COULD_BE_TYPED = re.compile(r"(?is).*\d.*|true|false|[+-]?(nan|inf|infinity)")


class ColumnInference:
    def __init__(self, field: FileColumn, cell: str, declared: str | None, source: Source) -> None:
        self.field, self.raw, self.declared = field, cell, declared
        self.styles = _styles(field, declared, source)
        self.sample: list[str] = []
        self.values: dict[str, None] = {}  # those seen so far, without padding
        self.banned: set[Style] = set()
        self.misfits: dict[Reading | None, int] = {}  # for each reading that was tried on all rows
        self._padded = False
        self._counts_empty = field.has_empty_text and not declared
        self._options: dict[Style, Reading] | None = None

    @property
    def cell(self) -> str:
        return f"trim({self.raw}, '{_PADDING}')" if self._padded else self.raw

    def learn(self, texts: Iterable[str | None]) -> list[str]:
        written = [text for text in texts if text is not None] if self.styles else []
        self._padded |= any(text != text.strip(_PADDING) for text in written)
        values = [value for text in written if (value := text.strip(_PADDING)) or (self._counts_empty and not text)]
        self.values.update(dict.fromkeys(values))
        self._options = None
        return values

    def ban(self, *styles: Style) -> None:
        self.banned.update(styles)
        self._options = None

    @property
    def options(self) -> dict[Style, Reading]:
        """The readings that hold so far, the best first. Any others would give some value another meaning."""
        if self._options is None:
            self._options = self._declared_options(self.declared) if self.declared else self._inferred_options()
        return self._options

    def plain_reading(self) -> Reading:
        """The reading of a column that no style applies to."""
        if self.declared in (None, self.field.type):
            return as_it_is(self.raw, self.field.type)
        return by_cast(self.raw, self.field.type, self.declared or "")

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
                infer = style.floating if isinstance(style, Notation) and self.field.kind is Kind.FLOAT else style.infer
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
        options: dict[Style, Reading] = {}
        for style, count in counts.items():
            if count == max(counts.values()) and (not options or (count and self._contests(style, list(options)))):
                options[style] = style.read_as(declared, self.cell, list(filter(style.matches, self.values)))
        return options

    def _may_be_contested(self) -> bool:
        return isinstance(self.styles[0], Notation) and any("." in value for value in self.values)

    def _contests(self, style: Style, chosen: Sequence[Style]) -> bool:
        if len(chosen) > 1:
            return False
        if isinstance(style, Notation) and isinstance(first := chosen[0], Notation):
            marked = (value for value in self.values if "." in value or "," in value)
            return style.mark != first.mark and any(style.matches(value) and first.matches(value) for value in marked)
        orders = {getattr(option, "order", None) for option in (style, chosen[0])}
        return orders == {"day", "month"}


def _styles(field: FileColumn, declared: str | None, source: Source) -> Sequence[Style]:
    if field.kind is Kind.TYPED:
        return ()
    notations = LENIENT_NOTATIONS if declared or field.kind in (Kind.NUMBER, Kind.FLOAT) else NOTATIONS
    if field.kind is Kind.UNKNOWN or (field.kind is Kind.STRING and declared):
        notations = tuple(notation for notation in notations if source.decimal in (None, notation.mark))
    else:
        notations = notations[:1]
    dates = spellings(source.date_format)
    if declared:
        return notations if is_number(declared) else dates if declared in FRACTION_DIGITS else ()
    if field.kind is Kind.STRING:
        return dates
    own = dates[: bool(source.date_format)]  # first, since 20240131 is a number too
    return (*own, *notations) if field.kind in (Kind.NUMBER, Kind.FLOAT) else (*own, *notations, TRUTH, *dates)


_SAMPLE_CELLS, _SAMPLE_ROWS = 3_000, 30


class _Probe(NamedTuple):
    guess: ColumnInference
    style: Style | None
    reading: Reading | None  # None for "the column is empty"

    @property
    def misfit(self) -> str:
        return self.guess.misfit(self.reading.fits if self.reading else "false")


def sample(cursor: Cursor, rows: str, guesses: Sequence[ColumnInference]) -> None:
    """Show each guess its first values."""
    if typed := [guess for guess in guesses if guess.styles]:
        limit = max(_SAMPLE_ROWS, _SAMPLE_CELLS // len(typed))
        head = cursor.execute(f"SELECT {', '.join(guess.raw for guess in typed)} FROM {rows} LIMIT {limit}").fetchall()
        for position, guess in enumerate(typed):
            guess.sample = guess.learn(row[position] for row in head)


def survey(cursor: Cursor, rows: str, guesses: Sequence[ColumnInference]) -> int:
    """Leave in each guess only readings that hold for all of `rows`, and return how many those are."""
    sample(cursor, rows, guesses)
    # DuckDB checks the encoding of only the columns that it is asked for.
    extras = ["count(*)", *(f"count({guess.raw})" for guess in guesses)]
    total = _try(cursor, rows, _untried(guesses), extras)[0]
    while probes := _untried(guesses):
        _try(cursor, rows, probes, [])
    return total


def doubt(guess: ColumnInference, value: str) -> str | None:
    """SQL: whether a row speaks against the guess's one reading, which made `value` of it."""
    for probe in _probes(guess):
        if probe.reading and probe.reading.shortcut:
            prints_back = f"CAST({value} AS VARCHAR) = {guess.cell} AND {probe.reading.shortcut}"
            return f"if({prints_back}, false, {probe.misfit})"
        return probe.misfit
    return None


def _untried(guesses: Sequence[ColumnInference]) -> list[_Probe]:
    return [probe for guess in guesses for probe in _probes(guess) if probe.reading not in guess.misfits]


def _try(cursor: Cursor, rows: str, probes: Sequence[_Probe], extras: list[str]) -> Sequence[int]:
    counts = [f"count(CASE WHEN {probe.misfit} THEN 1 END)" for probe in probes]
    (found,) = cursor.execute(f"SELECT {', '.join(counts + extras)} FROM {rows}").fetchall()
    for probe, count in zip(probes, found, strict=False):
        probe.guess.misfits[probe.reading] = count
    _learn(cursor, rows, [probe for probe in probes if probe.guess.misfits[probe.reading] and probe.guess.styles])
    return found[len(probes) :]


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
    known = "|".join(dict.fromkeys(f"(?:{style.pattern})" for probe in failed for style in probe.guess.styles))
    misfits = ", ".join(f"CASE WHEN {probe.misfit} THEN {probe.guess.raw} END" for probe in failed)
    shape = f"CASE WHEN {matching('trim(value)', known)} THEN translate(value, '012345678', '999999999') END"
    witnesses = cursor.execute(
        f"SELECT probe, min(value), max(value)"
        f" FROM (SELECT unnest([{misfits}]) AS value, unnest(range({len(failed)})) AS probe FROM {rows})"
        f" WHERE value IS NOT NULL GROUP BY probe, {shape} ORDER BY ALL"
    ).fetchall()
    for position, probe in enumerate(failed):
        probe.guess.learn(value for at, *values in witnesses if at == position for value in values)
    for guess, style, reading in failed:
        # The pattern cannot see everything that DuckDB does, such as 30 February.
        if style and not guess.declared and guess.options.get(style) == reading:
            guess.ban(style)
