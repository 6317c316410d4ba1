"""Putting a version of a flowlet or fragment into a pipeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from flowlets.authoring.rewiring import rewired
from flowlets.build.binding import require_no_new_error
from flowlets.build.session import used_fragment, wired
from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.model.job import Job
from flowlets.model.names import identifier, to_id
from flowlets.model.params import Argument, Param, Passed, bind_all_arguments, explaining_defaults
from flowlets.model.pipeline import FragmentUse, Pipeline, Provenance, Step
from flowlets.model.placeholders import Substitution
from flowlets.model.versioned import Flowlet, Fragment
from flowlets.plan.op_tables import ops_digest, substitute_all
from flowlets.plan.wiring import WiredStep
from flowlets.project.catalog import Loaded
from flowlets.project.pipelines import changed, update_pipeline
from flowlets.project.project import Project
from flowlets.project.version_store import find_version_store, require_version
from flowlets.project.versions import Version, load_version

Reads = str | dict[str, str] | None


def insert(
    project: Project,
    job: Job,
    reference: str,
    pipeline: str,
    step: str,
    args: Mapping[str, object] | None = None,
    *,
    reads: Reads = None,
    after: str | None = None,
    replace: bool = False,
) -> Loaded[Pipeline]:
    """Add the step, or with `replace` make it anew. Columns are bound before anything is written."""
    version = insertable(project, reference)

    def change(before: Loaded[Pipeline]) -> Pipeline:
        if replace:
            result = with_step_replaced(before.value, step, version, args or {}, reads)
        else:
            new = instantiate(version, identifier(step), args or {}, before.value.params).but(from_=reads)
            result = with_step_added(project, before.value, new, after)
        made = result.steps[_index_of(result, step)]
        use = made.flowlet or made.fragment
        with explaining_defaults(version.definition.params, use.args if use else {}):
            require_no_new_error(project, job, before, changed(before, result))
        return result

    return update_pipeline(
        project, pipeline, change, f"{'replace' if replace else 'insert'} {step} from {version.title}"
    )


def insertable(project: Project, reference: str) -> Version:
    version_store, number = require_version(project.catalog, reference)
    if version_store.meta().archived:
        raise FlowletsError(
            f"{version_store.id!r} is archived, so it cannot be inserted",
            f"bring it back: flowlets restore {version_store.id}",
        )
    return load_version(version_store, number).require_intact()


def instantiate(version: Version, name: str, args: Mapping[str, object], outer: Sequence[Param] = ()) -> Step:
    """A step on `version`. It records the arguments given, not the defaults. `outer` are the pipeline's params."""
    definition = version.definition
    arguments = bind_all_arguments(definition.params, args)
    for param in definition.params:
        _check_passed(param, arguments[param.name], outer)
    given = {key: argument.written() for key, argument in arguments.items() if key.lower() in map(str.lower, args)}
    use = {"name": definition.id, "version": version.number, "digest": version.stamp.digest, "args": given}
    if isinstance(definition, Fragment):
        return Step.parse({"name": name, "fragment": use})
    ops = substitute_all(definition.ops, Substitution(arguments))
    return Step.parse({"name": name, "ops": ops, "flowlet": {**use, "ops_digest": ops_digest(ops)}})


def with_step_replaced(
    pipeline: Pipeline, name: str, version: Version, args: Mapping[str, object], reads: Reads = None
) -> Pipeline:
    """The step made anew from `version`, edited or not, with its recorded arguments as defaults."""
    index = _index_of(pipeline, name)
    old = pipeline.steps[index]
    wanted = {param.name.lower() for param in version.definition.params} - set(map(str.lower, args))
    use: Provenance | FragmentUse | None = old.flowlet or old.fragment
    kept = {key: value for key, value in (use.args if use else {}).items() if key.lower() in wanted}
    new = instantiate(version, old.name, {**kept, **args}, pipeline.params)
    new = new.but(description=old.description, events=old.events, from_=reads or old.from_)
    return pipeline.but(steps=[*pipeline.steps[:index], new, *pipeline.steps[index + 1 :]])


def with_step_added(project: Project, pipeline: Pipeline, new: Step, after: str | None = None) -> Pipeline:
    """Last, or after a step or one of its streams, whose readers then read the new step."""
    if pipeline.index_of(new.name) is not None:
        raise FlowletsError(
            f"there is a step {new.name!r} already", "choose another name, or make it anew with --replace"
        )
    position = len(pipeline.steps) if after is None else _index_of(pipeline, after.partition(".")[0]) + 1
    earlier, later = pipeline.steps[:position], pipeline.steps[position:]
    nodes = wired(project, pipeline.steps)
    if any(new.name.lower() == stream.lower() for node in nodes[position:] for stream in node.reads):
        raise FlowletsError(
            f"a later step reads the source {new.name!r}, which a step of that name would hide", "choose another name"
        )
    stream = after if after and "." in after else nodes[position - 1].sole_output if earlier else None
    if isinstance(new.from_, str) and after and new.from_.lower().startswith(f"{after.lower()}."):
        stream = new.from_
    fragment = used_fragment(project, new.fragment)[0] if new.fragment else None
    if new.from_ is None and new.sql is None and (not fragment or len(fragment.inputs) == 1):
        new = new.but(from_=stream)
    if later:
        by_step = stream == nodes[position - 1].sole_output  # a fragment's only output also goes by its step's name
        later = _reading_from(project, wired(project, [*earlier, new])[-1], stream, nodes[position:], by_step=by_step)
    return pipeline.but(steps=[*earlier, new, *later])


def table_params(project: Project, step: Step) -> tuple[str, ...]:
    use = step.flowlet or step.fragment
    version_store = find_version_store(project.catalog, to_id(use.name)) if use else None
    if not use or not version_store or use.version not in version_store.numbers():
        return ()
    definition: Flowlet | Fragment = load_version(version_store, use.version).definition
    return tuple(param.name for param in definition.params if param.type == "table")


def _reading_from(
    project: Project, new: WiredStep, stream: str | None, later: Sequence[WiredStep], *, by_step: bool
) -> list[Step]:
    """The steps after `new`. One that read the step before it without saying so now says what it reads."""
    first = later[0]
    steps = [
        first.step.but(from_=first.step.from_ or next(iter(first.inputs.values()), None)),
        *(node.step for node in later[1:]),
    ]
    output = next((stream.name for stream in new.gives if stream.kind == "data"), None)
    if stream is None or output is None:
        return steps
    for name in {stream, stream.partition(".")[0] if by_step else stream}:
        steps = [rewired(step, name, output, table_params(project, step)) for step in steps]
    return steps


def _index_of(pipeline: Pipeline, step: str) -> int:
    if (index := pipeline.index_of(step)) is None:
        raise NotFound(f"there is no step {step!r}", suggest(step, [known.name for known in pipeline.steps]))
    return index


def _check_passed(param: Param, argument: Argument, outer: Sequence[Param]) -> None:
    if not isinstance(argument.value, Passed):
        return
    name = argument.value.name
    passed = next((param for param in outer if param.name.lower() == name.lower()), None)
    if passed is None:
        fix = f'declare it in the pipeline: params = [{{ name = "{name}", type = "{param.type}" }}]'
        raise FlowletsError(f"unknown param {name!r}", fix)
    if passed.type != param.type and (passed.type, param.type) not in (("column", "columns"), ("date", "timestamp")):
        raise FlowletsError(
            f"{param.name!r} takes a {param.type}, and the pipeline's param {name!r} is a {passed.type}"
        )
    if param.choices and not (passed.choices and all(choice in param.choices for choice in passed.choices)):
        raise FlowletsError(f"{param.name!r} has choices, so the pipeline's param {name!r} needs some of the same")
