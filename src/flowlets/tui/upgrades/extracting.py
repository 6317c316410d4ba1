"""Opens the form that makes a flowlet of a step, or a fragment of the marked steps."""

from __future__ import annotations

import re

from flowlets.authoring.adopt.adoption import Match, find_matches
from flowlets.authoring.drafts.draft import Ref, Selection
from flowlets.authoring.extract.extraction import Extracted, extract, makes_fragment, ops_of
from flowlets.authoring.slots import Slot, slots_in, with_placeholders
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import identifier
from flowlets.plan.op_tables import gist
from flowlets.tui.graph.pane import GraphPane
from flowlets.tui.kit.fields import Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line
from flowlets.tui.upgrades.adopting import offer_to_others
from flowlets.tui.workbench import Workbench

_MOST_OPS_SHOWN = 5


def open_extract(ui: Workbench, steps: list[str]) -> None:
    pipeline = ui.project.catalog.pipeline(ui.draft.name)
    ops, is_fragment = ops_of(pipeline.value, steps), makes_fragment(pipeline.value, steps)
    kind = "fragment" if is_fragment else "flowlet"
    slots = [slot for slot in slots_in(ops) if not (is_fragment and slot.type == "table")]
    fields = {_slot_field(at, slot): slot for at, slot in enumerate(slots)}

    def params(form: Form) -> dict[str, Slot]:
        named = [(form[field.key], slot) for field, slot in fields.items() if field.text]
        if len(found := dict(named)) < len(named):
            raise FlowletsError("two params have the same name")
        return found

    def notes(_: int) -> list[Line]:
        templated = with_placeholders(ops, {field.text: slot for field, slot in fields.items() if field.text})
        lines: list[Line] = [[(f"{op['op']:<10}", "keyword"), *_with_params(gist(op))] for op in templated]
        more = len(lines) - _MOST_OPS_SHOWN
        return [[], *lines[:_MOST_OPS_SHOWN], *([[(f"and {more} more", "faint")]] * (more > 0))]

    def accept(form: Form) -> None:
        name, description, chosen = form["name"], form["description"] or "", params(form)

        def work(job: Job) -> tuple[Extracted, list[Match]]:
            made = extract(ui.project, job, pipeline, steps, name, chosen, description=description)
            return made, [] if is_fragment else find_matches(ui.project, job, made.version)

        form.run("extracting", work, lambda result: done(*result))

    def done(made: Extracted, matches: list[Match]) -> None:
        ui.part(GraphPane).unmark()
        ui.state.timelines.pop(ref := Ref("pipeline", pipeline.name), None)
        ui.open(ref, select=Selection(made.step))
        ui.changed(f"Saved the {kind} {made.version.title}. The rows are the same as before.")
        if matches:
            offer_to_others(ui, matches)

    proposal = "" if is_fragment else steps[0].replace("_", " ").capitalize()
    head = [
        Text("name", None, f"The name of the new {kind}.", text=proposal, required=True, proposed=True),
        Text("description", None, "What it is for."),
    ]
    subtitle = f"from {steps[0] if len(steps) == 1 else counted(len(steps), 'step')}"
    form = Form(
        f"Extract a {kind}", [*head, *fields], accept, change=params, notes=notes, subtitle=subtitle, verb="extract"
    )
    ui.show(form)


def _slot_field(at: int, slot: Slot) -> Text:
    labels = {"column": f"column {slot.text}", "table": f"stream {slot.text}"}
    label = labels.get(slot.type, f"value {shown(slot.value)}")
    help = f"Type a name to make a {slot.type} param of the {label}."
    return Text(f"slot {at}", label, help, placeholder="fixed, or name a param", parse=identifier)


def _with_params(text: str) -> Line:
    return [(part, "param" if at % 2 else "") for at, part in enumerate(re.split(r"(\$\{\w+\})", text))]
