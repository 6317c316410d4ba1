"""Caches what was found out about each pipeline, until its file or anything else behind it changes."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from flowlets.disk import stamp_if_any, write_file
from flowlets.ir.relation import content_key
from flowlets.model.errors import FlowletsError
from flowlets.model.version import VERSION
from flowlets.project.project import Project


class Findings:
    def __init__(self, project: Project, topic: str, depends_on: object) -> None:
        self._file, self._key = project.cache_folder / f"{topic}.json", content_key([VERSION, depends_on])
        names = project.catalog.names("pipeline")
        self._stamps = {
            name: stamp_if_any(f"{project.root}/{project.catalog.file_of('pipeline', name)}") for name in names
        }
        saved = {}
        with suppress(OSError, ValueError):
            saved = json.loads(self._file.read_bytes()).get(self._key, {})
        self.known: dict[str, Any] = {
            name: found for name, (at, found) in saved.items() if at == self._stamps.get(name)
        }
        self.unknown = [name for name in names if name not in self.known]

    def save(self) -> None:
        """Writes `known` to the cache. On a full disk, the findings are only made again."""
        if self.unknown:
            entries = {name: (self._stamps[name], found) for name, found in self.known.items()}
            with suppress(FlowletsError):
                write_file(self._file, json.dumps({self._key: entries}))
