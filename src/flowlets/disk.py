"""The one way to write a file (lock, write beside, fsync, rename), and to know that one changed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flowlets.model.errors import FlowletsError, Place

_TICK = 0.02  # file times on Linux move in steps of up to 10 ms
_COARSE_TICK = 2.0  # on FAT and some network shares


@contextmanager
def explaining(action: str, path: Path | str) -> Iterator[None]:
    """Turn the system's refusal into an error for users."""
    try:
        yield
    except OSError as error:
        raise FlowletsError(f"cannot {action}: {error.strerror or error}", place=Place(str(path))) from None


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty file beside `path`. It replaces `path` if the block ends well, and vanishes if not."""
    target = Path(os.path.realpath(path))
    beside = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    with explaining("write", path):
        if target.is_dir():
            raise FlowletsError("cannot write: it is a folder", place=Place(str(path)))
        target.parent.mkdir(parents=True, exist_ok=True)
        kept_mode = target.stat().st_mode & 0o777 if target.exists() else None
        beside.touch(0o666 if kept_mode is None and not private else 0o600, exist_ok=False)
    try:
        yield beside
        with explaining("write", path):
            sync(beside)
            if mode := 0o600 if private else kept_mode:
                beside.chmod(mode)
            beside.replace(target)
            sync(target.parent)
    finally:
        beside.unlink(missing_ok=True)


def write_files(contents: Mapping[Path, str | bytes], *, private: bool = False) -> None:
    """Replace all of the files or none: every one is on disk before the first is renamed."""
    with ExitStack() as stack:
        for path, content in reversed(list(contents.items())):
            beside = stack.enter_context(replacing(path, private=private))
            with explaining("write", path):
                beside.write_bytes(content.encode() if isinstance(content, str) else content)
                sync(beside)


def write_file(path: Path, content: str | bytes, *, private: bool = False) -> None:
    write_files({path: content}, private=private)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock file `path` against other processes and threads. The same thread may take it again."""
    from filelock import FileLock

    lock = FileLock(path, is_singleton=True)
    with explaining("lock", path):
        lock.acquire(poll_interval=0.005)
    try:
        yield
    finally:
        lock.release()


def ignored_folder(path: Path, *, private: bool = False) -> Path:
    """Make a folder that ignores itself in git. Raises OSError where it cannot be written."""
    path.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    if private and path.stat().st_mode & 0o077:
        path.chmod(0o700)
    if not os.access(path, os.W_OK):
        raise PermissionError(13, "Permission denied")
    with suppress(FileExistsError), open(path / ".gitignore", "x", encoding="utf-8") as file:
        file.write("*\n")
    return path


def stamp(path: Path | str) -> str:
    """Text that differs after any change to the file. Raises OSError if there is none."""
    status = os.stat(path)
    # A second write within one tick of the file clock would leave the same times, so let that tick pass.
    tick = _TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK
    if 0 <= (age := time.time() - status.st_ctime) < tick:
        time.sleep(tick - age)
        status = os.stat(path)
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
