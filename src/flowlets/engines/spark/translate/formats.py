"""Translates the formats of strftime and strptime."""

from __future__ import annotations

import re

from flowlets.engines.spark.translate.values import NotPortable, let, matches, quoted, whole
from flowlets.engines.spark.translate.zones import from_micros, micros

_DIRECTIVE = re.compile(r"%-?.|\s+|.", re.DOTALL)
_SHORTHANDS = {"%F": "%Y-%m-%d", "%x": "%Y-%m-%d", "%T": "%H:%M:%S", "%X": "%H:%M:%S", "%c": "%Y-%m-%d %H:%M:%S"}
_JAVA = {
    "%Y": "yyyy",
    "%y": "yy",
    "%m": "MM",
    "%-m": "M",
    "%d": "dd",
    "%-d": "d",
    "%j": "DDD",
    "%-j": "D",
    "%H": "HH",
    "%-H": "H",
    "%I": "hh",
    "%-I": "h",
    "%M": "mm",
    "%-M": "m",
    "%S": "ss",
    "%-S": "s",
    "%p": "a",
    "%f": "SSSSSS",
    "%g": "SSS",
    "%b": "MMM",
    "%B": "MMMM",
    "%a": "EEE",
    "%A": "EEEE",
}
_COMPUTED = {
    "%u": "string(weekday({0}) + 1)",
    "%w": "string(dayofweek({0}) - 1)",
    "%V": "lpad(string(weekofyear({0})), 2, '0')",
    "%G": "string(extract(YEAROFWEEK FROM {0}))",
}
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_READ = {
    **dict.fromkeys("ymdHIMS", r"\d{1,2}+"),
    "Y": r"\d{1,4}+",
    "f": r"\d{1,6}+",
    "g": r"\d{1,3}+",
    "p": "(?i:am|pm)",
    "z": r"[+-]\d\d(?::?\d\d)?",
    **{letter: f"(?i:{names.replace(' ', '|')})" for letter, names in (("B", _MONTHS), ("A", _DAYS))},
    **{
        letter: f"(?i:{'|'.join(name[:3] for name in names.split())})"
        for letter, names in (("b", _MONTHS), ("a", _DAYS))
    },
}


def formatted(moment: str, format: str, offset: str) -> str:
    """Format a moment as strftime() does. `offset` is the text for %z."""

    def piece(x: str, part: str) -> str:
        if part in _JAVA:
            return f"date_format({x}, '{_JAVA[part]}')"
        if part in _COMPUTED:
            return _COMPUTED[part].format(x)
        if part.startswith("%") and part not in ("%%", "%z"):
            raise NotPortable(f"{part} in the format of strftime()")
        return offset if part == "%z" else quoted(part.replace("%%", "%"))

    return let(moment, lambda x: f"concat(left(string({x}), 0), {', '.join(piece(x, p) for p in _parts(format))})")


def parsed(text: str, format: str) -> str:
    """Parse text as strptime() does, to a plain timestamp (in UTC if the format has %z), or NULL."""
    pattern, letters = "", []
    for part in _parts(format.strip()):
        if part.startswith("%") and part != "%%":
            if part[-1] not in _READ or part[-1] in letters:
                raise NotPortable(f"{part} in the format of strptime()")
            letters.append(part[-1])
            pattern += f"({_READ[part[-1]]})"
        else:
            pattern += r"\s+" if part.isspace() else re.escape(part[-1])
    pattern = rf"\s*{pattern}\s*"

    def read(x: str) -> str:
        found = {c: f"regexp_extract({x}, {quoted(whole(pattern))}, {at})" for at, c in enumerate(letters, 1)}
        return f"if({matches(x, pattern)}, {_assembled(found)}, NULL)"

    return let(text, read)


def _parts(format: str) -> list[str]:
    expanded = "".join(_SHORTHANDS.get(part, part) for part in _DIRECTIVE.findall(format))
    return _DIRECTIVE.findall(expanded) or [""]


def _assembled(found: dict[str, str]) -> str:
    number = {letter: f"int({text})" for letter, text in found.items()}
    year = f"(1969 + pmod({number['y']} - 69, 100))" if "y" in found else number.get("Y", "1900")
    month, hour, second = number.get("m", "1"), number.get("H", "0"), number.get("S", "0")
    if named := found.get("b") or found.get("B"):
        month = f"find_in_set(lower(left({named}, 3)), '{','.join(name[:3] for name in _MONTHS.split())}')"
    if "I" in found or "p" in found:
        hour = number.get("I", hour)
        half = f"({hour} % 12 + if(lower({found['p']}) = 'pm', 12, 0))" if "p" in found else hour
        hour = f"if({hour} BETWEEN 1 AND 12, {half}, NULL)"
    parts = f"{year}, {month}, {number.get('d', '1')}, {hour}, {number.get('M', '0')}, nullif({second}, 60)"
    total = micros(f"try_make_timestamp_ntz({parts})")
    if fraction := found.get("f") or found.get("g"):
        total += f" + int(rpad({fraction}, 6, '0'))"
    if offset := found.get("z"):
        digits = f"rpad(translate({offset}, '+-:', ''), 4, '0')"
        minutes = f"(int(left({digits}, 2)) * 60 + int(right({digits}, 2)))"
        total += f" - if(startswith({offset}, '-'), -1, 1) * {minutes} * 60000000L"
    return from_micros(total)
