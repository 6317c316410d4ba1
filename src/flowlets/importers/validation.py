"""Checks a push: it binds, breaks nothing that worked, and reads and writes only the project's own data files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from flowlets.build.binding import bound, check_targets, errors_of
from flowlets.build.outputs import destinations
from flowlets.build.planning import planning
from flowlets.build.session import Session
from flowlets.connectors.readers.scan import source_files, would_read
from flowlets.connectors.store.table import Table
from flowlets.importers.incoming import Incoming
from flowlets.model.errors import FlowletsError, Location, MissingArgument, NeedsData, error_context
from flowlets.model.job import Job
from flowlets.model.pipeline import Step
from flowlets.model.source import Source
from flowlets.project.addresses import admin_file, hashes_file
from flowlets.project.graph import Node
from flowlets.project.project import Project


def require_reads_inside(project: Project, source: Source, place: Location) -> None:
    for key, pattern in (("path", source.path), ("sample", source.sample)):
        if pattern is not None:
            with error_context(place.at(key)):
                require_inside(project, pattern)
                for file in source_files(files := Source(path=pattern), project.root):
                    require_inside(project, str(file.relative_to(project.root)), named=pattern)
                if any(would_read(files, project.root, file) for file in (admin_file(project), hashes_file(project))):
                    raise _own(pattern)


def require_writes_inside(project: Project, steps: Sequence[Step], place: Location) -> None:
    for index, step in enumerate(steps):
        if step.write:
            with error_context(place.at("steps", index, "write")):
                require_inside(project, step.write.path)


def require_inside(project: Project, path: str, named: str | None = None) -> None:
    """Refuses a path that leaves the project, or reaches its own files. Links are followed."""
    outside = FlowletsError(
        f"the path {named or path!r} leads outside the project",
        "put the file in the project, or edit the definition there",
    )
    if path.startswith(("/", "~")) or "://" in path or "\0" in path or ".." in PurePosixPath(path).parts:
        raise outside
    real = Path(os.path.realpath(project.root / path))
    if not real.is_relative_to(os.path.realpath(project.root)):
        raise outside
    if any(
        real.is_relative_to(os.path.realpath(project.root / own)) for own in (project.store_folder, ".flowlets", ".git")
    ):
        raise _own(named or path)


def _own(path: str) -> FlowletsError:
    return FlowletsError(f"the path {path!r} reaches the project's own files", "keep data in a folder such as data/")


def require_confined(overlaid: Project, incoming: Sequence[Incoming]) -> None:
    """Refuses definitions that read or write outside the project. Call it before binding, which reads files."""
    for definition in incoming:
        if definition.kind == "source":
            require_reads_inside(overlaid, overlaid.catalog.source(definition.name).value, definition.origin)
        else:
            require_writes_inside(overlaid, overlaid.catalog.pipeline(definition.name).value.steps, definition.origin)


def validate(project: Project, overlaid: Project, job: Job, incoming: Sequence[Incoming]) -> None:
    with planning(overlaid, job, binding_only=True) as session:
        for definition in sorted(incoming, key=lambda definition: definition.kind != "source"):
            try:
                (_check_source if definition.kind == "source" else _check_pipeline)(session, definition.name)
            except NeedsData as skipped:
                job.notice(f"{definition.origin.file}: columns were not checked: {skipped.cause}")
        readers = _readers(project, overlaid, incoming)
        _refuse_new(_other_errors(session, readers), project, job, incoming, readers)


@contextmanager
def locating_origins(incoming: Sequence[Incoming]) -> Iterator[None]:
    """Makes an error name the file that was pushed, and not the one that it would have become."""
    try:
        yield
    except FlowletsError as error:
        if origin := next((definition.origin for definition in incoming if definition.file == error.place.file), None):
            keys = error.place.keys if origin.text else ()
            error.place = origin._replace(keys=keys, labels=error.place.labels)
        raise


def _check_source(session: Session, name: str) -> None:
    source = session.project.catalog.source(name)
    if source.value.path is None and not source.value.columns:
        raise FlowletsError("it has no steps, no path and no columns", "give it one of them", source.place)
    if source.value.path and Table(session.project.store_folder, name).snapshot().manifest.holds_ingested_rows:
        cause = f"the source {name!r} holds ingested rows, which a path would hide"
        raise FlowletsError(cause, "push it under another name", source.place.at("path"))
    session.source(name)


def _check_pipeline(session: Session, name: str) -> None:
    loaded = session.project.catalog.pipeline(name)
    with error_context(loaded.place):
        if loaded.value.publish:
            session.project.graph().pipeline_named(loaded.value.publish)
    errors = list(errors_of(session, loaded))
    if any(param.default is None for param in loaded.value.params):  # a template has other arms without them
        errors += [error for error in session.pipeline(loaded).errors() if not isinstance(error, MissingArgument)]
    for error in sorted(errors, key=lambda error: isinstance(error, NeedsData)):
        raise error
    outputs = bound(session, loaded).outputs()
    for output in outputs:
        with error_context(output.place):
            require_inside(session.project, output.path)
    if loaded.value.engine == "duckdb":
        destinations(session.project, outputs)


def _readers(project: Project, overlaid: Project, incoming: Sequence[Incoming]) -> list[str]:
    """Find the other pipelines that the push could touch, as the project is and as it would be."""
    pushed = [Node(definition.kind, definition.name) for definition in incoming]
    before, after = project.graph(), overlaid.graph()
    found = {*before.pipelines_downstream(*pushed), *after.pipelines_downstream(*pushed)}
    return sorted(name for name in found if "error" not in before.pipelines[name])


def _other_errors(session: Session, readers: list[str]) -> list[FlowletsError]:
    errors = list(check_targets(session.project, session.job))
    for name in readers:
        errors += errors_of(session, session.project.catalog.pipeline(name))
    return [error for error in errors if not isinstance(error, NeedsData)]


def _refuse_new(
    errors: list[FlowletsError], project: Project, job: Job, incoming: Sequence[Incoming], readers: list[str]
) -> None:
    if not errors:
        return
    with planning(project, job, binding_only=True) as session:
        old = {(error.place.file, error.cause) for error in _other_errors(session, readers)}
    pushed = {definition.file for definition in incoming}
    for error in errors:
        if error.place.file in pushed:
            raise error
        if (error.place.file, error.cause) not in old:
            raise FlowletsError(f"the push would break it: {error.cause}", error.fix, error.place)
