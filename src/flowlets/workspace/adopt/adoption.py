"""The steps that could be users of a flowlet, and making them so. Their rows do not change."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from flowlets.library.catalog import Loaded, file_of
from flowlets.library.summaries import is_edited
from flowlets.library.versions import Version
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError
from flowlets.model.pipeline import Pipeline
from flowlets.model.versioned import Flowlet
from flowlets.runtime.job import Job
from flowlets.workspace.adopt.matching import arguments_for, kinds_of
from flowlets.workspace.insert import with_step_replaced
from flowlets.workspace.pipelines import changed, save_texts
from flowlets.workspace.project import Project


class Match(NamedTuple):
    pipeline: Loaded[Pipeline]
    step: str
    version: Version
    args: Table


def find_matches(project: Project, job: Job, version: Version, pipelines: Sequence[str] = ()) -> list[Match]:
    """In these pipelines; by default in all that can be read."""
    if not isinstance(version.definition, Flowlet):
        raise FlowletsError(f"{version.definition.id!r} is a fragment, and only a flowlet can be adopted")
    loaded = [project.catalog.pipeline(name) for name in pipelines]
    quoted = [re.compile(rf"""["']{kind}["']""") for kind in kinds_of(version.definition.ops)]
    for name in () if pipelines else project.catalog.names("pipeline"):
        job.raise_if_cancelled()
        with suppress(FlowletsError):
            text = project.catalog.open(file_of("pipeline", name)).text
            if all(kind.search(text) for kind in quoted):  # most need no parsing
                loaded.append(project.catalog.pipeline(name))
    return [match for pipeline in loaded for match in matches_in(pipeline, [version])]


def matches_in(pipeline: Loaded[Pipeline], versions: Sequence[Version]) -> Iterator[Match]:
    """Of the steps that have no badge."""
    for step in pipeline.value.steps:
        for version in versions if step.ops and (not step.flowlet or is_edited(step)) else ():
            if (args := arguments_for(version, step, pipeline.value.params)) is not None:
                yield Match(pipeline, step.name, version, args)


def adopt(project: Project, matches: Sequence[Match]) -> None:
    """All or none. A file that changed since it was matched is refused."""
    before = {match.pipeline.name: match.pipeline for match in matches}
    after = {name: loaded.value for name, loaded in before.items()}
    for match in matches:
        name = match.pipeline.name
        after[name] = with_step_marked(after[name], match.step, match.version, match.args)
    texts = {name: (loaded.place.text, changed(loaded, after[name]).place.text) for name, loaded in before.items()}
    save_texts(project, texts, f"adopt {', '.join(dict.fromkeys(match.version.title for match in matches))}")


def with_step_marked(pipeline: Pipeline, name: str, version: Version, args: Table) -> Pipeline:
    """The step as an instance of `version`, whose ops must do the same as its own. Its notes stay."""
    bare = pipeline.but(steps=[step.but(flowlet=None) if step.name == name else step for step in pipeline.steps])
    steps = list(with_step_replaced(bare, name, version, args).steps)
    at = [step.name for step in steps].index(name)
    pairs = zip(bare.steps[at].ops or (), steps[at].ops or (), strict=True)
    steps[at] = steps[at].but(ops=[{**new, "note": old["note"]} if "note" in old else new for old, new in pairs])
    return pipeline.but(steps=steps)
