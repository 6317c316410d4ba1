"""Finds the fewest bytes that turn one frame into the next.

Textual sends whole spans, each with both of its colours and a reset. This sends only the cells that differ, and only
the part of a style that changes, which is several times less over a slow link.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.style import Style

from flowlets.tui.kit.lines import Line, plain


class Pen(NamedTuple):
    """Each part as the parameters of an SGR sequence."""

    attributes: str = ""
    paper: str = "49"
    ink: str | None = "39"  # None for a blank, which any ink will do for


_ATTRIBUTES = {"bold": "1", "dim": "2", "italic": "3", "underline": "4", "reverse": "7", "strike": "9"}


def pen_of(style: Style) -> Pen:
    attributes = ";".join(code for name, code in _ATTRIBUTES.items() if getattr(style, name))
    paper = ";".join(style.bgcolor.get_ansi_codes(foreground=False)) if style.bgcolor else "49"
    return Pen(attributes, paper, ";".join(style.color.get_ansi_codes()) if style.color else "39")


def update(before: Sequence[Line], after: Sequence[Line], pen_for: Callable[[str], Pen]) -> str:
    """The frames have the same size. The terminal's style is plain before, and is left so."""
    parts: list[str] = []
    held = Pen()
    for y, (old, new) in enumerate(zip(before, after, strict=True)):
        if old == new:
            continue
        # Terminals differ on how wide some characters are, so a row with any that is not one cell is sent whole.
        known = _cells(old, pen_for) if all(cell_len(character) == 1 for character in set(plain([*old, *new]))) else []
        at = None
        for x, cell in enumerate(_cells(new, pen_for)):
            if x < len(known) and known[x] == cell:
                continue
            if at != x:
                parts.append(f"\x1b[{y + 1};{x + 1}H" if at is None else f"\x1b[{x - at}C")
            character, pen = cell
            if pen != held:
                change, held = _change(held, pen)
                parts.append(change)
            parts.append(character)
            at = x + 1
    return "".join([*parts, "\x1b[0m"]) if parts else ""


def _cells(line: Line, pen_for: Callable[[str], Pen]) -> list[tuple[str, Pen]]:
    cells: list[tuple[str, Pen]] = []
    for text, names in line:
        pen = pen_for(names)
        blank = Pen("", pen.paper, None) if pen.attributes in ("", "1") else pen
        cells += [(character, blank if character == " " else pen) for character in text]
    return cells


@lru_cache(maxsize=1024)
def _change(held: Pen, wanted: Pen) -> tuple[str, Pen]:
    """The sequence, and the pen that is then held."""
    if wanted.ink is None:
        wanted = Pen(held.attributes if held.attributes == "1" else "", wanted.paper, held.ink)
    codes: list[str | None] = []
    if wanted.attributes != held.attributes:
        codes = [{"": "", "1": "22"}.get(held.attributes, "22;23;24;27;29"), wanted.attributes]
    codes += [new for new, old in zip(wanted[1:], held[1:], strict=True) if new != old]
    return f"\x1b[{';'.join(filter(None, codes))}m" if codes else "", wanted
