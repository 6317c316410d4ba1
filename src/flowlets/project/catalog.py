"""Reads the definitions of a project, by name. A file is read each time it is asked for, so nothing here goes stale."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from flowlets.disk import settled_stamp
from flowlets.model.errors import FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.names import identifier
from flowlets.project.documents import parse_toml, read_text

if TYPE_CHECKING:
    from flowlets.model.base import Model
    from flowlets.model.pipeline import Pipeline
    from flowlets.model.source import Source

Kind = Literal["flowlet", "fragment", "pipeline", "source"]
FileKind = Literal["pipeline", "source"]

M = TypeVar("M", bound="Model")


class Loaded(NamedTuple, Generic[M]):
    name: str
    value: M
    place: Location  # with the file's text


class _Listing(NamedTuple):
    found: set[str]
    files: dict[str, list[str]]
    folders: dict[str, str | None]  # each with its stamp, if that can be trusted


class Catalog:
    def __init__(
        self, root: Path, overlay: Mapping[str, str | None] | None = None, variables: Mapping[str, object] | None = None
    ) -> None:
        """`overlay` holds the text of files as they would be, by their path in the project. None is no file."""
        self.root, self.overlay, self.vars = root, dict(overlay or {}), dict(variables or {})
        self._listings: dict[FileKind, _Listing] = {}

    def entries(self, folder: str) -> list[str]:
        """Lists what a folder holds, without hidden files. A missing folder is empty."""
        names = set(self._listed(folder))
        names |= {file[len(folder) + 1 :].partition("/")[0] for file in self.overlay if file.startswith(f"{folder}/")}
        names = {name for name in names if self.overlay.get(f"{folder}/{name}", "") is not None}
        return sorted((name for name in names if not name.startswith(".")), key=str.lower)

    def files(self, kind: FileKind) -> dict[str, list[str]]:
        """Maps each name, in lower case and in order, to the files that have it. More than one is an error."""
        return self._listing(kind).files

    def folders(self, kind: FileKind) -> list[str]:
        """Lists the folder of a kind, and its subfolders."""
        return list(self._listing(kind).folders)

    def names(self, kind: FileKind) -> list[str]:
        return [name_of(files[0]) for files in self.files(kind).values()]

    def find(self, kind: FileKind, name: str) -> str | None:
        """Returns the name as its file spells it."""
        files = self.files(kind).get(name.lower())
        return name_of(files[0]) if files else None

    def file_of(self, kind: FileKind, name: str) -> str:
        """Returns where a definition is, or where a new one of that name would go."""
        files = self.files(kind).get(name.lower())
        return files[0] if files else file_of(kind, name)

    def require(self, kind: FileKind, name: str) -> str:
        if name.startswith(f"{kind}s/"):
            name = name_of(name)
        if found := self.find(kind, name):
            return found
        raise NotFound(f"there is no {kind} {name!r}", suggest(name, self.names(kind)))

    def exists(self, file: str) -> bool:
        return self.overlay[file] is not None if file in self.overlay else os.path.isfile(self.root / file)

    def open(self, file: str) -> Location:
        text = self.overlay[file] if file in self.overlay else read_text(self.root / file, file)
        if text is None:
            raise NotFound("there is no such file", place=Location(file))
        return Location(file, text=text)

    def source(self, name: str) -> Loaded[Source]:
        return self.read_source(self._only_file("source", name))

    def pipeline(self, name: str) -> Loaded[Pipeline]:
        return self.read_pipeline(self._only_file("pipeline", name))

    def read_source(self, file: str) -> Loaded[Source]:
        """Loads a source, with its variables filled in."""
        from flowlets.model.placeholders import with_vars
        from flowlets.model.source import Source

        loaded = self._load(Source, file)
        with error_context(loaded.place):
            return loaded._replace(value=with_vars(loaded.value, self.vars))

    def read_pipeline(self, file: str) -> Loaded[Pipeline]:
        from flowlets.model.pipeline import Pipeline

        return self._load(Pipeline, file)

    def _only_file(self, kind: FileKind, name: str) -> str:
        name = self.require(kind, name)
        file, *others = self.files(kind).get(name.lower()) or [file_of(kind, name)]
        if others:
            raise FlowletsError(f"the name {name!r} is already used by {file}", "rename one", Location(others[0]))
        return file

    def _load(self, model: type[M], file: str) -> Loaded[M]:
        place = self.open(file)
        with error_context(place):
            name = identifier(name_of(file))
        return Loaded(name, parsed(model, place), place)

    def _listing(self, kind: FileKind) -> _Listing:
        """Walks the folders again only if one has changed, since every lookup by name comes here."""
        known = self._listings.get(kind)
        if known and all(seen and seen == self._settled(folder) for folder, seen in known.folders.items()):
            return known
        folders: dict[str, str | None] = {}
        found = {file for file, text in self.overlay.items() if text is not None and file.startswith(f"{kind}s/")}
        waiting, visited = [f"{kind}s"], set()
        for folder in waiting:
            if (real := os.path.realpath(self.root / folder)) not in visited:  # a link may lead in a circle
                visited.add(real)
                folders[folder] = self._settled(folder)
                paths = [f"{folder}/{entry}" for entry in self._listed(folder) if not entry.startswith(".")]
                found.update([path for path in paths if path.endswith(".toml") and path not in self.overlay])
                waiting += [path for path in paths if not path.endswith(".toml") and os.path.isdir(self.root / path)]
        files = known.files if known and known.found == found else _by_name(found)
        listing = self._listings[kind] = _Listing(found, files, folders)
        return listing

    def _listed(self, folder: str) -> list[str]:
        try:
            return os.listdir(self.root / folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise FlowletsError(f"cannot read: {error.strerror}", place=Location(folder)) from None

    def _settled(self, folder: str) -> str | None:
        return settled_stamp(f"{self.root}/{folder}")


def _by_name(found: set[str]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for name, file in sorted([(file.rpartition("/")[2][: -len(".toml")].lower(), file) for file in found]):
        files.setdefault(name, []).append(file)
    return files


def name_of(file: str) -> str:
    return file.rpartition("/")[2].removesuffix(".toml")


def file_of(kind: FileKind, name: str) -> str:
    """Returns the path of a definition that is in no subfolder. `Catalog.file_of` finds one that exists."""
    return f"{kind}s/{name}.toml"


def parsed(model: type[M], place: Location) -> M:
    with error_context(place):
        value = _parsed(model, place.text)
    assert isinstance(value, model)
    return value


@lru_cache(maxsize=2048)
def _parsed(model: type[Model], text: str) -> Model:
    return model.parse(parse_toml(Location(text=text)))
