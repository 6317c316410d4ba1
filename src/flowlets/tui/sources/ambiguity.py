"""Asks how to read a file that can be read in several ways."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from flowlets.model.errors import Ambiguous, FlowletsError
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.workbench import Part, Workbench


def question(error: Ambiguous, choose: Callable[[str], object]) -> Question:
    choices = enumerate(error.choices.items(), 1)
    answers = [
        Answer(str(key), f"{meaning}  ({error.key} = {value!r})", partial(choose, value))
        for key, (value, meaning) in choices
    ]
    body = "\n".join(filter(None, [error.place.file, f"{error.cause[:1].upper()}{error.cause[1:]}."]))
    return Question("Which is right?", body, answers)


class Asker(Part):
    """Puts the question once for each time that the preview meets it."""

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self._asked: FlowletsError | None = None

    def sync(self) -> None:
        ui = self.ui
        error = ui.state.results_for(ui.state.draft).error
        if ui.focus == "library":  # someone only passes by; it asks, or asks again, when they come in
            self._asked = None
        elif isinstance(error, Ambiguous) and not ui.dialogs and str(error) != str(self._asked):
            self._asked = error
            ask(ui)


def ask(ui: Workbench) -> None:
    from flowlets.authoring.sources import set_source_keys, source_behind

    error = ui.state.results.error
    assert isinstance(error, Ambiguous)
    if (name := ui.draft.name if ui.draft.kind == "source" else source_behind(ui.project, error)) is None:
        return

    def choose(value: str) -> None:
        set_source_keys(ui.project, name, {error.key: value})
        ui.reload()

    ui.show(question(error, choose))
