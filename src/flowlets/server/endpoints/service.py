"""Answers calls to endpoints. What it remembers of one counts only while none of the files behind it has changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from flowlets.build.planning import planning
from flowlets.disk import FileCache
from flowlets.engines.duckdb.engine import EngineError
from flowlets.engines.instances import engine_of
from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.model.job import Job
from flowlets.model.params import Arguments, bind_arguments
from flowlets.model.pipeline import Pipeline
from flowlets.project.catalog import Loaded
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.server.endpoints.answers import Answer, AnswerCache, answer_to
from flowlets.server.endpoints.resident import Resident
from flowlets.server.endpoints.reuse import CachedPlan, ParamUses, planned, sites_of
from flowlets.server.endpoints.watch import Look, Watch, watch_for

_MOST_PLANS = 200  # for each endpoint


class EndpointNotFound(NotFound):
    """What the caller asked for is not there, and any caller may be told so."""


class BadCall(FlowletsError):
    """An error in what the caller sent, so any caller may be told this too."""


class EndpointCall(NamedTuple):
    endpoint: str
    format: str
    params: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class EndpointState:
    """An endpoint, as of one look at its files."""

    project: Project
    pipeline: Pipeline
    sites: ParamUses
    watch: Watch
    seen: Look | None  # None if the watch was made after the files were read
    resident: Resident
    plans: dict[Hashable, CachedPlan] = field(default_factory=dict)
    identity: object = field(default_factory=object)


class Endpoints:
    def __init__(self, project: Project) -> None:
        self._project = FileCache([project.root / SETTINGS_FILE], lambda: Project(project.root))
        self._known: dict[str, EndpointState] = {}
        self._cache = AnswerCache()

    @property
    def project(self) -> Project:
        """The project, with its settings as they are now."""
        return self._project.get()

    def current(self, endpoint: str) -> EndpointState | None:
        """What is known of the endpoint, if all of it still holds. It never waits."""
        known = self._known.get(endpoint.lower())
        return known if known and known.watch.look(known.project) == known.seen else None

    def cached(self, call: EndpointCall, known: EndpointState) -> bytes | None:
        return self._cache.get((known.identity, call))

    def answer(self, call: EndpointCall, known: EndpointState | None, job: Job) -> Answer:
        """`known` is what `current` gave after the call came in."""
        if known:
            with suppress(EngineError):  # planning afresh mends it, or says where the error is
                if (answer := self._by_earlier_plan(call, known, job)) is not None:
                    return answer
        return self._by_new_plan(call, job)

    def _by_earlier_plan(self, call: EndpointCall, known: EndpointState, job: Job) -> Answer | None:
        arguments = _arguments(known.pipeline, call)
        try:
            shape = known.sites.shape(arguments)
        except FlowletsError:
            return None
        if not (plan := known.plans.get(shape.form)) or not (query := plan.query_for(shape)):
            return None
        plan.warm_up(job, known.resident)
        with (known.resident.cursors if plan.in_memory else engine_of(known.project)).cursor(job) as cursor:
            answer = answer_to(known.project, job, cursor, query, call.format)
        self._keep(call, known, plan, answer)
        return answer

    def _by_new_plan(self, call: EndpointCall, job: Job) -> Answer:
        # The look comes first, so that a change during the run shows in the next one.
        before = self._known.get(call.endpoint.lower())
        seen = before.watch.settled_look(before.project) if before else None
        project = self.project
        loaded = published(project, call.endpoint)
        arguments = _arguments(loaded.value, call)
        with planning(project, job) as session:
            cursor = session.run.cursor
            plan = session.pipeline(loaded, dict(call.params))
            result = plan.result()
            session.run.prepare([result], checked=list(plan.all_streams().values()))
            query = session.run.query(result)
            with session.run.explaining(result):
                answer = answer_to(project, job, cursor, query, call.format)
            sites = sites_of(loaded.value, [other.pipeline for other in session.published.values()])
            known = _merged(
                before,
                EndpointState(project, loaded.value, sites, watch_for(session), seen, Resident(engine_of(project))),
            )
        self._known[call.endpoint.lower()] = known
        shape = sites.shape(arguments)
        if reusable := planned(plan, session.peeked, sites, shape):
            if len(known.plans) >= _MOST_PLANS:
                known.plans.clear()
            known.plans[shape.form] = reusable
            self._keep(call, known, reusable, answer)
        return answer

    def _keep(self, call: EndpointCall, known: EndpointState, plan: CachedPlan, answer: Answer) -> None:
        if plan.repeatable and isinstance(answer, bytes):
            self._cache.put((known.identity, call), answer)


def _merged(before: EndpointState | None, now: EndpointState) -> EndpointState:
    if before is None:
        return now
    if not before.watch.covers(now.watch):  # with other params, a template can read other sources
        watch = now.watch.joined(before.watch) if before.pipeline == now.pipeline else now.watch
        return replace(now, watch=watch, seen=None)
    unchanged = before.seen == now.seen and before.sites == now.sites
    return before if unchanged else replace(now, watch=before.watch)


def published(project: Project, endpoint: str) -> Loaded[Pipeline]:
    if (name := project.graph().pipeline_named(endpoint)) and (loaded := project.catalog.pipeline(name)).value.publish:
        return loaded
    raise EndpointNotFound(f"there is no endpoint {endpoint!r}", suggest(endpoint, endpoint_names(project).values()))


def endpoint_names(project: Project) -> dict[str, str]:
    """By the name of the pipeline."""
    summaries = project.index.of_kind("pipeline").items()
    return {name: summary["publish"] for name, summary in summaries if summary.get("publish")}


def _arguments(pipeline: Pipeline, call: EndpointCall) -> Arguments:
    names = Counter(name.lower() for name, _ in call.params)
    if len(names) < len(call.params):
        raise BadCall(f"the param {names.most_common(1)[0][0]!r} is given twice")
    try:
        return bind_arguments(pipeline.params, dict(call.params))
    except FlowletsError as error:
        raise BadCall(error.cause, error.fix) from None
