"""Makes, copies, retires, deletes and checks what the library holds."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Kind
from flowlets.model.display import counted, listed
from flowlets.tui.actions import Actions, a_draft, a_project, editable, kind_is, on_disk, something_open
from flowlets.tui.kit.dialogs import Answer, Question, TextView, confirm
from flowlets.tui.kit.lines import Line, error_lines, wrap
from flowlets.tui.library.pane import LibraryPane
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.build.check import Report
    from flowlets.project.libraries import LibraryState


action = Actions()


def _archived(ui: Workbench) -> bool:
    entry = ui.part(LibraryPane).current
    return entry is not None and entry.state == "archived"


def _not_archived(ui: Workbench) -> str | None:
    return "it is archived" if _archived(ui) else None


def _show_command(ui: Workbench) -> list[str] | None:
    draft = ui.draft
    version = f"@{draft.version}" if draft.read_only else ""
    return ["show", f"{draft.kind}s/{draft.name}{version}"] if draft.saved is not None else None


@action(
    "library.open",
    "Open it",
    keys="enter l right",
    panes="library",
    hint="open",
    needs=[something_open],
    shell=_show_command,
)
def open_it(ui: Workbench) -> None:
    if ui.part(LibraryPane).is_on_heading:
        ui.part(LibraryPane).fold()
    else:
        ui.focus_on("preview" if ui.draft.kind == "source" and not ui.draft.broken else "ops")


@action(
    "library.fold",
    "Fold or unfold the heading",
    keys="space h left",
    panes="library",
    needs=[something_open],
    words="collapse expand starters",
)
def fold(ui: Workbench) -> None:
    ui.part(LibraryPane).fold()


def _on_an_entry(ui: Workbench) -> str | None:
    return "the cursor is on a folded heading" if ui.part(LibraryPane).is_on_heading else None


@action("library.new", "New flowlet, pipeline or fragment", keys="n", hint="new", words="create make")
def new(ui: Workbench) -> None:
    from flowlets.tui.library.making import open_new_form

    def make(key: str, kind: Kind, what: str) -> Answer:
        return Answer(key, f"{kind:<9} {what}", lambda: open_new_form(ui, kind))

    answers = [
        make("f", "flowlet", "a chain of ops with params, to reuse"),
        make("p", "pipeline", "steps that read sources and give rows"),
        make("g", "fragment", "a graph of steps with params, to reuse"),
        Answer("s", f"{'source':<9} a data file, or a glob of them", lambda: ui.do("library.add")),
    ]
    ui.show(Question("New", [], answers))


@action(
    "library.add",
    "Add a file as a source",
    keys="a",
    panes="library",
    hint="add file",
    words="import load open csv data",
)
def add_file(ui: Workbench) -> None:
    from flowlets.tui.sources.add_form import AddForm

    ui.show(AddForm(ui))


@action(
    "library.duplicate",
    "Duplicate it",
    keys="c",
    panes="library",
    needs=[kind_is("flowlet", "fragment", "pipeline")],
    words="copy clone",
)
def duplicate(ui: Workbench) -> None:
    from flowlets.tui.library.making import open_duplicate_form

    open_duplicate_form(ui)


@action("library.rename", "Rename the pipeline", keys="r", panes="library", needs=[kind_is("pipeline"), editable])
def rename(ui: Workbench) -> None:
    from flowlets.tui.library.making import open_rename_form
    from flowlets.tui.saving.flow import after_saving

    after_saving(ui, lambda: open_rename_form(ui))


@action(
    "library.archive",
    "Archive it",
    keys="x",
    panes="library",
    needs=[kind_is("flowlet", "fragment"), _on_an_entry, on_disk, _not_archived],
    shell=lambda ui: ["archive", ui.draft.name],
)
def archive(ui: Workbench) -> None:
    key = ui.key_for
    _set_archived(ui, True, f"Archived. {key('library.restore')} restores it; {key('library.archived')} lists all.")


@action(
    "library.restore",
    "Restore it from the archive",
    keys="r",
    panes="library",
    hint="restore",
    needs=[a_draft, lambda ui: None if _archived(ui) else "it is not archived"],
    shell=lambda ui: ["restore", ui.draft.name],
)
def restore(ui: Workbench) -> None:
    _set_archived(ui, False, "Restored.")


def _set_archived(ui: Workbench, archived: bool, said: str) -> None:
    from flowlets.authoring.retire import set_archived

    set_archived(ui.project, ui.draft.name, archived=archived)
    ui.changed(said)


@action("library.archived", "Show or hide what is archived", keys="z", panes="library")
def show_archived(ui: Workbench) -> None:
    pane = ui.part(LibraryPane)
    pane.with_archived = not pane.with_archived
    count = sum(entry.state == "archived" for entry in ui.state.entries.values())
    ui.say(f"{'Showing' if pane.with_archived else 'Hiding'} {count} archived.")


@action(
    "library.delete",
    "Delete it",
    keys="d",
    panes="library",
    needs=[something_open, _on_an_entry, lambda ui: None if ui.draft.saved is None else a_project(ui)],
    shell=lambda ui: ["delete", ui.draft.name, "--yes"] if ui.draft.is_versioned and ui.draft.version else None,
    words="remove",
)
def delete(ui: Workbench) -> None:
    from flowlets.authoring.drafts.deleting import consequences, delete_definition

    draft = ui.draft

    def forget(_: object = None) -> None:
        ui.part(LibraryPane).move(1)
        if ui.draft.ref == draft.ref:
            ui.part(LibraryPane).move(-1)
        ui.state.timelines.pop(draft.ref, None)
        if ui.draft.ref == draft.ref:
            ui.open_any()
        ui.reload()
        ui.say(f"Deleted {draft.title}.")

    def remove() -> None:
        ui.run(lambda _: delete_definition(ui.project, draft.ref), forget, label="deleting", hold=True)

    if draft.saved is None:
        edits = counted(len(ui.state.timelines[draft.ref].moments), "edit")
        ui.show(
            confirm(f"Delete {draft.title}?", f"It was never saved, so its {edits} will be lost.", "delete", forget)
        )
    else:
        ui.show(confirm(f"Delete {draft.title}?", consequences(ui.project, draft.ref), "delete", remove))


@action("library.next_kind", "Go to the next heading", keys="]", panes="library")
def next_kind(ui: Workbench) -> None:
    ui.part(LibraryPane).move_to_section(1)


@action("library.previous_kind", "Go to the previous heading", keys="[", panes="library")
def previous_kind(ui: Workbench) -> None:
    ui.part(LibraryPane).move_to_section(-1)


@action(
    "library.update",
    "Fetch the shared libraries",
    keys="L",
    panes="library",
    needs=[a_project],
    shell=lambda _: ["library", "update"],
)
def update_libraries(ui: Workbench) -> None:
    from flowlets.project import libraries
    from flowlets.project.project import Project

    project = Project(ui.project.root, ui.project.env or "")  # [libraries] may have been edited since the app started
    if project.settings.libraries:
        ui.run(lambda job: libraries.update(project, job), partial(_fetched, ui), label="fetching", hold=True)
    else:
        add_library(ui)


@action("library.share", "Add a shared library", needs=[a_project], shell=lambda _: ["library", "add", "NAME", "URL"])
def add_library(ui: Workbench) -> None:
    from flowlets.project import libraries
    from flowlets.tui.kit.fields import Text
    from flowlets.tui.kit.form import Form

    def accept(form: Form) -> None:
        name, location, ref = form["name"], form["location"], form["ref"]
        form.run("fetching", lambda job: [libraries.add(ui.project, job, name, location, ref)], partial(_fetched, ui))

    fields = [
        Text("name", None, "Its flowlets will be NAME/ID.", required=True),
        Text("location", None, "The git URL or the folder of another project.", required=True),
        Text("ref", None, "A branch, tag or commit.", placeholder="HEAD"),
    ]
    ui.show(Form("Add a library", fields, accept, verb="fetch"))


def _fetched(ui: Workbench, states: list[LibraryState]) -> None:
    ui.reload()
    new = [reference for state in states for reference in state.new]
    what = listed(new) if len(new) <= 2 else counted(len(new), "version")
    ui.say(f"Fetched {what}. No pipeline changes." if new else "Nothing is new.", "good")


@action(
    "library.check",
    "Check the whole project",
    keys="!",
    panes="library",
    shell=lambda _: ["check"],
    words="validate lint errors",
)
def check(ui: Workbench) -> None:
    from flowlets.authoring.adopt.adoption import hints
    from flowlets.build import check as checking

    ui.run(
        lambda job: (checking.check(ui.project, job), hints(ui.project)),
        lambda found: ui.show(report_view(*found)),
        label="checking",
        hold=True,
    )


def report_view(report: Report, hints: list[str]) -> TextView:
    def body(width: int) -> list[Line]:
        total = f"{counted(report.files, 'file')}, {counted(len(report.faults), 'error')}"
        lines: list[Line] = [[(f"✗ {total}", "error") if report.faults else (f"✓ {total}", "good")]]
        for error in report.faults:
            lines += [[], *error_lines(error, width)]
        for label, notes in (("skipped", report.skipped), ("note", report.outdated), ("hint", hints)):
            lines += [line for note in notes for line in ([], *wrap(f"{label}: {note}", width, "muted"))]
        return lines

    return TextView("Check", body)
