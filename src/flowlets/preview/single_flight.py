"""Long work that passes from a cancelled preview to the next one, so that typing does not start it over."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from flowlets.model.job import Job

T = TypeVar("T")

GRACE = 0.6  # seconds in which the next preview can ask for the same work
_POLL = 0.02


@dataclass
class _Piece:
    job: Job
    wanted_by: list[Job] = field(default_factory=list)
    ended: threading.Event = field(default_factory=threading.Event)

    def stop_if_unwanted(self) -> None:
        if all(job.cancelled for job in self.wanted_by):
            self.job.cancel()

    def left(self) -> None:
        asked = len(self.wanted_by)

        def expire() -> None:
            if len(self.wanted_by) == asked:  # else whoever came later has a grace of their own
                self.stop_if_unwanted()

        timer = threading.Timer(GRACE, expire)
        timer.daemon = True
        timer.start()


class SingleFlight:
    def __init__(self) -> None:
        self._pieces: dict[str, _Piece] = {}
        self._lock = threading.Lock()

    def run(self, key: str, job: Job, work: Callable[[Job], T]) -> T:
        """`work` keeps its own result: whoever waited for another's call makes its own afterwards, which is quick."""
        while True:
            job.raise_if_cancelled()
            with self._lock:
                first = key not in self._pieces
                piece = self._pieces.setdefault(key, _Piece(Job(job.emit, watched=job.watched)))
                piece.wanted_by.append(job)
            if first:
                break
            with job.running(piece.left, piece.job.progress):
                while not piece.ended.wait(_POLL):
                    job.raise_if_cancelled()
        try:
            with job.running(piece.left, piece.job.progress):
                result = work(piece.job)
            job.raise_if_cancelled()
            return result
        finally:
            with self._lock:
                del self._pieces[key]
            piece.ended.set()

    def stop_all_but(self, wanted: Callable[[str], bool]) -> None:
        """End the grace of what the newest preview has no use for."""
        with self._lock:
            pieces = [piece for key, piece in self._pieces.items() if not wanted(key)]
        for piece in pieces:
            piece.stop_if_unwanted()
