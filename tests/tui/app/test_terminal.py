"""The real command, on a real terminal."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import time

import pytest

from benchmarks.terminal import Screen


class Terminal:
    def __init__(self, *args, **environment):
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        # It takes the terminal as its own, so that closing our end hangs it up.
        code = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY); from flowlets.cli.main import main; main()"
        self.process = subprocess.Popen(
            [sys.executable, "-c", code, *map(str, args)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            env={**os.environ, "TERM": "xterm-256color", "COLORTERM": "", **environment},
        )
        os.close(theirs)
        self.output, self.screen = b"", Screen()

    def send(self, text):
        os.write(self.fd, text.encode())

    def read(self, seconds):
        if select.select([self.fd], [], [], seconds)[0]:
            self.output += (chunk := os.read(self.fd, 65536))
            self.screen.draw(chunk)
            return chunk
        return b""

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, str(self.screen)
            self.read(0.05)

    def expect(self, text):
        # Only changed cells are sent, so the text may never be whole in the output.
        self.until(lambda: text in str(self.screen))


@pytest.fixture
def terminal(lab):
    lab.table("t", "id\n1\n2\n3\n")
    lab.ops("")
    started = []
    yield lambda *args, **environment: started.append(Terminal(*args, **environment)) or started[-1]
    for each in started:
        each.process.kill()
        each.process.wait(60)


@pytest.mark.parametrize("ending", ["hang-up", "kill -9"])
async def test_nothing_typed_is_lost(lab, terminal, drive, ending):
    app = terminal("open", "pipelines/p.toml")
    app.expect("Library")
    app.send("alimit\r2\ra\rid > 1")
    if ending == "hang-up":
        app.expect("row 1 of 1")
        os.close(app.fd)
        assert app.process.wait(20) in (128 + signal.SIGHUP, -signal.SIGALRM)
    else:
        app.until(lambda: any("id > 1" in file.read_text() for file in lab.root.glob(".flowlets/unsaved/*.toml")))
        app.process.kill()
        app.process.wait(60)
    async with drive(lab.root) as again:
        await again.keys("r s u u")
        assert again.ui.draft.ops("s") == []
    assert lab.csv("run", "p") == "id\n2"


def test_no_color_copying_idling_and_quitting(terminal):
    app = terminal("open", "sources/t.toml", NO_COLOR="1")
    app.expect("row 1 of 3")
    app.send("?\x1bjy")  # Escape and the next key in one packet
    app.until(lambda: b"\x1b]52;c;Mg==" in app.output)
    app.until(lambda: not app.read(0.5))
    assert app.read(0.7) == b""
    assert not re.search(rb"\x1b\[[0-9;]*(?<![0-9])([349][0-7]|[34]8)[;m]", app.output)
    app.send("q")
    assert app.process.wait(20) == 0


def test_without_a_terminal_it_says_so_and_demo_still_copies(lab, tmp_path):
    assert "needs a terminal" in lab.fails("open")
    assert "no such file" in lab.fails("open", "nothing.csv")
    lab.cli("demo", tmp_path / "demo")
    assert (tmp_path / "demo/pipelines/clean_orders.toml").is_file()
    assert "not empty" in lab.fails("demo", lab.root.parent)
