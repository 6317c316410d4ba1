"""Finds the streams that each step reads and gives, and their order. It needs no data, and takes broken pipelines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from flowlets.model.errors import FlowletsError, Location, MissingArgument, NotFound, suggest
from flowlets.model.params import Argument, Arguments, Passed, argument_for, bind_arguments
from flowlets.model.pipeline import EngineName, FragmentUse, Step
from flowlets.model.versioned import Fragment
from flowlets.plan.op_tables import may_reject, streams_read
from flowlets.plan.sql.reads import mentions


class Stream(NamedTuple):
    name: str
    kind: Literal["data", "rejects", "event"]


@dataclass(frozen=True)
class StepNode:
    """A step, as the streams that it reads and gives."""

    name: str
    reads: tuple[str, ...]
    gives: tuple[Stream, ...]

    @property
    def sole_output(self) -> str | None:
        """The stream that the next step reads by default. Rejects and events are side streams, and do not count."""
        data = [stream.name for stream in self.gives if stream.kind == "data"]
        return data[0] if len(data) == 1 else None


def stream_order(nodes: Sequence[StepNode], inputs: Sequence[str] = ()) -> list[Stream]:
    """List the streams that no step reads: data first, then events, each in the order of `walk`."""
    read = {stream.lower() for node in nodes for stream in node.reads}
    unread = [stream for node in walk(nodes, inputs) for stream in node.gives if stream.name.lower() not in read]
    return sorted(unread, key=lambda stream: stream.kind == "event")


def walk(nodes: Sequence[StepNode], inputs: Sequence[str] = ()) -> list[StepNode]:
    """Order the steps by branch: the primary one, then that of the earliest step that is left, until none is."""
    readers: dict[str, list[int]] = {}
    for index, node in enumerate(nodes):
        for stream in node.reads:
            readers.setdefault(stream.lower(), []).append(index)
    visited: dict[int, StepNode] = {}

    def first_reader(streams: Sequence[str]) -> int | None:
        return next(
            (index for name in streams for index in readers.get(name.lower(), ()) if index not in visited), None
        )

    for at in (first_reader(inputs[:1]), *range(len(nodes))):
        while at is not None and at not in visited:
            visited[at] = nodes[at]
            at = first_reader([stream.name for stream in nodes[at].gives if stream.kind != "event"])
    return list(visited.values())


FindFragment = Callable[[FragmentUse], tuple[Fragment, Location]]


@dataclass(frozen=True)
class WiredStep(StepNode):
    step: Step
    inputs: dict[str, str]  # for a fragment, by input name; else the one stream that it reads, under ""
    fragment: Fragment | None = None


def wire(
    steps: Sequence[Step], find_fragment: FindFragment | None = None, first_input: str | None = None
) -> list[WiredStep]:
    """Find what each step reads and gives. `first_input` is what the first step reads if it does not say."""
    wired: list[WiredStep] = []
    sole: dict[str, str] = {}  # a fragment with one output also goes by its step's name
    for step in steps:
        fragment = _fragment_if_any(step, find_fragment)
        previous = wired[-1].sole_output if wired else first_input
        inputs = {name: sole.get(stream.lower(), stream) for name, stream in _inputs(step, fragment, previous).items()}
        others = [sole.get(stream.lower(), stream) for stream in _other_reads(step, fragment)]
        reads = tuple(dict.fromkeys([*inputs.values(), *others]))
        wired.append(WiredStep(step.name, reads, _gives(step, fragment), step, inputs, fragment))
        if fragment and (only := wired[-1].sole_output):
            sole[step.name.lower()] = only
    return wired


def wire_fragment(fragment: Fragment) -> list[WiredStep]:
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


_FROM = Location(keys=("from",))


def main_input(nodes: Sequence[WiredStep], index: int) -> str:
    if stream := nodes[index].inputs.get(""):
        return stream
    if index == 0:
        raise FlowletsError("the first step needs `from`", 'name the source that it reads: from = "…", or --from')
    previous = nodes[index - 1]
    streams = ", ".join(stream.name for stream in previous.gives)
    has = f"has the streams {streams}" if streams else "only writes, and has no data stream"
    raise FlowletsError(
        f"the step needs `from`, since the step before it, {previous.name!r}, {has}", "name the one to read"
    )


def fragment_inputs(node: WiredStep, fragment: Fragment, engine: EngineName) -> None:
    if fragment.engine != engine:
        cause = f"the fragment {fragment.name!r} is for the engine {fragment.engine}, and the pipeline runs on {engine}"
        raise FlowletsError(cause, "use a fragment of the same engine")
    wanted = ", ".join(f'{name} = "…"' for name in fragment.inputs)
    fix = f"write from = {{ {wanted} }}" if wanted else "remove `from`"
    given = [name.lower() for name in node.inputs]
    extra = [name for name in node.inputs if name.lower() not in map(str.lower, fragment.inputs)]
    if unbound := [name for name in fragment.inputs if name.lower() not in given]:
        cause = f"the input {', '.join(map(repr, unbound))} of the fragment {fragment.name!r} is unbound"
        raise FlowletsError(cause + "".join(f", and it has no input {name!r}" for name in extra if name), fix, _FROM)
    if extra:
        raise FlowletsError(f"the fragment {fragment.name!r} has no input {extra[0]!r}".removesuffix(" ''"), fix, _FROM)


def fragment_arguments(fragment: Fragment, use: FragmentUse, outer: Arguments) -> tuple[Arguments, dict[str, str]]:
    """Bind a fragment's arguments. Also returns, for each table among them, its name inside and outside."""
    arguments = bind_arguments(fragment.params, use.args)
    inner_names = {name.lower() for name in (*fragment.inputs, *(step.name for step in fragment.steps))}
    tables = {}
    for param in fragment.params:
        argument = arguments[param.name]
        if argument and isinstance(argument.value, Passed):
            try:
                argument = param.argument(argument_for(argument.value.name, outer).written())
            except MissingArgument:
                argument = None if param.default is None else param.argument(param.default)
        if argument and param.type == "table" and param.name.lower() in map(str.lower, use.args):
            name = str(argument.value)
            alias = f"outer {name}" if name.partition(".")[0].lower() in inner_names else name
            tables[alias], argument = name, Argument("table", alias)
        arguments[param.name] = argument
    return arguments, tables


def unreadable(name: str, nodes: Sequence[WiredStep], reader: int, outside: Sequence[str]) -> FlowletsError:
    """Explain why the step at `reader` cannot read `name`."""
    positions = {node.name.lower(): index for index, node in enumerate(nodes)}
    index = positions.get(name.partition(".")[0].lower())
    if index is None:
        earlier = [stream.name for node in nodes[:reader] for stream in node.gives]
        return NotFound(f"unknown stream {name!r}", suggest(name, [*earlier, *outside]) or "add it: flowlets add FILE")
    if index < reader:
        streams = [stream.name for stream in nodes[index].gives]
        fix = f"use one of: {', '.join(streams)}" if streams else "a write step gives no rows; read its input instead"
        if name.lower().endswith(".events"):
            fix = f"set events = true on the step {nodes[index].name!r}"
        return NotFound(f"unknown stream {name!r}", fix)
    if path := _path_back(nodes, positions, index, reader):
        cycle = " → ".join(nodes[at].name for at in (reader, *path))
        later = "" if index == reader else f", and {name!r} is a later step"
        return FlowletsError(
            f"the steps read each other in a cycle: {cycle}{later}", "read an earlier step or a source"
        )
    return FlowletsError(
        f"{name!r} is a later step, and a step reads only earlier ones", f"move {nodes[index].name!r} up"
    )


def _path_back(nodes: Sequence[WiredStep], positions: dict[str, int], start: int, goal: int) -> list[int] | None:
    paths = {start: [start]}
    queue = [start]
    for at in queue:
        for name in nodes[at].reads:
            if (producer := positions.get(name.partition(".")[0].lower())) is not None and producer not in paths:
                paths[producer] = [*paths[at], producer]
                queue.append(producer)
    return paths.get(goal)
