"""A frame as an SVG picture, with each word at its place on the grid."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape

from rich.cells import cell_len
from rich.terminal_theme import MONOKAI

from flowlets.tui.kit.lines import Line, width_of
from flowlets.tui.themes import Theme

_WIDTH, _HEIGHT, _MARGIN = 9, 18, 12
_FONT = 'font-family="\'DejaVu Sans Mono\',Menlo,Consolas,monospace" font-size="15"'


def svg(rows: list[Line], theme: Theme) -> str:
    """The terminal's own colours are drawn as Monokai has them."""
    width, height = width_of(rows[0]) * _WIDTH + 2 * _MARGIN, len(rows) * _HEIGHT + 2 * _MARGIN
    shapes = [shape for y, row in enumerate(rows) for shape in _shapes(row, _MARGIN + y * _HEIGHT, theme)]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {_FONT}>',
            f'<rect width="100%" height="100%" rx="8" fill="{_colours(theme, "")[1]}"/>',
            *sorted(shapes, key=lambda shape: shape.startswith("<text")),
            "</svg>\n",
        ]
    )


def _shapes(row: Line, top: int, theme: Theme) -> Iterator[str]:
    left = _MARGIN
    for text, names in row:
        ink, paper = _colours(theme, names)
        style, width = theme.style(names), cell_len(text) * _WIDTH
        if paper != _colours(theme, "")[1]:
            yield f'<rect x="{left}" y="{top}" width="{width}" height="{_HEIGHT}" fill="{paper}"/>'
        if style.underline:
            yield f'<rect x="{left}" y="{top + _HEIGHT - 2}" width="{width}" height="1" fill="{ink}"/>'
        weight = ' font-weight="bold"' if style.bold else ' opacity="0.5"' if style.dim else ""
        placed = [(left + cell_len(text[: word.start()]) * _WIDTH, word[0]) for word in re.finditer(r"[!-~]+|\S", text)]
        if placed:
            letters = "".join(f'<tspan x="{x}">{escape(letter)}</tspan>' for x, letter in placed)
            yield f'<text y="{top + 14}" fill="{ink}"{weight}>{letters}</text>'
        left += width


def _colours(theme: Theme, names: str) -> tuple[str, str]:
    style = theme.style(names)
    ink = style.color.get_truecolor(MONOKAI) if style.color else MONOKAI.foreground_color
    paper = style.bgcolor.get_truecolor(MONOKAI, foreground=False) if style.bgcolor else MONOKAI.background_color
    return (paper.hex, ink.hex) if style.reverse else (ink.hex, paper.hex)
