"""A program on a real pseudo-terminal: keys go in, and what it draws is timed and counted."""

from __future__ import annotations

import codecs
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import ENVIRONMENT, Failed

LINES, COLUMNS = 40, 120
BACKSPACE, DOWN, ENTER = "\x7f", "\x1b[B", "\r"

_PATIENCE = 30  # seconds
_PIECES = re.compile(r"\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\].*?(?:\x07|\x1b\\)|\x1b\(.|([\r\n\b])|([^\x1b\r\n\b]+)")


class Screen:
    """The text that a program's output leaves on a terminal.

    It follows only cursor moves, erasing and text, which is all that these apps draw with.
    """

    def __init__(self) -> None:
        self._cells = [[" "] * COLUMNS for _ in range(LINES)]
        self._line = self._column = 0
        self._decoder, self._unfinished = codecs.getincrementaldecoder("utf-8")(), ""

    def __str__(self) -> str:
        return "\n".join(map("".join, self._cells))

    def draw(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        text, self._unfinished = re.fullmatch(r"(?s)(.*?)(\x1b(?:\[[0-?]*)?)?", self._unfinished + text).groups("")
        for piece in _PIECES.finditer(text):
            numbers, command, control, characters = piece.groups()
            if control == "\b":
                self._column = max(self._column - 1, 0)
            elif control:
                self._line, self._column = min(self._line + (control == "\n"), LINES - 1), 0
            elif characters:
                fitting = characters[: max(COLUMNS - self._column, 0)]
                self._cells[self._line][self._column : self._column + len(fitting)] = fitting
                self._column += len(fitting)
            elif command == "C":
                self._column += int(numbers or 1)
            elif command == "G":
                self._column = int(numbers or 1) - 1
            elif command == "d":
                self._line = min(int(numbers or 1), LINES) - 1
            elif command in ("K", "X") and not numbers.startswith("?"):
                end = min(self._column + int(numbers or 1), COLUMNS) if command == "X" else COLUMNS
                self._cells[self._line][self._column : end] = " " * (end - self._column)
            elif command == "b":  # the last character again
                self._draw_again(int(numbers or 1))
            elif command == "H":
                line, _, column = numbers.partition(";")
                self._line, self._column = min(int(line or 1), LINES) - 1, int(column or 1) - 1

    def _draw_again(self, times: int) -> None:
        end, cells = min(self._column + times, COLUMNS), self._cells[self._line]
        cells[self._column : end] = cells[min(self._column, COLUMNS) - 1] * (end - self._column)
        self._column += times


class Terminal:
    """Sends keys, and times what the program draws."""

    def __init__(self, descriptor: int) -> None:
        self.received = 0  # bytes
        self._descriptor = descriptor
        self._since = self._arrived = time.perf_counter()
        self._screen = Screen()

    @property
    def screen(self) -> str:
        return str(self._screen)

    def press(self, keys: str) -> None:
        self._since = time.perf_counter()
        os.write(self._descriptor, keys.encode())

    def until(self, *patterns: str, patience: float = _PATIENCE) -> float:
        """The seconds from the last key, or from the start, until the screen showed them all."""
        while not all(re.search(pattern, self.screen) for pattern in patterns):
            if not self._read(patience) or self._arrived > self._since + patience:
                raise Failed(f"the screen never showed {patterns}:\n{self.screen}")
        return self._arrived - self._since

    def answer(self) -> float:
        """Take in what the last key draws, and give the seconds until it began to."""
        if not self._read(_PATIENCE):
            raise Failed(f"a key drew nothing:\n{self.screen}")
        seconds = self._arrived - self._since
        self.settle(0.02)
        return seconds

    def settle(self, quiet: float) -> None:
        while self._read(quiet):
            pass

    def listen(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self._read(left)

    def _read(self, seconds: float) -> bool:
        if not select.select([self._descriptor], [], [], seconds)[0]:
            return False
        try:
            data = os.read(self._descriptor, 1 << 20)
        except OSError:
            raise Failed(f"the program ended:\n{self.screen}") from None
        self._arrived, self.received = time.perf_counter(), self.received + len(data)
        self._screen.draw(data)
        return True


def pasted(text: str) -> str:
    return f"\x1b[200~{text}\x1b[201~"


@contextmanager
def on_terminal(cwd: Path, *command: str | Path) -> Iterator[Terminal]:
    """The program starts with no settings and no memory of earlier starts."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", LINES, COLUMNS, 0, 0))
    with TemporaryDirectory() as home:
        environment = {name: home if name.startswith("XDG_") else value for name, value in ENVIRONMENT.items()}
        environment |= {
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "LINES": str(LINES),
            "COLUMNS": str(COLUMNS),
        }
        environment.pop("NO_COLOR", None)
        terminal = Terminal(ours)
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        with subprocess.Popen(command, cwd=cwd, env=environment, start_new_session=True, **streams) as process:
            os.close(theirs)
            try:
                yield terminal
            finally:
                process.kill()
                os.close(ours)
