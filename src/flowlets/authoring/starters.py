"""Makes new projects, and the starter flowlets that they begin with."""

from __future__ import annotations

from pathlib import Path

from flowlets.authoring.save import read_definition, write_version
from flowlets.disk import write_file
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.model.names import split_version, to_id
from flowlets.model.versioned import Flowlet
from flowlets.project.bundled import STARTERS, starter_ids
from flowlets.project.documents import document
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.project.version_store import VersionStore, find_version_store, require_version
from flowlets.project.versions import load_version


def init(root: Path, name: str | None = None) -> Project:
    root = root.absolute()
    if (root / SETTINGS_FILE).exists():
        raise FlowletsError("there is a project here already", place=Location(str(root / SETTINGS_FILE)))
    write_file(root / SETTINGS_FILE, document({"format": limits.FORMAT, "name": name or root.resolve().name}))
    project = Project(root, env="")
    add_starters(project)
    return project


def add_starters(project: Project) -> None:
    for path in sorted(STARTERS.glob("*.toml")):
        definition, _ = read_definition(path)
        if not find_version_store(project.catalog, definition.id):
            write_version(project, definition, "starter", VersionStore(project.catalog, "flowlet", definition.id))


def flowlet_to_apply(project: Project, reference: str) -> tuple[Flowlet, Location]:
    """Finds a saved version, else a starter, else a definition in a file."""
    name, _ = split_version(reference)
    starter = STARTERS / f"{to_id(name)[:100]}.toml"
    if find_version_store(project.catalog, name):
        version = load_version(*require_version(project.catalog, reference)).require_intact()
        definition, place = version.definition, version.place
    elif starter.is_file():
        definition, place = read_definition(starter)[0], Location(to_id(name))
    elif reference.endswith((".toml", ".json")):
        definition, place = read_definition(Path(reference))
    else:
        known = [*project.catalog.entries("flowlets"), *starter_ids()]
        raise NotFound(f"there is no flowlet {name!r}", suggest(to_id(name), known))
    if not isinstance(definition, Flowlet):
        raise FlowletsError(f"{name!r} is a fragment, not a flowlet", "insert it in a pipeline, and run that")
    return definition, place
