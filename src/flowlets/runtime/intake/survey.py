"""Decides each column's type over all of its rows.

The first rows suggest a reading. DuckDB tries it on every row; the values that do not fit suggest the next one, and
only those columns are read again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.runtime.engine import Cursor
from flowlets.runtime.intake.guess import Guess
from flowlets.runtime.intake.readings import Reading, Style, matching

_SAMPLE_CELLS, _SAMPLE_ROWS = 3_000, 30


class _Probe(NamedTuple):
    guess: Guess
    style: Style | None
    reading: Reading | None  # None for "the column is empty"

    @property
    def misfit(self) -> str:
        return self.guess.misfit(self.reading.fits if self.reading else "false")


def sample(cursor: Cursor, rows: str, guesses: Sequence[Guess]) -> None:
    """Show each guess its first values."""
    if typed := [guess for guess in guesses if guess.styles]:
        limit = max(_SAMPLE_ROWS, _SAMPLE_CELLS // len(typed))
        head = cursor.execute(f"SELECT {', '.join(guess.raw for guess in typed)} FROM {rows} LIMIT {limit}").fetchall()
        for position, guess in enumerate(typed):
            guess.sample = guess.learn(row[position] for row in head)


def survey(cursor: Cursor, rows: str, guesses: Sequence[Guess]) -> int:
    """Leave in each guess only readings that hold for all of `rows`, and return how many those are."""
    sample(cursor, rows, guesses)
    # DuckDB checks the encoding of only the columns that it is asked for.
    extras = ["count(*)", *(f"count({guess.raw})" for guess in guesses)]
    total = _try(cursor, rows, _untried(guesses), extras)[0]
    while probes := _untried(guesses):
        _try(cursor, rows, probes, [])
    return total


def doubt(guess: Guess, value: str) -> str | None:
    """SQL: whether a row speaks against the guess's one reading, which made `value` of it."""
    for probe in _probes(guess):
        if probe.reading and probe.reading.shortcut:
            prints_back = f"CAST({value} AS VARCHAR) = {guess.cell} AND {probe.reading.shortcut}"
            return f"if({prints_back}, false, {probe.misfit})"
        return probe.misfit
    return None


def _untried(guesses: Sequence[Guess]) -> list[_Probe]:
    return [probe for guess in guesses for probe in _probes(guess) if probe.reading not in guess.misfits]


def _try(cursor: Cursor, rows: str, probes: Sequence[_Probe], extras: list[str]) -> Sequence[int]:
    counts = [f"count(CASE WHEN {probe.misfit} THEN 1 END)" for probe in probes]
    (found,) = cursor.execute(f"SELECT {', '.join(counts + extras)} FROM {rows}").fetchall()
    for probe, count in zip(probes, found, strict=False):
        probe.guess.misfits[probe.reading] = count
    _learn(cursor, rows, [probe for probe in probes if probe.guess.misfits[probe.reading] and probe.guess.styles])
    return found[len(probes) :]


def _probes(guess: Guess) -> list[_Probe]:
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
