"""Writes unsaved edits and what is open to disk as they change, and offers them at the next start."""

from __future__ import annotations

import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Ref, Trial, same
from flowlets.disk import write_file
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.tui.disk.journal import Journal, OrphanedJournal, leftovers
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.lines import Line
from flowlets.tui.state import UndoStack
from flowlets.tui.workbench import Part, Workbench


class Memory(NamedTuple):
    last: Ref | None
    trials: Mapping[str, Trial]  # by id


def recall(path: Path) -> Memory:
    """It is only a convenience, so a file that is missing or damaged remembers nothing."""
    try:
        table = tomllib.loads(path.read_text("utf-8"), parse_float=Decimal)
        trials = {id: Trial(**trial) for id, trial in table["trials"].items()}
        return Memory(Ref(*table["last"]) if table["last"] else None, trials)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return Memory(None, {})


def remember(path: Path, memory: Memory) -> None:
    import tomli_w

    trials = {id: {"inputs": dict(trial.inputs), "args": dict(trial.args)} for id, trial in memory.trials.items()}
    text = tomli_w.dumps({"last": list(memory.last or ()), "trials": trials})
    write_file(path, text.encode(errors="replace"), private=True)


def recall_queries(ui: Workbench) -> list[str]:
    """Read the scratch queries, oldest first. A file that is missing or damaged holds none."""
    try:
        return [str(sql) for sql in tomllib.loads(ui.queries_file.read_text("utf-8"))["queries"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def remember_queries(ui: Workbench, queries: list[str]) -> None:
    import tomli_w

    text = tomli_w.dumps({"queries": queries[-_MOST_QUERIES:]}, multiline_strings=True)
    write_file(ui.queries_file, text.encode(errors="replace"), private=True)


_MOST_QUERIES = 500
_DELAY = 0.2  # seconds; one write stands for a burst of keys


class _Snapshot(NamedTuple):
    timelines: list[UndoStack]
    memory: Memory


class Autosaver(Part):
    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self._journal: Journal | None = None
        self._latest = self._written = _Snapshot([], Memory(None, {}))
        self._timer: threading.Timer | None = None
        self._writing = threading.Lock()
        self._warned = False

    def sync(self) -> None:
        state, latest = self.ui.state, self._latest
        timelines = self._unsaved()
        memory = Memory(state.draft.ref if state.draft else None, dict(state.trials))
        if (edited := _marks(timelines) != _marks(latest.timelines)) or memory != latest.memory:
            self._latest = _Snapshot(timelines if edited else latest.timelines, memory)
            if self._timer is None:
                self._timer = threading.Timer(_DELAY, self._write_or_warn)
                self._timer.daemon = True
                self._timer.start()

    def save_now(self) -> None:
        self.sync()
        self.flush()

    def flush(self) -> None:
        """From any thread."""
        with self._writing:
            latest, written = self._latest, self._written
            if latest.timelines is not written.timelines:
                self._journal = self._journal or Journal(self.ui.journal_folder)
                self._journal.write(latest.timelines)
            self._written = latest
            if latest.memory != written.memory:
                with suppress(FlowletsError):
                    remember(self.ui.memory_file, latest.memory)

    def shut_down(self) -> None:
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
                self.ui.post(lambda error=error: self.ui.fail(error))  # type: ignore[misc]

    def _unsaved(self) -> list[UndoStack]:
        """Copies, for another thread. What is being typed in a form counts as one more edit."""
        state = self.ui.state
        copies = {ref: UndoStack(list(stack.moments), stack.at) for ref, stack in state.timelines.items()}
        if (typed := state.typed or state.tentative) and typed.draft.name and not typed.draft.read_only:
            copy = copies.setdefault(typed.draft.ref, UndoStack([typed]))
            if not same(typed.draft.data, copy.now.draft.data):
                copy.record(typed.draft, "what was being typed", typed.selection)
        return [copy for copy in copies.values() if copy.now.draft.unsaved]


def _marks(timelines: list[UndoStack]) -> list[tuple[int, int, int]]:
    return [(id(stack.now.draft), stack.at, len(stack.moments)) for stack in timelines]


def offer_leftovers(ui: Workbench) -> None:
    ui.run(lambda _: leftovers(ui.journal_folder), lambda found: _offer(ui, found), hold=True)


def _offer(ui: Workbench, found: list[OrphanedJournal]) -> None:
    if not found:
        return
    leftover, *rest = found

    def restore() -> None:
        for timeline in leftover.timelines:
            ui.enter(_joined(ui.state.timelines.get(timeline.now.draft.ref), timeline))
        ui.part(Autosaver).save_now()  # they are in this app's journal before they leave the other
        ui.reload()
        ui.focus_on("ops")
        ui.say(f"Restored. {ui.key_for('draft.save')} saves, {ui.key_for('draft.undo')} undoes.", "good")
        discard()

    def discard() -> None:
        leftover.discard()
        _offer(ui, rest)

    body = [[(f"The app ended on {leftover.written_at:%Y-%m-%d at %H:%M} with these:", "")], []]
    answers = [
        Answer("r", "restore them", restore),
        Answer("l", "leave them for later", lambda: _offer(ui, rest)),
        Answer("D", "discard them", discard),
    ]
    ui.show(Question("Unsaved edits", [*body, *map(_summary, leftover.timelines)], answers))


def _joined(here: UndoStack | None, restored: UndoStack) -> UndoStack:
    """Edits that are here already stay within reach of undo."""
    if here is None or not here.now.draft.unsaved:
        return restored
    joined = UndoStack([*here.moments[: here.at + 1], *restored.moments], here.at + 1 + restored.at)
    joined.rebase(restored.now.draft)
    return joined


def _summary(timeline: UndoStack) -> Line:
    draft, labels = timeline.now.draft, timeline.unsaved_labels()
    edits = f"  {counted(len(labels), 'edit')}, the last: {labels[-1]}" if labels else "  new"
    return [(f"{draft.kind} ", "muted"), (draft.title, "bold"), (edits, "muted")]
