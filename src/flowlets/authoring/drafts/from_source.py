"""Makes a new flowlet or pipeline of the ops that were tried on a source."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.authoring.drafts.draft import FLOWLET_INPUT, Draft, Ref, Table, Trial, changed
from flowlets.authoring.slots import find_slot, slots_in, with_placeholders
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.names import to_identifier


def as_pipeline(source: Draft, ref: Ref, words: Table) -> Draft:
    data = changed(words, {"params": source.params or None, "steps": source.steps})
    return Draft(*ref, data, trial=Trial(args=source.trial.args))


def as_flowlet(source: Draft, ref: Ref, words: Table, chosen: Sequence[str]) -> Draft:
    """Makes a flowlet of the ops.

    Each of `chosen`, a column or a value in the ops, becomes a param with that as its default.
    """
    ops = source.data["ops"]
    with error_context(Location(keys=("params",))):
        slots = {to_identifier(text): find_slot(ops, text) for text in chosen}
        if len(slots) < len(chosen):
            raise FlowletsError("two of these columns would become params with the same name", "leave one out")
        if taken := {param["name"].lower() for param in source.params}.intersection(map(str.lower, slots)):
            raise FlowletsError(f"there is a param {min(taken)!r} already", "leave that one out here")
    params = [*source.params, *({"name": name, "type": own.type, "default": own.value} for name, own in slots.items())]
    data = changed(words, {"params": params or None, "ops": with_placeholders(ops, slots) if slots else ops})
    return Draft(*ref, data, trial=Trial({FLOWLET_INPUT: source.name}, source.trial.args))


def columns_named(source: Draft) -> list[str]:
    return [slot.text for slot in slots_in(source.data["ops"]) if slot.type == "column"]
