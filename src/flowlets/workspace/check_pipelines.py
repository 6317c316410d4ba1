"""Binds every pipeline for `check`. One that passed is not bound again until it, or anything it could read, changes."""

from __future__ import annotations

import gc
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from flowlets.disk import stamp_if_any
from flowlets.library.catalog import file_of
from flowlets.library.documents import parse_toml
from flowlets.library.shelf import Shelf
from flowlets.model.errors import FlowletsError, NeedsData, Place, UnknownColumn
from flowlets.model.pipeline import Step
from flowlets.runtime.job import Job
from flowlets.workspace.binding import bound, faults_of
from flowlets.workspace.findings import Findings
from flowlets.workspace.outputs import destinations
from flowlets.workspace.planning import Session, planning
from flowlets.workspace.project import SETTINGS_FILE, Project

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
            from flowlets.workspace.spark.checking import spark_faults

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
    code = [path for folder in ("model", "ops", "compiler", "workspace") for path in (_CODE / folder).rglob("*.py")]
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
