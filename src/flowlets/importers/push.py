"""The steps of a push: read, translate, validate, write."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from flowlets.build.materialize import missing_targets
from flowlets.build.source_names import require_free_source_name
from flowlets.importers.incoming import Incoming, extension_of
from flowlets.importers.sql import from_sql, from_toml
from flowlets.importers.validation import blaming_origins, require_confined, validate
from flowlets.model.errors import FlowletsError, Place, blame
from flowlets.model.job import Job
from flowlets.project.catalog import FileKind
from flowlets.project.pipelines import save_texts
from flowlets.project.project import Project


class Pushed(NamedTuple):
    kind: FileKind
    name: str
    file: str
    change: Literal["added", "replaced", "unchanged"]


def push(project: Project, job: Job, files: Sequence[Place], *, dry_run: bool = False) -> list[Pushed]:
    """Each of `files` has its name and its text."""
    if not files:
        raise FlowletsError("there is nothing to push")
    with nullcontext() if dry_run else project.lock():
        incoming = _definitions(project, job, files)
        with blaming_origins(incoming):
            incoming += _targets(project, job, incoming)
            for source in (each for each in incoming if each.kind == "source"):
                with blame(source.origin):
                    require_free_source_name(project, source.name)
            validate(project, _with(project, incoming), job, incoming)
        pushed = [Pushed(each.kind, each.name, each.file, _change(project, each)) for each in incoming]
        if not dry_run:
            _write(project, [each for each in incoming if _change(project, each) != "unchanged"])
    return sorted(pushed, key=lambda each: (each.kind != "source", each.name.lower()))


def _definitions(project: Project, job: Job, files: Sequence[Place]) -> list[Incoming]:
    found = [from_toml(file, job) for file in files if extension_of(file) == ".toml"]
    found += [from_sql(project, file, job) for file in files if extension_of(file) == ".sql"]
    native = _distinct(project, found)
    require_confined(_with(project, native), native)
    if not (foreign := [file for file in files if extension_of(file) in (".yaml", ".yml")]):
        return native
    from flowlets.importers.airfold.definitions import from_airfold

    with blaming_origins(native):
        return _distinct(project, [*native, *from_airfold(_with(project, native), job, foreign)])


def _distinct(project: Project, incoming: Sequence[Incoming]) -> list[Incoming]:
    """Each takes the spelling of the file that it replaces, since names match in any letter case."""
    by_name: dict[tuple[str, str], Incoming] = {}
    for each in incoming:
        if other := by_name.get((each.kind, each.name.lower())):
            cause = f"the {each.kind} {each.name!r} is also in {other.origin.file}"
            raise FlowletsError(cause, "rename one, or leave one out", each.origin)
        by_name[each.kind, each.name.lower()] = each._replace(
            name=project.catalog.find(each.kind, each.name) or each.name
        )
    return list(by_name.values())


def _targets(project: Project, job: Job, incoming: Sequence[Incoming]) -> list[Incoming]:
    """The sources that pushed pipelines write to, where nobody has declared them."""
    imagined = _with(project, incoming)
    pipelines = [(imagined.catalog.pipeline(each.name).value, each) for each in incoming if each.kind == "pipeline"]
    origins = {pipeline.to.lower(): each.origin for pipeline, each in pipelines if pipeline.to}
    if all(imagined.catalog.find("source", target) for target in origins):
        return []
    made = {PurePosixPath(file).stem: text for file, text in missing_targets(imagined, job).items()}
    return [
        Incoming("source", name, text, Place(origins[name.lower()].file))
        for name, text in made.items()
        if name.lower() in origins
    ]


def _with(project: Project, incoming: Sequence[Incoming]) -> Project:
    return project.with_files({each.file: each.text for each in incoming})


def _change(project: Project, incoming: Incoming) -> Literal["added", "replaced", "unchanged"]:
    if not project.catalog.exists(incoming.file):
        return "added"
    try:
        return "unchanged" if project.catalog.open(incoming.file).text == incoming.text else "replaced"
    except FlowletsError:
        return "replaced"


def _write(project: Project, incoming: Sequence[Incoming]) -> None:
    pipelines = {each.name: (None, each.text) for each in incoming if each.kind == "pipeline"}
    sources = {project.root / each.file: each.text for each in incoming if each.kind == "source"}
    save_texts(project, pipelines, "push", beside=sources)
