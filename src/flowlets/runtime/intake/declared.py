"""The types that a source declares, and how types relate."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from flowlets.model.errors import FlowletsError, Place, blame, suggest
from flowlets.model.tables import HIDDEN, NULL_TYPE, Column, decimal_scale, is_integer

if TYPE_CHECKING:
    from flowlets.model.source import Source

ORIGIN = (Column("_file", "VARCHAR"), Column("_row", "BIGINT"))
MOST_DIGITS = 38

_WHOLE_DIGITS = 18
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_COMMON = ("VARCHAR", "BIGINT", "INTEGER", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP", "TIME", "UUID", "JSON")
_DECIMAL = re.compile(r"DECIMAL\(([1-9][0-9]?),([1-9]?[0-9])\)")
_EXACT_NUMBER = re.compile(
    r"""("[^"]*"|'[^']*')|\b(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\))(?=[,)\[]|$)"""
)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


def declared_columns(source: Source) -> tuple[Column, ...]:
    """What is known of a source without its rows. Errors are placed at keys of its definition."""
    columns: dict[str, Column] = {}
    for name, type_name in source.columns.items():
        with blame(Place(keys=("columns", name))):
            if not name or "\0" in name or name.lower().startswith(HIDDEN):
                raise FlowletsError(f"a column cannot be called {name!r}")
            if name.lower() in columns:
                raise FlowletsError(f"the column {name!r} is listed twice, letter case aside", "remove one")
            columns[name.lower()] = Column(name, canonical_type(type_name))
    if source.origin:
        return (*(column for key, column in columns.items() if key not in dict(ORIGIN)), *ORIGIN)
    return tuple(columns.values())


@lru_cache(maxsize=1024)
def canonical_type(text: str) -> str:
    """DuckDB's own spelling of a type, which is safe to write in SQL."""
    plain = text.upper().replace(", ", ",")
    digits = _DECIMAL.fullmatch(plain)
    if plain in _COMMON or (digits and int(digits[2]) <= int(digits[1]) <= MOST_DIGITS):
        return plain
    import duckdb

    unknown = FlowletsError(f"{text!r} is not a DuckDB type", suggest(text, (*_COMMON, "DECIMAL(38,2)", "TIMESTAMPTZ")))
    if len(text) > 100_000 or "\0" in text or not re.fullmatch(r"[\w\s(),\[\]]+", _QUOTED.sub("", text)):
        raise unknown
    try:
        with duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        ) as types:
            name = str(types.sqltype(text))
    except duckdb.Error:
        raise unknown from None
    if name == NULL_TYPE:
        raise unknown
    return name


def decimal_type(whole: int, scale: int) -> str:
    """Not all 38 digits unless they are needed: DuckDB rounds such a type where it meets one with more places."""
    return f"DECIMAL({MOST_DIGITS if whole > _WHOLE_DIGITS else min(_WHOLE_DIGITS + scale, MOST_DIGITS)},{scale})"


def wide_type(type_name: str) -> str:
    """A type for more of the same data, with room for larger numbers and two more decimal places."""
    return "VARCHAR" if type_name == NULL_TYPE else with_exact_numbers(type_name, _wide_number)


def with_exact_numbers(type_name: str, change: Callable[[str], str]) -> str:
    """The type with each integer or DECIMAL in it changed, inside lists and structs too."""
    return _EXACT_NUMBER.sub(lambda found: found[1] or change(found[2]), type_name)


def _wide_number(type_name: str) -> str:
    if widens(type_name, "BIGINT"):
        return "BIGINT"
    scale = decimal_scale(type_name) or 0
    if is_integer(type_name):
        return type_name
    # Past 10 places, more would leave a product too few digits for its whole part.
    return decimal_type(whole_digits(type_name), max(scale + 2, 4) if 0 < scale <= 8 else scale)


def widens(narrow: str, wide: str) -> bool:
    """Whether every value of one type is, unchanged, a value of the other."""
    if narrow in (wide, NULL_TYPE):
        return True
    scales = decimal_scale(narrow), decimal_scale(wide)
    if scales[0] is None or scales[1] is None:
        return (narrow, wide) in (("FLOAT", "DOUBLE"), ("TIMESTAMP_S", "TIMESTAMP"), ("TIMESTAMP_MS", "TIMESTAMP"))
    (low, high), (wide_low, wide_high) = _bounds(narrow), _bounds(wide)
    return scales[0] <= scales[1] and wide_low <= low and high <= wide_high


def whole_digits(type_name: str) -> int:
    """How many digits before the point an exact number type holds, whichever they are."""
    return len(str(_bounds(type_name)[1] + 1)) - 1


def _bounds(type_name: str) -> tuple[int, int]:
    if digits := _DECIMAL.fullmatch(type_name):
        most = 10 ** (int(digits[1]) - int(digits[2])) - 1
        return -most, most
    count = 2 ** _INTEGER_BITS[type_name.removeprefix("U")]
    return (0, count - 1) if type_name.startswith("U") else (-count // 2, count // 2 - 1)
