"""Local files, as a source and as the place of a write step."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from flowlets.connectors.base import Connector, Sink, Writing, local_path
from flowlets.connectors.readers.files import name_of, source_files, would_read
from flowlets.connectors.readers.scan import SourceFiles
from flowlets.connectors.writers.formats import format_of, write_rows
from flowlets.disk import explaining, stamp, stamp_if_any
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.source import Source
from flowlets.model.tables import Query, Scan
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.model.pipeline import Write


class FileConnector(Connector):
    def files(self, job: Job) -> SourceFiles:
        return SourceFiles(self.project, job, self.source.value, self.source.place)

    def scan(self, job: Job) -> Scan:
        return self.files(job).read().scan

    def head(self, job: Job) -> Scan | None:
        return self.files(job).head()

    def stamp(self) -> str:
        return str(file_stamps(self.project, self.source.value.path or ""))


class FileSink(Sink):
    def __init__(self, project: Project, write: Write) -> None:
        super().__init__(project, write)
        try:
            self._format = format_of(write.path)
        except FlowletsError as error:
            raise FlowletsError(f"{write.path}: {error.cause}", error.fix) from None
        self._path = self.file = local_path(project, write.path)
        self.address = str(self._path)
        require_writable(project, self._path)

    def stage(self, writing: Writing, rows: Query) -> str:
        count = write_rows(writing.cursor, rows, self._format, writing.besides[self._path], writing.job)
        return f"wrote {counted(count, 'row')} to {self.write.path}"

    def stamp(self, job: Job) -> str:
        return stamp_if_any(self._path) or "none"


def file_stamps(project: Project, pattern: str) -> dict[str, str]:
    stamps = {}
    for path in source_files(Source(path=pattern), project.root):
        with explaining("read", name := name_of(path, project.root)):
            stamps[name] = stamp(path)
    return stamps


def require_writable(project: Project, path: Path) -> None:
    """Refuse a file that is the project's own, or a source's."""
    real = Path(os.path.realpath(path))
    require_not_own(project, real)
    for name, summary in project.index.of_kind("source").items():
        if summary.get("path") and would_read(Source(path=summary["path"]), project.root, real):
            shown = os.path.relpath(real, project.root)
            raise FlowletsError(
                f"{shown} is a file of the source {name!r}, and a run never overwrites a source", "write somewhere else"
            )


def require_not_own(project: Project, real: Path) -> None:
    kept = [*project.all_store_folders, *(project.root / name for name in (".flowlets", ".git"))]
    is_definition = real.suffix == ".toml" and real.is_relative_to(os.path.realpath(project.root))
    if is_definition or any(real.is_relative_to(os.path.realpath(folder)) for folder in kept):
        shown = os.path.relpath(real, project.root)
        raise FlowletsError(f"{shown} is one of the project's own files", "write somewhere else")
