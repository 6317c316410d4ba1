"""Logs a table's batches, one line of JSON for each ingest or retraction. The manifest says how much is committed."""

from __future__ import annotations

import json
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from flowlets.connectors.store.manifest import Manifest, damaged
from flowlets.disk import explaining
from flowlets.model.names import quote_text
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import INSTANT

_LOG = "batches.ndjson"


class Batch(NamedTuple):
    """One ingest, as the log records it."""

    number: int
    key: str | None
    rows: int
    rejected: int
    at: str  # when it came, in ISO 8601
    file: str  # what it came from
    start: int  # the number of its first row
    sha256: str | None  # of its bytes; release 0.1 kept it only for a batch with a key


class BatchColumn(Column):
    """A column that tells of a row's batch. It is stored under a hidden name, so it is never taken for a user's."""

    @property
    def stored(self) -> Column:
        return Column(HIDDEN + self.name, self.type)

    def literal(self, number: int, at: str) -> str:
        return str(number) if self.name == "_batch" else quote_text(at)


BATCH_COLUMNS = (BatchColumn("_batch", "BIGINT"), BatchColumn("_ingested_at", INSTANT))


def from_log(column: BatchColumn, folder: Path, numbers: range, row: str) -> str:
    """Write the SQL that finds a batch column from a row's number, for rows that were stored without it."""
    with explaining("read", folder / _LOG):
        lines = (folder / _LOG).read_bytes().split(b"\n")[:-1]
    entries = [entry for entry in map(json.loads, lines) if entry["event"] == "ingest" and entry["rows"]]
    entries = [
        entry for entry in entries if entry["start"] < numbers.stop and entry["start"] + entry["rows"] > numbers.start
    ]

    def search(low: int, high: int) -> str:
        if high - low == 1:
            return column.literal(entries[low]["number"], entries[low]["at"])
        middle = (low + high) // 2
        return (
            f"CASE WHEN {row} < {entries[middle]['start']} THEN {search(low, middle)} ELSE {search(middle, high)} END"
        )

    return search(0, len(entries)) if entries else "NULL"


class Log:
    """The committed part of a table's batch log."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._path, self._size = folder / _LOG, manifest.log_bytes

    def batches(self) -> list[Batch]:
        """List the batches that were not retracted, oldest first."""
        standing: dict[int, Batch] = {}
        with self._content() as content:
            for entry in json.loads(b"[" + content[: self._size].rstrip().replace(b"\n", b",") + b"]"):
                if entry["event"] == "ingest":
                    standing[entry["number"]] = Batch(*(entry[field] for field in Batch._fields))
                else:
                    del standing[entry["number"]]
        return list(standing.values())

    def with_key(self, key: str) -> Batch | None:
        """Find the batch with this idempotency key, unless it was retracted.

        Only the key's last line is parsed. Quotes in JSON text are escaped, so no value can pass for a key.
        """
        with self._content() as content:
            if (at := content.rfind(f'"key": {json.dumps(key)},'.encode(), 0, self._size)) < 0:
                return None
            event, batch = _entry_at(content, at)
            return batch if event == "ingest" else None

    def with_digest(self, sha256: str) -> Batch | None:
        """Find the first batch with these bytes that was not retracted."""
        with self._content() as content:
            for found in re.finditer(f'"sha256": "{sha256}"'.encode(), content[: self._size]):
                event, batch = _entry_at(content, found.start())
                retraction = f'{{"event": "retract", "number": {batch.number},'.encode()
                if event == "ingest" and content.find(retraction, found.end(), self._size) < 0:
                    return batch
        return None

    def append(self, event: str, batch: Batch) -> int:
        """Write a line, and return the `log_bytes` that commits it."""
        line = json.dumps({"event": event, **batch._asdict()}).encode() + b"\n"
        with explaining("write", self._path), open(self._path, "ab") as file:
            if file.tell() < self._size:
                raise damaged(self._path, "cut short")
            file.truncate(self._size)  # what a writer that died left behind
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        return self._size + len(line)

    @contextmanager
    def _content(self) -> Iterator[bytes | mmap.mmap]:
        if not self._size:
            yield b""
            return
        try:
            with (
                explaining("read", self._path),
                open(self._path, "rb") as file,
                mmap.mmap(file.fileno(), self._size, access=mmap.ACCESS_READ) as content,
            ):
                yield content
        except (ValueError, LookupError, TypeError):
            raise damaged(self._path) from None


def _entry_at(content: bytes | mmap.mmap, at: int) -> tuple[str, Batch]:
    """Parse the line in which the byte `at` stands, to its event and its batch."""
    entry = json.loads(content[content.rfind(b"\n", 0, at) + 1 : content.find(b"\n", at)])
    return entry["event"], Batch(*(entry[field] for field in Batch._fields))
