"""Validates every file and binds every column. It needs no data and no write access, and lists what it skipped."""

from __future__ import annotations

import gc
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from flowlets.build.binding import bound, check_targets, errors_of
from flowlets.build.outputs import destinations
from flowlets.build.planning import planning
from flowlets.build.session import Session, digest_clash
from flowlets.disk import stamp_if_any
from flowlets.model.errors import FlowletsError, Location, NeedsData, UnknownColumn, error_context, nearest
from flowlets.model.job import Job
from flowlets.model.pipeline import Step
from flowlets.project.documents import parse_toml
from flowlets.project.findings import Findings
from flowlets.project.index import Summary
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.project.version_store import VersionStore, version_stores
from flowlets.project.versions import load_version

_WHILE_ONE_STARTS = 100  # pipelines that can be bound in the time that another process takes to start


def check_pipelines(session: Session, kept: Sequence[VersionStore]) -> Iterator[FlowletsError]:
    passed = Findings(session.project, "checked", _surroundings(session, kept))
    sound = _sound_on_all_cores(session, passed.unknown)
    for name in passed.unknown:
        errors = [] if name in sound else _errors(session, name)
        yield from errors
        if not errors:
            passed.known[name] = True
    passed.save()


def _errors(session: Session, name: str) -> list[FlowletsError]:
    session.job.raise_if_cancelled()
    try:
        loaded = session.project.catalog.pipeline(name)
    except FlowletsError as error:
        return [error, *_malformed_steps(session.project, name)]
    try:
        errors = list(errors_of(session, loaded))
        if not errors and loaded.value.engine == "spark":
            from flowlets.build.spark import spark_errors

            errors = list(spark_errors(session, bound(session, loaded)))
        elif not errors and any(step.write or step.fragment for step in loaded.value.steps):
            destinations(session.project, bound(session, loaded).outputs())
    except FlowletsError as error:
        errors = [error]
    return [
        _explained(error, session.project.catalog.file_of("pipeline", name), has_all_data=not session.without_data)
        for error in errors
    ]


def _malformed_steps(project: Project, name: str) -> Iterator[FlowletsError]:
    """Loading a pipeline stops at its first error, so each step is read again alone."""
    with suppress(FlowletsError):
        place = project.catalog.open(project.catalog.file_of("pipeline", name))
        steps = parse_toml(place).get("steps")
        for index, step in enumerate(steps if isinstance(steps, list) else ()):
            try:
                Step.parse(step, place.at("steps", index))
            except FlowletsError as error:
                yield error


def _explained(error: FlowletsError, file: str, *, has_all_data: bool) -> FlowletsError:
    if isinstance(error, NeedsData) and error.place.file != file:
        return NeedsData(f"its columns were not bound, since {error.place.file} has no data here", place=Location(file))
    if isinstance(error, UnknownColumn) and not has_all_data and not nearest(error.name, error.known):
        error.fix = "; ".join(filter(None, [error.fix, "where there is no data, a source has only its [columns]"]))
    return error


def _sound_on_all_cores(session: Session, names: Sequence[str]) -> set[str]:
    """Find the pipelines with no error. The caller binds the others again, so no error crosses between processes."""
    shares = min(os.cpu_count() or 1, len(names) // (2 * _WHILE_ONE_STARTS), 8)
    if shares < 2 or session.project.catalog.overlay:
        return set()
    command = [sys.executable, "-P", "-m", __name__, str(session.project.root)]
    meanwhile, rest = names[:_WHILE_ONE_STARTS], names[_WHILE_ONE_STARTS:]
    with ExitStack() as stack:
        others = []
        for share in range(1, shares):
            other = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(other)
            stack.callback(other.kill)
            assert other.stdin
            with suppress(BrokenPipeError), other.stdin:
                json.dump(rest[share::shares], other.stdin)
            others.append(other)
        sound = {name for name in [*meanwhile, *rest[::shares]] if not _errors(session, name)}
        return sound.union(*(other.stdout.read().split() for other in others if other.stdout))


def _surroundings(session: Session, kept: Sequence[VersionStore]) -> object:
    """Gather all that binding a pipeline depends on, beside its own file."""
    project = session.project
    files = [SETTINGS_FILE, *(project.catalog.file_of("source", name) for name in project.catalog.names("source"))]
    files += [
        version_store.file(number)
        for version_store in kept
        if version_store.kind == "fragment"
        for number in version_store.numbers()
    ]
    summaries = project.index.of_kind("pipeline")
    files += [
        project.catalog.file_of("pipeline", name)
        for name, summary in summaries.items()
        if summary.get("mode") != "draft"
    ]
    stamps = [(file, stamp_if_any(project.root / file)) for file in files]
    return stamps, sorted(rows.key for rows in session.sources.values())


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), planning(Project(Path(sys.argv[1])), Job(), binding_only=True) as own:
        gc.set_threshold(100_000)
        print(*(name for name in json.load(sys.stdin) if not _errors(own, name)))


@dataclass
class Report:
    files: int = 0
    faults: list[FlowletsError] = field(default_factory=list)
    skipped: list[FlowletsError] = field(default_factory=list)
    outdated: list[FlowletsError] = field(default_factory=list)

    def add(self, error: FlowletsError) -> None:
        found = self.skipped if isinstance(error, NeedsData) else self.faults
        if str(error) not in map(str, found[-200:]):
            found.append(error)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except FlowletsError as error:
            self.add(error)


def check(project: Project, job: Job) -> Report:
    report = Report()
    _ = project.settings  # nothing can be checked without them
    kept = version_stores(project.catalog)
    for version_store in kept:
        _check_versions(project, version_store, report)
    _check_names(project, kept, report)
    _check_uses(project, {version_store.id: version_store for version_store in kept}, report)
    with planning(project, job, binding_only=True) as session:
        for name in project.catalog.names("source"):
            report.files += 1
            with report.collecting():
                session.source(name)
        report.files += len(project.catalog.names("pipeline"))
        for error in check_pipelines(session, kept):
            report.add(error)
    has_stored = any(summary.get("path", "") is None for summary in project.index.of_kind("source").values())
    if has_stored or any(summary.get("to") for summary in project.index.of_kind("pipeline").values()):
        for error in check_targets(project, job):
            report.add(error)
    return report


def _check_versions(project: Project, version_store: VersionStore, report: Report) -> None:
    numbers = version_store.numbers()
    report.files += len(numbers)
    with report.collecting():
        for tag, number in version_store.meta().tags.items():
            if number not in numbers:
                raise FlowletsError(
                    f"the tag {tag!r} is on v{number}, which is not there", place=Location(version_store.meta_file)
                )
    for number, summary in zip(
        numbers, project.index.summaries([version_store.file(number) for number in numbers]), strict=True
    ):
        if not summary.get("intact"):
            with report.collecting():
                load_version(version_store, number).require_intact()


def _check_names(project: Project, kept: list[VersionStore], report: Report) -> None:
    def distinct(what: str, named: Iterable[tuple[str, str]]) -> None:
        first: dict[str, str] = {}
        for name, file in named:
            if (other := first.setdefault(name.lower(), file)) != file:
                report.add(FlowletsError(f"the {what} {name!r} is also that of {other}", "rename one", Location(file)))

    pipelines = project.index.of_kind("pipeline")
    endpoints = [
        (summary.get("publish"), project.catalog.file_of("pipeline", name)) for name, summary in pipelines.items()
    ]
    distinct("id", ((version_store.id, version_store.folder) for version_store in kept))
    distinct("endpoint", ((endpoint, file) for endpoint, file in endpoints if endpoint))


def _check_uses(project: Project, kept: dict[str, VersionStore], report: Report) -> None:
    """A flowlet's ops are copies, so a deleted one is no fault. A fragment's errors show when it is bound."""
    digests = {id: _digests(project, version_store) for id, version_store in kept.items()}
    for name, summary in project.index.of_kind("pipeline").items():
        for use in (use for use in summary.get("uses", ()) if use["id"] in kept):
            version_store, versions, number = kept[use["id"]], digests[use["id"]], use["version"]
            if version_store.kind == "flowlet" and versions.get(number) not in (None, use["digest"]):
                with report.collecting(), error_context(_step_place(project, name, use)):
                    raise digest_clash(version_store, number, "flowlet")
            elif number < max(versions) and not use["edited"]:
                cause = f"outdated: it is on {version_store.id} v{number}, and the newest is v{max(versions)}"
                fix = f"see what would change: flowlets upgrade {version_store.id}"
                report.outdated.append(FlowletsError(cause, fix, _step_place(project, name, use)))


def _digests(project: Project, version_store: VersionStore) -> dict[int, str | None]:
    numbers = version_store.numbers()
    summaries = project.index.summaries([version_store.file(number) for number in numbers])
    return {number: summary.get("digest") for number, summary in zip(numbers, summaries, strict=True)}


def _step_place(project: Project, pipeline: str, use: Summary) -> Location:
    loaded = project.catalog.pipeline(pipeline)
    return loaded.place.at("steps", loaded.value.index_of(use["step"]) or 0, label=f"step {use['step']!r}")
