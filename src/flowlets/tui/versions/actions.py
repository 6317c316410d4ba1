"""Compares, tags and goes back to versions, and jumps between a version and its users."""

from __future__ import annotations

from dataclasses import replace

from flowlets.authoring.drafts.draft import Ref, Selection, Table
from flowlets.authoring.drafts.loading import load
from flowlets.project.listing import Use
from flowlets.tui.actions import Actions, a_draft, kind_is, on_disk, unsaved
from flowlets.tui.kit.dialogs import Item, Picker, TextView, confirm
from flowlets.tui.kit.fields import Suggestion, Text, one_of
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.highlight import diff_lines
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.versions.pane import Pinned, Users, VersionRow, VersionsPane
from flowlets.tui.workbench import Workbench

action = Actions()


def _version(ui: Workbench) -> VersionRow:
    row = ui.part(VersionsPane).current
    assert isinstance(row, VersionRow)
    return row


def _on_a_version(ui: Workbench) -> str | None:
    return None if isinstance(ui.part(VersionsPane).current, VersionRow) else "the cursor is not on a version"


def _on_an_old_one(ui: Workbench) -> str | None:
    return _on_a_version(ui) or ("this is the newest" if _version(ui).is_current else a_draft(ui))


def _on_a_use(ui: Workbench) -> str | None:
    return None if isinstance(ui.part(VersionsPane).current, Users | Pinned) else "the cursor is not on a step"


def _pair(ui: Workbench) -> tuple[VersionRow | None, VersionRow]:
    """The older and the newer: the one under the cursor, and the marked one or else the one before."""
    pane, here = ui.part(VersionsPane), _version(ui)
    versions = pane.versions
    if pane.marked in versions and pane.marked != here:
        new, old = sorted((here, pane.marked), key=versions.index)
        return old, new
    return next(iter(versions[versions.index(here) + 1 :]), None), here


def _reference(ui: Workbench, version: VersionRow) -> str:
    return f"{ui.draft.kind}s/{ui.draft.name}" + (f"@{version.key}" if version.key else "")


def _diff_command(ui: Workbench) -> list[str] | None:
    old, new = _pair(ui)
    return ["diff", _reference(ui, old), _reference(ui, new)] if old else None


@action(
    "versions.diff",
    "Show what it changed, or how it differs from the marked one",
    keys="enter d",
    panes="versions",
    hint="diff",
    needs=[_on_a_version],
    shell=_diff_command,
)
def diff(ui: Workbench) -> None:
    from flowlets.authoring.drafts.changes import changes

    def table(version: VersionRow | None) -> Table:
        draft = load(ui.project, ui.draft.ref, version.key) if version else None
        if draft and draft.broken:
            raise draft.broken
        return draft.data if draft else {}

    old, new = _pair(ui)
    found, past = changes(table(old), table(new)), new.past

    def body(width: int) -> list[Line]:
        stamp = f"{new.label} by {past.author}, {past.saved_at:%Y-%m-%d %H:%M} UTC" if past.saved_at else new.label
        return [*wrap(stamp, width, "muted"), *wrap(past.message, width, "bold"), [], *diff_lines(found, width)]

    title = f"{ui.draft.title}  {old.label} → {new.label}" if old else f"{ui.draft.title}  {new.label}"
    ui.show(TextView(title, body))


def _a_pair(ui: Workbench) -> str | None:
    return _on_a_version(ui) or (None if _pair(ui)[0] else "no version comes before it")


@action(
    "versions.rows",
    "Show the rows that this version changed",
    keys="W",
    panes="versions",
    hint="rows",
    needs=[_a_pair],
    shell=lambda ui: [*(_diff_command(ui) or ()), "--rows"],
    words="compare difference impact downstream",
)
def rows_between(ui: Workbench) -> None:
    from flowlets.authoring.upgrade.versions import diff_rows
    from flowlets.tui.versions.differences import MOST_ROWS, show_differences

    old, new = _pair(ui)
    assert old
    references, params = (_reference(ui, old), _reference(ui, new)), ui.draft.trial.args
    title = f"Rows of {ui.draft.title}  {old.label} → {new.label}"
    show_differences(ui, title, lambda job: diff_rows(ui.project, job, *references, params=params, most_rows=MOST_ROWS))


@action(
    "draft.rows",
    "Show the rows that your edits change",
    keys="W",
    hint="what changes",
    needs=[kind_is("pipeline", "flowlet", "fragment"), on_disk, unsaved],
    words="compare difference diff impact",
)
def rows_of_edits(ui: Workbench) -> None:
    from flowlets.tui.versions.differences import impact_of_edits, show_differences

    draft = ui.draft
    show_differences(
        ui, f"Rows of {draft.title}  saved → with your edits", lambda job: impact_of_edits(ui.project, job, draft)
    )


@action(
    "versions.jump",
    "Go to the step that uses it, or to the version that the step is on",
    keys="enter",
    panes="versions",
    hint="go there",
    needs=[_on_a_use],
    shell=lambda ui: ["uses", ui.draft.name] if ui.draft.is_versioned else None,
)
def jump(ui: Workbench) -> None:
    def go(use: Use) -> None:
        ui.open(Ref("pipeline", use.pipeline), select=Selection(use.step), jump=True)
        ui.focus_on("ops")

    match ui.part(VersionsPane).current:
        case Users([use]):
            go(use)
        case Users(uses):
            ui.show(Picker("Users", [Item(use.pipeline, use, use.step, use.state) for use in uses], go, verb="go"))
        case Pinned(name) if (step := ui.draft.step(name)) and (badge := ui.state.badge(step)):
            old = None if badge.version == badge.newest else str(badge.version)
            ui.open(Ref("flowlet" if "flowlet" in step else "fragment", badge.id), old, jump=True)


@action(
    "versions.mark",
    "Mark it, to compare another with",
    keys="space",
    panes="versions",
    hint="mark",
    needs=[_on_a_version],
    shell=lambda ui: ["history", f"{ui.draft.kind}s/{ui.draft.name}"],
)
def mark(ui: Workbench) -> None:
    pane, here = ui.part(VersionsPane), _version(ui)
    pane.marked = None if pane.marked == here else here
    if pane.marked:
        ui.say(f"Marked {here.label}. Go to another, and {ui.key_for('versions.diff')} compares the two.")


@action("versions.edit", "Edit from this version", keys="e", panes="versions", hint="edit from", needs=[_on_an_old_one])
def edit_from(ui: Workbench) -> None:
    old, label = ui.draft, _version(ui).label
    ui.open(old.ref)
    if ui.draft.broken:
        assert ui.state.timeline
        ui.state.timeline.rebase(ui.draft)
    ui.edit(replace(ui.draft, data=old.data), f"start from {label}")
    ui.focus_on("ops")
    ui.say(f"This is {label} as an unsaved edit. {ui.key_for('draft.save')} saves it as the next version.")


@action(
    "versions.tag",
    "Tag this version",
    keys="#",
    panes="versions",
    hint="tag",
    needs=[kind_is("flowlet", "fragment"), _on_a_version],
    shell=lambda ui: ["tag", f"{ui.draft.name}@{_version(ui).key}", "TAG"],
)
def tag(ui: Workbench) -> None:
    from flowlets.authoring import retire

    here = _version(ui)
    tags = [Suggestion(name, f"on {row.label}") for row in ui.part(VersionsPane).versions for name in row.past.tags]

    def accept(form: Form) -> None:
        retire.tag(ui.project, f"{ui.draft.name}@{here.key}", form["tag"])
        ui.reload()

    help = "A tag that is on another version moves here. No pipeline changes."
    field = Text("tag", None, help, required=True, complete=one_of(lambda: tags, eager=False) if tags else None)
    ui.show(Form(f"Tag {ui.draft.title} {here.label}", [field], accept, verb="tag"))


@action(
    "versions.untag",
    "Remove a tag from this version",
    keys="x",
    panes="versions",
    hint="untag",
    needs=[_on_a_version, lambda ui: None if _version(ui).past.tags else "it has no tag"],
)
def untag(ui: Workbench) -> None:
    from flowlets.authoring.drafts.deleting import delete_tag

    def remove(name: str) -> None:
        delete_tag(ui.project, ui.draft.name, name)
        ui.changed(f"Removed the tag {name}. No pipeline changes.")

    ui.show(Picker("Remove a tag", [Item(name, name) for name in _version(ui).past.tags], remove, verb="remove"))


@action(
    "versions.revert",
    "Revert the pipeline to this version",
    keys="r",
    panes="versions",
    hint="revert",
    needs=[kind_is("pipeline"), _on_an_old_one],
    shell=lambda ui: ["revert", f"{ui.draft.name}@{_version(ui).key}"],
)
def revert(ui: Workbench) -> None:
    from flowlets.authoring.drafts.changes import changes
    from flowlets.build.impact.changes import of_reverting
    from flowlets.build.impact.comparison import Impact
    from flowlets.project import pipelines
    from flowlets.tui.versions.differences import impact_line

    old, here = ui.draft, _version(ui)
    found = changes(load(ui.project, old.ref).data, old.data)

    def done(number: int) -> None:
        ui.open(old.ref)
        ui.changed(f"Reverted to {here.label}, as v{number}.")

    def write() -> None:
        ui.run(lambda _: pipelines.revert(ui.project, f"{old.name}@{here.key}"), done, label="reverting", hold=True)

    def ask(impacts: list[Impact]) -> None:
        def body(width: int) -> list[Line]:
            longest = max((len(impact.name) for impact in impacts), default=0)
            return [
                *(impact_line(impact, min(longest, width // 3)) for impact in impacts),
                [],
                *diff_lines(found, width),
            ]

        ui.show(confirm(f"Revert {old.name} to {here.label}?", body, "revert", write))

    ui.run(
        lambda job: of_reverting(ui.project, job, f"{old.name}@{here.key}"), ask, label="comparing the rows", hold=True
    )
