"""Converts between instants and wall-clock times. Spark's session stays in UTC, or it would shift timestamps."""

from __future__ import annotations

from flowlets.engines.spark.translate.values import let, quoted

DAY = 86_400_000_000  # in microseconds


def wall_clock(instant: str, zone: str) -> str:
    plain = f"CAST({instant} AS TIMESTAMP_NTZ)"
    return plain if zone == "UTC" else f"convert_timezone('UTC', {quoted(zone)}, {plain})"


def instant_of(moment: str, zone: str) -> str:
    return f"CAST({moment} AS TIMESTAMP_LTZ)" if zone == "UTC" else instant_in(moment, quoted(zone))


def instant_in(moment: str, zone_sql: str) -> str:
    """Convert a wall-clock time to an instant.

    Of a time that the clock shows twice, Spark takes the first and DuckDB the second.
    """

    def chosen(x: str) -> str:
        later = f"(convert_timezone({zone_sql}, 'UTC', {x} + INTERVAL 6 HOURS) - INTERVAL 6 HOURS)"
        usual = f"convert_timezone({zone_sql}, 'UTC', {x})"
        return f"CAST(if(convert_timezone('UTC', {zone_sql}, {later}) = {x}, {later}, {usual}) AS TIMESTAMP_LTZ)"

    return let(moment, chosen)


def micros(moment: str) -> str:
    return f"unix_micros(CAST({moment} AS TIMESTAMP_LTZ))"


def from_micros(count: str) -> str:
    return f"CAST(timestamp_micros({count}) AS TIMESTAMP_NTZ)"


def floored(number: str, unit: int) -> str:
    """Count whole units, rounding down also before 1970."""
    return number if unit == 1 else let(number, lambda n: f"(({n} - pmod({n}, {unit}L)) DIV {unit}L)")


def offset_text(instant: str, zone: str) -> str:
    """Print an instant's offset in a zone, as in +01 or +05:30."""
    if zone == "UTC":
        return "'+00'"
    seconds = f"(({micros(wall_clock(instant, zone))} - unix_micros({instant})) DIV 1000000)"

    def spelt(s: str) -> str:
        clock = f"date_format(timestamp_seconds(abs({s})), 'HH:mm:ss')"
        return f"concat(if({s} < 0, '-', '+'), regexp_replace({clock}, '(:00)+$', ''))"

    return let(seconds, spelt)
