"""Finds the steps that could be users of a flowlet, and makes them so. Their rows do not change."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from flowlets.authoring.adopt.matching import arguments_for, kinds_of
from flowlets.authoring.steps import with_step_replaced
from flowlets.disk import stamp_if_any
from flowlets.model.base import Table
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.model.version import VERSION
from flowlets.model.versioned import Flowlet
from flowlets.project.catalog import Loaded
from flowlets.project.findings import Findings
from flowlets.project.pipelines import changed, save_texts
from flowlets.project.project import Project
from flowlets.project.summaries import is_edited
from flowlets.project.version_store import VersionStore, version_stores
from flowlets.project.versions import Version, load_version


class Match(NamedTuple):
    pipeline: Loaded[Pipeline]
    step: str
    version: Version
    args: Table


def find_matches(project: Project, job: Job, version: Version, pipelines: Sequence[str] = ()) -> list[Match]:
    """Finds the steps that match `version`, in these pipelines; by default in all that can be read."""
    if not isinstance(version.definition, Flowlet):
        raise FlowletsError(f"{version.definition.id!r} is a fragment, and only a flowlet can be adopted")
    loaded = [project.catalog.pipeline(name) for name in pipelines]
    quoted = [re.compile(rf"""["']{kind}["']""") for kind in kinds_of(version.definition.ops)]
    for name in () if pipelines else project.catalog.names("pipeline"):
        job.raise_if_cancelled()
        with suppress(FlowletsError):
            text = project.catalog.open(project.catalog.file_of("pipeline", name)).text
            if all(kind.search(text) for kind in quoted):  # most need no parsing
                loaded.append(project.catalog.pipeline(name))
    return [match for pipeline in loaded for match in matches_in(pipeline, [version])]


def matches_in(pipeline: Loaded[Pipeline], versions: Sequence[Version]) -> Iterator[Match]:
    """Yields the matches among the steps that have no badge."""
    for step in pipeline.value.steps:
        for version in versions if step.ops and (not step.flowlet or is_edited(step)) else ():
            if (args := arguments_for(version, step, pipeline.value.params)) is not None:
                yield Match(pipeline, step.name, version, args)


def adopt(project: Project, matches: Sequence[Match]) -> None:
    """Marks the matched steps as users. All or none. A file that changed since it was matched is refused."""
    before = {match.pipeline.name: match.pipeline for match in matches}
    after = {name: loaded.value for name, loaded in before.items()}
    for match in matches:
        name = match.pipeline.name
        after[name] = with_step_marked(after[name], match.step, match.version, match.args)
    texts = {name: (loaded.place.text, changed(loaded, after[name]).place.text) for name, loaded in before.items()}
    save_texts(project, texts, f"adopt {', '.join(dict.fromkeys(match.version.title for match in matches))}")


def with_step_marked(pipeline: Pipeline, name: str, version: Version, args: Table) -> Pipeline:
    """Marks the step as an instance of `version`, whose ops must do the same as its own. Its notes stay."""
    bare = pipeline.but(steps=[step.but(flowlet=None) if step.name == name else step for step in pipeline.steps])
    steps = list(with_step_replaced(bare, name, version, args).steps)
    at = [step.name for step in steps].index(name)
    pairs = zip(bare.steps[at].ops or (), steps[at].ops or (), strict=True)
    steps[at] = steps[at].but(ops=[{**new, "note": old["note"]} if "note" in old else new for old, new in pairs])
    return pipeline.but(steps=steps)


_MOST_NAMED = 3


class Adoptable(NamedTuple):
    pipeline: str
    step: str
    flowlet: str  # its newest version fits


def hints(project: Project) -> list[str]:
    """Returns a line for each flowlet that some step could adopt."""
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
    files = [project.root / version_store.file(number) for version_store, number in offered]
    stamps = [(str(file), stamp_if_any(file)) for file in files]
    found = Findings(project, "adoptable", [VERSION, stamps])
    versions = _loaded(offered) if found.unknown else []
    found.known |= {name: _in(project, name, versions) for name in found.unknown}
    found.save()
    return [Adoptable(name, *pair) for name in sorted(found.known, key=str.lower) for pair in found.known[name]]


def adoptable_versions(project: Project) -> list[Version]:
    """Returns the newest of each flowlet that can be inserted."""
    return _loaded(_offered(project))


def _offered(project: Project) -> list[tuple[VersionStore, int]]:
    offered = []
    for version_store in version_stores(project.catalog):
        with suppress(FlowletsError):
            offered += [(version_store, version_store.number(None))] * (
                version_store.kind == "flowlet" and not version_store.meta().archived
            )
    return offered


def _loaded(offered: Sequence[tuple[VersionStore, int]]) -> list[Version]:
    versions = []
    for version_store, number in offered:
        with suppress(FlowletsError):
            versions.append(load_version(version_store, number).require_intact())
    return versions


def _in(project: Project, name: str, versions: Sequence[Version]) -> list[list[str]]:
    with suppress(FlowletsError):
        return [[match.step, match.version.id] for match in matches_in(project.catalog.pipeline(name), versions)]
    return []
