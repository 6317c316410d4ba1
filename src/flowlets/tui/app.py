"""Adapts Textual: feeds the workbench keys and results, and paints what comes out. Only this module imports it."""

from __future__ import annotations

import asyncio
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from flowlets.authoring.drafts.draft import Ref
from flowlets.model.display import printable
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.project.project import Project
from flowlets.tui.disk.autosave import Autosaver
from flowlets.tui.frame import compose
from flowlets.tui.keyboard import Gesture, Keyboard
from flowlets.tui.kit.keymap import Keymap
from flowlets.tui.kit.layout import Frame
from flowlets.tui.kit.lines import Line, width_of
from flowlets.tui.kit.preferences import config_file, read_preferences
from flowlets.tui.kit.tasks import SHOWN_AFTER
from flowlets.tui.kit.themes import Theme, default_theme, for_terminal, load_theme
from flowlets.tui.kit.wire import Pen, pen_of, update
from flowlets.tui.startup import all_actions, new_workbench, start
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.authoring.scratch import ScratchProject


class Surface(Widget):
    """The one widget. Textual paints it whole after a resize or a suspend; between those it sends its own changes."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Surface { width: 100%; height: 100%; }"

    def __init__(self, send: Callable[[str], None], colour_system: str | None) -> None:
        super().__init__()
        self._send, self._colour_system = send, colour_system
        self._rows: list[Line] = []
        self._theme: Theme | None = None
        self._style_for: Callable[[str], Style] = lambda _: Style()
        self._pen_for: Callable[[str], Pen] = lambda _: Pen()

    def show(self, rows: list[Line], theme: Theme) -> None:
        before, self._rows = self._rows, rows
        if theme is not self._theme:
            self._theme = theme
            self._style_for = cache(lambda names: for_terminal(theme.style(names), self._colour_system))
            self._pen_for = cache(lambda names: pen_of(self._style_for(names)))
            self.refresh()
        elif _size(rows) != _size(before):
            self.refresh()
        elif changes := update(before, rows, self._pen_for):
            self._send(changes)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Past Textual's cache of lines, which does not know what `show` has sent."""
        return [self.render_line(y).crop_extend(crop.x, crop.right, None) for y in crop.line_range]

    def render_line(self, y: int) -> Strip:
        row = self._rows[y] if y < len(self._rows) else []
        return Strip(Segment(text, self._style_for(names)) for text, names in row).simplify()


def _size(rows: list[Line]) -> tuple[int, int]:
    return (width_of(rows[0]) if rows else 0), len(rows)


_TICK = 1.0  # seconds between two reports of progress


class FlowletsApp(App[None], inherit_bindings=False):
    TITLE = "Flowlets"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, project: Project, first: Ref | None = None, scratch: ScratchProject | None = None) -> None:
        """`first` is what to open. With `scratch`, the project is a stand-in around one file."""
        super().__init__(ansi_color=True)
        self.animation_level = "none"
        self.look = load_theme(default_theme(self.console.color_system), bundled=True)
        self.ui = new_workbench(self, project, scratch)
        self.keyboard = Keyboard(lambda: self.ui, self._act)
        self.frame = Frame([], [])
        self._surface = Surface(self._send, self.console.color_system)
        self._first = first
        self._first_frame = threading.Event()
        self.painted = threading.Event()
        self.painted.set()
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
        self._act(lambda: start(self.ui, self._first, self._first_frame))
        self.paint()
        self.call_after_refresh(self._first_frame.set)

    def on_unmount(self) -> None:
        self.ui.shut_down()

    def on_resize(self) -> None:
        self._paint_soon()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.InputEvent | events.Paste) or len(self.screen_stack) != 1:
            await super().on_event(event)
        elif isinstance(event, events.Key):
            character = event.character if event.is_printable else None
            modifier = "alt+" if event.key.startswith("alt+") else ""
            self.keyboard.press(modifier + character if character else event.key)
        elif isinstance(event, events.Paste):
            self.keyboard.paste(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        elif isinstance(event, events.MouseEvent) and (gesture := _gesture(event)):
            self._act(lambda: self.keyboard.point(self.frame, event.screen_x, event.screen_y, gesture))

    def read_preferences(self) -> None:
        preferences = read_preferences()
        keys = self.ui.keys = Keymap(all_actions(), preferences.keys)
        if preferences.theme:
            self.look = load_theme(preferences.theme)
        for id in keys.unknown:
            raise FlowletsError(f"unknown action {id!r}", suggest(id, keys.actions), Location(str(config_file())))

    def move_to(self, project: Project) -> Workbench:
        """Go on in another project, with the same drafts."""
        old, self.ui = self.ui, new_workbench(self, project)
        self.ui.take_over(old)
        self.ui.part(Autosaver).save_now()  # they are in the new journal before they leave the old
        old.state.timelines, old.state.tentative = {}, None
        old.part(Autosaver).sync()
        old.shut_down()
        return self.ui

    def lent(self) -> AbstractContextManager[None]:
        """Give the terminal to another program for a while."""
        return nullcontext() if self.is_headless else self.suspend()

    def redraw(self) -> None:
        self.screen.refresh()

    def post(self, change: Callable[[], object]) -> None:
        """From any thread: make a change on the interface's, then take the keys that waited for it."""

        def arrive() -> None:
            self._act(change)
            self.keyboard.drain()

        if self._events:
            with suppress(RuntimeError):  # the app has ended
                self._events.call_soon_threadsafe(self.call_later, arrive)

    def paint(self) -> None:
        self.frame = compose(self.ui, self.size.width, self.size.height)
        self._surface.show(self.frame.rows, self.look)
        self.painted.set()
        if self._ticker:
            self._ticker.cancel()
        if self._events and any(task.label for task in self.ui.tasks.running):
            wait = _TICK if self.ui.tasks.slow() else SHOWN_AFTER + 0.01
            self._ticker = self._events.call_later(wait, self._paint_soon)

    def _act(self, change: Callable[[], object]) -> None:
        self._paint_soon()
        try:
            change()
        except FlowletsError as error:
            self.ui.fail(error)
        self.ui.sync()

    def _send(self, text: str) -> None:
        if self._driver and not self._exit:
            self._driver.write(text)

    def _paint_soon(self) -> None:
        """Behind the keys that are already in the queue, so that a burst of them is painted once."""
        if self.painted.is_set():
            self.painted.clear()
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


def _gesture(event: events.MouseEvent) -> Gesture | None:
    """Terminals with no sideways wheel send the other one with Shift."""
    gestures: dict[type[events.MouseEvent], Gesture | None] = {
        events.MouseDown: "click",
        events.MouseMove: "drag" if event.button else None,
        events.MouseScrollDown: "right" if event.shift else "down",
        events.MouseScrollUp: "left" if event.shift else "up",
        events.MouseScrollLeft: "left",
        events.MouseScrollRight: "right",
    }
    return gestures.get(type(event))
