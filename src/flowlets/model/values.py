"""Plain values: how they are read from text, typed, and written as SQL."""

from __future__ import annotations

import re
from datetime import date, datetime, time
from decimal import Decimal

from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_text
from flowlets.model.types import INSTANT, NULL_TYPE

Scalar = str | bool | int | Decimal | datetime | date | time | None

NULL_TABLE = {"null": True}  # TOML has no null

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_DIGITS = 38


def scalar(raw: object) -> Scalar:
    if raw is None or raw == NULL_TABLE:
        return None
    if isinstance(raw, float):
        return Decimal(repr(raw))
    if isinstance(raw, str | int | Decimal | date | time):
        return raw
    raise FlowletsError(
        f"{shown(raw)} is not a plain value", "write text, a number, a boolean, a date or { null = true }"
    )


def read_number(text: str) -> int | Decimal | None:
    if not _NUMBER.fullmatch(text := text.strip()) or len(text) > 400:
        return None
    number = Decimal(text)
    return int(number) if int(number.as_tuple().exponent) >= 0 else number


def read_boolean(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.strip().lower())


def read_timestamp(text: str) -> datetime | None:
    # Python would drop digits past the microsecond, and take 20240105 for a date.
    if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:]+(\.\d{1,6}0*)?\s?(Z|[+-][\d:]+)?)?", text := text.strip()):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def read_date(text: str) -> date | None:
    moment = read_timestamp(text) if len(text.strip()) == len("2024-01-05") else None
    return moment and moment.date()


def type_of(value: Scalar) -> str:
    """Return the DuckDB type that holds `value` exactly."""
    match value:
        case None:
            return NULL_TYPE
        case bool():
            return "BOOLEAN"
        case int() if abs(value) < 2**63:
            return "BIGINT"
        case int() | Decimal():
            return _decimal_type(Decimal(value))
        case datetime():
            return INSTANT if value.tzinfo else "TIMESTAMP"
        case date():
            return "DATE"
        case time():
            return "TIME"
    return "VARCHAR"


def as_text(value: Scalar) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def literal(value: Scalar) -> str:
    """Write `value` as SQL that means the same wherever an expression may stand."""
    if isinstance(value, str):
        return quote_text(value)
    text, type_name = as_text(value), type_of(value)
    if isinstance(value, date | time) or type_name == "DOUBLE":
        return f"CAST({quote_text(text)} AS {type_name})"
    return f"({text})" if text.startswith("-") else text  # 1-${x} must not start a comment


def _decimal_type(number: Decimal) -> str:
    if not number.is_finite():
        return "DOUBLE"
    whole, _, fraction = format(number, "f").lstrip("-").partition(".")
    width = len(whole) + len(fraction)
    if width > _DIGITS:
        raise FlowletsError(f"the number {shown(number)} has more than {_DIGITS} digits, so it cannot be kept exact")
    return f"DECIMAL({width},{len(fraction)})"
