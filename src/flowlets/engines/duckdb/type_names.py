"""Spells a type that a user wrote as DuckDB does."""

from __future__ import annotations

import re
from functools import lru_cache

from flowlets.model.errors import FlowletsError, suggest
from flowlets.model.types import COMMON_TYPES, INSTANT, MOST_DIGITS, NULL_TYPE, decimal_scale, is_decimal, whole_digits

_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


@lru_cache(maxsize=1024)
def canonical_type(text: str) -> str:
    """Return DuckDB's own spelling of a type, which is safe to write in SQL."""
    plain = text.upper().replace(", ", ",")
    if plain in COMMON_TYPES:
        return INSTANT if plain == "TIMESTAMPTZ" else plain
    if is_decimal(plain):
        whole, scale = whole_digits(plain), decimal_scale(plain) or 0
        if whole >= 0 and 0 < whole + scale <= MOST_DIGITS:
            return f"DECIMAL({whole + scale},{scale})"
    import duckdb

    unknown = FlowletsError(f"{text!r} is not a DuckDB type", suggest(text, COMMON_TYPES))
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
