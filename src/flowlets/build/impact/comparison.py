"""Compares two states of a project on the same data: every pipeline that differs, and all that is downstream.

Relations are keyed by content, so what both states share is computed once. A pipeline whose rows stay the same hands
its old relation to its readers, which then have nothing to compare; nor has one that reads only columns that stay.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Literal, NamedTuple

from flowlets.build.binding import bound, errors_of
from flowlets.build.impact.effects import (
    NOTHING,
    RESULT,
    Effect,
    PipelineOutput,
    PlanOutputs,
    effects_of,
    outputs_of_plan,
    require_keys,
)
from flowlets.build.impact.sharing import is_costly
from flowlets.build.impact.states import ProjectState, StoredTargets
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.duckdb.row_diff.compare import ColumnDiff, diff_columns
from flowlets.engines.instances import engine_of
from flowlets.ir.column_flow import ROWS
from flowlets.ir.lineage import Origins, Trail, origins
from flowlets.ir.relation import Relation, upstream
from flowlets.model.errors import FlowletsError, MissingArgument, MissingSecret, NeedsData
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.project.catalog import Loaded, name_of
from flowlets.project.documents import parse_toml
from flowlets.project.graph import Graph, Node
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.project.revisions import text_if_any

Verdict = Literal["same", "changes", "breaks", "new", "removed", "unknown"]
Params = Mapping[str, object]

_UNDECIDED = (NeedsData, MissingArgument, MissingSecret)


class Impact(NamedTuple):
    """What a change does to one pipeline."""

    name: str
    verdict: Verdict
    effects: Sequence[Effect] | None = None  # None if the rows could not be compared
    error: FlowletsError | None = None  # why it breaks, or why its rows could not be compared
    mended: FlowletsError | None = None  # the error that it has without the change
    columns: ColumnDiff | None = None  # of its result, where only those could be compared
    notes: Sequence[str] = ()  # what changes apart from rows and columns
    edited: bool = False  # its own definition differs

    @property
    def added(self) -> int | None:
        return None if self.effects is None else sum(effect.added for effect in self.effects)

    @property
    def removed(self) -> int | None:
        return None if self.effects is None else sum(effect.removed for effect in self.effects)


def compare(
    old: Project,
    new: Project,
    job: Job,
    *,
    params: Params | None = None,
    most_rows: int = 0,
    only: Collection[str] = (),
    doubt_empty: bool = False,
) -> Iterator[Impact]:
    """Yield the impact on each pipeline, in dependency order. Nothing is written.

    The states come from `Project.with_files` or `project_at`. `params` go to each pipeline that has them. With
    `most_rows`, each effect has the first rows that differ. `only` leaves out the pipelines that it does not name.
    With `doubt_empty`, rows that stay the same prove nothing where a stored source has none, as in a fresh clone.
    """
    with engine_of(new).cursor(job) as cursor:
        yield from _Comparison(old, new, job, cursor, params or {}, most_rows, doubt_empty).impacts(only)


def own_params(pipeline: Loaded[Pipeline], params: Params) -> dict[str, object]:
    declared = {param.name.lower() for param in pipeline.value.params}
    return {name: value for name, value in params.items() if name.lower() in declared and not pipeline.value.to}


class _Comparison:
    """One walk down the pipelines that a change reaches, with both states on one cursor."""

    def __init__(
        self, old: Project, new: Project, job: Job, cursor: Cursor, params: Params, most_rows: int, doubt_empty: bool
    ) -> None:
        self.job, self.params, self.most_rows, self.doubt_empty = job, params, most_rows, doubt_empty
        self.reached: set[str] = set()  # the pipelines whose rows may differ
        self._stored = StoredTargets(old if new.catalog.overlay else new, job)
        self.old, self.new = self._states(old, new, cursor)
        self.run = self.new.run
        zones = [parse_toml(side.catalog.open(SETTINGS_FILE)).get("timezone", "UTC") for side in (old, new)]
        self._other_zone = zones[0] != zones[1]
        self.edited = _edited(self.old, self.new, everything=self._other_zone)
        # For each source and pipeline whose readers get other rows: the columns that differ, or None for the rows.
        self.differing: dict[Node, Collection[str] | None] = {}

    def impacts(self, only: Collection[str]) -> Iterator[Impact]:
        before, after = self.old.graph, self.new.graph
        nodes = {*self.edited, *before.downstream(*self.edited), *after.downstream(*self.edited)}
        self.differing = dict.fromkeys(node for node in self.edited if node.kind == "source")
        pipelines = {node for node in nodes if node.kind == "pipeline"}
        self.reached.update(node.name for node in pipelines)
        kept = after.in_order(node for node in pipelines if after.pipeline(node.name) == node)
        ordered = [*kept, *sorted(node for node in pipelines if not after.pipeline(node.name))]
        for number, node in enumerate(ordered, 1):
            self.job.raise_if_cancelled()
            if not only or node.name in only:
                self.job.stage = f"comparing {node.name} ({number} of {len(ordered)})"
                yield self._impact(node)._replace(edited=node in self.edited)
            else:
                self.differing[node] = None

    def _states(
        self, old: Project, new: Project, cursor: Cursor, *, binding_only: bool = False
    ) -> tuple[ProjectState, ProjectState]:
        was, now = (
            ProjectState(side, self.job, cursor, self._stored, self.reached, binding_only=binding_only)
            for side in (old, new)
        )
        was.run, was.planner.salt = now.run, now.planner.salt  # one clock, and one draw of random rows
        return was, now

    @cached_property
    def _without_rows(self) -> tuple[ProjectState, ProjectState]:
        return self._states(self.old.project, self.new.project, self.run.cursor, binding_only=True)

    def _impact(self, node: Node) -> Impact:
        name = node.name
        changed_inputs = self._changed_inputs(node)
        if node not in self.edited and not changed_inputs:
            return Impact(name, "same", [])
        self.differing[node] = None
        for state in (self.old, self.new):
            self._plan_inputs(state, node)
        is_new, is_removed = not self.old.graph.pipeline(name), not self.new.graph.pipeline(name)
        try:
            was = NOTHING if is_new else self._outputs(self.old, name)
            is_spared = node not in self.edited and self._is_spared(self.old, was, changed_inputs)
            if is_spared and all(
                self.old.result(read).columns == self.new.result(read).columns for _, read in changed_inputs
            ):
                now = was  # the same steps over the same columns, so the new side need not even be planned
                self.new.results |= {name: self.old.results[name]} if name in self.old.results else {}
            else:
                now = NOTHING if is_removed else self._outputs(self.new, name)
                is_spared = (
                    is_spared and _columns(was) == _columns(now) and self._is_spared(self.new, now, changed_inputs)
                )
            if self._other_zone and _has_instants([*was.streams, *now.streams]):
                raise NeedsData("the project's time zone changed, and rows cannot be compared across zones")
            effects = self._effects(node, was, now, is_spared=is_spared)
        except FlowletsError as failure:
            return Impact(name, "removed") if is_removed else self._diagnosed(node, failure, is_new=is_new)
        if _ends_in_a_write((self.old if is_removed else self.new).project.catalog.pipeline(name).value):
            effects = [effect for effect in effects if effect.exit != PipelineOutput(RESULT)]
        if is_new or is_removed:
            return Impact(name, "new" if is_new else "removed", effects)
        notes = _notes(*(state.project.catalog.pipeline(name).value for state in (self.old, self.new)))
        if notes:
            self.differing[node] = None
        return Impact(
            name, "changes" if notes or any(effect.changes for effect in effects) else "same", effects, notes=notes
        )

    def _changed_inputs(self, node: Node) -> list[Node]:
        before, after = (_read_by(state.graph, node) for state in (self.old, self.new))
        return [read for read in {*before, *after} if read in self.differing or (read in before) != (read in after)]

    def _plan_inputs(self, state: ProjectState, node: Node) -> None:
        """Plan what the pipeline reads, and compute once the costly inputs that other pipelines will read too."""
        if not state.graph.pipeline(node.name):
            return
        for read in _read_by(state.graph, node):
            is_same = read.kind == "pipeline" and read not in self.differing and not self._has_params(read.name)
            if is_same and isinstance(self.old.results.get(read.name), Relation):
                state.results[read.name] = self.old.results[read.name]
        state.plan_inputs(node.name)
        for read in _read_by(state.graph, node):
            rows = state.results.get(read.name) if read.kind == "pipeline" else None
            if isinstance(rows, Relation) and is_costly(rows, self.run.held) and len(self._readers(read)) > 1:
                with suppress(FlowletsError), self._keeping([rows]):  # an error comes again when it is read
                    self.run.prepare([rows])
                    self.run.hold(rows)

    def _outputs(self, state: ProjectState, name: str) -> PlanOutputs:
        pipeline = state.project.catalog.pipeline(name)
        outputs = outputs_of_plan(state, state.pipeline(pipeline, own_params(pipeline, self.params)))
        if pipeline.value.to or not pipeline.value.params:
            state.results[name] = state.as_read(name, outputs.exits[PipelineOutput(RESULT)])
        return outputs

    def _effects(self, node: Node, was: PlanOutputs, now: PlanOutputs, *, is_spared: bool) -> list[Effect]:
        """Compare the rows unless they cannot differ, and note what the pipeline's readers will see of that."""
        old_rows, new_rows = (side.exits.get(PipelineOutput(RESULT)) for side in (was, now))
        effects: list[Effect] = []
        if not is_spared and _keys(was) != _keys(now):
            kept = [rows for rows in (old_rows, new_rows) if rows and self._readers(node)]
            kept = [rows for rows in kept if is_costly(rows, self.run.held)]
            with self._keeping(kept):
                effects = effects_of(self.new, was, now, self.most_rows, kept)
            with self._keeping([]):
                require_keys(self.new, now)
            if self.doubt_empty and (empty := self._empty_sources(node)):
                if effects:
                    return effects
                raise NeedsData(f"the source {empty[0]!r} has no rows here")
        old_read, new_read = (state.results.get(node.name) for state in (self.old, self.new))
        is_merged = node.name in self.new.graph.targets and self._merges
        if not (isinstance(old_read, Relation) and isinstance(new_read, Relation)) or is_merged:
            return effects
        own = next((effect for effect in effects if effect.exit == PipelineOutput(RESULT)), None)
        if own is None and old_read.columns == new_read.columns:
            del self.differing[node]
            self.new.results[node.name] = old_read
        elif own is None or own.differing is not None:
            # A column in another position counts too, since `*` in a UNION goes by position.
            moved = set(enumerate(old_read.columns)) ^ set(enumerate(new_read.columns))
            others = {column.name.lower() for _, column in moved}
            self.differing[node] = others.union(own.differing or () if own else ())
        return effects

    def _is_spared(self, state: ProjectState, outputs: PlanOutputs, inputs: Sequence[Node]) -> bool:
        """Tell whether lineage proves that no column that differs reaches an exit or a check."""
        if any(self.differing.get(read) is None for read in inputs):
            return False
        return not _reaches([(state.result(read.name), self.differing[read] or ()) for read in inputs], outputs)

    def _diagnosed(self, node: Node, failure: FlowletsError, *, is_new: bool) -> Impact:
        """Both ways at once failed, so try each alone, to see whose error it is."""
        name = node.name
        error = self._run_error(self.new, name)
        if isinstance(error, _UNDECIDED) or (not error and isinstance(failure, _UNDECIDED)):
            return self._bound(name, error or failure, is_new=is_new)
        old_error = None if is_new or (error and node in self.edited) else self._run_error(self.old, name)
        if error and old_error:
            return self._bound(
                name, FlowletsError(f"it fails with and without the change: {error.cause}", error.fix, error.place)
            )
        if error:
            return Impact(name, "breaks", error=error)
        if not old_error or isinstance(old_error, _UNDECIDED):
            return Impact(name, "unknown", error=old_error or failure)
        try:
            with self._keeping([]):
                effects = effects_of(self.new, NOTHING, self._outputs(self.new, name), self.most_rows)
            return Impact(name, "changes", effects, mended=old_error)
        except FlowletsError as alone:
            return Impact(name, "unknown", error=alone)

    def _run_error(self, state: ProjectState, name: str) -> FlowletsError | None:
        try:
            outputs = self._outputs(state, name)
            with self._keeping([]):
                self.run.prepare(list(outputs.exits.values()), checked=outputs.streams)
                for rows in outputs.exits.values():
                    self.run.hold(rows)
                require_keys(state, outputs)
        except FlowletsError as error:
            if name in state.graph.targets:  # any step that fails stops the target, and so its readers
                state.results[name] = error
            return error
        return None

    def _bound(self, name: str, reason: FlowletsError, *, is_new: bool = False) -> Impact:
        """Compare what shows without a row: the errors of binding, and the columns."""
        old_errors, old_result = ([], None) if is_new else _binding(self._without_rows[0], name)
        errors, result = _binding(self._without_rows[1], name)
        known = {(error.cause, error.place.file) for error in old_errors}
        if error := next((error for error in errors if (error.cause, error.place.file) not in known), None):
            return Impact(name, "breaks", error=error)
        columns = diff_columns(old_result.columns, result.columns) if old_result and result else None
        return Impact(name, "new" if is_new else "changes" if columns else "unknown", error=reason, columns=columns)

    @contextmanager
    def _keeping(self, kept: Sequence[Relation]) -> Iterator[None]:
        """Drop the tables that the block held, but for `kept`. They may lack columns that another reader needs."""
        before = {*self.run.held, *(rows.key for rows in kept)}
        try:
            yield
        finally:
            tables = {self.run.held.pop(key) for key in self.run.held.keys() - before} - set(self.run.held.values())
            for table in () if self.job.cancelled else tables:
                self.run.cursor.execute(f"DROP TABLE IF EXISTS {table}")

    def _readers(self, node: Node) -> list[Node]:
        """The pipelines under comparison that read this one, or its target."""
        graph = self.new.graph
        readers = [
            reader
            for near in graph.readers(node)
            for reader in (graph.readers(near) if near.kind == "source" else [near])
        ]
        return [reader for reader in readers if reader.name in self.reached]

    def _empty_sources(self, node: Node) -> list[str]:
        scans = {name: rows.scan for name, rows in self.new.sources.items() if rows.scan and rows.scan.rows == 0}
        above = self.new.graph.upstream(node) if scans else []
        return [read.name for read in above if read.kind == "source" and read.name.lower() in scans]

    def _has_params(self, name: str) -> bool:
        with suppress(FlowletsError):
            return bool(self.new.project.catalog.pipeline(name).value.params)
        return True

    @cached_property
    def _merges(self) -> bool:
        """Whether a pipeline may read a target's partial states, which can differ where its rows do not."""
        graph, catalog = self.new.graph, self.new.project.catalog
        names = [name for name in self.reached if name in graph.pipelines]
        files = [file for name in names for file in (catalog.file_of("pipeline", name), *graph.fragment_files(name))]
        return any("merge" in (text_if_any(self.new.project.catalog, file) or "").lower() for file in files)


def _edited(old: ProjectState, new: ProjectState, *, everything: bool) -> set[Node]:
    """Find the sources and pipelines whose definitions differ, or those of their fragments."""
    catalogs = old.project.catalog, new.project.catalog
    files = {
        file
        for file in {*catalogs[0].overlay, *catalogs[1].overlay}
        if text_if_any(old.project.catalog, file) != text_if_any(new.project.catalog, file)
    }
    if everything:
        return {*old.graph.nodes, *new.graph.nodes}
    other_vars = catalogs[0].vars != catalogs[1].vars
    edited: set[Node] = set()
    for state in (old, new):
        graph = state.graph
        candidates = [graph.source(name_of(file)) for file in files if file.startswith("sources/")]
        candidates += [graph.pipeline(name_of(file)) for file in files if file.startswith("pipelines/")]
        edited.update(
            node
            for node in (graph.nodes if other_vars else candidates)
            if node and _meaning(old.project, node) != _meaning(new.project, node)
        )
        if any("fragments/" in file for file in files):
            edited.update(
                Node("pipeline", name) for name in graph.pipelines if files.intersection(graph.fragment_files(name))
            )
    # A target's columns are part of what its pipeline gives.
    return edited.union(*(new.graph.inputs(node) for node in edited if node.kind == "source"))


def _meaning(project: Project, node: Node) -> object:
    """What stays the same when a file is moved, or only its layout, comments or description change."""
    if not project.catalog.find(node.kind, node.name):
        return None
    try:
        loaded = (project.catalog.source if node.kind == "source" else project.catalog.pipeline)(node.name)
    except FlowletsError:
        return text_if_any(project.catalog, project.catalog.file_of(node.kind, node.name))
    text = repr({**loaded.value.table(), "description": ""} if node.kind == "source" else loaded.value.table())
    return text, project.catalog.vars if "${vars." in text else None


def _read_by(graph: Graph, node: Node) -> list[Node]:
    """What a pipeline reads, with a target's pipeline in place of the target."""
    return [read for near in graph.inputs(node) for read in (near.kind == "source" and graph.inputs(near)) or [near]]


def _ends_in_a_write(pipeline: Pipeline) -> bool:
    """Tell whether its result is only the count of what it writes, which nothing reads."""
    return pipeline.mode == "draft" and not pipeline.result and bool(pipeline.steps and pipeline.steps[-1].write)


def _keys(outputs: PlanOutputs) -> object:
    return {exit: rows.key for exit, rows in outputs.exits.items()}, {rows.key for rows in outputs.streams}


def _columns(outputs: PlanOutputs) -> object:
    return {exit: rows.columns for exit, rows in outputs.exits.items()}


def _reaches(inputs: Sequence[tuple[Relation, Collection[str]]], outputs: PlanOutputs) -> bool:
    """Tell whether one of the inputs' named columns counts for an exit, or for the offenders of a check."""
    starts: dict[str, Origins] = {}
    for rows, names in inputs:
        marked = {name: {(rows.label, name): Trail("value")} for name, _ in rows.columns if name.lower() in names}
        starts[rows.key] = {**starts.get(rows.key, {}), **marked}
    own = upstream(outputs.streams, stop=lambda rows: rows.key in starts, with_checks=True)
    offenders = [check.offenders for rows in own if rows.key not in starts for check in rows.checks]
    found = origins([*outputs.exits.values(), *offenders], lambda rows: starts.get(rows.key))
    return any(found[rows.key] for rows in outputs.exits.values()) or any(ROWS in found[rows.key] for rows in offenders)


def _binding(state: ProjectState, name: str) -> tuple[list[FlowletsError], Relation | None]:
    errors: list[FlowletsError] = []
    result = None
    try:
        pipeline = state.project.catalog.pipeline(name)
        state.plan_inputs(name)
        errors += errors_of(state, pipeline)
        if not errors:
            result = bound(state, pipeline).result()
            state.as_read(name, result)
    except FlowletsError as error:
        errors.append(error)
    return [error for error in errors if not isinstance(error, _UNDECIDED)], result


def _has_instants(streams: Sequence[Relation]) -> bool:
    return any(
        rows.reads_clock or "TIMESTAMPTZ" in rows.sql.upper() or any("TIME ZONE" in kind for _, kind in rows.columns)
        for rows in upstream(streams)
    )


def _notes(old: Pipeline, new: Pipeline) -> list[str]:
    """Say what changes for those who call a pipeline or read its target."""

    def role(pipeline: Pipeline) -> str:
        if pipeline.publish:
            return f"{'privately ' * pipeline.private}published as {pipeline.publish}"
        return f"materialized to {pipeline.to}" if pipeline.to else "a draft"

    notes = [f"it was {role(old)}, and is now {role(new)}"] if role(old) != role(new) and old.mode != "draft" else []
    names = {param.name.lower() for param in new.params}
    return notes + [f"the param {param.name} is gone" for param in old.params if param.name.lower() not in names]
