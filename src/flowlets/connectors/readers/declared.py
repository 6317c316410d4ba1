"""The types that a source declares, and how types relate."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from flowlets.engines.duckdb.type_names import _DECIMAL, MOST_DIGITS, canonical_type
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.tables import HIDDEN, NULL_TYPE, Column, decimal_scale, is_integer

if TYPE_CHECKING:
    from flowlets.model.source import Source

ORIGIN = (Column("_file", "VARCHAR"), Column("_row", "BIGINT"))

_WHOLE_DIGITS = 18
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_EXACT_NUMBER = re.compile(
    r"""("[^"]*"|'[^']*')|\b(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\))(?=[,)\[]|$)"""
)


def declared_columns(source: Source) -> tuple[Column, ...]:
    """What is known of a source without its rows. Errors are placed at keys of its definition."""
    columns: dict[str, Column] = {}
    for name, type_name in source.columns.items():
        with error_context(Location(keys=("columns", name))):
            if not name or "\0" in name or name.lower().startswith(HIDDEN):
                raise FlowletsError(f"a column cannot be called {name!r}")
            if name.lower() in columns:
                raise FlowletsError(f"the column {name!r} is listed twice, letter case aside", "remove one")
            columns[name.lower()] = Column(name, canonical_type(type_name))
    if source.origin:
        return (*(column for key, column in columns.items() if key not in dict(ORIGIN)), *ORIGIN)
    return tuple(columns.values())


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
