"""A table's folder: any number of readers, one writer at a time, and no file deleted while a reader can need it.

A reader holds a shared lock on the manifest that it read. A writer gives the old manifest a second name before it swaps
in the new one, so it can tell later which are still read. The system drops the locks of a process that dies.

A reader that needs a change while another process writes makes it in a fork: a private table that links to the parts.
"""

from __future__ import annotations

import fcntl
import gc
import os
import shutil
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from flowlets.connectors.store.manifest import Manifest, damaged, decode, encode
from flowlets.disk import explaining, sync, write_file
from flowlets.model.errors import FlowletsError, Location, NeedsData
from flowlets.model.job import Job

FORK = "~"  # in the lineage of a fork, it parts that of the origin, its `next_row`, and a random text
_MANIFEST, _REPLACED = "manifest.json", "replaced-"
_POLL = 0.003
_MANY_LEASES = 64


class Snapshot:
    """A table as one commit left it. Its parts stay on disk for as long as this object lives."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.origin: Snapshot | None = None  # of a fork: what it was made from, whose parts it may need


_leases: weakref.WeakValueDictionary[tuple[Path, int, str], Snapshot] = weakref.WeakValueDictionary()


class Table:
    """The folder of one stored source or target."""

    def __init__(self, store: Path, name: str) -> None:
        self.name = name
        self.folder = (store / "sources" / name.lower()).absolute()
        self._manifest = self.folder / _MANIFEST

    def manifest(self) -> Manifest:
        """Read the current manifest, with no lease on its parts."""
        with explaining("read", self._manifest):
            file = self._open()
            if not file:
                return Manifest()
            with file:
                return decode(file.read(), self._manifest)

    def snapshot(self) -> Snapshot:
        """Lease the current commit for reading. It writes nothing, and does not wait for a writer."""
        with explaining("read", self._manifest):
            while file := self._open():
                with file:
                    leased = _try_lock(file.fileno(), fcntl.LOCK_SH)
                    if leased and os.path.samestat(os.fstat(file.fileno()), self._manifest.stat()):
                        return _leased(self.folder, decode(file.read(), self._manifest), file.fileno())
        return Snapshot(self.folder, Manifest())

    @contextmanager
    def writing(self, job: Job, forks: Path | None = None) -> Iterator[Writer]:
        """Take the table's write lock. Whatever the block leaves uncommitted is removed.

        If another writer has the lock, it waits, or with a folder for `forks`, writes one of those.
        """
        with explaining("write", self.folder):
            self.folder.mkdir(0o770, parents=True, exist_ok=True)  # or any user of the host could do without a token
            lock = open(self.folder / "lock", "ab")  # noqa: SIM115 (the block's own errors are not about this file)
        with lock:
            stage = job.stage
            while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
                if forks:
                    with self.forking(job, forks) as writer:
                        yield writer
                    return
                job.stage = f"waiting for another writer of {self.name}"
                job.raise_if_cancelled()
                time.sleep(_POLL)
            job.stage = stage
            try:
                yield Writer(self)
            finally:
                with suppress(OSError, FlowletsError):  # the next writer sweeps too
                    self._sweep()

    @contextmanager
    def forking(self, job: Job, forks: Path) -> Iterator[Writer]:
        """Write a new fork of the current commit. Its rows are numbered on from there, under a lineage of its own."""
        origin = self.snapshot()
        manifest = origin.manifest
        with Table(forks, _random()).writing(job) as writer:
            writer.origin = origin
            if manifest.commit:
                writer.manifest = manifest._replace(
                    lineage=f"{manifest.lineage}{FORK}{manifest.next_row}{FORK}{_random()}"
                )
                write_file(writer.folder / _MANIFEST, encode(writer.manifest))
                with explaining("write", writer.folder):
                    for part in manifest.all_parts:
                        os.symlink(self.folder / part.file, writer.folder / part.file)
            yield writer

    def is_being_written(self) -> bool:
        with suppress(OSError), open(self.folder / "lock", "rb") as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
        return False

    def forks_in(self, forks: Path) -> Iterator[Snapshot]:
        """Lease each fork that needs no parts but its own and those of the current commit."""
        origin = self.snapshot()
        listed = {part.file for part in origin.manifest.all_parts}
        for fork in tables_in(forks):
            with suppress(FlowletsError):  # it was deleted just now
                snapshot = fork.snapshot()
                if all(
                    part.file in listed or not (fork.folder / part.file).is_symlink()
                    for part in snapshot.manifest.all_parts
                ):
                    snapshot.origin = snapshot.origin or origin
                    yield snapshot

    def delete_if_unused(self) -> None:
        """Delete a fork that nobody writes or reads."""
        with suppress(OSError), open(self.folder / "lock", "rb") as lock, open(self._manifest, "rb") as manifest:
            if _try_lock(lock.fileno(), fcntl.LOCK_EX) and _try_lock(manifest.fileno(), fcntl.LOCK_EX):
                shutil.rmtree(self.folder.rename(self.folder.parent.with_name(_random())))

    def _open(self) -> BinaryIO | None:
        try:
            return open(self._manifest, "rb", buffering=0)
        except PermissionError:
            fix = "join the folder's group, or ask its owner to open it with chmod"
            raise NeedsData("cannot read: Permission denied", fix, Location(str(self.folder))) from None
        except FileNotFoundError:
            pass
        if not any(self.folder.glob("*.parquet")):
            return None
        with suppress(FileNotFoundError):  # the first commit may have come just now
            return open(self._manifest, "rb", buffering=0)
        raise damaged(self._manifest, "missing")

    def _sweep(self) -> None:
        """Delete what neither the manifest on disk nor one that is still read lists."""
        needed = [self._manifest]
        for path in self.folder.glob(f"{_REPLACED}*"):
            with open(path, "r+b") as file:
                if _try_lock(file.fileno(), fcntl.LOCK_EX):
                    path.unlink()
                else:
                    needed.append(path)
        listed = {part.file for path in needed for part in decode(path.read_bytes(), path).all_parts}
        for name in os.listdir(self.folder):
            if name.endswith((".parquet", ".tmp")) and name not in listed:
                os.unlink(self.folder / name)


class Writer:
    """Adds files to a table's folder and commits, while it holds the write lock."""

    def __init__(self, table: Table) -> None:
        self._table, self.folder, self.manifest = table, table.folder, table.manifest()
        self.origin: Snapshot | None = None  # if the table is a fork

    def snapshot(self) -> Snapshot:
        """Lease the last commit."""
        snapshot = self._table.snapshot()
        snapshot.origin = self.origin
        return snapshot

    def new_part(self) -> Path:
        """Choose the path of a new part."""
        if not self.manifest.commit:  # so that parts with no manifest always mean damage, and are never swept
            self.commit(self.manifest)
        return self.folder / f"{_random()}.parquet"

    def commit(self, manifest: Manifest, *, rows_went: bool = False) -> None:
        """Swap in `manifest`: all or nothing, and durable once it returns. The new parts have been synced."""
        lineage = _random() if rows_went or not self.manifest.lineage else self.manifest.lineage
        manifest = manifest._replace(commit=_random(), lineage=lineage)
        if rows_went:
            manifest = manifest._replace(history=(), horizon=0)
        with explaining("write", self.folder):
            if self.manifest.commit:
                os.link(self.folder / _MANIFEST, self.folder / f"{_REPLACED}{_random()}.json")
                sync(self.folder)  # the parts' names reach the disk before the manifest that lists them
            else:
                for folder in self.folder.parents[:3]:
                    sync(folder)
        write_file(self.folder / _MANIFEST, encode(manifest))
        self.manifest = manifest


def tables_in(store: Path) -> list[Table]:
    with suppress(OSError):
        return [Table(store, name) for name in os.listdir(store / "sources")]
    return []


def _leased(folder: Path, manifest: Manifest, locked: int) -> Snapshot:
    """Get the snapshot of a locked manifest. A lease takes a file descriptor, so the readers of one commit share it."""
    key = (folder, os.fstat(locked).st_ino, manifest.commit)
    if snapshot := _leases.get(key):
        return snapshot
    if _leases and len(_leases) % _MANY_LEASES == 0:
        gc.collect()  # a finished plan is full of cycles, and may hold one for long
    snapshot = _leases[key] = Snapshot(folder, manifest)
    weakref.finalize(snapshot, os.close, os.dup(locked))
    return snapshot


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _random() -> str:
    return os.urandom(10).hex()
