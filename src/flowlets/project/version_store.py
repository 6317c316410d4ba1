"""Reads the folder of one flowlet or fragment: its version numbers, its tags and whether it is archived."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.model.names import is_library_name, split_version, to_id, used_id, version_number
from flowlets.project.catalog import Catalog
from flowlets.project.documents import parse_toml

VersionedKind = Literal["flowlet", "fragment"]
SHELF_KINDS: tuple[VersionedKind, ...] = ("flowlet", "fragment")

LIBRARIES = "libraries"  # the folder of their copies

_META_TYPES = {"highest": int, "archived": bool, "tags": dict}


class Meta(NamedTuple):
    highest: int = 0  # outlives `delete`, so that no number is used twice
    archived: bool = False
    tags: dict[str, int] = {}


@dataclass(frozen=True)
class VersionStore:
    catalog: Catalog
    kind: VersionedKind
    id: str  # LIBRARY/ID for one of a library

    @property
    def library(self) -> str:
        return self.id.rpartition("/")[0]

    @property
    def folder(self) -> str:
        own = f"{self.kind}s/{self.id.rpartition('/')[2]}"
        return f"{LIBRARIES}/{self.library}/{own}" if self.library else own

    def require_own(self) -> VersionStore:
        if self.library:
            fix = "change it in the library's own project, then run `flowlets library update`"
            raise FlowletsError(f"{self.id} belongs to a library, and is read-only here", fix)
        return self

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


def version_at(catalog: Catalog, file: str) -> tuple[VersionStore, int]:
    """Tells whose version a file is, and its number."""
    *library, folder, id, name = file.removeprefix(f"{LIBRARIES}/").split("/")
    kind: VersionedKind = "flowlet" if folder == "flowlets" else "fragment"
    return VersionStore(catalog, kind, "/".join([*library, id])), int(name.removesuffix(".toml")[1:])


def lock_file(library: str) -> str:
    """Returns the file that records where a library's copy came from, and the seal of each version."""
    return f"{LIBRARIES}/{library}/lock.toml"


def version_stores(catalog: Catalog) -> list[VersionStore]:
    """Lists the project's own flowlets and fragments, then those of its libraries."""
    every = [VersionStore(catalog, kind, entry) for kind in SHELF_KINDS for entry in catalog.entries(f"{kind}s")]
    for library in filter(is_library_name, catalog.entries(LIBRARIES)):
        for kind in SHELF_KINDS:
            entries = catalog.entries(f"{LIBRARIES}/{library}/{kind}s")
            every += [VersionStore(catalog, kind, f"{library}/{entry}") for entry in entries]
    return [version_store for version_store in every if version_store.numbers()]


def find_version_store(catalog: Catalog, name: str) -> VersionStore | None:
    """Finds a flowlet or fragment. By name or id. One whose versions were deleted is not there."""
    bare = re.sub(r"^(flowlets|fragments)/", "", name)
    library, _, own = bare.lower().partition("/")
    is_shared = to_id(own) and is_library_name(library) and library in catalog.entries(LIBRARIES)
    id = f"{library}/{to_id(own)}" if is_shared else to_id(bare)
    candidates = (VersionStore(catalog, kind, id) for kind in SHELF_KINDS if id and len(bare) < 200)
    return next((version_store for version_store in candidates if version_store.numbers()), None)


def require_version_store(catalog: Catalog, name: str) -> VersionStore:
    if version_store := find_version_store(catalog, name):
        return version_store
    library = used_id(name).rpartition("/")[0]
    if library and library not in catalog.entries(LIBRARIES):
        fix = f"run `flowlets library update` if flowlets.toml names it, else `flowlets library add {library} URL`"
        raise NotFound(f"there is no flowlet or fragment {name!r}: no library {library!r} has been fetched", fix)
    raise NotFound(
        f"there is no flowlet or fragment {name!r}",
        suggest(used_id(name), [version_store.id for version_store in version_stores(catalog)]),
    )


def require_version(catalog: Catalog, reference: str) -> tuple[VersionStore, int]:
    """Finds the version that NAME, NAME@2, NAME@v2 or NAME@tag stands for."""
    name, version = split_version(reference)
    version_store = require_version_store(catalog, name)
    return version_store, version_store.number(version)
