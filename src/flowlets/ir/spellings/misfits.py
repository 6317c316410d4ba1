"""Tells why some text does not fit a type, and which key would let it."""

from __future__ import annotations

import re
from typing import NamedTuple

from flowlets.ir.spellings.dates import ISO, TWO_WAYS, mixed_spellings
from flowlets.ir.spellings.numbers import amounts, decimal_type
from flowlets.ir.spellings.zones import with_offsets
from flowlets.model.source import ColumnSettings
from flowlets.model.types import INSTANT, decimal_scale, is_decimal, is_number, is_temporal, whole_digits


class Misfit(NamedTuple):
    why: str  # follows the cause
    fix: str


def explain_misfit(text: str, column: ColumnSettings, zone: str) -> Misfit | None:
    """None where the text and the column's type say it all."""
    text, type_name = text.strip(), column.type or ""
    if is_number(type_name):
        return _as_number(text, column)
    if not is_temporal(type_name):
        return None
    named = re.search(r"\d:\d\d.*\b(?![AP]M|UTC|GMT)([A-Z]{2,5})\b", with_offsets(zone).of(text))
    if type_name != INSTANT and re.search(r":\d\d(\.\d+)?( ?[AP]M)? ?(Z|[+-]\d\d|(?![AP]M)[A-Z]{2})", text):
        return Misfit("it has a time zone, which would be lost", "use the type TIMESTAMPTZ")
    if named:
        fix = "set the project's timezone to a zone that uses it, or write an offset such as +05:30"
        return Misfit(f"the zone {named[1]} is unknown, or has several meanings", fix)
    if type_name == INSTANT and ISO.matches(text) and _is_skipped(text, zone):
        return Misfit(f"there is no such time in {zone}, whose clocks skip it", "use the type TIMESTAMP")
    if not column.format and (re.match(TWO_WAYS, text) or not mixed_spellings(None)[0].matches(text)):
        return Misfit("", 'say how it is written, such as format = "%d/%m/%Y"')
    return None


def _as_number(text: str, column: ColumnSettings) -> Misfit | None:
    marks = [mark for mark in ".," if amounts(mark, True).matches(text)]
    if not marks:
        return None
    if column.zeros == "keep" and re.match(r"[^\d.,]*0\d", text):
        fix = f'use the type VARCHAR if it is a code, or else {{ type = "{column.type}", zeros = "drop" }}'
        return Misfit("it would lose its leading zeros", fix)
    if (column.decimal or ".") not in marks:
        return Misfit("it has a different decimal mark", f'if the whole column has that, set decimal = "{marks[0]}"')
    if column.currency and not amounts(marks[0], True, column.currency).matches(text):
        return Misfit(f"the column's currency is {column.currency}", "use the type VARCHAR, to keep both signs")
    fraction = re.search(rf"\{column.decimal or '.'}(\d*[1-9])0*\D*$", text)
    if fraction and is_decimal(column.type or "") and len(fraction[1]) > (decimal_scale(column.type or "") or 0):
        wider = decimal_type(whole_digits(column.type or ""), len(fraction[1]))
        return Misfit("it would be rounded", f"use the type {wider}")
    return None


def _is_skipped(text: str, zone: str) -> bool:
    from datetime import UTC, datetime
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        local, place = datetime.fromisoformat(text), ZoneInfo(zone)
        back = local.replace(tzinfo=place).astimezone(UTC).astimezone(place)
    except (ValueError, OverflowError, ZoneInfoNotFoundError):
        return False
    return local.tzinfo is None and back.replace(tzinfo=None) != local
