"""Binds a pipeline's columns without running it: for `check`, and before anything is saved."""

from __future__ import annotations

from collections.abc import Iterator

from flowlets.build.planning import Targets, cycle_error, planning
from flowlets.build.session import Session
from flowlets.build.stored import lossy_columns
from flowlets.build.synthetic_input import synthetic_arguments
from flowlets.connectors.registry import sinks
from flowlets.ir.relation import Relation
from flowlets.model.errors import FlowletsError, Location, NeedsData, WrongType
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Freshness
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE
from flowlets.plan.planner import Plan, Published
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Graph, Node
from flowlets.project.project import Project


def bound(session: Session, pipeline: Loaded[Pipeline]) -> Plan:
    """Plan a pipeline, with values made up for the params that have no default."""
    return session.pipeline(pipeline, synthetic_arguments(pipeline.value.params))


def errors_of(session: Session, pipeline: Loaded[Pipeline]) -> Iterator[FlowletsError]:
    """Yield a pipeline's errors. Those that are NeedsData only say what could not be bound."""
    if not pipeline.value.steps:
        yield FlowletsError("the pipeline has no steps", "add a [[steps]] table", pipeline.place)
    guessed = synthetic_arguments(pipeline.value.params)
    is_shared = session.planner.keeps_plans and pipeline.value.publish
    plan = (
        session.planner.published(Published(*pipeline), guessed) if is_shared else session.pipeline(pipeline, guessed)
    )
    errors = lasting = list(plan.errors())
    if errors and guessed:
        lasting = list(session.pipeline(pipeline, synthetic_arguments(pipeline.value.params, other=True)).errors())
    for error in errors:
        if str(error) in map(str, lasting):
            yield error
        else:  # it comes and goes with a value that was made up
            yield NeedsData(f"it depends on the value of {', '.join(guessed)}", "give the param a default", error.place)


def all_errors(session: Session, pipeline: Loaded[Pipeline]) -> list[FlowletsError]:
    """List a pipeline's errors, with the writes that a run would refuse and what its engine cannot do."""
    errors = list(errors_of(session, pipeline))
    try:
        if not errors and pipeline.value.engine == "spark":
            from flowlets.build.spark import spark_errors

            errors += spark_errors(session, bound(session, pipeline))
        elif not errors and any(step.write or step.fragment for step in pipeline.value.steps):
            sinks(session.project, bound(session, pipeline).outputs())
    except FlowletsError as error:
        errors.append(error)
    return errors


def freshness_column(rows: Relation, fresh: Freshness) -> Column:
    """Find the column that tells how new a source's rows are."""
    column = rows.column(fresh.column)
    if not column.type.startswith(("DATE", "TIMESTAMP", NULL_TYPE)):
        cause = f"freshness needs dates or timestamps, and {column.name!r} is {column.type}"
        raise WrongType(cause, "name another column, or declare its type under [columns]")
    return column


def check_targets(project: Project, job: Job) -> Iterator[FlowletsError]:
    """Yield the errors of materialized pipelines, and of [columns] that would lose stored values. It writes nothing."""
    targets = Targets(project, job)
    for pipeline in targets.graph.materialized():
        try:
            targets.bind(pipeline)
        except NeedsData:
            continue  # binding the pipeline says what it had to skip
        except FlowletsError as error:
            yield error
    yield from target_cycles(targets.graph)
    yield from lossy_columns(project, job, list(targets.graph.sources))


def target_cycles(graph: Graph) -> Iterator[FlowletsError]:
    if cycle := [node.name for node in graph.cycle()[1:] if node.kind == "source"]:
        writer = graph.inputs(Node("source", cycle[0]))[0]
        yield cycle_error([*cycle, cycle[0]], Location(graph.file(writer)))


def require_no_new_error(project: Project, job: Job, before: Loaded[Pipeline], after: Loaded[Pipeline]) -> None:
    """Refuse a change that breaks anything, though it may leave old errors as they were."""
    with planning(project, job, binding_only=True) as session:
        errors = all_errors(session, after)
        old = {(error.cause, error.place.labels) for error in all_errors(session, before)} if errors else set()
    for error in errors:
        if isinstance(error, NeedsData):
            job.notice(f"columns were not checked: {error.cause}")
        elif (error.cause, error.place.labels) not in old:
            if error.place.file == after.place.file:
                error.place = error.place._replace(text="")  # those lines were never written
            raise error
