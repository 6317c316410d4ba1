"""Reads dates and times as people and programs spell them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from flowlets.ir.spellings.styles import Reading, Style, literally, matching
from flowlets.ir.spellings.zones import Rewrite, with_offsets, without_utc
from flowlets.model.names import quote_text
from flowlets.model.types import INSTANT

FRACTION_DIGITS = {"DATE": 0, "TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP": 6, INSTANT: 6, "TIMESTAMP_NS": 9}

ZONE_NAME = r"(?:(?:UTC|GMT)(?:[+-]\d\d?(?::?\d\d)?)?|[A-Za-z_]+/[A-Z][\w/+-]+)"  # zones.py has the abbreviations
TWO_WAYS = r"\d\d?[-/.]\d\d?[-/.]\d{4}"  # how a date starts that may have its day or its month first

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun")
_DIRECTIVES = {
    "%Y": r"\d{4}",
    "%y": r"\d\d",
    "%m": "(?:0?[1-9]|1[0-2])",
    "%d": r"(?:0?[1-9]|[12]\d|3[01])",
    "%b": f"(?i:{'|'.join(f'{month[:3]}(?:{month[3:]})?' for month in _MONTHS)}|sept)",
    "%a": f"(?i:{'|'.join(day[:3] for day in _DAYS)})",
    "%A": f"(?i:{'|'.join(f'{day}day' for day in _DAYS)})",
    "%Z": ZONE_NAME,
    "%%": "%",
}
_DIRECTIVES["%B"] = _DIRECTIVES["%b"]
_TIME_DIRECTIVE = re.compile("%-?[HIMSfgnpzZcXT]")
_ZONE = r"(?:Z|UTC|GMT|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)"
_SIXTY = r":[0-5]\d"
_HOUR_24, _HOUR_12 = r"(?:[01]?\d|2[0-3])", "(?:0?[1-9]|1[0-2])"
_BEFORE_TIME = "(?:T|,? )"
_HALF_DAY = "[ \u202f]?[AaPp][Mm]"
_TIME_PARTS = rf"{_BEFORE_TIME}(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:[ {chr(0x202F)}]?([AaPp])[Mm])? ?({_ZONE})?$"
# What follows the date in most files. strptime reads these several times as fast as the general way does.
_PLAIN_CLOCKS = {
    "DATE": {"": ""},
    "TIMESTAMP": {
        " %H:%M:%S": f" {_HOUR_24}{_SIXTY}{_SIXTY}",
        " %H:%M": f" {_HOUR_24}{_SIXTY}",
        " %I:%M:%S %p": f" {_HOUR_12}{_SIXTY}{_SIXTY} [AP]M",
        " %I:%M %p": f" {_HOUR_12}{_SIXTY} [AP]M",
    },
}


def _clock(digits: int | None = None) -> str:
    """A pattern for a time of day, with nothing but zeros after `digits` decimal places."""
    fraction = r"\d+" if digits is None else rf"\d{{1,{digits}}}0*" if digits else "0+"
    rest = f"{_SIXTY}(?:{_SIXTY}(?:[.,]{fraction})?)?"
    return f"{_BEFORE_TIME}(?:{_HOUR_24}{rest}|{_HOUR_12}{rest}{_HALF_DAY})"


class DateFormat(Style):
    """A strptime format for a date, which any usual time of day may follow."""

    noun = "a date"

    def __init__(self, format: str, day: str | None = None) -> None:
        self.format, self._day, self._formats = format, day or _pattern(format), [format]
        self.pattern = f"{self._day}(?:{_clock()}(?: ?{_ZONE})?)?"
        self.order = None if day else {"%d%m": "day", "%m%d": "month"}.get("".join(re.findall("%.", format)[:2]))

    def pattern_for(self, type_name: str) -> str:
        """A pattern for the text that may be of this type, with any abbreviation of a zone still in it."""
        zone = f"(?: ?(?:{_ZONE}|[A-Z]{{3,4}}))?" if type_name == INSTANT else ""
        return f"{self._day}(?:{_clock(FRACTION_DIGITS[type_name])}{zone})?"

    def belongs(self, cell: str) -> str:
        return f"{matching(cell, self.pattern)} AND {self._date(cell)} IS NOT NULL"

    def infer(self, cell: str, values: Collection[str]) -> Reading | None:
        times = [time for value in values if (time := re.search(_TIME_PARTS, value))]
        zoned = sum(bool(time[6]) for time in times)
        digits = max((len((time[4] or "").rstrip("0")) for time in times), default=0)
        type_name = INSTANT if zoned else "TIMESTAMP_NS" if digits > 6 else "TIMESTAMP" if times else "DATE"
        if digits > FRACTION_DIGITS[type_name] or 0 < zoned < len(values):
            return None
        clock = _clock(FRACTION_DIGITS[type_name])
        after_day = f"{clock} ?{_ZONE}" if zoned else f"(?:{clock})?" if times else ""
        return self._reading(type_name, cell, values, after_day)

    def read_as(self, type_name: str, cell: str, values: Collection[str]) -> Reading:
        if type_name == "DATE":
            return self._reading(type_name, cell, values, rf"(?:{_BEFORE_TIME}0?0:00(?::00(?:\.0+)?)?)?")
        zone = f"(?: ?{_ZONE})?" if type_name == INSTANT else ""
        return self._reading(type_name, cell, values, f"(?:{_clock(FRACTION_DIGITS[type_name])}{zone})?")

    @classmethod
    def any_of(cls, styles: Sequence[DateFormat]) -> DateFormat:
        """One style for a column that mixes `styles`, which must agree on the order of day and month."""
        first = next((style for style in styles if style.order and "." not in style.format), styles[0])
        mixed = cls(first.format, f"(?:{'|'.join(style._day for style in styles)})")
        mixed.order, mixed._formats = first.order, [style.format for style in styles]
        return mixed

    def _reading(self, type_name: str, cell: str, values: Collection[str], time: str) -> Reading:
        usual = usual_iso(type_name)
        if self is ISO and all(map(re.compile(usual).fullmatch, values)):
            value = f"TRY_CAST({cell} AS {type_name})"
            reading = Reading(type_name, value, f"{matching(cell, usual)} AND {value} IS NOT NULL")
            shortcut = f"strlen({cell}) = {10 if type_name == 'DATE' else 19}"  # unlike "infinity" or a year BC
            printed = f"replace({cell}, 'T', ' ')" if any("T" in text for text in values) else cell
            if type_name == INSTANT:
                return reading
            pattern = usual if type_name in ("DATE", "TIMESTAMP") else None
            return reading._replace(shortcut=shortcut, printed=printed, pattern=pattern)
        for clock, pattern in _PLAIN_CLOCKS.get(type_name, {}).items():
            if values and all(map(re.compile(self._day + pattern, re.ASCII).fullmatch, values)):
                value = f"CAST({self._parsed(cell, clock)} AS {type_name})"
                return Reading(type_name, value, f"{matching(cell, self._day + pattern)} AND {value} IS NOT NULL")
        value = self._date(cell) if type_name == "DATE" else self._moment(cell, type_name)
        fits = f"{matching(cell, self._day + time)} AND {value} IS NOT NULL"
        if type_name == INSTANT:  # DuckDB moves a local time that the clocks skip
            has_zone = f"regexp_extract({cell}, {quote_text(_TIME_PARTS)}, 6) <> ''"
            fits += f" AND ({has_zone} OR CAST({value} AS TIMESTAMP) = {self._moment(cell, 'TIMESTAMP')})"
        return Reading(type_name, value, fits)

    def _date(self, cell: str) -> str:
        day = f"regexp_replace({cell}, {quote_text(_TIME_PARTS)}, '')"
        return f"CAST({self._parsed(day)} AS DATE)"

    def _parsed(self, text: str, clock: str = "") -> str:
        months = (("%B", "%b"), ("%b", "%B"))
        formats = dict.fromkeys(format.replace(*month) + clock for format in self._formats for month in months)
        if any("%b" in format for format in formats):
            text = rf"regexp_replace({text}, '(?i)(sep)t([^e])', '\1\2')"
        return f"try_strptime({text}, [{', '.join(map(quote_text, formats))}])"

    def _moment(self, cell: str, type_name: str) -> str:
        names = "['hour', 'minute', 'second', 'fraction', 'half', 'zone']"
        hour = "coalesce(TRY_CAST(t.hour AS INTEGER), 0)"
        hour = f"if(t.half = '', {hour}, {hour} % 12 + if(upper(t.half) = 'P', 12, 0))"
        clock = f"{hour} || ':' || lpad(t.minute, 2, '0') || ':' || lpad(t.second, 2, '0') || '.' || t.fraction || '0'"
        time = f"{clock} || if(t.zone IN ('UTC', 'GMT'), 'Z', t.zone)"
        time = f"list_transform([regexp_extract({cell}, {quote_text(_TIME_PARTS)}, {names})], lambda t: {time})[1]"
        return f"TRY_CAST({self._date(cell)} || ' ' || {time} AS {type_name})"


class TimestampFormat(Style):
    """A strptime format that spells out the time of day too."""

    noun = "a date"

    def __init__(self, format: str) -> None:
        self.format, self.pattern = format, _pattern(format)
        self._type = INSTANT if re.search("%[zZ]", format) else "TIMESTAMP_NS" if "%n" in format else "TIMESTAMP"

    def belongs(self, cell: str) -> str:
        return self.infer(cell, ()).fits

    def infer(self, cell: str, values: Collection[str]) -> Reading:
        return self.read_as(self._type, cell, values)

    def read_as(self, type_name: str, cell: str, values: Collection[str]) -> Reading:
        moment = f"try_strptime({cell}, {quote_text(self.format)})"
        value = f"TRY_CAST({moment} AS {type_name})"
        if self._type == INSTANT != type_name:
            return Reading(type_name, value, "false")
        is_whole = f"{value} IS NOT NULL" if type_name == "TIME" else f"CAST({value} AS {self._type}) = {moment}"
        return Reading(type_name, value, f"{matching(cell, self.pattern)} AND {is_whole}")


def _pattern(format: str) -> str:
    """A pattern for a format. It is stricter than strptime, whose %Y takes 24 for a year."""
    parts = re.findall("%-?.|[^%]", format, re.DOTALL)
    packed = bool(re.search("%[Yymd]%[Yymd]", format))
    patterns = (
        _DIRECTIVES.get(part.replace("-", ""), r"[\w:+/-]+?" if part[-1] not in "HIMS" else r"\d\d?")
        if part.startswith("%")
        else literally(part)
        for part in parts
    )
    return "".join(pattern.replace("0?", "0") if packed else pattern for pattern in patterns)


def usual_iso(type_name: str) -> str:
    """A pattern for ISO 8601 as DuckDB's cast reads it."""
    digits = FRACTION_DIGITS[type_name]
    fraction = rf"(?:\.\d{{1,{digits}}})?" if digits else ""
    time = rf"[T ](?:[01]\d|2[0-3]){_SIXTY}{_SIXTY}{fraction}"
    zone = r"(?:Z|[+-](?:0\d|1[0-4])(?::[0-5]\d)?)"
    return r"\d{4}-\d\d-\d\d" + ("" if type_name == "DATE" else time + zone if type_name == INSTANT else f"(?:{time})?")


def _either_way(separator: str) -> tuple[DateFormat, ...]:
    """The formats with day and month in either order. Dates such as 05/05/2024 come first: they settle nothing."""
    twins = "|".join(f"0?{number}[{separator}]0?{number}" for number in range(1, 13))
    day_first, month_first = (separator.join(parts) for parts in (("%d", "%m", "%Y"), ("%m", "%d", "%Y")))
    return DateFormat(day_first, rf"(?:{twins})[{separator}]\d{{4}}"), DateFormat(day_first), DateFormat(month_first)


ISO = DateFormat("%Y-%m-%d")
_SPELLINGS = (
    ISO,
    DateFormat("%Y/%m/%d"),
    DateFormat("%Y.%m.%d", r"\d{4}\.\d\d\.\d\d"),  # 2024.1.5 is a version
    *(spelling for separator in "/.-" for spelling in _either_way(separator)),
    *map(DateFormat, ("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d. %b %Y", "%b %d, %Y", "%b %d %Y", "%d%b%Y")),
    *map(DateFormat, ("%a, %d %b %Y", "%A, %d %b %Y", "%A, %b %d, %Y", "%Y年%m月%d日")),
    *map(DateFormat, ("%d. %m. %Y", "%Y. %m. %d.", "%Y.%m.%d.", "%Y년 %m월 %d일")),  # Czech, Hungarian, Korean
)
_STAMPS = (
    TimestampFormat("%d/%b/%Y:%H:%M:%S %z"),
    TimestampFormat("%Y%m%dT%H%M%S"),
)  # as in a web server's log; ISO 8601's basic form


@lru_cache
def spellings(date_format: str | None) -> tuple[Style, ...]:
    """The styles of dates to try. A source's own format comes first, and rules out the opposite order."""
    if not date_format:
        return (*_SPELLINGS, *_STAMPS)
    own = TimestampFormat(date_format) if _TIME_DIRECTIVE.search(date_format) else DateFormat(date_format)
    order = DateFormat(date_format.replace("%-", "%")).order
    others = (date_format for date_format in _SPELLINGS if order is None or date_format.order in (None, order))
    return (ISO if date_format == ISO.format else own, *others, *_STAMPS)


@lru_cache
def mixed_spellings(date_format: str | None) -> tuple[DateFormat, ...]:
    """The styles for a column that mixes spellings: those with one meaning, then with each order of day and month."""
    styles = [style for style in spellings(date_format) if isinstance(style, DateFormat)]
    plain = [style for style in styles if style.order is None or style.format.startswith("%d.")]
    orders = [order for order in ("day", "month") if any(style.order == order for style in styles)]
    ordered = ([style for style in styles if style.order in (None, order)] for order in orders)
    return tuple(map(DateFormat.any_of, [plain, *ordered] if len(orders) > 1 else ordered))


def zone_rewrite(type_name: str | None, date_format: str | None, zone: str) -> Rewrite | None:
    """What the zones in a column's text need before it is read as this type."""
    if "%Z" in (date_format or ""):
        return with_offsets(zone, "GMT")
    if type_name == INSTANT:
        return with_offsets(zone)
    spells_zone = re.search("%z|Z$|UTC$|GMT$|00$", date_format or "")
    return without_utc(zone) if type_name in FRACTION_DIGITS and not spells_zone else None
