"""Finds the header among a table's first rows, and makes column names of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flowlets.model.tables import HIDDEN

Cells = Sequence[str | None]

_MOST_TITLES = 30
_VALUE = re.compile(r"[-+(]?[$€£]?\.?\d[\d.,:/ TZ+-]*[%)]?|(?i:true|false)")
_NO_VALUE = re.compile(r"(?i)\W+|n/?a|nan|null|none|unknown|missing|tbd|#.*|\\N")
_PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d)?")


class Name(NamedTuple):
    text: str
    made_up: bool = False


def filled(cells: Cells) -> list[str]:
    return [text for cell in cells if cell and (text := cell.strip())]


def is_value(text: str) -> bool:
    return _VALUE.fullmatch(text) is not None


def looks_like_data(row: Cells) -> bool:
    return any(is_value(text) and not _PERIOD.fullmatch(text) for text in filled(row))


def header_position(rows: Sequence[Cells]) -> int | None:
    """The first row that is not blank, unless that and maybe others are plainly titles above a fuller header."""
    used = [at for at, row in enumerate(rows) if filled(row)]
    if not used:
        return None
    found = used[0]
    first = rows[found]
    if len(filled(first)) == max(map(len, rows)) and not (_is_caption(first) or (first[0] or "").startswith("# ")):
        return found
    for rank, at in enumerate(used[1 : _MOST_TITLES + 1], 1):
        above, below = [rows[each] for each in used[:rank]], [rows[each] for each in used[rank + 1 :]]
        if _heads_a_table(rows[at], above, below, set_apart=at - used[0] > rank):
            found = at
            if not _is_caption(rows[at]):
                break
    return found


def column_names(cells: Cells, notice: Callable[[str], None], *, trim: bool = True) -> list[Name]:
    """Names that differ in more than letter case. An empty one is made from its position."""
    written = [(cell or "").replace("\0", "") for cell in cells]
    written = [text.strip().strip("\ufeff\u200b") for text in written] if trim else written
    reserved, taken, names = {text.lower() for text in written}, set(), []
    for position, text in enumerate(written, 1):
        stem = f"_{text}" if text.lower().startswith(HIDDEN) else text or f"column{position}"
        name, copy = stem, 1
        while name.lower() in taken or (name != text and name.lower() in reserved):
            name = f"{stem}_{(copy := copy + 1)}"
        if text and name != text:
            notice(f"the column name {text!r} is taken, so column {position} is called {name!r}")
        taken.add(name.lower())
        names.append(Name(name, made_up=not text))
    return names


def _heads_a_table(row: Cells, above: list[Cells], below: list[Cells], *, set_apart: bool) -> bool:
    names = filled(row)
    fullest = max(1 if _is_caption(title) or _is_comment(title, row) else len(filled(title)) for title in above)
    if len(names) <= fullest or _is_caption(row):
        return False
    if looks_like_data(row) or is_value(names[0]):
        return False
    if sum(len(each) == len(row) for each in below) * 2 < len(below):
        return False
    if set_apart:
        # A small table above is data, not a title.
        is_table = len(above) > 2 and fullest > 1 and all(is_value(filled(each)[0]) for each in above[1:])
        return not is_table and (bool(below) or fullest == 1)
    has_values = any(is_value(cell) for each in below for cell in filled(each))
    if fullest == 1:
        return has_values or (bool(below) and (len(names) > 2 or " " in filled(above[0])[0]))
    if _groups_columns(above[-1], row, below):
        return True
    # A header that lacks a name or two is no title: the rows below it are ragged.
    return has_values and (fullest * 2 <= len(names) or len(above[-1]) == len(row) >= fullest + 2)


def _groups_columns(title: Cells, row: Cells, below: list[Cells]) -> bool:
    """Such as `Customer,,Amounts` above the names: it has gaps, and `row` has a word above numbers or dates."""
    if not (len(title) == len(row) == len(filled(row)) and filled(title[:1]) and len(below) > 1):
        return False
    columns = [filled([each[at] for each in below if len(each) > at]) for at in range(len(row))]
    words = [name for name, cells in zip(filled(row), columns, strict=True) if cells and all(map(is_value, cells))]
    return bool(words) and not any(_NO_VALUE.fullmatch(word) for word in words)


def _is_caption(row: Cells) -> bool:
    """Such as `Exported:,2024-01-05`."""
    cells = filled(row)
    return len(cells) == 2 and cells[0].endswith(":") and not cells[1].endswith(":")


def _is_comment(row: Cells, header: Cells) -> bool:
    return (row[0] or "").startswith("# ") and len(row) != len(header)
