"""Previews a point of a draft: a sample, the exact rows, the counts of its step, then those of every stream."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.ir.relation import upstream
from flowlets.model.errors import Cancelled
from flowlets.model.job import Job
from flowlets.preview.cache import Cache
from flowlets.preview.errors import catching
from flowlets.preview.outcome import Preview
from flowlets.preview.phases import Phases
from flowlets.preview.reader import PreviewReader
from flowlets.preview.rows import PreviewRows
from flowlets.preview.session import READING, PreviewSession
from flowlets.preview.single_flight import SingleFlight
from flowlets.preview.stats import PreviewStats
from flowlets.preview.subject import DraftPlan, PreviewPoint
from flowlets.project.project import Project

_WORTH_KEEPING = 0.4  # seconds that an edit took; after a slower one, the input of the edited op is kept


class Previewer:
    """Previews the drafts of one open project. It writes no output file and ingests nothing.

    `generation` must change when a definition that a draft reads does; the sources' rows are looked at every time.
    """

    def __init__(self, project: Project, cache: Cache | None = None) -> None:
        self.project, self.cache = project, cache or Cache()
        self._single_flight = SingleFlight()
        self._last: tuple[PreviewStats, int] | None = None
        self._last_spot: PreviewPoint | None = None

    def preview(
        self,
        job: Job,
        draft: Draft,
        selection: Selection,
        report: Callable[[Preview], object] = lambda _: None,
        generation: int = 0,
    ) -> Preview:
        """Preview a point, errors included. `report` gets each state on the way, in the calling thread."""
        try:
            return self._preview(job, draft, selection, report, generation)
        except Cancelled:
            job.raise_if_cancelled()
        # An earlier preview was cancelled while it built the plan that this one took over.
        self._last = None
        return self._preview(job, draft, selection, report, generation)

    def _preview(
        self, job: Job, draft: Draft, selection: Selection, report: Callable[[Preview], object], generation: int
    ) -> Preview:
        started = time.monotonic()
        with engine_of(self.project).cursor(job) as cursor:
            reader = self._reader(cursor, job)
            stats = self._reusable(draft, generation, job) or self._begin(draft, generation, reader, cursor)
            phases = Phases(stats, reader, report, Preview(draft, selection), started)
            spot = phases.plan(hastily=True)
            if stats.subject.session.has_heads:
                phases.show_heads()
                stats = self._begin(draft, generation, reader, cursor)
                phases = Phases(stats, reader, report, Preview(draft, selection, rows=phases.state.rows), started)
                spot = phases.plan(hastily=False)
            wanted = {READING, *(relation.key for relation in upstream([spot.rows] if spot else []))}
            self._single_flight.stop_all_but(lambda key: key.split()[0] in wanted)
            phases.show()
            phases.count()
            previous, self._last_spot = self._last_spot, spot or self._last_spot
            if spot and previous and phases.state.seconds > _WORTH_KEEPING:
                _keep_for_the_next_edit(reader, previous, spot)
        return phases.state

    @contextmanager
    def reading(self, job: Job, rows: PreviewRows) -> Iterator[PreviewReader]:
        """Lend a reader, to ask more about rows that a preview gave."""
        with engine_of(self.project).cursor(job) as cursor:
            yield self._reader(cursor, job, rows.clock)

    @contextmanager
    def looking(
        self, job: Job, draft: Draft, shown: PreviewRows | None = None
    ) -> Iterator[tuple[DraftPlan, PreviewReader]]:
        """Lend a plan, to ask about any points of a draft, beside the preview and with its cache.

        With `shown`, those rows stay what they are on the screen, even if they read the clock.
        """
        with engine_of(self.project).cursor(job) as cursor:
            reader = self._reader(cursor, job, shown.clock if shown else "")
            yield DraftPlan(draft, PreviewSession(self.project, self._single_flight, reader, cursor)), reader

    def _reader(self, cursor: Cursor, job: Job, clock: str = "") -> PreviewReader:
        return PreviewReader(
            engine_of(self.project), self.cache, self._single_flight, cursor, job, clock or os.urandom(8).hex()
        )

    def _reusable(self, draft: Draft, generation: int, job: Job) -> PreviewStats | None:
        """Find the plan to use again, so that moving about in one draft plans nothing twice."""
        if self._last is None:
            return None
        stats, known = self._last
        session = stats.subject.session
        if stats.subject.draft is draft and known == generation and not session.peeking and session.is_current(job):
            return stats
        return None

    def _begin(self, draft: Draft, generation: int, reader: PreviewReader, cursor: Cursor) -> PreviewStats:
        reader.job.raise_if_cancelled()
        if self._last:
            self._last[0].subject.session.superseded = True
        stats = PreviewStats(DraftPlan(draft, PreviewSession(self.project, self._single_flight, reader, cursor)))
        self._last = stats, generation
        return stats


def _keep_for_the_next_edit(reader: PreviewReader, previous: PreviewPoint, spot: PreviewPoint) -> None:
    """Keep the last relation that an edit left as it was, since the next edit will read it again."""
    unchanged = {relation.key for relation in upstream([previous.rows])}
    shared = spot.rows
    while shared.inputs and shared.key not in unchanged:
        shared = shared.inputs[0]
    if shared.inputs and shared.key != spot.rows.key and not shared.reads_clock:
        with catching():
            reader.keep(shared)
