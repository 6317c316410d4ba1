"""Completion of paths."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache

from flowlets.tui.kit.fields import Completer, Completion, Suggestion, matching


def file_path(wanted: Callable[[str], bool] = lambda _: True) -> Completer:
    """Folders, and the files whose name is `wanted`. Each folder is listed once."""

    @lru_cache(maxsize=32)
    def listed(folder: str) -> list[Suggestion]:
        try:
            entries = [(entry.name, entry.is_dir()) for entry in os.scandir(os.path.expanduser(folder) or ".")]
        except (OSError, ValueError):
            return []
        shown = sorted((is_folder, name) for name, is_folder in entries if not name.startswith("."))
        return [Suggestion(name + "/" * is_folder) for is_folder, name in shown if is_folder or wanted(name)]

    def complete(typed: str) -> Completion:
        start = typed.rfind("/") + 1
        return Completion(start, matching(typed[start:], listed(typed[:start])))

    return complete
