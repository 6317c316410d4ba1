"""Runs the tests stored in a flowlet. They read nothing but their own rows, so they need no data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flowlets.build.expectations import mismatch
from flowlets.build.literal_rows import column_values, literal_rows, names_in_rows, type_for
from flowlets.build.planning import planning
from flowlets.build.session import Session
from flowlets.ir.relation import Relation
from flowlets.ir.scope import REASON, Scope
from flowlets.ir.types import checked_type
from flowlets.model.base import Table
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError, Location, MissingArgument, UnknownColumn, error_context
from flowlets.model.job import Job
from flowlets.model.params import Arguments, bind_all_arguments
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE
from flowlets.model.versioned import Flowlet, FlowletTest
from flowlets.plan.steps import build_ops, build_rejects
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore, require_version, version_stores
from flowlets.project.versions import load_version

_MOST_FAILURES_TOLD = 3

Expectation = tuple[Sequence[Table] | None, Relation, str]  # the rows expected, those got, and what they are called


class TestResult(NamedTuple):
    flowlet: str  # or the pipeline
    version: int | None  # None for a pipeline
    name: str
    failure: FlowletsError | None


class Produced(NamedTuple):
    result: Relation
    rejects: Relation


class BadTest(FlowletsError):
    """An error in the test's own rows, which no `expect_error` is about."""


def run_stored_tests(project: Project, job: Job, reference: str | None = None) -> Iterator[TestResult]:
    """Runs the tests of one version, or of the newest of every flowlet. An unreadable version is one failure."""
    with planning(project, job, binding_only=True) as session:
        for version_store, number in _versions_to_test(project, reference):
            try:
                version = load_version(version_store, number).require_intact()
            except FlowletsError as error:
                yield TestResult(version_store.id, number, "", error)
                continue
            flowlet = version.definition
            assert isinstance(flowlet, Flowlet)
            for index, test in enumerate(flowlet.tests):
                yield TestResult(
                    version_store.id, number, test.name, failure_of(session, flowlet, index, version.place)
                )


def require_passing(session: Session, flowlet: Flowlet, place: Location) -> None:
    found = (failure_of(session, flowlet, index, place) for index in range(len(flowlet.tests)))
    failures = [failure for failure in found if failure]
    if len(failures) == 1:
        raise failures[0]
    if failures:
        told = [str(failure) for failure in failures[:_MOST_FAILURES_TOLD]]
        told += [f"{failure.place}: fails too" for failure in failures[_MOST_FAILURES_TOLD:]]
        raise FlowletsError("\n".join([f"{counted(len(failures), 'test')} fail", *told]))


def failure_of(session: Session, flowlet: Flowlet, index: int, place: Location) -> FlowletsError | None:
    test = flowlet.tests[index]
    session.job.raise_if_cancelled()
    try:
        with error_context(place.at("tests", index, label=f"test {test.name!r}")):
            _run(session, flowlet, test)
    except FlowletsError as failure:
        return failure
    return None


def produce(session: Session, flowlet: Flowlet, test: FlowletTest, implied: Sequence[str] = ()) -> Produced:
    """Computes what the ops make of the test's rows. Every cell is computed, so an error shows here or never."""
    try:
        arguments = bind_all_arguments(flowlet.params, test.args)
    except MissingArgument as error:
        raise BadTest(error.cause, "give it in the test's args") from None
    tables = {name.lower(): given_rows(session, test, name, rows) for name, rows in test.tables.items()}

    def stream(name: str) -> Relation:
        if name.lower() not in tables:
            raise BadTest(f"the test has no rows for {name!r}", f"add tables.{name} = [{{ … }}] to it")
        return tables[name.lower()]

    given = given_rows(session, test, "", test.given, implied)
    scope = Scope(session, stream, session.planner.salt)
    try:
        *_, result = build_ops(flowlet.ops, given, arguments, scope)
    except UnknownColumn as error:
        if error.stream or given.find(error.name) or not _is_implied(error.name, test, arguments):
            error.fix = "; ".join(
                filter(None, [error.fix, "if no given row has the column, declare it in the test's `types`"])
            )
            raise
        return produce(session, flowlet, test, [*implied, error.name])
    produced = Produced(result, build_rejects(result, scope))
    session.run.prepare(produced)
    for rows in produced:
        session.run.hold(rows)
    return produced


def judge(session: Session, expect_error: str | None, run: Callable[[], list[Expectation]]) -> None:
    """Raises a test's failure, if it has one."""
    try:
        expectations = run()
    except BadTest as error:
        raise BadTest(error.cause, error.fix) from None
    except FlowletsError as error:
        message = ": ".join([*error.place.labels, error.cause])
        if expect_error is None:
            raise FlowletsError(message, error.fix) from None
        if expect_error.lower() not in message.lower():
            raise FlowletsError(f"expected an error with {shown(expect_error)}, but got: {message}") from None
        return
    if expect_error is not None:
        raise FlowletsError(f"expected an error with {shown(expect_error)}, but the ops ran")
    for expect, rows, noun in expectations:
        optional = "" if noun == "row" else REASON
        if expect is not None and (found := mismatch(session, expect, rows, noun, optional)):
            raise FlowletsError(found)


def _run(session: Session, flowlet: Flowlet, test: FlowletTest) -> None:
    def run() -> list[Expectation]:
        result, rejects = produce(session, flowlet, test)
        return [(test.expect, result, "row"), (test.expect_rejects, rejects, "rejected row")]

    judge(session, test.expect_error, run)


def given_rows(
    session: Session,
    test: FlowletTest,
    table: str,
    rows: Sequence[Table],
    implied: Sequence[str] = (),
    key: str = "tables",
) -> Relation:
    """Loads a test's rows.

    In `types`, a column of another table is `table.column`; a bare name counts wherever it is given.
    """
    try:
        names = {name.lower(): name for name in (*names_in_rows(rows), *implied)}
        declared = {name.lower(): kind for name, kind in test.types.items() if name.lower() in names}
        for name, kind in _types_of(test, table).items():
            declared[name.lower()] = kind
            names.setdefault(name.lower(), name)
        columns = [
            Column(name, checked_type(declared[key], session))
            if key in declared
            else Column(name, type_for(column_values(rows, name), session))
            for key, name in names.items()
        ]
        given = literal_rows(rows, columns or [Column("_", NULL_TYPE)], table or "given")
        if declared:  # a value that does not fit fails here, and not in the op that meets it
            session.run.peek(given, len(rows))
    except FlowletsError as error:
        raise BadTest(f"in {f'{key}.{table}' if table else 'given'}: {error.cause}", error.fix) from None
    return given


def _types_of(test: FlowletTest, table: str) -> dict[str, str]:
    if table:
        prefix = f"{table.lower()}."
        return {name[len(prefix) :]: kind for name, kind in test.types.items() if name.lower().startswith(prefix)}
    prefixes = tuple(f"{name.lower()}." for name in test.tables)
    elsewhere = {name.lower() for rows in test.tables.values() for name in names_in_rows(rows)}
    return {
        name: kind
        for name, kind in test.types.items()
        if not name.lower().startswith(prefixes) and name.lower() not in elsewhere
    }


def _is_implied(column: str, test: FlowletTest, arguments: Arguments) -> bool:
    """Tells whether a column that no row has is meant to be there, all NULL. Any other is more likely misspelt."""
    chosen = [argument.value for argument in arguments.values() if argument and argument.type in ("column", "columns")]
    named = [name for value in chosen for name in (value if isinstance(value, tuple) else [value])]
    return not any(test.given) or column in named


def _versions_to_test(project: Project, reference: str | None) -> list[tuple[VersionStore, int]]:
    if reference is None:
        return [
            (version_store, version_store.number(None))
            for version_store in version_stores(project.catalog)
            if version_store.kind == "flowlet"
        ]
    version_store, number = require_version(project.catalog, reference)
    if version_store.kind != "flowlet":
        raise FlowletsError(f"{version_store.id!r} is a fragment, which holds no tests", "test a pipeline that uses it")
    return [(version_store, number)]
