"""Threads beside a command's work, since the main one waits inside the engine: one shows progress, one stops it."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from flowlets.model.display import printable

if TYPE_CHECKING:
    from flowlets.model.job import Job

CLEAR_LINE = "\r\x1b[K"


@contextmanager
def stopping_on_signals(job: Job) -> Iterator[None]:
    """Treat a hang-up or a `kill` like Ctrl+C, so that half-written files are removed. `nohup` still holds."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for stop in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(stop) == signal.SIG_DFL:
                    undo.callback(signal.signal, stop, signal.signal(stop, signal.default_int_handler))
            heard, alarm = os.pipe()
            undo.callback(os.close, alarm)
            os.set_blocking(alarm, False)
            undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(alarm))
            threading.Thread(target=_cancel_on_alarm, args=(job, heard), daemon=True).start()
        yield


@contextmanager
def showing_progress(job: Job) -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_show_progress, args=(job, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _cancel_on_alarm(job: Job, heard: int) -> None:
    while os.read(heard, 1):
        job.cancel()
    os.close(heard)


def _show_progress(job: Job, done: threading.Event) -> None:
    shown = ""
    while not done.wait(0.25 if shown else 0.8) and job.watched:
        percent = job.percent()
        text = printable(job.stage or "working")[:60] + ("…" if percent is None else f" {percent:.0f}%")
        if text != shown:
            sys.stderr.write(CLEAR_LINE + (shown := text))
            sys.stderr.flush()
    if shown and job.watched:
        sys.stderr.write(CLEAR_LINE)
