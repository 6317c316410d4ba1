"""Lists the definitions, their users and their history. Once the index is warm, none of this loads a parser."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from flowlets.model.errors import FlowletsError
from flowlets.model.pipeline import Step
from flowlets.project import history as recorded
from flowlets.project.catalog import Kind, file_of
from flowlets.project.index import Summary
from flowlets.project.project import Project
from flowlets.project.summaries import is_edited
from flowlets.project.version_store import Meta, Shelf, find_shelf, shelves

UseState = Literal["current", "outdated", "edited"]


class Entry(NamedTuple):
    kind: Kind
    name: str  # what commands take: an id, for a flowlet or fragment
    title: str
    version: int | None
    state: str  # active, archived; draft, published, materialized; files, stored, target; broken
    description: str
    outdated: bool = False  # a step is on an older version
    error: str | None = None


class Use(NamedTuple):
    pipeline: str
    step: str
    version: int
    state: UseState
    digest: str | None


class Past(NamedTuple):
    version: int | None  # None for a git commit
    saved_at: datetime | None  # in UTC
    author: str
    message: str
    tags: list[str]
    uses: int | None
    commit: str | None = None


def entries(project: Project, *, archived: bool = False) -> list[Entry]:
    found: list[Entry] = []
    newest: dict[str, int] = {}
    for kind in ("flowlet", "fragment"):
        kept = [(shelf, shelf.numbers()[-1]) for shelf in shelves(project.catalog) if shelf.kind == kind]
        newest |= {shelf.id: number for shelf, number in kept}
        summaries = project.index.summaries([shelf.file(number) for shelf, number in kept])
        found += [
            _shelf_entry(shelf, number, summary) for (shelf, number), summary in zip(kept, summaries, strict=True)
        ]
    pipelines = project.index.of_kind("pipeline")
    for name, summary in pipelines.items():
        behind = any(not use["edited"] and use["version"] < newest.get(use["id"], 0) for use in summary.get("uses", ()))
        found.append(_entry("pipeline", name, None, summary.get("mode", ""), summary)._replace(outdated=behind))
    targets = {summary["to"].lower() for summary in pipelines.values() if summary.get("to")}
    for name, summary in project.index.of_kind("source").items():
        state = "files" if summary.get("path") else "target" if name.lower() in targets else "stored"
        found.append(_entry("source", name, None, state, summary))
    return [entry for entry in found if archived or entry.state != "archived"]


def uses(project: Project, id: str) -> list[Use]:
    """Every step of a pipeline that is on a version of the flowlet or fragment, by pipeline."""
    shelf = find_shelf(project.catalog, id)
    newest = shelf.number(None) if shelf else 0
    return [
        Use(
            pipeline,
            use["step"],
            use["version"],
            use_state(use["version"], newest, edited=use["edited"]),
            use["digest"],
        )
        for pipeline, summary in project.index.of_kind("pipeline").items()
        for use in summary.get("uses", ())
        if use["id"] == id
    ]


def unreadable_users(project: Project, id: str) -> dict[str, str]:
    """The broken pipelines that name `id`, each with its fault."""
    broken = {name: each["error"] for name, each in project.index.of_kind("pipeline").items() if "error" in each}
    return {name: error for name, error in broken.items() if id in _raw_text(project, name)}


def _raw_text(project: Project, name: str) -> str:
    with suppress(OSError):
        return (project.root / file_of("pipeline", name)).read_text(errors="replace")
    return ""


def use_state(version: int, newest: int, *, edited: bool) -> UseState:
    return "edited" if edited else "outdated" if version < newest else "current"


def shelf_history(project: Project, shelf: Shelf) -> list[Past]:
    numbers, tags = shelf.numbers()[::-1], shelf.meta().tags
    counts = Counter(use.version for use in uses(project, shelf.id))
    return [
        Past(
            number,
            _utc(datetime.fromisoformat(summary["saved_at"])) if "saved_at" in summary else None,
            summary.get("author", ""),
            summary.get("error") or summary["message"],
            sorted(tag for tag, tagged in tags.items() if tagged == number),
            counts[number],
        )
        for number, summary in zip(
            numbers, project.index.summaries([shelf.file(each) for each in numbers]), strict=True
        )
    ]


def pipeline_history(project: Project, name: str) -> list[Past]:
    """Its recorded versions, newest first, then its git commits."""
    history = recorded.History(project.store_folder, name)
    revisions = [
        *map(history.revision, history.numbers()[::-1]),
        *recorded.commits(project.root, file_of("pipeline", name)),
    ]
    return [
        Past(each.version, _utc(each.saved_at), each.author, each.message, [], None, each.commit) for each in revisions
    ]


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def _shelf_entry(shelf: Shelf, number: int, summary: Summary) -> Entry:
    try:
        meta = shelf.meta()
    except FlowletsError as error:
        meta, summary = Meta(), {**summary, "error": str(error)}
    if not summary.get("intact", True):
        summary = {**summary, "error": f"{shelf.file(number)} was edited on disk"}
    return _entry(shelf.kind, shelf.id, number, "archived" if meta.archived else "active", summary)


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
    )


class Badge(NamedTuple):
    id: str
    title: str
    version: int
    newest: int | None  # None once it is deleted
    state: UseState

    def __str__(self) -> str:
        if self.state == "edited":
            return "edited"
        return f"from {self.title} v{self.version}" + (f"  ↑ v{self.newest}" if self.state == "outdated" else "")


def badge_of(project: Project, step: Step) -> Badge | None:
    if not (use := step.flowlet or step.fragment):
        return None
    shelf = find_shelf(project.catalog, use.name)
    newest = shelf.number(None) if shelf else None
    files = [shelf.file(use.version), shelf.file(newest)] if shelf and newest else []
    titles = [summary["name"] for summary in project.index.summaries(files) if "name" in summary]
    state = use_state(use.version, newest or 0, edited=is_edited(step))
    return Badge(shelf.id if shelf else use.name, [*titles, use.name][0], use.version, newest, state)
