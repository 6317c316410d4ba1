"""The Textual application: it feeds the workbench keys and results, and paints what comes out."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from textual import events
from textual.app import App, ComposeResult

from flowlets.model.errors import FlowletsError
from flowlets.tui.frame import Frame, compose
from flowlets.tui.keyboard import Keyboard
from flowlets.tui.startup import start
from flowlets.tui.surface import Surface
from flowlets.tui.tasks import SHOWN_AFTER
from flowlets.tui.themes import default_theme, load_theme
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.workspace.drafts.draft import Ref
    from flowlets.workspace.project import Project


class FlowletsApp(App[None], inherit_bindings=False):
    TITLE = "Flowlets"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, project: Project, start: Ref | None = None) -> None:
        super().__init__(ansi_color=True)
        self.animation_level = "none"
        self.look = load_theme(default_theme(self.console.color_system))
        self.ui = Workbench(self, project)
        self.keyboard = Keyboard(self.ui, self._act)
        self.frame = Frame([], [])
        self._surface = Surface()
        self._start = start
        self._paint_due = False
        self._ticker: asyncio.TimerHandle | None = None
        self._events: asyncio.AbstractEventLoop | None = None

    def compose(self) -> ComposeResult:
        yield self._surface

    def on_mount(self) -> None:
        self._events = asyncio.get_running_loop()
        self._act(lambda: start(self.ui, self._start))

    def on_unmount(self) -> None:
        self.ui.tasks.close()

    def on_resize(self) -> None:
        self._paint_soon()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.InputEvent | events.Paste) or len(self.screen_stack) != 1:
            await super().on_event(event)
        elif isinstance(event, events.Key):
            self.keyboard.press(event.character if event.is_printable and event.character else event.key)
        elif isinstance(event, events.Paste):
            self.keyboard.paste(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        elif isinstance(event, events.MouseDown | events.MouseScrollDown | events.MouseScrollUp):
            wheel = isinstance(event, events.MouseScrollDown) - isinstance(event, events.MouseScrollUp)
            self._act(lambda: self.keyboard.point(self.frame, event.screen_x, event.screen_y, wheel))

    def post(self, change: Callable[[], object]) -> None:
        """From any thread: make a change on the interface's, then take the keys that waited for it."""

        def arrive() -> None:
            self._act(change)
            self.keyboard.drain()

        if self._events:
            with suppress(RuntimeError):  # the app has ended
                self._events.call_soon_threadsafe(self.call_later, arrive)

    def paint(self) -> None:
        self._paint_due = False
        self.frame = compose(self.ui, self.size.width, self.size.height)
        self._surface.show(self.frame.rows, self.look)
        if self._ticker:
            self._ticker.cancel()
        if self._events and any(task.label for task in self.ui.tasks.running):
            self._ticker = self._events.call_later(SHOWN_AFTER + 0.01, self._paint_soon)

    def _act(self, change: Callable[[], object]) -> None:
        for part in (change, self.ui.sync):
            try:
                part()
            except FlowletsError as error:
                self.ui.fail(error)
        self._paint_soon()

    def _paint_soon(self) -> None:
        """Behind the keys that are already in the queue, so that a burst of them is painted once."""
        if not self._paint_due:
            self._paint_due = True
            self.call_later(self.paint)
