"""Finds a table's header below its titles, and makes column names of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from flowlets.model.names import name_key
from flowlets.model.tables import HIDDEN

Cells = Sequence[str | None]

_VALUE = re.compile(r"[-+(]?[$€£]?\.?\d[\d.,:/ TZ+-]*[%)]?|(?i:true|false)")
PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d)?")
_MOST_TITLES = 50
_NO_VALUE = re.compile(r"(?i)\W+|n/?a|nan|null|none|unknown|missing|tbd|#.*|\\N")
_DAY = re.compile(r"(\d\d?[-/.]){0,2}(19|20)\d\d([-/]\d\d){0,2}")  # or a month, or a year


class Kind(Enum):
    """What the format itself says about a column's cells."""

    UNKNOWN = auto()  # nothing: CSV
    POINTED = auto()  # nothing, but that numbers are written the plain way
    STRING = auto()  # text, which may spell dates
    NUMBER = auto()
    FLOAT = auto()
    MIXED = auto()  # values of several types
    TYPED = auto()  # the cells are not text: they have their type already


class FileColumn(NamedTuple):
    name: str
    kind: Kind = Kind.UNKNOWN
    type: str = "VARCHAR"
    is_unnamed: bool = False  # it has no name in the file, and goes if it has no values either


def filled(cells: Cells) -> list[str]:
    return [text for cell in cells if cell and (text := cell.strip())]


def is_value(text: str) -> bool:
    return _VALUE.fullmatch(text) is not None


def looks_like_data(row: Cells) -> bool:
    return any(is_value(text) and not PERIOD.fullmatch(text) for text in filled(row))


def column_names(cells: Cells, notice: Callable[[str], None], *, trim: bool = True) -> list[FileColumn]:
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
        names.append(FileColumn(name, is_unnamed=not text))
    return names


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
        above, below = [rows[index] for index in used[:rank]], [rows[index] for index in used[rank + 1 :]]
        if _Split(above, rows[at], below, at - used[0] > rank, may_be_lists).is_likely():
            found = at
            if not _is_caption(rows[at]):
                break
    return found


def are_surely_titles(top: Sequence[Cells], rows: Sequence[Cells]) -> bool:
    """Whether the last of `top` is the header for sure. Above two columns of text, `Name,` could be one as well."""
    *titles, header = top
    if len(titles) != 1 or len(header) != 2 or len(titles[0]) != 2:
        return True
    return _Split(titles, header, list(rows), set_apart=False, may_be_lists=False).names_values()


def _starts_a_table(rows: Sequence[Cells]) -> bool:
    """Whether the first row has a name for every column, and a row of that width right below."""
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
        if _is_caption(self.header):
            return False
        if (looks_like_data(self.header) or is_value(names[0])) and not self._has_numbers_for_names():
            return False
        if sum(len(row) == width for row in self.rows) * 2 < len(self.rows):
            return False
        if self._is_ragged_end() or self._needs_row_above():
            return False
        fullest = max(
            1 if _is_caption(title) or _is_comment(title, self.header) else len(filled(title)) for title in self.titles
        )
        if len(names) > fullest and self._is_fuller_enough(fullest):
            return True
        return self._titles_stand_out() and self.names_values()

    def _has_numbers_for_names(self) -> bool:
        """Whether numbers are names here: days above amounts, or `size,38,40` below a heading and a gap."""
        if self.set_apart and not is_value(filled(self.header)[0]) and all(len(title) == 1 for title in self.titles):
            return True
        numbered = [at for at, cell in enumerate(self.header) if is_value((cell or "").strip())]
        if len(numbered) < 2 or not all(_DAY.fullmatch((self.header[at] or "").strip()) for at in numbered):
            return False
        below = [cell for at in numbered for cell in self._column(at)]
        return bool(below) and not any(map(_DAY.fullmatch, below))

    def _needs_row_above(self) -> bool:
        """Whether only the row above tells the columns apart, as a survey's questions do above `Response`."""
        above, names = self.titles[-1], filled(self.header)
        if (self.set_apart and len(self.titles) == 1) or len(above) != len(self.header) or len(filled(above)) < 2:
            return False
        has_gap = any(filled([upper]) and not filled([name]) for upper, name in zip(above, self.header, strict=True))
        return not _is_caption(above) and (has_gap or len(set(names)) < len(names))

    def _is_ragged_end(self) -> bool:
        """Whether these are lines of bare words, with fewer rows of another width among or below them."""
        width = len(self.titles[0])
        if len(self.rows) >= len(self.titles) or width == len(self.header):
            return False
        if self.set_apart and (len(self.titles) == 1 or (self.rows and all(len(row) != width for row in self.rows))):
            return False
        wordy = [bool(re.search(r"[ :#\d]", "".join(filled(title)))) for title in self.titles]
        return not (all(wordy) or (self.names_values() and (any(wordy) or len(self.header) > width + 1)))

    def _is_fuller_enough(self, fullest: int) -> bool:
        titles, last = self.titles, self.titles[-1]
        named, is_padded = len(filled(self.header)), len(last) == len(self.header)
        if is_padded and self.rows and not any(self._column(at) for at in range(fullest, len(last))):
            return False  # a row with a note beside it
        if self.set_apart:
            if is_padded and fullest == len(last) - 1 > 1 and filled(titles[0][-1:]) and not looks_like_data(titles[0]):
                return len(titles) == 1 and self.names_values()  # or else a header that lacks one name
            # A small table above is data, not a title.
            is_table = len(titles) > 2 and fullest > 1 and all(is_value(filled(title)[0]) for title in titles[1:])
            return not is_table and (bool(self.rows) or fullest == 1)
        if fullest == 1:
            return any(is_value(cell) for row in self.rows for cell in filled(row)) or self._heads_text()
        # Such as `Customer,,Amounts` above the names.
        groups = is_padded and named == len(last) and filled(last[:1]) and not looks_like_data(last)
        is_sparse = fullest * 2 <= named or (is_padded and len(last) >= fullest + 2)
        return bool(is_sparse or (groups and len(self.rows) > 1)) and self.names_values()

    def _heads_text(self) -> bool:
        """Whether this is a header below titles of one cell each, with no numbers or dates to bear it out."""
        first = self.titles[0]
        if len(first) == len(self.header) and filled(first[-1:]) and not looks_like_data(first):
            return False  # names, such as those of pandas, which leaves an index unnamed
        if len(first) == 1 and not self.may_be_lists:
            return bool(self.rows) and (len(self.header) > 2 or not _is_prose(self.header))
        title = filled(first)[0]
        is_heading = title[0].isupper() and {len(row) for row in self.rows} == {len(self.header)}
        is_plain = is_heading or " " in title or len(filled(self.header)) > 2
        return is_plain and len(self.rows) >= (len(self.titles) if len(first) == 1 else 1)

    def _titles_stand_out(self) -> bool:
        """Whether the titles are no table of their own, and no part of the one below."""
        first, *others = self.titles
        if any(len(row) == len(first) > 1 and looks_like_data(row) for row in others) and not looks_like_data(first):
            return False
        is_sentence = _is_prose(first) if self.set_apart else _is_dated_prose(first)
        if is_sentence and not others and len(first) == len(self.header):
            return len(filled(self.header)) == len(self.header) and not any(map(is_value, filled(self.header)))
        return len(self.header) > 1 and all(len(title) != len(self.header) for title in self.titles)

    def names_values(self) -> bool:
        """Whether the header has a word above a column that is mostly numbers or dates."""
        for at, name in enumerate(self.header):
            cells = [cell for cell in self._column(at) if not _NO_VALUE.fullmatch(cell)]
            if name and not _NO_VALUE.fullmatch(name.strip()) and sum(map(is_value, cells)) > 0.8 * len(cells):
                return True
        return False

    def _column(self, at: int) -> list[str]:
        return filled([row[at] for row in self.rows if len(row) == len(self.header)])


def _is_prose(row: Cells) -> bool:
    """Whether a row is a sentence, such as `Sales report, final`."""
    return all((cell or "").startswith(" ") for cell in row[1:]) and " " in "".join(cell or "" for cell in row)


def _is_dated_prose(row: Cells) -> bool:
    """Whether a row is a sentence with a date, such as `Sales report, March 2024`."""
    return len(row) > 1 and _is_prose(row) and PERIOD.search(row[-1] or "") is not None


def _is_caption(row: Cells) -> bool:
    """Whether a row is a label and its value, such as `Exported:,2024-01-05`."""
    cells = filled(row)
    return len(cells) == 2 and cells[0].endswith(":") and not cells[1].endswith(":")


def _is_comment(row: Cells, header: Cells) -> bool:
    return (row[0] or "").startswith("# ") and len(row) != len(header)
