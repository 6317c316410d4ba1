"""Which streams each step reads and gives. It needs no engine and no data, and it draws broken pipelines too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flowlets.compiler.sql_reads import mentions
from flowlets.compiler.stream_order import Node, Stream, stream_order
from flowlets.model.errors import FlowletsError, Place
from flowlets.model.pipeline import FragmentUse, Step
from flowlets.model.versioned import Fragment
from flowlets.ops.templates import may_reject, streams_read

FindFragment = Callable[[FragmentUse], tuple[Fragment, Place]]


@dataclass(frozen=True)
class Wired(Node):
    step: Step
    inputs: dict[str, str]  # for a fragment, by input name; else the one stream that it reads, under ""
    fragment: Fragment | None = None


def wire(
    steps: Sequence[Step], find_fragment: FindFragment | None = None, first_input: str | None = None
) -> list[Wired]:
    """`first_input` is what the first step reads if it does not say."""
    wired: list[Wired] = []
    sole: dict[str, str] = {}  # a fragment with one output also goes by its step's name
    for step in steps:
        fragment = _fragment_if_any(step, find_fragment)
        previous = wired[-1].sole_output if wired else first_input
        inputs = {name: sole.get(stream.lower(), stream) for name, stream in _inputs(step, fragment, previous).items()}
        others = [sole.get(stream.lower(), stream) for stream in _other_reads(step, fragment)]
        reads = tuple(dict.fromkeys([*inputs.values(), *others]))
        wired.append(Wired(step.name, reads, _gives(step, fragment), step, inputs, fragment))
        if fragment and (only := wired[-1].sole_output):
            sole[step.name.lower()] = only
    return wired


def wire_fragment(fragment: Fragment) -> list[Wired]:
    return wire(fragment.steps, first_input=fragment.inputs[0] if len(fragment.inputs) == 1 else None)


def outputs_of(fragment: Fragment) -> list[Stream]:
    return stream_order(wire_fragment(fragment), fragment.inputs)


def _fragment_if_any(step: Step, find: FindFragment | None) -> Fragment | None:
    try:
        return find(step.fragment)[0] if find and step.fragment else None
    except FlowletsError:
        return None  # building the step says why


def _inputs(step: Step, fragment: Fragment | None, previous: str | None) -> dict[str, str]:
    if isinstance(step.from_, dict):
        position = [name.lower() for name in fragment.inputs] if fragment else []
        return dict(sorted(step.from_.items(), key=lambda pair: [*position, pair[0].lower()].index(pair[0].lower())))
    if step.sql is not None:
        return {}
    if fragment and len(fragment.inputs) != 1:
        return {"": step.from_} if step.from_ else {}
    stream = step.from_ or previous
    return {fragment.inputs[0] if fragment else "": stream} if stream else {}


def _other_reads(step: Step, fragment: Fragment | None) -> Sequence[str]:
    if step.sql is not None:
        return [mention.name for mention in mentions(step.sql)]
    if step.fragment and fragment:
        tables = [
            step.fragment.args.get(param.name, param.default) for param in fragment.params if param.type == "table"
        ]
        return [table for table in tables if isinstance(table, str)]
    return [stream for table in step.ops or () for stream in streams_read(table)]


def _gives(step: Step, fragment: Fragment | None) -> tuple[Stream, ...]:
    streams = []
    if step.route:
        streams = [Stream(f"{step.name}.{branch}", "data") for branch in (*step.route.branches, step.route.default)]
    elif fragment:
        streams = [Stream(f"{step.name}.{inner.name}", inner.kind) for inner in outputs_of(fragment)]
    elif not step.write:
        streams = [Stream(step.name, "data")]
    if any(map(may_reject, step.ops or ())):
        streams.append(Stream(f"{step.name}.rejects", "rejects"))
    if step.events:
        streams.append(Stream(f"{step.name}.events", "event"))
    return tuple(streams)
