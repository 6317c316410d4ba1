"""Splits some steps off a pipeline, and wires the rest to the fragment that takes their place."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Draft
from flowlets.authoring.steps import StepEditor
from flowlets.model.errors import FlowletsError
from flowlets.model.names import to_identifier
from flowlets.model.pipeline import Pipeline, Step
from flowlets.model.placeholders import names_in
from flowlets.model.versioned import Fragment
from flowlets.plan.wiring import WiredStep, outputs_of
from flowlets.project.fragments import wired
from flowlets.project.project import Project


class SplitPipeline(NamedTuple):
    inputs: dict[str, str]  # each input of the fragment, and the pipeline's stream that it gets
    inner: list[Step]
    before: list[Step]
    after: list[Step]
    result: str | None  # the stream that the pipeline names as its result


def split_pipeline(project: Project, pipeline: Pipeline, chosen: Collection[int], name: str) -> SplitPipeline:
    """Splits off the steps.

    `chosen` are positions of steps, and `name` is that of the step that will stand for them.
    """
    nodes = wired(project, pipeline.steps)
    givers = _producers(nodes)
    later = _dependents(nodes, givers, chosen)
    _refuse_hiding(nodes, givers, chosen)
    outside = {
        at: [stream for stream in nodes[at].reads if givers[at][stream] not in chosen and not names_in(stream)]
        for at in sorted(chosen)
    }
    inputs = _input_names([stream for streams in outside.values() for stream in streams], [nodes[at] for at in chosen])
    inner = [
        _reading(project, nodes, at, {stream: inputs[stream.lower()] for stream in streams})
        for at, streams in outside.items()
    ]
    read_inside = {stream.lower() for at in chosen for stream in nodes[at].reads if givers[at][stream] in chosen}

    def output(stream: str) -> str:
        """Names a stream outside the fragment. One that the fragment itself reads gets a step that passes it on."""
        if stream.lower() in read_inside:
            if not (tap := next((step for step in inner[len(chosen) :] if step.from_ == stream.lower()), None)):
                taken = [*inputs.values(), *(step.name for step in inner)]
                inner.append(tap := _passing_on(free_name(f"{to_identifier(stream)}_out", taken), stream.lower()))
            stream = tap.name
        return f"{name}.{stream}"

    before: list[Step] = []
    after: list[Step] = []
    for at, node in enumerate(nodes):
        if at not in chosen:
            moved = {stream: output(stream) for stream in node.reads if givers[at][stream] in chosen}
            (after if at in later or at > max(chosen) else before).append(_reading(project, nodes, at, moved))
    result = pipeline.result
    if result and (at := pipeline.index_of(result.partition(".")[0]) or 0) in chosen:
        own = nodes[at]
        if own.step.write:  # its result is its event row
            position = sorted(chosen).index(at)
            inner[position] = inner[position].but(events=True)
        result = output(result if "." in result else f"{own.name}.events" if own.step.write else own.gives[0].name)
    elif not result and max(chosen) == len(nodes) - 1:
        after += _result_step(nodes[-1], name, inner, list(inputs.values()), others_follow=bool(after))
    spelt = {stream.lower(): stream for node in nodes for stream in node.reads}
    return SplitPipeline({own: spelt[stream] for stream, own in inputs.items()}, inner, before, after, result)


def free_name(wanted: str, taken: Collection[str], suffix: str = "2") -> str:
    known = {name.lower() for name in taken}
    names = (wanted, f"{wanted}_{suffix}", *(f"{wanted}_{number}" for number in range(2, len(known) + 3)))
    return next(name for name in names if name.lower() not in known)


def _input_names(streams: Sequence[str], inner: Sequence[WiredStep]) -> dict[str, str]:
    """Names the fragment's inputs, by the lower-case name of each stream. None is the name of another stream."""
    known = list(dict.fromkeys(map(str.lower, streams)))
    inputs: dict[str, str] = {}
    for stream in known:
        taken = [*inputs.values(), *(node.name for node in inner), *(other for other in known if other != stream)]
        inputs[stream] = free_name(to_identifier(stream), taken, "in")
    return inputs


def _refuse_hiding(
    nodes: Sequence[WiredStep], givers: Sequence[Mapping[str, int | None]], chosen: Collection[int]
) -> None:
    """Refuses a split that would move a step in front of a reader of its namesake, and so hide that."""
    sources: set[str] = set()
    for at in range(min(chosen), max(chosen)):
        if at not in chosen and nodes[at].name.lower() in sources:
            cause = (
                f"the step {nodes[at].name!r} lies between the chosen steps, and would hide the source of the same name"
            )
            raise FlowletsError(cause, "rename it, or choose it too")
        sources |= {stream.partition(".")[0].lower() for stream, giver in givers[at].items() if giver is None}


def _producers(nodes: Sequence[WiredStep]) -> list[dict[str, int | None]]:
    """Returns, for each step, the position of the step behind each stream that it reads; None for a source."""
    earlier: dict[str, int] = {}
    found = []
    for at, node in enumerate(nodes):
        found.append({stream: earlier.get(stream.partition(".")[0].lower()) for stream in node.reads})
        earlier[node.name.lower()] = at
    return found


def _dependents(
    nodes: Sequence[WiredStep], givers: Sequence[Mapping[str, int | None]], chosen: Collection[int]
) -> set[int]:
    later: set[int] = set()
    for at, node in enumerate(nodes):
        reads = set(givers[at].values())
        if at in chosen and node.step.fragment:
            raise FlowletsError(f"the step {node.name!r} is a fragment, and fragments cannot be nested", "leave it out")
        if at in chosen and (between := [nodes[index].name for index in sorted(later) if index in reads]):
            cause = f"the step {between[0]!r} lies between the chosen ones: it reads one, and {node.name!r} reads it"
            raise FlowletsError(cause, f"choose {between[0]!r} too")
        if at not in chosen and any(read in chosen or read in later for read in reads):
            later.add(at)
    return later


def _reading(project: Project, nodes: Sequence[WiredStep], at: int, moved: Mapping[str, str]) -> Step:
    """Returns the step, saying what it reads, with the streams of `moved` under their new names."""
    editor = StepEditor(project, Draft("pipeline", "", {"steps": [node.step.table() for node in nodes[: at + 1]]}))
    editor.redirect({old: new for old, new in moved.items() if old.lower() != new.lower()}, start=at)
    return Step.parse(editor.steps[at])


def _result_step(
    last: WiredStep, name: str, inner: list[Step], inputs: list[str], *, others_follow: bool
) -> list[Step]:
    """Returns a step that keeps the pipeline's result, unless the fragment's first output is that anyway."""
    at = next(index for index, step in enumerate(inner) if step.name == last.name)
    outputs = [stream.name for stream in outputs_of(Fragment(name=name, inputs=inputs, steps=inner))]
    result = last.gives[0].name if last.gives else None
    if not others_follow and outputs[:1] == ([result] if result else []):
        return []
    if result is None:  # a write's result is its event row
        inner[at], result = inner[at].but(events=True), f"{last.name}.events"
    return [_passing_on(free_name(last.name, [name]), f"{name}.{result}")]


def _passing_on(name: str, stream: str) -> Step:
    return Step.parse({"name": name, "from": stream, "ops": []})
