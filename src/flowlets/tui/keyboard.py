"""Takes keys and clicks strictly in the order in which they came."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from flowlets.tui.kit.layout import Frame
from flowlets.tui.kit.views import Dialog
from flowlets.tui.workbench import Workbench

CANCEL = ("escape", "ctrl+g", "ctrl+c")


def keys_in(name: str, character: str | None) -> list[str]:
    """Over a slow link, Escape and the next key arrive together, which is how terminals spell Alt."""
    if name.startswith("alt+"):
        return ["escape", character or name.removeprefix("alt+")]
    return [character or name]


class Keyboard:
    def __init__(self, ui: Callable[[], Workbench], act: Callable[[Callable[[], object]], None]) -> None:
        """`act` runs one change and lets the views catch up."""
        self._current, self._act = ui, act
        self._waiting: deque[Callable[[], object]] = deque()

    @property
    def _ui(self) -> Workbench:
        return self._current()

    def press(self, key: str) -> None:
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

    def point(self, frame: Frame, x: int, y: int, wheel: int = 0) -> None:
        ui = self._ui
        view, box = next(((view, box) for view, box in reversed(frame.boxes) if box.holds(x, y)), (None, None))
        if view is None or box is None or ui.tasks.holding or (ui.dialogs and view is not ui.active):
            return
        if wheel:
            view.move(wheel)
            return
        if not isinstance(view, Dialog):
            ui.focus_on(view.scope)
        if 0 < x - box.x < box.width - 1 and 0 < y - box.y < box.height - 1:
            view.click(x - box.x - 1, y - box.y - 1)

    def _paste(self, text: str) -> None:
        if self._ui.dialogs:
            self._ui.dialogs[-1].paste(text)

    def _press(self, key: str) -> None:
        ui = self._ui
        ui.message = []
        view = ui.active
        if isinstance(view, Dialog):
            if key in CANCEL:
                view.cancel()
                return
            if view.press(key) or not view.scope:
                return
        actions = ui.keys.bound_to(key, view.scope, dialog=isinstance(view, Dialog))
        if actions:
            ui.do(next((action for action in actions if not action.why_disabled(ui)), actions[0]).id)
