"""Binds creating and revoking the tokens of the HTTP API."""

from __future__ import annotations

from flowlets.tui.actions import Actions, a_project
from flowlets.tui.workbench import Workbench

action = Actions()


@action("tokens.create", "Create a token for HTTP", needs=[a_project], words="api key scope access")
def create(ui: Workbench) -> None:
    from flowlets.tui.tokens import forms

    forms.create(ui)


@action("tokens.revoke", "List the tokens, or revoke one", needs=[a_project], words="api key http access")
def revoke(ui: Workbench) -> None:
    from flowlets.tui.tokens import forms

    forms.revoke(ui)
