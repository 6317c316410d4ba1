"""Keeps what is pushed from reading or writing anything but the project's own data files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from flowlets.connectors.readers.files import source_files, would_read
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.names import scheme_of
from flowlets.model.pipeline import Step, Write
from flowlets.model.source import Source
from flowlets.project.addresses import admin_file, hashes_file
from flowlets.project.project import Project


def require_reads_inside(project: Project, source: Source, place: Location) -> None:
    for key, pattern in (("path", source.path), ("sample", source.sample)):
        if pattern is not None and not (key == "path" and source.connection):
            with error_context(place.at(key)):
                require_inside(project, pattern)
                for file in source_files(files := Source(path=pattern), project.root):
                    require_inside(project, str(file.relative_to(project.root)), named=pattern)
                if any(would_read(files, project.root, file) for file in (admin_file(project), hashes_file(project))):
                    raise _own(pattern)


def require_writes_inside(project: Project, steps: Sequence[Step], place: Location, *, remote: bool = True) -> None:
    for index, step in enumerate(steps):
        if step.write:
            with error_context(place.at("steps", index, "write")):
                require_write_inside(project, step.write, step.write.path, remote=remote)


def require_write_inside(project: Project, write: Write, path: str, *, remote: bool) -> None:
    """Refuses a write outside the project. One through a connection is for those who can edit the project."""
    if not write.connection:
        require_inside(project, path)
    elif remote:
        raise connection_refused()


def connection_refused() -> FlowletsError:
    return FlowletsError("a connection cannot be used in what is sent over HTTP", "use `flowlets push` on the server")


def require_inside(project: Project, path: str, named: str | None = None) -> None:
    """Refuses a path that leaves the project, or reaches its own files. Links are followed."""
    outside = FlowletsError(
        f"the path {named or path!r} leads outside the project",
        "put the file in the project, or edit the definition there",
    )
    if path.startswith(("/", "~")) or scheme_of(path) is not None or "\0" in path or ".." in PurePosixPath(path).parts:
        raise outside
    real = Path(os.path.realpath(project.root / path))
    if not real.is_relative_to(os.path.realpath(project.root)):
        raise outside
    if any(
        real.is_relative_to(os.path.realpath(project.root / own)) for own in (project.store_folder, ".flowlets", ".git")
    ):
        raise _own(named or path)


def _own(path: str) -> FlowletsError:
    return FlowletsError(f"the path {path!r} reaches the project's own files", "keep data in a folder such as data/")
