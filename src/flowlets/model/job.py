"""Connects a piece of work to whoever waits for it: events go out, and cancellation comes in."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from flowlets.model.errors import Cancelled
from flowlets.model.events import (
    Event,
    Message,
    NodeFinished,
    NodeStarted,
    NodeState,
    Notice,
    RowsRejected,
    RowsWarned,
    StageChanged,
)
from flowlets.model.secrets import redact

Listener = Callable[[Event], object]

_REPEAT_AFTER = 0.2  # seconds


class Job:
    """Carries events out and cancellation in. Any thread may use it; a listener runs on the thread that emits."""

    def __init__(self, *listeners: Listener, watched: bool = False) -> None:
        self.watched = watched  # someone will ask for `percent`, which costs the engine a little
        self.listeners = list(listeners)
        self.cancelled = False
        self.recorded = False  # whether its nodes are going into the run history
        self._messages: dict[str, Message] = {}
        self._stage = ""
        self._running: list[tuple[Callable[[], object], Callable[[], float]]] = []
        self._lock = threading.Lock()

    def emit(self, event: Event) -> None:
        """Tell the listeners. A message is told once, however often the work comes across it."""
        if isinstance(event, Message):
            with self._lock:
                if str(event) in self._messages:
                    return
                self._messages[str(event)] = event
        for listener in list(self.listeners):
            listener(event)

    def notice(self, text: str) -> None:
        self.emit(Notice(redact(text)))

    @property
    def messages(self) -> list[Message]:
        return list(self._messages.values())

    @property
    def notices(self) -> list[str]:
        """The text of every message so far."""
        return list(self._messages)

    @property
    def stage(self) -> str:
        """What is being done, such as "reading orders.csv"."""
        return self._stage

    @stage.setter
    def stage(self, stage: str) -> None:
        if stage != self._stage:
            self._stage = stage
            self.emit(StageChanged(stage))

    @contextmanager
    def doing(self, stage: str) -> Iterator[None]:
        """Show `stage` for as long as the block lasts."""
        before, self.stage = self.stage, stage
        try:
            yield
        finally:
            self.stage = before

    @contextmanager
    def node(self, name: str, *, only_if_changed: bool = False) -> Iterator[NodeJob]:
        """Report the block as work on one pipeline or source, with a job of its own. Several may run at once.

        `only_if_changed` reports no start, and no end either if the state is `unchanged`.
        """
        job, started = NodeJob(self, name), time.monotonic()
        with self.running(job.cancel, job.progress):
            if not only_if_changed:
                job.emit(NodeStarted())
            try:
                yield job
            except BaseException as error:
                stopped = isinstance(error, Cancelled) or not isinstance(error, Exception)
                job.state, job.detail = "interrupted" if stopped else "failed", str(error)
                raise
            finally:
                if not (only_if_changed and job.state == "unchanged"):
                    job.emit(job.finished(time.monotonic() - started))

    def percent(self) -> float | None:
        """How far the current query is, if the engine can tell."""
        return done if (done := self.progress()) >= 0 else None

    def progress(self) -> float:
        """`percent` as `running` takes it: negative if it is unknown."""
        with self._lock:
            return max((progress() for _, progress in self._running), default=-1)

    def cancel(self) -> None:
        """Stop the work. The engine forgets an interrupt between two queries, so it is repeated until the work ends."""
        with self._lock:
            first, self.cancelled = not self.cancelled, True
        if first:
            self._interrupt()

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    @contextmanager
    def running(self, interrupt: Callable[[], object], progress: Callable[[], float]) -> Iterator[None]:
        """Let `cancel` and `percent` reach what the block runs."""
        with self._lock:
            self.raise_if_cancelled()
            self._running.append((interrupt, progress))
        try:
            yield
        finally:
            with self._lock:
                self._running.remove((interrupt, progress))

    def _interrupt(self) -> None:
        with self._lock:
            for interrupt, _ in self._running:
                interrupt()
            if self._running:
                again = threading.Timer(_REPEAT_AFTER, self._interrupt)
                again.daemon = True
                again.start()


class NodeJob(Job):
    """The job of one pipeline or source. The work sets `state`, `rows` and `detail`; an error sets them itself."""

    def __init__(self, parent: Job, name: str) -> None:
        super().__init__(parent.emit, watched=parent.watched)
        self.name, self.recorded = name, parent.recorded
        self.state: NodeState = "built"
        self.rows: int | None = None
        self.detail = ""
        self._parent = parent

    def emit(self, event: Event) -> None:
        if isinstance(event, StageChanged):
            self._parent._stage = event.stage
        super().emit(event if event.node else replace(event, node=self.name))

    def ends(self, state: NodeState, detail: str) -> None:
        self.state, self.detail = state, detail

    @property
    def own_messages(self) -> list[Message]:
        """Those that are not about a target which it brought up to date."""
        return [message for message in self.messages if message.node == self.name]

    def finished(self, seconds: float) -> NodeFinished:
        own = self.own_messages
        rejected = sum(message.rows for message in own if isinstance(message, RowsRejected))
        warnings = sum(message.rows for message in own if isinstance(message, RowsWarned))
        return NodeFinished(self.state, seconds, self.rows, rejected, warnings, self.detail, tuple(self.notices))


def each_message(show: Callable[[str], object]) -> Listener:
    """A listener that gives the text of each message to `show`."""
    return lambda event: show(str(event)) if isinstance(event, Message) else None
