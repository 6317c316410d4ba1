"""Themes: a file's dozen colours, and the named styles that are made from them."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from rich.color import Color, ColorParseError, ColorSystem
from rich.style import Style

from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.project.bundled import folder
from flowlets.tui.preferences import config_folder, read_table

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
        self._named = {"caret": Style(reverse=True)}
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
            named = (self._named[name] if name in self._named else Style.parse(name) for name in names.split())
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
