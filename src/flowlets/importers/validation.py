"""Checks a push: it binds, breaks nothing that worked, and reads and writes only the project's own data files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from flowlets.build.binding import bound, faults_of
from flowlets.build.outputs import destinations
from flowlets.build.session import Session, pipeline_named, planning
from flowlets.build.stored import check_targets
from flowlets.connectors.readers.scan import source_files, would_read
from flowlets.connectors.store.table import Table
from flowlets.importers.incoming import Incoming
from flowlets.model.errors import FlowletsError, MissingArgument, NeedsData, Place, blame
from flowlets.model.job import Job
from flowlets.model.pipeline import Step
from flowlets.model.source import Source
from flowlets.project.addresses import admin_file, hashes_file
from flowlets.project.catalog import file_of
from flowlets.project.project import Project


def require_reads_inside(project: Project, source: Source, place: Place) -> None:
    for key, pattern in (("path", source.path), ("sample", source.sample)):
        if pattern is not None:
            with blame(place.at(key)):
                require_inside(project, pattern)
                for file in source_files(files := Source(path=pattern), project.root):
                    require_inside(project, str(file.relative_to(project.root)), named=pattern)
                if any(would_read(files, project.root, file) for file in (admin_file(project), hashes_file(project))):
                    raise _own(pattern)


def require_writes_inside(project: Project, steps: Sequence[Step], place: Place) -> None:
    for index, step in enumerate(steps):
        if step.write:
            with blame(place.at("steps", index, "write")):
                require_inside(project, step.write.path)


def require_inside(project: Project, path: str, named: str | None = None) -> None:
    """Links are followed."""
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


def require_confined(imagined: Project, incoming: Sequence[Incoming]) -> None:
    """Comes before anything is bound, since binding reads files."""
    for each in incoming:
        if each.kind == "source":
            require_reads_inside(imagined, imagined.catalog.source(each.name).value, each.origin)
        else:
            require_writes_inside(imagined, imagined.catalog.pipeline(each.name).value.steps, each.origin)


def validate(project: Project, imagined: Project, job: Job, incoming: Sequence[Incoming]) -> None:
    with planning(imagined, job, binding_only=True) as session:
        for each in sorted(incoming, key=lambda each: each.kind != "source"):
            try:
                (_check_source if each.kind == "source" else _check_pipeline)(session, each.name)
            except NeedsData as skipped:
                job.notice(f"{each.origin.file}: columns were not checked: {skipped.cause}")
        readers = _readers(project, imagined, incoming)
        _refuse_new(_other_faults(session, readers), project, job, incoming, readers)


@contextmanager
def blaming_origins(incoming: Sequence[Incoming]) -> Iterator[None]:
    """An error names the file that was pushed, and not the one that it would have become."""
    try:
        yield
    except FlowletsError as fault:
        if origin := next((each.origin for each in incoming if each.file == fault.place.file), None):
            keys = fault.place.keys if origin.text else ()
            fault.place = origin._replace(keys=keys, labels=fault.place.labels)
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
    with blame(loaded.place):
        if loaded.value.publish:
            pipeline_named(session.project, loaded.value.publish)
    faults = list(faults_of(session, loaded))
    if any(param.default is None for param in loaded.value.params):  # a template has other arms without them
        faults += [fault for fault in session.pipeline(loaded).faults() if not isinstance(fault, MissingArgument)]
    for fault in sorted(faults, key=lambda fault: isinstance(fault, NeedsData)):
        raise fault
    outputs = bound(session, loaded).outputs()
    for output in outputs:
        with blame(output.place):
            require_inside(session.project, output.path)
    if loaded.value.engine == "duckdb":
        destinations(session.project, outputs)


def _readers(project: Project, imagined: Project, incoming: Sequence[Incoming]) -> list[str]:
    """The other pipelines that the push could touch: those that hold one of its names, and so on downstream."""
    before, after = project.index.of_kind("pipeline"), imagined.index.of_kind("pipeline")

    def names_of(pipeline: str) -> set[str]:
        given = (summaries.get(pipeline, {}).get(key) for summaries in (before, after) for key in ("publish", "to"))
        return {name.lower() for name in (pipeline, *given) if name}

    pushed = {each.file for each in incoming}
    others = {
        name: project.catalog.open(file).text.lower()
        for name, summary in before.items()
        if (file := file_of("pipeline", name)) not in pushed and "error" not in summary
    }
    changed, found = {name for each in incoming for name in names_of(each.name)}, list[str]()
    while changed:
        # A fragment, or a name that holds a param, can read anything.
        mention = re.compile("|".join([*map(re.escape, changed), "fragment", r"\$\{"]))
        reached = [name for name, text in others.items() if mention.search(text)]
        others = {name: others[name] for name in others.keys() - reached}
        changed, found = {name for pipeline in reached for name in names_of(pipeline)}, found + reached
    return sorted(found)


def _other_faults(session: Session, readers: list[str]) -> list[FlowletsError]:
    faults = list(check_targets(session.project, session.job))
    for name in readers:
        faults += faults_of(session, session.project.catalog.pipeline(name))
    return [fault for fault in faults if not isinstance(fault, NeedsData)]


def _refuse_new(
    faults: list[FlowletsError], project: Project, job: Job, incoming: Sequence[Incoming], readers: list[str]
) -> None:
    if not faults:
        return
    with planning(project, job, binding_only=True) as session:
        old = {(fault.place.file, fault.cause) for fault in _other_faults(session, readers)}
    pushed = {each.file for each in incoming}
    for fault in faults:
        if fault.place.file in pushed:
            raise fault
        if (fault.place.file, fault.cause) not in old:
            raise FlowletsError(f"the push would break it: {fault.cause}", fault.fix, fault.place)
