"""The one way to write a file (lock, write beside, fsync, rename), and to know that one changed."""

from __future__ import annotations

import os
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from flowlets.model.errors import DiskError, FlowletsError, Location

T = TypeVar("T")

_HOST = f"{zlib.crc32(os.uname().nodename.encode()):08x}"
_TICK = 0.02  # file times on Linux move in steps of up to 10 ms
_COARSE_TICK = 2.0  # on FAT and some network shares


@contextmanager
def explaining(action: str, path: Path | str) -> Iterator[None]:
    """Turn the system's refusal into an error for users."""
    try:
        yield
    except OSError as error:
        raise DiskError(f"cannot {action}: {error.strerror or error}", place=Location(str(path))) from None


def temporary_beside(path: Path) -> Path:
    """A free name in the same folder. If this process is killed, a later one removes what has that name."""
    _remove_leftovers(path.parent)
    return path.with_name(f".{path.name[:40]}.{_HOST}-{os.getpid()}-{os.urandom(4).hex()}.tmp")


def final_name(path: str) -> str:
    """Return the path that a file of `temporary_beside` is to replace, for a message. Any other path stays."""
    return re.sub(rf"\.([^/]*)\.{_HOST}-[0-9]+-[0-9a-f]{{8}}\.tmp$", r"\1", path)


@contextmanager
def replacing_all(paths: Sequence[Path], *, private: bool = False) -> Iterator[list[Path]]:
    """Yield an empty file beside each path. If the block ends well they replace the paths, and if not they vanish."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    besides = list(map(temporary_beside, targets))
    try:
        modes = [_start(*files, private=private) for files in zip(paths, targets, besides, strict=True)]
        yield besides
        for path, beside, mode in zip(paths, besides, modes, strict=True):
            with explaining("write", path):
                sync(beside)
                if mode:
                    beside.chmod(mode)
        _rename_all(list(zip(besides, targets, strict=True)))
    finally:
        for beside in besides:
            with suppress(OSError):
                beside.unlink()


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    with replacing_all([path], private=private) as (beside,):
        yield beside


def write_files(contents: Mapping[Path, str | bytes], *, private: bool = False) -> None:
    """Replace all of the files or none: every one is on disk before the first is renamed."""
    with replacing_all(list(contents), private=private) as besides:
        for (path, content), beside in zip(contents.items(), besides, strict=True):
            with explaining("write", path):
                beside.write_bytes(content.encode() if isinstance(content, str) else content)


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
    # Root could write in another's private folder, and would leave files there that its owner cannot use.
    if not os.access(path, os.W_OK) or (private and path.stat().st_uid != os.geteuid()):
        raise PermissionError(13, "Permission denied")
    if private and path.stat().st_mode & 0o077:
        path.chmod(0o700)
    with suppress(FileExistsError), open(path / ".gitignore", "x", encoding="utf-8") as file:
        file.write("*\n")
    return path


def stamp(path: Path | str, *, wait: bool = True) -> str:
    """Return text that differs after any change to the file. Raises OSError if there is none.

    Without `wait` it is only fit to be compared with an earlier stamp, not to be kept.
    """
    status = os.stat(path)
    if wait and (rest := _rest_of_tick(status)):
        time.sleep(rest)
        status = os.stat(path)
    return _stamp_of(status)


def settled_stamp(path: Path | str) -> str | None:
    """Return a stamp without waiting: None if the file changed too lately for one. A missing file has one too."""
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    return None if _rest_of_tick(status) else _stamp_of(status)


def _rest_of_tick(status: os.stat_result) -> float:
    """A second write within one tick of the file clock would leave the same times, so that tick has to pass."""
    tick = _TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK
    age = time.time() - status.st_ctime
    return tick - age if 0 <= age < tick else 0


def _stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def stamp_if_any(path: Path | str, *, wait: bool = True) -> str:
    try:
        return stamp(path, wait=wait)
    except OSError:
        return ""


class FileCache(Generic[T]):
    """Keeps what `load` made of some files until one of them changes, appears or goes."""

    def __init__(self, paths: Sequence[Path], load: Callable[[], T]) -> None:
        self._paths, self._load = [str(path) for path in paths], load
        self._kept: tuple[list[str], T] | None = None
        self._lock = threading.Lock()

    def get(self) -> T:
        with self._lock:
            if not self._kept or self._kept[0] != [stamp_if_any(path, wait=False) for path in self._paths]:
                self._kept = [stamp_if_any(path) for path in self._paths], self._load()
            return self._kept[1]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _start(path: Path, target: Path, beside: Path, *, private: bool) -> int | None:
    """Make `beside`, and return the mode that it must have in the end."""
    with explaining("write", path):
        if target.exists() and not target.is_file():
            raise FlowletsError("cannot write: it is a folder or a device", place=Location(str(path)))
        missing = [folder for folder in target.parents if not folder.exists()]
        target.parent.mkdir(parents=True, exist_ok=True)
        for folder in missing:  # or a power cut could take the new folder, and the file with it
            sync(folder.parent)
        mode = 0o600 if private else target.stat().st_mode & 0o777 if target.exists() else None
        beside.touch(0o666 if mode is None else 0o600, exist_ok=False)
    return mode


def _rename_all(pairs: Sequence[tuple[Path, Path]]) -> None:
    try:
        for beside, target in pairs:
            with explaining("write", target):
                beside.replace(target)
    except KeyboardInterrupt:  # too late to stop
        _rename_all([pair for pair in pairs if pair[0].exists()])
        raise
    for folder in {target.parent for _, target in pairs}:
        with explaining("write", folder):
            sync(folder)


@lru_cache(maxsize=256)
def _remove_leftovers(folder: Path) -> None:
    """What killed processes of this machine were writing. Once for each folder is enough."""
    with suppress(OSError):
        for name in os.listdir(folder):
            found = name.endswith(".tmp") and re.fullmatch(rf"\..*\.{_HOST}-([0-9]{{1,9}})-[0-9a-f]{{8}}\.tmp", name)
            if found and not _is_alive(int(found[1])):
                import shutil

                (shutil.rmtree if os.path.isdir(folder / name) else os.unlink)(folder / name)


def _is_alive(process: int) -> bool:
    try:
        with suppress(PermissionError):
            os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True
