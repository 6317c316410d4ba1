"""Lists the definitions, their users and their history. Once the index is warm, none of this loads a parser."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import Literal, NamedTuple

from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.model.names import split_version, used_id
from flowlets.project import history as recorded
from flowlets.project.bundled import starter_ids
from flowlets.project.catalog import Kind
from flowlets.project.index import Summary
from flowlets.project.project import Project
from flowlets.project.version_store import Meta, VersionStore, find_version_store, require_version_store, version_stores

UseState = Literal["current", "outdated", "edited", "clash"]


class Entry(NamedTuple):
    kind: Kind
    name: str  # what commands take: an id, for a flowlet or fragment
    title: str
    version: int | None
    state: str  # active, archived; draft, published, materialized; files, stored, target; broken
    description: str
    outdated: bool = False  # a step is on an older version
    error: str | None = None
    digest: str | None = None  # of its newest version
    is_private: bool = False  # published for other pipelines only

    @property
    def is_starter(self) -> bool:
        """Whether it is a flowlet as `init` saved it, in this project or in a library."""
        return self.kind == "flowlet" and self.version == 1 and self.name.rpartition("/")[2] in starter_ids()


class Use(NamedTuple):
    pipeline: str
    step: str
    version: int
    state: UseState
    digest: str | None


class Reader(NamedTuple):
    """A step that reads a source or a pipeline. It has the fields of a `Use`."""

    pipeline: str
    step: str
    version: None = None
    state: Literal["reads"] = "reads"


class HistoryEntry(NamedTuple):
    version: int | None  # None for a git commit
    saved_at: datetime | None  # in UTC
    author: str
    message: str
    tags: list[str]
    uses: int | None
    commit: str | None = None

    @property
    def label(self) -> str:
        return " ".join([f"v{self.version}", *(f"#{tag}" for tag in self.tags)])


def entries(project: Project, *, archived: bool = False) -> list[Entry]:
    found: list[Entry] = []
    newest: dict[str, int] = {}
    for kind in ("flowlet", "fragment"):
        kept = [
            (version_store, version_store.numbers()[-1])
            for version_store in version_stores(project.catalog)
            if version_store.kind == kind
        ]
        newest |= {version_store.id: number for version_store, number in kept}
        summaries = project.index.summaries([version_store.file(number) for version_store, number in kept])
        found += [
            _versioned_entry(version_store, number, summary)
            for (version_store, number), summary in zip(kept, summaries, strict=True)
        ]
    pipelines = project.index.of_kind("pipeline")
    for name, summary in pipelines.items():
        behind = any(not use["edited"] and use["version"] < newest.get(use["id"], 0) for use in summary.get("uses", ()))
        found.append(_entry("pipeline", name, None, summary.get("mode", ""), summary)._replace(outdated=behind))
    targets = {summary["to"].lower() for summary in pipelines.values() if summary.get("to")}
    for name, summary in project.index.of_kind("source").items():
        state = "database" if summary.get("is_database") else "files"
        if summary.get("is_stored", True):
            state = "target" if name.lower() in targets else "stored"
        found.append(_entry("source", name, None, state, summary))
    return [entry for entry in found if archived or entry.state != "archived"]


def uses(project: Project, id: str) -> list[Use]:
    """Lists every step of a pipeline that is on a version of the flowlet or fragment, by pipeline."""
    version_store = find_version_store(project.catalog, id)
    newest = version_store.number(None) if version_store else 0
    clashes = cache(partial(is_clash, project, version_store))
    return [
        Use(
            pipeline,
            use["step"],
            use["version"],
            use_state(use["version"], newest, edited=use["edited"], clash=clashes(use["version"], use["digest"])),
            use["digest"],
        )
        for pipeline, summary in project.index.of_kind("pipeline").items()
        for use in summary.get("uses", ())
        if use["id"] == id
    ]


def unreadable_users(project: Project, id: str) -> dict[str, str]:
    """Finds the broken pipelines that name `id`, each with its error."""
    broken = {
        name: summary["error"] for name, summary in project.index.of_kind("pipeline").items() if "error" in summary
    }
    return {name: error for name, error in broken.items() if id in _raw_text(project, name)}


def _raw_text(project: Project, name: str) -> str:
    with suppress(OSError):
        return (project.root / project.catalog.file_of("pipeline", name)).read_text(errors="replace")
    return ""


def is_clash(project: Project, version_store: VersionStore | None, number: int, digest: str | None) -> bool:
    """Tells whether a step was made from another version of that number, as after a merge of two git branches."""
    if not version_store or not digest:
        return False
    return bool(project.index.summaries([version_store.file(number)])[0].get("digest", digest) != digest)


def use_state(version: int, newest: int, *, edited: bool, clash: bool = False) -> UseState:
    return "edited" if edited else "clash" if clash else "outdated" if version < newest else "current"


def version_history(project: Project, version_store: VersionStore) -> list[HistoryEntry]:
    numbers, tags = version_store.numbers()[::-1], version_store.meta().tags
    counts = Counter(use.version for use in uses(project, version_store.id))
    return [
        HistoryEntry(
            number,
            _utc(datetime.fromisoformat(summary["saved_at"])) if "saved_at" in summary else None,
            summary.get("author", ""),
            summary.get("error") or summary["message"],
            sorted(tag for tag, tagged in tags.items() if tagged == number),
            counts[number],
        )
        for number, summary in zip(
            numbers, project.index.summaries([version_store.file(number) for number in numbers]), strict=True
        )
    ]


def pipeline_history(project: Project, name: str) -> list[HistoryEntry]:
    """Lists a pipeline's recorded versions, newest first, then its git commits."""
    history = recorded.History(project.store_folder, name)
    revisions = [
        *map(history.revision, history.numbers()[::-1]),
        *recorded.commits(project.root, project.catalog.file_of("pipeline", name)),
    ]
    return [
        HistoryEntry(
            revision.version, _utc(revision.saved_at), revision.author, revision.message, [], None, revision.commit
        )
        for revision in revisions
    ]


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def _versioned_entry(version_store: VersionStore, number: int, summary: Summary) -> Entry:
    try:
        meta = version_store.meta()
    except FlowletsError as error:
        meta, summary = Meta(), {**summary, "error": str(error)}
    if not summary.get("intact", True):
        summary = {**summary, "error": f"{version_store.file(number)} was edited on disk"}
    return _entry(version_store.kind, version_store.id, number, "archived" if meta.archived else "active", summary)


def _entry(kind: Kind, name: str, version: int | None, state: str, summary: Summary) -> Entry:
    error = summary.get("error")
    return Entry(
        kind,
        name,
        summary.get("name", name),
        version,
        "broken" if error else state,
        summary.get("description", ""),
        error=error,
        digest=summary.get("digest"),
        is_private=bool(summary.get("private")),
    )


def users(project: Project, reference: str) -> list[Use] | list[Reader]:
    """Lists the steps that use a flowlet or fragment, or one of its versions, or that read a source or a pipeline."""
    name, version = split_version(reference)
    is_node = name.startswith(("sources/", "pipelines/"))
    version_store = None if is_node else find_version_store(project.catalog, name)
    if version_store:
        number = version_store.number(version) if version else None
        return [use for use in uses(project, version_store.id) if number in (None, use.version)]
    if not is_node and not version and (left := uses(project, used_id(name.removeprefix("flowlets/")))):
        return left  # a deleted flowlet may still have users
    graph = project.graph()
    try:
        nodes = [] if version else graph.named(name)
    except NotFound:
        known = [*(store.id for store in version_stores(project.catalog)), *(node.name for node in graph.nodes)]
        raise NotFound(f"there is no flowlet, fragment, pipeline or source {name!r}", suggest(name, known)) from None
    if not nodes:
        require_version_store(project.catalog, name)
    readers = {reader.name for node in nodes for reader in graph.readers(node) if reader.kind == "pipeline"}
    names = {node.name.lower() for node in nodes}
    names |= {(graph.pipelines[node.name].get("publish") or "").lower() for node in nodes if node.kind == "pipeline"}
    return [
        Reader(reader, step)
        for reader in sorted(readers, key=str.lower)
        for step in _steps_reading(project, reader, names)
    ]


def _steps_reading(project: Project, pipeline: str, names: set[str]) -> list[str]:
    """A step that reads it through a param or inside a fragment does not say so, and then all such steps count."""
    from flowlets.plan.wiring import wire

    direct, hidden, earlier = [], [], set()
    for node in wire(project.catalog.pipeline(pipeline).value.steps):
        outside = [read.lower() for read in node.reads if read.partition(".")[0].lower() not in earlier]
        if names.intersection(read.rpartition("/")[2].removesuffix(".rejects") for read in outside):
            direct.append(node.name)
        elif node.step.fragment or "{" in (node.step.sql or "") or any("${" in read for read in outside):
            hidden.append(node.name)
        earlier.add(node.name.lower())
    return direct or hidden or [""]
