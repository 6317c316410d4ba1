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
from flowlets.preview.reader import Reader
from flowlets.preview.rows import Rows
from flowlets.preview.session import READING, PreviewSession
from flowlets.preview.single_flight import Handover
from flowlets.preview.stats import Census
from flowlets.preview.subject import Spot, Subject
from flowlets.project.project import Project

_WORTH_KEEPING = 0.4  # seconds that an edit took; after a slower one, the input of the edited op is kept


class Previewer:
    """One for each open project. It writes no output file and ingests nothing.

    `generation` must change when a definition that a draft reads does; the sources' rows are looked at every time.
    """

    def __init__(self, project: Project, cache: Cache | None = None) -> None:
        self.project, self.cache = project, cache or Cache()
        self._handover = Handover()
        self._last: tuple[Census, int] | None = None
        self._last_spot: Spot | None = None

    def preview(
        self,
        job: Job,
        draft: Draft,
        selection: Selection,
        report: Callable[[Preview], object] = lambda _: None,
        generation: int = 0,
    ) -> Preview:
        """`report` gets each state on the way, in the calling thread. A fault is part of the result."""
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
            census = self._reusable(draft, generation, job) or self._begin(draft, generation, reader, cursor)
            phases = Phases(census, reader, report, Preview(draft, selection), started)
            spot = phases.plan(hastily=True)
            if census.subject.session.has_heads:
                phases.show_heads()
                census = self._begin(draft, generation, reader, cursor)
                phases = Phases(census, reader, report, Preview(draft, selection, rows=phases.state.rows), started)
                spot = phases.plan(hastily=False)
            wanted = {READING, *(each.key for each in upstream([spot.rows] if spot else []))}
            self._handover.stop_all_but(lambda key: key.split()[0] in wanted)
            phases.show()
            phases.count()
            previous, self._last_spot = self._last_spot, spot or self._last_spot
            if spot and previous and phases.state.seconds > _WORTH_KEEPING:
                _keep_for_the_next_edit(reader, previous, spot)
        return phases.state

    @contextmanager
    def reading(self, job: Job, rows: Rows) -> Iterator[Reader]:
        """To ask more about rows that a preview gave."""
        with engine_of(self.project).cursor(job) as cursor:
            yield self._reader(cursor, job, rows.clock)

    @contextmanager
    def looking(self, job: Job, draft: Draft) -> Iterator[tuple[Subject, Reader]]:
        """To ask about any points of a draft, beside the preview and with its cache."""
        with engine_of(self.project).cursor(job) as cursor:
            reader = self._reader(cursor, job)
            yield Subject(draft, PreviewSession(self.project, self._handover, reader, cursor)), reader

    def _reader(self, cursor: Cursor, job: Job, clock: str = "") -> Reader:
        return Reader(engine_of(self.project), self.cache, self._handover, cursor, job, clock or os.urandom(8).hex())

    def _reusable(self, draft: Draft, generation: int, job: Job) -> Census | None:
        """Moving about in one draft plans nothing twice."""
        if self._last is None:
            return None
        census, known = self._last
        session = census.subject.session
        if census.subject.draft is draft and known == generation and not session.peeking and session.is_current(job):
            return census
        return None

    def _begin(self, draft: Draft, generation: int, reader: Reader, cursor: Cursor) -> Census:
        reader.job.raise_if_cancelled()
        if self._last:
            self._last[0].subject.session.superseded = True
        census = Census(Subject(draft, PreviewSession(self.project, self._handover, reader, cursor)))
        self._last = census, generation
        return census


def _keep_for_the_next_edit(reader: Reader, previous: Spot, spot: Spot) -> None:
    """The last relation that an edit left as it was will be read again by the next."""
    unchanged = {each.key for each in upstream([previous.rows])}
    shared = spot.rows
    while shared.inputs and shared.key not in unchanged:
        shared = shared.inputs[0]
    if shared.inputs and shared.key != spot.rows.key and not shared.reads_clock:
        with catching():
            reader.keep(shared)
