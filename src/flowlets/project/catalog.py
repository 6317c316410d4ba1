"""Reads the definitions of a project, by name. A file is read each time it is asked for, so nothing here goes stale."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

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


class Catalog:
    def __init__(self, root: Path, overlay: Mapping[str, str] | None = None) -> None:
        """`overlay` holds the text of files as they would be, by their path in the project."""
        self.root, self.overlay = root, dict(overlay or {})

    def entries(self, folder: str) -> list[str]:
        """Lists what a folder holds, without hidden files. A missing folder is empty."""
        try:
            names = set(os.listdir(self.root / folder))
        except (FileNotFoundError, NotADirectoryError):
            names = set()
        except OSError as error:
            raise FlowletsError(f"cannot read: {error.strerror}", place=Location(folder)) from None
        names |= {file[len(folder) + 1 :].partition("/")[0] for file in self.overlay if file.startswith(f"{folder}/")}
        return sorted((name for name in names if not name.startswith(".")), key=str.lower)

    def names(self, kind: FileKind) -> list[str]:
        return sorted(
            (entry[: -len(".toml")] for entry in self.entries(f"{kind}s") if entry.endswith(".toml")), key=str.lower
        )

    def find(self, kind: FileKind, name: str) -> str | None:
        """Returns the name as its file spells it."""
        if name.isidentifier() and self.exists(file_of(kind, name)):
            return name
        return next((known for known in self.names(kind) if known.lower() == name.lower()), None)

    def require(self, kind: FileKind, name: str) -> str:
        name = name.removeprefix(f"{kind}s/")
        if found := self.find(kind, name):
            return found
        raise NotFound(f"there is no {kind} {name!r}", suggest(name, self.names(kind)))

    def exists(self, file: str) -> bool:
        return file in self.overlay or os.path.isfile(self.root / file)

    def open(self, file: str) -> Location:
        return Location(file, text=self.overlay[file] if file in self.overlay else read_text(self.root / file, file))

    def source(self, name: str) -> Loaded[Source]:
        from flowlets.model.source import Source

        return self._load(Source, "source", name)

    def pipeline(self, name: str) -> Loaded[Pipeline]:
        from flowlets.model.pipeline import Pipeline

        return self._load(Pipeline, "pipeline", name)

    def _load(self, model: type[M], kind: FileKind, name: str) -> Loaded[M]:
        name = self.require(kind, name)
        place = self.open(file_of(kind, name))
        with error_context(place):
            identifier(name)
        return Loaded(name, parsed(model, place), place)


def file_of(kind: FileKind, name: str) -> str:
    return f"{kind}s/{name}.toml"


def parsed(model: type[M], place: Location) -> M:
    with error_context(place):
        value = _parsed(model, place.text)
    assert isinstance(value, model)
    return value


@lru_cache(maxsize=2048)
def _parsed(model: type[Model], text: str) -> Model:
    return model.parse(parse_toml(Location(text=text)))
