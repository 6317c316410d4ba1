"""The bytes of an answer, and the bounded cache of small ones."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from flowlets.connectors.writers.formats import stream_rows
from flowlets.disk import explaining
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.events import Message
from flowlets.model.job import Job
from flowlets.model.tables import Query
from flowlets.project.project import Project

_LARGEST_IN_MEMORY = 2**20
_CACHE_BYTES = 64 * 2**20
_ENTRY_BYTES = 500  # what an entry costs beside its key and its answer


class Answer(NamedTuple):
    body: bytes | IO[bytes]  # a large one is a nameless file, for its reader to close
    messages: tuple[Message, ...]


def answer_to(project: Project, job: Job, cursor: Cursor, query: Query, format: str) -> Answer:
    """Encode all rows before any is sent, so that a failure at the last one is an error and not a short answer."""
    chunks, head, size = stream_rows(cursor, query, format, job), [], 0
    for chunk in chunks:
        head.append(chunk)
        if (size := size + len(chunk)) > _LARGEST_IN_MEMORY:
            return Answer(_spooled(project, job, chain(head, chunks)), tuple(job.messages))
    return Answer(b"".join(head), tuple(job.messages))


def _spooled(project: Project, job: Job, chunks: Iterator[bytes]) -> IO[bytes]:
    with explaining("write the answer", project.cache_folder), ExitStack() as unless_whole:
        file = unless_whole.enter_context(TemporaryFile(dir=project.cache_folder))
        for chunk in chunks:
            job.raise_if_cancelled()
            file.write(chunk)
        file.flush()
        unless_whole.pop_all()
    return file


class AnswerCache:
    """Keeps small answers, and drops what was used longest ago."""

    def __init__(self, most_bytes: int = _CACHE_BYTES) -> None:
        self._room = most_bytes
        self._entries: dict[Hashable, tuple[Answer, int]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Answer | None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self._entries[key] = entry
        return entry[0] if entry else None

    def put(self, key: Hashable, answer: Answer) -> None:
        if not isinstance(answer.body, bytes) or len(answer.body) > _LARGEST_IN_MEMORY:
            return
        size = len(answer.body) + len(str(key)) + _ENTRY_BYTES
        with self._lock:
            if key not in self._entries:
                self._entries[key] = answer, size
                self._room -= size
            while self._room < 0:
                self._room += self._entries.pop(next(iter(self._entries)))[1]
