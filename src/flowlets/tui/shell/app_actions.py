"""Provides the palette, help, copying, themes and quitting."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from pathlib import Path

from flowlets.disk import write_file
from flowlets.model.errors import FlowletsError, Location
from flowlets.tui.actions import Actions
from flowlets.tui.frame import compose
from flowlets.tui.kit.dialogs import Answer, Item, ListFilter, Picker, Question, TextView
from flowlets.tui.kit.fields import Text, as_path, file_path
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.keymap import EVERYWHERE, Action, key_label
from flowlets.tui.kit.preferences import config_folder, remember_theme, starting_config
from flowlets.tui.kit.themes import load_theme, svg, theme_files
from flowlets.tui.workbench import Workbench

action = Actions()


def _can_copy(ui: Workbench) -> str | None:
    return None if ui.active.copy() else "there is nothing to copy here"


@action("app.palette", "Find a command", keys=":", hint="commands")
def palette(ui: Workbench) -> None:
    """Those of this pane come first. One of another pane moves the focus there."""
    here = ui.keys.within(ui.focus)
    others = [
        candidate
        for candidate in ui.keys.actions.values()
        if candidate not in here and set(candidate.scopes) & set(ui.panes)
    ]
    others.sort(key=lambda candidate: "preview" not in candidate.scopes)  # most questions are about rows

    def run(chosen: Action) -> None:
        if chosen in others:
            ui.focus_on(next(scope for scope in chosen.scopes if scope in ui.panes))
            ui.sync()
        ui.do(chosen.id)

    def item(candidate: Action) -> Item:
        why_not = candidate.why_disabled(ui)
        pane = (
            f"{list(ui.panes).index(candidate.scopes[0]) + 1} "
            if candidate in others and candidate.scopes[0] in ui.panes
            else ""
        )
        key = pane + key_label(candidate.keys[0]) if candidate.keys else ""
        return Item(
            candidate.text,
            candidate,
            why_not or "",
            key,
            dim=bool(why_not),
            words=f"{candidate.words} {candidate.hint}",
        )

    items = [
        item(candidate)
        for candidate in (*here, *others)
        if not candidate.id.startswith("move.") and candidate.id != "app.palette"
    ]
    ui.show(Picker("Commands", sorted(items, key=lambda item: item.dim), run, verb="run", by_words=True))


@action("app.help", "Show the keys", keys="?", panes=EVERYWHERE, hint="help", words="help shortcuts bindings")
def show_help(ui: Workbench) -> None:
    from flowlets.tui.shell.help import Help

    ui.show(Help(ui))


@action(
    "app.filter", "Filter the list", keys="/", panes="library versions project help", hint="filter", words="search find"
)
def filter_list(ui: Workbench) -> None:
    ui.show(ListFilter(ui.active))


@action("app.copy", "Copy what is selected", keys="y", panes=EVERYWHERE, needs=[_can_copy], words="yank clipboard")
def copy(ui: Workbench) -> None:
    ui.copy(ui.active.copy() or "")


@action("app.write", "Write what is selected to a file", keys="Y", panes=EVERYWHERE, needs=[_can_copy])
def write(ui: Workbench) -> None:
    _ask_for_file(ui, ui.active.copy() or "", "copied.txt")


@action("app.picture", "Take a picture of the screen, as SVG", words="screenshot")
def picture(ui: Workbench) -> None:
    _ask_for_file(ui, svg(compose(ui, *ui.app.size).rows, ui.app.look), "flowlets.svg")


def _ask_for_file(ui: Workbench, text: str, proposal: str) -> None:
    def accept(form: Form) -> None:
        path = as_path(form["file"])
        if os.path.lexists(path):
            raise FlowletsError("there is such a file already", "choose another name", Location(keys=("file",)))
        write_file(path, text.removesuffix("\n").encode(errors="replace") + b"\n")
        ui.say(f"Saved to {path.absolute()}", "good")

    field = Text("file", text=proposal, proposed=True, required=True, complete=file_path())
    ui.show(Form("Save to a file", [field], accept, verb="save"))


@action("app.shell", "Show this as a shell command", keys="$", panes=EVERYWHERE)
def shell_commands(ui: Workbench) -> None:
    inside = Path.cwd().is_relative_to(ui.root)
    start = ["flowlets"] if inside else ["flowlets", "-C", str(ui.root)]
    able = [
        candidate
        for candidate in ui.keys.within(ui.active.scope, dialog=bool(ui.dialogs))
        if not candidate.why_disabled(ui)
    ]
    found = {
        shlex.join([*start, *words]): candidate
        for candidate in able[::-1]
        if candidate.shell and (words := candidate.shell(ui))
    }
    if not found or ui.scratch:
        ui.say("Shell commands need a project." if ui.scratch else "Nothing here has a shell command.", "warn")
        return

    def take(command: str) -> None:
        ui.show(TextView("Shell command", command))
        ui.copy(command)

    short = len(shlex.join(start)) + 1
    items = [Item(command[short:], command, candidate.text) for command, candidate in reversed(found.items())]
    ui.show(Picker("flowlets …", items, take, verb="copy", width=120))


@action("app.theme", "Choose a theme", words="colours colors dark light")
def choose_theme(ui: Workbench) -> None:
    ui.show(ThemePicker(ui))


@action("app.configure", "Rebind keys, in $EDITOR", words="config preferences settings")
def configure(ui: Workbench) -> None:
    from flowlets.tui.saving.editor import run_editor

    run_editor(ui, starting_config())
    ui.app.read_preferences()


@action("app.reload", "Reload the files, and redraw the screen", keys="ctrl+l")
def reload(ui: Workbench) -> None:
    ui.reload()
    ui.app.redraw()


@action("app.suspend", "Suspend to the shell", keys="ctrl+z")
def suspend(ui: Workbench) -> None:
    ui.app.action_suspend_process()


@action(
    "app.stop",
    "Stop long work",
    keys="ctrl+c",
    needs=[lambda ui: None if ui.tasks.slow() else "nothing is running"],
    words="cancel interrupt",
)
def stop(ui: Workbench) -> None:
    for task in ui.tasks.slow():
        task.job.cancel()
    ui.say("Stopped.")


@action(
    "app.stop_all",
    "Stop the build",
    keys="ctrl+c",
    needs=[lambda ui: None if any(task.background for task in ui.tasks.running) else "there is none"],
    words="cancel interrupt",
)
def stop_background(ui: Workbench) -> None:
    for task in ui.tasks.running:
        if task.background:
            task.job.cancel()
    ui.say("Stopped. What was finished stays.")


@action("app.quit", "Quit", keys="q ctrl+c", words="exit close leave")
def quit_app(ui: Workbench) -> None:
    if not (unsaved := ui.state.unsaved()):
        ui.app.exit()
        return

    def save() -> None:
        from flowlets.tui.saving.flow import save

        ui.enter(unsaved[0])
        save(ui, then=quit_app)

    def discard() -> None:
        ui.state.timelines.clear()
        ui.app.exit()

    body = "Not saved: " + ", ".join(f"{stack.now.draft.title} ({stack.now.draft.kind})" for stack in unsaved)
    answers = [
        Answer("q", "quit, and offer them at the next start", ui.app.exit),
        Answer("s", "save first", save),
        Answer("D", "discard them, and quit", discard),
    ]
    ui.show(Question("Unsaved edits", body, answers))


class ThemePicker(Picker):
    ui: Workbench

    def __init__(self, ui: Workbench) -> None:
        self._before, files = ui.app.look, theme_files()
        items = [Item(name, name, "yours" * path.is_relative_to(config_folder())) for name, path in files.items()]
        start = next((index for index, name in enumerate(files) if name == self._before.name), 0)
        super().__init__("Theme", items, self._keep, start=start, verb="keep", width=40)

    def sync(self) -> None:
        if self.current and self.current.value != self.ui.app.look.name:
            with suppress(FlowletsError):  # choosing it says what is wrong
                self.ui.app.look = load_theme(self.current.value)

    def cancel(self) -> None:
        self.ui.app.look = self._before
        self.close()

    def _keep(self, name: str) -> None:
        self.ui.app.look = self._before
        self.ui.app.look = load_theme(name)
        remember_theme(name)
