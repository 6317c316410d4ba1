"""A table's folder: any number of readers, one writer at a time, and no file deleted while a reader can need it.

A reader holds a shared lock on the manifest that it read. A writer gives the old manifest a second name before it swaps
in the new one, so it can tell later which are still read. The system drops the locks of a process that dies.
"""

from __future__ import annotations

import fcntl
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flowlets.disk import explaining, sync, write_file
from flowlets.model.errors import FlowletsError
from flowlets.runtime.job import Job
from flowlets.runtime.store.manifest import Manifest, damaged, decode, encode

_MANIFEST, _REPLACED = "manifest.json", "replaced-"
_HEAD = 64  # bytes of a manifest, which hold its commit
_POLL = 0.003


class Snapshot:
    """A table as one commit left it. Its parts stay on disk for as long as this object lives."""

    def __init__(self, folder: Path, manifest: Manifest, lease: int | None = None) -> None:
        self.folder, self.manifest = folder, manifest
        if lease is not None:
            weakref.finalize(self, os.close, lease)


class Table:
    def __init__(self, store: Path, name: str) -> None:
        self.name = name
        self.folder = (store / "sources" / name.lower()).absolute()
        self._manifest = self.folder / _MANIFEST

    def stamp(self) -> str:
        """Differs after every commit."""
        with explaining("read", self._manifest), suppress(FileNotFoundError), open(self._manifest, "rb", 0) as file:
            return file.read(_HEAD).hex()
        return ""

    def inputs(self) -> dict[str, dict[str, Any]]:
        """For a target, the mark of each source that its rows were made from."""
        return dict((self.snapshot().manifest.made_from or {}).get("inputs", {}))

    def snapshot(self) -> Snapshot:
        """It writes nothing, and never waits for a writer."""
        with explaining("read", self._manifest):
            while True:
                try:
                    file = open(self._manifest, "rb")  # noqa: SIM115 (only opening may fail like this)
                except FileNotFoundError:
                    if not any(self.folder.glob("*.parquet")):
                        return Snapshot(self.folder, Manifest())
                    if not self._manifest.exists():
                        raise damaged(self._manifest, "missing") from None
                    continue
                with file:
                    leased = _try_lock(file.fileno(), fcntl.LOCK_SH)
                    if leased and os.path.samestat(os.fstat(file.fileno()), self._manifest.stat()):
                        return Snapshot(self.folder, decode(file.read(), self._manifest), os.dup(file.fileno()))

    @contextmanager
    def writing(self, job: Job) -> Iterator[Writer]:
        """Wait for other writers. Whatever the block leaves uncommitted is removed."""
        with explaining("write", self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = open(self.folder / "lock", "ab")  # noqa: SIM115 (the block's own errors are not about this file)
        with lock:
            stage = job.stage
            while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
                job.stage = f"waiting for another writer of {self.name}"
                job.raise_if_cancelled()
                time.sleep(_POLL)
            job.stage = stage
            writer = Writer(self.folder, self.snapshot().manifest)
            try:
                yield writer
            finally:
                with suppress(OSError, FlowletsError):  # the next writer sweeps too
                    self._sweep()

    def _sweep(self) -> None:
        """Delete what neither the manifest on disk nor one that is still read lists."""
        needed = [self._manifest]
        for path in self.folder.glob(f"{_REPLACED}*"):
            with open(path, "r+b") as file:
                if _try_lock(file.fileno(), fcntl.LOCK_EX):
                    path.unlink()
                else:
                    needed.append(path)
        listed = {part.file for path in needed for part in decode(path.read_bytes(), path).parts}
        for name in os.listdir(self.folder):
            if name.endswith((".parquet", ".tmp")) and name not in listed:
                os.unlink(self.folder / name)


class Writer:
    """The one who may add files to a table's folder, and commit."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest

    def new_part(self) -> Path:
        if not self.manifest.commit:  # so that parts with no manifest always mean damage, and are never swept
            self.commit(self.manifest)
        return self.folder / f"{_random()}.parquet"

    def commit(self, manifest: Manifest, *, rows_went: bool = False) -> None:
        """All or nothing, and durable once it returns. The new parts have been synced."""
        lineage = _random() if rows_went or not self.manifest.lineage else self.manifest.lineage
        manifest = manifest._replace(commit=_random(), lineage=lineage)
        with explaining("write", self.folder):
            if self.manifest.commit:
                os.link(self.folder / _MANIFEST, self.folder / f"{_REPLACED}{_random()}.json")
                sync(self.folder)  # the parts' names reach the disk before the manifest that lists them
            else:
                for folder in self.folder.parents[:3]:
                    sync(folder)
        write_file(self.folder / _MANIFEST, encode(manifest))
        self.manifest = manifest


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _random() -> str:
    return os.urandom(10).hex()
