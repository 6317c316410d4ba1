"""Represents an interval as a struct of DuckDB's three counts. It lives inside expressions, never in a column."""

from __future__ import annotations

import re
from typing import NamedTuple

from flowlets.engines.spark.translate.values import NotPortable, SparkValue, let, once
from flowlets.engines.spark.translate.zones import DAY, from_micros, instant_of, micros, wall_clock
from flowlets.model.types import INSTANT


class Interval(NamedTuple):
    months: int = 0
    days: int = 0
    micros: int = 0


UNITS = {
    "year": Interval(months=12),
    "quarter": Interval(months=3),
    "month": Interval(months=1),
    "week": Interval(days=7),
    "day": Interval(days=1),
    "hour": Interval(micros=3_600_000_000),
    "minute": Interval(micros=60_000_000),
    "second": Interval(micros=1_000_000),
    "millisecond": Interval(micros=1000),
    "microsecond": Interval(micros=1),
}
_AMOUNT = re.compile(r"\s*(-?[0-9]+)\s*([a-zA-Z]+)\s*")


def unit(word: str) -> str:
    short = word.lower().removesuffix("s")
    return {"min": "minute", "sec": "second", "mon": "month"}.get(short, short)


def parse(text: str) -> Interval:
    amounts = [(int(count), UNITS.get(unit(word))) for count, word in _AMOUNT.findall(text)]
    if not amounts or _AMOUNT.sub("", text) or not all(size for _, size in amounts):
        raise NotPortable(f"the interval {text!r}", "write whole numbers and their units, as in '1 day 2 hours'")
    return Interval(*(sum(count * size[part] for count, size in amounts if size) for part in range(3)))


def spelt(interval: Interval) -> str:
    return _struct(*(f"{count}L" for count in interval))


def times(interval: str, factor: str) -> str:
    return let(factor, lambda n: _struct(*(f"{interval}.{part} * {n}" for part in Interval._fields)))


def plus(one: str, other: str) -> str:
    return _struct(*(f"{one}.{part} + {other}.{part}" for part in Interval._fields))


def after(moment: SparkValue, interval: str, zone: str) -> str:
    """Add an interval to a moment. Months and days move the wall clock; the rest is time that passes."""
    if moment.type == INSTANT and zone != "UTC":
        return let(interval, lambda by: _in_zone(moment.sql, by, zone))

    def moved(by: str) -> str:
        start = f"({wall_clock(moment.sql, 'UTC')} + make_interval(0, int({by}.months)))"
        return f"timestamp_micros({micros(start)} + {by}.days * {DAY}L + {by}.micros)"

    return let(interval, moved) if moment.type == INSTANT else wall_clock(let(interval, moved), "UTC")


def _in_zone(instant: str, by: str, zone: str) -> str:
    def months_on(x: str) -> str:
        wanted = f"({wall_clock(x, zone)} + make_interval(0, int({by}.months)))"
        return f"if({by}.months = 0, {x}, {instant_of(wanted, zone)})"

    def days_on(x: str) -> str:
        """Add the days. Of a time that the clock shows twice, take the one with the starting offset."""
        wanted = from_micros(f"{micros(wall_clock(x, zone))} + {by}.days * {DAY}L")
        same_offset = f"timestamp_micros(unix_micros({x}) + {by}.days * {DAY}L)"
        return f"if({wall_clock(same_offset, zone)} = {wanted}, {same_offset}, {instant_of(wanted, zone)})"

    def rest_on(x: str) -> str:
        return f"timestamp_micros(unix_micros({x}) + {by}.micros)"

    def moved(x: str) -> str:
        forward, back = rest_on(once(months_on(x), days_on)), once(once(rest_on(x), months_on), days_on)
        return f"if(least({by}.months, {by}.days, {by}.micros) < 0, {back}, {forward})"

    return let(instant, moved)


def between(start: str, end: str) -> str:
    return let(f"({micros(end)} - {micros(start)})", lambda n: _struct(f"{n} * 0", f"{n} DIV {DAY}L", f"{n} % {DAY}L"))


def _struct(months: str, days: str, rest: str) -> str:
    return f"named_struct('months', {months}, 'days', {days}, 'micros', {rest})"
