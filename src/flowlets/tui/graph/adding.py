"""The menu of steps that can be added after the selected rows."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Selection, Table
from flowlets.authoring.steps import (
    fitting_fragments,
    free_name,
    is_read,
    nodes_of,
    stream_at,
    with_step_added,
    without_empty_step,
)
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.preview.conditions import column_sql
from flowlets.tui.graph.connecting import stream_items
from flowlets.tui.graph.forms import route_form, write_form
from flowlets.tui.kit.dialogs import Item, Picker

if TYPE_CHECKING:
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
        Item("write", lambda: ui.show(write_form(ui, None, stream)), "save the rows to a file, when it is run"),
    ]
    if taken:
        items += [
            Item("branch of ops", partial(_add_ops, ui, stream, splice=False), "beside its readers"),
            Item("branch of sql", partial(_add_sql, ui, stream, splice=False), "beside its readers"),
        ]
    items += [
        Item(entry.title, partial(_add_fragment, ui, entry.id, stream), entry.description, f"fragment v{entry.version}")
        for entry in fitting_fragments(ui.project, ui.draft)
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
