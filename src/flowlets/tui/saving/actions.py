"""Binds save, undo, redo and the editor to keys."""

from __future__ import annotations

from dataclasses import replace

from flowlets.tui.actions import Actions, on_disk, something_open, unsaved
from flowlets.tui.kit.dialogs import TextView
from flowlets.tui.kit.highlight import diff_lines
from flowlets.tui.workbench import Workbench

action = Actions()


def _can_undo(ui: Workbench) -> str | None:
    return None if ui.state.timeline and ui.state.timeline.can_undo else "there is nothing to undo"


def _can_redo(ui: Workbench) -> str | None:
    return None if ui.state.timeline and ui.state.timeline.can_redo else "there is nothing to redo"


def _not_old(ui: Workbench) -> str | None:
    return something_open(ui) or ui.draft.read_only


@action("draft.save", "Save", keys="s ctrl+s", hint="save", needs=[unsaved], words="write commit")
def save(ui: Workbench) -> None:
    from flowlets.tui.saving import flow

    flow.save(ui)


@action("draft.undo", "Undo", keys="u", hint="undo", needs=[_can_undo])
def undo(ui: Workbench) -> None:
    assert ui.state.timeline
    ui.say(f"Undid: {ui.state.timeline.undo()}. {ui.key_for('draft.redo')} redoes it.")


@action("draft.redo", "Redo", keys="ctrl+r", needs=[_can_redo])
def redo(ui: Workbench) -> None:
    assert ui.state.timeline
    ui.say(f"Redid: {ui.state.timeline.redo()}.")


@action("draft.editor", "Edit as text, in $EDITOR", keys="E", needs=[_not_old])
def editor(ui: Workbench) -> None:
    from flowlets.tui.saving.editor import edit_as_text

    edit_as_text(ui)


@action("draft.changes", "Show the unsaved changes", keys="%", needs=[unsaved], words="diff")
def show_changes(ui: Workbench) -> None:
    from flowlets.authoring.drafts.changes import changes

    found = changes(ui.draft.saved or {}, ui.draft.data)
    ui.show(TextView(f"Unsaved changes of {ui.draft.title}", lambda width: diff_lines(found, width)))


@action("draft.discard", "Discard the unsaved changes", needs=[unsaved, on_disk], words="revert reset")
def discard(ui: Workbench) -> None:
    ui.edit(replace(ui.draft, data=ui.draft.saved or {}), "discard the changes")
    ui.say(f"Discarded. {ui.key_for('draft.undo')} brings them back.")


@action("draft.text", "Show the definition as text", needs=[something_open])
def show_text(ui: Workbench) -> None:
    from flowlets.authoring.drafts.as_text import text_of

    ui.show(TextView(ui.draft.title, text_of(ui.project, ui.draft), place="full"))
