"""Binds pushing files."""

from __future__ import annotations

from flowlets.tui.actions import Actions, a_project
from flowlets.tui.workbench import Workbench

action = Actions()


@action("project.push", "Push a dbt project, SQL or Airfold files", needs=[a_project], words="import migrate yaml")
def push(ui: Workbench) -> None:
    from flowlets.tui.pushing.dialogs import ask_what_to_push

    ask_what_to_push(ui)
