"""Reads a call to an endpoint, and tells the caller's mistakes from the project's errors."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from flowlets.build.binding import bound
from flowlets.build.planning import Targets
from flowlets.build.session import Session
from flowlets.engines.duckdb.engine import EngineError
from flowlets.engines.instances import engine_of
from flowlets.ir.relation import Relation
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, MissingArgument, NeedsData, NotFound, suggest
from flowlets.model.job import Job
from flowlets.model.params import Arguments, Param, bind_arguments
from flowlets.model.pipeline import Pipeline
from flowlets.model.secrets import secret_name
from flowlets.plan.sql.templates import BadValue
from flowlets.project.addresses import endpoint_names
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project


class EndpointNotFound(NotFound):
    """What the caller asked for is not there, and any caller may be told so."""


class BadCall(FlowletsError):
    """An error in what the caller sent, so any caller may be told this too."""


class EndpointCall(NamedTuple):
    endpoint: str
    format: str
    params: tuple[tuple[str, str], ...]


def published(project: Project, endpoint: str) -> Loaded[Pipeline]:
    names = endpoint_names(project)
    name = project.graph().pipeline_named(endpoint)
    if name and not project.index.of_kind("pipeline")[name].get("private"):
        loaded = project.catalog.pipeline(name)  # a broken file is an error, not a missing endpoint
        if loaded.value.publish and not loaded.value.private:
            return loaded
    raise EndpointNotFound(f"there is no endpoint {endpoint!r}", suggest(endpoint, names.values()))


def callers_params(pipeline: Pipeline) -> list[Param]:
    """List the params that a caller may give: not those that hold a secret."""
    return [param for param in pipeline.params if not secret_name(param.default)]


def arguments_of(pipeline: Pipeline, call: EndpointCall) -> Arguments:
    given = dict(call.params)
    if len({name.lower() for name in given}) < len(call.params):
        twice = Counter(name.lower() for name, _ in call.params).most_common(1)[0][0]
        raise BadCall(f"the param {twice!r} is given twice")
    own = callers_params(pipeline)
    try:
        arguments = bind_arguments(own, given)
    except FlowletsError as error:
        raise BadCall(error.cause, error.fix) from None
    return arguments if len(own) == len(pipeline.params) else bind_arguments(pipeline.params, given)


def callers_mistake(
    project: Project, job: Job, pipeline: Loaded[Pipeline], call: EndpointCall, error: FlowletsError
) -> BadCall | None:
    """Explain an error that the caller's values caused, in words that quote no row. None for any other error."""
    own = {param.name.lower() for param in callers_params(pipeline.value)}
    if isinstance(error, MissingArgument) and (error.param or "").lower() in own:
        return BadCall(error.cause, error.fix)
    if not call.params or error.failed_target:
        return None
    if isinstance(error, BadValue):
        return BadCall(error.cause, error.fix)
    if isinstance(error, EngineError) and error.kind in ("Conversion", "Invalid Input"):
        for name, text in call.params:
            if f"'{text}'" in error.cause or f'"{text}"' in error.cause or (text and error.cause.endswith(f": {text}")):
                return BadCall(
                    f"the query cannot use {shown(text)} as the param {name!r}", "check its type and spelling"
                )
    if refusal := _refusal_without_rows(project, job, pipeline, call):
        given = ", ".join(f"{name}={shown(text)}" for name, text in call.params)
        return BadCall(f"with {given}: {refusal.cause}")
    return None


class _BlindSession(Session):
    """Plans without looking at any row, so its errors quote none."""

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        raise NeedsData("a pivot's columns depend on rows")


def _refusal_without_rows(
    project: Project, job: Job, pipeline: Loaded[Pipeline], call: EndpointCall
) -> FlowletsError | None:
    """Find the error of a plan that fails with the caller's values, and with no others."""
    with engine_of(project).cursor(job) as cursor:
        session = _BlindSession(project, job, cursor, Targets(project, job), binding_only=True)
        if any(not isinstance(error, NeedsData) for error in bound(session, pipeline).errors()):
            return None
        for error in session.pipeline(pipeline, dict(call.params)).errors():
            is_in_a_step = (error.place.file or "").startswith(("pipelines/", "fragments/"))
            if is_in_a_step and not isinstance(error, NeedsData | NotFound):
                return error
    return None
