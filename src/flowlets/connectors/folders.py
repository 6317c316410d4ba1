"""Writes a partitioned folder of Parquet files: aside first, and then in place of the old one, whole."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from flowlets.connectors.base import Sink, Writing, local_path, not_ours
from flowlets.connectors.files import require_not_own
from flowlets.connectors.readers.files import named_format
from flowlets.connectors.writers.formats import write_rows
from flowlets.disk import explaining, stamp, sync, temporary_beside
from flowlets.engines.duckdb.engine import EngineError, connect, translating
from flowlets.engines.duckdb.paths import GLOB, read_parquet
from flowlets.model.digest import digest
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, Location, UnknownColumn, error_context
from flowlets.model.job import Job
from flowlets.model.names import quote_name, quote_text, scheme_of
from flowlets.model.tables import Query
from flowlets.model.types import is_nested
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.model.pipeline import Write

PART = re.compile(r"flowlets-([0-9a-f]{16})-\d+\.parquet")  # with the number of the write that made it

_DEFINITIONS = ("flowlets", "fragments", "libraries", "pipelines", "sources")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class FolderSink(Sink):
    def __init__(self, project: Project, write: Write) -> None:
        super().__init__(project, write)
        self._folder = local_path(project, write.path)
        self.address = str(self._folder)
        require_folder_name(write)
        require_not_own(project, self._folder)
        own = (project.store_folder, project.root / "flowlets.toml")
        is_own = self._folder.parent == local_path(project, ".") and self._folder.name in _DEFINITIONS
        if is_own or any(local_path(project, str(path)).is_relative_to(self._folder) for path in own):
            raise FlowletsError(f"{write.path} holds the project's own files", "write somewhere else")
        for name, summary in project.index.of_kind("source").items():
            if summary.get("path") and not scheme_of(summary["path"]):
                refuse_overlap(name, str(local_path(project, summary["path"])), self.address)

    def stage(self, writing: Writing, rows: Query) -> str:
        self._refuse_foreign(writing)
        with explaining("write", self._folder):
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            aside = temporary_beside(self._folder)
            writing.callback(shutil.rmtree, aside, ignore_errors=True)
            done = write_partitions(writing, self.project, self.write, rows, aside, os.urandom(8).hex())
            if self._folder.exists():
                shutil.copymode(self._folder, aside)
            for path in (*aside.rglob("*"), aside):
                sync(path)
        writing.on_commit(lambda: self._swap(writing, aside))
        return done

    def stamp(self, job: Job) -> str:
        return digest([[str(file), stamp(file)] for file in self._files()])

    def _files(self) -> list[Path]:
        return sorted(path for path in self._folder.rglob("*") if path.is_symlink() or not path.is_dir())

    def _refuse_foreign(self, writing: Writing) -> None:
        if self._folder.exists() and not self._folder.is_dir():
            raise FlowletsError(f"{self.write.path} is a file, and a partitioned write makes a folder", "remove it")
        foreign = next((file for file in self._files() if not PART.fullmatch(file.name)), None)
        if foreign and not writing.overwrite:
            raise not_ours(f"the folder {self.write.path}", str(foreign.relative_to(self._folder)))

    def _swap(self, writing: Writing, aside: Path) -> None:
        """Exchange the two folders in one step where the system can, and else in two."""
        self._refuse_foreign(writing)
        exchange = getattr(ctypes.CDLL(None), "renameat2", None)
        with explaining("write", self._folder):
            if not exchange or exchange(_AT_FDCWD, bytes(aside), _AT_FDCWD, bytes(self._folder), _RENAME_EXCHANGE):
                if self._folder.exists():
                    self._folder.rename(old := temporary_beside(self._folder))
                    writing.callback(shutil.rmtree, old, ignore_errors=True)
                aside.rename(self._folder)
            sync(self._folder.parent)


def require_folder_name(write: Write) -> None:
    if named_format(write.path.rstrip("/")) not in (None, "parquet"):
        cause = f"a partitioned write makes a folder of Parquet files, and {write.path} names another format"
        raise FlowletsError(cause, "leave the extension out")


def refuse_overlap(source: str, pattern: str, place: str) -> None:
    """Refuse to write a folder that a source reads, or reads a part of."""
    read, written = pattern.rstrip("/").split("/"), place.rstrip("/").split("/")
    fixed = read[: read.index("**")] if "**" in read else read
    is_above = len(read) <= len(written) and "**" not in read and GLOB.search(pattern)  # such as out/*.csv
    if not is_above and all(own == part or fnmatchcase(own, part) for own, part in zip(written, fixed, strict=False)):
        raise FlowletsError(
            f"the source {source!r} reads that folder, and a run never overwrites a source", "write somewhere else"
        )


def write_partitions(writing: Writing, project: Project, write: Write, rows: Query, folder: Path, token: str) -> str:
    """Write the rows into a new folder, and say what was done. The files keep the partition columns, typed."""
    with error_context(Location(keys=("partition_by",))):
        keys = _partition_columns(write, rows)
    folder.mkdir()
    whole = folder / f"flowlets-{token}-0.parquet"
    if not (count := write_rows(writing.cursor, rows, "parquet", whole, writing.job)):
        return f"wrote 0 rows to {write.path}"  # the file still has the columns
    options = (
        f"FORMAT parquet, PARTITION_BY ({', '.join(map(quote_name, keys))}), WRITE_PARTITION_COLUMNS true,"
        f" OVERWRITE_OR_IGNORE, FILENAME_PATTERN 'flowlets-{token}-{{i}}'"
    )
    # With more threads, a partition's rows would come in another order in each run.
    settings: dict[str, str | int] = {
        "threads": 1,
        "temp_directory": str(temporary_beside(project.cache_folder / "spill")),
    }
    with connect(project.settings.timezone, **settings) as alone, writing.job.running(alone.interrupt, lambda: -1):
        try:
            with translating():
                alone.execute(f"COPY (FROM {read_parquet([whole])}) TO {quote_text(str(folder))} ({options})")
        except EngineError as error:
            cause = f"cannot write {write.path}: {error.cause.replace(str(folder), write.path)}"
            raise FlowletsError(
                cause, "a value that names a folder takes at most 255 bytes, once it is escaped"
            ) from None
    whole.unlink()
    partitions = len({file.parent for file in folder.rglob("*.parquet")})
    return f"wrote {counted(count, 'row')} to {write.path}, in {counted(partitions, 'partition')}"


def _partition_columns(write: Write, rows: Query) -> list[str]:
    known, keys = {column.name.lower(): column for column in rows.columns}, []
    for name in write.partition_by:
        if not (column := known.get(name.lower())):
            raise UnknownColumn(name, (column.name for column in rows.columns))
        if column.name in keys:
            raise FlowletsError(f"the column {name!r} is listed twice")
        if is_nested(column.type):
            raise FlowletsError(f"the column {name!r} is {column.type}, which cannot name a folder", "cast it to text")
        keys.append(column.name)
    return keys
