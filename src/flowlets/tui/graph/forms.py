"""Makes the forms of route and write steps, and of names."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from flowlets.authoring import steps
from flowlets.authoring.drafts.draft import Draft, Selection, Table, changed
from flowlets.connectors.writers.formats import format_of
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.names import identifier
from flowlets.model.pipeline import Route
from flowlets.model.placeholders import names_in
from flowlets.model.tables import Column
from flowlets.tui.kit.fields import Choice, Field, Incomplete, Pairs, Suggestion, Text, one_of, yes_no
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, joined
from flowlets.tui.ops.completion import expression
from flowlets.tui.ops.context import FormContext, PreviewedForm
from flowlets.tui.workbench import Workbench

_MATCHES = {"every branch that matches": "all", "the first that matches": "first"}


def route_form(ui: Workbench, name: str | None, stream: str) -> Form:
    """For the step `name`, or for a new one. Either reads `stream`."""
    draft, step = ui.draft, ui.draft.step(name) or {}
    old, context = step.get("route", {}), FormContext(ui, ui.draft, name)

    def columns() -> Sequence[Column]:
        return context.columns_of(stream)

    complete = expression(columns, draft.params, context.functions)
    fields = [
        Pairs(
            "branches",
            help="Each branch's name, and the condition for a row to take it.",
            left=lambda text: Text("branch", text=text, required=True, placeholder="name", parse=identifier),
            right=lambda text: Text("where", text=text, required=True, placeholder="condition", complete=complete),
            pairs=old.get("branches", {}).items(),
            between="if",
            required=True,
        ),
        Text("default", help="The branch of the other rows.", text=old.get("default", ""), placeholder="default"),
        Choice("match", "rows go to", choices=_MATCHES, value=old.get("match")),
    ]

    def build(form: Form, own: str) -> Draft:
        match = form["match"] if form["match"] != "all" or "match" in old else None
        route = changed(old, {"branches": form["branches"], "default": form["default"], "match": match})
        Route.parse(route)
        if name:
            return steps.with_route(ui.project, draft, name, route)
        return steps.with_step_added(ui.project, draft, {"name": own, "from": stream, "route": route}, stream)

    def counts(width: int) -> list[Line]:
        tried = ui.state.tentative
        known = ui.state.results_for(tried.draft).stream_counts if tried else {}
        prefix = f"{tried.selection.step}." if tried else ""
        own = {
            key.removeprefix(prefix): count for key, count in known.items() if key.startswith(prefix) and count.exact
        }
        parts = ([(f"{key} ", ""), (f"{count.rows:,}", "number")] for key, count in own.items() if key != "events")
        return [joined(parts, (" · ", "muted"))]

    columns()
    return _step_form(ui, "route", name, stream, fields, build, counts)


def write_form(ui: Workbench, name: str | None, stream: str) -> Form:
    draft, step = ui.draft, ui.draft.step(name) or {}

    about = "A file, from the project's root; its extension gives the format. Not used for a connection's table."
    old = step["write"] if name else {"path": f"out/{stream.replace('.', '_')}.csv"}
    known = one_of(lambda: map(Suggestion, ui.project.settings.connections), eager=False)
    helps = {
        "table": "A table of the connection, or of the SQLite or DuckDB file in path.",
        "key": "Columns that tell the table's rows apart. With them, only changes are sent.",
        "partition_by": "Columns that split a folder into key=value folders.",
    }
    fields: list[Field] = [
        Text("path", None, about, text=old.get("path", ""), proposed=not name),
        Text("connection", None, "A database or bucket.", text=old.get("connection", ""), complete=known),
        Text("table", None, helps["table"], text=old.get("table", "")),
        Choice(
            "mode", None, "upsert keeps the rows of other keys.", choices=["replace", "upsert"], value=old.get("mode")
        ),
        *(
            Text(key, None, helps[key], text=", ".join(old.get(key, ())), parse=_listed)
            for key in ("key", "partition_by")
        ),
    ]

    def build(form: Form, own: str) -> Draft:
        path = form.field("path").stops()[0].entry
        if path.selected and form["connection"]:  # the proposal was for a local file
            path.set("")
        write = {key: form[key] for key in ("path", "connection", "table", "mode", "key", "partition_by")}
        write = {key: value for key, value in write.items() if value and (key, value) != ("mode", "replace")}
        if "connection" in write and "table" in write:
            write.pop("path", None)
        elif "connection" in write and "path" not in write:
            raise Incomplete("give a table, or a path in the bucket")
        elif not write.keys() & {"table", "partition_by"}:
            _output_path(write.get("path", ""))
        if name:
            return draft.with_step(name, {**step, "write": write})
        return steps.with_step_added(ui.project, draft, {"name": own, "from": stream, "write": write}, stream)

    return _step_form(ui, "write", name, stream, fields, build)


def rename_form(ui: Workbench, name: str) -> Form:
    def accept(form: Form) -> None:
        if (new := form["name"]) != name:
            with error_context(Location(keys=("name",))):
                ui.edit(steps.with_step_renamed(ui.project, ui.draft, name, new), f"rename {name}", Selection(new))

    field = Text("name", "new name", "The steps that read it follow.", text=name, proposed=True, required=True)
    return Form(f"Rename {name}", [field], accept, verb="rename")


def inputs_form(ui: Workbench) -> Form:
    def accept(form: Form) -> None:
        with error_context(Location(keys=("inputs",))):
            names = (form["inputs"] or "").replace(",", " ").split()
            ui.edit(steps.with_inputs(ui.project, ui.draft, names), "change the inputs")

    about = "Their names in order, with commas between. Stream order starts from the first."
    return Form("Inputs of the fragment", [Text("inputs", None, about, text=", ".join(ui.draft.inputs))], accept)


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _output_path(path: str) -> str:
    try:
        if not names_in(path.rpartition(".")[2]):
            format_of(path)
    except FlowletsError as error:
        raise Incomplete(error.cause, error.fix) from None
    return path


def _step_form(
    ui: Workbench,
    kind: str,
    name: str | None,
    stream: str,
    fields: Sequence[Field],
    build: Callable[[Form, str], Draft],
    notes: Callable[[int], list[Line]] | None = None,
) -> Form:
    """`build` gives the draft with the step in it; a new step takes the name that it is given."""
    before: Table = ui.draft.step(name) or {}
    wish = name or steps.free_name(ui.project, ui.draft, "route" if kind == "route" else "save")
    shared = [
        Text("name", "step name", text=wish, proposed=True, required=True, parse=identifier),
        yes_no("events", help="Adds a stream of one row, which counts its rows.", value=bool(before.get("events"))),
    ]

    def edited(form: Form) -> tuple[Draft, Selection]:
        own = form["name"]
        draft = build(form, own)
        if name and own != name:
            with error_context(Location(keys=("name",))):
                draft = steps.with_step_renamed(ui.project, draft, name, own)
        if form["events"] != before.get("events", False):
            draft = steps.with_events_toggled(ui.project, draft, own)
        return draft, Selection(own)

    def accept(form: Form) -> None:
        draft, selection = edited(form)
        if draft.data != ui.draft.data:
            ui.edit(draft, f"{'edit' if name else 'add'} {kind}", selection)

    return PreviewedForm(
        kind,
        [*fields, *shared],
        accept,
        change=lambda form: ui.try_out(*edited(form)),
        notes=notes,
        subtitle=f"reads {stream}",
        verb="keep" if name else "add",
        place="top",
    )
