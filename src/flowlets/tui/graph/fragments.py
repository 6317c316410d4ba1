"""The version and the arguments of a fragment step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flowlets.library.shelf import require_shelf
from flowlets.library.versions import Version, load_version
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.kit.form import Form
from flowlets.tui.ops.arguments import argument_fields
from flowlets.tui.ops.context import Context
from flowlets.tui.ops.previewed import PreviewedForm
from flowlets.workspace import steps
from flowlets.workspace.drafts.draft import Draft, Selection, Table
from flowlets.workspace.listing import shelf_history

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


def offer_versions(ui: Workbench, name: str) -> None:
    """A tag is resolved now: the step records the number."""
    use = _use(ui, name)
    shelf = require_shelf(ui.project.catalog, use["name"])

    def choose(number: int) -> None:
        version = load_version(shelf, number).require_intact()
        try:
            draft = steps.with_version(ui.draft, name, version)
        except FlowletsError:  # its params differ
            ui.show(arguments_form(ui, name, version))
        else:
            _keep(ui, draft, name, version)

    items = [
        Item(
            " ".join([f"v{past.version}", *past.tags]),
            past.version,
            past.message,
            "in use" * (past.version == use["version"]),
        )
        for past in shelf_history(ui.project, shelf)
    ]
    start = next((index for index, item in enumerate(items) if item.aside), 0)
    ui.show(Picker(f"Version of {use['name']} for {name}", items, choose, start=start, verb="use it"))


def arguments_form(ui: Workbench, name: str, version: Version | None = None) -> Form:
    draft, use, context = ui.draft, _use(ui, name), Context(ui, ui.draft, name)
    chosen = version or load_version(require_shelf(ui.project.catalog, use["name"]), use["version"]).require_intact()
    reads = next(node.reads for node in steps.nodes_of(ui.project, draft) if node.name == name)

    def columns() -> Sequence[Column]:
        return [column for stream in reads for column in context.columns_of(stream)]

    def edited(form: Form) -> Draft:
        return steps.with_version(draft, name, chosen, form.values())

    params = chosen.definition.params
    return PreviewedForm(
        name,
        argument_fields(params, use.get("args", {}), columns, context.streams, outer=draft.params, eager=False),
        lambda form: _keep(ui, edited(form), name, chosen),
        change=lambda form: ui.try_out(edited(form), Selection(name)),
        notes=None if params else lambda width: [[("It takes no arguments.", "muted")]],
        subtitle=f"arguments of {chosen.title}",
        verb="keep",
        place="top",
    )


def _use(ui: Workbench, name: str) -> Table:
    return dict((ui.draft.step(name) or {})["fragment"])


def _keep(ui: Workbench, draft: Draft, name: str, version: Version) -> None:
    if draft.data != ui.draft.data:
        ui.edit(draft, f"change {name}", Selection(name))
    ui.say(f"{name} uses {version.title}.")
