"""Measures, cuts and wraps styled lines. A span's text is never markup; its style is names from the theme."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment

from flowlets.model.display import printable
from flowlets.model.errors import FlowletsError

Span = tuple[str, str]  # text, and style names with spaces between them
Line = list[Span]

_LONG = 1_000  # characters; a longer text is not worth keeping


@lru_cache(maxsize=8192)
def _measured(text: str) -> tuple[str, int]:
    """The text, safe to print, and its width. Each frame has mostly the texts of the last."""
    text = printable(text)
    return text, cell_len(text)


def width_of(line: Line) -> int:
    return sum([_measured(text)[1] if len(text) < _LONG else cell_len(printable(text)) for text, _ in line])


def plain(line: Line) -> str:
    return "".join(text for text, _ in line)


def styled(line: Line, style: str) -> Line:
    """`line` with `style` laid over its own styles."""
    return [(text, f"{own} {style}") for text, own in line]


def acting(line: Line, action: str) -> Line:
    """Make a click on `line` run an action."""
    return styled(line, f"@do:{action}")


def pressing(line: Line, key: str) -> Line:
    """Make a click on `line` press a key."""
    return styled(line, f"@key:{key}")


def link_at(line: Line, x: int) -> tuple[str, str] | None:
    """Find what a click on a cell stands for: "do" and an action, or "key" and a key."""
    names = (name for _, style in cells(line, x, x + 1) for name in style.split() if name.startswith("@"))
    kind, _, target = next(names, "")[1:].partition(":")
    return (kind, target) if target else None


GAP = ("  ", "")


def indented(lines: Iterable[Line]) -> list[Line]:
    return [[(" ", ""), *line] for line in lines]


def restyled(line: Line, start: int, end: int, style: str) -> Line:
    """Give another style to the characters from `start` up to `end`."""
    spans: Line = []
    at = 0
    for text, own in line:
        first, last = max(start - at, 0), max(end - at, 0)
        spans += [(text[:first], own), (text[first:last], style), (text[last:], own)]
        at += len(text)
    return [span for span in spans if span[0]]


def character_at(text: str, x: int) -> int:
    """Find the index of the character that is drawn in the cell `x`."""
    used = 0
    for index, character in enumerate(text):
        used += cell_len(printable(character))
        if used > x:
            return index
    return len(text)


def crop(line: Line, width: int) -> Line:
    """At most `width` cells of `line`, safe to print, with an ellipsis where it was cut."""
    return _cropped(line, width)[0]


def fit(line: Line, width: int, *, right: bool = False) -> Line:
    """`line` cut or padded to exactly `width` cells."""
    line, gap = _cropped(line, width)
    if gap <= 0:
        return line
    return [(" " * gap, ""), *line] if right else [*line, (" " * gap, "")]


def _cropped(line: Line, width: int) -> tuple[Line, int]:
    """The cropped line, and how many cells it leaves free."""
    kept: Line = []
    room = width
    for text, style in line:
        # Marks that combine take no cell, so allow for some before measuring a huge value.
        text, size = _measured(text[: 4 * width + 8])
        room -= size
        kept.append((text, style))
        if room < 0:
            return [*_first_cells(kept, width - 1), ("…", style)] if width > 0 else [], 0
    return kept, room


def spread(left: Line, right: Line, width: int) -> Line:
    """`left` and `right` at the two ends of `width` cells. `left` gives way first."""
    right = crop(right, width)
    taken = width_of(right)
    return (
        [*fit(left, width - taken - 1), (" ", ""), *right]
        if 0 < taken < width
        else fit(right if taken else left, width)
    )


def joined(parts: Iterable[Line], between: Span = (" ", "")) -> Line:
    line: Line = []
    for part in parts:
        if part:
            line += [between, *part] if line else part
    return line


def wrap(text: str, width: int, style: str = "") -> list[Line]:
    """`text` as lines of at most `width` cells, broken between words where it can be."""
    width = max(width, 2)
    rows: list[str] = []
    for paragraph in text.split("\n"):
        row: str | None = None
        for word in printable(paragraph.replace("\t", "    ")).split(" "):
            if row is not None and cell_len(row) + 1 + cell_len(word) <= width:
                row += " " + word
                continue
            *whole, last = chop_cells(word, width) or [""]
            rows += [row, *whole] if row else whole
            row = last
        rows.append(row or "")
    return [[(row, style)] for row in rows]


def folded(line: Line, width: int, indent: int = 0) -> list[Line]:
    """`line` on as many rows as it needs, broken between words where it can be. Later rows are indented."""
    width = max(width, 2)
    indent = min(indent, width // 2)
    rows: list[Line] = [[]]
    used = 0
    for text, style in line:
        for word in re.findall(r" +|[^ ]+", printable(text)):
            for piece in [word] if word.isspace() else chop_cells(word, width - indent):
                if used + cell_len(piece) > width and not piece.isspace():
                    rows.append([(" " * indent, "")])
                    used = indent
                rows[-1].append((piece[: max(width - used, 0)] if piece.isspace() else piece, style))
                used += cell_len(piece)
    return rows


def error_lines(error: FlowletsError, width: int, *, with_place: bool = True) -> list[Line]:
    where = str(error.place) if with_place else ""
    return [
        *(wrap(where, width, "muted") if where else []),
        *wrap(f"✗ {error.cause}", width, "error"),
        *(wrap(f"fix: {error.fix}", width) if error.fix else []),
    ]


def centered(lines: list[Line], width: int, height: int) -> list[Line]:
    """An empty state: `lines` in the middle of a pane."""
    top: list[Line] = [[] for _ in range((height - len(lines)) // 2)]
    return top + [[(" " * ((width - width_of(line)) // 2), ""), *line] for line in lines]


def empty_state(width: int, height: int, text: str, *hints: tuple[str, str]) -> list[Line]:
    """What a pane says when it has nothing to show, and the keys that change that."""
    pad = max((len(key) for key, _ in hints), default=0)
    keys: list[Line] = [[(f"{key:<{pad}}  ", "key"), (does, "")] for key, does in hints]
    widest = max(map(width_of, keys), default=0)
    said = wrap(text, width - 2, "muted")
    gap: list[Line] = [[]] if keys and len(said) + len(keys) < height else []
    return centered([*said, *gap, *(fit(line, widest) for line in keys)], width, height)


def _first_cells(line: Line, width: int) -> Line:
    kept: Line = []
    for text, style in line:
        if (size := cell_len(text)) >= width:
            return [*kept, (set_cell_size(text, width), style)]
        kept.append((text, style))
        width -= size
    return kept


def cells(line: Line, start: int, end: int) -> Line:
    """The cells of `line` from `start` up to `end`. Half of a wide character becomes a space."""
    kept: Line = []
    at = 0
    for text, style in line:
        size = cell_len(text)
        if at + size > start and at < end:
            if at + size > end:
                text = Segment(text).split_cells(end - at)[0].text
            if at < start:
                text = Segment(text).split_cells(start - at)[1].text
            kept.append((text, style))
        at += size
    return kept
