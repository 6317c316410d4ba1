"""Keeps the run history: what each command worked on, and how that went.

Each run is one file of JSON lines in the store, which only its own process writes, and holds locked while it lives. So
writers never wait for each other, a kill loses at most half a line, and a run whose lock is free is over.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from flowlets.model.errors import FlowletsError
from flowlets.model.events import Event, NodeFinished, NodeStarted
from flowlets.model.job import Job
from flowlets.model.secrets import redact
from flowlets.project.project import Project

# For each command, so that a stream of ingests does not push last night's build out.
MOST_RUNS = 500
MOST_BYTES = 20_000_000

_FILE = re.compile(r"([0-9]+)-(\w+)\.jsonl")
_LONGEST_TEXT = 2_000
_MOST_NOTICES = 20
_PRUNE_EVERY = 20  # runs


class RunRecord(NamedTuple):
    """One pipeline or source in one run."""

    run: int
    name: str
    command: str  # `read` where a reader brought a target up to date
    started_at: datetime
    seconds: float | None
    state: str  # built, unchanged, failed, skipped, running or interrupted
    rows: int | None = None
    rejected: int = 0
    warnings: int = 0
    detail: str = ""
    notices: tuple[str, ...] = ()


def runs(project: Project, name: str | None = None, *, limit: int | None = None) -> list[RunRecord]:
    """List the history, newest first: all of it, or that of one pipeline, source or target."""
    folder = project.store_folder / "runs"
    records = (record for run in _runs_in(folder) for record in _read(folder, *run))
    if name is None:
        return list(islice(records, limit))
    try:
        names, unknown = {node.name.lower() for node in project.graph().named(name)}, None
    except FlowletsError as error:  # it may have been deleted since it ran
        names, unknown = {name.lower()}, error
    found = list(islice((record for record in records if record.name.lower() in names), limit))
    if unknown and not found:
        raise unknown
    return found


@contextmanager
def recording(project: Project, job: Job, command: str) -> Iterator[None]:
    """Put the nodes that `job` reports in the block into the history as one run, unless an outer block does."""
    if job.recorded:
        yield
        return
    recorder = _Recorder(project, command)
    job.recorded = True
    job.listeners.append(recorder.hear)
    try:
        yield
    finally:
        job.recorded = False
        job.listeners.remove(recorder.hear)
        recorder.close()


class _Recorder:
    """Writes one run. Where the store cannot be written, the work goes on without a history."""

    def __init__(self, project: Project, command: str) -> None:
        self._project, self._command = project, command
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def hear(self, event: Event) -> None:
        if not isinstance(event, NodeStarted | NodeFinished):
            return
        line: dict[str, Any] = {**asdict(event), "at": time.time()}
        if isinstance(event, NodeFinished):
            line["at"] -= event.seconds
            line["detail"] = redact(event.detail)[:_LONGEST_TEXT]
            line["notices"] = [redact(text)[:_LONGEST_TEXT] for text in event.notices[:_MOST_NOTICES]]
        with self._lock, suppress(OSError, FlowletsError):
            self._file = self._file or self._start()
            self._file.write(json.dumps(line).encode() + b"\n")

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _start(self) -> IO[bytes]:
        folder = self._project.writable_store() / "runs"
        folder.mkdir(exist_ok=True)
        with open(folder / "lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            earlier = _runs_in(folder)
            number = earlier[0][0] + 1 if earlier else 1
            file = open(_path(folder, number, self._command), "xb", buffering=0)  # noqa: SIM115
            fcntl.flock(file, fcntl.LOCK_EX)
            own = [run for run in earlier if run[1] == self._command]
            _prune(folder, own, by_size=number % _PRUNE_EVERY == 0 or self._command == "build")
        return file


def _prune(folder: Path, newest_first: list[tuple[int, str]], *, by_size: bool) -> None:
    kept, size = MOST_RUNS - 1, 0
    with suppress(OSError):
        for count, run in enumerate(newest_first[:kept] if by_size else ()):
            size += _path(folder, *run).stat().st_size
            if size > MOST_BYTES:
                kept = count
                break
        for run in newest_first[kept:]:
            _path(folder, *run).unlink()


def _runs_in(folder: Path) -> list[tuple[int, str]]:
    """List the number and command of each run, newest first."""
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(((int(found[1]), found[2]) for found in map(_FILE.fullmatch, names) if found), reverse=True)


def _path(folder: Path, number: int, command: str) -> Path:
    return folder / f"{number}-{command}.jsonl"


def _read(folder: Path, number: int, command: str) -> list[RunRecord]:
    """Read one run, with what ended last first."""
    try:
        with open(_path(folder, number, command), "rb") as file:
            unfinished = "interrupted"
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                unfinished = "running"
            lines = file.readlines()
    except FileNotFoundError:  # it was pruned just now
        return []
    finished: list[RunRecord] = []
    started: dict[str, RunRecord] = {}
    for text in lines:
        with suppress(ValueError, LookupError, TypeError):  # a line that a kill cut short
            line = json.loads(text)
            record = RunRecord(number, line["node"], command, datetime.fromtimestamp(line["at"], UTC), None, unfinished)
            if "state" in line:
                facts = {key: line[key] for key in ("seconds", "state", "rows", "rejected", "warnings", "detail")}
                finished.append(record._replace(**facts, notices=tuple(line["notices"])))
                started.pop(record.name, None)
            else:
                started[record.name] = record
    return [*finished, *started.values()][::-1]
