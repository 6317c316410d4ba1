"""Finds the pipelines that are on other versions, and their text as it would be. No row is read here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from flowlets.authoring.steps import with_step_replaced
from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.model.pipeline import Pipeline, Step
from flowlets.plan.op_tables import meaning
from flowlets.project.catalog import Loaded
from flowlets.project.listing import Use, unreadable_users, uses
from flowlets.project.pipelines import changed
from flowlets.project.project import Project
from flowlets.project.version_store import require_version_store
from flowlets.project.versions import Version, load_version

Verdict = Literal["same", "changes", "breaks", "edited", "unknown"]


class Held(NamedTuple):
    """A step that stays where it is, whatever the rows say."""

    pipeline: str
    steps: Sequence[Use]  # one, or none if the file cannot be read
    verdict: Verdict
    reason: FlowletsError


class Move(NamedTuple):
    """The steps of one pipeline, which move together."""

    steps: Sequence[Use]
    before: Loaded[Pipeline]
    after: Loaded[Pipeline]

    @property
    def pipeline(self) -> str:
        return self.before.name


def find_moves(
    project: Project, version: Version, args: Callable[[str], Mapping[str, object]], only: Sequence[str] = ()
) -> list[Move | Held]:
    """Finds each pipeline's move. The `args` for a pipeline come before those that its steps recorded."""
    id = version.id
    by_pipeline: dict[str, list[Use]] = {}
    for use in uses(project, id):
        steps = by_pipeline.setdefault(use.pipeline, [])
        if use.version != version.number or use.digest not in (None, version.stamp.digest):
            steps.append(use)
    unreadable = unreadable_users(project, id)
    names = sorted([*by_pipeline, *unreadable], key=str.lower)
    wanted = [project.catalog.require("pipeline", name) for name in only]
    if strangers := [name for name in wanted if name not in names]:
        raise NotFound(f"the pipeline {strangers[0]!r} does not use {id}", suggest(strangers[0], names))
    found: list[Move | Held] = []
    for name in (name for name in names if name in wanted or not wanted):
        if name in unreadable:
            found.append(Held(name, [], "unknown", FlowletsError(f"it cannot be read: {unreadable[name]}")))
        elif by_pipeline[name]:
            found += _moves_of(project, name, by_pipeline[name], version, args(name))
    return found


def _moves_of(
    project: Project, name: str, steps: Sequence[Use], version: Version, args: Mapping[str, object]
) -> list[Move | Held]:
    before = project.catalog.pipeline(name)
    pipeline, moving, held = before.value, [], []
    for use in steps:
        if use.state == "edited":
            fix = f"flowlets insert {version.id}@{version.number} {name} --step {use.step} --replace"
            held.append(Held(name, [use], "edited", FlowletsError("its ops were edited", f"to drop the edits: {fix}")))
            continue
        try:
            pipeline = _with_step_moved(project, pipeline, use, version, args)
            moving.append(use)
        except FlowletsError as error:
            held.append(Held(name, [use], "breaks", error))
    try:
        return [*([Move(moving, before, changed(before, pipeline))] if moving else []), *held]
    except FlowletsError as error:
        return [*(Held(name, [use], "breaks", error) for use in moving), *held]


def _with_step_moved(
    project: Project, pipeline: Pipeline, use: Use, version: Version, args: Mapping[str, object]
) -> Pipeline:
    moved = with_step_replaced(pipeline, use.step, version, args)
    steps = [
        _with_own_notes(project, old, new) if new.flowlet and new.name == use.step else new
        for old, new in zip(pipeline.steps, moved.steps, strict=True)
    ]
    return moved.but(steps=steps)


def _with_own_notes(project: Project, old: Step, new: Step) -> Step:
    """Keeps the notes that the pipeline's author wrote, on the ops that stay. A note is no edit."""
    own = [op for op in old.ops or () if op.get("note")]
    if not own or not old.flowlet:
        return new
    with suppress(FlowletsError):
        was = load_version(
            require_version_store(project.catalog, old.flowlet.name), old.flowlet.version
        ).definition.table()
        own = [op for op in own if all(op["note"] != theirs.get("note") for theirs in was.get("ops", ()))]
    ops = [
        next(({**op, "note": mine["note"]} for mine in own if meaning(mine) == meaning(op)), op) for op in new.ops or ()
    ]
    return new.but(ops=ops)
