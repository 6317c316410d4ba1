"""Which steps could adopt which flowlet. A pipeline is looked at again only when it or a flowlet changes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flowlets.disk import stamp_if_any
from flowlets.library.shelf import Shelf, shelves
from flowlets.library.versions import Version, load_version
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.workspace.adopt.adoption import matches_in
from flowlets.workspace.findings import Findings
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
    stamps = [(str(file), stamp_if_any(file)) for file in (*files, Path(__file__).with_name("matching.py"))]
    found = Findings(project, "adoptable", stamps)
    versions = _loaded(offered) if found.unknown else []
    found.known |= {name: _in(project, name, versions) for name in found.unknown}
    found.save()
    return [Adoptable(name, *pair) for name in sorted(found.known, key=str.lower) for pair in found.known[name]]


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
