"""Validates every file and binds every column. It needs no data and no write access, and lists what it had to skip."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import flowlets
from flowlets.disk import stamp, write_file
from flowlets.library.catalog import FileKind, file_of
from flowlets.library.shelf import Shelf, shelves
from flowlets.library.versions import load_version
from flowlets.model.errors import FlowletsError, NeedsData, Place, UnknownColumn
from flowlets.ops.relation import content_key
from flowlets.runtime.job import Job
from flowlets.workspace.adopt.hints import hints
from flowlets.workspace.binding import bound, faults_of
from flowlets.workspace.outputs import destinations
from flowlets.workspace.planning import Session, digest_clash, planning
from flowlets.workspace.project import SETTINGS_FILE, Project


@dataclass
class Report:
    files: int = 0
    faults: list[FlowletsError] = field(default_factory=list)
    skipped: list[FlowletsError] = field(default_factory=list)
    outdated: list[FlowletsError] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)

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
        _check_pipelines(session, kept, report)
    has_stored = any(summary.get("path", "") is None for summary in project.index.of_kind("source").values())
    if has_stored or any(summary.get("to") for summary in project.index.of_kind("pipeline").values()):
        from flowlets.workspace.stored import check_targets

        for fault in check_targets(project, job):
            report.add(fault)
    report.hints = hints(project)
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
    pipelines = project.index.of_kind("pipeline")
    kinds: tuple[FileKind, ...] = ("source", "pipeline")
    groups = {kind: [(name, file_of(kind, name)) for name in project.catalog.names(kind)] for kind in kinds}
    named = {
        **{f"{kind} name": files for kind, files in groups.items()},
        "id": [(shelf.id, shelf.folder) for shelf in kept],
        "endpoint": [
            (summary["publish"], file_of("pipeline", name))
            for name, summary in pipelines.items()
            if summary.get("publish")
        ],
    }
    for what, names in named.items():
        first: dict[str, str] = {}
        for name, file in names:
            if first.setdefault(name.lower(), file) != file:
                report.add(
                    FlowletsError(
                        f"the {what} {name!r} is also that of {first[name.lower()]}", "rename one", Place(file)
                    )
                )


def _check_uses(project: Project, kept: dict[str, Shelf], report: Report) -> None:
    """A flowlet's ops are copies, so a deleted one is no fault. A fragment's faults show when it is bound."""
    digests = {
        id: dict(
            zip(
                numbers,
                (each.get("digest") for each in project.index.summaries([shelf.file(number) for number in numbers])),
                strict=True,
            )
        )
        for id, shelf in kept.items()
        if (numbers := shelf.numbers())
    }
    for name, summary in project.index.of_kind("pipeline").items():
        for use in summary.get("uses", ()):
            shelf, versions = kept.get(use["id"]), digests.get(use["id"], {})
            clashes = shelf and shelf.kind == "flowlet" and versions.get(use["version"]) not in (None, use["digest"])
            if not shelf or not (clashes or (use["version"] < max(versions) and not use["edited"])):
                continue
            loaded = project.catalog.pipeline(name)
            place = loaded.place.at("steps", loaded.value.index_of(use["step"]) or 0, label=f"step {use['step']!r}")
            if clashes:
                clash = digest_clash(shelf, use["version"], "flowlet")
                report.add(FlowletsError(clash.cause, clash.fix, place.around(clash.place)))
            else:
                cause = f"outdated: it is on {shelf.id} v{use['version']}, and the newest is v{max(versions)}"
                report.outdated.append(
                    FlowletsError(cause, f"see what would change: flowlets upgrade {shelf.id}", place)
                )


def _check_pipelines(session: Session, kept: list[Shelf], report: Report) -> None:
    """A pipeline that passed is not bound again until it changes, or anything that it could read."""
    project = session.project
    summaries = project.index.of_kind("pipeline")
    stamps = {name: _stamp(project.root / file_of("pipeline", name)) for name in summaries}
    everything = content_key(
        _surroundings(session, kept),
        [(name, stamps[name]) for name in summaries if summaries[name].get("mode") != "draft"],
    )
    memory = project.cache_folder / "checked.json"
    passed: dict[str, str] = {}
    with suppress(OSError, ValueError):
        passed = json.loads(memory.read_bytes()).get(everything, {})
    for name in summaries:
        report.files += 1
        if passed.get(name) != stamps[name] and _check_pipeline(session, name, report):
            passed[name] = stamps[name]
    with suppress(FlowletsError):
        write_file(memory, json.dumps({everything: passed}))


def _check_pipeline(session: Session, name: str, report: Report) -> bool:
    session.job.raise_if_cancelled()
    try:
        loaded = session.project.catalog.pipeline(name)
        faults = list(faults_of(session, loaded))
        if not faults and loaded.value.engine == "spark":
            from flowlets.workspace.spark.checking import spark_faults

            faults = list(spark_faults(session, bound(session, loaded)))
        elif not faults and any(step.write or step.fragment for step in loaded.value.steps):
            destinations(session.project, bound(session, loaded).outputs())
    except FlowletsError as fault:
        faults = [fault]
    for each in faults:
        if isinstance(each, NeedsData) and each.place.file != file_of("pipeline", name):
            each = NeedsData(
                f"its columns were not bound, since {each.place.file} has no data here",
                place=Place(file_of("pipeline", name)),
            )
        elif isinstance(each, UnknownColumn) and session.without_data and not (each.fix or "").startswith("did you"):
            each.fix = f"{each.fix}; where there is no data, a source has only its [columns]"
        report.add(each)
    return not faults


def _surroundings(session: Session, kept: list[Shelf]) -> object:
    """All that binding a pipeline depends on, other pipelines aside."""
    project = session.project
    code = sorted(
        str(path)
        for folder in ("ops", "compiler", "workspace")
        for path in (Path(flowlets.__file__).parent / folder).rglob("*.py")
    )
    files = [SETTINGS_FILE, *(file_of("source", name) for name in project.catalog.names("source"))]
    files += [shelf.file(number) for shelf in kept if shelf.kind == "fragment" for number in shelf.numbers()]
    return [(file, _stamp(project.root / file)) for file in (*code, *files)], sorted(
        rows.key for rows in session.sources.values()
    )


def _stamp(path: Path) -> str:
    try:
        return stamp(path)
    except OSError:
        return ""
