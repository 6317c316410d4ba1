"""Validates every file and binds every column. It needs no data and no write access, and lists what it skipped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from flowlets.library.catalog import file_of
from flowlets.library.index import Summary
from flowlets.library.shelf import Shelf, shelves
from flowlets.library.versions import load_version
from flowlets.model.errors import FlowletsError, NeedsData, Place, blame
from flowlets.runtime.job import Job
from flowlets.workspace.adopt.hints import hints
from flowlets.workspace.check_pipelines import check_pipelines
from flowlets.workspace.planning import digest_clash, planning
from flowlets.workspace.project import Project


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
        report.files += len(project.catalog.names("pipeline"))
        for fault in check_pipelines(session, kept):
            report.add(fault)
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
