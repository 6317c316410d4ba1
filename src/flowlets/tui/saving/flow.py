"""Saves the open draft: names it, finds it a project, asks what must be asked before, and offers what follows."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from flowlets.authoring.drafts.changes import changes
from flowlets.authoring.drafts.draft import Draft, Kind, Ref, changed
from flowlets.authoring.drafts.from_source import as_flowlet, as_pipeline, columns_named
from flowlets.authoring.drafts.saving import impact_of_saving, require_free_id, require_free_name, save_draft
from flowlets.authoring.steps import nodes_of
from flowlets.build.impact.comparison import Impact
from flowlets.build.impact.report import impact_summary
from flowlets.model.display import counted, listed
from flowlets.model.errors import FlowletsError, Location, MissingArgument, error_context
from flowlets.model.job import Job
from flowlets.model.versioned import Versioned
from flowlets.project.listing import uses
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.tui.disk.following import Follower
from flowlets.tui.feed import Feed
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.editor import sql_error_lines
from flowlets.tui.kit.fields import Field, Suggestion, Text, as_path, file_path
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.highlight import diff_lines
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.ops import completion, spelling
from flowlets.tui.state import UndoStack
from flowlets.tui.workbench import Workbench

Then = Callable[["Workbench"], object] | None
_MOST_CHANGES = 8
_MARKS = {"breaks": ("✗", "error"), "changes": ("~", "warn"), "same": ("✓", "")}


def after_saving(ui: Workbench, then: Callable[[], object]) -> None:
    """For an action that works on what is on disk."""
    if ui.draft.unsaved:
        answer = Answer("s", "save, and go on", lambda: save(ui, lambda _: then()))
        body = "It has unsaved edits, and this works on what is saved."
        ui.show(Question(f"Save {ui.draft.title} first?", body, [answer], default="s"))
    else:
        then()


def save(ui: Workbench, then: Then = None) -> None:
    timeline, draft = ui.state.timeline, ui.draft
    assert timeline
    if ui.scratch:
        open_keep_form(ui, lambda ui: save(ui, then))
    elif ui.read_only:
        keep = f"to keep your edits, use `{ui.key_for('draft.text')}`, then {ui.key_for('app.write')}"
        raise FlowletsError(f"you may not write to {ui.root}", keep)
    elif draft.kind == "source":
        ask_how_to_keep(ui, then)
    elif not ui.part(Follower).settled(timeline):
        return
    elif draft.is_versioned:
        _ask_for_message(ui, timeline, then)
    elif draft.saved and draft.saved.keys() & {"publish", "to"}:
        ui.run(
            lambda job: impact_of_saving(ui.project, job, draft),
            lambda found: _review(ui, timeline, found, then),
            label="comparing rows",
            hold=True,
        )
    else:
        ui.part(Feed).when_answered(lambda: _ask_if_broken(ui, timeline, then))


def _ask_if_broken(ui: Workbench, timeline: UndoStack, then: Then) -> None:
    """A draft may be saved half done, but SQL that does not run is seldom meant."""
    draft, preview = timeline.now.draft, ui.part(Feed).current()
    errors = [preview.error, preview.step_error, *preview.errors.values()] if preview else []
    for error in errors:
        step = draft.step(draft.locate(error.place.keys)[0]) if error else None
        is_new = step and "sql" in step and step not in (draft.saved or {}).get("steps", ())
        if error and step and is_new and not isinstance(error, MissingArgument):
            answers = [Answer("s", "save it anyway", lambda: _write(ui, timeline, then)), Answer("n", "not now")]
            ui.show(Question(f"The SQL of {step['name']} does not run", partial(sql_error_lines, error), answers))
            return
    _write(ui, timeline, then)


def saved(ui: Workbench, timeline: UndoStack, on_disk: Draft) -> None:
    """Make `timeline` that of what was just written."""
    ui.state.timelines.pop(timeline.now.draft.ref, None)
    draft = replace(on_disk, trial=timeline.now.draft.trial)
    timeline.rebase(on_disk)
    timeline.moments[timeline.at] = timeline.now._replace(draft=draft)
    ui.state.trials["/".join(draft.ref)] = draft.trial
    ui.enter(timeline)
    ui.changed(f"Saved {draft.title}{f' v{draft.version}' if draft.version else ''}.")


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
    return listed(labels) or "first version"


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


def _review(ui: Workbench, timeline: UndoStack, impacts: Sequence[Impact], then: Then) -> None:
    draft = timeline.now.draft
    old = draft.saved or {}
    found = changes(old, draft.data)

    def body(width: int) -> list[Line]:
        served = f"Callers of the endpoint {old.get('publish')} get the change at once."
        lines = wrap(f"The target {old['to']} will be rebuilt." if "to" in old else served, width, "warn")
        for impact in sorted(impacts, key=lambda impact: (impact.name != draft.name, impact.verdict != "breaks")):
            mark, style = _MARKS.get(impact.verdict, ("?", "muted"))
            lines += wrap(
                f"{mark} {impact.name}{' would break' * (mark == '✗')}: {impact_summary(impact)}", width, style
            )
        lines += [[("No pipeline reads it.", "muted")]] * all(impact.name == draft.name for impact in impacts)
        return [*lines, [], *diff_lines(found, width)]

    answers = [Answer("s", "save", lambda: _write(ui, timeline, then)), Answer("n", "not now")]
    ui.show(Question(f"Save {draft.name}?", body, answers))


_NAMES = {"pipeline": "Letters, digits and _, such as paid_orders."}


def name_field(kind: Kind, text: str = "", key: str = "name") -> Text:
    help = _NAMES.get(kind, "Any words, such as Latest row per key.")
    return Text(key, None, help, text=text, proposed=True, required=True)


def free_ref(ui: Workbench, kind: Kind, name: str, key: str = "name") -> Ref:
    """Refuses a name that is taken, on disk or by another new draft."""
    with error_context(Location(keys=(key,))):
        if kind == "pipeline":
            require_free_name(ui.project, name)
        else:
            require_free_id(ui.project, name)
        ref = Ref(kind, name if kind == "pipeline" else Versioned.parse({"name": name}).id)
        if ref.name.lower() in (other.name.lower() for other in ui.state.timelines if other.kind == kind):
            raise FlowletsError(f"there is an unsaved {kind} of that name", "choose another name")
    return ref


def ask_how_to_keep(ui: Workbench, then: Then) -> None:
    answers = [
        Answer("f", "a flowlet, to use on any rows", lambda: _open_form(ui, "flowlet", then)),
        Answer("p", f"a pipeline that reads {ui.draft.name}", lambda: _open_form(ui, "pipeline", then)),
    ]
    ui.show(Question("Keep these ops as", [], answers))


def open_keep_form(ui: Workbench, then: Callable[[Workbench], object]) -> None:
    """Leaves the stand-in project of a bare file for a real one."""
    scratch = ui.scratch
    assert scratch

    def folder(form: Form) -> Path:
        return as_path(form["folder"])

    def change(form: Form) -> None:
        exists = os.path.isfile(folder(form) / SETTINGS_FILE)
        field.help = (
            "The file is added to the project there."
            if exists
            else f"A new project: this writes {SETTINGS_FILE} and a few folders there."
        )

    def done(project: Project) -> None:
        moved = ui.app.move_to(project)
        moved.say(f"The project is in {project.root}.", "good")
        then(moved)

    def accept(form: Form) -> None:
        root = folder(form)
        form.run("making the project", lambda job: scratch.keep_in(root, job, _sources_in_use(ui)), done)

    field = Text("folder", text=str(scratch.home), required=True, complete=file_path(lambda _: False))
    ui.show(Form("Saving needs a project", [field], accept, change=change, verb="go on"))


def _sources_in_use(ui: Workbench) -> set[str]:
    """Name, in lower case, what the unsaved drafts read or are tried on."""
    drafts = [timeline.now.draft for timeline in ui.state.unsaved()]
    reads = [name for draft in drafts for node in nodes_of(ui.project, draft) for name in node.reads]
    tried = [str(name) for draft in drafts for name in (*draft.trial.inputs.values(), *draft.trial.args.values())]
    return {name.lower().removeprefix("sources/").removesuffix(".rejects") for name in (*reads, *tried)}


def _open_form(ui: Workbench, kind: Kind, then: Then) -> None:
    source, old = ui.draft, ui.state.timeline
    assert old
    fields: list[Field] = [name_field(kind), Text("description", None, "One line for the library.")]
    if kind == "flowlet" and (named := columns_named(source)):
        help = "Columns or values that become params, so that it fits other tables. Each is its own default."
        complete = completion.listing(lambda: map(Suggestion, named))
        fields.append(
            Text("params", None, help, text=spelling.spell_keys(named), parse=spelling.read_names, complete=complete)
        )

    def accept(form: Form) -> None:
        name = form["name"].strip()
        ref = free_ref(ui, kind, name)
        words = changed({}, {"description": form["description"]})
        columns = form.values().get("params", [])
        new = (
            as_flowlet(source, ref, {"name": name, **words}, columns)
            if kind == "flowlet"
            else as_pipeline(source, ref, words)
        )

        def done(on_disk: Draft) -> None:
            ui.state.timelines.pop(source.ref, None)
            saved(ui, UndoStack.starting(new), on_disk)
            ui.focus_on("ops")
            if then:
                then(ui)

        form.run("saving", lambda job: save_draft(ui.project, job, new, "first version"), done)

    ui.show(Form(f"Save as a {kind}", fields, accept, verb="save"))
