"""Answers calls to endpoints. What it remembers of one counts only while none of the files behind it has changed.

An answer comes from the first of these that has it: the same call's earlier answer; a `Lookup` of the rows for all
values of the params; an earlier plan with new values; a new plan.
"""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from flowlets.build.planning import planning
from flowlets.build.pull import pulled_among
from flowlets.build.running import checked_result
from flowlets.connectors.base import PulledConnector
from flowlets.disk import FileCache
from flowlets.engines.duckdb.engine import EngineError
from flowlets.engines.instances import engine_of
from flowlets.model.display import duration
from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Node
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.server.endpoints.answers import Answer, AnswerCache, answer_to
from flowlets.server.endpoints.calls import EndpointCall, arguments_of, callers_mistake, published
from flowlets.server.endpoints.lookup import MOST_ROWS, Lookup
from flowlets.server.endpoints.reuse import CachedPlan, ParamUses, RequestShape, Resident, planned, sites_of
from flowlets.server.endpoints.unfiltering import NotSeparable, Unfiltered
from flowlets.server.endpoints.watch import Look, Watch, watch_for

IN_DEMAND = 8  # calls of one shape

_MOST_SHAPES = 200  # for each endpoint
_LOOKUP_BYTES = 128 * 2**20  # for each endpoint
_LOOKUP_SECONDS = 30
_SECONDS_PER_ROW = 2e-7  # about what computing an endpoint for all values costs, by the rows of its sources


@dataclass
class Demand:
    """What the engine has spent on calls of one shape and format."""

    calls: int = 0
    seconds: float = 0
    making: Future[None] | None = None


@dataclass(frozen=True)
class EndpointState:
    """An endpoint, as of one look at its files."""

    project: Project
    pipeline: Loaded[Pipeline]
    sites: ParamUses
    watch: Watch
    seen: Look | None  # None if the watch was made after the files were read
    source_rows: int
    copies: list[PulledConnector]  # the pulled sources behind it, also behind its targets
    resident: Resident
    plans: dict[Hashable, CachedPlan] = field(default_factory=dict)
    demands: dict[Hashable, Demand] = field(default_factory=dict)
    lookups: dict[Hashable, Lookup] = field(default_factory=dict)
    identity: object = field(default_factory=object)


class Endpoints:
    def __init__(self, project: Project) -> None:
        self._project = FileCache([project.root / SETTINGS_FILE], lambda: Project(project.root, project.env or ""))
        self._known: dict[str, EndpointState] = {}
        self._looking: dict[str, asyncio.Task[EndpointState | None]] = {}
        self._cache = AnswerCache()
        self._background, self._background_job = ThreadPoolExecutor(1, "lookup"), Job()
        self._lock = threading.Lock()

    @property
    def project(self) -> Project:
        """The project, with its settings as they are now."""
        return self._project.get()

    def current(self, endpoint: str) -> EndpointState | None:
        """Return what is known of the endpoint, if all of it still holds. It never waits."""
        known = self._known.get(endpoint.lower())
        return known if known and known.watch.look(known.project) == known.seen else None

    async def current_soon(self, endpoint: str) -> EndpointState | None:
        """Like `current`, with one look at the files for all the requests that came in before it."""

        async def look() -> EndpointState | None:
            del self._looking[endpoint]  # whoever comes from now on needs a later look
            return self.current(endpoint)

        if endpoint not in self._looking:
            self._looking[endpoint] = asyncio.create_task(look())
        return await self._looking[endpoint]

    def from_memory(self, call: EndpointCall, known: EndpointState) -> Answer | None:
        """Answer without the engine, if that can be done."""
        if (answer := self._cache.get((known.identity, call))) or not known.lookups:
            return answer
        shape = _shape(known, call)
        lookup = known.lookups.get((shape.form, call.format)) if shape else None
        if shape and lookup and (answer := lookup.find(shape.values)):
            self._cache.put((known.identity, call), answer)
        return answer

    def answer(self, call: EndpointCall, known: EndpointState | None, job: Job) -> Answer:
        """Ask the engine. `known` is what `current` gave after the call came in."""
        if not known or not (shape := _shape(known, call)):
            return self._by_new_plan(call, job)
        if len(known.demands) >= _MOST_SHAPES:
            known.demands.clear()
        demand, started = known.demands.setdefault((shape.form, call.format), Demand()), time.monotonic()
        answer = None
        with suppress(EngineError):  # planning afresh mends it, or says where the error is
            answer = self._by_earlier_plan(call, known, shape, demand, job)
        answer = answer or self._by_new_plan(call, job)
        with self._lock:
            demand.calls, demand.seconds = demand.calls + 1, demand.seconds + time.monotonic() - started
            # It waits until the calls have cost as much as it will, so changing data at most doubles the work.
            has_paid = demand.calls >= IN_DEMAND and demand.seconds >= known.source_rows * _SECONDS_PER_ROW
            if has_paid and not demand.making and not self._background_job.cancelled:
                demand.making = self._background.submit(self._make_lookup, call, known, shape, answer)
        return answer

    def ages(self, endpoint: str) -> list[str]:
        """Say how old each pulled copy behind an endpoint is. It is asked at each reply, since no answer keeps it."""
        known = self._known.get(endpoint.lower())
        times = [(copy.source.name, copy.pulled_at()) for copy in known.copies] if known else []
        return [f"{name} was pulled {duration(max(time.time() - at, 0))} ago" for name, at in times if at]

    def close(self) -> None:
        with self._lock:
            self._background_job.cancel()
        self._background.shutdown(cancel_futures=True)

    def _by_earlier_plan(
        self, call: EndpointCall, known: EndpointState, shape: RequestShape, demand: Demand, job: Job
    ) -> Answer | None:
        if not (plan := known.plans.get(shape.form)):
            return None
        if demand.making and demand.making.done():  # no lookup answers these calls
            plan.hold_constant_rows(job, known.resident)
        if not (query := plan.query_for(shape)):
            return None
        for message in plan.messages:
            job.emit(message)
        with engine_of(known.project).cursor(job) as cursor:
            answer = answer_to(known.project, job, cursor, query, call.format)
        self._keep(call, known, plan, answer)
        return answer

    def _by_new_plan(self, call: EndpointCall, job: Job) -> Answer:
        # The look comes first, so that a change during the run shows in the next one.
        before = self._known.get(call.endpoint.lower())
        seen = before.watch.settled_look(before.project) if before else None
        project = self.project
        loaded = published(project, call.endpoint)
        arguments_of(loaded.value, call)
        try:
            with planning(project, job) as session:
                plan = session.pipeline(loaded, dict(call.params))
                result = checked_result(session, plan)
                query, messages = session.run.query(result), tuple(job.messages)
                with session.run.explaining(result):
                    answer = answer_to(project, job, session.run.cursor, query, call.format)
        except FlowletsError as error:
            raise callers_mistake(project, job, loaded, call, error) or error from None
        sites = sites_of(loaded.value, [other.pipeline for other in session.published.values()])
        source_rows = sum(rows.scan.rows or 0 for rows in session.sources.values() if rows.scan)
        copies = pulled_among(project, session.graph, session.graph.upstream(Node("pipeline", loaded.name)))
        watch, resident = watch_for(session, loaded.name), Resident(engine_of(project))
        now = EndpointState(project, loaded, sites, watch, seen, source_rows, copies, resident)
        known = self._known[call.endpoint.lower()] = _merged(before, now)
        shape = _shape(known, call)
        if shape and (reusable := planned(plan, session.peeked, sites, shape, messages)):
            if len(known.plans) >= _MOST_SHAPES:
                known.plans.clear()
            known.plans[shape.form] = reusable
            self._keep(call, known, reusable, answer)
        return answer

    def _keep(self, call: EndpointCall, known: EndpointState, plan: CachedPlan, answer: Answer) -> None:
        if plan.repeatable:
            self._cache.put((known.identity, call), answer)

    def _make_lookup(self, call: EndpointCall, known: EndpointState, shape: RequestShape, expected: Answer) -> None:
        """Compute the endpoint for all values, and use that only if it gives this call's answer byte for byte."""
        if call.format == "parquet" or shape.form not in known.plans or self.current(call.endpoint) is not known:
            return
        job, room = Job(), _LOOKUP_BYTES - sum(lookup.size for lookup in known.lookups.values())
        timer = threading.Timer(_LOOKUP_SECONDS, job.cancel)
        timer.start()
        try:
            with self._background_job.running(job.cancel, lambda: -1), planning(known.project, job) as session:
                pipeline = known.pipeline.value
                unfiltered = Unfiltered(pipeline, arguments_of(pipeline, call), shape, MOST_ROWS)
                plan = session.pipeline(known.pipeline._replace(value=unfiltered.pipeline), dict(call.params))
                lookup = Lookup(session, unfiltered, checked_result(session, plan), call.format, room)
        except (NotSeparable, FlowletsError, Cancelled):  # rows that no call asks for may not even compute
            return
        finally:
            timer.cancel()
        found = lookup.find(shape.values)
        if lookup.columns == known.plans[shape.form].query.columns and (not found or found.body == expected.body):
            known.lookups[shape.form, call.format] = lookup


def _shape(known: EndpointState, call: EndpointCall) -> RequestShape | None:
    """Split a call into its shape and its values. None if that fails, which a new plan will explain."""
    arguments = arguments_of(known.pipeline.value, call)
    try:
        return known.sites.shape(arguments)
    except FlowletsError:
        return None


def _merged(before: EndpointState | None, now: EndpointState) -> EndpointState:
    if before is None:
        return now
    if not before.watch.covers(now.watch):  # with other params, a template can read other sources
        watch = now.watch.joined(before.watch) if before.pipeline.value == now.pipeline.value else now.watch
        return replace(now, watch=watch, seen=None)
    unchanged = before.seen == now.seen and before.sites == now.sites
    return before if unchanged else replace(now, watch=before.watch)
