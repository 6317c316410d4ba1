"""The table that people read in a terminal."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from unicodedata import category, east_asian_width

from flowlets.model.display import cell_text, counted, printable
from flowlets.model.tables import Column
from flowlets.model.types import is_number, is_temporal

Row = Sequence[str | None]

_GAP = " │ "
_NARROWEST = 10


def terminal_width() -> int | None:
    """Return the width of stdout, or None where it is no terminal: nothing is cut there."""
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or None
    except (OSError, ValueError):
        return None


def table_text(
    columns: Sequence[Column], batches: Iterable[Sequence[Row]], width: int | None, lines_per_cell: int = 1
) -> Iterator[str]:
    """Draw a table. The first batch sets the widths. Text is cut to fit `width`; a number or a date never is."""
    batches = iter(batches)
    first = next(batches, [])
    layout = _Layout(columns, first, width, lines_per_cell)
    head = layout.row([column.name for column in columns]) + "─┼─".join("─" * width for width in layout.widths) + "\n"
    count = 0
    for batch in chain([first], batches):
        yield head + "".join(map(layout.row, batch))
        head, count = "", count + len(batch)
    hidden = len(columns) - len(layout.widths)
    more = f"; no room for {counted(hidden, 'more column')}: --format csv shows all" if hidden else ""
    yield f"({counted(count, 'row')}{more})\n"


class _Layout:
    def __init__(self, columns: Sequence[Column], rows: Sequence[Row], width: int | None, lines_per_cell: int) -> None:
        self._lines = lines_per_cell
        self._right = [is_number(column.type) for column in columns]
        self._whole = [width is None or is_number(column.type) or is_temporal(column.type) for column in columns]
        values = [max((_width(cell_text(row[at])) for row in rows), default=1) for at in range(len(columns))]
        wanted = [max(value, _width(printable(column.name))) for value, column in zip(values, columns, strict=True)]
        least = [want if whole else min(want, _NARROWEST) for want, whole in zip(wanted, self._whole, strict=True)]
        self.widths = wanted if width is None else _shared_out(width, least, wanted)

    def row(self, values: Row) -> str:
        cells = [
            [cell_text(value)] if whole else _wrapped(cell_text(value), width, self._lines)
            for value, width, whole in zip(values, self.widths, self._whole, strict=False)
        ]
        return "".join(self._line(texts) for texts in zip_longest(*cells, fillvalue=""))

    def _line(self, texts: Sequence[str]) -> str:
        padded = []
        for text, width, right in zip(texts, self.widths, self._right, strict=False):
            padding = " " * (width - _width(text))
            padded.append(padding + text if right else text + padding)
        return _GAP.join(padded).rstrip(" ") + "\n"


def _shared_out(width: int, least: list[int], wanted: list[int]) -> list[int]:
    """Share out widths to the columns that fit. The widest give way first."""
    count, used = 1, least[0]
    while count < len(least) and (used := used + len(_GAP) + least[count]) <= width:
        count += 1
    for cap in range(width, 0, -1):
        widths = [max(low, min(high, cap)) for low, high in zip(least[:count], wanted, strict=False)]
        if sum(widths) + len(_GAP) * (count - 1) <= width:
            return widths
    return least[:count]


def _wrapped(text: str, width: int, most_lines: int) -> list[str]:
    lines: list[str] = []
    while _width(text) > width:
        if len(lines) == most_lines - 1:
            return [*lines, _start(text, width - 1) + "…"]
        line = _start(text, width)
        line = text[: len(line) + 1].rpartition(" ")[0] or line or text[0]
        lines.append(line)
        text = text[len(line) :].removeprefix(" ")
    return [*lines, text]


def _start(text: str, width: int) -> str:
    for end, character in enumerate(text):
        if (width := width - _width(character)) < 0:
            return text[:end]
    return text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (east_asian_width(character) in "WF") for character in text if category(character) not in ("Mn", "Me", "Cf")
    )
