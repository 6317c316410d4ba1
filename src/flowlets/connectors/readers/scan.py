"""Gives a source's files as a typed table. This is the way into the readers."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb

from flowlets.connectors.readers.declared import declared_columns, origin_columns
from flowlets.connectors.readers.files import (
    DataFile,
    identify,
    name_of,
    partitions_of,
    source_files,
    would_read,
)
from flowlets.connectors.readers.parquet import scan_in_place
from flowlets.connectors.readers.parsed import Parsed, no_rejects
from flowlets.disk import explaining, stamp
from flowlets.engines import cache as caching
from flowlets.engines.duckdb.engine import Engine
from flowlets.model.errors import FlowletsError, Location, NeedsData, error_context
from flowlets.model.job import Job
from flowlets.model.tables import Scan
from flowlets.model.types import NULL_TYPE
from flowlets.model.version import VERSION

if TYPE_CHECKING:
    from flowlets.model.source import Source

__all__ = ["scan_files", "scan_head", "scan_narrowly", "scan_with_settings", "source_files", "would_read"]

_ATTEMPTS = 3
_QUICK_BYTES = 8 << 20
_MOST_REMEMBERED = 256

_in_place: dict[str, tuple[Scan, dict[str, Any]]] = {}  # by key: a server asks for the same ones again and again


class NarrowScan(NamedTuple):
    scan: Scan
    omitted: Collection[str] | None  # the columns that are all NULL; None if it is only the head


class _Changed(Exception):
    """A file changed while it was being read."""


def scan_files(engine: Engine, job: Job, source: Source, *, root: Path, cache: Path, place: Location) -> Scan:
    """How to read the source's files."""
    return scan_with_settings(engine, job, source, root=root, cache=cache, place=place)[0]


def scan_with_settings(
    engine: Engine,
    job: Job,
    source: Source,
    *,
    root: Path,
    cache: Path,
    place: Location,
    files: Sequence[Path] | None = None,
    keep: bool = True,
) -> tuple[Scan, dict[str, Any]]:
    """Read the files, and also give the keys, such as date_format, that were worked out from them.

    With `files`, only those are read, and a declared column that they lack is NULL. `keep=False` is for a file that is
    read once: the parsed rows go straight into `cache`, for the caller to clear.
    """
    with error_context(place):
        for _ in range(_ATTEMPTS):
            request = _Request(engine, job, source, root, files)
            try:
                scan, settings = request.cached(cache / "sources") if keep else request.once(cache)
            except _Changed:
                continue
            return _with_rejects(scan, source), settings
        raise FlowletsError(
            f"{source.path} keeps changing while it is read", "read a copy, or wait until it is written"
        )


def scan_head(engine: Engine, job: Job, source: Source, *, root: Path, cache: Path, place: Location) -> Scan | None:
    """The first rows, typed by themselves. None if they cannot be read, or if `scan_files` would be as quick."""
    with error_context(place):
        request = _Request(engine, job, source, root, None)
    return request.head(cache / "sources")


def scan_narrowly(
    engine: Engine,
    job: Job,
    source: Source,
    wanted: Collection[str] | None,
    *,
    root: Path,
    cache: Path,
    place: Location,
) -> NarrowScan | None:
    """Read a large CSV source for one who needs only the `wanted` columns. None if `scan_files` is the way to go.

    Every value is checked all the same, so types, notices and refusals are those of `scan_files`. While `wanted` is
    not known, this parses nothing large: it gives what an earlier call kept, or else the head.
    """
    with error_context(place), suppress(_Changed):
        return _Request(engine, job, source, root, None).narrowly(cache / "sources", wanted)
    return None


class _Request:
    def __init__(self, engine: Engine, job: Job, source: Source, root: Path, files: Sequence[Path] | None) -> None:
        self._engine, self._job, self._source, self._partial = engine, job, source, files is not None
        columns = declared_columns(source)
        self._declared = columns[: len(columns) - len(origin_columns(source))]
        paths = source_files(source, root) if files is None else [root / file for file in files]
        self._names = {path: name_of(path, root) for path in paths}
        self._root, self._is_batch = root, False
        if not paths:
            raise _no_file(source.path or "", root)

    def cached(self, folder: Path) -> tuple[Scan, dict[str, Any]]:
        key = self._key
        if in_place := _in_place.get(key) or (None if caching.has(folder, self._slot, key) else self._parquet(key)):
            if len(_in_place) >= _MOST_REMEMBERED:
                _in_place.clear()
            return _in_place.setdefault(key, in_place)
        scan, parsed = self._entry(folder, key)
        return scan, parsed.settings

    def narrowly(self, folder: Path, wanted: Collection[str] | None) -> NarrowScan | None:
        key = f"{self._key}narrow"
        if not self._is_slow(folder, ("csv", "tsv")):
            return None
        if wanted is None and not caching.has(folder, self._slot, key):
            head = self.head(folder)
            return head and NarrowScan(head, None)
        scan, parsed = self._entry(folder, key, wanted)
        if set(wanted or ()).intersection(parsed.omitted):
            return None
        return NarrowScan(_with_rejects(scan, self._source), parsed.omitted)

    def once(self, folder: Path) -> tuple[Scan, dict[str, Any]]:
        key, self._is_batch = os.urandom(16).hex(), True
        if in_place := self._parquet(key):
            return in_place
        with explaining("write", folder):
            path = Path(tempfile.mkdtemp(dir=folder)).absolute()
            parsed = self._convert(self._source, list(self._files()), path, self._partial)
        return parsed.scan(path, key), parsed.settings

    def head(self, folder: Path) -> Scan | None:
        def build(path: Path) -> caching.Note:
            from flowlets.connectors.readers.head import head_of

            source = self._source.but(encoding="utf-8", on_error="reject")
            with tempfile.TemporaryDirectory(dir=path) as scratch:
                file = head_of(next(self._files()), self._source.encoding, Path(scratch).absolute())
                return self._convert(source, [file], path, True)._replace(standalone=None)._asdict()

        with suppress(FlowletsError):
            if self._is_slow(folder, ("csv", "tsv", "json", "ndjson")):
                path, note = caching.entry(folder, f"head{self._slot}", self._key, self._job, build)
                scan = Parsed(**note).scan(path.absolute(), f"{self._key}.head")
                return _with_rejects(scan._replace(notices=(), rejects=None), self._source)
        return None

    def _entry(self, folder: Path, key: str, wanted: Collection[str] | None = None) -> tuple[Scan, Parsed]:
        def build(path: Path) -> caching.Note:
            try:
                return self._convert(self._source, list(self._files()), path, self._partial, wanted)._asdict()
            finally:
                if self._stamps() != self._first_stamps:  # which also explains any error
                    raise _Changed

        path, note = caching.entry(folder, self._slot, key, self._job, build)
        parsed = Parsed(**note)
        return parsed.scan(path.absolute(), key), parsed

    def _is_slow(self, folder: Path, formats: Collection[str]) -> bool:
        """Whether the files are large, in one of these formats, and not yet parsed."""
        if caching.has(folder, self._slot, self._key):
            return False
        first = next(self._files())
        with explaining("read", first.name):
            size = sum(map(os.path.getsize, self._names)) * (5 if first.compression else 1)
        return size >= _QUICK_BYTES and first.format in formats

    @cached_property
    def _slot(self) -> str:
        """What the versions of one source's cached rows have in common."""
        definition = self._source.model_dump(exclude={"description"})
        return caching.digest(definition, self._partial and list(self._names))

    @cached_property
    def _key(self) -> str:
        stamps = self._first_stamps
        return caching.digest(VERSION, duckdb.__version__, self._slot, self._engine.timezone, self._names, stamps)

    @cached_property
    def _first_stamps(self) -> list[str]:
        return self._stamps()

    def _stamps(self) -> list[str]:
        stamps = []
        for path, name in self._names.items():
            with explaining("read", name):
                stamps.append(stamp(path))
        return stamps

    def _files(self) -> Iterator[DataFile]:
        partitions = partitions_of(self._source, self._root, self._names)
        for (path, name), own in zip(self._names.items(), partitions, strict=True):
            yield identify(path, name)._replace(partitions=own)

    def _parquet(self, key: str) -> tuple[Scan, dict[str, Any]] | None:
        files = list(takewhile(lambda file: file.format == "parquet", self._files()))
        if len(files) < len(self._names):
            return None
        with self._engine.cursor(self._job) as cursor:
            typed = [column for column in self._declared if column.type != NULL_TYPE]
            scan = scan_in_place(cursor, self._source, files, typed, key)
            if not scan or not any(file.partitions for file in files):
                return scan and (scan, {})
            from flowlets.connectors.readers.convert import partitioned

            return partitioned(cursor, self._job, self._source, files, typed, scan)

    def _convert(
        self,
        source: Source,
        files: Sequence[DataFile],
        folder: Path,
        partial: bool,
        wanted: Collection[str] | None = None,
    ) -> Parsed:
        from flowlets.connectors.readers.convert import convert

        stage, self._job.stage = self._job.stage, f"reading {files[0].name if len(files) == 1 else source.path}"
        try:
            with self._engine.cursor(self._job) as cursor:
                return convert(
                    cursor,
                    self._job,
                    source,
                    files,
                    self._declared,
                    folder.absolute(),
                    partial=partial,
                    is_batch=self._is_batch,
                    wanted=wanted,
                )
        finally:
            self._job.stage = stage


def _with_rejects(scan: Scan, source: Source) -> Scan:
    return scan._replace(rejects=no_rejects()) if source.on_error == "reject" and scan.rejects is None else scan


def _no_file(pattern: str, root: Path) -> NeedsData:
    fix = "paths are relative to the project's root"
    if os.path.isdir(root / pattern):
        fix = "the folder has no data files"
    elif os.path.exists(root / pattern):
        fix = "that is a pipe or a device, which can be read only once: save it as a file, or use `flowlets ingest`"
    return NeedsData(f"no file matches {pattern!r}", fix, Location(keys=("path",)))
