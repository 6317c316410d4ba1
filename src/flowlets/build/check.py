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

from flowlets.build.binding import bound, faults_of
from flowlets.build.outputs import destinations
from flowlets.build.session import Session, digest_clash, planning
from flowlets.disk import stamp_if_any
from flowlets.model.errors import FlowletsError, NeedsData, Place, UnknownColumn, blame
from flowlets.model.job import Job
from flowlets.model.pipeline import Step
from flowlets.project.catalog import file_of
from flowlets.project.documents import parse_toml
from flowlets.project.findings import Findings
from flowlets.project.index import Summary
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.project.version_store import Shelf, shelves
from flowlets.project.versions import load_version

_CODE = Path(__file__).parent.parent
_WHILE_ONE_STARTS = 100  # pipelines that can be bound in the time that another process takes to start


def check_pipelines(session: Session, kept: Sequence[Shelf]) -> Iterator[FlowletsError]:
    passed = Findings(session.project, "checked", _surroundings(session, kept))
    sound = _sound_on_all_cores(session, passed.unknown)
    for name in passed.unknown:
        faults = [] if name in sound else _faults(session, name)
        yield from faults
        if not faults:
            passed.known[name] = True
    passed.save()


def _faults(session: Session, name: str) -> list[FlowletsError]:
    session.job.raise_if_cancelled()
    try:
        loaded = session.project.catalog.pipeline(name)
    except FlowletsError as fault:
        return [fault, *_malformed_steps(session.project, name)]
    try:
        faults = list(faults_of(session, loaded))
        if not faults and loaded.value.engine == "spark":
            from flowlets.build.spark import spark_faults

            faults = list(spark_faults(session, bound(session, loaded)))
        elif not faults and any(step.write or step.fragment for step in loaded.value.steps):
            destinations(session.project, bound(session, loaded).outputs())
    except FlowletsError as fault:
        faults = [fault]
    return [_explained(fault, file_of("pipeline", name), has_all_data=not session.without_data) for fault in faults]


def _malformed_steps(project: Project, name: str) -> Iterator[FlowletsError]:
    """Loading a pipeline stops at its first fault, so each step is read again alone."""
    with suppress(FlowletsError):
        place = project.catalog.open(file_of("pipeline", name))
        steps = parse_toml(place).get("steps")
        for index, step in enumerate(steps if isinstance(steps, list) else ()):
            try:
                Step.parse(step, place.at("steps", index))
            except FlowletsError as fault:
                yield fault


def _explained(fault: FlowletsError, file: str, *, has_all_data: bool) -> FlowletsError:
    if isinstance(fault, NeedsData) and fault.place.file != file:
        return NeedsData(f"its columns were not bound, since {fault.place.file} has no data here", place=Place(file))
    if isinstance(fault, UnknownColumn) and not has_all_data and not (fault.fix or "").startswith("did you"):
        fault.fix = "; ".join(filter(None, [fault.fix, "where there is no data, a source has only its [columns]"]))
    return fault


def _sound_on_all_cores(session: Session, names: Sequence[str]) -> set[str]:
    """Those that have no fault. The caller binds the others again, so no fault has to cross between processes."""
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
        sound = {name for name in [*meanwhile, *rest[::shares]] if not _faults(session, name)}
        return sound.union(*(other.stdout.read().split() for other in others if other.stdout))


def _surroundings(session: Session, kept: Sequence[Shelf]) -> object:
    """All that binding a pipeline depends on, beside its own file."""
    project = session.project
    code = [path for folder in ("model", "ir", "ops", "plan", "build") for path in (_CODE / folder).rglob("*.py")]
    files = [SETTINGS_FILE, *(file_of("source", name) for name in project.catalog.names("source"))]
    files += [shelf.file(number) for shelf in kept if shelf.kind == "fragment" for number in shelf.numbers()]
    summaries = project.index.of_kind("pipeline")
    files += [file_of("pipeline", name) for name, summary in summaries.items() if summary.get("mode") != "draft"]
    stamps = [(file, stamp_if_any(project.root / file)) for file in (*sorted(map(str, code)), *files)]
    return stamps, sorted(rows.key for rows in session.sources.values())


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), planning(Project(Path(sys.argv[1])), Job(), binding_only=True) as own:
        gc.set_threshold(100_000)
        print(*(name for name in json.load(sys.stdin) if not _faults(own, name)))


@dataclass
class Report:
    files: int = 0
    faults: list[FlowletsError] = field(default_factory=list)
    skipped: list[FlowletsError] = field(default_factory=list)
    outdated: list[FlowletsError] = field(default_factory=list)

    def add(self, fault: FlowletsError) -> None:
        found = self.skipped if isinstance(fault, NeedsData) else self.faults
        if str(fault) not in map(str, found[-200:]):
            found.append(fault)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except FlowletsError as fault:
            self.add(fault)


def check(project: Project, job: Job) -> Report:
    report = Report()
    _ = project.settings  # nothing can be checked without them
    kept = shelves(project.catalog)
    for shelf in kept:
        _check_shelf(project, shelf, report)
    _check_names(project, kept, report)
    _check_uses(project, {shelf.id: shelf for shelf in kept}, report)
    with planning(project, job, binding_only=True) as session:
        for name in project.catalog.names("source"):
            report.files += 1
            with report.collecting():
                session.source(name)
        report.files += len(project.catalog.names("pipeline"))
        for fault in check_pipelines(session, kept):
            report.add(fault)
    has_stored = any(summary.get("path", "") is None for summary in project.index.of_kind("source").values())
    if has_stored or any(summary.get("to") for summary in project.index.of_kind("pipeline").values()):
        from flowlets.build.stored import check_targets

        for fault in check_targets(project, job):
            report.add(fault)
    return report


def _check_shelf(project: Project, shelf: Shelf, report: Report) -> None:
    numbers = shelf.numbers()
    report.files += len(numbers)
    with report.collecting():
        for tag, number in shelf.meta().tags.items():
            if number not in numbers:
                raise FlowletsError(
                    f"the tag {tag!r} is on v{number}, which is not there", place=Place(shelf.meta_file)
                )
    for number, summary in zip(numbers, project.index.summaries([shelf.file(each) for each in numbers]), strict=True):
        if not summary.get("intact"):
            with report.collecting():
                load_version(shelf, number).require_intact()


def _check_names(project: Project, kept: list[Shelf], report: Report) -> None:
    def distinct(what: str, named: Iterable[tuple[str, str]]) -> None:
        first: dict[str, str] = {}
        for name, file in named:
            if (other := first.setdefault(name.lower(), file)) != file:
                report.add(FlowletsError(f"the {what} {name!r} is also that of {other}", "rename one", Place(file)))

    pipelines = project.index.of_kind("pipeline")
    endpoints = [(summary.get("publish"), file_of("pipeline", name)) for name, summary in pipelines.items()]
    distinct("name", ((name, file_of("source", name)) for name in project.catalog.names("source")))
    distinct("name", ((name, file_of("pipeline", name)) for name in pipelines))
    distinct("id", ((shelf.id, shelf.folder) for shelf in kept))
    distinct("endpoint", ((endpoint, file) for endpoint, file in endpoints if endpoint))


def _check_uses(project: Project, kept: dict[str, Shelf], report: Report) -> None:
    """A flowlet's ops are copies, so a deleted one is no fault. A fragment's faults show when it is bound."""
    digests = {id: _digests(project, shelf) for id, shelf in kept.items()}
    for name, summary in project.index.of_kind("pipeline").items():
        for use in (use for use in summary.get("uses", ()) if use["id"] in kept):
            shelf, versions, number = kept[use["id"]], digests[use["id"]], use["version"]
            if shelf.kind == "flowlet" and versions.get(number) not in (None, use["digest"]):
                with report.collecting(), blame(_step_place(project, name, use)):
                    raise digest_clash(shelf, number, "flowlet")
            elif number < max(versions) and not use["edited"]:
                cause = f"outdated: it is on {shelf.id} v{number}, and the newest is v{max(versions)}"
                fix = f"see what would change: flowlets upgrade {shelf.id}"
                report.outdated.append(FlowletsError(cause, fix, _step_place(project, name, use)))


def _digests(project: Project, shelf: Shelf) -> dict[int, str | None]:
    numbers = shelf.numbers()
    summaries = project.index.summaries([shelf.file(number) for number in numbers])
    return {number: summary.get("digest") for number, summary in zip(numbers, summaries, strict=True)}


def _step_place(project: Project, pipeline: str, use: Summary) -> Place:
    loaded = project.catalog.pipeline(pipeline)
    return loaded.place.at("steps", loaded.value.index_of(use["step"]) or 0, label=f"step {use['step']!r}")
