"""Holds what panes, dialogs and actions work through: the open draft, the focus, the dialogs and the tasks."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from flowlets.authoring.drafts.draft import Draft, Ref, Selection, Trial
from flowlets.authoring.drafts.loading import load
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.project.project import Project
from flowlets.tui.kit.dialogs import error_view
from flowlets.tui.kit.keymap import Action, Keymap, key_label
from flowlets.tui.kit.layout import WIDE, Frame
from flowlets.tui.kit.lines import GAP, Line, acting, joined
from flowlets.tui.kit.tasks import Task, Tasks
from flowlets.tui.kit.themes import Theme
from flowlets.tui.kit.views import Dialog, View
from flowlets.tui.state import State, UndoEntry, UndoStack

if TYPE_CHECKING:
    from flowlets.authoring.scratch import ScratchProject


_MOST_NOTICES = 200

T = TypeVar("T")
P = TypeVar("P", bound="Part")


class Terminal(Protocol):
    """What the workbench needs of the application around it."""

    look: Theme
    frame: Frame
    ui: Workbench
    painted: threading.Event  # set while the screen shows all that has happened

    @property
    def size(self) -> tuple[int, int]: ...
    def post(self, change: Callable[[], object]) -> None: ...
    def copy_to_clipboard(self, text: str) -> None: ...
    def read_preferences(self) -> None: ...
    def move_to(self, project: Project) -> Workbench: ...
    def lent(self) -> AbstractContextManager[None]: ...
    def redraw(self) -> None: ...
    def action_suspend_process(self) -> None: ...
    def exit(self) -> None: ...


class Part:
    """Something that lives as long as the workbench: a pane, or a service such as the autosaver."""

    def __init__(self, ui: Workbench) -> None:
        self.ui = ui

    def begin(self) -> None:
        """Called once the engine is loaded."""

    def sync(self) -> None:
        """Called after every key and every finished task, seen or not: the place to notice changes and start work."""

    def shut_down(self) -> None:
        """Called when the app ends, or leaves the project."""


class Pane(Part, View):
    name = ""
    ui: Workbench

    @property
    def focused(self) -> bool:
        return self.ui.focus == self.scope and all(dialog.place == "footer" for dialog in self.ui.dialogs)

    def title(self) -> Line:
        return [(self.name, "title")]

    def wanted_height(self) -> int:
        """How many rows it could fill, for the panes that share the screen with the preview."""
        return 0


class Workbench:
    def __init__(
        self,
        app: Terminal,
        project: Project,
        scratch: ScratchProject | None,
        parts: Sequence[type[Part]],
        actions: Sequence[Action],
    ) -> None:
        self.app, self.project, self.scratch = app, project, scratch
        self.ready = False  # the engine is loaded; until then views only draw
        self.state = State()
        self.keys = Keymap(actions)
        self.tasks = Tasks(app.post)
        self.dialogs: list[Dialog] = []
        self.focus, self.upper, self.zoomed = "library", "ops", False
        self.rows_alone = False  # a bare file has the whole screen, until it is edited or another pane is wanted
        self.message: Line = []  # in the footer, until the next key
        self.trail: list[tuple[UndoStack, str]] = []  # where each jump came from
        self.parts: list[Part] = []
        for part in parts:  # one may ask for those before it
            self.parts.append(part(self))
        self.panes = {part.scope: part for part in self.parts if isinstance(part, Pane)}
        self._errors: set[str] = set()

    @property
    def root(self) -> Path:
        return self.project.root

    @property
    def name(self) -> str:
        return "no project" if self.scratch else self.project.name

    @property
    def read_only(self) -> bool:
        """Of the project. Edits can still be tried out in it."""
        return not any(os.access(folder, os.W_OK) for folder in (self.root, self.project.store_folder))

    @property
    def journal_folder(self) -> Path:
        return self.scratch.journal_folder if self.scratch else self.project.cache_folder / "unsaved"

    @property
    def memory_file(self) -> Path:
        return self.project.cache_folder / "app.toml"

    @property
    def queries_file(self) -> Path:
        return (
            self.scratch.journal_folder.parent.parent if self.scratch else self.project.cache_folder
        ) / "queries.toml"

    @property
    def draft(self) -> Draft:
        if self.state.draft is None:
            raise FlowletsError("nothing is open")
        return self.state.draft

    @property
    def active(self) -> View:
        """Where keys go."""
        return self.dialogs[-1] if self.dialogs else self.panes[self.focus]

    @property
    def side_by_side(self) -> bool:
        return self.app.size[0] >= WIDE and not self.zoomed

    def part(self, kind: type[P]) -> P:
        return next(part for part in self.parts if isinstance(part, kind))

    def focus_on(self, scope: str) -> None:
        self.focus = scope
        if scope != "preview":
            self._show_the_panes()
        if scope in ("ops", "graph"):
            self.upper = scope

    def _show_the_panes(self) -> None:
        if self.rows_alone:
            self.zoomed = self.rows_alone = False

    def open(self, ref: Ref, version: str | None = None, select: Selection | None = None, jump: bool = False) -> None:
        """Show a definition with its unsaved edits, or an old version of it, read-only."""

        timeline = None if version else self.state.timelines.get(ref)
        if timeline is None:
            trial = self.state.trials.get("/".join(ref), Trial())
            timeline = UndoStack.starting(replace(load(self.project, ref, version), trial=trial))
        self.enter(timeline, jump=jump)
        if select:
            self.select(select)

    def open_any(self, *wanted: Ref | None) -> None:
        """Open the first of `wanted` that is there, else the first pipeline, else the first source."""
        catalog = self.project.catalog
        firsts = [Ref(kind, name) for kind in ("pipeline", "source") for name in catalog.names(kind)[:1]]
        for ref in filter(None, [*wanted, *firsts]):
            try:
                return self.open(ref)
            except FlowletsError:
                continue
        self.state.timeline = None
        return None

    def enter(self, timeline: UndoStack, *, jump: bool = False) -> None:
        state = self.state
        if jump and state.timeline:
            self.trail.append((state.timeline, self.focus))
        if (left := state.timeline) and left is not timeline and len(left.moments) == 1 and not left.now.draft.unsaved:
            # It was only looked at, so there is nothing to keep, nor to hold against the disk.
            state.timelines = {ref: kept for ref, kept in state.timelines.items() if kept is not left}
        if not timeline.now.draft.read_only:
            state.timelines[timeline.now.draft.ref] = timeline
        state.timeline, state.tentative = timeline, None

    def select(self, selection: Selection) -> None:
        if self.state.timeline:
            self.state.timeline.select(selection)

    def edit(self, draft: Draft, label: str, select: Selection | None = None) -> None:
        """Make `draft` the next state. `label` names the edit for undo: "add filter"."""
        current = self.draft
        if current.read_only and draft.data is not current.data:
            raise FlowletsError(current.read_only)
        assert self.state.timeline
        self.state.timeline.record(draft, label, select)
        self._show_the_panes()
        if draft.kind == "pipeline" and len(draft.steps) > len(current.steps):
            from flowlets.authoring.steps import result_notice

            if told := result_notice(self.project, current, draft):
                self.say(told, "warn")
        if draft.trial != current.trial:
            self.state.trials["/".join(draft.ref)] = draft.trial
        self.state.tentative = None

    def try_out(self, draft: Draft, selection: Selection | None = None) -> None:
        """Preview `draft` until the dialog that is open closes."""
        wanted = selection or self.state.selection
        self.state.tentative = UndoEntry(draft, draft.nearest(wanted)._replace(stream=selection and selection.stream))

    def reload(self) -> None:
        """Notice that files have changed."""
        self.state.generation += 1

    def changed(self, text: str) -> None:
        """Say what an action did to the project's files, and read them again."""
        self.reload()
        self.say(text, "good")

    def show(self, dialog: Dialog) -> None:
        dialog.ui = self
        self.dialogs.append(dialog)

    def close(self, dialog: Dialog) -> None:
        if dialog in self.dialogs:
            self.dialogs.remove(dialog)
            dialog.shut_down()
        if all(dialog.place in ("center", "footer") for dialog in self.dialogs):
            self.state.tentative = self.state.typed = None

    def say(self, text: str, style: str = "") -> None:
        self.message = [(text, style)]

    def tell(self, notices: Sequence[str]) -> None:
        """Keep notices, and say so after whatever is being said."""
        if not notices:
            return
        self.state.notices = dict.fromkeys([*self.state.notices, *notices][-_MOST_NOTICES:])
        key = self.key_for("app.notices")
        count = acting([(f"{key}: {counted(len(notices), 'notice')}", "warn bold")], "app.notices")
        self.message = joined([count, self.message or [(notices[0], "warn")]], GAP)

    def fail(self, error: FlowletsError) -> None:
        self.show(error_view(error))

    def copy(self, text: str) -> None:
        self.app.copy_to_clipboard(text)
        self.say(f"Copied {shown(text, 24)}. Not in the clipboard? {self.key_for('app.write')} saves to a file.")

    def do(self, id: str) -> None:
        action = self.keys.actions[id]
        if reason := action.why_disabled(self):
            self.say(f"{action.text}: {reason}", "warn")
        else:
            action.handler(self)

    def key_for(self, id: str) -> str:
        """How to reach an action, for a message."""
        action = self.keys.actions[id]
        return key_label(action.keys[0]) if action.keys else f": {action.text}"

    def run(
        self,
        work: Callable[[Job], T],
        done: Callable[[T], object] | None = None,
        *,
        failed: Callable[[FlowletsError], object] | None = None,
        label: str = "",
        slot: str | None = None,
        hold: bool = False,
        patience: float = 0,
        background: bool = False,
    ) -> Job:
        """Do `work` in a thread. It cancels the last task of its `slot`.

        With `hold`, keys wait until it ends. With `patience`, they wait at most so many seconds, so that keys which
        were typed ahead usually find what they were meant for, and slow work still blocks nothing.
        """
        job = Job(watched=bool(label))

        def finish(result: T) -> None:
            if done:
                done(result)
            if hold or background or (label and not slot and not patience):  # the preview shows its own
                self.app.ui.tell(job.notices)  # `done` may have moved the app to another project

        self.tasks.start(Task(job, label, slot, hold, patience, background), work, finish, failed or self.fail)
        return job

    def post(self, function: Callable[[], Any]) -> None:
        """From any thread: run `function` on the interface's."""
        self.app.post(function)

    def sync(self) -> None:
        """Let everything catch up with the state. An error here would recur at every key, so each shows once."""
        parts: list[Dialog | Part] = [*self.dialogs, *self.parts]
        for part in parts if self.ready else ():
            try:
                part.sync()
            except FlowletsError as error:
                if str(error) not in self._errors:
                    self._errors.add(str(error))
                    self.fail(error)

    def begin(self) -> None:
        """Once the engine is loaded."""
        self.ready = True
        for part in self.parts:
            part.begin()

    def take_over(self, other: Workbench) -> None:
        """Go on with the drafts of `other`."""
        self.keys, self.focus, self.upper = other.keys, other.focus, other.upper
        self.state.timeline, self.state.timelines = other.state.timeline, other.state.timelines
        self.state.trials = other.state.trials
        self.begin()

    def shut_down(self) -> None:
        self.tasks.close()
        parts: list[Dialog | Part] = [*self.dialogs, *self.parts]
        for part in parts:
            part.shut_down()
