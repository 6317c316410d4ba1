"""Takes keys and clicks strictly in the order in which they came."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Literal

from flowlets.tui.kit.entry import READLINE_KEYS
from flowlets.tui.kit.layout import Frame
from flowlets.tui.kit.lines import link_at
from flowlets.tui.kit.views import Dialog, View
from flowlets.tui.workbench import Workbench

CANCEL = ("escape", "ctrl+g", "ctrl+c")

Gesture = Literal["click", "drag", "down", "up", "left", "right"]
_WHEEL = {"down": (1, 0), "up": (-1, 0), "left": (0, -1), "right": (0, 1)}


class Keyboard:
    def __init__(self, ui: Callable[[], Workbench], act: Callable[[Callable[[], object]], None]) -> None:
        """`act` runs one change and lets the views catch up."""
        self._current, self._act = ui, act
        self._waiting: deque[Callable[[], object]] = deque()

    @property
    def _ui(self) -> Workbench:
        return self._current()

    def press(self, key: str) -> None:
        if key.startswith("alt+") and key not in READLINE_KEYS:
            self.press("escape")
            key = key.removeprefix("alt+")
        if key in CANCEL and (held := [task for task in self._ui.tasks.slow() if task.hold]):
            self._waiting.clear()
            held[-1].job.cancel()
        else:
            self._waiting.append(lambda: self._press(key))
            self.drain()

    def paste(self, text: str) -> None:
        self._waiting.append(lambda: self._paste(text))
        self.drain()

    def drain(self) -> None:
        while self._waiting and not self._ui.tasks.holding:
            self._act(self._waiting.popleft())

    def point(self, frame: Frame, x: int, y: int, gesture: Gesture) -> None:
        ui = self._ui
        view, box = next(((view, box) for view, box in reversed(frame.boxes) if box.holds(x, y)), (None, None))
        link = link_at(frame.rows[y], x) if gesture == "click" and 0 <= y < len(frame.rows) else None
        is_covered = bool(ui.dialogs) and view is not ui.active and y != len(frame.rows) - 1
        if link == ("key", "escape") and not is_covered:
            return self.press("escape")
        if ui.tasks.holding or is_covered:
            return None
        if gesture == "click":
            ui.message = []
            if view and not isinstance(view, Dialog):
                ui.focus_on(view.scope)
        if link:
            return ui.do(link[1]) if link[0] == "do" else self._press(link[1])
        if view is None or box is None:
            return None
        if gesture in _WHEEL:
            rows, columns = _WHEEL[gesture]
            return view.move(rows) if rows else view.pan(columns)
        if 0 < x - box.x < box.width - 1 and 0 < y - box.y < box.height - 1:
            (view.click if gesture == "click" else view.drag)(x - box.x - 1, y - box.y - 1)
        return None

    def _paste(self, text: str) -> None:
        if self._ui.dialogs:
            self._ui.dialogs[-1].paste(text)

    def _press(self, key: str) -> None:
        ui = self._ui
        ui.message = []
        view = ui.active
        if key.startswith("alt+") and not (isinstance(view, Dialog) and view.takes_text):
            # Over a slow link, Escape and the next key arrive together, which is how terminals spell Alt.
            self._waiting.appendleft(lambda: self._press(key.removeprefix("alt+")))
            self._deliver(view, "escape")
        else:
            self._deliver(view, key)

    def _deliver(self, view: View, key: str) -> None:
        ui = self._ui
        if isinstance(view, Dialog):
            if key in CANCEL:
                view.cancel()
                return
            if view.press(key) or not view.scope:
                return
        actions = ui.keys.bound_to(key, view.scope, dialog=isinstance(view, Dialog))
        if actions:
            ui.do(next((action for action in actions if not action.why_disabled(ui)), actions[0]).id)
