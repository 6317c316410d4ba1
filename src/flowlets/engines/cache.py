"""A bounded folder of things that can be made again, shared by any number of processes.

An entry is a folder with a note, which is written last. Whoever uses an entry holds its lock shared, so it is only
built or removed by someone who holds the lock alone.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from flowlets.disk import explaining
from flowlets.model.job import Job

MOST_BYTES = 8 * 2**30
MOST_ENTRIES = 2_000

_NOTE, _LOCK = "note.json", "lock"
_MOST_HELD = 200  # each takes a file descriptor
_LINGER = 900.0  # seconds for which a query may go on reading an entry that this process has since replaced

Note = dict[str, Any]

_held: dict[Path, tuple[BinaryIO, float]] = {}  # with the time of the last use, oldest first
_held_lock = threading.Lock()


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def entry(folder: Path, slot: str, version: str, job: Job, build: Callable[[Path], Note]) -> tuple[Path, Note]:
    """The folder that `build` filled for this `version` of `slot`, and the note that it returned."""
    path = folder / f"{slot}-{version}"
    with explaining("use the cache", folder):
        while True:
            job.raise_if_cancelled()
            with suppress(BlockingIOError):
                if (note := _use(path)) is not None:
                    return path, note
                _build(path, build)
                if (note := _use(path)) is not None:
                    _evict(folder, path)
                    return path, note
            time.sleep(0.005 + os.urandom(1)[0] / 10_000)  # unevenly, or two who wait could keep each other out


def has(folder: Path, slot: str, version: str) -> bool:
    return _read_note(folder / f"{slot}-{version}") is not None


def _lock(path: Path, mode: int) -> BinaryIO:
    """Raises BlockingIOError if the entry is someone else's for now."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.mkdir(0o700, exist_ok=True)
    try:
        lock = open(path / _LOCK, "a+b")  # noqa: SIM115 (it outlives this call)
    except FileNotFoundError:
        raise BlockingIOError from None
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock.fileno()), os.stat(path / _LOCK)):
            return lock
    lock.close()
    raise BlockingIOError


def _use(path: Path) -> Note | None:
    lock = _lock(path, fcntl.LOCK_SH)
    note, now = _read_note(path), time.monotonic()
    with _held_lock:
        if path in _held:
            _held.pop(path)[0].close()
        if note is None:
            lock.close()
            return None
        _held[path] = lock, now
        for other, (_, used) in list(_held.items()):
            if len(_held) > _MOST_HELD or (now - used > _LINGER and _slot(other) == _slot(path)):
                _held.pop(other)[0].close()
    os.utime(path)
    return note


def _read_note(path: Path) -> Note | None:
    """None unless the entry is whole: after a power cut, a file can be shorter than its note says."""
    with suppress(FileNotFoundError, ValueError):
        sizes, note = json.loads((path / _NOTE).read_bytes())
        if all((path / name).stat().st_size == size for name, size in sizes.items()):
            return dict(note)
    return None


def _build(path: Path, build: Callable[[Path], Note]) -> None:
    with _lock(path, fcntl.LOCK_EX):
        if _read_note(path) is not None:
            return
        _empty(path)
        try:
            note = build(path)
            files = [file for file in path.iterdir() if file.name != _LOCK]
            (path / _NOTE).write_text(json.dumps([{file.name: file.stat().st_size for file in files}, note]))
            for file in path.iterdir():
                file.chmod(0o600)
        finally:
            if _read_note(path) is None:
                _remove(path)


def _evict(folder: Path, newest: Path) -> None:
    """Remove older versions of `newest`, what a crash left, and what was used longest ago, unless it is in use."""
    entries = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as files:
            entries.append((path.stat().st_mtime, sum(file.stat().st_size for file in files), path))
    room = min(MOST_BYTES, (shutil.disk_usage(folder).free + sum(size for _, size, _ in entries)) // 2)
    for rank, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        is_useless = _slot(path) == _slot(newest) or not (path / _NOTE).exists()
        if path != newest and (is_useless or size > room or rank >= MOST_ENTRIES):
            with suppress(BlockingIOError), _lock(path, fcntl.LOCK_EX):
                _remove(path)
                continue
        room -= size


def _empty(path: Path) -> None:
    for file in path.iterdir():
        if file.is_dir():
            shutil.rmtree(file)
        elif file.name != _LOCK:
            file.unlink()


def _remove(path: Path) -> None:
    with suppress(OSError):  # once the lock is gone, someone else may start to fill the folder
        _empty(path)
        (path / _LOCK).unlink()
        path.rmdir()


def _slot(path: Path) -> str:
    return path.name.partition("-")[0]
