"""Makes one query of the several pipes that write to one target.

A target keeps the states of one aggregate. So each pipe gives its rows before it groups them, and the query that
unites those groups them all at once, which is what merging the pipes' states would give.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from sqlglot import exp

from flowlets.importers.airfold.clickhouse.names import ClickHouseTable
from flowlets.importers.airfold.clickhouse.parsing import CALLS, Unsupported, levels_and_arguments, read_name, spelling
from flowlets.model.errors import FlowletsError


class _StateCall(NamedTuple):
    function: str
    levels: str
    arguments: int


class SharedTarget:
    def __init__(self, name: str, table: ClickHouseTable) -> None:
        self._name, self._table = name, table
        self._states = {key.lower(): key for key, value in table.columns.items() if value.state}
        self._calls: dict[str, _StateCall] = {}

    def ungrouped(self, query: exp.Expr) -> exp.Expr:
        """Rewrites a pipe's last query: in place of each state, it gives the arguments and whether the row counts."""
        if not self._states:
            return query
        clauses = ("having", "qualify", "distinct", "limit_rows", "limit_by")
        if not isinstance(query, exp.Select) or any(query.args.get(clause) for clause in clauses):
            raise self._unsupported("a last node that does more than GROUP BY")
        group = query.args.get("group")
        if group and any(part for key, part in group.args.items() if key not in ("expressions", "all")):
            raise self._unsupported("ROLLUP, CUBE or TOTALS")
        columns, calls = [], dict(self._calls)
        for node in query.expressions:
            if state := self._states.get(node.alias_or_name.lower()):
                columns += self._arguments(state, node.unalias(), calls)
            elif any(read_name(call.name) for call in node.find_all(*CALLS)) or node.find(exp.Window, exp.Star):
                raise self._unsupported(f"{spelling(node)[:60]} beside states")
            else:
                columns.append(node)
        for key, value in (("expressions", columns), ("group", None), ("order", None)):
            query.set(key, value)
        self._calls = calls
        return query

    def nodes(self, writers: Mapping[str, ClickHouseTable]) -> dict[str, str]:
        """Returns the ClickHouse SQL of the nodes that unite the writers, which are given with their results."""
        keys = [_quoted(name) for name, value in self._table.columns.items() if not value.state]
        fillers, measures = dict[str, str](), []
        for state in self._states.values():
            if not (call := self._calls.get(state)):
                raise FlowletsError(f"no pipe that writes to {self._name!r} gives its column {state!r}")
            own = {
                **{f"{state} {position}": "NULL" for position in range(1, call.arguments + 1)},
                f"{state} counts": "0",
            }
            measures.append(f"{call.function}IfState{call.levels}({', '.join(map(_quoted, own))}) AS {_quoted(state)}")
            fillers |= own
        selects = []
        for name, result in writers.items():
            known = {column.lower() for column in (*self._table.columns, *fillers)}
            if extra := next((column for column in result.columns if column.lower() not in known), None):
                raise FlowletsError(f"the pipe {name!r} gives the column {extra!r}, which {self._name!r} lacks")
            cells = [
                ("" if key in result.columns else f"{filler} AS ") + _quoted(key) for key, filler in fillers.items()
            ]
            selects.append(f"SELECT {', '.join([*keys, *cells])} FROM {_quoted(name)}")
        nodes = {"all_rows": " UNION ALL ".join(selects)}
        if measures:
            grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
            nodes["states"] = f"SELECT {', '.join([*keys, *measures])} FROM all_rows{grouping}"
        return nodes

    def _arguments(self, state: str, node: exp.Expr, calls: dict[str, _StateCall]) -> list[exp.Expr]:
        name = read_name(node.name) if isinstance(node, CALLS) else None
        if not name or not name.is_state or name.merges or name.or_null or node.find(exp.Distinct):
            raise self._unsupported(f"the state {spelling(node)[:60]}")
        levels, given = levels_and_arguments(node)
        tests = [given.pop() if name.conditional and given else exp.Literal.number(1)]
        if name.function == "count":
            tests, given = tests + [exp.Anonymous(this="isNotNull", expressions=[value]) for value in given], []
        function = name.function.replace("quantile", "quantiles") if name.many else name.function
        function = function.replace("exact", "Exact")  # the parser knows those that take levels by their spelling
        call = _StateCall(function, f"({', '.join(map(spelling, levels))})" if levels else "", len(given))
        if calls.setdefault(state, call) != call:
            raise self._unsupported(f"the column {state!r}, which another pipe fills with another aggregate,")
        named = {f"{state} {position}": value for position, value in enumerate(given, 1)}
        named[f"{state} counts"] = exp.Anonymous(this="and", expressions=tests)
        return [exp.Alias(this=value, alias=exp.to_identifier(alias)) for alias, value in named.items()]

    def _unsupported(self, what: str) -> Unsupported:
        return Unsupported(f"{what} in one of several pipes that write to {self._name!r}", "give each its own target")


def _quoted(name: str) -> str:
    return spelling(exp.to_identifier(name, quoted=True))
