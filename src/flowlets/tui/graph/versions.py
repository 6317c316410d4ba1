"""Choosing the version of a fragment step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Selection
from flowlets.authoring.steps import with_version
from flowlets.model.errors import FlowletsError
from flowlets.project.listing import HistoryEntry, version_history
from flowlets.project.version_store import require_version_store
from flowlets.project.versions import load_version
from flowlets.tui.inserting.dialog import open_reinsert
from flowlets.tui.kit.dialogs import Item, Picker

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


def offer_versions(ui: Workbench, name: str) -> None:
    """A tag is resolved now: the step records the number."""
    step = ui.draft.step(name) or {}
    use = step["fragment"]
    version_store = require_version_store(ui.project.catalog, use["name"])

    def choose(number: int) -> None:
        version = load_version(version_store, number).require_intact()
        try:
            draft = with_version(ui.draft, name, version)
        except FlowletsError:  # it wants other arguments
            open_reinsert(ui, {**step, "fragment": {**use, "version": number}})
            return
        if number != use["version"]:
            ui.edit(draft, f"move {name} to v{number}", Selection(name))
        ui.say(f"{name} uses {version.title}.")

    def item(past: HistoryEntry) -> Item:
        label = " ".join([f"v{past.version}", *(f"#{tag}" for tag in past.tags)])
        return Item(label, past.version, past.message, "in use" * (past.version == use["version"]))

    items = [item(past) for past in version_history(ui.project, version_store)]
    start = next((index for index, item in enumerate(items) if item.aside), 0)
    ui.show(Picker(f"Version of {use['name']} for {name}", items, choose, start=start, verb="use it"))
