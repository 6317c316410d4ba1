"""Reads the files of a push, and names the definitions that they become."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.job import Job
from flowlets.model.names import identifier, to_identifier
from flowlets.project.catalog import FileKind, file_of
from flowlets.project.documents import read_text
from flowlets.project.project import SETTINGS_FILE

UNNAMED = "(body)"  # the stem of a file that came without a name
EXTENSIONS = (".toml", ".sql", ".yaml", ".yml")


class Incoming(NamedTuple):
    kind: FileKind
    name: str
    text: str  # TOML
    origin: Location  # the pushed file

    @property
    def file(self) -> str:
        return file_of(self.kind, self.name)


def read_files(paths: Iterable[Path]) -> list[Location]:
    """Reads the files. A folder stands for the definitions in it, hidden ones aside."""
    files: list[Path] = []
    for path in paths:
        found = [file for file in sorted(path.rglob("*")) if _is_definition(file, path)] if path.is_dir() else [path]
        if not found:
            raise FlowletsError(f"the folder holds no {', '.join(EXTENSIONS)} file", place=Location(str(path)))
        files += found
    return [Location(str(file), text=read_text(file, str(file))) for file in dict.fromkeys(files)]


def extension_of(place: Location) -> str:
    if (extension := PurePosixPath(str(place.file)).suffix.lower()) not in EXTENSIONS:
        raise FlowletsError(f"push takes {', '.join(EXTENSIONS)} files", "for data, use add or ingest", place)
    return extension


def name_for(given: object, place: Location, job: Job) -> str:
    """Returns the definition's own `name`, else its file's stem."""
    with error_context(place):
        if given is not None:
            return identifier(str(given))
        stem = PurePosixPath(str(place.file)).stem
        if stem == UNNAMED:
            raise FlowletsError("the definition has no name", "give it the key `name`, or add ?name= to the URL")
        if not stem.isidentifier():
            job.notice(f"{place.file}: named {to_identifier(stem)!r}, since names are identifiers")
        return identifier(stem if stem.isidentifier() else to_identifier(stem))


def _is_definition(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return file.suffix.lower() in EXTENSIONS and file.name != SETTINGS_FILE and not hidden and file.is_file()
