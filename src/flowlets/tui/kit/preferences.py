"""Reads and writes one person's choices: the theme, and the keys that they rebound."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_config_path

from flowlets.disk import explaining, write_file
from flowlets.model.errors import FlowletsError, Location, suggest

_EXAMPLE = """\
# theme = "light"

[keys]  # docs/keys.md names every action
# "ops.add" = ["o", "ctrl+n"]
# "app.quit" = "Q"
"""


class Preferences(NamedTuple):
    theme: str | None
    keys: dict[str, tuple[str, ...]]  # by action id


def config_folder() -> Path:
    return user_config_path("flowlets")


def config_file() -> Path:
    return config_folder() / "config.toml"


def read_table(path: Path) -> dict[str, Any]:
    with explaining("read", path):
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise FlowletsError(f"not valid TOML: {error}", place=Location(str(path))) from None


def read_preferences() -> Preferences:
    path = config_file()
    table = read_table(path) if path.is_file() else {}
    place = Location(str(path))
    for key in table.keys() - Preferences._fields:
        raise FlowletsError(f"unknown key {key!r}", suggest(key, Preferences._fields), place)
    theme, keys = table.get("theme"), table.get("keys", {})
    if not isinstance(theme, str | None) or not isinstance(keys, dict):
        raise FlowletsError("theme must be a name, and keys a table", place=place)
    return Preferences(theme, _flattened(keys, "", place))


def remember_theme(name: str) -> None:
    import tomlkit

    path = config_file()
    read_preferences()  # a broken file is reported, not overwritten
    document = tomlkit.parse(path.read_text("utf-8-sig") if path.is_file() else "")
    document["theme"] = name
    write_file(path, tomlkit.dumps(document))


def starting_config() -> Path:
    """The config file, with an example in it if it is new."""
    if not config_file().exists():
        write_file(config_file(), _EXAMPLE)
    return config_file()


def _flattened(table: dict[str, Any], prefix: str, place: Location) -> dict[str, tuple[str, ...]]:
    """TOML reads an unquoted `ops.add = "a"` as a table in a table."""
    keys = {}
    for name, value in table.items():
        if isinstance(value, dict):
            keys.update(_flattened(value, f"{prefix}{name}.", place))
            continue
        listed = value if isinstance(value, list) else [value]
        if not all(isinstance(key, str) and key for key in listed):
            raise FlowletsError(f"the keys of {prefix}{name} must be text", 'write "a", or ["a", "ctrl+n"]', place)
        keys[prefix + name] = tuple(listed)
    return keys
