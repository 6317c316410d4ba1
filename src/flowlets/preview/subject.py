"""A draft of any kind as a plan, and the relation at each point of it."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from flowlets.authoring.drafts.draft import INPUT, Draft, Selection
from flowlets.ir.relation import Relation, upstream
from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.model.params import Param, bind_arguments
from flowlets.model.pipeline import Pipeline
from flowlets.model.placeholders import Substitution
from flowlets.model.source import Source
from flowlets.plan.planner import BuiltStep, Plan
from flowlets.plan.wiring import WiredStep, wire
from flowlets.preview.errors import NoSteps
from flowlets.preview.reader import PreviewReader
from flowlets.preview.session import PreviewSession
from flowlets.preview.trial import synthetic_input_for

Basis = Literal["exact", "sample", "made-up"]


class PreviewPoint(NamedTuple):
    """The rows at one point."""

    label: str
    rows: Relation
    before: Relation | None = None  # what entered the op or the step


class DraftPlan:
    """Plans a draft lazily. One thread at a time does it, inside `planning`."""

    def __init__(self, draft: Draft, session: PreviewSession) -> None:
        self.draft, self.session = draft, session
        self.place = Location(f"{draft.kind}s/{draft.name}")
        self._inputs: set[str] = set()
        self._synthetic_input: set[str] = set()
        self._plan: Plan | None = None
        self._nodes: dict[str, WiredStep] = {}
        self._lock = threading.RLock()

    @contextmanager
    def planning(self, reader: PreviewReader, *, hasty: bool = False) -> Iterator[Plan]:
        with self._lock:
            reader.job.raise_if_cancelled()
            session, was_hasty = self.session, self.session.hasty
            session.reader, session.job, session.hasty = reader, reader.job, was_hasty or hasty
            try:
                if self._plan is None:
                    self._plan = self._planned()
                    self._nodes = {node.name.lower(): node for node in self._plan.nodes}
                yield self._plan
            finally:
                session.hasty = was_hasty

    def node(self, reader: PreviewReader, step: str) -> WiredStep:
        with self.planning(reader):
            return self._nodes[step.lower()]

    def built(self, reader: PreviewReader, step: str) -> BuiltStep:
        with self.planning(reader) as plan:
            return plan.step(step)

    def nodes(self, reader: PreviewReader) -> Sequence[WiredStep]:
        with self.planning(reader) as plan:
            return plan.nodes

    def stream(self, reader: PreviewReader, name: str) -> PreviewPoint:
        """A step, any stream, an input or a source. For a write, the rows that it would write."""
        with self.planning(reader) as plan:
            return self._stream(plan, Substitution(plan.arguments, str).text(name))

    def spot(self, reader: PreviewReader, selection: Selection) -> PreviewPoint:
        step, op, _ = self.draft.nearest(selection)
        if selection.stream:
            return self.stream(reader, selection.stream)
        if step is None:
            if not self.nodes(reader) and not self.draft.inputs:
                raise NoSteps("there are no steps yet")
            return self.stream(reader, self.draft.inputs[0])
        if op is None:
            spot = self.stream(reader, step)
            return spot if self.draft.has_steps else spot._replace(label="")
        built = self.built(reader, step)
        if op + 1 < len(built.stages):
            label = f"after op {op + 1}" if op != INPUT else "input"
            return PreviewPoint(label, built.stages[op + 1], built.stages[op] if op != INPUT else None)
        if op == INPUT and built.result and built.result.inputs:
            return PreviewPoint("input", built.result.inputs[0])
        raise built.error or NotFound(f"the step {step!r} reads nothing")

    def basis(self, rows: Relation) -> Basis:
        if not self._synthetic_input and not self.session.partial:
            return "exact"
        scans = {relation.scan.key for relation in upstream([rows]) if relation.scan}
        return "made-up" if scans & self._synthetic_input else "sample" if scans & self.session.partial else "exact"

    def _stream(self, plan: Plan, name: str, prefix: str = "") -> PreviewPoint:
        head, _, rest = name.partition(".")
        if not prefix and head.lower() not in self._nodes:
            is_input = name.lower() in self._inputs
            return PreviewPoint(
                name.removeprefix("sources/"), plan.stream(name) if is_input else self._outside(name, plan)
            )
        built = plan.step(head)
        if built.inner and rest and f"{head}.events".lower() != name.lower():
            return self._stream(built.inner, rest, f"{head}.")
        rows = plan.stream(name)
        before = next(iter([*built.stages, *rows.inputs]), None)
        if built.outputs and not built.inner and not rest:
            return PreviewPoint(f"for {built.outputs[0].path}", built.outputs[0].rows)
        label = name if rest else next((key for key, relation in built.streams.items() if relation is rows), name)
        return PreviewPoint(prefix + label, rows, None if name.endswith(".events") else before)

    def _outside(self, name: str, plan: Plan | None = None) -> Relation:
        if found := self.session.planner.outside(name, plan.arguments if plan else {}):
            return found
        raise NotFound(f"unknown stream {name!r}", suggest(name, self.session.names()))

    def _planned(self) -> Plan:
        draft, planner = self.draft, self.session.planner
        if draft.broken:
            raise draft.broken
        if draft.trial.settings is not None:
            self.session.tried[draft.name] = Source.parse(draft.trial.settings)
        declared = {str(param.get("name")).lower() for param in draft.params}
        args: Mapping[str, object] = {key: value for key, value in draft.trial.args.items() if key.lower() in declared}
        if draft.kind == "pipeline":
            return planner.pipeline(Pipeline.parse(draft.data, self.place), self.place, args)
        steps = Pipeline.parse({"steps": draft.steps}, self.place).steps
        params = [Param.parse(param, self.place.at("params", index)) for index, param in enumerate(draft.params)]
        inputs = {name: self._outside(source) for name in draft.inputs if (source := draft.trial.inputs.get(name))}
        if len(inputs) < len(draft.inputs):
            args, synthetic_input = synthetic_input_for(self.session, draft, params, steps, args)
            self._synthetic_input = {
                rows.scan.key for name, rows in synthetic_input.items() if rows.scan and name not in inputs
            }
            inputs = synthetic_input | inputs
        self._inputs = {name.lower() for name in inputs}
        only_input = draft.inputs[0] if len(draft.inputs) == 1 else None
        nodes = wire(steps, first_input=only_input)
        return Plan(planner, nodes, self.place, bind_arguments(params, args), "duckdb", inputs)

    def located(self, error: FlowletsError) -> FlowletsError:
        """`error`, with keys only where they are those of this draft."""
        place = error.place
        if place.file != self.place.file:
            if place.keys[:1] in (("steps",), ("ops",)):
                error.place = place._replace(keys=(), line=place.find_line())
        elif not self.draft.has_steps and place.keys[:1] == ("steps",):  # its one step is not in its table
            error.place = place._replace(keys=place.keys[2:], labels=place.labels[1:])
        return error
