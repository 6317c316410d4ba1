"""Finds the header among a table's first rows, and makes column names of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flowlets.model.tables import HIDDEN

Cells = Sequence[str | None]

_MOST_TITLES = 50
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


def header_position(rows: Sequence[Cells], *, may_be_lists: bool = True) -> int | None:
    """The first row that is not blank, unless that and maybe others are plainly titles above the header.

    With `may_be_lists`, the delimiter is one that a file of one column could have in its cells, as in `red;green`.
    """
    used = [at for at, row in enumerate(rows) if filled(row)]
    if not used:
        return None
    found = used[0]
    if _starts_a_table(rows[found:]):
        return found
    for rank, at in enumerate(used[1 : _MOST_TITLES + 1], 1):
        above, below = [rows[each] for each in used[:rank]], [rows[each] for each in used[rank + 1 :]]
        if _Split(above, rows[at], below, at - used[0] > rank, may_be_lists).is_likely():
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


def _starts_a_table(rows: Sequence[Cells]) -> bool:
    """As in most files: a name for every column, and a row of that width right below."""
    first, second = rows[0], rows[:2][-1]
    if _is_caption(first) or _is_dated_prose(first) or (first[0] or "").startswith("# "):
        return False
    return len(filled(first)) == len(second) == max(map(len, rows)) and bool(filled(second))


class _Split(NamedTuple):
    """One way to part the rows that are not blank."""

    titles: list[Cells]
    header: Cells
    rows: list[Cells]
    set_apart: bool  # by a blank row
    may_be_lists: bool

    def is_likely(self) -> bool:
        names, width = filled(self.header), len(self.header)
        if _is_caption(self.header) or looks_like_data(self.header) or is_value(names[0]):
            return False
        if sum(len(row) == width for row in self.rows) * 2 < len(self.rows):
            return False
        if self._is_ragged_end():
            return False
        fullest = max(
            1 if _is_caption(title) or _is_comment(title, self.header) else len(filled(title)) for title in self.titles
        )
        if len(names) > fullest and self._is_fuller_enough(fullest):
            return True
        return self._titles_stand_out() and self._names_values()

    def _is_ragged_end(self) -> bool:
        """Lines of bare words, and fewer rows of another width right below them."""
        if self.set_apart or len(self.rows) >= len(self.titles) or len(self.titles[0]) == len(self.header):
            return False
        return not all(re.search(r"[ :#\d]", "".join(filled(title))) for title in self.titles)

    def _is_fuller_enough(self, fullest: int) -> bool:
        titles, last = self.titles, self.titles[-1]
        if self.set_apart:
            # A small table above is data, not a title.
            is_table = len(titles) > 2 and fullest > 1 and all(is_value(filled(each)[0]) for each in titles[1:])
            return not is_table and (bool(self.rows) or fullest == 1)
        if fullest == 1:
            return any(is_value(cell) for row in self.rows for cell in filled(row)) or self._heads_text()
        named, is_padded = len(filled(self.header)), len(last) == len(self.header)
        # Such as `Customer,,Amounts` above the names.
        groups = is_padded and named == len(last) and filled(last[:1]) and not looks_like_data(last)
        is_sparse = fullest * 2 <= named or (is_padded and len(last) >= fullest + 2)
        return bool(is_sparse or (groups and len(self.rows) > 1)) and self._names_values()

    def _heads_text(self) -> bool:
        """Below titles of one cell each, where no column of numbers or dates bears the header out."""
        first = self.titles[0]
        if len(first) > 1 and not filled(first[:-1]):
            return False  # pandas leaves the columns of an index unnamed
        if len(first) == 1 and not self.may_be_lists:
            return bool(self.rows) and (len(self.header) > 2 or not _is_prose(self.header))
        title = filled(first)[0]
        is_heading = len(first) == 1 and title[0].isupper() and {len(row) for row in self.rows} == {len(self.header)}
        is_plain = is_heading or " " in title or len(filled(self.header)) > 2
        return is_plain and len(self.rows) >= (len(self.titles) if len(first) == 1 else 1)

    def _titles_stand_out(self) -> bool:
        """They are no table of their own, and no part of the one below."""
        first, *others = self.titles
        if any(len(row) == len(first) > 1 and looks_like_data(row) for row in others) and not looks_like_data(first):
            return False
        if not others and (_is_prose(first) if self.set_apart else _is_dated_prose(first)):
            return True
        return len(self.header) > 1 and all(len(title) != len(self.header) for title in self.titles)

    def _names_values(self) -> bool:
        """Whether the header has a word above a column that is mostly numbers or dates."""
        for at, name in enumerate(self.header):
            cells = filled([row[at] for row in self.rows if len(row) == len(self.header)])
            cells = [cell for cell in cells if not _NO_VALUE.fullmatch(cell)]
            if name and not _NO_VALUE.fullmatch(name.strip()) and sum(map(is_value, cells)) > 0.8 * len(cells):
                return True
        return False


def _is_prose(row: Cells) -> bool:
    """Such as `Sales report, final`."""
    return all((cell or "").startswith(" ") for cell in row[1:]) and " " in "".join(cell or "" for cell in row)


def _is_dated_prose(row: Cells) -> bool:
    """Such as `Sales report, March 2024`."""
    return len(row) > 1 and _is_prose(row) and _PERIOD.search(row[-1] or "") is not None


def _is_caption(row: Cells) -> bool:
    """Such as `Exported:,2024-01-05`."""
    cells = filled(row)
    return len(cells) == 2 and cells[0].endswith(":") and not cells[1].endswith(":")


def _is_comment(row: Cells, header: Cells) -> bool:
    return (row[0] or "").startswith("# ") and len(row) != len(header)
