"""Builds the relations of one step of ops, a route or a write."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope, refuse_hidden_names
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.names import scheme_of
from flowlets.model.params import Arguments
from flowlets.model.pipeline import Route, Write
from flowlets.model.placeholders import Substitution
from flowlets.model.tables import HIDDEN
from flowlets.ops.union import unite
from flowlets.plan.op_tables import op_place, parse_op, substitute


class Output(NamedTuple):
    """What a full run writes."""

    write: Write  # with its variables and params filled in
    rows: Relation
    place: Location
    stream: str  # the step that writes it

    @property
    def path(self) -> str:
        return self.write.address


def build_ops(ops: Sequence[Table], rows: Relation, arguments: Arguments, scope: Scope) -> Iterator[Relation]:
    """Yield the rows after each op. Rejected rows gather in `scope.rejects`."""
    substitution = Substitution(arguments, scope.value_sql, scope.backend.secret)
    for index, table in enumerate(ops):
        place = scope.place.around(op_place(index, table))
        with error_context(place):
            op = parse_op(substitute(table, substitution))
            rows = op.build(rows, replace(scope, place=place, label=f"{scope.label}_{index + 1}_{op.kind}"))
            refuse_hidden_names(rows)
        yield rows


def build_rejects(rows: Relation, scope: Scope) -> Relation:
    """Unite what the ops rejected, by name, with the reason last."""
    if not scope.rejects:  # on_error came from a param
        scope.reject(rows, rows.columns, exp.Boolean(this=False), trees.cast(exp.Null(), "VARCHAR"))
    if len(scope.rejects) == 1:
        return scope.rejects[0]
    united, reason = unite(scope.rejects, scope), scope.rejects[0].columns[-1]
    return scope.select(united, trees.columns(sorted(united.columns, key=lambda column: column == reason)))


def build_route(route: Route, rows: Relation, arguments: Arguments, scope: Scope) -> dict[str, Relation]:
    """Build the stream of each branch.

    Each condition is computed once, so that a row takes the same turn in every branch.
    """
    substitution = Substitution(arguments, scope.value_sql, scope.backend.secret)
    flags: list[tuple[str, Tree]] = []
    for branch, text in route.branches.items():
        inner = scope.at("route", "branches", branch, label=f"branch {branch!r}")
        with error_context(inner.place):
            flags.append((f"{HIDDEN}{branch}", trees.truth(inner.expression(substitution.expression(text), rows))))
            inner.add_columns(rows, [(HIDDEN, flags[-1][1].copy())])  # bound alone, so that an error names its branch
    flagged = scope.add_columns(rows, flags)
    streams = {}
    for index, branch in enumerate((*route.branches, route.default)):
        is_default = index == len(flags)
        passed_over = flags[:index] if is_default or route.match == "first" else []
        conditions: list[Tree] = [exp.Not(this=trees.column(flag)) for flag, _ in passed_over]
        conditions += [] if is_default else [trees.column(flags[index][0])]
        inner = replace(scope, label=f"{scope.label}_{branch}")
        streams[branch] = inner.select(flagged, trees.columns(rows.columns), where=trees.all_of(conditions))
    return streams


def build_event(step: str, streams: Sequence[Relation], path: str | None, scope: Scope) -> Relation:
    """Build a step's event row: its name, how many rows left it, and the file that it wrote."""
    scope = replace(scope, label=f"{scope.label}_events")
    counts = [
        exp.Subquery(
            this=exp.Select(expressions=[trees.call("count", exp.Star())], from_=exp.From(this=trees.table(rows.name)))
        )
        for rows in streams
    ]
    total = trees.cast(trees.number(0), "BIGINT")
    for count in counts:
        total = exp.Add(this=total, expression=count)
    cells: Mapping[str, Tree] = {
        "step": trees.cast(scope.value(step), "VARCHAR"),
        "rows": total,
        "path": trees.cast(scope.value(path), "VARCHAR"),
    }
    return scope.relation(scope.query(cells, []), streams, [], in_order=True, row_wise=False)


def filled_write(write: Write, arguments: Arguments) -> Write:
    table = write.table_name and Substitution(arguments, str).for_names().text(write.table_name)
    if table and table.count(".") > (write.table_name or "").count("."):
        raise FlowletsError(f"a param makes the table {table!r} point outside its schema", "give a plain name")
    return write.but(path=_output_path(write.path, arguments), table_name=table)


def _output_path(template: str, arguments: Arguments) -> str:
    """Fill the params into a write step's path.

    An author may write anywhere; an argument may not lead anywhere else.
    """
    path = Substitution(arguments, str).for_names().text(template)
    climbs = path.split("/").count("..") > template.split("/").count("..")
    rooted = (path.startswith(("/", "~")) and template.startswith("${")) or (
        scheme_of(path) and not scheme_of(template)
    )
    if climbs or rooted or "\0" in path:
        raise FlowletsError(f"a param makes the path {path!r} point outside its folder", "give a plain file name")
    return path
