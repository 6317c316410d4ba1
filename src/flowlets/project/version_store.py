"""Reads the folder of one flowlet or fragment: its version numbers, its tags and whether it is archived."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.model.names import split_version, to_id, version_number
from flowlets.project.catalog import Catalog
from flowlets.project.documents import parse_toml

VersionedKind = Literal["flowlet", "fragment"]
SHELF_KINDS: tuple[VersionedKind, ...] = ("flowlet", "fragment")

_META_TYPES = {"highest": int, "archived": bool, "tags": dict}


class Meta(NamedTuple):
    highest: int = 0  # outlives `delete`, so that no number is used twice
    archived: bool = False
    tags: dict[str, int] = {}


@dataclass(frozen=True)
class VersionStore:
    catalog: Catalog
    kind: VersionedKind
    id: str

    @property
    def folder(self) -> str:
        return f"{self.kind}s/{self.id}"

    @property
    def meta_file(self) -> str:
        return f"{self.folder}/meta.toml"

    def file(self, number: int) -> str:
        return f"{self.folder}/v{number}.toml"

    def numbers(self) -> list[int]:
        found = (re.fullmatch(r"v([1-9][0-9]*)\.toml", entry) for entry in self.catalog.entries(self.folder))
        return sorted(int(match[1]) for match in found if match)

    def meta(self) -> Meta:
        """The highest number, the tags, and whether it is archived.

        Checked by hand: listing the library must not wait for pydantic.
        """
        if not self.catalog.exists(self.meta_file):
            return Meta()
        place = self.catalog.open(self.meta_file)
        table = parse_toml(place)
        for key, value in table.items():
            if key not in _META_TYPES:
                raise FlowletsError(f"unknown key {key!r}", suggest(key, _META_TYPES), place.at(key))
            tagged = value.values() if isinstance(value, dict) else ()
            if type(value) is not _META_TYPES[key] or any(type(number) is not int for number in tagged):
                fix = "highest is a number, archived is true or false, and tags is a table of numbers"
                raise FlowletsError(f"{key} has the wrong kind of value", fix, place.at(key))
        return Meta(**table)

    def number(self, version: str | None) -> int:
        """Returns the number of "2", "v2" or a tag; by default the newest."""
        numbers = self.numbers()
        if version is None:
            return numbers[-1]
        number = version_number(version)
        tags = self.meta().tags if number not in numbers else {}
        number = next((tagged for tag, tagged in tags.items() if tag.lower() == version.lower()), number)
        if number is not None and number in numbers:
            return number
        known = [*tags, *(f"v{number}" for number in reversed(numbers))]
        raise NotFound(
            f"the {self.kind} {self.id!r} has no version or tag {version!r}", f"use one of: {', '.join(known[:12])}"
        )


def meta_text(meta: Meta) -> str:
    import tomli_w

    return tomli_w.dumps({key: value for key, value in meta._asdict().items() if value})


def version_stores(catalog: Catalog) -> list[VersionStore]:
    every = (VersionStore(catalog, kind, entry) for kind in SHELF_KINDS for entry in catalog.entries(f"{kind}s"))
    return [version_store for version_store in every if version_store.numbers()]


def find_version_store(catalog: Catalog, name: str) -> VersionStore | None:
    """Finds a flowlet or fragment. By name or id. One whose versions were deleted is not there."""
    bare = re.sub(r"^(flowlets|fragments)/", "", name)
    candidates = (VersionStore(catalog, kind, to_id(bare)) for kind in SHELF_KINDS if to_id(bare) and len(bare) < 200)
    return next((version_store for version_store in candidates if version_store.numbers()), None)


def require_version_store(catalog: Catalog, name: str) -> VersionStore:
    if version_store := find_version_store(catalog, name):
        return version_store
    raise NotFound(
        f"there is no flowlet or fragment {name!r}",
        suggest(to_id(name), [version_store.id for version_store in version_stores(catalog)]),
    )


def require_version(catalog: Catalog, reference: str) -> tuple[VersionStore, int]:
    """Finds the version that NAME, NAME@2, NAME@v2 or NAME@tag stands for."""
    name, version = split_version(reference)
    version_store = require_version_store(catalog, name)
    return version_store, version_store.number(version)
