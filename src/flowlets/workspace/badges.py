"""Where a step's ops came from, in a few words."""

from __future__ import annotations

from typing import NamedTuple

from flowlets.library.shelf import find_shelf
from flowlets.library.summaries import is_edited
from flowlets.model.pipeline import Step
from flowlets.workspace.listing import UseState, use_state
from flowlets.workspace.project import Project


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
