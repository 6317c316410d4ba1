"""Notices when a project's definitions or rows change on disk."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from flowlets.model.errors import FlowletsError
from flowlets.project.catalog import FileKind
from flowlets.project.project import SETTINGS_FILE, Project

_FOLDERS = ("sources", "pipelines", "flowlets", "fragments", "libraries")
_KINDS: tuple[FileKind, ...] = ("source", "pipeline")


def watch(project: Project, changed: Callable[[], object], stop: threading.Event) -> None:
    """Calls `changed` after each burst of changes, until `stop` is set."""
    import watchfiles

    polling: bool | None = None
    while not stop.is_set():
        places = _WatchedFolders(project)
        try:
            bursts = watchfiles.watch(
                *places.folders,
                watch_filter=lambda _, path, places=places: places.matters(path),  # type: ignore[misc]
                debounce=400,
                step=40,
                stop_event=stop,
                recursive=False,
                force_polling=polling,
                poll_delay_ms=1000,
                ignore_permission_denied=True,
            )
            for _ in bursts:
                changed()
                if _WatchedFolders(project).key != places.key:
                    stop.wait(0.2)  # a folder that is new is still being filled
                    changed()
                    break
        except FileNotFoundError:  # a folder went while it was being set up
            stop.wait(0.5)
        except (OSError, RuntimeError):  # the system has no watches left
            if polling:
                return
            polling = True


class _WatchedFolders:
    """The folders to watch, and no others: a project may sit beside a huge tree."""

    def __init__(self, project: Project) -> None:
        root, store = project.root, project.store_folder
        self._root, self._store = str(root), str(store)
        self._data = _data_patterns(project)
        kept = [root / name for name in _FOLDERS]
        stored = [folder for folder in _folders_in(store) if folder.name != "history"]
        kept += [root / folder for kind in _KINDS for folder in project.catalog.folders(kind)]
        inner = [folder for parent in (*kept[2:4], *stored) for folder in _folders_in(parent)]
        inner += _folders_in(root / "libraries")  # an update rewrites a library's lock file
        folders = {root, store, *kept, *stored, *inner, *(Path(pattern).parent for pattern in self._data)}
        self.folders = sorted(folder for folder in folders if os.path.isdir(folder))
        self.key = self.folders, self._data

    def matters(self, path: str) -> bool:
        if any(
            path == pattern or fnmatchcase(path, pattern) or pattern.startswith(f"{path}/") for pattern in self._data
        ):
            return True
        name = os.path.basename(path)
        if name.startswith("."):
            return False
        if f"{path}/".startswith(f"{self._store}/"):
            return name.endswith(".json") or os.path.isdir(path)
        top = os.path.relpath(path, self._root).partition(os.sep)[0]
        return top == SETTINGS_FILE or (top in _FOLDERS and (name.endswith(".toml") or "." not in name))


def _data_patterns(project: Project) -> list[str]:
    with suppress(FlowletsError):
        paths = [summary.get("path") for summary in project.index.of_kind("source").values()]
        return [os.path.normpath(project.root / os.path.expanduser(path)) for path in paths if path]
    return []


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [Path(entry) for entry in os.scandir(folder) if entry.is_dir()]
    return []
