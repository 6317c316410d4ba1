"""Gives a verdict on each user of a flowlet or fragment, and moves the chosen ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from flowlets.authoring.insert import insertable
from flowlets.authoring.upgrade.moves import Held, Move, Verdict, find_moves
from flowlets.build.impact.downstream import (
    binding_error,
    first_break,
    own_params,
    pipelines_below,
    run_error,
    target_error,
)
from flowlets.build.impact.effects import NOTHING, Effect, effects_of, outputs_of_plan
from flowlets.build.planning import planning
from flowlets.model.errors import FlowletsError, Location, MissingArgument, NeedsData, suggest
from flowlets.model.job import Job
from flowlets.model.params import bind_arguments
from flowlets.model.pipeline import Pipeline
from flowlets.project.catalog import Loaded
from flowlets.project.pipelines import save_texts
from flowlets.project.project import Project


class UpgradeResult(NamedTuple):
    user: Move | Held
    verdict: Verdict
    effects: Sequence[Effect] | None = None  # None if the rows could not be compared
    error: FlowletsError | None = None  # why it breaks, or is unknown
    broken: str | None = None  # the pipeline downstream that has the error
    mended: FlowletsError | None = None  # the error that it has now, and would not have
    readers: Sequence[str] = ()

    @property
    def movable(self) -> bool:
        return self.verdict in ("same", "changes")

    @property
    def added(self) -> int | None:
        return None if self.effects is None else sum(effect.added for effect in self.effects)

    @property
    def removed(self) -> int | None:
        return None if self.effects is None else sum(effect.removed for effect in self.effects)


class Review:
    """The review of one version.

    Making one reads no row. `args` go to the version, and `params` to each pipeline that has them.
    """

    def __init__(
        self,
        project: Project,
        reference: str,
        *,
        pipelines: Sequence[str] = (),
        args: Mapping[str, object] | None = None,
        args_by_pipeline: Mapping[str, Mapping[str, object]] | None = None,
        params: Mapping[str, object] | None = None,
    ) -> None:
        self.project, self.params = project, params or {}
        self.version = insertable(project, reference)
        for_all, own = args or {}, args_by_pipeline or {}
        bind_arguments(self.version.definition.params, for_all)
        self.users = find_moves(project, self.version, lambda name: {**for_all, **own.get(name, {})}, pipelines)
        self._graph = project.graph()
        self._reaches: dict[str, dict[str, Loaded[Pipeline]]] = {}
        self._check_params()

    def outcomes(self, job: Job, most_rows: int = 0) -> Iterator[UpgradeResult]:
        """Yields a result for each user, in order. With `most_rows`, each has the first rows that differ."""
        accepted: list[Move] = []
        for user in self.users:
            job.raise_if_cancelled()
            if isinstance(user, Held):
                yield UpgradeResult(user, user.verdict, error=user.reason)
                continue
            job.stage = f"running {user.pipeline} both ways"
            outcome = self._with_readers(job, user, self._compared(job, user, most_rows))
            if outcome.movable and (clash := self._clash(job, user, accepted)):
                outcome = outcome._replace(verdict="breaks", broken=clash[0], error=clash[1])
            if outcome.error and outcome.error.place.file == user.after.place.file:
                outcome.error.place = outcome.error.place._replace(text="")  # those lines were never written
            accepted += [user] if outcome.movable else []
            yield outcome

    def apply(self, job: Job, chosen: Sequence[Move]) -> None:
        """Moves them all, or none. A file that changed since the review is refused."""
        for count, move in enumerate(chosen):
            if clash := self._clash(job, move, chosen[:count]):
                raise FlowletsError(f"{clash[0]} would break: {clash[1].cause}", clash[1].fix)
        texts = {move.pipeline: (move.before.place.text, move.after.place.text) for move in chosen}
        save_texts(self.project, texts, f"move to {self.version.title}")

    def take_back(self, applied: Sequence[Move]) -> None:
        """Puts back the very files that `apply` replaced, unless one has changed again."""
        texts = {move.pipeline: (move.after.place.text, move.before.place.text) for move in applied}
        save_texts(self.project, texts, f"roll back the move to {self.version.title}")

    def _compared(self, job: Job, move: Move, most_rows: int) -> UpgradeResult:
        """Runs both versions at once. Only if that fails is each tried alone, to see whose error it is."""
        try:
            effects = self._effects(job, move.before, move.after, most_rows)
            return UpgradeResult(move, "changes" if any(effect.changes for effect in effects) else "same", effects)
        except FlowletsError as both_ways:
            failure = both_ways
        if error := run_error(self.project, job, move.after, self.params):
            if not isinstance(error, NeedsData | MissingArgument):
                return UpgradeResult(move, "breaks", error=error)
            unbound = binding_error(self.project, job, [move.after], move.pipeline)
            return UpgradeResult(move, "breaks" if unbound else "unknown", error=unbound or error)
        mended = run_error(self.project, job, move.before, self.params)
        if not mended or isinstance(mended, NeedsData | MissingArgument):
            return UpgradeResult(move, "unknown", error=mended or failure)
        try:
            return UpgradeResult(move, "changes", self._effects(job, None, move.after, most_rows), mended=mended)
        except FlowletsError as alone:
            return UpgradeResult(move, "unknown", error=alone)

    def _effects(
        self, job: Job, before: Loaded[Pipeline] | None, after: Loaded[Pipeline], most_rows: int
    ) -> list[Effect]:
        with planning(self.project, job) as session:
            new = outputs_of_plan(session, session.pipeline(after, own_params(after, self.params)))
            old = (
                outputs_of_plan(session, session.pipeline(before, own_params(before, self.params)))
                if before
                else NOTHING
            )
            return effects_of(session, old, new, most_rows)

    def _with_readers(self, job: Job, move: Move, outcome: UpgradeResult) -> UpgradeResult:
        readers = pipelines_below(self.project, self._graph, move.pipeline)
        outcome = outcome._replace(readers=[reader.name for reader in readers])
        if outcome.verdict == "breaks":
            return outcome
        untouched = outcome.effects == [] and not move.before.value.params  # a reader may hand it other values
        if not untouched and (found := first_break(self.project, job, [move.after], readers, self.params)):
            return outcome._replace(verdict="breaks", broken=found[0], error=found[1])
        if any(pipeline.value.to for pipeline in (move.before, *readers)) and (
            error := target_error(self.project, job, [move.after])
        ):
            return outcome._replace(verdict="breaks", error=error)
        return outcome

    def _clash(self, job: Job, move: Move, others: Sequence[Move]) -> tuple[str, FlowletsError] | None:
        """Finds a pipeline that two moves break together, though each is harmless alone."""
        reach = self._reach(move)
        near = [other for other in others if not reach.keys().isdisjoint(self._reach(other))]
        theirs = {name: pipeline for other in near for name, pipeline in self._reach(other).items()}
        shared = [pipeline for name, pipeline in reach.items() if name in theirs]
        moved = [related.after for related in (*near, move)]
        if not shared or not (found := first_break(self.project, job, moved, shared, self.params)):
            return None
        cause = f"together with the move of {', '.join(other.pipeline for other in near)}: {found[1].cause}"
        return found[0], FlowletsError(cause, found[1].fix, Location(found[1].place.file, labels=found[1].place.labels))

    def _reach(self, move: Move) -> dict[str, Loaded[Pipeline]]:
        if move.pipeline not in self._reaches:
            reached = (move.before, *pipelines_below(self.project, self._graph, move.pipeline))
            self._reaches[move.pipeline] = {pipeline.name: pipeline for pipeline in reached}
        return self._reaches[move.pipeline]

    def _check_params(self) -> None:
        moves = [user for user in self.users if isinstance(user, Move)] if self.params else []
        reached = [pipeline for move in moves for pipeline in self._reach(move).values()]
        declared = [param for pipeline in reached for param in pipeline.value.params]
        for name, value in self.params.items() if moves else ():
            namesakes = [param for param in declared if param.name.lower() == name.lower()]
            if not namesakes:
                fix = suggest(name, (param.name for param in declared)) or "an argument of the version goes in --arg"
                raise FlowletsError(f"unknown param {name!r}: none of these pipelines has it", fix)
            if len({param.type for param in namesakes}) == 1 and not any(param.choices for param in namesakes[1:]):
                bind_arguments(namesakes[:1], {name: value})
