"""Reloads when files change."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


class Watcher:
    def __init__(self, ui: Workbench) -> None:
        self._ui = ui
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(1)

    def _watch(self) -> None:
        from flowlets.project.watching import watch

        watch(self._ui.project, lambda: self._ui.post(self._ui.reload), self._stop)
