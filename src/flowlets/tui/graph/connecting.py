"""Choosing what a step reads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from flowlets.authoring import steps
from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.model.errors import FlowletsError
from flowlets.tui.kit.dialogs import Item, Picker

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


def offer_inputs(ui: Workbench, name: str) -> None:
    """A step that reads several streams first asks which of them to change."""
    project, draft = ui.project, ui.draft
    node = next(node for node in steps.nodes_of(project, draft) if node.name == name)
    keys = node.fragment.inputs if node.fragment else [] if node.step.sql is not None else [""]
    given = {key.lower(): stream for key, stream in node.inputs.items()}
    plugs = [
        (key or "from", given.get(key.lower(), ""), partial(steps.with_input, project, draft, name, key=key))
        for key in keys
    ]
    plugs += [
        ("also reads" if keys else "reads", old, partial(steps.with_read_changed, project, draft, name, old))
        for old in node.reads
        if old not in given.values()
    ]
    if not plugs:
        raise FlowletsError(f"{name} reads no stream")
    if len(plugs) == 1:
        _offer_streams(ui, name, *plugs[0])
    else:
        items = [Item(plug[1] or "nothing yet", plug, plug[0]) for plug in plugs]
        ui.show(Picker(f"Which input of {name}?", items, lambda plug: _offer_streams(ui, name, *plug)))


def stream_items(ui: Workbench, reader: str | None) -> list[Item]:
    counts = ui.state.results_for(ui.draft).stream_counts

    def item(stream: str) -> Item:
        count = counts.get(stream)
        kind = "input" if stream in ui.draft.inputs else "step" if ui.draft.step(stream.partition(".")[0]) else "source"
        return Item(stream, stream, kind, f"{count.rows:,}" if count and count.exact else "")

    return [item(stream) for stream in steps.readable_streams(ui.project, ui.draft, reader)]


def _offer_streams(ui: Workbench, name: str, _role: str, current: str, connect: Callable[[str], Draft]) -> None:
    def choose(stream: str) -> None:
        if stream != current:
            ui.edit(connect(stream), f"connect {name}", Selection(name))

    items = stream_items(ui, name)
    start = next((index for index, item in enumerate(items) if item.value == current), 0)
    ui.show(Picker(f"{name} reads…", items, choose, start=start, verb="connect"))
