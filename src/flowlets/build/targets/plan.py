"""A materialized pipeline, planned and held against its target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.build.session import Session
from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.store import parts
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.table import Snapshot
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError, Location, NotFound, error_context
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Source
from flowlets.model.tables import ORDINAL, Column, States
from flowlets.model.types import decimal_scale, widens
from flowlets.plan.incremental.order import PLACE
from flowlets.plan.incremental.strategy import Strategy
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project


class TargetPlan(NamedTuple):
    result: Relation
    named_streams: dict[str, Relation]  # all of the pipeline's
    strategy: Strategy
    columns: tuple[Column, ...]  # the target's

    @property
    def streams(self) -> list[Relation]:
        return list(self.named_streams.values())

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        return self.columns + self.strategy.rows.columns[len(self.result.columns) :]

    @property
    def place(self) -> tuple[Column, ...]:
        """The stored columns that tell a row's place in the pipeline's order."""
        stored = {column.name.lower(): column for column in self.stored_columns}
        return tuple(stored[name.lower()] for name in self.strategy.order)

    @property
    def order_by(self) -> tuple[Column, ...]:
        """The target's key. Equal rows may share a place, so their numbers end it, unless it is itself a number."""
        return self.place if self.place == (Column(PLACE, "BIGINT"),) else (*self.place, Column(ORDINAL, "BIGINT"))

    def states(self, snapshot: Snapshot) -> States | None:
        rollup = self.strategy.rollup
        return rollup and States(parts.scan(snapshot, self.stored_columns), rollup.merges, rollup.values)


def plan_target(session: Session, pipeline: Loaded[Pipeline], target: Loaded[Source]) -> TargetPlan:
    """Plan a pipeline, with the defaults of its params, and require that its columns fit its target."""
    plan = session.pipeline(pipeline)
    streams, result = plan.all_streams(), plan.result()
    with error_context(target.place):
        columns = declared_columns(target.value)
    with error_context(pipeline.place):
        strategy = Strategy(result, list(streams.values()), session.sources, Scope(session, session.source))
        _require_match(result.columns, columns, pipeline.name, target)
    return TargetPlan(result, streams, strategy, columns)


def target_of(project: Project, pipeline: Loaded[Pipeline]) -> Loaded[Source]:
    name, place = str(pipeline.value.to), pipeline.place.at("to")
    if not project.catalog.find("source", name):
        fix = f"create it: flowlets materialize {pipeline.name} --to {name}"
        raise NotFound(f"the target {name!r} does not exist: there is no source of that name", fix, place)
    target = project.catalog.source(name)
    if not target.value.is_stored:
        cause = f"the source {name!r} reads {target.value.address}, so it cannot be a target"
        raise FlowletsError(cause, "choose another name for the target", place)
    if target.value.batch_columns:
        fix = "set it in the source that the pipeline reads"
        raise FlowletsError(f"{name!r} is a target, which has no batches", fix, target.place.at("batch_columns"))
    return target


def refuse_ingested(manifest: Manifest, pipeline: Loaded[Pipeline]) -> None:
    if manifest.holds_ingested_rows:
        cause = f"the source {pipeline.value.to!r} holds ingested rows, which would be lost if it became a target"
        raise FlowletsError(cause, "choose another name for the target", pipeline.place.at("to"))


def _require_match(given: Sequence[Column], wanted: Sequence[Column], pipeline: str, target: Loaded[Source]) -> None:
    types = {name.lower(): type_name for name, type_name in wanted}
    names = {column.name.lower() for column in given}
    differences = [f"{name!r} ({own}) is not in the target" for name, own in given if name.lower() not in types]
    differences += [f"{name!r} ({own}) is not in the result" for name, own in wanted if name.lower() not in names]
    differences += [
        f"{name!r} is {own} in the result and {theirs} in the target"
        for name, own in given
        if (theirs := types.get(name.lower())) and not _fits(own, theirs)
    ]
    if differences:
        cause = f"the last step's columns do not match those of the target {target.name!r}: {'; '.join(differences)}"
        fix = (
            f"change the step or {target.place.file}, "
            f"or take the step's columns: flowlets materialize {pipeline} --to {target.name} --replace"
        )
        raise FlowletsError(cause, fix, Location(keys=("to",)))


def _fits(given: str, wanted: str) -> bool:
    """A number that its column would change fails the write, so only the kinds of number are judged here."""
    scale, room = decimal_scale(given), decimal_scale(wanted)
    if scale is not None and (room is not None or wanted == "DOUBLE"):
        return not (scale and room == 0)
    return widens(given, wanted) or (given, wanted) in (("DATE", "TIMESTAMP"), ("JSON", "VARCHAR"))
