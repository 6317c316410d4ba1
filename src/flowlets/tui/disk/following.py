"""Keeps the open drafts in step with their files, and asks where both have changed."""

from __future__ import annotations

import threading
from contextlib import suppress
from dataclasses import replace

from flowlets.authoring.drafts.draft import Draft, Ref, same
from flowlets.authoring.drafts.loading import load
from flowlets.model.errors import FlowletsError, NeedsData, NotFound
from flowlets.model.job import Job
from flowlets.project.history import History
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.tui.kit.dialogs import Answer, Question
from flowlets.tui.kit.highlight import diff_lines
from flowlets.tui.kit.lines import Line, error_lines, wrap
from flowlets.tui.state import UndoStack
from flowlets.tui.workbench import Part, Workbench


class Follower(Part):
    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self._generation = 0
        self._settings = ui.project.catalog.open(SETTINGS_FILE).text
        self._asked: dict[Ref, Draft] = {}  # what was on disk when a question was last put

    def sync(self) -> None:
        # An open form edits the draft that it began with, so the disk waits until it closes.
        if self._generation != self.ui.state.generation and not self.ui.dialogs and not self.ui.tasks.holding:
            generation = self.ui.state.generation
            if all(self._follow(timeline) for timeline in list(self.ui.state.timelines.values())):
                self._generation = generation
                self._follow_settings()

    def settled(self, timeline: UndoStack) -> bool:
        """Whether it is an edit of what is on disk now. If not, the user is asked, even for a second time."""
        self._asked.pop(timeline.now.draft.ref, None)
        return self._follow(timeline)

    def _follow_settings(self) -> None:
        """The engine is set up by them, time zone and all, so the project is opened anew."""
        ui = self.ui
        if ui.project.catalog.open(SETTINGS_FILE).text != self._settings:
            ui.app.move_to(Project(ui.root, ui.project.env)).sync()

    def _follow(self, timeline: UndoStack) -> bool:
        draft = timeline.now.draft
        try:
            on_disk = load(self.ui.project, draft.ref)
        except NotFound:
            self._gone(timeline)
            return True
        if _alike(draft, on_disk) or (draft.ref in self._asked and _alike(self._asked[draft.ref], on_disk)):
            return True
        if draft.unsaved and not same(draft.data, on_disk.data):
            self._ask(timeline, on_disk)
            return False
        if on_disk.broken or draft.broken:
            timeline.moments, timeline.at = UndoStack.starting(replace(on_disk, trial=draft.trial)).moments, 0
        else:
            timeline.take(on_disk, self._message_of(on_disk) or "the change on disk")
        if timeline is self.ui.state.timeline and (on_disk.broken or not self.ui.message):
            self.ui.say(f"{draft.title} changed on disk, and {'is broken' if on_disk.broken else 'was reloaded'}.")
        return True

    def _gone(self, timeline: UndoStack) -> None:
        ui, draft = self.ui, timeline.now.draft
        if draft.unsaved:
            if draft.saved is not None and draft.kind != "source":
                timeline.rebase(replace(draft, saved=None, version=None))
                ui.say(f"{draft.title} was deleted. Your edits stay, and saving creates it again.", "warn")
            return
        del ui.state.timelines[draft.ref]
        if ui.state.timeline is timeline:
            ui.open_any()

    def _ask(self, timeline: UndoStack, on_disk: Draft) -> None:
        from flowlets.authoring.drafts.changes import changes

        ui, draft = self.ui, timeline.now.draft
        self._asked[draft.ref] = on_disk

        def body(width: int) -> list[Line]:
            said = wrap(f"The {draft.kind} changed on disk, and you have unsaved edits of it too.", width)
            if on_disk.broken:
                return [*said, [], *error_lines(on_disk.broken, width)]
            return [*said, [], *diff_lines(changes(draft.saved or {}, on_disk.data), width)]

        answers = [Answer("m", "keep mine: saving will replace that change", lambda: timeline.rebase(on_disk))]
        if not on_disk.broken:
            take = Answer("t", "take theirs: undo brings mine back", lambda: timeline.take(on_disk, "take theirs"))
            answers = [*self._merging(timeline, on_disk), *answers, take]
        ui.show(Question(f"{draft.title} changed on disk", body, answers))

    def _message_of(self, on_disk: Draft) -> str | None:
        """Find why a pipeline was last saved, as by an upgrade. None after an edit by hand."""
        project, name = self.ui.project, on_disk.name
        with suppress(FlowletsError):
            history = History(project.store_folder, name)
            if on_disk.kind == "pipeline" and history.is_newest(project.catalog.pipeline(name).place.text):
                return history.revision(history.numbers()[-1]).message
        return None

    def _merging(self, timeline: UndoStack, on_disk: Draft) -> list[Answer]:
        from flowlets.authoring.drafts.changes import merged

        draft = timeline.now.draft
        if (both := merged(draft.saved or {}, draft.data, on_disk.data)) is None:
            return []

        def merge() -> None:
            timeline.rebase(on_disk)
            timeline.record(replace(timeline.now.draft, data=both), "merge the change on disk")

        return [Answer("b", "keep both: they touch different parts", merge)]


def _alike(draft: Draft, on_disk: Draft) -> bool:
    unchanged = draft.version == on_disk.version and same(draft.saved, on_disk.saved)
    return unchanged and (draft.unsaved or str(draft.broken) == str(on_disk.broken))


class Watcher(Part):
    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watcher", daemon=True)

    def begin(self) -> None:
        self._thread.start()

    def shut_down(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(1)

    def _watch(self) -> None:
        from flowlets.project.watching import watch

        watch(self.ui.project, lambda: self.ui.post(self.ui.reload), self._stop)


class Puller(Part):
    """Copies a table of a database that was opened with no project, once someone goes to its rows."""

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self._tried: set[str] = set()
        self._copied: set[str] = set()

    def sync(self) -> None:
        ui, draft = self.ui, self.ui.state.draft
        if not (ui.scratch and draft and draft.kind == "source" and draft.name not in self._tried):
            return
        if not isinstance(ui.state.results_for(draft).error, NeedsData):
            return
        if ui.focus == "library" and ui.project.catalog.source(draft.name).value.connection:
            return  # passing by should not load a server
        self._tried.add(draft.name)
        ui.run(
            lambda job: self.copy(job, [draft.name]), lambda _: ui.reload(), label=f"copying {draft.name}", patience=1
        )

    def copy(self, job: Job, names: list[str]) -> None:
        """From a task: copy those of `names` that are tables of a database, once."""
        from flowlets.build.pull import pull_for

        graph = self.ui.project.graph()
        nodes = [node for name in names if (node := graph.source(name)) and node.name not in self._copied]
        pull_for(self.ui.project, job, graph, nodes)
        self._copied.update(node.name for node in nodes)
