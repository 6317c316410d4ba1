"""Finds the files that ship with the package."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent.parent

STARTERS = _PACKAGE / "starters"


@cache
def starter_ids() -> list[str]:
    return sorted(path.stem for path in STARTERS.glob("*.toml"))


def folder(name: Literal["themes", "sample_projects"]) -> Path:
    """Returns a bundled folder. A wheel carries these inside the package; a checkout keeps them at its top."""
    packed = _PACKAGE / "bundled" / name
    return packed if packed.is_dir() else _PACKAGE.parent.parent / name
