"""From the first frame, which needs no engine, to an open definition."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Ref
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.project.listing import entries
from flowlets.tui.disk.memory import recall
from flowlets.tui.disk.recovery import offer_leftovers
from flowlets.tui.library.pane import LibraryPane

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

_SMALL_LIBRARY = 200  # is listed in full before the engine loads; a larger one could keep the keys waiting


def start(ui: Workbench, wanted: Ref | None, painted: threading.Event) -> None:
    """Keys wait until it is done, so that those typed ahead act on what they were meant for."""

    def load(_: Job) -> None:
        painted.wait(2)
        if len(ui.state.entries) <= _SMALL_LIBRARY:
            with suppress(FlowletsError):  # the pane lists it again, and says what is wrong
                ui.post(partial(ui.pane(LibraryPane).take, entries(ui.project, archived=True)))
        import_module("flowlets.build.session")  # in this thread alone: imports must not race

    def loaded(_: None) -> None:
        memory = recall(ui.memory_file)
        ui.state.trials.update(memory.trials)
        ui.begin()
        open_any(ui, wanted, memory.last)
        if wanted and ui.state.draft:
            ui.focus_on("preview" if wanted.kind == "source" else "ops")
        offer_leftovers(ui)
        if scratch := ui.scratch:
            ui.run(lambda _: scratch.stock(), lambda _: ui.reload())

    ui.run(load, loaded, hold=True)


def open_any(ui: Workbench, *wanted: Ref | None) -> None:
    """The first of `wanted` that is there, else the first pipeline, else the first source."""
    catalog = ui.project.catalog
    firsts = [Ref(kind, name) for kind in ("pipeline", "source") for name in catalog.names(kind)[:1]]
    for ref in filter(None, [*wanted, *firsts]):
        try:
            return ui.open(ref)
        except FlowletsError:
            continue
    ui.state.timeline = None
    return None
