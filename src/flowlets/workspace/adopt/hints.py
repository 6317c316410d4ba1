"""Which steps could adopt which flowlet. A pipeline is looked at again only when it or a flowlet changes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from flowlets.disk import stamp, write_file
from flowlets.library.catalog import file_of
from flowlets.library.shelf import Shelf, shelves
from flowlets.library.versions import Version, load_version
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.ops.relation import content_key
from flowlets.workspace.adopt.adoption import matches_in
from flowlets.workspace.project import Project

_MOST_NAMED = 3


class Adoptable(NamedTuple):
    pipeline: str
    step: str
    flowlet: str  # its newest version fits


def hints(project: Project) -> list[str]:
    """A line for each flowlet that some step could adopt."""
    by_flowlet: dict[str, list[str]] = {}
    for pipeline, step, flowlet in adoptable(project):
        by_flowlet.setdefault(flowlet, []).append(f"{pipeline}.{step}")
    return [
        f"{counted(len(steps), 'step')} with the same ops as {id} "
        f"({', '.join(steps[:_MOST_NAMED])}{', …' * (len(steps) > _MOST_NAMED)}): flowlets adopt {id}"
        for id, steps in by_flowlet.items()
    ]


def adoptable(project: Project) -> list[Adoptable]:
    if not (offered := _offered(project)):
        return []
    files = [project.root / shelf.file(number) for shelf, number in offered]
    everything = content_key([(str(file), _stamp(file)) for file in (*files, Path(__file__).with_name("matching.py"))])
    memory = project.cache_folder / "adoptable.json"
    known: dict[str, tuple[str, list[list[str]]]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(memory.read_bytes()).get(everything, {})
    versions, found = cache(partial(_loaded, offered)), {}
    for name in project.catalog.names("pipeline"):
        now = _stamp(project.root / file_of("pipeline", name))
        found[name] = known[name] if name in known and known[name][0] == now else (now, _in(project, name, versions()))
    if found != known:
        with suppress(FlowletsError):
            write_file(memory, json.dumps({everything: found}))
    return [Adoptable(name, *pair) for name, (_, pairs) in found.items() for pair in pairs]


def adoptable_versions(project: Project) -> list[Version]:
    """The newest of each flowlet that can be inserted."""
    return _loaded(_offered(project))


def _offered(project: Project) -> list[tuple[Shelf, int]]:
    offered = []
    for shelf in shelves(project.catalog):
        with suppress(FlowletsError):
            offered += [(shelf, shelf.number(None))] * (shelf.kind == "flowlet" and not shelf.meta().archived)
    return offered


def _loaded(offered: Sequence[tuple[Shelf, int]]) -> list[Version]:
    versions = []
    for shelf, number in offered:
        with suppress(FlowletsError):
            versions.append(load_version(shelf, number).require_intact())
    return versions


def _in(project: Project, name: str, versions: Sequence[Version]) -> list[list[str]]:
    with suppress(FlowletsError):
        return [
            [each.step, each.version.definition.id] for each in matches_in(project.catalog.pipeline(name), versions)
        ]
    return []


def _stamp(path: Path) -> str:
    with suppress(OSError):
        return stamp(path)
    return ""
