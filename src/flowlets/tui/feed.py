"""Keeps a preview running for whatever is shown, and hands what it finds to the panes."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.preview.rows import PreviewRows
from flowlets.tui.state import Count, Results
from flowlets.tui.workbench import Part, Workbench

if TYPE_CHECKING:
    from flowlets.preview.outcome import Preview
    from flowlets.preview.previewer import Previewer
    from flowlets.preview.reader import PreviewReader


T = TypeVar("T")

_TYPE_AHEAD = 0.3  # seconds for which keys in the preview wait for the rows that they are meant for
_VERDICT = 2  # seconds for which keeping an edit waits to hear whether it runs


class Feed(Part):
    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.preview: Preview | None = None  # the newest word, which is about an earlier state while `pending`
        self.rows: PreviewRows | None = None  # those on the screen
        self.error: FlowletsError | None = None
        self.pending = False  # `rows` and `error` are of an earlier state
        self.kept = False  # `rows` are the last good ones, from before the edit that failed
        self.job = Job()
        self._asked: tuple[Draft, Selection, int] | None = None
        self._answered: threading.Event | None = None  # until keys have waited for it
        self._answer = threading.Event()
        self._previewer: Previewer | None = None
        self._starting = threading.Lock()

    @property
    def previewer(self) -> Previewer:
        """It loads the engine, so take it in a task."""
        from flowlets.preview.previewer import Previewer

        with self._starting:
            if self._previewer is None or self._previewer.project is not self.ui.project:
                self._previewer = Previewer(self.ui.project)
            return self._previewer

    @property
    def stopped(self) -> bool:
        return self.job.cancelled and not (self.preview and self.preview.done and not self.pending)

    def current(self) -> Preview | None:
        """The newest word, if it is about the draft that is shown."""
        shown = self.ui.state.shown
        return self.preview if self.preview and shown and self.preview.draft is shown.draft else None

    def ask(
        self,
        rows: PreviewRows,
        work: Callable[[PreviewReader], T],
        done: Callable[[T], object] | None,
        label: str,
        slot: str,
        patience: float = 0,
    ) -> Job:
        """A task that reads more about `rows`."""

        def read(job: Job) -> T:
            with self.previewer.reading(job, rows) as reader:
                return work(reader)

        def failed(error: FlowletsError) -> None:
            if rows is self.rows:
                self.error = error
            else:
                self.ui.say(f"{label.capitalize()} failed: {error.cause}", "error")

        return self.ui.run(read, done, failed=failed, label=label, slot=slot, patience=patience)

    def when_answered(self, then: Callable[[], object]) -> None:
        """Call `then` once the preview has rows or an error for what is shown, or is too slow to wait for."""
        answered = self._answer
        self.ui.run(lambda _: answered.wait(_VERDICT), lambda _: then(), hold=True)

    def sync(self) -> None:
        state, asked = self.ui.state, self._asked
        if (shown := state.shown) is None:
            self.ui.tasks.cancel("preview")
            self.preview = self.rows = self.error = self._asked = None
        elif not (asked and asked[0] is shown.draft and asked[1:] == (shown.selection, state.generation)):
            self._asked = shown.draft, shown.selection, state.generation
            self._start(*self._asked)
        if (answered := self._answered) and self.pending and self.ui.focus == "preview" and not self.ui.dialogs:
            self._answered = None
            self.ui.run(lambda job: answered.wait(_TYPE_AHEAD), hold=True)

    def _start(self, draft: Draft, selection: Selection, generation: int) -> None:
        asked, answered = self._asked, threading.Event()

        def take(preview: Preview) -> None:
            if asked is self._asked:
                self._take(preview)

        def report(preview: Preview) -> None:
            self.ui.post(lambda: take(preview))
            if preview.rows or preview.error:
                answered.set()

        def work(job: Job) -> None:
            try:
                self.ui.app.painted.wait(_TYPE_AHEAD)  # of a burst of keys, only the last needs a preview
                job.raise_if_cancelled()
                self.previewer.preview(job, draft, selection, report, generation)
            finally:
                answered.set()

        def failed(error: FlowletsError) -> None:
            self.rows, self.error, self.pending = None, error, False

        self.pending, self._answered, self._answer = True, answered, answered
        self.job = self.ui.run(work, failed=failed, label="previewing", slot="preview")

    def _take(self, preview: Preview) -> None:
        before, self.preview = self.preview, preview
        if before and before.draft.ref != preview.draft.ref:
            self.rows = None
        self.ui.state.results = _results(preview)
        if not preview.rows and not preview.error:
            return
        # While someone types, most texts are faulty, and other rows for each would only flicker.
        self.kept = bool(preview.error and self.rows and self.ui.state.tentative)
        self.error, self.pending = preview.error, False
        if not self.kept:
            self.rows = preview.rows


def _results(preview: Preview) -> Results:
    return Results(
        draft=preview.draft,
        columns=dict(preview.op_columns),
        counts={point: Count(*tally) for point, tally in preview.op_counts.items()},
        stream_columns=dict(preview.stream_columns),
        stream_counts={name: Count(*tally) for name, tally in preview.stream_counts.items()},
        error=preview.error or preview.step_error,
    )
