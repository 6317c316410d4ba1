"""Sums up rows into the few figures that a chart draws. Every row counts, however many there are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.ir.dialect import to_sql
from flowlets.ir.relation import Relation, order_clause
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import is_float, is_temporal
from flowlets.preview.profile import is_ordered, profile_of
from flowlets.preview.reader import PreviewReader

MOST_BARS = 1000
_SLICES = 600  # of the x axis: more than a terminal has dots
_BINS = 18


class Figure(NamedTuple):
    text: str
    size: float


class Bars(NamedTuple):
    series: list[str]
    bars: list[tuple[str | None, list[Figure | None]]]  # each label, with a figure for each series
    total: int  # of which `bars` may be only the first


class Slice(NamedTuple):
    """A narrow part of the x axis. It keeps the ends and the extremes of each series, so no peak is lost."""

    x: float  # from 0 to 1
    label: str
    points: int
    series: list[list[Figure]]  # its first, least, greatest and last figure; none if it has only NULLs


class Lines(NamedTuple):
    series: list[str]
    slices: list[Slice]
    last_label: str


def histogram(reader: PreviewReader, rows: Relation, column: Column) -> Bars:
    profile = profile_of(reader, rows, column, _BINS)
    labelled = [(bar.least if bar.least == bar.most else f"{bar.least} … {bar.most}", bar.rows) for bar in profile.bars]
    counts: list[tuple[str | None, int]] = [(label or "", times) for label, times in labelled]
    if others := profile.rows - profile.nulls - sum(times for _, times in counts):
        counts.append(("not finite", others))
    if profile.nulls:
        counts.append((None, profile.nulls))
    return Bars(["rows"], [(label, [Figure(str(times), times)]) for label, times in counts], len(counts))


def bars(reader: PreviewReader, rows: Relation, x: Column, ys: Sequence[Column], function: str) -> Bars:
    """Give one bar to each value of `x`: in their order if they have one, else the longest first."""
    measures = _measures(ys, function)
    figures = ", ".join(f"CAST({sql} AS VARCHAR), CAST({sql} AS DOUBLE)" for sql in measures.values())
    key = quote_name(x.name)
    order = key if is_ordered(x) else f"{next(iter(measures.values()))} DESC NULLS LAST, {key}"
    found = reader.ask(
        f"SELECT count(*) OVER (), CAST({key} AS VARCHAR), {figures} FROM {rows.name} "
        f"GROUP BY {key} ORDER BY {order} LIMIT {MOST_BARS}",
        [rows],
    )
    return Bars(
        list(measures),
        [
            (
                label,
                [
                    None if text is None else Figure(text, size)
                    for text, size in zip(cells[::2], cells[1::2], strict=True)
                ],
            )
            for _, label, *cells in found
        ],
        found[0][0] if found else 0,
    )


def lines(reader: PreviewReader, rows: Relation, x: Column | None, ys: Sequence[Column], function: str) -> Lines:
    """Follow each of `ys` along `x`, or along the rows. A point with no finite place on an axis is left out."""
    if x is None:
        order = order_clause(rows.sorts())
        measures = {y.name: quote_name(y.name) for y in ys}
        key, grouping = f"row_number() OVER ({to_sql(order) if order else ''})", ""
    else:
        measures, key = _measures(ys, function), quote_name(x.name)
        finite = f"isfinite({key})" if is_float(x.type) or is_temporal(x.type) else f"{key} IS NOT NULL"
        grouping = f"WHERE {finite} GROUP BY {key}"
    place = "epoch(x)" if x and is_temporal(x.type) else "CAST(x AS DOUBLE)"
    values = ", ".join(f"{sql} AS y{index}" for index, sql in enumerate(measures.values()))
    points = f"SELECT *, {place} / 2 AS half FROM (SELECT {key} AS x, {values} FROM {rows.name} {grouping})"
    share = "coalesce((half - min(half) OVER ()) / nullif(max(half) OVER () - min(half) OVER (), 0), 0.5)"
    figures = [
        f"CAST({sql} FILTER (isfinite(CAST({y} AS DOUBLE))) AS VARCHAR)"
        for y in (f"y{index}" for index in range(len(measures)))
        for sql in (f"arg_min({y}, x)", f"min({y})", f"max({y})", f"arg_max({y}, x)")
    ]
    found = reader.ask(
        f"SELECT min(share), CAST(min(x) AS VARCHAR), CAST(max(x) AS VARCHAR), count(*), {', '.join(figures)} "
        f"FROM (SELECT *, {share} AS share FROM ({points})) GROUP BY floor(share * {_SLICES}) ORDER BY 1",
        [rows],
    )
    slices = [
        Slice(at, label, count, [_figures(texts[start : start + 4]) for start in range(0, len(texts), 4)])
        for at, label, _, count, *texts in found
    ]
    return Lines(list(measures), slices, found[-1][2] if found else "")


def _figures(texts: Sequence[str | None]) -> list[Figure]:
    return [Figure(text, float(text)) for text in texts if text is not None]


def _measures(ys: Sequence[Column], function: str) -> dict[str, str]:
    return {f"{function} of {y.name}": f"{function}({quote_name(y.name)})" for y in ys} or {"rows": "count(*)"}
