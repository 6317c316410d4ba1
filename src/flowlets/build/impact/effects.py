"""Runs a pipeline both ways, and compares all that leaves it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from flowlets.build.impact.sharing import share
from flowlets.build.session import Session
from flowlets.connectors.registry import sinks
from flowlets.engines.duckdb.row_diff.compare import ColumnDiff, TextRow, diff_columns, diff_rows
from flowlets.engines.duckdb.row_diff.pairing import Sample, sample_of
from flowlets.ir.relation import Relation
from flowlets.ir.statement import select_rows
from flowlets.model.errors import error_context
from flowlets.model.tables import Query
from flowlets.ops.base import names_at
from flowlets.ops.registry import traits
from flowlets.plan.planner import Plan
from flowlets.plan.steps import Output
from flowlets.plan.wiring import stream_order

RESULT = "result"

_FIRST_VALUES = 4


class PipelineOutput(NamedTuple):
    """Where rows leave a pipeline: its result, a file that it writes, or a stream that no step reads."""

    name: str
    is_file: bool = False


class Effect(NamedTuple):
    exit: PipelineOutput
    columns: ColumnDiff
    old_rows: int | None  # None where there is no such exit
    new_rows: int | None
    added: int
    removed: int
    reordered: bool = False
    random: bool = False  # its rows differ from run to run anyway
    sample: Sample | None = None
    new_values: Sequence[TextRow] = ()  # the first, of the added columns
    differing: Collection[str] | None = None  # if every row keeps its place: the columns that differ, in lower case

    @property
    def changes(self) -> bool:
        if self.old_rows is None or self.new_rows is None:
            return self.exit.is_file or bool(self.added or self.removed)
        return bool(self.added or self.removed or self.columns)


class PlanOutputs(NamedTuple):
    """A plan that has no error, by its exits."""

    exits: dict[PipelineOutput, Relation]
    streams: list[Relation]
    keys: list[list[str]]  # the columns by which its ops tell rows apart, last op first
    writes: Sequence[Output] = ()


NOTHING = PlanOutputs({}, [], [])


def outputs_of_plan(session: Session, plan: Plan) -> PlanOutputs:
    outputs, result, streams = plan.outputs(), plan.result(), plan.all_streams()
    if plan.engine == "spark":  # its rows are compared here, but it must carry over
        from flowlets.build.spark import spark_errors

        for error in spark_errors(session, plan):
            raise error
    else:
        sinks(session.project, outputs)
    exits = {PipelineOutput(RESULT): result} | {
        PipelineOutput(output.path, is_file=True): output.rows for output in outputs
    }
    unread = {stream.name: streams[stream.name] for stream in stream_order(plan.nodes)}
    # A step may be called "result" too.
    exits |= {PipelineOutput(f"stream {name}"): rows for name, rows in unread.items() if rows is not result}
    ops = [op for node in plan.nodes for op in node.step.ops or ()]
    keys = [names_at(op, field) for op in reversed(ops) if (field := traits(op).key_field)]
    return PlanOutputs(exits, list(streams.values()), keys, outputs)


def require_keys(session: Session, outputs: PlanOutputs) -> None:
    """Raise the error that a write to a table would, for a key that is NULL or repeated."""
    for output in outputs.writes:
        if output.write.key:
            from flowlets.connectors.databases.writes import checked_key

            session.run.prepare([output.rows])
            session.run.hold(output.rows)
            with error_context(output.place):
                checked_key(session.run.cursor, session.run.query(output.rows), output.write.key)


def effects_of(
    session: Session, old: PlanOutputs, new: PlanOutputs, most_rows: int, kept: Sequence[Relation] = ()
) -> list[Effect]:
    """Compare the exits, and list those that differ. The relations `kept` are left in tables, for later readers.

    What the two share is computed once, and an exit that they share not at all.
    """
    pairs = {exit: (old.exits.get(exit), new.exits.get(exit)) for exit in new.exits | old.exits}
    pairs = {exit: (was, now) for exit, (was, now) in pairs.items() if not (was and now and was.key == now.key)}
    distinct = {(was and was.key, now and now.key): (was, now) for was, now in pairs.values()}
    olds, news = [was for was, _ in distinct.values() if was], [now for _, now in distinct.values() if now]
    share(session.run, olds, news, [*old.streams, *new.streams])
    session.run.prepare(olds, checked=old.streams)
    session.run.prepare(news, checked=new.streams)
    for rows in kept:
        if any(rows.key == known.key for known in (*olds, *news)):
            session.run.hold(rows)
    found = {keys: _effect(session, *pair, most_rows, new.keys) for keys, pair in distinct.items()}
    effects = [found[was and was.key, now and now.key]._replace(exit=exit) for exit, (was, now) in pairs.items()]
    return [effect for effect in effects if effect.changes or effect.reordered]


def _effect(
    session: Session, old: Relation | None, new: Relation | None, most_rows: int, keys: Sequence[Sequence[str]]
) -> Effect:
    either = new or old
    assert either
    was, now = (_query(session, rows, either) for rows in (old, new))
    columns = diff_columns(was.columns, now.columns)
    with session.run.explaining(either), diff_rows(session.run.cursor, was, now) as diff:
        known = {column.name.lower() for column in was.columns}
        has_values = most_rows and columns.added and all(column.name.lower() not in known for column in columns.added)
        return Effect(
            PipelineOutput(RESULT),
            columns,
            diff.old_rows if old else None,
            diff.new_rows if new else None,
            diff.added,
            diff.removed,
            diff.reordered,
            either.random and bool(diff.added),
            sample_of(diff, most_rows, keys) if most_rows else None,
            diff.first_values(_FIRST_VALUES) if has_values else (),
            diff.differing_columns() if old and new else None,
        )


def _query(session: Session, rows: Relation | None, other: Relation) -> Query:
    return select_rows(rows or other, session.run.held, tail="" if rows else "\nLIMIT 0")
