"""Saves steps as version 1 of a flowlet or fragment, and makes the pipeline its first user."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from flowlets.authoring.adopt.adoption import with_step_marked
from flowlets.authoring.extract.splitting import free_name, split_pipeline
from flowlets.authoring.save import is_saved, next_version, require_valid
from flowlets.authoring.slots import Slot, same_ops, with_placeholders
from flowlets.authoring.steps import instantiate
from flowlets.build.binding import require_no_new_error
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.model.job import Job
from flowlets.model.names import identifier, to_identifier
from flowlets.model.params import NAME_TYPES, Argument, Param, Passed
from flowlets.model.pipeline import Pipeline, Step
from flowlets.model.placeholders import Substitution, names_in
from flowlets.model.versioned import Flowlet, Fragment
from flowlets.plan.op_tables import streams_read, substitute_all
from flowlets.project import history
from flowlets.project.catalog import Catalog, Loaded
from flowlets.project.fragments import wired
from flowlets.project.listing import uses
from flowlets.project.pipelines import changed, save_texts
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore, find_version_store
from flowlets.project.versions import Definition, Version, load_version, version_text

_JINJA_TAG = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)

Using = Callable[[Version], Pipeline]  # the pipeline as a user of the new version


class Extracted(NamedTuple):
    version: Version
    step: str


def extract(
    project: Project,
    job: Job,
    pipeline: Loaded[Pipeline],
    steps: Sequence[str],
    name: str,
    params: Mapping[str, Slot] | None = None,
    *,
    description: str = "",
    as_fragment: bool = False,
) -> Extracted:
    """Saves one step of ops as a flowlet, and anything else as a fragment. All is checked before it is written."""
    chosen = _positions(pipeline.value, steps)
    head = {"name": name, "description": description}
    first = pipeline.value.steps[chosen[0]]
    if makes_fragment(pipeline.value, steps) or as_fragment:
        others = [step.name for at, step in enumerate(pipeline.value.steps) if at not in chosen]
        reads = [stream for node in wired(project, pipeline.value.steps) for stream in node.reads]
        outer = [stream for stream in reads if pipeline.value.index_of(stream) is None]
        step = free_name(to_identifier(name), [*others, *outer, *project.catalog.names("source")])
        definition, using = _as_fragment(project, pipeline.value, chosen, step, head, params or {})
    else:
        step = first.name
        head["description"] = description or first.description
        definition, using = _as_flowlet(pipeline.value, first, head, params or {})
    version_store = VersionStore(project.catalog, definition.kind, definition.id)
    overlaid = project.with_files({version_store.file(1): version_text(definition, history.now(), "", "")})
    trial = using(load_version(VersionStore(overlaid.catalog, version_store.kind, version_store.id), 1))
    require_no_new_error(overlaid, job, pipeline, changed(pipeline, trial))
    with project.lock():
        taken = find_version_store(project.catalog, definition.id)
        # An extract that was killed may have saved its version, and not yet changed the pipeline.
        is_left_over = taken and not uses(project, taken.id) and is_saved(taken, taken.number(None), definition)
        if taken and not is_left_over:
            cause = f"there is a {taken.kind} {taken.id!r} already"
            raise FlowletsError(cause, "choose another name", Location(keys=("name",)))
        if project.catalog.pipeline(pipeline.name).place.text != pipeline.place.text:
            raise FlowletsError(
                "the file has changed on disk since it was read", "review the change, and try again", pipeline.place
            )
        require_valid(project, job, definition)
        message = f"extracted from {pipeline.name}"
        number, files = (taken.number(None), {}) if taken else next_version(project, definition, message)
        version = load_version(VersionStore(Catalog(project.root, files), version_store.kind, version_store.id), number)
        texts = {pipeline.name: (pipeline.place.text, changed(pipeline, using(version)).place.text)}
        beside = {project.root / file: text for file, text in files.items()}
        save_texts(project, texts, f"extract {version.title}", beside)
    return Extracted(version, step)


def makes_fragment(pipeline: Pipeline, steps: Sequence[str]) -> bool:
    chosen = _positions(pipeline, steps)
    return len(chosen) > 1 or pipeline.steps[chosen[0]].ops is None


def ops_of(pipeline: Pipeline, steps: Sequence[str]) -> list[Table]:
    """Returns all that can take params: the steps' ops, and each branch of a route as a filter."""
    return [op for at in _positions(pipeline, steps) for op in _chain(pipeline.steps[at])]


def _as_flowlet(pipeline: Pipeline, step: Step, head: Table, params: Mapping[str, Slot]) -> tuple[Definition, Using]:
    if not step.ops:
        raise FlowletsError(f"the step {step.name!r} has no ops to make a flowlet of")
    ops, params = step.ops, dict(params)
    for stream in dict.fromkeys(stream for op in ops for stream in streams_read(op) if not names_in(stream)):
        slot, is_step = Slot("table", stream), pipeline.index_of(stream.partition(".")[0]) is not None
        if is_step and slot.identity not in [slot.identity for slot in params.values()]:  # other pipelines lack it
            params[free_name(to_identifier(stream), [*params, *(param.name for param in pipeline.params)])] = slot
    declared, args = _declared(pipeline, names_in([{**op, "note": ""} for op in ops]), params)
    flowlet = Flowlet.parse({**head, "params": declared, "ops": with_placeholders(ops, params)})

    def using(version: Version) -> Pipeline:
        _require_same(ops, instantiate(version, step.name, args, pipeline.params).ops or [])
        return with_step_marked(pipeline, step.name, version, args)

    return flowlet, using


def _as_fragment(
    project: Project, pipeline: Pipeline, chosen: Sequence[int], name: str, head: Table, params: Mapping[str, Slot]
) -> tuple[Definition, Using]:
    if streams := [slot.text for slot in params.values() if slot.type == "table"]:
        raise FlowletsError(f"{streams[0]!r} is a stream, which becomes an input of the fragment", "give it no param")
    inputs, inner, before, after, result = split_pipeline(project, pipeline, chosen, name)
    tags = [tag for step in inner for tag in _JINJA_TAG.findall(step.sql or "")]
    used = [*names_in([step.table() for step in inner]), *re.findall(r"\w+", " ".join(tags))]
    declared, args = _declared(pipeline, used, params)
    steps = [_templated(step, params).table() for step in inner]
    body = {"engine": pipeline.engine, "inputs": list(inputs), "params": declared, "steps": steps}
    reads = next(iter(inputs.values())) if len(inputs) == 1 else inputs or None

    def using(version: Version) -> Pipeline:
        return pipeline.but(
            result=result, steps=[*before, instantiate(version, name, args, pipeline.params).but(from_=reads), *after]
        )

    return Fragment.parse({**head, **body}), using


def _declared(pipeline: Pipeline, used: Sequence[str], params: Mapping[str, Slot]) -> tuple[list[Table], Table]:
    """Returns the new params, then those of the pipeline that are `used`; and the arguments that keep the rows the
    same.
    """
    passed = [param for param in pipeline.params if param.name.lower() in map(str.lower, used)]
    slots = [slot.identity for slot in params.values()]
    for name, slot in params.items():
        if identifier(name).lower() in (param.name.lower() for param in passed):
            raise FlowletsError(f"the steps use a param {name!r} of the pipeline already", "choose another name")
        if slots.count(slot.identity) > 1:
            raise FlowletsError(f"two params stand for {slot.text!r}", "keep one")
    own = [
        Param(name=name, type=slot.type, default=None if slot.type in NAME_TYPES else slot.value)
        for name, slot in params.items()
    ]
    args = {name: slot.value for name, slot in params.items()} | {param.name: {"param": param.name} for param in passed}
    return [param.table() for param in (*own, *passed)], args


def _templated(step: Step, params: Mapping[str, Slot]) -> Step:
    ops = with_placeholders(chain := _chain(step), params)
    if ops == chain:
        return step
    arguments = {name: Argument(slot.type, slot.value) for name, slot in params.items()}
    others = {name: Argument("string", Passed(name)) for name in names_in(chain)}
    _require_same(chain, substitute_all(ops, Substitution(others | arguments)))
    if step.route:
        branches = {name: op["where"] for name, op in zip(step.route.branches, ops, strict=True)}
        return step.but(route=step.route.but(branches=branches))
    return step.but(ops=ops, flowlet=None)


def _chain(step: Step) -> list[Table]:
    conditions = step.route.branches.values() if step.route else ()
    return step.ops or [{"op": "filter", "where": text} for text in conditions]


def _require_same(old: Sequence[Table], new: Sequence[Table]) -> None:
    for number, (was, now) in enumerate(zip(old, new, strict=True), 1):
        if not same_ops([was], [now]):
            cause = f"with these params, op {number} ({was['op']}) would behave differently"
            raise FlowletsError(cause, "spell each column the same way in every op, or choose fewer params")


def _positions(pipeline: Pipeline, steps: Sequence[str]) -> list[int]:
    found = set()
    for name in steps:
        if (index := pipeline.index_of(name)) is None:
            raise NotFound(f"there is no step {name!r}", suggest(name, [step.name for step in pipeline.steps]))
        found.add(index)
    return sorted(found)
