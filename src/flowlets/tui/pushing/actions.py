"""Binds pushing files."""

from __future__ import annotations

from flowlets.tui.actions import Actions
from flowlets.tui.workbench import Workbench

action = Actions()


def _in_a_project(ui: Workbench) -> str | None:
    return "a push needs a project" if ui.scratch else None


@action("project.push", "Push a dbt project, SQL or Airfold files", needs=[_in_a_project], words="import migrate yaml")
def push(ui: Workbench) -> None:
    from flowlets.tui.pushing.dialogs import ask_what_to_push

    ask_what_to_push(ui)
