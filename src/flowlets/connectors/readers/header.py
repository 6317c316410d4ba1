"""Tells a header's cells from values, and makes column names of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flowlets.model.names import name_key
from flowlets.model.tables import HIDDEN

Cells = Sequence[str | None]

_VALUE = re.compile(r"[-+(]?[$€£]?\.?\d[\d.,:/ TZ+-]*[%)]?|(?i:true|false)")
PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d)?")


class HeaderName(NamedTuple):
    text: str
    synthetic_input: bool = False


def filled(cells: Cells) -> list[str]:
    return [text for cell in cells if cell and (text := cell.strip())]


def is_value(text: str) -> bool:
    return _VALUE.fullmatch(text) is not None


def looks_like_data(row: Cells) -> bool:
    return any(is_value(text) and not PERIOD.fullmatch(text) for text in filled(row))


def column_names(cells: Cells, notice: Callable[[str], None], *, trim: bool = True) -> list[HeaderName]:
    """Names that differ in more than letter case. An empty one is made from its position."""
    written = [(cell or "").replace("\0", "") for cell in cells]
    written = [text.strip().strip("\ufeff\u200b") for text in written] if trim else written
    reserved, taken, names = set(map(name_key, written)), set(), []
    for position, text in enumerate(written, 1):
        stem = f"_{text}" if text.lower().startswith(HIDDEN) else text or f"column{position}"
        name, copy = stem, 1
        while name_key(name) in taken or (name != text and name_key(name) in reserved):
            name = f"{stem}_{(copy := copy + 1)}"
        if text and name != text:
            notice(f"the column name {text!r} is taken, so column {position} is called {name!r}")
        taken.add(name_key(name))
        names.append(HeaderName(name, synthetic_input=not text))
    return names
