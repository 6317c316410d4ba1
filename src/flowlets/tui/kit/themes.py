"""Loads themes, makes named styles of their colours, and draws a frame in one as SVG."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from html import escape
from pathlib import Path

from rich.cells import cell_len
from rich.color import Color, ColorParseError, ColorSystem
from rich.style import Style
from rich.terminal_theme import MONOKAI

from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.project.bundled import folder
from flowlets.tui.kit.lines import Line, width_of
from flowlets.tui.kit.preferences import config_folder, read_table

DEFAULT, FEW_COLOURS = "dark", "terminal"

_INKS = {
    "text": "text",
    "muted": "muted",
    "faint": "faint",
    "title": "text bold",
    "accent": "accent",
    "key": "accent bold",
    "good": "good",
    "warn": "warn",
    "error": "error",
    "badge": "badge",
    "null": "muted",
    "number": "number",
    "string": "string",
    "keyword": "keyword",
    "param": "badge",
    "added": "good",
    "removed": "error",
    "changed": "warn",
    "border": "border",
    **{f"lane{lane}": ink for lane, ink in enumerate(["accent", "badge", "good", "warn", "number", "error"])},
}
_LEVELS = (0, 95, 135, 175, 215, 255)  # of each channel, in a terminal's 256 colours
_GREYISH = 36  # the grey ramp is much finer than the colours, so a tint this slight is better dropped
_PAPERS = ("cursor", "chosen", "field", "bar")
_PLAIN = {
    "cursor": "reverse",
    "chosen": "bold",
    "field": "underline",
    "error": "bold",
    "key": "bold",
    "title": "bold",
} | dict.fromkeys(("faint", "border"), "dim")


class Theme:
    def __init__(self, name: str, colours: dict[str, str], *, monochrome: bool = False) -> None:
        self.name, self.colours = name, colours
        self._named = {"caret": Style(reverse=True), "selected": Style(reverse=True, bold=True)}
        self._combined: dict[str, Style] = {}
        if monochrome:
            self._base = Style()
            self._named |= {name: Style.parse(_PLAIN.get(name, "none")) for name in (*_INKS, *_PAPERS)}
            return
        self._base = Style(color=colours["text"], bgcolor=colours["background"])
        for style, recipe in _INKS.items():
            colour, _, attribute = recipe.partition(" ")
            self._named[style] = Style.parse(f"{colours[colour]} {attribute}")
        for style in _PAPERS:
            paper = colours[style]
            self._named[style] = Style.parse(_ATTRIBUTES.get(paper) or f"on {paper}")

    def style(self, names: str) -> Style:
        if names not in self._combined:
            looks = (name for name in names.split() if not name.startswith("@"))  # the others are for clicks
            named = (self._named[name] if name in self._named else Style.parse(name) for name in looks)
            self._combined[names] = Style.chain(self._base, *named)
        return self._combined[names]


# What a theme may give in place of a background, since the terminal's own colours cannot be mixed.
_ATTRIBUTES = {"reverse": "default reverse", "bold": "bold", "underline": "underline", "none": "none"}


def theme_files() -> dict[str, Path]:
    folders = (folder("themes"), config_folder() / "themes")
    return {path.stem: path for theme_folder in folders for path in sorted(theme_folder.glob("*.toml"))}


def default_theme(colour_system: str | None) -> str:
    return DEFAULT if colour_system in ("truecolor", "256") else FEW_COLOURS


def load_theme(name: str, *, bundled: bool = False) -> Theme:
    files = {name: folder("themes") / f"{name}.toml"} if bundled else theme_files()
    if name not in files:
        raise FlowletsError(f"unknown theme {name!r}", suggest(name, files))
    # A user's theme lists only what it changes.
    colours = read_table(folder("themes") / f"{DEFAULT}.toml")
    place = Location(str(files[name]))
    for key, value in read_table(files[name]).items():
        if key not in colours:
            raise FlowletsError(f"unknown key {key!r}", suggest(key, colours), place)
        if not _is_colour(value) and not (key in _PAPERS and str(value) in _ATTRIBUTES):
            raise FlowletsError(f"{key} is not a colour: {value!r}", 'write "#rrggbb" or a name such as "cyan"', place)
        colours[key] = value
    return Theme(name, colours, monochrome=bool(os.environ.get("NO_COLOR")))


def for_terminal(style: Style, colour_system: str | None) -> Style:
    """`style` in the colours that the terminal has."""

    def nearest(colour: Color | None) -> Color | None:
        if colour is None or colour_system == "truecolor":
            return colour
        if colour_system == "256" and colour.triplet:
            return _nearest_of_256(colour.triplet)
        return colour.downgrade(ColorSystem.STANDARD)

    return style + Style.from_color(nearest(style.color), nearest(style.bgcolor))


@cache
def _nearest_of_256(wanted: tuple[int, int, int]) -> Color:
    """Rich rounds each channel alone, which makes navy of a dark grey. The first 16 are left out: users change them."""
    if max(wanted) - min(wanted) < _GREYISH and 4 < (mean := sum(wanted) / 3) < 247:
        return Color.from_ansi(232 + min(round((mean - 8) / 10), 23))
    red, green, blue = (min(range(6), key=lambda level: abs(_LEVELS[level] - channel)) for channel in wanted)
    return Color.from_ansi(16 + 36 * red + 6 * green + blue)


def _is_colour(value: object) -> bool:
    try:
        return isinstance(value, str) and bool(Color.parse(value))
    except ColorParseError:
        return False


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
