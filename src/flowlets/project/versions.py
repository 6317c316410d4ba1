"""Loads the immutable versions of flowlets and fragments."""

from __future__ import annotations

from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from flowlets.model.base import Model, Table
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.pipeline import Step
from flowlets.model.versioned import Flowlet, Fragment
from flowlets.plan.op_tables import meaning, sql_words
from flowlets.project.documents import document, parse_toml
from flowlets.project.version_store import VersionedKind, VersionStore, lock_file

Definition = Flowlet | Fragment

STAMP_KEYS = ("saved_at", "author", "message", "digest", "seal")
_HEADER = "# A saved version never changes. Edit a copy, and `flowlets save` it as the next one.\n"


class VersionInfo(Model):
    saved_at: datetime
    author: str
    message: str = ""
    digest: str  # of its meaning
    seal: str  # of everything else in the file, so that any edit shows


class Version(NamedTuple):
    number: int
    definition: Definition
    stamp: VersionInfo
    place: Location
    intact: bool
    library: str = ""

    @property
    def id(self) -> str:
        return f"{self.library}/{self.definition.id}".lstrip("/")

    @property
    def title(self) -> str:
        return f"{self.library}/" * bool(self.library) + f"{self.definition.name} v{self.number}"

    def require_intact(self) -> Version:
        if not self.intact:
            file = self.place.file
            fix = f"put it back (git restore {file}); to keep the edit, first run: flowlets save {file}"
            fix = "fetch it again: flowlets library update" if self.library else fix
            raise FlowletsError(f"{self.title} was edited on disk, and a saved version never changes", fix, self.place)
        return self


def parse_definition(table: Table, place: Location, kind: VersionedKind | None = None) -> Definition:
    """Parses a flowlet or fragment, from a file that may be a copy of a saved version."""
    body = {key: value for key, value in table.items() if key not in STAMP_KEYS}
    is_fragment = kind == "fragment" if kind else "ops" not in body and bool(body.keys() & {"steps", "inputs"})
    return (Fragment if is_fragment else Flowlet).parse(body, place)


def load_version(version_store: VersionStore, number: int) -> Version:
    place = version_store.catalog.open(version_store.file(number))
    with error_context(place):
        definition, stamp, intact = _parsed(place.text, version_store.kind)
    catalog, library = version_store.catalog, version_store.library
    if library and catalog.exists(lock_file(library)):
        locked = _locked_seals(catalog.open(lock_file(library)))
        intact = intact and locked.get(version_store.file(number).split("/", 2)[2]) == stamp.seal
    return Version(number, definition, stamp, place, intact, library)


def version_text(definition: Definition, saved_at: datetime, author: str, message: str) -> str:
    body = definition.table()
    stamp = {"saved_at": saved_at, "author": author, "message": message, "digest": meaning_digest(definition)}
    sealed = {**stamp, "seal": _seal(parse_toml(Location(text=document({**stamp, **body}))))}
    return f"{_HEADER}{document(sealed)}\n{document(body)}"


def meaning_digest(definition: Definition) -> str:
    """Digests what a definition does: no name, description, note, test or layout."""
    params = [
        {key: value for key, value in param.table().items() if key != "description"} for param in definition.params
    ]
    if isinstance(definition, Flowlet):
        return digest({"params": params, "ops": list(map(meaning, definition.ops))})
    steps = list(map(_step_meaning, definition.steps))
    return digest({"params": params, "engine": definition.engine, "inputs": definition.inputs, "steps": steps})


def content_of(definition: Definition) -> str:
    """Digests what makes a save a change: its meaning, its words and its tests, but not its layout."""
    table = definition.table()
    chains = [table.pop("ops", []), *(step.pop("ops", []) for step in table.get("steps", ()))]
    return digest([meaning_digest(definition), table, [[op.get("note", "") for op in ops] for ops in chains]])


def _step_meaning(step: Step) -> Table:
    table = {key: value for key, value in step.table().items() if key not in ("description", "flowlet")}
    if step.ops is not None:
        table["ops"] = list(map(meaning, step.ops))
    if step.sql is not None:
        table["sql"] = sql_words(step.sql)
    if step.route:
        table["route"]["branches"] = [[name, sql_words(text)] for name, text in step.route.branches.items()]
    return table


def _seal(table: Table) -> str:
    return digest({key: value for key, value in table.items() if key != "seal"})


@lru_cache(maxsize=16)
def _locked_seals(lock: Location) -> Table:
    seals = parse_toml(lock).get("seals")
    return seals if isinstance(seals, dict) else {}


@lru_cache(maxsize=512)
def _parsed(text: str, kind: VersionedKind) -> tuple[Definition, VersionInfo, bool]:
    table = parse_toml(Location(text=text))
    if "seal" not in table:
        raise FlowletsError(
            "this version was not made by `flowlets save`", "move the file out of its folder, and save it"
        )
    definition = parse_definition(table, Location(), kind)
    stamp = VersionInfo.parse({key: table[key] for key in STAMP_KEYS if key in table})
    return definition, stamp, stamp.seal == _seal(table) and stamp.digest == meaning_digest(definition)
