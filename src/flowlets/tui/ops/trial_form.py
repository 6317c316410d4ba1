"""Opens the form for what a flowlet or fragment is tried on, and the one for a draft's words."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.authoring.drafts.draft import Draft
from flowlets.authoring.steps import nodes_of
from flowlets.model.params import Param
from flowlets.model.pipeline import Pipeline
from flowlets.model.tables import Column
from flowlets.model.versioned import Versioned
from flowlets.tui.kit.fields import Choice, Field, Text
from flowlets.tui.kit.form import Form
from flowlets.tui.ops.arguments import argument_fields
from flowlets.tui.ops.context import FormContext, PreviewedForm
from flowlets.tui.workbench import Workbench

MADE_UP = "made-up rows"


def source_choice(ui: Workbench, key: str, label: str, value: str | None) -> Choice:
    readable = (entry for entry in ui.state.entries.values() if entry.kind == "source" or entry.state == "published")
    names = sorted(readable, key=lambda entry: entry.kind != "source")
    choices: dict[str, str | None] = {MADE_UP: None, **{entry.name: entry.name for entry in names}}
    return Choice(key, label, "The rows that the preview shows it on.", choices=choices, value=value)


def open_trial_form(ui: Workbench) -> None:
    draft = ui.draft
    context = FormContext(ui, draft)
    params = [Param.parse(param) for param in draft.params]
    one = len(draft.inputs) == 1
    inputs = {
        name: source_choice(ui, f"{name} rows", "rows" if one else name, draft.trial.inputs.get(name))
        for name in draft.inputs
    }
    tables = [param.name for param in params if param.type == "table"]

    def columns() -> Sequence[Column]:
        streams = [
            *(field.value() for field in inputs.values()),
            *(form.field(name).stops()[0].text for name in tables),
        ]
        return [column for stream in streams for column in context.columns_of(stream)]

    arguments = argument_fields(params, draft.trial.args, columns, context.streams, required=False)

    def tried(form: Form) -> Draft:
        sources = {name: source for name, field in inputs.items() if (source := field.value())}
        return draft.with_trial(
            sources, {field.key: value for field in arguments if (value := form[field.key]) is not None}
        )

    form: Form = PreviewedForm(
        f"Try {draft.title} on",
        [*inputs.values(), *arguments],
        lambda form: ui.edit(tried(form), "change the trial"),
        change=lambda form: ui.try_out(tried(form)),
        subtitle="for the preview only",
        verb="keep",
        place="top",
    )
    ui.show(form)


def open_about_form(ui: Workbench) -> None:
    draft = ui.draft
    fields: list[Field] = [Text("description", text=draft.data.get("description", ""))]
    if draft.is_versioned:
        help = "Under a name with other words, it is saved as a new one." if draft.saved else ""
        fields.insert(0, Text("name", None, help, text=draft.title, required=True))
    if draft.kind == "pipeline":
        fields += _pipeline_keys(ui, draft)

    def accept(form: Form) -> None:
        if draft.is_versioned:
            Versioned.parse({"name": form["name"]})
        ui.edit(draft.with_keys(**{field.key: form[field.key] for field in fields}), "edit the description")

    ui.show(Form(f"About {draft.title}", fields, accept, verb="keep"))


def _pipeline_keys(ui: Workbench, draft: Draft) -> list[Field]:
    """Make a dropdown for each key that says how a pipeline is run. Its first choice leaves the key out."""
    streams = [stream.name for node in nodes_of(ui.project, draft) for stream in node.gives]
    choices: dict[str, dict[str, object]] = {
        "result": {"the last step's": None, **{name: name for name in (*streams, draft.data.get("result")) if name}},
        "build": {"yes": None, "no": False},
    }
    if "to" in draft.data:
        choices["on_failure"] = {"fail": None, "keep": "keep"}
    return [
        Choice(key, None, Pipeline.model_fields[key].description or "", choices=own, value=draft.data.get(key))
        for key, own in choices.items()
    ]
