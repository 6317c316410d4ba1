"""Opens the form for one param."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, get_args

from flowlets.authoring.drafts.draft import Draft, Table, changed
from flowlets.authoring.drafts.params import with_param
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.params import NAME_TYPES, Param, ParamType
from flowlets.model.tables import Column
from flowlets.tui.kit.fields import Choice, Completion, Field, Text
from flowlets.tui.kit.form import Form
from flowlets.tui.ops import spelling
from flowlets.tui.ops.arguments import argument_completer, read_argument, spell_argument
from flowlets.tui.ops.context import FormContext
from flowlets.tui.workbench import Workbench

_TRIED = "try with"
_TYPES = {
    "column": "of the input",
    "string": "text",
    "number": "exact",
    "columns": "several",
    "table": "to join or union",
}


def open_param_form(ui: Workbench, index: int, *, then: Sequence[int] = (), fresh: bool = False) -> None:
    """For the param at `index`, or a new one at the end. `then` are those to ask about next."""
    draft = ui.draft
    limits.at_most(index + 1, limits.PARAMS, "params")
    old = draft.params[index] if index < len(draft.params) else {"type": "column" if draft.is_versioned else "string"}
    context = FormContext(ui, draft)

    def complete(typed: str) -> Completion:
        completer = argument_completer(form["type"], lambda: input_columns(context), context.streams, eager=True)
        return completer(typed)

    def value_field(key: str, help: str, value: Any) -> Text:
        text = "" if value is None else spell_argument(value)
        return Text(key, None, help, text=text, proposed=fresh, complete=complete)

    tried = draft.trial.args.get(old.get("name", ""))
    fields: list[Field] = [
        Text("name", None, "Ops refer to it as ${name}.", text=old.get("name", ""), required=True),
        Choice(
            "type", None, "What an argument must be.", choices=get_args(ParamType), value=old["type"], details=_TYPES
        ),
        value_field(_TRIED, "Its value in the preview only; it is not saved.", tried),
        value_field(
            "default", 'Its value where none is given, or { secret = "NAME" }. Empty requires one.', old.get("default")
        ),
        Text("description", None, "Shown to whoever fills it in.", text=old.get("description", "")),
        Text(
            "choices",
            None,
            "The only values allowed: a, b, c",
            text=spelling.spell_list(old.get("choices", []), spelling.spell_value),
        ),
    ]

    def accept(form: Form) -> None:
        edited = _edited(form, draft, index, old)
        form.close()
        ui.edit(edited, f"{'edit' if 'name' in old and not fresh else 'add'} the param {form['name']}")
        if then:
            open_param_form(ui, then[0], then=then[1:], fresh=True)

    def change(form: Form) -> None:
        if not fresh or form[_TRIED] or form["default"]:
            ui.try_out(_edited(form, draft, index, old))

    title = f"Param ${{{old['name']}}}" if "name" in old else "New param"
    form = Form(title, fields, accept, change=change, verb="keep", place="top")
    if fresh and old["type"] == "string":  # its place told nothing, and a column taken for text would run, wrongly
        form.focus_on("type")
    elif fresh:
        form.focus_on(_TRIED if draft.is_versioned else "default")
    ui.show(form)


def input_columns(context: FormContext) -> list[Column]:
    """Of whatever the draft reads first."""
    draft = context.draft
    first = next((step["from"] for step in draft.steps[:1] if isinstance(step.get("from"), str)), None)
    streams = list(draft.trial.inputs.values()) if draft.is_versioned else [first]
    return [column for stream in streams for column in context.columns_of(stream)]


def _edited(form: Form, draft: Draft, index: int, old: Table) -> Draft:
    name, type = form["name"].removeprefix("${").removesuffix("}"), form["type"]
    if any(param["name"].lower() == name.lower() for at, param in enumerate(draft.params) if at != index):
        raise FlowletsError(f"there is a param {name!r} already", place=Location(keys=("name",)))
    bare = Param.parse({"name": name, "type": type})

    def typed(key: str, text: str | None, param: Param) -> Any:
        with error_context(Location(keys=(key,))):
            return None if text is None else param.argument(read_argument(type, text)).written()

    one = bare.but(type="column") if type == "columns" else bare
    with error_context(Location(keys=("choices",))):
        choices = [one.argument(text).written() for text in spelling.read_names(form["choices"] or "")]
    if draft.kind == "pipeline" and type in NAME_TYPES and not choices:
        raise FlowletsError(f"a pipeline's {type} param needs choices", place=Location(keys=("choices",)))
    param = bare.but(choices=choices)
    words = {"name": name, "type": type, "default": typed("default", form["default"], param)}
    table = changed(old, {**words, "description": form["description"], "choices": choices or None})
    edited = with_param(draft, index, table)
    return edited.with_trial(args=changed(dict(edited.trial.args), {name: typed(_TRIED, form[_TRIED], param)}))
