"""Gives a verdict on each user of a flowlet or fragment, and moves the chosen ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from flowlets.authoring.insert import insertable
from flowlets.authoring.upgrade.moves import Held, Move, Verdict, find_moves
from flowlets.build.impact.comparison import Impact, compare
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.model.job import Job
from flowlets.model.params import bind_arguments
from flowlets.project.graph import Node
from flowlets.project.pipelines import save_texts
from flowlets.project.project import Project


class UpgradeResult(NamedTuple):
    """What an upgrade does to one pipeline that uses the flowlet or fragment, and to those downstream."""

    user: Move | Held
    impact: Impact
    downstream: Sequence[Impact] = ()
    broken: Impact | None = None  # on a pipeline downstream that would not run

    @property
    def verdict(self) -> Verdict:
        if isinstance(self.user, Held):
            return self.user.verdict
        if self.broken or self.impact.verdict == "breaks":
            return "breaks"
        if self.impact.effects is None:  # what could not be run is not moved, even if its columns are known
            return "unknown"
        return "same" if self.impact.verdict == "same" else "changes"

    @property
    def error(self) -> FlowletsError | None:
        return (self.broken or self.impact).error

    @property
    def movable(self) -> bool:
        return self.verdict in ("same", "changes")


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
        self._check_params()

    def outcomes(self, job: Job, most_rows: int = 0) -> Iterator[UpgradeResult]:
        """Yields a result for each user, in order. With `most_rows`, each has the first rows that differ."""
        accepted: list[Move] = []
        for user in self.users:
            job.raise_if_cancelled()
            if isinstance(user, Held):
                yield UpgradeResult(
                    user, Impact(user.pipeline, "breaks" if user.verdict == "breaks" else "unknown", error=user.reason)
                )
                continue
            job.stage = f"running {user.pipeline} both ways"
            outcome = self._compared(job, user, most_rows)
            if outcome.movable:
                outcome = outcome._replace(broken=self._clash(job, user, accepted))
            if outcome.error and outcome.error.place.file == user.after.place.file:
                outcome.error.place = outcome.error.place._replace(text="")  # those lines were never written
            accepted += [user] if outcome.movable else []
            yield outcome

    def apply(self, job: Job, chosen: Sequence[Move]) -> None:
        """Moves them all, or none. A file that changed since the review is refused."""
        for count, move in enumerate(chosen):
            if (clash := self._clash(job, move, chosen[:count])) and clash.error:
                raise FlowletsError(f"{clash.name} would break: {clash.error.cause}", clash.error.fix)
        texts = {move.pipeline: (move.before.place.text, move.after.place.text) for move in chosen}
        save_texts(self.project, texts, f"move to {self.version.title}")

    def take_back(self, applied: Sequence[Move]) -> None:
        """Puts back the very files that `apply` replaced, unless one has changed again."""
        texts = {move.pipeline: (move.after.place.text, move.before.place.text) for move in applied}
        save_texts(self.project, texts, f"roll back the move to {self.version.title}")

    def _compared(self, job: Job, move: Move, most_rows: int) -> UpgradeResult:
        impacts = list(compare(self.project, self._after([move]), job, params=self.params, most_rows=most_rows))
        own = next(impact for impact in impacts if impact.name == move.pipeline)
        downstream = [impact for impact in impacts if impact is not own]
        broken = (impact for impact in downstream if impact.verdict == "breaks" and own.verdict != "breaks")
        return UpgradeResult(move, own, downstream, next(broken, None))

    def _after(self, moves: Sequence[Move]) -> Project:
        return self.project.with_files({str(move.after.place.file): move.after.place.text for move in moves})

    def _clash(self, job: Job, move: Move, others: Sequence[Move]) -> Impact | None:
        """Find a pipeline that two harmless moves break together, since both of them reach it."""
        reach = self._reach(move)
        near = [other for other in others if not reach.isdisjoint(self._reach(other))]
        shared = reach & set().union(*map(self._reach, near))
        impacts = (
            compare(self.project, self._after([*near, move]), job, params=self.params, only=shared) if near else ()
        )
        for impact in list(impacts):
            if impact.verdict == "breaks" and (error := impact.error):
                cause = f"together with the move of {', '.join(other.pipeline for other in near)}: {error.cause}"
                place = Location(error.place.file, labels=error.place.labels)
                return impact._replace(error=FlowletsError(cause, error.fix, place))
        return None

    def _reach(self, move: Move) -> set[str]:
        return {move.pipeline, *self._graph.pipelines_downstream(Node("pipeline", move.pipeline))}

    def _check_params(self) -> None:
        moves = [user for user in self.users if isinstance(user, Move)] if self.params else []
        reached = [name for move in moves for name in self._reach(move) if "error" not in self._graph.pipelines[name]]
        declared = [param for name in reached for param in self.project.catalog.pipeline(name).value.params]
        for name, value in self.params.items() if moves else ():
            namesakes = [param for param in declared if param.name.lower() == name.lower()]
            if not namesakes:
                fix = (
                    suggest(name, (param.name for param in declared))
                    or "to give the flowlet or fragment an argument, use --arg"
                )
                raise FlowletsError(f"unknown param {name!r}: none of these pipelines has it", fix)
            if len({param.type for param in namesakes}) == 1 and not any(param.choices for param in namesakes[1:]):
                bind_arguments(namesakes[:1], {name: value})
