"""Writes the chosen rows out as a test, which expects what the ops make of them now."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal

from flowlets.authoring.keep_test.selection import partners, select_test_rows
from flowlets.authoring.slots import slots_in
from flowlets.authoring.stored_tests import failure_of, produce
from flowlets.build.literal_rows import column_values, type_for
from flowlets.build.planning import planning
from flowlets.build.session import Session
from flowlets.ir.relation import Relation, content_key, from_scan
from flowlets.ir.scope import Scope
from flowlets.ir.statement import select_rows
from flowlets.ir.types import adapted
from flowlets.model import values
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import quote_name
from flowlets.model.params import bind_all_arguments
from flowlets.model.placeholders import Substitution
from flowlets.model.tables import ORDINAL, Column, Scan
from flowlets.model.types import is_float
from flowlets.model.versioned import Flowlet, FlowletTest
from flowlets.ops.registry import traits
from flowlets.plan.op_tables import streams_read, substitute_all
from flowlets.plan.steps import build_ops

_SEARCHED = 100_000  # rows of the input
_MOST_EXPECTED = 200


def capture_test(
    session: Session,
    flowlet: Flowlet,
    args: Mapping[str, object],
    rows: Relation,
    stream: Callable[[str], Relation],
    name: str,
) -> FlowletTest:
    """Makes a test. `rows` are the flowlet's input, and `stream` gives the others that its ops read."""
    arguments = bind_all_arguments(flowlet.params, args)
    ops = substitute_all(flowlet.ops, Substitution(arguments, values.literal))
    others = {read.lower(): _numbered(session, stream(read)) for op in ops for read in streams_read(op)}

    def stages_of(given: Relation) -> list[Relation]:
        scope = Scope(session, lambda other: others[other.lower()], session.planner.salt)
        return [given, *build_ops(flowlet.ops, given, arguments, scope)]

    stages = stages_of(_numbered(session, rows, _SEARCHED))
    if stages[-1].random or stages[-1].reads_clock:
        raise FlowletsError("the ops read the clock or draw random values, so no test can expect their rows")
    for stage in stages[1:]:
        session.run.hold(stage)
    given = _only(stages[0], select_test_rows(session.run, ops, stages))
    found: dict[str, list[int]] = {other: [] for other in others}
    for op, before in zip(ops, stages_of(given), strict=False):
        for other in map(str.lower, streams_read(op)):
            found[other] += partners(session.run, op, before, others[other])
    tables = {other: (_only(others[other], numbers), others[other].columns) for other, numbers in found.items()}
    test = _written(session, name, args, {"": (given, _columns_that_matter(ops, given)), **tables})
    # As `test` will run it: a secret has its stand-in there, so no expected cell is made from the real one.
    with planning(session.project, session.job, binding_only=True) as as_tested:
        return _with_expectations(as_tested, flowlet, test)


def _written(
    session: Session, name: str, args: Mapping[str, object], tables: Mapping[str, tuple[Relation, Sequence[Column]]]
) -> FlowletTest:
    """Writes rows out as a test. A type is written only where the values do not show it."""
    written, types = {}, {}
    for table, (rows, columns) in tables.items():
        written[table] = _as_tables(session, rows, columns)
        for column, kind in columns:
            if type_for(column_values(written[table], column), session) != kind:
                types[f"{table}.{column}" if table else column] = kind
    return FlowletTest(name=name, args=dict(args), given=written.pop(""), tables=written, types=types, expect=[])


def _with_expectations(session: Session, flowlet: Flowlet, test: FlowletTest) -> FlowletTest:
    try:
        result, rejects = produce(session, flowlet, test)
    except FlowletsError as error:
        cause = f"the ops do not run on just a few of these rows: {error.cause}"
        raise FlowletsError(cause, "write this test in an editor") from None
    rejected = _as_tables(session, rejects, rejects.columns)
    test = test.but(expect=_as_tables(session, result, result.columns), expect_rejects=rejected or None)
    if failure := failure_of(session, flowlet.but(tests=[test]), 0, Location()):
        raise FlowletsError(f"these rows cannot be written as TOML without changing a value: {failure.cause}")
    return test


def _columns_that_matter(ops: Sequence[Table], rows: Relation) -> Sequence[Column]:
    """Picks the columns that the ops name, and the first other one, which tells the rows apart."""
    if any(traits(op).reads_every_column(op) for op in ops):
        return rows.columns
    named = {slot.text.lower() for slot in slots_in(ops) if slot.type == "column"}
    other = next((column for column in rows.columns if column.name.lower() not in named), None)
    return [column for column in rows.columns if column.name.lower() in named or column is other]


def _numbered(session: Session, rows: Relation, most: int | None = None) -> Relation:
    """Puts the rows in a table of their own, so that each has a number."""
    session.run.prepare([rows])
    query = select_rows(rows, session.run.held, tail=f"\nLIMIT {most}" if most else "")
    table = f"numbered_{content_key(rows.key, most)}"
    numbered = f"SELECT *, row_number() OVER () AS {quote_name(ORDINAL)} FROM (\n{query.sql}\n)"
    with session.run.explaining(rows):
        session.run.fetch(query._replace(sql=f"CREATE TEMP TABLE IF NOT EXISTS {table} AS {numbered}"))
    return from_scan(Scan(rows.columns, f"SELECT * FROM {table}", table), rows.label)


def _only(rows: Relation, numbers: Sequence[int]) -> Relation:
    sql = f"{rows.sql} WHERE list_contains({list(numbers)}, {quote_name(ORDINAL)})"
    return from_scan(Scan(rows.columns, sql, sql), rows.label, in_order=False)


def _as_tables(session: Session, rows: Relation, columns: Sequence[Column]) -> list[Table]:
    texts = session.run.peek(rows, _MOST_EXPECTED + 1)
    if len(texts) > _MOST_EXPECTED:
        raise FlowletsError(f"a few rows become more than {_MOST_EXPECTED}, which is too many to read in a test")
    cells = [zip(rows.columns, row, strict=True) for row in texts]
    return [
        {column.name: _value(text, column.type) for column, text in row if text is not None and column in columns}
        for row in cells
    ]


def _value(text: str, type_name: str) -> values.Scalar:
    return Decimal(text) if is_float(type_name) else adapted(text, type_name)
