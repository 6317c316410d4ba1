"""Opens the form that makes a source of a file."""

from __future__ import annotations

import glob
import os
from functools import partial
from pathlib import Path

from flowlets.authoring.drafts.draft import Ref
from flowlets.authoring.sources import Added, add_source, suggested_name
from flowlets.connectors.readers.files import EXTENSIONS, without_compression
from flowlets.model.display import counted
from flowlets.model.errors import Ambiguous, FlowletsError
from flowlets.model.source import Source
from flowlets.tui.kit.fields import Text, file_path
from flowlets.tui.kit.form import Form
from flowlets.tui.sources.ambiguity import question
from flowlets.tui.workbench import Workbench


class AddForm(Form):
    ui: Workbench

    def __init__(self, ui: Workbench) -> None:
        self._answers: dict[tuple[str, str], str] = {}  # by file and key
        start = "" if Path.cwd().is_relative_to(ui.root) or ui.scratch else f"{ui.root}/"
        help = "CSV, TSV, JSON, NDJSON, Parquet or xlsx; a folder of them; or a glob such as logs/*.csv."
        self._file = Text("file", None, help, text=start, required=True, complete=file_path(_is_data))
        self._file.typing = True
        self._name = Text("name", None, "What steps call it.")
        super().__init__("Add a file", [self._file, self._name], self._add, change=self._suggest, verb="add")
        self.wanted_width = 90

    def submit(self) -> None:
        """What names no file, and is no glob, stands for the suggestion beside it."""
        typed = self._file.text
        if not os.path.isfile(os.path.expanduser(typed)) and not glob.has_magic(typed) and self._file.take():
            self._file.typing = self._file.text.endswith("/")
            if self._file.typing:
                return
        super().submit()

    def refuse(self, error: FlowletsError) -> None:
        super().refuse(error)
        if isinstance(error, Ambiguous):

            def choose(value: str) -> None:
                self._answers[self["file"], error.key] = value
                self.submit()

            self.ui.show(question(error, choose))

    def _suggest(self, _: Form) -> None:
        self._name.placeholder = suggested_name(Path(self["file"]))

    def _add(self, _: Form) -> None:
        ui, file, name = self.ui, self["file"], self["name"]
        settings = Source.parse({key: value for (of, key), value in self._answers.items() if of == file})

        self.run(
            "reading", lambda job: add_source(ui.project, job, Path(file), name, settings), partial(show_added, ui)
        )


def show_added(ui: Workbench, added: Added) -> None:
    ui.changed(f"Added {added.name}: {counted(added.rows, 'row')}, {counted(len(added.columns), 'column')}.")
    ui.open(Ref("source", added.name))
    ui.focus_on("preview")


def _is_data(name: str) -> bool:
    return without_compression(name.lower()).rpartition(".")[2] in (*EXTENSIONS, "txt")
