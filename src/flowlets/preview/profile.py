"""What one column holds: its NULLs, its distinct values, its range and its spread. Every figure is exact."""

from __future__ import annotations

from decimal import Decimal
from itertools import count as counting
from typing import NamedTuple

from flowlets.ir.relation import Relation
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import decimal_scale, is_float, is_number, is_temporal
from flowlets.preview.reader import PreviewReader

BARS = 12
_DAY = 86_400
_EPOCH = "DATE '1970-01-01'"


class Bar(NamedTuple):
    rows: int
    least: str | None = None  # of the values in it, or of the exact numbers that it stands for; else None
    most: str | None = None


class Profile(NamedTuple):
    rows: int
    nulls: int
    empty: int  # texts
    distinct: int  # NULL aside
    least: str | None
    most: str | None
    mean: float | None
    bars: list[Bar]
    ranges: bool  # the bars are equally wide ranges; else they are the commonest values


def is_ordered(column: Column) -> bool:
    return is_number(column.type) or is_temporal(column.type)


def profile_of(reader: PreviewReader, rows: Relation, column: Column, most_bars: int = BARS) -> Profile:
    topic = f"profile of {column.name} in {most_bars}"
    known: Profile | None = reader.known(topic, rows)
    if known is None:
        known = _measured(reader, rows, column, most_bars)
        reader.remember(topic, rows, known)
    return known


def _measured(reader: PreviewReader, rows: Relation, column: Column, most_bars: int) -> Profile:
    ordered = is_ordered(column)
    cell = quote_name(column.name) if ordered else f"CAST({quote_name(column.name)} AS VARCHAR)"
    values = f"(SELECT {cell} AS value FROM {rows.name})"
    place = "CAST(value AS DOUBLE)" if is_number(column.type) else "epoch(value)" if ordered else "CAST(NULL AS DOUBLE)"
    finite = "isfinite(value)" if is_float(column.type) or is_temporal(column.type) else "value IS NOT NULL"
    figures = [
        "count(*)",
        "count(*) - count(value)",
        "0" if ordered else "count(*) FILTER (value = '')",
        "count(DISTINCT value)",
        "CAST(min(value) AS VARCHAR)",
        "CAST(max(value) AS VARCHAR)",
        *(f"{function}({place}) FILTER ({finite})" for function in ("avg", "min", "max")),
    ]
    [(count, nulls, empty, distinct, least, most, mean, low, high)] = reader.ask(
        f"SELECT {', '.join(figures)} FROM {values}", [rows]
    )
    scale = decimal_scale(column.type)
    ranges = distinct > most_bars and low is not None and low / 2 < high / 2
    if ranges and column.type == "DATE":
        days = f"(SELECT value - {_EPOCH} AS value FROM {values} WHERE {finite})"
        date = f"{_EPOCH} + CAST(number AS INTEGER)"
        bars = _even_bars(reader, rows, days, range(int(low) // _DAY, int(high) // _DAY + 1), most_bars, date)
    elif distinct > most_bars and scale is not None and max(-low, high, 1) * 100**scale < 1e36:
        ranges = True  # also where the ends are too close for a float to tell apart
        units = f"(SELECT CAST(value AS DECIMAL(38, {scale})) * {10**scale} AS value FROM {values})"
        span = range(int(least.replace(".", "")), int(most.replace(".", "")) + 1)
        label = f"CAST(number AS DECIMAL(38, 0)) * {Decimal(1).scaleb(-scale):f}"
        bars = _even_bars(reader, rows, units if scale else values, span, most_bars, label)
    elif ranges:
        # Halved, since the width of the whole range could overflow.
        share = f"({place} / 2 - {low / 2:.17e}) / {high / 2 - low / 2:.17e}"
        found = reader.ask(
            f"SELECT least(CAST(floor({share} * {most_bars}) AS INTEGER), {most_bars - 1}), count(*), "
            f"CAST(min(value) AS VARCHAR), CAST(max(value) AS VARCHAR) FROM {values} WHERE {finite} GROUP BY ALL",
            [rows],
        )
        filled = {max(number, 0): Bar(*bar) for number, *bar in found}
        bars = [filled.get(number, Bar(0)) for number in range(most_bars)]
    else:
        found = reader.ask(
            f"SELECT count(*), CAST(value AS VARCHAR) FROM {values} WHERE value IS NOT NULL GROUP BY value "
            f"ORDER BY {'' if ordered and distinct <= most_bars else 'count(*) DESC,'} value LIMIT {most_bars}",
            [rows],
        )
        bars = [Bar(times, value, value) for times, value in found]
    return Profile(count, nulls, empty, distinct, least, most, mean if is_number(column.type) else None, bars, ranges)


def _even_bars(reader: PreviewReader, rows: Relation, values: str, span: range, most: int, label: str) -> list[Bar]:
    """Give each bar the same round lot of whole numbers. `label` spells a `number` as a value."""
    widths = (step * 10**power for power in counting() for step in (1, 2, 5))
    width = next(width for width in widths if span[-1] // width - span[0] // width < most)
    starts = range(span[0] // width * width, span.stop, width)
    bar = f"(CAST(value AS HUGEINT) - ({starts[0]})) // {width}"
    times = dict(reader.ask(f"SELECT {bar}, count(*) FROM {values} GROUP BY ALL", [rows]))
    numbers = ", ".join(f"{start}, {start + width - 1}" for start in starts)
    [(ends,)] = reader.ask(f"SELECT list_transform([{numbers}], lambda number: CAST({label} AS VARCHAR))", [rows])
    return [Bar(times.get(index, 0), *ends[2 * index : 2 * index + 2]) for index in range(len(starts))]
