"""The server's own output."""

import sys
import time
from contextlib import suppress

from flowlets.model.display import printable


def log(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone, and serving goes on
        print(time.strftime("%Y-%m-%d %H:%M:%S"), printable(text, keep_lines=True), file=sys.stderr, flush=True)
