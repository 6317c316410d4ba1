"""Conditions about one cell, written as an author would."""

from __future__ import annotations

import re

from sqlglot import exp

from flowlets.ir.expressions import parse_expression
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Column
from flowlets.model.types import decimal_scale, is_number, is_temporal
from flowlets.preview.errors import catching

_TYPED_LITERALS = {"DATE": "DATE", "TIME": "TIME", "TIMESTAMP": "TIMESTAMP", "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ"}


def conditions_for(column: Column, value: str | None) -> list[tuple[str, str]]:
    """List conditions in words and as SQL. The first matches the cell, the second every other row, NULLs too."""
    name = column_sql(column.name)
    by_null = [("is NULL", f"{name} IS NULL"), ("is not NULL", f"{name} IS NOT NULL")]
    if value is None:
        return by_null
    ordered = is_number(column.type) or is_temporal(column.type)
    if not ordered and column.type not in ("VARCHAR", "BOOLEAN"):
        name = f"CAST({name} AS VARCHAR)"
    literal = _literal(column.type, value) if ordered or column.type == "BOOLEAN" else quote_text(value)
    found = [("equals", f"{name} = {literal}"), ("differs", f"{name} IS DISTINCT FROM {literal}")]
    if ordered:
        found += [("at least", f"{name} >= {literal}"), ("at most", f"{name} <= {literal}")]
        found += [("above", f"{name} > {literal}"), ("below", f"{name} < {literal}")]
    return found + by_null


def column_sql(name: str) -> str:
    """Spell a column's name in SQL, quoted only where it has to be."""
    with catching():
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and isinstance(parse_expression(name), exp.Column):
            return name
    return quote_name(name)


def _literal(type_name: str, value: str) -> str:
    if type_name == "BOOLEAN" or (decimal_scale(type_name) is not None and len(value) < 38):
        return value
    if type_name in _TYPED_LITERALS:
        return f"{_TYPED_LITERALS[type_name]} {quote_text(value)}"
    return f"CAST({quote_text(value)} AS {type_name})"
