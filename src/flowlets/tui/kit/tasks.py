"""Runs work off the interface's thread, and brings its result back to it."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.job import Job

SHOWN_AFTER = 0.25  # seconds; quicker work shows no progress, which would only flicker


@dataclass(eq=False)
class Task:
    job: Job
    label: str
    slot: str | None
    hold: bool
    patience: float = 0
    background: bool = False  # it goes on while people do other things, so Escape leaves it alone
    started: float = field(default_factory=time.monotonic)

    def progress(self) -> str:
        percent = self.job.percent()
        elapsed = f"{time.monotonic() - self.started:.0f}s" if percent is None else f"{percent:.0f}%"
        return f"{self.job.stage or self.label} {elapsed}"


class Tasks:
    def __init__(self, post: Callable[[Callable[[], object]], None]) -> None:
        """`post` runs a function on the interface's thread."""
        self.running: list[Task] = []
        self._post = post
        self._pool = ThreadPoolExecutor(max_workers=8, thread_name_prefix="task")
        self._closed = threading.Event()

    def start(
        self,
        task: Task,
        work: Callable[[Job], Any],
        done: Callable[[Any], object] | None,
        failed: Callable[[FlowletsError], object],
    ) -> None:
        def guarded() -> Any:
            task.job.raise_if_cancelled()
            return work(task.job)

        def finish(future: Future[Any]) -> None:
            self.running.remove(task)
            if self._closed.is_set():
                return
            # What a held task did stands even if the cancel came too late, so that is reported.
            if task.job.cancelled and not task.hold:
                return
            try:
                result = future.result()
            except Cancelled:
                return
            except FlowletsError as error:
                failed(error)
            else:
                if done:
                    done(result)

        if self._closed.is_set():
            return
        if task.slot:
            self.cancel(task.slot)
        self.running.append(task)
        if task.patience:
            asyncio.get_running_loop().call_later(task.patience, self._lose_patience, task)
        self._pool.submit(guarded).add_done_callback(lambda future: self._post(lambda: finish(future)))

    def _lose_patience(self, task: Task) -> None:
        task.patience = 0
        if task in self.running:
            self._post(lambda: None)  # which lets the keys that waited go on

    def cancel(self, slot: str) -> None:
        for task in self.running:
            if task.slot == slot:
                task.job.cancel()

    @property
    def holding(self) -> bool:
        return any(task.hold or (task.patience and not task.job.cancelled) for task in self.running)

    def slow(self, *, background: bool = False) -> list[Task]:
        """List those that have run long enough to show."""
        since = time.monotonic() - SHOWN_AFTER
        shown = (task for task in self.running if task.label and task.started < since and not task.job.cancelled)
        return [task for task in shown if task.background == background]

    def close(self) -> None:
        self._closed.set()
        for task in self.running:
            task.job.cancel()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def ended(self, within: float) -> bool:
        """After `close`. Some work, such as listing a huge library for the first time, cannot be cancelled."""
        ending = threading.Thread(target=self._pool.shutdown, daemon=True)
        ending.start()
        ending.join(within)
        return not ending.is_alive()
