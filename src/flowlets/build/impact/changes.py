"""Makes the two states for each kind of change that people ask about, and compares them."""

from __future__ import annotations

from collections.abc import Iterable

from flowlets.build.impact.comparison import Impact, Params, compare
from flowlets.model.errors import FlowletsError, suggest
from flowlets.model.job import Job
from flowlets.model.names import split_version
from flowlets.project.documents import document
from flowlets.project.graph import Node
from flowlets.project.pipelines import load_pipeline
from flowlets.project.project import Project
from flowlets.project.revisions import project_at, project_for


def since(
    project: Project, job: Job, revision: str = "HEAD", *, params: Params | None = None, most_rows: int = 0
) -> list[Impact]:
    """Compare the working tree with a git revision. The pipelines are sorted by name."""
    _require_known(project, params or {})
    old = project_at(project, revision)
    return by_name(compare(old, project, job, params=params, most_rows=most_rows, doubt_empty=True))


def between(
    project: Project, job: Job, old: str, new: str, *, params: Params | None = None, most_rows: int = 0
) -> list[Impact]:
    """Compare two versions of a pipeline, or one pipeline with another in its place: itself, then those downstream."""
    _require_known(project, params or {})
    name = load_pipeline(project_for(project, old), old).name
    was, now = (_state_with(project, name, reference) for reference in (old, new))
    own = Node("pipeline", name)
    wanted = {name, *was.graph().pipelines_downstream(own), *now.graph().pipelines_downstream(own)}
    impacts = list(compare(was, now, job, params=params, most_rows=most_rows, only=wanted, doubt_empty=True))
    return impacts or [Impact(name, "same", [])]


def of_reverting(project: Project, job: Job, reference: str, *, most_rows: int = 0) -> list[Impact]:
    """Compare the project with what `revert` would make of it, which changes only the pipeline's own file."""
    old = load_pipeline(project, reference)
    reverted = project.with_files({project.catalog.file_of("pipeline", old.name): old.place.text})
    return list(compare(project, reverted, job, most_rows=most_rows, doubt_empty=True))


def _state_with(project: Project, name: str, reference: str) -> Project:
    """Put a version in the place of the pipeline `name`. One from a commit brings its upstream definitions along."""
    then = project_for(project, reference)
    loaded = load_pipeline(then, reference)
    files: dict[str, str | None] = {}
    if then is not project:
        graph, own = then.graph(), Node("pipeline", loaded.name)
        for node in (own, *graph.upstream(own)):
            fragments = graph.fragment_files(node.name) if node.kind == "pipeline" else []
            files |= {file: then.catalog.overlay[file] for file in fragments if file in then.catalog.overlay}
            if node != own and then.catalog.find(*node):
                files[project.catalog.file_of(*node)] = then.catalog.open(graph.file(node)).text
    text = loaded.place.text
    if loaded.name != name:
        role = project.catalog.pipeline(name).value
        text = document(loaded.value.but(publish=role.publish, to=role.to, private=role.private).table())
    if loaded.name != name or split_version(reference)[1]:
        files[project.catalog.file_of("pipeline", name)] = text
    return project.with_files(files)


def _require_known(project: Project, params: Params) -> None:
    if not params:
        return
    sound = [name for name, summary in project.graph().pipelines.items() if "error" not in summary]
    declared = {param.name.lower() for name in sound for param in project.catalog.pipeline(name).value.params}
    for name in params:
        if name.lower() not in declared:
            raise FlowletsError(f"unknown param {name!r}: no pipeline has it", suggest(name, declared))


def by_name(impacts: Iterable[Impact]) -> list[Impact]:
    return sorted(impacts, key=lambda impact: impact.name.lower())
