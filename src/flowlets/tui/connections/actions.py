"""Opens the connections, and pulls sources."""

from __future__ import annotations

from flowlets.tui.actions import Actions, on_disk
from flowlets.tui.workbench import Workbench

action = Actions()


@action(
    "connections.browse",
    "Browse a database's tables",
    keys="@",
    words="connections connect postgres mysql sqlite s3 bucket test source",
)
def browse(ui: Workbench) -> None:
    from flowlets.tui.connections.dialogs import open_connections

    open_connections(ui)


@action("connections.add", "Add a connection", words="new database postgres mysql s3 bucket")
def add(ui: Workbench) -> None:
    from flowlets.tui.connections.dialogs import open_connection_form

    open_connection_form(ui)


@action(
    "connections.pull",
    "Pull the database sources behind this",
    keys="ctrl+p",
    needs=[on_disk],
    shell=lambda ui: ["pull", ui.draft.name],
    words="refresh reload fetch update copy",
)
def pull_open(ui: Workbench) -> None:
    from flowlets.tui.connections.dialogs import pull_now

    pull_now(ui, [ui.draft.name])


@action("connections.pull_all", "Pull every database source", shell=lambda ui: ["pull"], words="refresh fetch update")
def pull_all(ui: Workbench) -> None:
    from flowlets.tui.connections.dialogs import pull_now

    pull_now(ui, [])
