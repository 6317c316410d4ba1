"""Keeps unsaved edits and their undo on disk: a file for each running app, which locks it while it lives."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flowlets.authoring.drafts.draft import Draft, Selection, Table, Trial, changed
from flowlets.disk import explaining, write_file
from flowlets.tui.state import UndoEntry, UndoStack

if TYPE_CHECKING:
    from filelock import BaseFileLock


class OrphanedJournal(NamedTuple):
    """The journal of an app that has ended."""

    path: Path
    written_at: datetime
    timelines: list[UndoStack]

    def discard(self) -> None:
        _remove(self.path)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{os.getpid()}-{os.urandom(4).hex()}.toml"
        self._lock: BaseFileLock | None = None

    def write(self, timelines: Sequence[UndoStack]) -> None:
        import tomli_w

        if not timelines:
            self.close()
            _remove(self._path)
            return
        with explaining("keep unsaved edits", self._path):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = self._lock or _lock_on(self._path)
        text = tomli_w.dumps({"timelines": [_written(timeline) for timeline in timelines]})
        write_file(self._path, text.encode(errors="surrogatepass"), private=True)

    def close(self) -> None:
        """What is written stays, for the next app to offer."""
        if self._lock:
            self._lock.release()
            self._lock = None


def leftovers(folder: Path) -> list[OrphanedJournal]:
    """Newest first. One that cannot be read is left alone."""
    found = []
    for path in folder.glob("*.toml"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # the lock of a running app is an OSError too
            _lock_on(path).release()
            table = tomllib.loads(path.read_bytes().decode(errors="surrogatepass"), parse_float=Decimal)
            timelines = [_read(saved) for saved in table["timelines"]]
            found.append(OrphanedJournal(path, datetime.fromtimestamp(path.stat().st_mtime), timelines))
    return sorted(found, key=lambda leftover: leftover.written_at, reverse=True)


def _lock_on(path: Path) -> BaseFileLock:
    from filelock import FileLock

    lock = FileLock(path.with_suffix(".lock"), thread_local=False)
    lock.acquire(timeout=0.1, poll_interval=0.02)
    return lock


def _remove(path: Path) -> None:
    with explaining("delete", path):
        path.unlink(missing_ok=True)
        path.with_suffix(".lock").unlink(missing_ok=True)


def _written(timeline: UndoStack) -> Table:
    """Most edits change one step, so each state of a step is written once, and the moments hold its number."""
    steps: dict[int, tuple[int, Table]] = {}

    def numbered(data: Table) -> Table:
        numbers = [steps.setdefault(id(step), (len(steps), step))[0] for step in data.get("steps", ())]
        return {**data, "steps": numbers} if numbers else data

    moments = [
        {
            "label": label,
            "text": draft.text or "",
            "selection": changed({}, selection._asdict()),
            "data": numbered(draft.data),
            "inputs": dict(draft.trial.inputs),
            "args": dict(draft.trial.args),
        }
        for draft, selection, label in timeline.moments
    ]
    draft = timeline.now.draft
    head = {"kind": draft.kind, "name": draft.name, "version": draft.version, "saved": draft.saved, "at": timeline.at}
    return changed({"moments": moments, "steps": [step for _, step in steps.values()]}, head)


def _read(table: Table) -> UndoStack:
    def moment(written: dict[str, Any]) -> UndoEntry:
        data = written["data"]
        if data.get("steps"):
            data = {**data, "steps": [table["steps"][number] for number in data["steps"]]}
        trial = Trial(written["inputs"], written["args"])
        draft = Draft(table["kind"], table["name"], data, table.get("saved"), table.get("version"), trial)
        return UndoEntry(
            replace(draft, text=written["text"] or None), Selection(**written["selection"]), written["label"]
        )

    moments = [moment(saved) for saved in table["moments"]]
    return UndoStack(moments, range(len(moments))[table["at"]])
