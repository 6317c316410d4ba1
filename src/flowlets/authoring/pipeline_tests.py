"""Runs the tests in pipelines. A test reads nothing but its own rows and writes nothing, so it needs no data."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from flowlets.authoring.stored_tests import BadTest, TestResult, given_rows, judge, run_stored_tests
from flowlets.build.planning import Targets, planning
from flowlets.build.session import Session
from flowlets.build.target_files import result_columns
from flowlets.engines.instances import engine_of
from flowlets.ir.relation import Relation
from flowlets.model.errors import FlowletsError, MissingArgument, UnknownColumn, error_context
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline, PipelineTest
from flowlets.model.versioned import FlowletTest
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Graph, Node
from flowlets.project.lookup import resolve
from flowlets.project.project import Project


def run_tests(project: Project, job: Job, reference: str | None = None) -> Iterator[TestResult]:
    """Run the tests of one flowlet or pipeline, or of all."""
    if reference is None:
        yield from run_stored_tests(project, job)
        yield from run_pipeline_tests(project, job)
    elif "@" not in reference and resolve(project, reference, ("flowlet", "fragment", "pipeline"))[0] == "pipeline":
        yield from run_pipeline_tests(project, job, reference)
    else:
        yield from run_stored_tests(project, job, reference.removeprefix("flowlets/"))


def run_pipeline_tests(project: Project, job: Job, name: str | None = None) -> Iterator[TestResult]:
    """Run the tests of one pipeline, or of all. A broken file that may hold tests is one failure."""
    graph = project.graph()
    for own in [project.catalog.require("pipeline", name)] if name else _with_tests(project, graph):
        try:
            pipeline = project.catalog.pipeline(own)
        except FlowletsError as error:
            yield TestResult(own, None, "", error)
            continue
        for index, test in enumerate(pipeline.value.tests):
            yield TestResult(own, None, test.name, _failure_of(Targets(project, job, graph), pipeline, index))


def _with_tests(project: Project, graph: Graph) -> Iterator[str]:
    for name, summary in graph.pipelines.items():
        text = "tests"
        with suppress(FlowletsError):
            text = project.catalog.open(graph.file(Node("pipeline", name))).text if "error" in summary else ""
        if summary.get("tests") or "tests" in text:
            yield name


def _failure_of(targets: Targets, pipeline: Loaded[Pipeline], index: int) -> FlowletsError | None:
    test, job = pipeline.value.tests[index], Job()  # what a test's rows give rise to is no news
    try:
        with (
            error_context(pipeline.place.at("tests", index, label=f"test {test.name!r}")),
            targets.job.running(job.cancel, lambda: -1),
            engine_of(targets.project).cursor(job) as cursor,
        ):
            session = _GivenRowsSession(targets.project, job, cursor, targets, binding_only=True)
            session.give(test, pipeline.name)
            judge(session, test.expect_error, lambda: [(test.expect, _produce(session, pipeline, test), "row")])
    except FlowletsError as failure:
        return failure
    return None


def _produce(session: Session, pipeline: Loaded[Pipeline], test: PipelineTest) -> Relation:
    try:
        plan = session.pipeline(pipeline, test.args)
        streams = [] if test.step else list(plan.all_streams().values())
        result = plan.stream(test.step) if test.step else plan.result()
    except MissingArgument as error:
        raise BadTest(error.cause, "give it in the test's args") from None
    except UnknownColumn as error:
        error.fix = "; ".join(
            filter(None, [error.fix, "if no given row has the column, declare it in the test's `types`"])
        )
        raise
    session.run.prepare([result], checked=streams)
    session.run.hold(result)
    return result


class _GivenRowsSession(Session):
    """Reads a test's rows in place of sources and pipelines. A target that it does not give is computed from them."""

    _computing: tuple[str, ...] = ()

    def give(self, test: PipelineTest, tested: str) -> None:
        above = self.graph.upstream(Node("pipeline", tested))
        for name, rows in test.given.items():
            nodes = [node for node in self.graph.named(name.removesuffix(".rejects")) if node in above]
            if not nodes:
                raise BadTest(f"the test gives rows for {name!r}, which the pipeline does not read")
            node = min(nodes, key=lambda node: node.kind != "source")
            declared = {}
            if node.kind == "source" and node.name in self.graph.sources and not name.endswith(".rejects"):
                declared = self.project.catalog.source(node.name).value.types
            if not rows and not declared:
                declared = self._columns_of(node)
            own = {column.lower() for column in test.types}
            types = {f"{name}.{column}": kind for column, kind in declared.items() if column.lower() not in own}
            typed = FlowletTest.model_construct(name=test.name, types=types | test.types, tables=test.given)
            endpoint = self.graph.pipelines[node.name].get("publish") if node.kind == "pipeline" else None
            streams = [name] if name.endswith(".rejects") else [node.name, endpoint or node.name]
            self.sources |= dict.fromkeys(map(str.lower, streams), given_rows(self, typed, name, rows, key="given"))

    def _columns_of(self, node: Node) -> dict[str, str]:
        """Find the types that a pipeline, or a target's, gives in the project, if that can be bound."""
        name = node.name if node.kind == "pipeline" else self.graph.writer_of(node.name)
        with suppress(FlowletsError), planning(self.project, self.job, binding_only=True) as session:
            return dict(result_columns(session, self.project.catalog.pipeline(name))) if name else {}
        return {}

    def source(self, name: str) -> Relation:
        if name.lower() not in self.sources:
            writer = self.graph.writer_of(name)
            if not writer or writer in self._computing:
                raise BadTest(f"the test has no rows for {name!r}", f"add given.{name} = [{{ … }}] to it")
            self._computing += (writer,)
            self.sources[name.lower()] = self.pipeline(self.project.catalog.pipeline(writer)).result()
        return self.sources[name.lower()]
