"""Translates date and time functions. A `moment` argument arrives as the project's wall-clock time."""

from __future__ import annotations

from dataclasses import replace

from flowlets.engines.spark.translate import intervals
from flowlets.engines.spark.translate.formats import formatted, parsed
from flowlets.engines.spark.translate.functions.rules import SCALAR_RULES, FunctionCall, apply, rule, templates
from flowlets.engines.spark.translate.ordering import comparable
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, let, or_fail
from flowlets.engines.spark.translate.zones import (
    DAY,
    floored,
    from_micros,
    instant_of,
    micros,
    offset_text,
    wall_clock,
)
from flowlets.model.types import INSTANT

_MONDAY = 946_857_600_000_000  # 2000-01-03, where DuckDB starts its buckets
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_PARTS = {
    "year": "year({0})",
    "isoyear": "extract(YEAROFWEEK FROM {0})",
    "quarter": "quarter({0})",
    "month": "month({0})",
    "week weekofyear": "weekofyear({0})",
    "day dayofmonth": "day({0})",
    "dayofyear": "dayofyear({0})",
    "dayofweek weekday": "(dayofweek({0}) - 1)",
    "isodow": "(weekday({0}) + 1)",
    "hour": "hour({0})",
    "minute": "minute({0})",
    "second": "second({0})",
    "millisecond": f"(pmod({micros('{0}')}, 60000000) DIV 1000)",
    "microsecond": f"pmod({micros('{0}')}, 60000000)",
}

templates(
    "times",
    {
        **{f"{names}(moment)": sql for names, sql in _PARTS.items()},
        "hour(time)": "int(substring({0}, 1, 2))",
        "minute(time)": "int(substring({0}, 4, 2))",
        "second(time)": "int(substring({0}, 7, 2))",
        "day(interval)": "{0}.days",
        "hour(interval)": "({0}.micros DIV 3600000000L)",
        "minute(interval)": "({0}.micros DIV 60000000L % 60)",
        "dayname(moment)": "date_format({0}, 'EEEE')",
        "monthname(moment)": "date_format({0}, 'MMMM')",
        "last_day(moment)": "last_day({0})",
        "date(moment)": "CAST({0} AS DATE)",
        "make_date(int int int)": "make_date({0}, {1}, {2})",
        "make_timestamp(long)": from_micros("{0}"),
        "make_timestamp(int int int int int double)": "make_timestamp_ntz({0}, {1}, {2}, {3}, {4}, {5})",
        "epoch_ms(long)": from_micros("{0} * 1000"),
        "to_timestamp(double)": "timestamp_micros(bigint(rint({0} * 1e6)))",
    },
)


@rule("now get_current_timestamp transaction_timestamp")
def _now(call: FunctionCall) -> str:
    return call.clock


@rule("today current_date current_localtimestamp")
def _today(call: FunctionCall) -> str:
    return call.cast(SparkValue(call.clock, INSTANT), call.type)


@rule("epoch epoch_ms epoch_us", "moment")
def _epoch(call: FunctionCall, moment: str) -> str:
    count = micros(call.arguments[0].sql if call.arguments[0].type == INSTANT else moment)
    return {"epoch": f"({count} / 1e6)", "epoch_ms": f"round({count} * 0.001BD)", "epoch_us": count}[call.name]


@rule("epoch", "interval")
def _seconds(call: FunctionCall, interval: str) -> str:
    """Give an interval in seconds. A year counts as 365.25 days here."""
    return f"({comparable(call.arguments[0])} / 1e6 + ({interval}.months DIV 12) * 453600)"


@rule("date_part datepart", "constant any")
def _part(call: FunctionCall, part: str, _: str) -> str:
    name = {"dow": "dayofweek", "doy": "dayofyear"}.get(part.lower(), intervals.unit(part))
    if name != "epoch" and not any(name in names.split() for names in _PARTS):
        raise NotPortable(f"the date part {part!r}")
    return apply(replace(call, name=name, arguments=call.arguments[1:]), SCALAR_RULES).sql


@rule("date_trunc datetrunc", "constant moment")
def _truncated(call: FunctionCall, part: str, moment: str) -> str:
    unit = intervals.unit(part)
    if unit not in intervals.UNITS:
        raise NotPortable(f"date_trunc() to {part!r}")
    if call.type == INSTANT and unit != "hour" and (step := intervals.UNITS[unit].micros):  # the offset stays
        return f"timestamp_micros(unix_micros({call.arguments[1].sql}) - pmod({micros(moment)}, {step}L))"
    return call.cast(SparkValue(f"CAST(date_trunc('{unit}', {moment}) AS TIMESTAMP_NTZ)", "TIMESTAMP"), call.type)


@rule("date_diff datediff", "constant moment moment")
def _difference(call: FunctionCall, part: str, start: str, end: str) -> str:
    """Count the boundaries of the unit that lie between two moments."""
    unit, instants = intervals.unit(part), any(value.type == INSTANT for value in call.arguments)
    if unit in _MONTHS:
        first, last = (f"((year({x}) * 12 + month({x}) - 1) DIV {_MONTHS[unit]})" for x in (start, end))
    elif unit == "day" or (unit == "week" and not instants):
        return f"(datediff({end}, {start}) DIV {intervals.UNITS[unit].days})"
    elif unit in intervals.UNITS and (step := intervals.UNITS[unit].micros):
        if instants:
            cut = replace(call, type=INSTANT)
            start, end = (
                _truncated(
                    replace(cut, arguments=[value, SparkValue(call.cast(value, INSTANT), INSTANT)]), unit, moment
                )
                for value, moment in zip(call.arguments[1:], (start, end), strict=True)
            )
            return f"(({micros(end)} - {micros(start)}) DIV {step}L)"
        first, last = (floored(micros(x), step) for x in (start, end))
    else:
        raise NotPortable(f"date_diff() of {call.arguments[1].type} in {part!r}")
    return f"({last} - {first})"


@rule("time_bucket", "any moment")
def _bucket(call: FunctionCall, _: str, moment: str) -> str:
    if call.arguments[0].constant is None:
        raise NotPortable("time_bucket() of a width that is computed", "write it out")
    width = intervals.parse(call.arguments[0].constant)
    if width.months:
        raise NotPortable("time_bucket() by months", "use date_trunc()")
    count = micros(call.arguments[1].sql if call.type == INSTANT else moment)
    start = let(count, lambda n: f"timestamp_micros({n} - pmod({n} - {_MONDAY}L, {width.days * DAY + width.micros}L))")
    return start if call.type == INSTANT else call.cast(SparkValue(wall_clock(start, "UTC"), "TIMESTAMP"), call.type)


@rule("timezone", "constant moment")
def _in_zone(call: FunctionCall, zone: str, moment: str) -> str:
    if call.arguments[1].type == "DATE" or not ("/" in zone or zone.upper() == "UTC"):
        raise NotPortable(
            f"{call.arguments[1].type} AT TIME ZONE {zone!r}", "use a timestamp, and a zone like Asia/Tokyo"
        )
    zone = "UTC" if zone.upper() == "UTC" else zone
    return instant_of(moment, zone) if call.type == INSTANT else wall_clock(call.arguments[1].sql, zone)


@rule("strftime", "moment constant")
def _strftime(call: FunctionCall, moment: str, format: str) -> str:
    zone = call.zone if call.arguments[0].type == INSTANT else "UTC"
    return formatted(moment, format, offset_text(call.arguments[0].sql, zone))


@rule("strptime try_strptime", "text constant")
def _strptime(call: FunctionCall, text: str, format: str) -> str:
    moment = or_fail(text, lambda x: parsed(x, format), format) if call.name == "strptime" else parsed(text, format)
    return instant_of(moment, "UTC") if call.type == INSTANT else moment


@rule("to_years to_months to_weeks to_days to_hours to_minutes to_seconds", "long")
def _interval(call: FunctionCall, count: str) -> str:
    return intervals.times(intervals.spelt(intervals.UNITS[intervals.unit(call.name[3:])]), count)
