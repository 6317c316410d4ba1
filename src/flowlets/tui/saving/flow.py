"""Saving the open draft: what is asked before, and what is offered after."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from flowlets.authoring.drafts.changes import changes
from flowlets.authoring.drafts.draft import Draft
from flowlets.authoring.drafts.saving import readers_of, save_draft
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.project.listing import uses
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.diffs import diff_lines
from flowlets.tui.kit.fields import Field, Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.undo import UndoStack

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

Then = Callable[["Workbench"], object] | None
_MOST_CHANGES = 8


def after_saving(ui: Workbench, then: Callable[[], object]) -> None:
    """For an action that works on what is on disk."""
    if ui.draft.unsaved:
        answer = Answer("s", "save, and go on", lambda: save(ui, lambda _: then()))
        ui.show(
            Question(
                f"Save {ui.draft.title} first?", "It has unsaved edits, and this works on what is saved.", [answer]
            )
        )
    else:
        then()


def save(ui: Workbench, then: Then = None) -> None:
    timeline, draft = ui.state.timeline, ui.draft
    assert timeline
    if ui.scratch:
        from flowlets.tui.sources.keeping import open_keep_form

        open_keep_form(ui, lambda ui: save(ui, then))
    elif ui.read_only:
        keep = f"to keep your edits, use `{ui.key_for('draft.text')}`, then {ui.key_for('app.write')}"
        raise FlowletsError(f"you may not write to {ui.root}", keep)
    elif draft.kind == "source":
        from flowlets.tui.sources.keeping import ask_how_to_keep

        ask_how_to_keep(ui, then)
    elif not ui.follower.settled(timeline):
        return
    elif draft.is_versioned:
        _ask_for_message(ui, timeline, then)
    elif draft.saved and draft.saved.keys() & {"publish", "to"}:
        ui.run(
            lambda job: readers_of(ui.project, job, draft),
            lambda found: _review(ui, timeline, found, then),
            label="looking for readers",
            hold=True,
        )
    else:
        _write(ui, timeline, then)


def saved(ui: Workbench, timeline: UndoStack, on_disk: Draft) -> None:
    """Make `timeline` that of what was just written."""
    ui.state.timelines.pop(timeline.now.draft.ref, None)
    draft = replace(on_disk, trial=timeline.now.draft.trial)
    timeline.rebase(on_disk)
    timeline.moments[timeline.at] = timeline.now._replace(draft=draft)
    ui.state.trials["/".join(draft.ref)] = draft.trial
    ui.enter(timeline)
    ui.reload()
    ui.say(f"Saved {draft.title}{f' v{draft.version}' if draft.version else ''}.", "good")


def _write(ui: Workbench, timeline: UndoStack, then: Then) -> None:
    draft, message = timeline.now.draft, _told(timeline)

    def done(on_disk: Draft) -> None:
        saved(ui, timeline, on_disk)
        if then:
            then(ui)

    ui.run(lambda job: save_draft(ui.project, job, draft, message), done, label="saving", hold=True)


def _told(timeline: UndoStack) -> str:
    """A message made of the edits' names."""
    labels = list(dict.fromkeys(timeline.unsaved_labels()))
    return ", ".join(labels[:4]) + f" and {len(labels) - 4} more" * (len(labels) > 4) or "first version"


def _ask_for_message(ui: Workbench, timeline: UndoStack, then: Then) -> None:
    draft = timeline.now.draft
    if not draft.data.get("ops") and not draft.data.get("steps"):
        raise FlowletsError(f"a {draft.kind} needs at least one {'step' if draft.has_steps else 'op'}")
    found = [line for line in changes(draft.saved or {}, draft.data) if line.sign != " "]

    def write(job: Job, message: str) -> tuple[Draft, int]:
        on_disk = save_draft(ui.project, job, draft, message)
        return on_disk, sum(use.state == "outdated" for use in uses(ui.project, on_disk.name))

    def done(result: tuple[Draft, int]) -> None:
        on_disk, behind = result
        saved(ui, timeline, on_disk)
        if on_disk.ref == draft.ref and on_disk.version == draft.version:
            ui.say(f"It means the same as v{draft.version}, so there is no new version.")
        elif behind and not then:
            _offer_review(ui, on_disk, behind)
        if then:
            then(ui)

    def accept(form: Form) -> None:
        message = form["message"] or ""
        form.run("validating", lambda job: write(job, message), done)

    def notes(width: int) -> list[Line]:
        lines = diff_lines(found, width) if found else []
        return [[], *lines[:_MOST_CHANGES], *([[("  ⋮", "faint")]] * (len(lines) > _MOST_CHANGES))]

    told = _told(timeline) if draft.saved else "first version"
    fields: list[Field] = [Text("message", None, "What changed, and why.", text=told, proposed=True)]
    number = f" as v{int(draft.version) + 1}" if draft.version else ""
    ui.show(Form(f"Save {draft.title}{number}", fields, accept, notes=notes, verb="save"))


def _offer_review(ui: Workbench, draft: Draft, behind: int) -> None:
    body = f"Still on an older version, and unchanged: {counted(behind, 'step')}."
    answers = [
        Answer("r", "review what an upgrade would change", lambda: ui.do("upgrades.review")),
        Answer("n", "not now"),
    ]
    ui.show(Question(f"Saved {draft.title} v{draft.version}", body, answers))


def _review(ui: Workbench, timeline: UndoStack, readers: Mapping[str, FlowletsError | None], then: Then) -> None:
    draft = timeline.now.draft
    old = draft.saved or {}
    found = changes(old, draft.data)

    def body(width: int) -> list[Line]:
        served = f"Callers of the endpoint {old.get('publish')} get the change at once."
        lines = wrap(f"The target {old['to']} will be rebuilt." if "to" in old else served, width, "warn")
        lines += [[("No pipeline reads it.", "muted")]] * (not readers)
        for name, breaks in readers.items():
            lines += wrap(
                f"✗ {name} would break: {breaks.cause}" if breaks else f"✓ {name} reads it",
                width,
                "error" * bool(breaks),
            )
        return [*lines, [], *diff_lines(found, width)]

    answers = [Answer("s", "save", lambda: _write(ui, timeline, then)), Answer("n", "not now")]
    ui.show(Question(f"Save {draft.name}?", body, answers))
