"""Paths that someone types."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from flowlets.tui.kit.fields import Completer, Completion, Suggestion, matching


def as_path(typed: str) -> Path:
    """Unlike `Path.expanduser`, it leaves a ~ that names nobody as it is."""
    return Path(os.path.expanduser(typed))


def file_path(wanted: Callable[[str], bool] = lambda _: True) -> Completer:
    """Folders, and the files whose name is `wanted`. Each folder is listed once."""

    @lru_cache(maxsize=32)
    def listed(folder: str) -> list[Suggestion]:
        try:
            entries = [(entry.name, entry.is_dir()) for entry in os.scandir(as_path(folder))]
        except (OSError, ValueError):
            return []
        shown = sorted((is_folder, name) for name, is_folder in entries if not name.startswith("."))
        return [Suggestion(name + "/" * is_folder) for is_folder, name in shown if is_folder or wanted(name)]

    def complete(typed: str) -> Completion:
        start = typed.rfind("/") + 1
        return Completion(start, matching(typed[start:], listed(typed[:start])))

    return complete
