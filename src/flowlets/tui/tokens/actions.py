"""Binds creating and revoking the tokens of the HTTP API."""

from __future__ import annotations

from flowlets.tui.actions import Actions
from flowlets.tui.workbench import Workbench

action = Actions()


def _in_a_project(ui: Workbench) -> str | None:
    return "tokens need a project" if ui.scratch else None


@action("tokens.create", "Create a token for HTTP", needs=[_in_a_project], words="api key scope access")
def create(ui: Workbench) -> None:
    from flowlets.tui.tokens import forms

    forms.create(ui)


@action("tokens.revoke", "List the tokens, or revoke one", needs=[_in_a_project], words="api key http access")
def revoke(ui: Workbench) -> None:
    from flowlets.tui.tokens import forms

    forms.revoke(ui)
