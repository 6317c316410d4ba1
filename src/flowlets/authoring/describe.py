"""Shows a definition as text to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flowlets.model.base import Table
from flowlets.model.names import split_version
from flowlets.model.params import Param
from flowlets.model.versioned import Flowlet, Fragment
from flowlets.plan.drawing.rows import draw_steps
from flowlets.plan.op_tables import gist
from flowlets.plan.wiring import WiredStep, outputs_of, wire_fragment
from flowlets.project.badges import badge_of
from flowlets.project.documents import inline
from flowlets.project.fragments import wired
from flowlets.project.lookup import resolve
from flowlets.project.pipelines import load_pipeline
from flowlets.project.project import Project
from flowlets.project.version_store import require_version
from flowlets.project.versions import Version, load_version


def describe(project: Project, reference: str, *, expand: bool = False) -> list[str]:
    name, version = split_version(reference)
    kind, found = resolve(project, name)
    exact = f"{found}@{version}" if version else found
    if kind == "source":
        source = project.catalog.source(found)
        return [f"source {found}  ({source.place.file})", "", *source.place.text.strip().splitlines()]
    if kind != "pipeline":
        return list(_version_lines(project, load_version(*require_version(project.catalog, exact))))
    pipeline = load_pipeline(project, exact).value
    mode = (
        f"published as {pipeline.publish}{' (private)' if pipeline.private else ''}"
        if pipeline.publish
        else f"materialized to {pipeline.to}"
        if pipeline.to
        else "draft"
    )
    head = [
        f"pipeline {exact}  {mode}, on {pipeline.engine}",
        *filter(None, [pipeline.description]),
        *_param_lines(pipeline.params),
    ]
    return [*head, "", *_graph_lines(project, wired(project, pipeline.steps), expand, result=pipeline.result)]


def stream_table(fragment: Fragment) -> list[tuple[str, int, str, str]]:
    """Lists the direction, position, name and kind of each of a fragment's streams."""
    inputs = [("in", position, name, "data") for position, name in enumerate(fragment.inputs, 1)]
    outputs = enumerate(outputs_of(fragment), 1)
    return inputs + [
        ("out", position, name, "event" if kind == "event" else "data") for position, (name, kind) in outputs
    ]


def _version_lines(project: Project, version: Version) -> Iterator[str]:
    definition, stamp = version.definition, version.stamp
    yield f"{definition.kind} {version.title}  ({version.id})" + ("" if version.intact else "  EDITED ON DISK")
    yield from filter(None, [definition.description])
    yield f"saved {stamp.saved_at:%Y-%m-%d %H:%M} UTC by {stamp.author}" + (
        f": {stamp.message}" if stamp.message else ""
    )
    yield from _param_lines(definition.params)
    yield ""
    if isinstance(definition, Flowlet):
        yield from _op_lines(definition.ops)
        yield from (f"test: {test.name}" for test in definition.tests)
    else:
        yield from _graph_lines(project, wire_fragment(definition), expand=False, inputs=definition.inputs)


def _param_lines(params: Sequence[Param]) -> Iterator[str]:
    for param in params:
        default = "" if param.default is None else f" = {inline(param.default)}"
        choices = f", one of {inline(param.choices)}" if param.choices else ""
        yield f"param {param.name}: {param.type}{default}{choices}  {param.description}".rstrip()


def _graph_lines(
    project: Project,
    nodes: Sequence[WiredStep],
    expand: bool,
    inputs: Sequence[str] | None = None,
    result: str | None = None,
) -> list[str]:
    """Returns the drawing, then what each step does."""
    badges = {node.name: str(badge) for node in nodes if (badge := badge_of(project, node.step))}
    expanded = [node.name for node in nodes if expand]
    return [
        *draw_steps(nodes, expanded=expanded, inputs=inputs, badges=badges, result=result),
        "",
        *_step_lines(nodes, expand),
    ]


def _step_lines(nodes: Sequence[WiredStep], expand: bool) -> Iterator[str]:
    for node in nodes:
        step = node.step
        yield step.name + (f" ← {', '.join(node.reads)}" if node.reads else "")
        details = list(_op_lines(step.ops or [])) or (step.sql or "").strip().splitlines()
        if step.route:
            details = [
                *(f"{name}: {test}" for name, test in step.route.branches.items()),
                f"{step.route.default}: the rest",
            ]
        elif step.write:
            details = [f"write {step.write.address}"]
        elif step.fragment:
            details = [f"{name} = {inline(value)}" for name, value in step.fragment.args.items()]
            details += _step_lines(wire_fragment(node.fragment), expand) if expand and node.fragment else []
        yield from (f"    {line}" for line in details)


def _op_lines(ops: Sequence[Table]) -> Iterator[str]:
    for number, op in enumerate(ops, 1):
        yield f"{number} {op.get('op')!s:<9} {gist(op)}" + (f"  # {op['note']}" if op.get("note") else "")
