"""Binds a pipeline's columns without running it: for `check`, and before anything is saved."""

from __future__ import annotations

from collections.abc import Iterator

from flowlets.build.session import Session, planning
from flowlets.build.synthetic_input import made_up_arguments
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.plan.planner import Plan
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project


def bound(session: Session, pipeline: Loaded[Pipeline]) -> Plan:
    """The plan, with values made up for the params that have no default."""
    return session.pipeline(pipeline, made_up_arguments(pipeline.value.params))


def faults_of(session: Session, pipeline: Loaded[Pipeline]) -> Iterator[FlowletsError]:
    """Those that are NeedsData only say what could not be bound."""
    if not pipeline.value.steps:
        yield FlowletsError("the pipeline has no steps", "add a [[steps]] table", pipeline.place)
    guessed = made_up_arguments(pipeline.value.params)
    faults = lasting = list(session.pipeline(pipeline, guessed).faults())
    if faults and guessed:
        lasting = list(session.pipeline(pipeline, made_up_arguments(pipeline.value.params, other=True)).faults())
    for fault in faults:
        if str(fault) in map(str, lasting):
            yield fault
        else:  # it comes and goes with a value that was made up
            yield NeedsData(f"it depends on the value of {', '.join(guessed)}", "give the param a default", fault.place)


def require_no_new_fault(project: Project, job: Job, before: Loaded[Pipeline], after: Loaded[Pipeline]) -> None:
    """A change must not break anything, though it may leave old faults as they were."""
    with planning(project, job, binding_only=True) as session:
        faults = list(faults_of(session, after))
        old = {(fault.cause, fault.place.labels) for fault in faults_of(session, before)} if faults else set()
    for fault in faults:
        if isinstance(fault, NeedsData):
            job.notice(f"columns were not checked: {fault.cause}")
        elif (fault.cause, fault.place.labels) not in old:
            if fault.place.file == after.place.file:
                fault.place = fault.place._replace(text="")  # those lines were never written
            raise fault
