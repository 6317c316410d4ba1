"""Offers the steps to add, the streams that a step can read, and the versions of a fragment step."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from flowlets.authoring import steps
from flowlets.authoring.drafts.draft import Draft, Selection, Table
from flowlets.authoring.steps import (
    free_name,
    is_read,
    nodes_of,
    offered,
    stream_at,
    with_step_added,
    with_version,
    without_empty_step,
)
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.preview.conditions import column_sql
from flowlets.project.listing import version_history
from flowlets.project.version_store import require_version_store
from flowlets.project.versions import load_version
from flowlets.tui.graph.forms import route_form, write_form
from flowlets.tui.inserting.dialog import open_reinsert
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.workbench import Workbench


def offer_steps(ui: Workbench) -> None:
    if stream := stream_at(ui.project, ui.draft, ui.state.selection):
        _offer_for(ui, stream)
    else:
        _offer_streams(ui)


def _offer_for(ui: Workbench, stream: str) -> None:
    taken = is_read(nodes_of(ui.project, ui.draft), stream)
    between = ", between it and its readers" if taken else ""
    items = [
        Item("ops", partial(_add_ops, ui, stream, splice=True), f"filter, derive, join…{between}"),
        Item("sql", partial(_add_sql, ui, stream, splice=True), f"one SELECT{between}"),
        Item("route", lambda: ui.show(route_form(ui, None, stream)), "send rows down branches"),
        Item("write", lambda: ui.show(write_form(ui, None, stream)), "save the rows to a file or a table"),
    ]
    if taken:
        items += [
            Item("branch of ops", partial(_add_ops, ui, stream, splice=False), "beside its readers"),
            Item("branch of sql", partial(_add_sql, ui, stream, splice=False), "beside its readers"),
        ]
    items += [
        Item(
            entry.title, partial(_add_fragment, ui, entry.name, stream), entry.description, f"fragment v{entry.version}"
        )
        for entry in offered(ui.project, ui.draft, ui.state.entries.values())
        if entry.kind == "fragment"
    ]
    items.append(Item("from elsewhere", partial(_offer_streams, ui), "start from a source or another stream"))
    ui.show(Picker(f"Add a step that reads {stream}", items, lambda add: add(), verb="add"))


def _offer_streams(ui: Workbench) -> None:
    if not (items := stream_items(ui, None)):
        raise FlowletsError("there is nothing to read yet", f"add a file: {ui.key_for('pane.library')}, then a")
    ui.show(Picker("What does the new step read?", items, partial(_offer_for, ui)))


def _add(ui: Workbench, wish: str, body: Table, stream: str, splice: bool) -> None:
    name = free_name(ui.project, ui.draft, wish)
    draft = with_step_added(ui.project, ui.draft, {"name": name, **body}, stream, splice=splice)
    ui.edit(draft, "add step", Selection(name))


def _add_ops(ui: Workbench, stream: str, *, splice: bool) -> None:
    from flowlets.tui.ops.op_form import pick_op

    _add(ui, stream.rpartition(".")[2] if "." in stream else "step", {"from": stream, "ops": []}, stream, splice)
    ui.focus_on("ops")
    pick_op(ui)


def _add_sql(ui: Workbench, stream: str, *, splice: bool) -> None:
    table = quote_name(stream) if "." in stream else column_sql(stream)
    _add(ui, "query", {"sql": f"SELECT *\nFROM {table}"}, stream, splice)
    ui.do("pipes.edit_sql")


def _add_fragment(ui: Workbench, id: str, stream: str) -> None:
    from flowlets.tui.inserting.dialog import open_insert

    # The empty step of a new pipeline gives way to the fragment, which then reads what that read.
    gives_way = ui.draft.step(stream) and not without_empty_step(ui.draft).steps
    open_insert(ui, id, stream=None if gives_way else stream)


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
        _offer_reads(ui, name, *plugs[0])
    else:
        items = [Item(plug[1] or "nothing yet", plug, plug[0]) for plug in plugs]
        ui.show(Picker(f"Which input of {name}?", items, lambda plug: _offer_reads(ui, name, *plug)))


def stream_items(ui: Workbench, reader: str | None) -> list[Item]:
    counts = ui.state.results_for(ui.draft).stream_counts

    def item(stream: str) -> Item:
        count = counts.get(stream)
        kind = "input" if stream in ui.draft.inputs else "step" if ui.draft.step(stream.partition(".")[0]) else "source"
        return Item(stream, stream, kind, f"{count.rows:,}" if count and count.exact else "")

    return [item(stream) for stream in steps.readable_streams(ui.project, ui.draft, reader)]


def _offer_reads(ui: Workbench, name: str, _role: str, current: str, connect: Callable[[str], Draft]) -> None:
    def choose(stream: str) -> None:
        if stream != current:
            ui.edit(connect(stream), f"connect {name}", Selection(name))

    items = stream_items(ui, name)
    start = next((index for index, item in enumerate(items) if item.value == current), 0)
    ui.show(Picker(f"{name} reads…", items, choose, start=start, verb="connect"))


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

    items = [
        Item(past.label, past.version, past.message, "in use" * (past.version == use["version"]))
        for past in version_history(ui.project, version_store)
    ]
    start = next((index for index, item in enumerate(items) if item.aside), 0)
    ui.show(Picker(f"Version of {use['name']} for {name}", items, choose, start=start, verb="use it"))
