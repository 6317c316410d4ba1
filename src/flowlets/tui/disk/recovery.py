"""Offers the unsaved edits of an app that ended."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.model.display import counted
from flowlets.tui.disk.journal import OrphanedJournal, leftovers
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.lines import Line
from flowlets.tui.undo import UndoStack

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


def offer_leftovers(ui: Workbench) -> None:
    ui.run(lambda _: leftovers(ui.journal_folder), lambda found: _offer(ui, found), hold=True)


def _offer(ui: Workbench, found: list[OrphanedJournal]) -> None:
    if not found:
        return
    leftover, *rest = found

    def restore() -> None:
        for timeline in leftover.timelines:
            ui.enter(_joined(ui.state.timelines.get(timeline.now.draft.ref), timeline))
        ui.autosaver.sync()
        ui.autosaver.flush()  # they are in this app's journal before they leave the other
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
