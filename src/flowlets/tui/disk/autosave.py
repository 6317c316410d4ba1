"""Writes unsaved edits, and what is open, to disk as they change."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from flowlets.authoring.drafts.draft import same
from flowlets.model.errors import FlowletsError
from flowlets.tui.disk.journal import Journal
from flowlets.tui.disk.memory import Memory, remember
from flowlets.tui.undo import UndoStack

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

_DELAY = 0.2  # seconds; one write stands for a burst of keys


class _Snapshot(NamedTuple):
    timelines: list[UndoStack]
    memory: Memory


class Autosaver:
    def __init__(self, ui: Workbench) -> None:
        self._ui = ui
        self._journal: Journal | None = None
        self._latest = self._written = _Snapshot([], Memory(None, {}))
        self._timer: threading.Timer | None = None
        self._writing = threading.Lock()
        self._warned = False

    def sync(self) -> None:
        state, latest = self._ui.state, self._latest
        timelines = self._unsaved()
        memory = Memory(state.draft.ref if state.draft else None, dict(state.trials))
        if (edited := _marks(timelines) != _marks(latest.timelines)) or memory != latest.memory:
            self._latest = _Snapshot(timelines if edited else latest.timelines, memory)
            if self._timer is None:
                self._timer = threading.Timer(_DELAY, self._write_or_warn)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        """From any thread."""
        with self._writing:
            latest, written = self._latest, self._written
            if latest.timelines is not written.timelines:
                self._journal = self._journal or Journal(self._ui.journal_folder)
                self._journal.write(latest.timelines)
            self._written = latest
            if latest.memory != written.memory:
                with suppress(FlowletsError):
                    remember(self._ui.memory_file, latest.memory)

    def close(self) -> None:
        if timer := self._timer:
            timer.cancel()
        with suppress(FlowletsError):
            self.flush()
        if self._journal:
            self._journal.close()

    def _write_or_warn(self) -> None:
        self._timer = None
        try:
            self.flush()
        except FlowletsError as error:
            if not self._warned:
                self._warned, error.fix = True, "save soon: unsaved edits would not outlive a crash"
                self._ui.post(lambda error=error: self._ui.fail(error))  # type: ignore[misc]

    def _unsaved(self) -> list[UndoStack]:
        """Copies, for another thread. What is being typed in a form counts as one more edit."""
        state = self._ui.state
        copies = {ref: UndoStack(list(stack.moments), stack.at) for ref, stack in state.timelines.items()}
        if (typed := state.typed or state.tentative) and typed.draft.name and not typed.draft.read_only:
            copy = copies.setdefault(typed.draft.ref, UndoStack([typed]))
            if not same(typed.draft.data, copy.now.draft.data):
                copy.record(typed.draft, "what was being typed", typed.selection)
        return [copy for copy in copies.values() if copy.now.draft.unsaved]


def _marks(timelines: list[UndoStack]) -> list[tuple[int, int, int]]:
    return [(id(stack.now.draft), stack.at, len(stack.moments)) for stack in timelines]
