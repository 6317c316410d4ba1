"""What one column holds: its NULLs, its distinct values, its range and its spread. Every figure is exact."""

from __future__ import annotations

from typing import NamedTuple

from flowlets.ir.relation import Relation
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import is_float, is_number, is_temporal
from flowlets.preview.reader import PreviewReader

BARS = 12


class Bar(NamedTuple):
    rows: int
    least: str | None = None  # of the values in it; None for an empty range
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


def profile_of(reader: PreviewReader, rows: Relation, column: Column) -> Profile:
    known: Profile | None = reader.known(f"profile of {column.name}", rows)
    if known is None:
        reader.remember(f"profile of {column.name}", rows, known := _measured(reader, rows, column))
    return known


def _measured(reader: PreviewReader, rows: Relation, column: Column) -> Profile:
    ordered = is_number(column.type) or is_temporal(column.type)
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
    if ranges := distinct > BARS and low is not None and low / 2 < high / 2:
        # Halved, since the width of the whole range could overflow.
        share = f"({place} / 2 - {low / 2:.17e}) / {high / 2 - low / 2:.17e}"
        found = reader.ask(
            f"SELECT least(CAST(floor({share} * {BARS}) AS INTEGER), {BARS - 1}), count(*), "
            f"CAST(min(value) AS VARCHAR), CAST(max(value) AS VARCHAR) FROM {values} WHERE {finite} GROUP BY ALL",
            [rows],
        )
        filled = {max(number, 0): Bar(*bar) for number, *bar in found}
        bars = [filled.get(number, Bar(0)) for number in range(BARS)]
    else:
        found = reader.ask(
            f"SELECT count(*), CAST(value AS VARCHAR) FROM {values} WHERE value IS NOT NULL GROUP BY value "
            f"ORDER BY {'' if ordered and distinct <= BARS else 'count(*) DESC,'} value LIMIT {BARS}",
            [rows],
        )
        bars = [Bar(times, value, value) for times, value in found]
    return Profile(count, nulls, empty, distinct, least, most, mean if is_number(column.type) else None, bars, ranges)
