"""Runs a push: reads, translates, validates and writes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from flowlets.build.materialize import missing_targets
from flowlets.importers.incoming import Incoming, extension_of
from flowlets.importers.sql import from_sql, from_toml
from flowlets.importers.validation import locating_origins, require_confined, validate
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.job import Job
from flowlets.model.secrets import secrets_in
from flowlets.project.catalog import FileKind
from flowlets.project.documents import parse_toml
from flowlets.project.pipelines import save_texts
from flowlets.project.project import Project


class Pushed(NamedTuple):
    kind: FileKind
    name: str
    file: str
    change: Literal["added", "replaced", "unchanged"]


def push(
    project: Project, job: Job, files: Sequence[Location], *, dry_run: bool = False, remote: bool = False
) -> list[Pushed]:
    """Adds or replaces the definitions in `files`, all or none. Each of `files` has its name and its text.

    A `remote` sender cannot read the environment, so it may not push what uses a secret, or replace that.
    """
    if not files:
        raise FlowletsError("there is nothing to push")
    with nullcontext() if dry_run else project.lock():
        incoming = _definitions(project, job, files)
        for definition in incoming if remote else ():
            _refuse_secrets(project, definition)
        with locating_origins(incoming):
            incoming += _targets(project, job, incoming)
            for source in (definition for definition in incoming if definition.kind == "source"):
                with error_context(source.origin):
                    project.graph().require_free_source_name(source.name)
            validate(project, _with(project, incoming), job, incoming)
        pushed = [
            Pushed(definition.kind, definition.name, definition.file, _change(project, definition))
            for definition in incoming
        ]
        if not dry_run:
            _write(project, [definition for definition in incoming if _change(project, definition) != "unchanged"])
    return sorted(pushed, key=lambda definition: (definition.kind != "source", definition.name.lower()))


def _definitions(project: Project, job: Job, files: Sequence[Location]) -> list[Incoming]:
    found = [from_toml(file, job) for file in files if extension_of(file) == ".toml"]
    found += [from_sql(project, file, job) for file in files if extension_of(file) == ".sql"]
    native = _distinct(project, found)
    require_confined(_with(project, native), native)
    if not (foreign := [file for file in files if extension_of(file) in (".yaml", ".yml")]):
        return native
    from flowlets.importers.airfold.definitions import from_airfold

    with locating_origins(native):
        return _distinct(project, [*native, *from_airfold(_with(project, native), job, foreign)])


def _refuse_secrets(project: Project, definition: Incoming) -> None:
    fix = "change it on the server, or with `flowlets push` there"
    if names := secrets_in(parse_toml(Location(definition.file, text=definition.text))):
        raise FlowletsError(f"the secret {names[0]} cannot be used in what is sent over HTTP", fix, definition.origin)
    if project.index.of_kind(definition.kind).get(definition.name, {}).get("secrets"):
        cause = f"the {definition.kind} {definition.name!r} uses a secret, so it cannot be replaced over HTTP"
        raise FlowletsError(cause, fix, definition.origin)


def _distinct(project: Project, incoming: Sequence[Incoming]) -> list[Incoming]:
    """Refuses a name that is pushed twice. Each takes the letter case of the file that it replaces."""
    by_name: dict[tuple[str, str], Incoming] = {}
    for definition in incoming:
        if other := by_name.get((definition.kind, definition.name.lower())):
            cause = f"the {definition.kind} {definition.name!r} is also in {other.origin.file}"
            raise FlowletsError(cause, "rename one, or leave one out", definition.origin)
        by_name[definition.kind, definition.name.lower()] = definition._replace(
            name=project.catalog.find(definition.kind, definition.name) or definition.name
        )
    return list(by_name.values())


def _targets(project: Project, job: Job, incoming: Sequence[Incoming]) -> list[Incoming]:
    """Returns the sources that pushed pipelines write to, where nobody has declared them."""
    overlaid = _with(project, incoming)
    pipelines = [
        (overlaid.catalog.pipeline(definition.name).value, definition)
        for definition in incoming
        if definition.kind == "pipeline"
    ]
    origins = {pipeline.to.lower(): definition.origin for pipeline, definition in pipelines if pipeline.to}
    if all(overlaid.catalog.find("source", target) for target in origins):
        return []
    made = {PurePosixPath(file).stem: text for file, text in missing_targets(overlaid, job).items()}
    return [
        Incoming("source", name, text, Location(origins[name.lower()].file))
        for name, text in made.items()
        if name.lower() in origins
    ]


def _with(project: Project, incoming: Sequence[Incoming]) -> Project:
    return project.with_files({definition.file: definition.text for definition in incoming})


def _change(project: Project, incoming: Incoming) -> Literal["added", "replaced", "unchanged"]:
    if not project.catalog.exists(incoming.file):
        return "added"
    try:
        return "unchanged" if project.catalog.open(incoming.file).text == incoming.text else "replaced"
    except FlowletsError:
        return "replaced"


def _write(project: Project, incoming: Sequence[Incoming]) -> None:
    pipelines = {definition.name: (None, definition.text) for definition in incoming if definition.kind == "pipeline"}
    sources = {
        project.root / definition.file: definition.text for definition in incoming if definition.kind == "source"
    }
    save_texts(project, pipelines, "push", beside=sources)
