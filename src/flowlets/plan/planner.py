"""Plans pipelines and fragments: steps become relations, on demand. A broken step stops only those that read it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple, Protocol

from flowlets.ir.relation import Relation
from flowlets.ir.scope import Backend, Scope
from flowlets.model import limits
from flowlets.model.errors import NOWHERE, FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.params import Arguments, bind_arguments
from flowlets.model.pipeline import EngineName, FragmentUse, Pipeline
from flowlets.model.placeholders import Substitution, escaped, names_in, with_vars
from flowlets.model.secrets import secret_name
from flowlets.model.versioned import Fragment
from flowlets.plan import steps
from flowlets.plan.sql.reads import pointing_into
from flowlets.plan.sql.step import build_sql
from flowlets.plan.steps import Output
from flowlets.plan.wiring import (
    WiredStep,
    fragment_arguments,
    fragment_inputs,
    main_input,
    unreadable,
    wire,
    wire_fragment,
)


class Published(NamedTuple):
    name: str
    pipeline: Pipeline
    place: Location


class PlanContext(Protocol):
    """Finds what steps refer to: sources, published pipelines and fragments."""

    def find(self, name: str) -> Callable[[], Relation] | Published | None:
        """Find a source, not read yet, or a published pipeline. Raises for a pipeline that may not be read."""

    @property
    def vars(self) -> Mapping[str, object]: ...

    def names(self) -> list[str]: ...

    def fragment(self, use: FragmentUse) -> tuple[Fragment, Location]: ...


@dataclass
class BuiltStep:
    """One step, as far as it could be built."""

    stages: list[Relation] = field(default_factory=list)  # its input, then the rows after each op
    streams: dict[str, Relation] = field(default_factory=dict)
    result: Relation | None = None  # its first stream; for a write, its event row
    outputs: list[Output] = field(default_factory=list)
    inner: Plan | None = None  # a fragment's steps
    error: FlowletsError | None = None


class Planner:
    """Makes plans, and those of the published pipelines that they read."""

    def __init__(self, world: PlanContext, backend: Backend) -> None:
        self.world, self.backend = world, backend
        self.salt = os.urandom(8).hex()
        self._reading: list[str] = []  # the published pipelines being built, to find cycles
        # By key: each pipeline that was read and rejects rows, the stream of those, and its relation.
        self.rejects_upstream: dict[str, tuple[str, str, Relation]] = {}
        self.keeps_plans = False  # of the published pipelines, from one reader to the next
        self._plans: dict[tuple[str, str], Plan] = {}  # of those that they read, by name and params

    def pipeline(
        self, pipeline: Pipeline, place: Location = NOWHERE, params: Mapping[str, object] | None = None
    ) -> Plan:
        arguments = bind_arguments(pipeline.params, params or {})
        plan = Plan(self, wire(pipeline.steps, self.world.fragment), place, arguments, pipeline.engine)
        plan.result_name = pipeline.result
        return plan

    def fragment(
        self, fragment: Fragment, place: Location, arguments: Arguments, inputs: Mapping[str, Relation]
    ) -> Plan:
        return Plan(self, wire_fragment(fragment), place, arguments, fragment.engine, inputs)

    def published(self, found: Published, params: Mapping[str, object]) -> Plan:
        """Plan a published pipeline once for all that read it with the same params."""
        if (call := (found.name, repr(params))) not in self._plans:
            self._plans[call] = self.pipeline(found.pipeline, found.place, params)
        return self._plans[call]

    def outside(self, name: str, arguments: Arguments) -> Relation | None:
        """Read a source, or the result of a published pipeline, which takes the caller's params of the same name."""
        found = self.world.find(name)
        if not isinstance(found, Published):
            return found() if found else None
        if found.name in self._reading:
            cycle = " → ".join([*self._reading[self._reading.index(found.name) :], found.name])
            raise FlowletsError(f"the pipelines read each other in a cycle: {cycle}")
        theirs = {param.name.lower() for param in found.pipeline.params}
        guarded = {param.name.lower() for param in found.pipeline.params if secret_name(param.default)}
        shared = {
            key: argument.written()
            for key, argument in arguments.items()
            if argument and key.lower() in theirs and (argument.secret or key.lower() not in guarded)
        }
        limits.at_most(len(self._reading) + 1, limits.PUBLISHED_DEPTH, "published pipelines that each read the next")
        self._reading.append(found.name)
        try:
            plan = self.published(found, shared)
            result = plan.result()
            self.rejects_upstream |= {rows.key: (found.name, name, rows) for name, rows in plan.built_rejects()}
            return replace(result, is_published=True) if result.streams is not None else result
        finally:
            self._reading.pop()
            if not self._reading and not self.keeps_plans:
                self._plans.clear()


class Plan:
    """The steps of one pipeline or fragment with its arguments, each built when it is first needed."""

    def __init__(
        self,
        planner: Planner,
        nodes: Sequence[WiredStep],
        place: Location,
        arguments: Arguments,
        engine: EngineName,
        inputs: Mapping[str, Relation] | None = None,
    ) -> None:
        self.planner, self.nodes, self.place, self.arguments, self.engine = planner, nodes, place, arguments, engine
        self.caller: Arguments = arguments  # whose params published pipelines take
        self.result_name: str | None = None  # by default the last step
        self._inputs = {name.lower(): rows for name, rows in (inputs or {}).items()}
        self._positions = {node.name.lower(): index for index, node in enumerate(nodes)}
        self._built: dict[int, BuiltStep] = {}

    def step(self, name: str) -> BuiltStep:
        """Build a step. It holds its error if it has one: the stages before the error are good."""
        if (index := self._positions.get(name.lower())) is None:
            raise NotFound(f"there is no step {name!r}", suggest(name, [node.name for node in self.nodes]), self.place)
        return self._build_with_inputs(index)

    def stream(self, name: str) -> Relation:
        """Build any stream, inside a fragment too. A step's name stands for its first stream."""
        head, _, rest = name.partition(".")
        if head.lower() not in self._positions and name.lower() in self._inputs:
            return self._inputs[name.lower()]
        built = self.step(head)
        if built.inner and rest and name.lower() not in map(str.lower, built.streams):
            return built.inner.stream(rest)
        if built.error:
            raise built.error
        found = next((rows for key, rows in built.streams.items() if key.lower() == name.lower()), None)
        if found := found or (None if rest else built.result):
            return found
        raise NotFound(f"there is no stream {name!r}", suggest(name, built.streams), self.place)

    def result(self) -> Relation:
        if not self.nodes:
            raise FlowletsError("the pipeline has no steps", "add a [[steps]] table", self.place)
        return self.stream(self.result_name or self.nodes[-1].name)

    def outputs(self) -> list[Output]:
        return [output for built in self.all_steps() for output in built.outputs]

    def all_streams(self) -> dict[str, Relation]:
        """Build every stream, those inside fragments too, and return them by name."""
        streams: dict[str, Relation] = {}
        for node, built in zip(self.nodes, self.all_steps(), strict=True):
            inner = built.inner.all_streams() if built.inner else {}
            streams |= {f"{node.name}.{name}": rows for name, rows in inner.items()} | built.streams
        return streams

    def built_rejects(self) -> Iterator[tuple[str, Relation]]:
        """Yield the streams of rejected rows, of the steps that have been built so far."""
        for index, built in self._built.items():
            yield from ((name, rows) for name, rows in built.streams.items() if name.endswith(".rejects"))
            for name, rows in built.inner.built_rejects() if built.inner else ():
                yield f"{self.nodes[index].name}.{name}", rows

    def all_steps(self) -> list[BuiltStep]:
        """Build every step, and raise the first error. Those of wiring come before any source is read."""
        for error in chain(self.wiring_errors(), self.errors()):
            raise error
        return [self._built[index] for index in range(len(self.nodes))]

    def errors(self) -> Iterator[FlowletsError]:
        """Yield each error once, though it stops every step downstream."""
        seen: set[int] = set()
        for index in range(len(self.nodes)):
            if (error := self._build_with_inputs(index).error) and id(error) not in seen:
                seen.add(id(error))
                yield error
        try:
            if self.result_name and not seen:
                self.result()
        except FlowletsError as unknown:
            unknown.place = self.place.at("result")
            yield unknown

    def wiring_errors(self) -> Iterator[FlowletsError]:
        for index in range(len(self.nodes)):
            try:
                with error_context(self._place_of(index)):
                    self._check_wiring(index)
            except FlowletsError as error:
                yield error

    def _check_wiring(self, index: int) -> None:
        node = self.nodes[index]
        if node.step.fragment:
            fragment_inputs(node, self.planner.world.fragment(node.step.fragment)[0], self.engine)
        elif node.step.sql is None:
            main_input(self.nodes, index)
        names = [stream.name.lower() for stream in node.gives]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise FlowletsError(f"two streams are named {twice!r}", "rename the branch or step, or turn events off")
        for name in node.reads if node.step.sql is None else ():
            known = names_in(name) or self._producer(name, index) is not None or name.lower() in self._inputs
            if not known and not self.planner.world.find(name):
                raise self._unknown(name, index)

    def _place_of(self, index: int) -> Location:
        return self.place.at("steps", index, label=f"step {self.nodes[index].name!r}")

    def _producer(self, name: str, reader: int) -> int | None:
        """Find the earlier step that gives the stream `name`."""
        index = self._positions.get(name.partition(".")[0].lower())
        if index is None or index >= reader:
            return None
        node = self.nodes[index]
        broken = node.step.fragment and not node.fragment
        names = [stream.name.lower() for stream in node.gives]
        return (
            index
            if broken or name.lower() in names or (node.fragment and node.sole_output and "." not in name)
            else None
        )

    def _unknown(self, name: str, reader: int) -> FlowletsError:
        return unreadable(name, self.nodes, reader, [*self._inputs, *self.planner.world.names()])

    def _read(self, name: str, reader: int) -> Relation:
        if (index := self._producer(name, reader)) is not None:
            return self.stream(name if "." in name else self.nodes[index].sole_output or name)
        earlier = self._positions.get(name.lower(), reader) < reader  # it hides a source of its name
        if not earlier and (found := self._inputs.get(name.lower()) or self.planner.outside(name, self.caller)):
            return found
        raise self._unknown(name, reader)

    def _build_with_inputs(self, index: int) -> BuiltStep:
        """Build a step and those upstream of it.

        It loops, since a chain of hundreds would be too deep for recursion.
        """
        needed, waiting = set(), [index]
        while waiting:
            if (at := waiting.pop()) not in needed and at not in self._built:
                needed.add(at)
                waiting += [
                    producer for name in self.nodes[at].reads if (producer := self._producer(name, at)) is not None
                ]
        for at in sorted(needed):
            built = BuiltStep()
            try:
                with error_context(self._place_of(at)):
                    self._check_wiring(at)
                    self._build(at, built)
            except FlowletsError as error:
                built.error = error
            self._built[at] = built  # only now, since a cancelled build may be taken up again
        return self._built[index]

    def _build(self, index: int, built: BuiltStep) -> None:
        node, step = self.nodes[index], self.nodes[index].step
        scope = Scope(
            self.planner.backend,
            lambda name: self._read(name, index),
            self.planner.salt,
            self._place_of(index),
            step.name,
        )
        with error_context(Location(keys=("from",))):
            inputs = {
                key: scope.stream(Substitution(self.arguments, str).text(name)) for key, name in node.inputs.items()
            }
        built.stages = list(inputs.values())[:1]
        if step.fragment:
            self._build_fragment(node, step.fragment, inputs, scope, built)
        elif step.sql is not None:
            with pointing_into(step.sql):
                built.streams[step.name] = build_sql(step.sql, self.arguments, scope.at("sql"))
        elif step.route:
            branches = steps.build_route(step.route, inputs[""], self.arguments, scope)
            built.streams = {f"{step.name}.{branch}": rows for branch, rows in branches.items()}
        elif step.write:
            with error_context(Location(keys=("write",))):
                write = steps.filled_write(with_vars(step.write, self.planner.world.vars, escaped), self.arguments)
            built.outputs = [Output(write, inputs[""], scope.place.at("write"), step.name)]
            built.result = steps.build_event(step.name, built.stages, write.address, scope)
        else:
            scope = replace(scope, input_name=Substitution(self.arguments, str).text(node.inputs[""]))
            for rows in steps.build_ops(step.ops or [], inputs[""], self.arguments, scope):
                built.stages.append(rows)
            built.streams[step.name] = built.stages[-1]
            if any(stream.kind == "rejects" for stream in node.gives):
                rejects = steps.build_rejects(built.stages[-1], replace(scope, label=f"{step.name}_rejects"))
                built.streams[f"{step.name}.rejects"] = rejects
        if step.events:
            data = [built.streams[stream.name] for stream in node.gives if stream.kind == "data"]
            event = built.result if step.write else None
            built.streams[f"{step.name}.events"] = event or steps.build_event(step.name, data, None, scope)
        built.result = next(iter(built.streams.values()), built.result)

    def _build_fragment(
        self, node: WiredStep, use: FragmentUse, inputs: Mapping[str, Relation], scope: Scope, built: BuiltStep
    ) -> None:
        fragment, place = self.planner.world.fragment(use)
        with error_context(Location(keys=("fragment",))):
            arguments, tables = fragment_arguments(fragment, use, self.arguments)
        given = {**inputs, **{alias: scope.stream(name) for alias, name in tables.items()}}
        place = place.at(label=f"in step {node.name!r} of {self.place.file or 'the pipeline'}")
        inner = built.inner = self.planner.fragment(fragment, place, arguments, given)
        inner.caller = self.caller
        built.outputs = [output._replace(stream=f"{node.name}.{output.stream}") for output in inner.outputs()]
        own = [stream.name for stream in node.gives][: -1 if node.step.events else None]
        built.streams = {name: inner.stream(name.partition(".")[2]) for name in own}
        built.result = inner.result()
