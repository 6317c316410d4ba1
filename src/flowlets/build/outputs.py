"""Where a run may write."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from flowlets.connectors.readers.scan import would_read
from flowlets.connectors.writers.formats import format_of
from flowlets.model.errors import FlowletsError, error_context
from flowlets.model.source import Source
from flowlets.plan.steps import Output
from flowlets.project.project import Project


def destinations(project: Project, outputs: Sequence[Output]) -> list[tuple[Path, str]]:
    """The file and the format of each write, if all of them are allowed."""
    found: dict[Path, str] = {}
    for output in outputs:
        with error_context(output.place):
            path = Path(os.path.realpath(project.root / os.path.expanduser(output.path)))
            try:
                format = format_of(output.path)
            except FlowletsError as error:
                raise FlowletsError(f"{output.path}: {error.cause}", error.fix) from None
            if path in found:
                raise FlowletsError(f"two steps write {output.path}", "give each its own path")
            require_writable(project, path)
            found[path] = format
    return list(found.items())


def require_writable(project: Project, path: Path) -> None:
    real = Path(os.path.realpath(path))
    shown = os.path.relpath(real, project.root)
    kept = [project.store_folder, *(project.root / name for name in (".flowlets", ".git"))]
    is_definition = real.suffix == ".toml" and real.is_relative_to(os.path.realpath(project.root))
    if is_definition or any(real.is_relative_to(os.path.realpath(folder)) for folder in kept):
        raise FlowletsError(f"{shown} is among the project's own files", "write somewhere else")
    for name, summary in project.index.of_kind("source").items():
        if summary.get("path") and would_read(Source(path=summary["path"]), project.root, real):
            raise FlowletsError(
                f"{shown} is a file of the source {name!r}, and a run never writes over one", "write somewhere else"
            )
