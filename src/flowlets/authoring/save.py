"""Saves a flowlet or fragment as its next version."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.authoring.stored_tests import require_passing
from flowlets.authoring.validation import validate
from flowlets.build.planning import planning
from flowlets.disk import write_files
from flowlets.model.errors import NOWHERE, FlowletsError, Location, error_context
from flowlets.model.job import Job
from flowlets.model.values import NULL_TABLE
from flowlets.model.versioned import Flowlet
from flowlets.project import history
from flowlets.project.documents import exact, parse_toml, read_text, refuse_deep, within_limit
from flowlets.project.project import Project
from flowlets.project.version_store import SHELF_KINDS, VersionStore, find_version_store, meta_text
from flowlets.project.versions import Definition, content_of, load_version, parse_definition, version_text

# The lists and tables whose own keys are the format's, and not a user's column or argument names.
_STRUCTURE = ("params", "ops", "order_by", "tests", "steps", "route", "write", "fragment", "flowlet")


class Saved(NamedTuple):
    id: str
    number: int
    is_new: bool


def read_definition(path: Path) -> tuple[Definition, Location]:
    """Reads a flowlet or fragment from a TOML or JSON file."""
    place = Location(str(path), text=read_text(path, str(path)))
    return definition_in(place, is_json=path.suffix.lower() == ".json"), place


def definition_in(place: Location, *, is_json: bool = False) -> Definition:
    return parse_definition(_parse_json(place) if is_json else parse_toml(place), place)


def save(project: Project, job: Job, definition: Definition, message: str = "", place: Location = NOWHERE) -> Saved:
    """Validates it, runs its tests, and writes the next version, unless the newest is just the same."""
    version_store = _version_store_for(project, definition)
    require_valid(project, job, definition, place)
    return write_version(project, definition, message, version_store)


def require_valid(project: Project, job: Job, definition: Definition, place: Location = NOWHERE) -> None:
    with planning(project, job, binding_only=True) as session:
        validate(session, definition, place)
        if isinstance(definition, Flowlet):
            require_passing(session, definition, place)


def write_version(project: Project, definition: Definition, message: str, version_store: VersionStore) -> Saved:
    with project.lock():
        numbers = version_store.numbers()
        if numbers and is_saved(version_store, numbers[-1], definition):
            return Saved(version_store.id, numbers[-1], is_new=False)
        number, files = next_version(project, definition, message)
        write_files({project.root / file: text for file, text in files.items()})
    return Saved(version_store.id, number, is_new=True)


def next_version(project: Project, definition: Definition, message: str) -> tuple[int, dict[str, str]]:
    """Returns the next number, and the files that would save it, by path. Hold the project's lock."""
    version_store = _version_store_for(project, definition)
    # A deleted flowlet's id may come back as a fragment.
    used = [VersionStore(project.catalog, kind, version_store.id).meta().highest for kind in SHELF_KINDS]
    number = 1 + max(*used, *version_store.numbers())
    text = version_text(definition, history.now(), history.author(project.root), message)
    meta = meta_text(version_store.meta()._replace(highest=number))
    return number, {version_store.meta_file: meta, version_store.file(number): within_limit(text)}


def _version_store_for(project: Project, definition: Definition) -> VersionStore:
    taken = find_version_store(project.catalog, definition.id)
    if taken and taken.kind != definition.kind:
        raise FlowletsError(
            f"{definition.id!r} is a {taken.kind} already, and a {definition.kind} cannot share its id",
            "choose another name",
        )
    return VersionStore(project.catalog, definition.kind, definition.id)


def is_saved(version_store: VersionStore, number: int, definition: Definition) -> bool:
    try:
        newest = load_version(version_store, number)
    except FlowletsError:
        return False
    return newest.intact and content_of(newest.definition) == content_of(definition)


def _parse_json(place: Location) -> dict[str, Any]:
    try:
        with error_context(place):
            data = json.loads(place.text, parse_float=exact)
    except json.JSONDecodeError as error:
        raise FlowletsError(f"not valid JSON: {error.msg}", place=place._replace(line=error.lineno)) from None
    except (RecursionError, ValueError):
        raise FlowletsError("the JSON is nested too deeply, or holds too long a number", place=place) from None
    if not isinstance(data, dict):
        raise FlowletsError("the JSON must be an object with a name and ops", place=place)
    with error_context(place):
        refuse_deep(data)
    table: dict[str, Any] = _as_toml(data, is_structure=True)
    return table


def _as_toml(data: Any, *, is_structure: bool) -> Any:
    """Converts JSON to what TOML would read. camelCase keys of the format become snake_case, and null becomes TOML's
    stand-in.
    """
    if isinstance(data, list):
        return [_as_toml(item, is_structure=is_structure) for item in data]
    if not isinstance(data, dict):
        return NULL_TABLE if data is None else data
    if not is_structure:
        return {key: _as_toml(value, is_structure=False) for key, value in data.items()}
    table = {
        re.sub(r"(?<=[a-z])[A-Z]", lambda capital: f"_{capital[0].lower()}", key): value for key, value in data.items()
    }
    takes_null = ("value", "default") if "op" in table else ()
    return {
        key: _as_toml(value, is_structure=key in _STRUCTURE)
        for key, value in table.items()
        if value is not None or key in takes_null
    }
