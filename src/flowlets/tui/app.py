"""The Textual application: it feeds the workbench keys and results, and paints what comes out."""

from __future__ import annotations

import asyncio
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult

from flowlets.model.display import printable
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.tui.features import all_actions
from flowlets.tui.frame import Frame, compose
from flowlets.tui.keyboard import Keyboard, keys_in
from flowlets.tui.keymap import Keymap
from flowlets.tui.preferences import config_file, read_preferences
from flowlets.tui.startup import start
from flowlets.tui.surface import Surface
from flowlets.tui.tasks import SHOWN_AFTER
from flowlets.tui.themes import default_theme, load_theme
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.authoring.drafts.draft import Ref
    from flowlets.authoring.scratch import ScratchProject
    from flowlets.project.project import Project

_TICK = 1.0  # seconds between two reports of progress


class FlowletsApp(App[None], inherit_bindings=False):
    TITLE = "Flowlets"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, project: Project, first: Ref | None = None, scratch: ScratchProject | None = None) -> None:
        """`first` is what to open. With `scratch`, the project is a stand-in around one file."""
        super().__init__(ansi_color=True)
        self.animation_level = "none"
        self.look = load_theme(default_theme(self.console.color_system), bundled=True)
        self.ui = Workbench(self, project, scratch)
        self.keyboard = Keyboard(lambda: self.ui, self._act)
        self.frame = Frame([], [])
        self._surface = Surface(self._send, self.console.color_system)
        self._first = first
        self._painted = threading.Event()
        self._paint_due = False
        self._ticker: asyncio.TimerHandle | None = None
        self._events: asyncio.AbstractEventLoop | None = None

    def compose(self) -> ComposeResult:
        yield self._surface

    def on_mount(self) -> None:
        self._events = asyncio.get_running_loop()
        if not self.is_headless:
            for number in (signal.SIGHUP, signal.SIGTERM):
                self._events.add_signal_handler(number, self._end, number)
        self.app_resume_signal.subscribe(self, lambda _: self._surface.refresh())
        self._act(self.read_preferences)
        self._act(lambda: start(self.ui, self._first, self._painted))
        self.paint()
        self.call_after_refresh(self._painted.set)

    def on_unmount(self) -> None:
        self.ui.shut_down()

    def on_resize(self) -> None:
        self._paint_soon()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.InputEvent | events.Paste) or len(self.screen_stack) != 1:
            await super().on_event(event)
        elif isinstance(event, events.Key):
            for key in keys_in(event.key, event.character if event.is_printable else None):
                self.keyboard.press(key)
        elif isinstance(event, events.Paste):
            self.keyboard.paste(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        elif isinstance(event, events.MouseDown | events.MouseScrollDown | events.MouseScrollUp):
            wheel = isinstance(event, events.MouseScrollDown) - isinstance(event, events.MouseScrollUp)
            self._act(lambda: self.keyboard.point(self.frame, event.screen_x, event.screen_y, wheel))

    def read_preferences(self) -> None:
        preferences = read_preferences()
        keys = self.ui.keys = Keymap(all_actions(), preferences.keys)
        if preferences.theme:
            self.look = load_theme(preferences.theme)
        for id in keys.unknown:
            raise FlowletsError(f"unknown action {id!r}", suggest(id, keys.actions), Location(str(config_file())))

    def move_to(self, project: Project) -> Workbench:
        """Go on in another project, with the same drafts."""
        old, self.ui = self.ui, Workbench(self, project)
        self.ui.take_over(old)
        old.shut_down()
        return self.ui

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
            wait = _TICK if self.ui.tasks.slow() else SHOWN_AFTER + 0.01
            self._ticker = self._events.call_later(wait, self._paint_soon)

    def _act(self, change: Callable[[], object]) -> None:
        try:
            change()
        except FlowletsError as error:
            self.ui.fail(error)
        self.ui.sync()
        self._paint_soon()

    def _send(self, text: str) -> None:
        if self._driver and not self._exit:
            self._driver.write(text)

    def _paint_soon(self) -> None:
        """Behind the keys that are already in the queue, so that a burst of them is painted once."""
        if not self._paint_due:
            self._paint_due = True
            self.call_later(self.paint)

    def _fatal_error(self) -> None:
        """In place of Textual's report, which prints every local variable, users' rows among them."""
        report = printable(traceback.format_exc(), keep_lines=True)
        self.panic(Text(f"{report}\nThis is a bug in Flowlets. The next start offers your unsaved edits."))

    def _end(self, number: int) -> None:
        """A hang-up, or a request to stop. The terminal may be gone, so leaving it tidy is given two seconds."""
        self.ui.shut_down()
        signal.alarm(2)
        self.exit(return_code=128 + number)
