"""Changing how a source is read."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from flowlets.disk import write_file
from flowlets.library.catalog import file_of
from flowlets.library.editing import edited
from flowlets.model.errors import FlowletsError
from flowlets.workspace.project import Project


def set_source_key(project: Project, name: str, key: str, value: str) -> None:
    """The file keeps its comments."""
    with project.lock():
        source = project.catalog.source(name)
        old = source.value.table()
        write_file(project.root / file_of("source", source.name), edited(source.place.text, old, {**old, key: value}))


def source_behind(project: Project, error: FlowletsError) -> str | None:
    """The source whose definition or data file an error is about."""
    file = error.place.file or ""
    for name, summary in project.index.of_kind("source").items():
        path = os.path.normpath(summary.get("path") or "?")
        if file in (file_of("source", name), summary.get("path"), path) or fnmatchcase(file, path):
            return name
    return None
