"""Gives a source's files as a typed table. This is the way into the readers."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.readers.files import DataFile, identify, name_of, partitions_of, source_files
from flowlets.connectors.readers.parquet import scan_in_place
from flowlets.connectors.readers.parsed import FileScan, Parsed, Portion
from flowlets.disk import explaining, stamp
from flowlets.engines import cache as caching
from flowlets.engines.instances import engine_of
from flowlets.model.errors import FlowletsError, Location, NeedsData, error_context
from flowlets.model.job import Job
from flowlets.model.tables import Scan
from flowlets.model.version import VERSION
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.model.source import Source

_ATTEMPTS = 3
_QUICK_BYTES = 8 << 20
_USUAL_HEADER_BYTES = 100
_MOST_REMEMBERED = 256

_in_place: dict[str, FileScan] = {}  # by key: a server asks for the same ones again and again


class _Changed(Exception):
    """A file changed while it was being read."""


class SourceFiles:
    """A source's files, under `root` or else the project's. With `only`, a declared column that those lack is NULL."""

    def __init__(
        self,
        project: Project,
        job: Job,
        source: Source,
        place: Location,
        *,
        root: Path | None = None,
        only: Sequence[Path] | None = None,
    ) -> None:
        self._project, self._engine, self._job, self._source = project, engine_of(project), job, source
        self._place, self._root, self._only = place, root or project.root, only
        with error_context(place):
            declared_columns(source)  # their errors come before that of a missing file
            self._list()

    def read(self) -> FileScan:
        """Read Parquet where it is if that will do, and anything else from a parsed copy in the cache."""
        with error_context(self._place):
            for _ in range(_ATTEMPTS):
                key = self._key
                if found := _in_place.get(key) or (None if self._has(key) else self._parquet(key)):
                    if len(_in_place) >= _MOST_REMEMBERED:
                        _in_place.clear()
                    return _in_place.setdefault(key, found)
                with suppress(_Changed):
                    return self._entry(key)
                self._list()
            cause = f"{self._source.path} keeps changing while it is read"
            raise FlowletsError(cause, "read a copy, or wait until it is written")

    def read_batch(self, folder: Path) -> FileScan:
        """Read files that nobody will read again. The parsed rows go into `folder`, for the caller to clear."""
        key = os.urandom(16).hex()
        with error_context(self._place):
            if found := self._parquet(key):
                return found
            with explaining("write", folder):
                path = Path(tempfile.mkdtemp(dir=folder)).absolute()
                return self._convert(self._source, list(self._files()), path, "batch").scan(path, key)

    def head(self) -> Scan | None:
        """Read the first rows, typed by themselves. None if that fails, or if `read` would be as quick."""

        def build(path: Path) -> caching.Note:
            from flowlets.connectors.readers.convert import head_of

            source = self._source.but(encoding="utf-8", on_error="reject")
            with tempfile.TemporaryDirectory(dir=path) as scratch:
                file = head_of(next(self._files()), self._source.encoding, Path(scratch).absolute())
                return self._convert(source, [file], path, "some")._asdict()

        with suppress(FlowletsError):
            if self._is_slow(("csv", "tsv", "json", "ndjson")):
                path, note = caching.entry(self._cache, f"head{self._slot}", self._key, self._job, build)
                scan = Parsed(**note).scan(path.absolute(), f"{self._key}.head").scan
                return scan._replace(notices=(), rejects=None, standalone=None, is_sample=True)
        return None

    def is_long_csv(self) -> bool:
        """Whether `read_narrowly` can save time. It types the head first, which takes a millisecond for each column."""
        with error_context(self._place):
            if not self._is_slow(("csv", "tsv")):
                return False
            first = next(self._files())
            with explaining("read", first.name), first.open() as stream:
                header = b"".join(stream.read(1 << 16).splitlines()[:1])
            return self._size() >= _QUICK_BYTES * len(header) // _USUAL_HEADER_BYTES

    def read_narrowly(self, wanted: Collection[str] | None) -> FileScan | None:
        """Read a large CSV source for one who needs only the `wanted` columns. None if `read` is the way to go.

        Every value is checked all the same, so types, notices and refusals are those of `read`. While `wanted` is not
        known, this parses nothing large: it gives what an earlier call kept, or else the head.
        """
        with error_context(self._place), suppress(_Changed):
            key = f"{self._key}narrow"
            if wanted is None and not self._has(key):
                head = self.head()
                return head and FileScan(head, {})
            found = self._entry(key, wanted)
            return found if set(found.omitted).isdisjoint(wanted or ()) else None
        return None

    def _list(self) -> None:
        source, root, only = self._source, self._root, self._only
        paths = source_files(source, root) if only is None else [root / file for file in only]
        if not paths:
            raise _no_file(source.path or "", root)
        self._names = {path: name_of(path, root) for path in paths}
        self._stamps: list[str] = []

    @cached_property
    def _cache(self) -> Path:
        return self._project.cache_folder / "sources"

    @cached_property
    def _slot(self) -> str:
        """What the versions of one source's cached rows have in common."""
        definition = self._source.model_dump(exclude={"description"})
        return caching.digest(definition, self._only is not None and list(self._names))

    @property
    def _key(self) -> str:
        self._stamps = self._stamps or self._stamps_now()
        return caching.digest(VERSION, duckdb.__version__, self._slot, self._engine.timezone, self._names, self._stamps)

    def _stamps_now(self) -> list[str]:
        stamps = []
        for path, name in self._names.items():
            with explaining("read", name):
                stamps.append(stamp(path))
        return stamps

    def _files(self) -> Iterator[DataFile]:
        partitions = partitions_of(self._source, self._root, self._names)
        for (path, name), own in zip(self._names.items(), partitions, strict=True):
            yield identify(path, name)._replace(partitions=own)

    def _has(self, key: str) -> bool:
        return caching.has(self._cache, self._slot, key)

    def _is_slow(self, formats: Collection[str]) -> bool:
        """Whether the files are large, in one of these formats, and not yet parsed."""
        return self._size() >= _QUICK_BYTES and next(self._files()).format in formats and not self._has(self._key)

    def _size(self) -> int:
        """About how many bytes the files hold, unpacked."""
        first = next(self._files())
        with explaining("read", first.name):
            return sum(map(os.path.getsize, self._names)) * (5 if first.compression else 1)

    def _entry(self, key: str, wanted: Collection[str] | None = None) -> FileScan:
        def build(path: Path) -> caching.Note:
            try:
                portion: Portion = "all" if self._only is None else "some"
                return self._convert(self._source, list(self._files()), path, portion, wanted)._asdict()
            finally:
                if self._stamps_now() != self._stamps:  # which also explains any error
                    raise _Changed

        path, note = caching.entry(self._cache, self._slot, key, self._job, build)
        return Parsed(**note).scan(path.absolute(), key)

    def _parquet(self, key: str) -> FileScan | None:
        files = list(takewhile(lambda file: file.format == "parquet", self._files()))
        if len(files) < len(self._names):
            return None
        with self._engine.cursor(self._job) as cursor:
            scan = scan_in_place(cursor, self._source, files, key)
            if not scan or not any(file.partitions for file in files):
                return scan and FileScan(scan, {})
            from flowlets.connectors.readers.partitions import partitioned

            return partitioned(cursor, self._job, self._source, files, scan)

    def _convert(
        self, source: Source, files: list[DataFile], path: Path, portion: Portion, wanted: Collection[str] | None = None
    ) -> Parsed:
        from flowlets.connectors.readers.convert import convert

        stage = f"reading {files[0].name if len(files) == 1 else source.path}"
        with self._job.doing(stage), self._engine.cursor(self._job) as cursor:
            return convert(cursor, self._job, source, files, path.absolute(), portion, wanted)


def _no_file(pattern: str, root: Path) -> NeedsData:
    fix = "paths are relative to the project's root"
    if os.path.isdir(root / pattern):
        fix = "the folder has no data files"
    elif os.path.exists(root / pattern):
        fix = "that is a pipe or a device, which can be read only once: save it as a file, or use `flowlets ingest`"
    return NeedsData(f"no file matches {pattern!r}", fix, Location(keys=("path",)))
