"""Translates functions of dates and times.

A stored DateTime is a TIMESTAMP on the wall clock of the project's zone. One that is computed in any zone but UTC is an
instant with its `TypedSql.zone`, since a wall clock shows one hour of the year twice.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from flowlets.importers.airfold.clickhouse import time_texts
from flowlets.importers.airfold.clickhouse.functions import function, templates
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, is_time, literal, parts_of
from flowlets.model.errors import WrongType
from flowlets.model.types import INSTANT, is_number

_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_UNITS = ("microsecond", "millisecond", *_SECONDS, "day", "week", *_MONTHS)
_SHORT_UNITS = "us mcs u,ms,s ss,n mi,h hh,d dd,wk ww,m mm,q qq,yy yyyy"
_SPELLINGS = {
    spelling: unit
    for unit, short in zip(_UNITS, _SHORT_UNITS.split(","), strict=True)
    for spelling in (unit, f"{unit}s", *short.split())
}
_UTC = literal("UTC")
_LAST_SECOND = 2**32 - 1  # of a DateTime
_FORMATS = {
    **{code: f"%{code}" for code in "abdGHIjmpSuVwyY%"},
    "F": "%Y-%m-%d",
    "T": "%H:%M:%S",
    "R": "%H:%M",
    "D": "%m/%d/%y",
    "i": "%M",
    "s": "%S",
    "h": "%I",
    "M": "%B",
    "W": "%A",
    "c": "%m",
    "f": "%f",
}


def unit_of(word: TypedSql) -> str:
    if not (unit := _SPELLINGS.get(word.text("a unit of time").lower())):
        raise Unsupported(f"the unit {word.sql}")
    return unit


@function("toTimeZone")
def in_zone(on: TypeResolver, value: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    """Returns `value` as a Date, or as a DateTime of `zone` or else its own."""
    if not is_time(value):
        return to_datetime(on, value, zone)
    return value if value.type == "DATE" else at_zone(on, value, zone.sql if zone else value.zone)


def at_zone(on: TypeResolver, value: TypedSql, zone: str | None) -> TypedSql:
    """Makes a DateTime of `zone` from an instant, or from the wall clock of the value's own zone."""
    zone = zone or on.zone
    if value.type != INSTANT and zone == on.zone == (value.zone or on.zone):
        return value.but(zone=None)
    exact = instant(on, value).but(zone=zone)
    return _wall_clock(on, exact) if zone == on.zone == _UTC.sql else exact


def moment(on: TypeResolver, value: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    """Returns `value` as a DATE, or as a TIMESTAMP on the wall clock of `zone` or else its own."""
    return _wall_clock(on, in_zone(on, value, zone))


def as_result(on: TypeResolver, value: TypedSql) -> TypedSql:
    """Puts the DateTimes in a value on their wall clocks, as ClickHouse shows them."""
    return on.throughout(value, lambda part: _wall_clock(on, part) if part.zone else part)


def on_one_clock(on: TypeResolver, values: Sequence[TypedSql]) -> Sequence[TypedSql]:
    """Makes instants of all times, if some are instants and some are inside arrays or tuples."""
    if not any(map(parts_of, values)) or not any(INSTANT in value.type for value in values):
        return values

    def exact(part: TypedSql) -> TypedSql:
        return instant(on, part).but(zone=part.zone or on.zone) if part.type == "TIMESTAMP" else part

    return [on.throughout(value, exact) for value in values]


def instant(on: TypeResolver, value: TypedSql, *, is_start: bool = True) -> TypedSql:
    """Returns `value` as a TIMESTAMPTZ. `is_start` is as for `instant_at`."""
    if value.type == INSTANT:
        return value
    clock, zone = on.cast(value, "TIMESTAMP"), on.zone_named(value.zone)
    return time_texts.instant_at(on, clock, zone, is_start=is_start).but(zone=value.zone)


def _wall_clock(on: TypeResolver, value: TypedSql) -> TypedSql:
    if value.type != INSTANT:
        return value
    return on.make("timezone({0}, {1})", on.zone_named(value.zone), value, zone=_other_zone(on, value.zone))


def _is_utc(on: TypeResolver, value: TypedSql) -> bool:
    return (value.zone or on.zone) == _UTC.sql


@function("toUnixTimestamp")
def unix_time(on: TypeResolver, value: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    value = in_zone(on, value, zone)
    since = on.make("epoch({0})", value) if value.type == "DATE" else seconds(on, value)  # a Date has no zone
    return on.make("CAST(floor({0}) AS BIGINT)", since)


def seconds(on: TypeResolver, value: TypedSql) -> TypedSql:
    return on.make("epoch({0})", value if _is_utc(on, value) else instant(on, value))


@function("toUnixTimestamp64Milli", part="ms")
@function("toUnixTimestamp64Micro", part="us")
def _fine_unix_time(on: TypeResolver, value: TypedSql, *, part: str) -> TypedSql:
    return on.make(f"epoch_{part}({{0}})", instant(on, in_zone(on, value)))


@function("fromUnixTimestamp64Milli", digits=3)
@function("fromUnixTimestamp64Micro", digits=6)
def _from_fine_unix_time(on: TypeResolver, count: TypedSql, zone: TypedSql | None = None, *, digits: int) -> TypedSql:
    utc = on.make(f"make_timestamp(CAST({{0}} AS BIGINT) * {10 ** (6 - digits)})", count, zone=_UTC.sql, digits=digits)
    return at_zone(on, utc, zone.sql if zone else None)


@function("toDateTime")
def to_datetime(on: TypeResolver, value: TypedSql, zone: TypedSql | None = None, *, digits: int = 0) -> TypedSql:
    wanted = _other_zone(on, zone.sql if zone else None)
    if value.type == "DATE":
        return at_zone(on, on.cast(value, "TIMESTAMP").but(zone=wanted, digits=digits), wanted)
    if is_time(value):
        value = in_zone(on, value, zone)
    elif is_number(value.type):
        value = at_zone(on, on.make("to_timestamp({0})", value), wanted)
    elif isinstance(value.literal, str) and re.fullmatch(r"(19[7-9]|20\d)\d-\d\d-\d\d([T ][\d:]{8})?", value.literal):
        clock = on.make("CAST({0} AS TIMESTAMP)", value, zone=wanted, digits=digits)
        return at_zone(on, instant(on, clock, is_start=False), wanted) if wanted or on.zone != _UTC.sql else clock
    elif value.is_null or (value.fixed and value.literal is None and not wanted):  # a param, planned for each request
        iso = time_texts.only_matching(on, value, time_texts.ISO, "a time such as 2024-01-25 10:30:00")
        value = at_zone(on, on.cast(iso, "TIMESTAMPTZ"), None)
    else:
        return parse_time(on, value, zone, digits=digits, is_wide=digits > 0)
    return _cut(on, value, digits)


def parse_time(
    on: TypeResolver,
    text: TypedSql,
    zone: TypedSql | None = None,
    *,
    digits: int = 0,
    is_wide: bool = False,
    failure: str = "",
    best_effort: bool = True,
) -> TypedSql:
    """Reads a time from text. `failure` is what other text gives: an error, or "OrNull" or "OrZero"."""
    if text.type != "VARCHAR" and not text.is_null:
        raise WrongType("only text is parsed")
    text, zone = on.cast(text, "VARCHAR"), zone or on.zone_named(None)
    if best_effort:
        read = time_texts.any_instant(on, text, zone)
    else:
        read = time_texts.plain_instant(on, text, zone, is_wide=is_wide)
    if not is_wide:
        read = _clamped(on, read, "to_timestamp(0)", f"to_timestamp({_LAST_SECOND})")
    read = _or_else(on, read, text, failure, "to_timestamp(0)", "a time")
    return _cut(on, at_zone(on, read, zone.sql), digits)


def parse_date(on: TypeResolver, text: TypedSql, *, is_wide: bool = False, failure: str = "") -> TypedSql:
    """Reads a date from text. `failure` is as for `parse_time`."""
    if re.fullmatch(r"(19[7-9]|20\d)\d-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])", str(text.literal)):
        return on.cast(text, "DATE")
    earliest = "1900-01-01" if is_wide else "1970-01-01"
    day = time_texts.plain_day(on, text, earliest)
    if not is_wide:
        day = _clamped(on, day, f"DATE '{earliest}'", "DATE '2149-06-06'")
    return _or_else(on, day, text, failure, f"DATE '{earliest}'", "a date")


def _clamped(on: TypeResolver, value: TypedSql, low: str, high: str) -> TypedSql:
    template = f"CASE WHEN {{0}} < {low} THEN {low} WHEN {{0}} > {high} THEN {high} ELSE {{0}} END"
    return on.named(value, "read", lambda read: on.make(template, read))


def _or_else(on: TypeResolver, value: TypedSql, text: TypedSql, failure: str, zero: str, what: str) -> TypedSql:
    if failure == "OrNull":
        return value.but(nullable=True)
    other = on.make(zero) if failure else time_texts.unreadable(on, text, what)
    return on.make("coalesce({0}, CASE WHEN {1} IS NOT NULL THEN {2} END)", value, text, other, type=value.type)


def _other_zone(on: TypeResolver, zone: str | None) -> str | None:
    return None if zone == on.zone else zone


def _cut(on: TypeResolver, value: TypedSql, digits: int) -> TypedSql:
    """Cuts a time off after so many digits of a second."""
    if digits >= 6:
        return value.but(digits=digits)
    if digits in (0, 3):
        return on.make(f"date_trunc('{'millisecond' if digits else 'second'}', {{0}})", value, digits=digits)
    return on.make(f"time_bucket(to_microseconds({10 ** (6 - digits)}), {{0}})", value, digits=digits)


@function("toDateTime64")
def _to_datetime64(on: TypeResolver, value: TypedSql, digits: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    if value.type == "VARCHAR" and not value.fixed:
        return _parse_fine(on, value, digits, zone, failure="")
    return to_datetime(on, value, zone, digits=digits.whole("a precision"))


def _parse_fine(
    on: TypeResolver,
    text: TypedSql,
    digits: TypedSql | None = None,
    zone: TypedSql | None = None,
    *,
    failure: str,
    best_effort: bool = True,
) -> TypedSql:
    places = digits.whole("a precision") if digits else 3
    return parse_time(on, text, zone, digits=places, is_wide=True, failure=failure, best_effort=best_effort)


for _failure in ("", "OrNull", "OrZero"):
    function(f"parseDateTimeBestEffort{_failure} parseDateTime32BestEffort{_failure}", failure=_failure)(parse_time)
    function(f"parseDateTime64BestEffort{_failure}", failure=_failure)(_parse_fine)
    if _failure:
        function(f"toDateTime64{_failure}", failure=_failure, best_effort=False)(_parse_fine)


@function("toDate date")
@function("toDate32", is_wide=True)
def to_date(on: TypeResolver, value: TypedSql, zone: TypedSql | None = None, *, is_wide: bool = False) -> TypedSql:
    if value.type == "VARCHAR":
        return parse_date(on, value, is_wide=is_wide)
    if is_number(value.type):  # a small number counts days, a large one seconds
        either = "CASE WHEN {0} < 65536 THEN DATE '1970-01-01' + CAST(floor({0}) AS INTEGER) ELSE {1} END"
        return on.make(either, value, on.cast(moment(on, value, zone), "DATE"))
    return on.cast(moment(on, value, zone), "DATE")


@function("now current_timestamp")
def _now(on: TypeResolver, zone: TypedSql | None = None) -> TypedSql:
    return to_datetime(on, on.make("now()"), zone)


@function("now64")
def _now64(on: TypeResolver, digits: TypedSql | None = None, zone: TypedSql | None = None) -> TypedSql:
    return _to_datetime64(on, on.make("now()"), digits or literal(3), zone)


templates(
    {
        "today current_date curdate": "current_date",
        "yesterday": "current_date - 1",
        "makeDate": "make_date({0}, {1}, {2})",
    }
)


def _part(on: TypeResolver, value: TypedSql, zone: TypedSql | None = None, *, template: str) -> TypedSql:
    return on.make(template, moment(on, value, zone))


for _names, _template in {
    "toYear year": "year({0})",
    "toQuarter quarter": "quarter({0})",
    "toMonth month": "month({0})",
    "toDayOfMonth day dayOfMonth": "day({0})",
    "toDayOfYear dayOfYear": "dayofyear({0})",
    "toHour hour": "hour({0})",
    "toMinute minute": "minute({0})",
    "toSecond second": "second({0})",
    "toISOWeek": "week({0})",
    "toISOYear": "isoyear({0})",
    "monthName": "monthname({0})",
    "toYYYYMM": "CAST(strftime({0}, '%Y%m') AS BIGINT)",
    "toYYYYMMDD": "CAST(strftime({0}, '%Y%m%d') AS BIGINT)",
    "toYYYYMMDDhhmmss": "CAST(strftime({0}, '%Y%m%d%H%M%S') AS BIGINT)",
    "toLastDayOfMonth last_day": "last_day({0})",
}.items():
    function(_names, template=_template)(_part)


@function("toDayOfWeek dayOfWeek")
def _day_of_week(
    on: TypeResolver, value: TypedSql, mode: TypedSql | None = None, zone: TypedSql | None = None
) -> TypedSql:
    by_mode = ("isodow({0})", "isodow({0}) - 1", "dayofweek({0})", "dayofweek({0}) + 1")
    return on.make(by_mode[mode.whole("a mode") % 4 if mode else 0], moment(on, value, zone))


@function("toWeek week")
def _week(on: TypeResolver, value: TypedSql, mode: TypedSql | None = None, zone: TypedSql | None = None) -> TypedSql:
    number = mode.whole("a mode") if mode else 0
    if not (code := {0: "%U", 3: "%V", 5: "%W"}.get(number)):
        raise Unsupported(f"toWeek's mode {number}", "use mode 0, 3 or 5")
    return on.make(f"CAST(strftime({{0}}, '{code}') AS BIGINT)", moment(on, value, zone))


@function("toStartOfWeek")
def _start_of_week(
    on: TypeResolver, value: TypedSql, mode: TypedSql | None = None, zone: TypedSql | None = None
) -> TypedSql:
    if mode and mode.whole("a mode") % 2:
        return _start_of(on, value, zone, unit="week")
    return on.make("CAST({0} AS DATE) - CAST(dayofweek({0}) AS INTEGER)", moment(on, value, zone))


@function("toMonday", unit="week")
@function("toStartOfFiveMinutes toStartOfFiveMinute", unit="minute", count=5)
@function("toStartOfTenMinutes", unit="minute", count=10)
@function("toStartOfFifteenMinutes", unit="minute", count=15)
@function("timeSlot", unit="minute", count=30)
def _start_of(
    on: TypeResolver, value: TypedSql, zone: TypedSql | None = None, *, unit: str, count: int = 1
) -> TypedSql:
    return _start_of_interval(on, value, interval(on, literal(count), unit=unit), zone)


@function("date_trunc dateTrunc")
def _date_trunc(on: TypeResolver, unit: TypedSql, value: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    return _start_of(on, value, zone, unit=unit_of(unit))


@function("toStartOfInterval tumbleStart")
def _start_of_interval(on: TypeResolver, value: TypedSql, step: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    if step.type != "INTERVAL" or not step.items:
        raise Unsupported("a bucket size that is not a plain INTERVAL")
    if zone and is_time(zone):
        raise Unsupported("toStartOfInterval's origin")
    value, count, unit = in_zone(on, value, zone), step.items[0], str(step.items[1].literal)
    is_elapsed = unit in _UNITS[:4] and (value.type == INSTANT or count.literal != 1)
    clock = moment(on, value, _UTC if is_elapsed else None)
    if count.literal == 1:
        start = on.make(f"date_trunc('{unit}', {{0}})", clock)
    elif unit == "hour":  # counted from each midnight
        start = on.make("date_trunc('day', {0}) + to_hours(hour({0}) // {1} * {1})", clock, count)
    elif unit == "year":
        start = on.make("make_date(year({0}) // {1} * {1}, 1, 1)", clock, count)
    else:
        origin = "1900-01-01" if unit in _MONTHS else "1970-01-05" if unit == "week" else "1970-01-01"
        start = on.make(f"time_bucket({{1}}, {{0}}, TIMESTAMP '{origin}')", on.cast(clock, "TIMESTAMP"), step)
    if unit == "week" or unit in _MONTHS:
        return on.cast(start, "DATE")
    if unit == "hour" and count.literal == 1 and value.type == INSTANT:
        start = _start_of_own_hour(on, value, clock, start)
    start = start if unit.endswith("second") else start.but(digits=0)
    return start if start.type == "DATE" else at_zone(on, start, value.zone)


def _start_of_own_hour(on: TypeResolver, value: TypedSql, clock: TypedSql, hour: TypedSql) -> TypedSql:
    """Returns when an instant's own pass of `hour` began: after clocks change by half an hour, at that change."""
    start, zone = on.make("{0} - ({1} - {2})", value, clock, hour), on.zone_named(value.zone)
    on_the_hour = "{0} + to_minutes((60 - minute(timezone({1}, {0}))) % 60)"
    return on.named(start, "start", lambda own: on.make(on_the_hour, own, zone))


@function("tumbleEnd")
def _end_of_interval(on: TypeResolver, value: TypedSql, step: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    return shift(on, _start_of_interval(on, value, step, zone), step, sign="+")


def interval(on: TypeResolver, count: TypedSql, *, unit: str) -> TypedSql:
    if isinstance(count.literal, str) and re.fullmatch(r"-?\d+", count.literal):
        count = literal(int(count.literal))
    if not isinstance(count.literal, int):
        count = on.make("CAST(trunc({0}) AS INTEGER)", count if is_number(count.type) else on.cast(count, "BIGINT"))
    return on.make(f"to_{unit}s({{0}})", count, items=(count, literal(unit)))


def shift(on: TypeResolver, value: TypedSql, step: TypedSql, *, sign: str) -> TypedSql:
    """Returns `value` plus or minus an interval, or a number of its own units: days or seconds."""
    value = in_zone(on, value)
    if step.type != "INTERVAL":
        step = interval(on, step, unit="day" if value.type == "DATE" else "second")
    if not step.items:
        raise Unsupported("an interval that is not a plain INTERVAL")
    is_elapsed = step.items[1].literal in _UNITS[:5]  # an hour is an hour, also when the clocks change
    start = instant(on, value) if is_elapsed and not _is_utc(on, value) else moment(on, value)
    moved = on.make(f"{{0}} {sign} {{1}}", start, step)
    if value.type == "DATE" and not is_elapsed:
        return on.cast(moved, "DATE")
    moved = moved if _is_utc(on, value) else instant(on, moved, is_start=False)
    if value.type == INSTANT and not is_elapsed and not step.items[0].literal:  # by 0, it stays in its pass of the hour
        moved = on.make("CASE WHEN {0} = 0 THEN {1} ELSE {2} END", step.items[0], value, moved)
    return at_zone(on, moved, value.zone)


def _add_units(on: TypeResolver, value: TypedSql, count: TypedSql, *, unit: str, sign: str) -> TypedSql:
    return shift(on, value, interval(on, count, unit=unit), sign=sign)


for _unit in _UNITS:
    function(f"toInterval{_unit}", unit=_unit)(interval)
    function(f"add{_unit}s", unit=_unit, sign="+")(_add_units)
    function(f"subtract{_unit}s", unit=_unit, sign="-")(_add_units)
    if _unit != "week":
        function(f"toStartOf{_unit}", unit=_unit)(_start_of)


@function("dateAdd date_add timestampAdd timestamp_add addDate", sign="+")
@function("dateSub date_sub timestampSub timestamp_sub subDate", sign="-")
def _date_add(
    on: TypeResolver, first: TypedSql, second: TypedSql, value: TypedSql | None = None, *, sign: str
) -> TypedSql:
    return (
        _add_units(on, value, second, unit=unit_of(first), sign=sign) if value else shift(on, first, second, sign=sign)
    )


@function("dateDiff date_diff timestampDiff timestamp_diff")
def date_diff(
    on: TypeResolver, word: TypedSql, start: TypedSql, end: TypedSql, zone: TypedSql | None = None
) -> TypedSql:
    """Counts the boundaries that lie between two times: 23:59 to 00:01 is a day."""
    unit, (start, end) = unit_of(word), _in_one_zone(on, start, end, zone)
    if unit in _UNITS[:5] and not (_is_utc(on, start) and _is_utc(on, end)):
        start, end = (in_zone(on, _start_of(on, value, unit=unit), _UTC) for value in (start, end))
    if unit == "week":
        start, end = (_start_of(on, value, unit=unit) for value in (start, end))
    return on.make(f"date_diff('{unit}', {{0}}, {{1}})", moment(on, start), moment(on, end))


def _in_one_zone(on: TypeResolver, start: TypedSql, end: TypedSql, zone: TypedSql | None = None) -> list[TypedSql]:
    ends = [in_zone(on, value, zone) for value in (start, end)]
    if len({value.zone or on.zone for value in ends if value.type != "DATE"}) > 1:  # ClickHouse leaves that undefined
        raise Unsupported("the difference of times in two zones", "give both one zone, with toTimeZone")
    return ends


@function("age")
def _age(on: TypeResolver, word: TypedSql, start: TypedSql, end: TypedSql) -> TypedSql:
    unit = unit_of(word)
    start, end = (moment(on, value, _UTC if unit in _UNITS[:5] else None) for value in _in_one_zone(on, start, end))
    if unit in _MONTHS:  # DuckDB calls the 31st to the end of a shorter month a whole one
        late = "strftime(greatest({0}, {1}), '%d%H%M%S%f') < strftime(least({0}, {1}), '%d%H%M%S%f')"
        months = f"date_diff('month', {{0}}, {{1}}) - CASE WHEN NOT {late} THEN 0 WHEN {{0}} < {{1}} THEN 1 ELSE -1 END"
        return on.make(f"({months}) // {_MONTHS[unit]}", start, end)
    return on.make(f"date_sub('{unit}', {{0}}, {{1}})", start, end)


@function("formatDateTime date_format")
def _format(on: TypeResolver, value: TypedSql, pattern: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    def code(found: re.Match[str]) -> str:
        if found[1] not in _FORMATS:
            raise Unsupported(f"formatDateTime's {found[0]}")
        return _FORMATS[found[1]]

    translated = re.sub("%(.?)", code, pattern.text("a time format"))
    return on.make("strftime({0}, {1})", moment(on, value, zone), literal(translated))


@function("fromUnixTimestamp from_unixtime")
def _from_unix_time(
    on: TypeResolver, value: TypedSql, pattern: TypedSql | None = None, zone: TypedSql | None = None
) -> TypedSql:
    return _format(on, value, pattern, zone) if pattern else to_datetime(on, value)


@function("dateName")
def _date_name(on: TypeResolver, part: TypedSql, value: TypedSql, zone: TypedSql | None = None) -> TypedSql:
    codes = {"weekday": "%A", "month": "%B", "year": "%Y", "day": "%-d", "hour": "%-H", "minute": "%-M"}
    if not (code := codes.get(part.text("a date part").lower())):
        raise Unsupported(f"dateName's part {part.sql}")
    return on.make(f"strftime({{0}}, '{code}')", moment(on, value, zone))
