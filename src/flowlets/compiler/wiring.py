"""The faults of wiring, each in words that name the steps."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.compiler.graph import Wired
from flowlets.model.errors import FlowletsError, MissingArgument, NotFound, Place, suggest
from flowlets.model.params import Argument, Arguments, Passed, argument_for, bind_arguments
from flowlets.model.pipeline import EngineName, FragmentUse
from flowlets.model.versioned import Fragment

_FROM = Place(keys=("from",))


def main_input(nodes: Sequence[Wired], index: int) -> str:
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


def fragment_inputs(node: Wired, fragment: Fragment, engine: EngineName) -> None:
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
    """The fragment's arguments, and for each table among them its name inside the fragment and outside."""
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


def unreadable(name: str, nodes: Sequence[Wired], reader: int, outside: Sequence[str]) -> FlowletsError:
    """Why the step at `reader` cannot read `name`."""
    positions = {node.name.lower(): index for index, node in enumerate(nodes)}
    index = positions.get(name.partition(".")[0].lower())
    if index is None:
        earlier = [stream.name for node in nodes[:reader] for stream in node.gives]
        return NotFound(f"unknown stream {name!r}", suggest(name, [*earlier, *outside]) or "add it: flowlets add FILE")
    if index < reader:
        streams = [stream.name for stream in nodes[index].gives]
        fix = f"use one of: {', '.join(streams)}" if streams else "a write has no data stream; read what it reads"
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


def _path_back(nodes: Sequence[Wired], positions: dict[str, int], start: int, goal: int) -> list[int] | None:
    paths = {start: [start]}
    queue = [start]
    for at in queue:
        for name in nodes[at].reads:
            if (giver := positions.get(name.partition(".")[0].lower())) is not None and giver not in paths:
                paths[giver] = [*paths[at], giver]
                queue.append(giver)
    return paths.get(goal)
