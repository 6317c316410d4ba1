"""The line between a piece of engine work and whoever waits for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flowlets.model.errors import Cancelled

_REPEAT_AFTER = 0.2  # seconds


class Job:
    """Carries notices and progress out, and cancellation in. Any thread may read it or cancel it."""

    def __init__(self, on_notice: Callable[[str], None] | None = None, *, watched: bool = False) -> None:
        self.watched = watched  # someone will ask for `percent`, which costs the engine a little
        self.notices: list[str] = []
        self.stage = ""  # what is being done, such as "reading orders.csv"
        self.cancelled = False
        self._on_notice = on_notice
        self._running: list[tuple[Callable[[], object], Callable[[], float]]] = []
        self._lock = threading.Lock()

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            if self._on_notice:
                self._on_notice(text)

    def percent(self) -> float | None:
        """How far the current query is, if the engine can tell."""
        with self._lock:
            return max((done for _, progress in self._running if (done := progress()) >= 0), default=None)

    def cancel(self) -> None:
        """The engine forgets an interrupt that falls between two queries, so it is repeated until the work ends."""
        with self._lock:
            self.cancelled = True
            for interrupt, _ in self._running:
                interrupt()
            if self._running:
                again = threading.Timer(_REPEAT_AFTER, self.cancel)
                again.daemon = True
                again.start()

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    @contextmanager
    def running(self, interrupt: Callable[[], object], progress: Callable[[], float]) -> Iterator[None]:
        with self._lock:
            self.raise_if_cancelled()
            self._running.append((interrupt, progress))
        try:
            yield
        finally:
            with self._lock:
                self._running.remove((interrupt, progress))
