"""Objects in an S3 bucket: a source reads a local copy of them, and a write step uploads what it wrote aside."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from flowlets.connectors import registry
from flowlets.connectors.base import Pulled, PulledConnector, Sink, Writing, not_ours, require_extra
from flowlets.connectors.databases.copies import DatabaseConnector
from flowlets.connectors.folders import PART, refuse_overlap, require_folder_name, write_partitions
from flowlets.connectors.readers.files import matches_glob
from flowlets.connectors.readers.scan import SourceFiles
from flowlets.connectors.writers.formats import format_of, write_rows
from flowlets.disk import explaining, locked, sync, write_file
from flowlets.engines.duckdb.paths import GLOB
from flowlets.model.connection import storage_options
from flowlets.model.digest import digest
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, Location, NeedsData, error_context
from flowlets.model.job import Job
from flowlets.model.names import scheme_of
from flowlets.model.tables import Query, Scan
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.model.pipeline import Write
    from flowlets.model.source import Source

_CURRENT = "_flowlets.json"  # in a partitioned folder: which write's files count
_AT_ONCE = 8
_ATTEMPTS = 3

Listing = Mapping[str, str]  # the ETag of each key


class _Replaced(FlowletsError):
    """An object changed between looking at it and using it."""


class _Bucket:
    """The bucket of a source or a write step. `key` is the rest of its path."""

    def __init__(self, project: Project, place: Source | Write, job: Job) -> None:
        self.name, _, self.key = (place.path or "").partition("://")[2].partition("/")
        self._path, self._job = place.path, job
        connection = registry.connection_named(project, place.connection) if place.connection else None
        if connection and (connection.value("url") or "").rstrip("/").split("/")[:3] != ["s3:", "", self.name]:
            cause = f"the connection {place.connection!r} is not for the bucket {self.name!r}"
            raise FlowletsError(cause, f'its url must be "s3://{self.name}"', Location(keys=("connection",)))
        stores, self._errors = require_extra("obstore.store", "s3"), require_extra("obstore.exceptions", "s3")
        with self._explaining():
            options = storage_options(connection)
            self._is_anonymous = "aws_skip_signature" in options
            self._store = stores.S3Store(
                self.name,
                config=options,
                client_options={"allow_http": options.get("aws_endpoint", "").startswith("http://"), "timeout": "10m"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
            )

    def listing(self, folder: str) -> dict[str, str]:
        """List the objects below a folder, apart from the empty ones that only mark a folder."""
        found: dict[str, tuple[str, int]] = {}
        with self._explaining():
            for batch in self._store.list(folder.strip("/") or None, chunk_size=1000):
                self._job.raise_if_cancelled()
                found |= {meta["path"]: (meta["e_tag"], meta["size"]) for meta in batch}
        folders = {str(parent) for key in found for parent in PurePosixPath(key).parents} | {folder.strip("/")}
        return {key: tag for key, (tag, size) in sorted(found.items()) if size or key not in folders}

    def tag(self, key: str) -> str | None:
        with self._explaining(), suppress(FileNotFoundError):
            return str(self._store.head(key)["e_tag"])
        return None

    def chunks(self, key: str, tag: str) -> Iterator[bytes]:
        with self._explaining():
            try:
                for chunk in self._store.get(key, options={"if_match": tag}).stream(1 << 22):
                    self._job.raise_if_cancelled()
                    yield chunk
            except FileNotFoundError:
                raise _Replaced(f"s3://{self.name}/{key} keeps changing while it is read") from None

    def put(self, key: str, content: Path | bytes, **options: Any) -> str:
        self._job.raise_if_cancelled()
        with self._explaining():
            return str(self._store.put(key, content, **options)["e_tag"])

    def delete(self, keys: Sequence[str]) -> None:
        with self._explaining():
            for start in range(0, len(keys), 1000):
                self._store.delete(list(keys[start : start + 1000]))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        errors = self._errors
        try:
            yield
        except (errors.PreconditionError, errors.AlreadyExistsError):
            raise _Replaced(f"{self._path}: another writer changed it meanwhile", "run it again") from None
        except (errors.BaseError, OSError, ValueError) as error:
            raise self._explained(str(error)) from None

    def _explained(self, text: str) -> FlowletsError:
        message = re.search(r"<Message>(.*?)</Message>", text)
        reason = message[1] if message else " ".join(text.partition("\n\nDebug source")[0].split())
        fix = "check the bucket's name, and the endpoint, region and keys of its connection or the AWS_* variables"
        if self._is_anonymous and re.search(r"\b40[13]\b", text):
            fix = "no keys are given: set key_id and key in a connection, the AWS_* variables, or instance_role = true"
        return FlowletsError(f"{self._path}: {reason}", fix)


class S3Connector(DatabaseConnector):
    """Copies the objects that a path means. A Delta table is copied as rows, like a database's table."""

    def scan(self, job: Job) -> Scan:
        if not (note := self._note()):
            return super().scan(job)
        project, source = self.project, self.source.value.but(path=note["pattern"], connection=None)
        root = self._folder / note["generation"]
        return SourceFiles(project, job, source, self.source.place, root=root).read().scan

    def stamp(self) -> str:
        return str(note["generation"]) if (note := self._note()) else super().stamp()

    def pulled_at(self) -> float | None:
        return (self._folder / "objects.json").stat().st_mtime if self._note() else super().pulled_at()

    def pull(self, job: Job, group: Sequence[PulledConnector], *, full: bool) -> list[Pulled | FlowletsError]:
        outcomes: list[Pulled | FlowletsError] = []
        for member in group:
            assert isinstance(member, S3Connector)
            try:
                with error_context(member.source.place):
                    outcomes.append(member._pull_alone(job, full=full))
            except FlowletsError as error:
                outcomes.append(error)
        return outcomes

    @property
    def _folder(self) -> Path:
        return self.project.store_folder / "objects" / self.source.name.lower()

    def _note(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            note: dict[str, Any] = json.loads((self._folder / "objects.json").read_bytes())
            return note if note["definition"] == self.definition else None
        return None

    def _pull_alone(self, job: Job, *, full: bool) -> Pulled | FlowletsError:
        bucket = _Bucket(self.project, self.source.value, job)
        self.project.writable_store()
        with explaining("write", self._folder):
            self._folder.mkdir(0o770, parents=True, exist_ok=True)
        with locked(self._folder / "lock"), job.doing(f"pulling {self.source.name}"):
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    if (wanted := _wanted(bucket)) is not None:
                        return self._mirror(job, bucket, wanted, None if full else self._note())
                    break
                except _Replaced:
                    if attempt == _ATTEMPTS:
                        raise
            (outcome,) = super().pull(job, [self], full=full)
            if isinstance(outcome, Pulled):
                (self._folder / "objects.json").unlink(missing_ok=True)
            return outcome

    def _mirror(self, job: Job, bucket: _Bucket, wanted: Listing, before: dict[str, Any] | None) -> Pulled:
        """Make a new folder of the objects, with links to those that have not changed, and then switch to it."""
        if not wanted:
            raise NeedsData(f"no object matches {self.source.value.path!r}", place=Location(keys=("path",)))
        if before and before["objects"] == wanted:
            os.utime(self._folder / "objects.json")
            return Pulled(False, None, "no change")
        generation, known = os.urandom(8).hex(), before["objects"] if before else {}
        changed = [key for key, tag in wanted.items() if known.get(key) != tag]

        def copy(key: str) -> None:
            path = self._folder / generation / bucket.name / key
            if ".." in PurePosixPath(key).parts or key.startswith("/"):
                raise FlowletsError(f"the key {key!r} cannot name a file", "narrow the path")
            with explaining("write", path):
                path.parent.mkdir(parents=True, exist_ok=True)
                if before and known.get(key) == wanted[key]:
                    os.link(self._folder / before["generation"] / bucket.name / key, path)
                    return
                job.stage = f"pulling {self.source.name}: {key}"
                with open(path, "wb") as file:
                    file.writelines(bucket.chunks(key, wanted[key]))
                sync(path)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(copy, wanted))
        last = self._note()
        note = {"definition": self.definition, "generation": generation, "pattern": f"{bucket.name}/{bucket.key}"}
        write_file(self._folder / "objects.json", json.dumps({**note, "objects": wanted}))
        for folder in self._folder.iterdir():  # the last one stays, for whoever is still reading it
            if folder.is_dir() and folder.name not in (generation, last and last["generation"]):
                shutil.rmtree(folder, ignore_errors=True)
        gone = len(known.keys() - wanted.keys())
        return Pulled(True, None, f"{counted(len(changed), 'object')} copied" + (f", {gone:,} gone" if gone else ""))


def _wanted(bucket: _Bucket) -> Listing | None:
    """List the objects that a source's path means: one, those that match a glob, or a folder's. None for Delta."""
    pattern = bucket.key.strip("/").split("/") if bucket.key.strip("/") else []
    if pattern and not bucket.key.endswith("/") and (tag := bucket.tag(bucket.key)):
        return {bucket.key: tag}
    fixed = next((at for at, part in enumerate(pattern) if GLOB.search(part)), len(pattern))
    listing = bucket.listing("/".join(pattern[:fixed]))
    if fixed < len(pattern):
        keys = [key for key in listing if matches_glob(key.split("/"), pattern)]
    elif any(key.split("/")[fixed] == "_delta_log" for key in listing):
        return None
    else:
        keys = [
            key
            for key in listing
            if not any(part.startswith(("_", ".")) and "=" not in part for part in key.split("/")[fixed:])
        ]
    for note in (key for key in listing if key.rpartition("/")[2] == _CURRENT):
        token, folder = json.loads(b"".join(bucket.chunks(note, listing[note])))["write"], note.removesuffix(_CURRENT)
        keys = [key for key in keys if not key.startswith(folder) or _write_of(key) in (None, token)]
    return {key: listing[key] for key in keys}


def _write_of(key: str) -> str | None:
    return found[1] if (found := PART.fullmatch(key.rpartition("/")[2])) else None


class S3Sink(Sink):
    """Writes one object, or a partitioned folder whose `_flowlets.json` says which write's objects count."""

    def __init__(self, project: Project, write: Write) -> None:
        super().__init__(project, write)
        self.address = write.path.rstrip("/")
        if self.address.count("/") < 3:
            raise FlowletsError(f"{write.path} is a whole bucket", "name an object or a folder in it")
        if write.partition_by:
            require_folder_name(write)
        else:
            format_of(write.path)
        for name, summary in project.index.of_kind("source").items():
            if scheme_of(read := summary.get("path") or "") == "s3":
                if not write.partition_by and matches_glob(self.address.split("/"), read.split("/")):
                    read = self.address
                refuse_overlap(name, read, self.address)

    def stage(self, writing: Writing, rows: Query) -> str:
        bucket = _Bucket(self.project, self.write, writing.job)
        with explaining("write", self.project.cache_folder):
            aside = Path(writing.enter_context(tempfile.TemporaryDirectory(dir=self.project.cache_folder))) / "rows"
        if self.write.partition_by:
            return self._stage_folder(writing, bucket, rows, aside)
        bucket.tag(bucket.key)  # so that wrong keys show before anything is committed
        count = write_rows(writing.cursor, rows, format_of(self.write.path), aside, writing.job)
        writing.on_commit(lambda: bucket.put(bucket.key, aside))
        return f"wrote {counted(count, 'row')} to {self.write.path}"

    def stamp(self, job: Job) -> str:
        bucket = _Bucket(self.project, self.write, job)
        return digest(bucket.listing(bucket.key)) if self.write.partition_by else bucket.tag(bucket.key) or "none"

    def _stage_folder(self, writing: Writing, bucket: _Bucket, rows: Query, aside: Path) -> str:
        folder, token = bucket.key.strip("/"), os.urandom(8).hex()
        old, note = bucket.listing(folder), f"{folder}/{_CURRENT}"
        foreign = next((key for key in old if key != note and not _write_of(key)), None)
        if foreign and not writing.overwrite:
            raise not_ours(self.write.path, foreign.removeprefix(f"{folder}/"))
        done = write_partitions(writing, self.project, self.write, rows, aside, token)
        earlier = next(filter(None, map(_write_of, old)), None)
        tag = old.pop(note, None) or bucket.put(note, json.dumps({"write": earlier}).encode(), mode="create")
        files = {f"{folder}/{file.relative_to(aside).as_posix()}": file for file in aside.rglob("*.parquet")}
        unwanted = list(files)

        def sweep() -> None:
            with suppress(FlowletsError):  # the next write removes what is left
                bucket.delete(unwanted)

        def commit() -> None:
            unwanted.clear()  # if the reply is lost, they may be the ones that count
            bucket.put(note, json.dumps({"write": token}).encode(), mode={"e_tag": tag})
            bucket.delete(list(old))

        writing.callback(sweep)
        with ThreadPoolExecutor(_AT_ONCE) as pool, writing.job.doing(f"uploading {self.write.path}"):
            list(pool.map(bucket.put, files, files.values()))
        writing.on_commit(commit)
        return done
