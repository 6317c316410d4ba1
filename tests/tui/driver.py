"""Drives the real app: keys in, the text of the screen out."""

import asyncio
import re
import time
from contextlib import asynccontextmanager

from textual import events

from flowlets.authoring.drafts.draft import Ref
from flowlets.authoring.scratch import what_to_open
from flowlets.project.project import Project
from flowlets.tui.app import FlowletsApp
from flowlets.tui.kit.lines import cells, plain
from flowlets.tui.kit.themes import svg


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def ui(self):
        return self.app.ui

    @property
    def text(self):
        return "\n".join(plain(row).rstrip() for row in self.app.frame.rows)

    def pane(self, scope):
        """The text of one pane, with its frame."""
        box = next(box for view, box in self.app.frame.boxes if view.scope == scope)
        rows = self.app.frame.rows[box.y : box.y + box.height]
        return "\n".join(plain(cells(row, box.x, box.x + box.width)) for row in rows)

    def svg(self):
        return svg(self.app.frame.rows, self.app.look)

    def send(self, *keys):
        """Keys that do not wait for the app, as over a slow link."""
        for key in keys:
            self.app.post_message(events.Key(key, " " if key == "space" else key if len(key) == 1 else None))

    async def press(self, *keys):
        for key in keys:
            self.send(key)
            await self.settle()

    async def type(self, text):
        self.send(*text)
        await self.settle()

    async def keys(self, script):
        """`a ded<enter>`: named keys are in angle brackets. Outside a text, a space only sets keys apart."""
        for name, character in re.findall(r"<([a-z+]+)>|(.)", script):
            field = getattr(self.ui.active, "focus", None)
            if character != " " or (field and field.entry.text and not field.entry.selected):
                await self.press(name or character)

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    def where(self, text):
        """The cell at which `text` first stands on the screen."""
        found = [(row.index(text), y) for y, row in enumerate(self.text.splitlines()) if text in row]
        assert found, f"{text!r} is not on the screen:\n{self.text}"
        return found[0]

    def send_mouse(self, kind, x, y, button=0, shift=False):
        self.app.post_message(kind(None, x, y, 0, 0, button, shift, False, False, screen_x=x, screen_y=y))

    async def click(self, text, kind=events.MouseDown, **more):
        """Use the mouse on the first cell of `text`."""
        self.send_mouse(kind, *self.where(text), button=1, **more)
        await self.settle()

    async def write(self, script):
        """Like `keys`, but every space is a key, and text is typed without waiting for each letter."""
        for name, character in re.findall(r"<([a-z+@]+)>|(.)", script, re.DOTALL):
            if not name and getattr(self.ui.active, "takes_text", False):
                self.send(character)
            else:
                await self.settle()
                await self.press(name or character)
        await self.settle()

    @property
    def lines(self):
        """The words on each line inside the frame that has the keys."""
        box = next(box for view, box in reversed(self.app.frame.boxes) if view is self.ui.active)
        rows = self.app.frame.rows[box.y + 1 : box.y + box.height - 1]
        words = (plain(cells(row, box.x + 1, box.x + box.width - 1)).replace("▸", " ").split() for row in rows)
        return [" ".join(line) for line in words if line]

    async def command(self, text):
        """Run an action from the palette."""
        await self.type(":" + text)
        await self.press("enter")

    async def settle(self):
        """Wait until every key is taken, every task is done and the screen is painted."""
        deadline = time.monotonic() + 60
        await self.catch_up()
        while self.ui.tasks.running and self.app.is_running and not self.app._exit:
            assert time.monotonic() < deadline, f"{self.ui.tasks.running}\n{self.text}"
            await asyncio.sleep(0.002)
            await self.catch_up()
        await self.catch_up()

    async def until(self, condition):
        """Wait for something that no task stands for, such as a reload."""
        async with asyncio.timeout(20):
            while not condition():
                await asyncio.sleep(0.02)
        await self.settle()

    async def wait_for(self, *texts):
        """Wait for the screen, while tasks may still run."""
        async with asyncio.timeout(20):
            while not all(text in self.text for text in texts):
                await asyncio.sleep(0.02)

    async def catch_up(self):
        reached = asyncio.Event()
        self.app.call_later(reached.set)
        while not reached.is_set() and self.app.is_running and not self.app._exit:
            await asyncio.sleep(0)


@asynccontextmanager
async def driving(root, size=(80, 24), open=None):
    """`open` is what to start on, such as "pipeline/p". `root` may also be data, or a list of it."""
    targets = root if isinstance(root, list) else [root]
    app = FlowletsApp(Project(root), Ref(*open.split("/"))) if open else FlowletsApp(*what_to_open(*targets))
    async with app.run_test(size=size) as pilot:
        driver = Driver(app, pilot)
        await driver.settle()
        yield driver
