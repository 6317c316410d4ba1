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

from flowlets.build.binding import all_errors, freshness_column, target_cycles
from flowlets.build.build_state import Fingerprints
from flowlets.build.planning import Targets
from flowlets.build.session import Session
from flowlets.build.stored import lossy_columns, renamed_sources
from flowlets.disk import write_file
from flowlets.ir.relation import content_key
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location, NeedsData, UnknownColumn, error_context, nearest
from flowlets.model.job import Job
from flowlets.model.pipeline import Step
from flowlets.project.documents import parse_toml
from flowlets.project.fragments import digest_clash
from flowlets.project.graph import Graph, Node
from flowlets.project.index import Summary
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore, version_stores
from flowlets.project.versions import load_version

_ONLY_DECLARED = "the source has no data here, so only the columns under its [columns] are known"
_WHILE_ONE_STARTS = 100  # pipelines that can be bound in the time that another process takes to start


class _Checker:
    """Checks nodes in one session, in which a published pipeline is planned once for all its readers."""

    def __init__(self, targets: Targets, session: Session) -> None:
        self._targets, self._session = targets, session
        self._depths: dict[Node, int] = {}  # how many pipelines that each read the next end in it
        for node in targets.graph.select(()):
            above = (self._depths.get(read, 0) for read in targets.graph.inputs(node))
            self._depths[node] = 1 + max(above, default=0) if node.kind == "pipeline" else 0
        session.planner.keeps_plans = True

    def errors(self, node: Node) -> list[FlowletsError]:
        session = self._session
        session.job.raise_if_cancelled()
        if node.kind == "source":
            try:
                rows, source = session.source(node.name), session.project.catalog.source(node.name)
                if source.value.fresh:
                    with error_context(source.place.at("fresh")):
                        freshness_column(rows, source.value.fresh)
            except FlowletsError as error:
                return [error]
            return list(lossy_columns(session.project, session.job, [node.name]))
        if self._depths[node] <= limits.PUBLISHED_DEPTH:
            return self._pipeline_errors(session, node.name)
        with self._targets.session(binding_only=True) as alone:  # a run plans all of the chain, and may refuse it
            return self._pipeline_errors(alone, node.name)

    def _pipeline_errors(self, session: Session, name: str) -> list[FlowletsError]:
        try:
            loaded = session.project.catalog.pipeline(name)
        except FlowletsError as error:
            return [error, *_malformed_steps(session.project, name)]
        errors: list[FlowletsError] = []
        try:
            errors += all_errors(session, loaded)
            if loaded.value.to and all(isinstance(error, NeedsData) for error in errors):
                with suppress(NeedsData):  # binding the pipeline has said what it had to skip
                    self._targets.bind(name)
        except FlowletsError as error:
            errors.append(error)
        return [_explained(error, str(loaded.place.file), has_all_data=not session.without_data) for error in errors]


@contextmanager
def _checking(project: Project, job: Job, graph: Graph) -> Iterator[_Checker]:
    targets = Targets(project, job, graph)
    with targets.session(binding_only=True) as session:
        yield _Checker(targets, session)


def _node_errors(project: Project, job: Job, graph: Graph) -> Iterator[FlowletsError]:
    """Check the nodes that have not passed since they, or anything upstream of them, last changed."""
    file, keys = project.cache_folder / "checked.json", _keys(project, graph)
    passed: set[str | None] = set()
    with suppress(OSError, ValueError):
        passed = set(json.loads(file.read_bytes())).intersection(keys.values())
    waiting = [node for node, key in keys.items() if key not in passed]
    if passed and not waiting:  # else even an empty project starts the engine, which checks its settings
        return
    with _checking(project, job, graph) as checker:
        sound = _sound_on_all_cores(project, checker, [node for node in waiting if node.kind == "pipeline"])
        for node in waiting:
            errors = [] if node in sound else checker.errors(node)
            yield from errors
            if not errors:
                passed.add(keys[node])
    with suppress(FlowletsError):  # on a full disk, they are only checked again
        write_file(file, json.dumps(list(passed - {None})))


def _keys(project: Project, graph: Graph) -> dict[Node, str | None]:
    """Key each node that has a file by all that its check depends on, in dependency order."""
    fingerprints, keys = Fingerprints(project, graph), dict[Node, str | None]()
    paths = content_key([summary.get("path") for summary in graph.sources.values()])  # no step may write to one
    for node in graph.select(()):
        summary = (graph.sources if node.kind == "source" else graph.pipelines).get(node.name, {})
        key = fingerprints.take(node) if "error" not in summary else None
        if key and node.kind == "pipeline":
            try:
                target = [fingerprints.target_stamp(node), graph.writer_of(graph.targets.get(node.name, ""))]
                key = content_key(key, target, paths if summary["writes"] or summary["fragments"] else None)
            except FlowletsError:
                key = None
        if summary:
            keys[node] = key
    return keys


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
        return NeedsData(
            f"its columns were not checked, since {error.place.file} has no data here", place=Location(file)
        )
    if isinstance(error, UnknownColumn) and not has_all_data and not nearest(error.name, error.known):
        error.fix = "; ".join(dict.fromkeys(filter(None, [*(error.fix or "").split("; "), _ONLY_DECLARED])))
    return error


def _sound_on_all_cores(project: Project, checker: _Checker, nodes: Sequence[Node]) -> set[Node]:
    """Find the pipelines with no error. The caller binds the others again, so no error crosses between processes."""
    shares = min(os.cpu_count() or 1, len(nodes) // (2 * _WHILE_ONE_STARTS), 8)
    if shares < 2 or project.catalog.overlay:
        return set()
    command = [sys.executable, "-P", "-m", __name__, str(project.root), project.env or ""]
    size = (len(nodes) - _WHILE_ONE_STARTS) // shares  # neighbours in the order stay together, and share their plans
    with ExitStack() as stack:
        others = []
        for share in range(shares - 1):
            other = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(other)
            stack.callback(other.kill)
            assert other.stdin
            with suppress(BrokenPipeError), other.stdin:
                json.dump([node.name for node in nodes[share * size : (share + 1) * size]], other.stdin)
            others.append(other)
        sound = {node for node in nodes[(shares - 1) * size :] if not checker.errors(node)}
        names = (name for other in others if other.stdout for name in other.stdout.read().split())
        return sound | {Node("pipeline", name) for name in names}


def _print_sound(project: Project) -> None:
    """Do the share of one more process."""
    gc.set_threshold(100_000)
    with suppress(KeyboardInterrupt), _checking(project, Job(), project.graph()) as checker:
        print(*(name for name in json.load(sys.stdin) if not checker.errors(Node("pipeline", name))))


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
    graph = project.graph()
    report.files += len(graph.sources) + len(graph.pipelines)
    for error in (*_node_errors(project, job, graph), *target_cycles(graph), *renamed_sources(project, graph)):
        report.add(error)
    return report


def _check_versions(project: Project, version_store: VersionStore, report: Report) -> None:
    numbers = version_store.numbers()
    report.files += len(numbers)
    with report.collecting():
        for tag, number in version_store.meta().tags.items():
            if number not in numbers:
                raise FlowletsError(
                    f"the tag {tag!r} is on v{number}, which does not exist", place=Location(version_store.meta_file)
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
                report.add(
                    FlowletsError(f"the {what} {name!r} is already used by {other}", "rename one", Location(file))
                )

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


if __name__ == "__main__":
    _print_sound(Project(Path(sys.argv[1]), sys.argv[2]))
