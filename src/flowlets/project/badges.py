"""Says where a step's ops came from, in a few words."""

from __future__ import annotations

from typing import NamedTuple

from flowlets.model.pipeline import Step
from flowlets.project.listing import UseState, is_clash, use_state
from flowlets.project.project import Project
from flowlets.project.summaries import is_edited
from flowlets.project.version_store import find_version_store


class Badge(NamedTuple):
    id: str
    title: str
    version: int
    newest: int | None  # None once it is deleted
    state: UseState

    def __str__(self) -> str:
        if self.state == "edited":
            return "edited"
        if self.state == "clash":
            return f"clash: not this v{self.version} of {self.title}"
        return f"from {self.title} v{self.version}" + (f"  ↑ v{self.newest}" if self.state == "outdated" else "")


def badge_of(project: Project, step: Step) -> Badge | None:
    if not (use := step.flowlet or step.fragment):
        return None
    version_store = find_version_store(project.catalog, use.name)
    newest = version_store.number(None) if version_store else None
    files = [version_store.file(use.version), version_store.file(newest)] if version_store and newest else []
    titles = [summary["name"] for summary in project.index.summaries(files) if "name" in summary]
    state = use_state(
        use.version,
        newest or 0,
        edited=is_edited(step),
        clash=is_clash(project, version_store, use.version, use.digest),
    )
    return Badge(version_store.id if version_store else use.name, [*titles, use.name][0], use.version, newest, state)
