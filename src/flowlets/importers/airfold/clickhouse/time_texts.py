"""Writes the SQL that reads a date or a time from text, as ClickHouse's two parsers do.

DuckDB's own cast is no stand-in: it reads 05/01/24 as the year 5, and takes PM for a time zone.
"""

from __future__ import annotations

from flowlets.importers.airfold.clickhouse.values import NULL, TypedSql, TypeResolver, literal

OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
ISO = rf"\d{{4}}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?{OFFSET}?)?)?"

_CLOCK = r"[ T]\d\d\D\d\d\D\d\d"
_MONTH = "(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*"
_WEEKDAY = "(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*"
_ZONE = "Z|UTC|GMT|MSK|MSD"
# These give every date the form "2024 1 5", "5 1 2024" or "5 JAN 2024", with a | after it.
_REWRITES = (
    (rf"^{_WEEKDAY},? +", ""),
    (rf"^({_MONTH}) +(\d\d?) +(\d+:[\d:]+) +(\d{{4}})$", r"\1 \2 \4 \3"),
    (r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d)(\d\d)(\d\d)($|\D)", r"\1-\2-\3 \4:\5:\6\7"),
    (r"^(\d{4})(\d\d)(\d\d)($|\D)", r"\1-\2-\3\4"),
    (r"^(\d{4})$", r"\1-01"),
    (r"^(\d{4})[-/.]?(\d\d)$", r"\1-\2-01"),
    (rf"^({_MONTH}) +(\d\d?),? +(\d{{4}})", r"\2 \1 \3"),
    (rf"^(\d{{4}}|\d\d?)[-/. ](\d\d?|{_MONTH})[-/. ](\d{{4}}|\d\d?)($|[T ,]+)", r"\1 \2 \3|"),
    (r"^(\d{4}) 00? ", r"\1 1 "),
    (r"^(\d{4} \d+) 00?\|", r"\1 1|"),
    (r"^(\d\d? \w+) ([0-6]\d)\|", r"\1 20\2|"),
    (r"^(\d\d? \w+) (\d\d)\|", r"\1 19\2|"),
)
_PARTS = (
    r"^([1-9]\d{3} \d+ \d\d?|(?:0?[1-9]|[1-3]\d) \w+ \d{4})\|(?:(\d\d?)(?::(\d\d?)(?::(\d\d?)(\.\d+)?)?)? *([AP]M)?"
    rf" *({_ZONE})? *(?:([+-])(\d\d?):?(\d\d)?)?)?$"
)
_PART_NAMES = "['day', 'h', 'm', 's', 'fraction', 'half', 'zone', 'sign', 'zone_h', 'zone_m']"
_DAY_FORMATS = "['%d %m %Y', '%m %d %Y', '%d %b %Y', '%d %B %Y']"
_UNIX = r"^(\d{9,10})(?:\.(\d+)|(\d{3}|\d{6}|\d{9}))?$"
# ClickHouse reads more forms than those above. Text that could be one of them fails, rather than pass for no time.
_PERHAPS_A_TIME = rf"^(?:[\d\s,./:+T-]|{_MONTH}|{_WEEKDAY}|[AP]M|{_ZONE}|ST|ND|RD|TH)+$"


def unreadable(on: TypeResolver, text: TypedSql, what: str) -> TypedSql:
    """Returns SQL that fails the query, naming the text."""
    return on.make(f"error('cannot read ' || {{0}} || ' as {what}')", text)


def only_matching(on: TypeResolver, text: TypedSql, pattern: str, what: str) -> TypedSql:
    """Returns the text if `pattern` matches it. Any other fails as not being `what`, or without that is NULL."""
    template = "CASE WHEN NOT regexp_full_match({0}, {1}) THEN {2} ELSE {0} END"
    return on.make(
        template, text, literal(pattern), unreadable(on, text, what) if what else NULL, nullable=text.nullable
    )


def instant_at(on: TypeResolver, clock: TypedSql, zone: TypedSql, *, is_start: bool = False) -> TypedSql:
    """Returns the instant at which a zone's clocks show `clock`.

    For a time that they repeat or skip there are two. DuckDB takes the later, and ClickHouse the earlier, unless a
    skipped time is the start of a day or the like.
    """
    if zone.sql == "'UTC'":
        return on.make("timezone({1}, {0})", clock, zone)
    by_old_offset, later = "timezone({1}, {0} - to_hours(3)) + to_hours(3)", "timezone({1}, {0})"
    otherwise = later if is_start else f"{later} - (timezone({{1}}, {later}) - {{0}})"
    template = f"CASE WHEN timezone({{1}}, {by_old_offset}) = {{0}} THEN {by_old_offset} ELSE {otherwise} END"
    found = on.named(clock, "clock", lambda own: on.make(template, own, zone))
    return found.but(digits=clock.digits)


def plain_day(on: TypeResolver, text: TypedSql, earliest: str) -> TypedSql:
    """Reads a DATE as toDate does, or NULL. February 30 is a day in March, and month 13 is `earliest`."""
    form = literal(rf"\d{{8}}|\d{{4}}\D\d\d?\D\d\d?|\d{{4}}\D\d\d\D\d\d{_CLOCK}(?:\.\d*)?")
    fields = on.make("regexp_extract({0}, {1}, ['y', 'm', 'd'])", text, literal(r"^(\d{4})\D?(\d\d?)\D?(\d\d?)"))
    numbers = on.make("TRY_CAST({0} AS STRUCT(y INTEGER, m INTEGER, d INTEGER))", fields)
    template = (
        "CASE WHEN {0}.y > 0 AND {0}.m BETWEEN 1 AND 12 AND {0}.d BETWEEN 1 AND 31"
        f" THEN make_date({{0}}.y, {{0}}.m, 1) + ({{0}}.d - 1) ELSE DATE '{earliest}' END"
    )
    day = on.named(numbers, "ymd", lambda ymd: on.make(template, ymd))
    return on.make("CASE WHEN regexp_full_match({0}, {1}) THEN {2} END", text, form, day)


def plain_instant(on: TypeResolver, text: TypedSql, zone: TypedSql, *, is_wide: bool) -> TypedSql:
    """Reads a TIMESTAMPTZ as toDateTimeOrNull does, or NULL."""
    fraction = r"(?:\.\d*)?" if is_wide else ""
    form, unix = (
        literal(rf"\d{{4}}\D\d\d\D\d\d(?:{_CLOCK}{fraction})?"),
        literal(rf"\d{{5,{10 if is_wide else 19}}}{fraction}"),
    )
    day = plain_day(on, on.make("left({0}, 10)", text), "1900-01-01" if is_wide else "1970-01-01")
    fields = (("hours", "12, 2", "INTEGER"), ("minutes", "15, 2", "INTEGER"), ("seconds", "18", "DOUBLE"))
    clock = " + ".join(f"to_{unit}(coalesce(TRY_CAST(substr({{0}}, {at}) AS {to}), 0))" for unit, at, to in fields)
    template = (
        "CASE WHEN regexp_full_match({0}, {2}) THEN to_timestamp(least(CAST({0} AS DOUBLE), 1e10))"
        " WHEN regexp_full_match({0}, {1}) THEN {3} END"
    )
    return on.make(template, text, form, unix, instant_at(on, on.make(f"{{1}} + {clock}", text, day), zone))


def any_instant(on: TypeResolver, text: TypedSql, zone: TypedSql) -> TypedSql:
    """Reads a TIMESTAMPTZ as parseDateTimeBestEffortOrNull does, or NULL. Text with no offset is in `zone`."""

    def read(given: TypedSql) -> TypedSql:
        tidy = on.make("upper(trim({0}))", given)
        for pattern, replacement in _REWRITES:
            tidy = on.make("regexp_replace({0}, {1}, {2})", tidy, literal(pattern), literal(replacement))
        parts = on.make(f"regexp_extract({{0}}, {{1}}, {_PART_NAMES})", tidy, literal(_PARTS))
        spelt = on.named(parts, "parts", lambda found: _from_parts(on, found, given, zone))
        fraction = "rpad(regexp_replace({0}, {1}, '\\2\\3'), 6, '0')"
        micros = f"CAST(regexp_extract({{0}}, {{1}}, 1) || {fraction} AS BIGINT)"
        template = (
            "CASE WHEN regexp_full_match({0}, {2}) THEN {4}"
            f" WHEN regexp_matches({{0}}, {{1}}) THEN timezone('UTC', make_timestamp({micros})) ELSE {{3}} END"
        )
        usual = literal(r"[12]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|[1-3]\d)([T ]([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?)?")
        local = instant_at(on, on.make("TRY_CAST({0} AS TIMESTAMP)", given), zone)
        return on.make(template, given, literal(_UNIX), usual, spelt, local)

    return on.named(text, "given", read).but(nullable=text.nullable)


def _from_parts(on: TypeResolver, parts: TypedSql, text: TypedSql, zone: TypedSql) -> TypedSql:
    h, m, s, zone_h, zone_m = (f"CAST('0' || {{0}}.{name} AS INTEGER)" for name in ("h", "m", "s", "zone_h", "zone_m"))
    year_first = "try_strptime({0}.day, '%Y %m %d')"
    day = f"CASE WHEN strpos({{0}}.day, ' ') = 5 THEN {year_first} ELSE try_strptime({{0}}.day, {_DAY_FORMATS}) END"
    half = f"CASE WHEN {{0}}.half = 'PM' AND {h} < 12 THEN 12 WHEN {{0}}.half = 'AM' AND {h} = 12 THEN -12 ELSE 0 END"
    micros = "CAST(rpad(ltrim({0}.fraction, '.'), 6, '0') AS INTEGER)"
    clock = f"{day} + to_seconds(({h} + {half}) * 3600 + {m} * 60 + {s}) + to_microseconds({micros})"
    named = "CASE {0}.zone WHEN 'MSK' THEN 180 WHEN 'MSD' THEN 240 ELSE 0 END"
    minutes = f"({zone_h} * 60 + {zone_m})"
    offset = f"CASE {{0}}.sign WHEN '' THEN {named} WHEN '+' THEN {minutes} ELSE -{minutes} END"
    unless_given = "CASE WHEN {0}.zone || {0}.sign = '' THEN {1} ELSE 'UTC' END"
    own_zone = zone if zone.sql == "'UTC'" else on.make(unless_given, parts, zone)
    perhaps = r"regexp_matches(upper({1}), {3}) AND NOT regexp_full_match({1}, '[\d\s]*|[^\dA-Za-z]*')"
    template = f"CASE WHEN {{0}}.day <> '' THEN {{2}} - to_minutes({offset}) WHEN {perhaps} THEN {{4}} END"
    local = instant_at(on, on.make(clock, parts), own_zone)
    return on.make(template, parts, text, local, literal(_PERHAPS_A_TIME), unreadable(on, text, "a time"))
