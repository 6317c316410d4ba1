"""Edits a definition as text, in $EDITOR."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

from flowlets.authoring.drafts.as_text import data_in, text_of
from flowlets.authoring.drafts.loading import file_for
from flowlets.disk import explaining, write_file
from flowlets.model.errors import FlowletsError, Key, Location
from flowlets.project.documents import read_text
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.lines import error_lines
from flowlets.tui.workbench import Workbench

_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "joe")


def edit_as_text(ui: Workbench) -> None:
    """The file itself where people edit it by hand, so that their comments stay. A version's copy becomes an edit."""
    draft = ui.draft
    file = file_for(ui.project, draft)
    if file and (draft.broken or draft.kind == "source" or (draft.kind == "pipeline" and not draft.unsaved)):
        line = draft.broken.place.find_line() if draft.broken else _line_of_selection(ui, text_of(ui.project, draft))
        run_editor(ui, ui.root / file, line)
        ui.reload()
    else:
        text = text_of(ui.project, draft)
        _edit_copy(ui, text, _line_of_selection(ui, text))


def run_editor(ui: Workbench, path: Path, line: int | None = None) -> None:
    command = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("nano" if shutil.which("nano") else "vi")
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    if not words or not shutil.which(words[0]):
        raise FlowletsError(f"cannot start the editor {command!r}", "set EDITOR in your shell")
    at = [f"+{line}"] if line and Path(words[0]).name in _TAKE_A_LINE else []
    with explaining("start", words[0]):
        with ui.app.lent():
            ended = _run([*words, *at, str(path.absolute())])
        if isinstance(ended, OSError):
            raise ended
    if ended:
        raise FlowletsError(f"{words[0]} ended with status {ended}, so nothing was taken from it")


def _run(command: list[str]) -> int | OSError:
    """It raises nothing, since Textual takes the terminal back only after a block that ends well."""
    before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is for the editor
    try:
        return subprocess.run(command, check=False).returncode
    except OSError as error:
        return error
    finally:
        signal.signal(signal.SIGINT, before)


def _edit_copy(ui: Workbench, text: str, line: int | None) -> None:
    draft = ui.draft
    copy = ui.project.cache_folder / f"editing-{os.getpid()}" / f"{draft.name}.toml"
    write_file(copy, text, private=True)
    run_editor(ui, copy, line)  # if the editor is killed, the copy stays for it to recover
    text = read_text(copy, draft.title)
    shutil.rmtree(copy.parent, ignore_errors=True)
    try:
        data = data_in(draft, text)
    except FlowletsError as error:
        _offer_again(ui, text, error)
        return
    if text == text_of(ui.project, draft):
        ui.say("Nothing changed.")
    else:
        ui.edit(replace(draft, data=data, text=text if draft.kind == "pipeline" else None), "edit as text")


def _offer_again(ui: Workbench, text: str, error: FlowletsError) -> None:
    answers = [
        Answer("e", "edit it again", lambda: _edit_copy(ui, text, error.place.find_line())),
        Answer("D", "discard what I typed"),
    ]
    ui.show(Question("That text cannot be read", lambda width: error_lines(error, width), answers, insist=True))


def _line_of_selection(ui: Workbench, text: str) -> int | None:
    draft, (step, op, _) = ui.draft, ui.state.selection
    names = [step["name"] for step in draft.steps]
    keys: tuple[Key, ...] = ("steps", names.index(step)) if draft.has_steps and step in names else ()
    return Location(keys=(*keys, "ops", op) if op is not None and op >= 0 else keys, text=text).find_line()
