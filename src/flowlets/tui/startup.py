"""Puts the workbench together, and takes it from the first frame, which needs no engine, to an open definition."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Ref
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.project.project import Project
from flowlets.tui.disk.autosave import Autosaver, offer_leftovers, recall
from flowlets.tui.disk.following import Follower, Puller, Watcher
from flowlets.tui.feed import Feed
from flowlets.tui.graph.pane import GraphPane
from flowlets.tui.kit.keymap import Action
from flowlets.tui.library.pane import LibraryPane, listing
from flowlets.tui.ops.pane import OpsPane
from flowlets.tui.preview.pane import PreviewPane
from flowlets.tui.project.pane import ProjectPane
from flowlets.tui.sources.ambiguity import Asker
from flowlets.tui.versions.pane import VersionsPane
from flowlets.tui.workbench import Terminal, Workbench

if TYPE_CHECKING:
    from flowlets.authoring.scratch import ScratchProject


_PANES = (LibraryPane, VersionsPane, OpsPane, GraphPane, PreviewPane, ProjectPane)
PANES = tuple(pane.scope for pane in _PANES)  # in the order of their numbers


def new_workbench(app: Terminal, project: Project, scratch: ScratchProject | None = None) -> Workbench:
    """Its parts catch up with a change in the order in which they stand here."""
    parts = (Follower, *_PANES[:4], Feed, *_PANES[4:], Asker, Puller, Autosaver, Watcher)
    return Workbench(app, project, scratch, parts, all_actions())


@cache
def all_actions() -> tuple[Action, ...]:
    """Gather the one table of actions from every module of a feature whose name ends in `actions`."""
    folders = map(Path, import_module("flowlets.tui").__path__)
    files = sorted(file for folder in folders for file in folder.glob("*/*actions.py"))
    modules = (import_module(f"flowlets.tui.{file.parent.name}.{file.stem}") for file in files)
    return tuple(action for module in modules for action in module.action)


_SMALL_LIBRARY = 200  # is listed in full before the engine loads; a larger one could keep the keys waiting


def start(ui: Workbench, wanted: Ref | None, painted: threading.Event) -> None:
    """Keys wait until it is done, so that those typed ahead act on what they were meant for."""

    def load(_: Job) -> None:
        painted.wait(2)
        if len(ui.state.entries) <= _SMALL_LIBRARY:
            with suppress(FlowletsError):  # the pane lists it again, and says what is wrong
                ui.post(partial(ui.part(LibraryPane).take, listing(ui.project)))
        import_module("flowlets.build.session")  # in this thread alone: imports must not race

    def loaded(_: None) -> None:
        memory = recall(ui.memory_file)
        ui.state.trials.update(memory.trials)
        ui.begin()
        ui.open_any(wanted, memory.last)
        if wanted and ui.state.draft and not (ui.scratch and len(ui.scratch.refs) > 1):
            ui.focus_on("preview" if wanted.kind == "source" else "ops")
        offer_leftovers(ui)
        if scratch := ui.scratch:
            ui.run(lambda _: scratch.stock(), lambda _: ui.reload())

    if ui.scratch and len(ui.scratch.refs) == 1:
        ui.focus_on("preview")
        ui.zoomed = ui.rows_alone = True
    ui.run(load, loaded, hold=True)
