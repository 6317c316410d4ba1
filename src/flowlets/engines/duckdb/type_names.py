"""Spells a type that a user wrote as DuckDB does."""

from __future__ import annotations

import re
from functools import lru_cache

from flowlets.model.errors import FlowletsError, suggest
from flowlets.model.tables import NULL_TYPE

MOST_DIGITS = 38
_COMMON = ("VARCHAR", "BIGINT", "INTEGER", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP", "TIME", "UUID", "JSON")
_DECIMAL = re.compile(r"DECIMAL\(([1-9][0-9]?),([1-9]?[0-9])\)")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


@lru_cache(maxsize=1024)
def canonical_type(text: str) -> str:
    """Return DuckDB's own spelling of a type, which is safe to write in SQL."""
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
