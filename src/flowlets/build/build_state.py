"""Remembers what each node of a build was last made from, so that a build can tell without planning what has changed.

Nothing here is needed for a right result: a node with no record is only looked at again.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.connectors.store.table import Table
from flowlets.disk import explaining, stamp_if_any
from flowlets.model import secrets
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import scheme_of
from flowlets.model.version import VERSION
from flowlets.project.graph import Graph, Node
from flowlets.project.index import Summary
from flowlets.project.project import Project

WriteKeys = dict[str, Any]  # a write step's table

_POLL = 0.02  # seconds


class Built(NamedTuple):
    """What a node's last good build was made from, and what it left."""

    inputs: str | None = None  # the node's fingerprint
    plan: str | None = None  # the key of its planned rows, which an edit of a comment leaves as it is
    writes: list[WriteKeys] = []  # its write steps, with params and variables filled in
    stamps: list[str | None] = []  # of what each of them wrote; None where there is no telling
    target: str | None = None  # the stamp of its target
    volatile: bool = False  # it reads the clock, or draws random values
    newest: float | None = None  # for a source that must be fresh: its newest row's time
    rows: int | None = None
    findings: list[dict[str, Any]] = []  # the rows that were rejected or warned of
    at: float = 0


class Records:
    """The records of one project's builds, in its store."""

    def __init__(self, project: Project) -> None:
        self._project, self._folder = project, project.store_folder / "builds"

    def read(self, node: Node) -> Built | None:
        with suppress(OSError, ValueError, TypeError):
            return Built(**json.loads(self._path(node, "json").read_bytes()))
        return None

    def forget(self, node: Node) -> None:
        """Call it before the work, so that a kill leaves no record of outputs that are gone."""
        with explaining("write", self._folder):
            self._path(node, "json").unlink(missing_ok=True)

    def write(self, node: Node, built: Built) -> None:
        """A file that is cut short is no JSON, and so counts as no record."""
        with suppress(OSError):
            self._path(node, "json").write_text(json.dumps(built._replace(at=time.time())._asdict()), "utf-8")

    @contextmanager
    def locked(self, node: Node, job: Job) -> Iterator[None]:
        """Keep other builds from a node. The system frees the lock of a process that dies."""
        self._project.writable_store()
        with explaining("write", self._folder):
            self._folder.mkdir(exist_ok=True)
            lock = self._path(node, "lock").open("ab")
        with lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    job.raise_if_cancelled()
                    job.stage = f"waiting for another build of {node.name}"
                    time.sleep(_POLL)
            yield

    def _path(self, node: Node, extension: str) -> Path:
        return self._folder / f"{node.kind}-{node.name.lower()}.{extension}"


class Fingerprints:
    """Digests all that a node's rows depend on: its definition, its data, and the same of all that is upstream."""

    def __init__(self, project: Project, graph: Graph) -> None:
        self._project, self._graph = project, graph
        self._known: dict[Node, str | None] = {}
        self.settings = _digest([VERSION, project.env, project.settings_file.text])

    def take(self, node: Node) -> str | None:
        """Call it once those of its inputs are taken, and before its rows are read. None if there is no telling."""
        try:
            own = self.source_stamp(node) if node.kind == "source" else self._pipeline_stamp(node)
        except FlowletsError:
            own = None  # the work on it says what is wrong
        parts = [self.settings, own, *(self._known.get(read) for read in self._graph.inputs(node))]
        self._known[node] = _digest(parts) if all(parts) else None
        return self._known[node]

    def target_stamp(self, node: Node) -> str | None:
        target = self._graph.targets.get(node.name)
        return self.source_stamp(Node("source", target)) if target else None

    def source_stamp(self, node: Node) -> str | None:
        catalog, file = self._project.catalog, self._graph.file(node)
        text = catalog.open(file).text if catalog.exists(file) else ""
        path, data = self._graph.sources.get(node.name, {}).get("path"), self._data_stamp(node)
        return None if data is None else _digest([node.name, text, path, data])

    def _data_stamp(self, node: Node) -> str | None:
        project, summary = self._project, self._graph.sources.get(node.name, {})
        if summary.get("is_stored", True):
            return Table(project.store_folder, node.name).manifest().commit or "empty"
        if is_one_file(project, summary):
            return stamp_if_any(project.root / os.path.expanduser(summary["path"]))
        from flowlets.connectors.registry import connector

        return connector(project, project.catalog.source(node.name)).stamp()

    def _pipeline_stamp(self, node: Node) -> str | None:
        graph = self._graph
        if graph.pipelines[node.name].get("engine") == "spark":
            above = (graph.sources.get(read.name, {}) for read in graph.upstream(node) if read.kind == "source")
            if any(map(is_read_by_spark, above)):
                return None
        files = self._graph.fragment_files(node.name)
        summaries = [self._graph.pipelines[node.name], *self._project.index.summaries(files)]
        names = sorted({name for summary in summaries for name in summary.get("secrets", ())})
        values = [secrets.slow_digest(secrets.from_environment(name) or "") for name in names]
        texts = [summary.get("text") for summary in summaries]  # a broken file has none
        return _digest([texts, values]) if all(texts) else None


def is_one_file(project: Project, source: Summary) -> bool:
    """Tell the commonest kind of source, for which no connector has to be loaded."""
    path = source.get("path")
    return bool(path and not source.get("is_database") and os.path.isfile(project.root / os.path.expanduser(path)))


def is_read_by_spark(source: Summary) -> bool:
    """Tell a source that Spark would read by itself, so that no copy here says whether it has changed."""
    return bool(scheme_of(source.get("path"))) and not source.get("connection")


def is_local(write: WriteKeys) -> bool:
    return write.keys() == {"path"} and scheme_of(write["path"]) in (None, "file")


def output_stamp(project: Project, job: Job, write: WriteKeys) -> str | None:
    """Return text that changes with what a write step wrote. Unless it `is_local`, that may ask a server."""
    if is_local(write):
        place = project.root / os.path.expanduser(write["path"].removeprefix("file://"))
        files = sorted(place.rglob("*")) if place.is_dir() else [place]
        return _digest([(str(file), stamp_if_any(file)) for file in files])
    from flowlets.connectors.registry import sink
    from flowlets.model.pipeline import Write

    with suppress(FlowletsError):  # as for a URI that only Spark can reach
        return sink(project, Write.parse(write)).stamp(job)
    return None


def _digest(parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="surrogatepass"), digest_size=16).hexdigest()
