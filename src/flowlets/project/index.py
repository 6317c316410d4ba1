"""Keeps short summaries of definition files, kept by each file's stamp, so that listing needs no parser."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowlets.disk import stamp_if_any, write_file
from flowlets.model.errors import FlowletsError
from flowlets.model.version import VERSION
from flowlets.project.catalog import Catalog, FileKind, name_of

Summary = dict[str, Any]  # summaries.py says what each holds; that of a broken file is {"error": text}


class Index:
    def __init__(self, catalog: Catalog, cache_folder: Callable[[], Path]) -> None:
        self._catalog, self._cache_folder = catalog, cache_folder
        self._folders: dict[str, dict[str, tuple[str, Summary]]] = {}
        self._lock = threading.Lock()

    def over(self, catalog: Catalog) -> Index:
        """Returns an index of the same project with other files, which starts from what this one knows."""
        index = Index(catalog, self._cache_folder)
        with self._lock:
            index._folders = {folder: dict(known) for folder, known in self._folders.items()}
        return index

    def of_kind(self, kind: FileKind) -> dict[str, Summary]:
        named = list(self._catalog.files(kind).values())
        summaries = self.summaries([files[0] for files in named])
        return {name_of(files[0]): _with_clash(summary, files) for files, summary in zip(named, summaries, strict=True)}

    def summaries(self, files: Sequence[str]) -> list[Summary]:
        """Returns the summary of each file. `files` are all under one of the project's top folders."""
        if not files:
            return []
        folder, root = files[0].partition("/")[0], str(self._catalog.root)
        with self._lock:
            known = self._known(folder)
            stamps = [self._stamp(root, file) for file in files]
            changed = [
                (file, now)
                for file, now in zip(files, stamps, strict=True)
                if not now or known.get(file, ("",))[0] != now
            ]
            if changed:
                from flowlets.project.summaries import summarize

                known |= {file: (now, summarize(self._catalog, file)) for file, now in changed}
                self._save(folder, known)
            return [known[file][1] for file in files]

    def _made_by(self, folder: str) -> str:
        """A source's path is kept with its variables filled in."""
        return f"{VERSION} {self._catalog.vars}" if folder == "sources" else VERSION

    def _stamp(self, root: str, file: str) -> str:
        overlay = self._catalog.overlay
        return f"text {hash(overlay[file])}" if file in overlay else stamp_if_any(f"{root}/{file}")

    def _known(self, folder: str) -> dict[str, tuple[str, Summary]]:
        if folder not in self._folders:
            self._folders[folder] = {}
            with suppress(OSError, ValueError, KeyError):
                saved = json.loads((self._cache_folder() / f"index-{folder}.json").read_bytes())
                self._folders[folder] = saved["files"] if saved["made_by"] == self._made_by(folder) else {}
        return self._folders[folder]

    def _save(self, folder: str, known: dict[str, tuple[str, Summary]]) -> None:
        if not self._catalog.overlay:
            files = {file: entry for file, entry in known.items() if os.path.exists(f"{self._catalog.root}/{file}")}
            with suppress(FlowletsError):  # on a full disk, listing still works
                text = json.dumps({"made_by": self._made_by(folder), "files": files})
                write_file(self._cache_folder() / f"index-{folder}.json", text)


def _with_clash(summary: Summary, files: Sequence[str]) -> Summary:
    if len(files) == 1:
        return summary
    return {**summary, "error": f"{files[1]}: the name {name_of(files[0])!r} is already used by {files[0]}"}
