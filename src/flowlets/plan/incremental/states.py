"""Splits aggregates into partial states, and says how those combine and give the aggregate's value.

States are plain values, since the engine's own change their layout between releases. A NULL state adds nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.functions import filtered, with_filter
from flowlets.ir.merging import QUANTILES
from flowlets.ir.relation import content_key
from flowlets.model.tables import HIDDEN
from flowlets.model.types import decimal_scale, is_number

_ALIASES = {
    "mean": "avg",
    "count_star": "count",
    "countif": "count_if",
    "argmin": "arg_min",
    "argmax": "arg_max",
    "min_by": "arg_min",
    "max_by": "arg_max",
    "stddev": "stddev_samp",
    "variance": "var_samp",
    "percentile_cont": "quantile_cont",
    "percentile_disc": "quantile_disc",
}

_ALL = "list($s) FILTER (WHERE $s IS NOT NULL)"
_VALUES = f"flatten({_ALL})"
# Chan's formula. Sums of squares would cancel, and can even give a negative variance.
_MOMENTS = f"""list_reduce({_ALL}, lambda this_, next_: struct_pack(
    n := this_['n'] + next_['n'],
    mean := this_['mean'] + (next_['mean'] - this_['mean']) * next_['n'] / (this_['n'] + next_['n']),
    m2 := this_['m2'] + next_['m2']
        + pow(next_['mean'] - this_['mean'], 2) * this_['n'] * next_['n'] / (this_['n'] + next_['n'])))"""
_BEST = f"""list_reduce({_ALL}, lambda this_, next_: CASE
    WHEN next_['score'] {{}} this_['score'] OR (next_['score'] = this_['score'] AND next_['tie'] < this_['tie'])
    THEN next_ ELSE this_ END)"""
_SPREADS = {
    "var_pop": "$m['m2'] / $m['n']",
    "var_samp": "$m['m2'] / nullif($m['n'] - 1, 0)",
    "stddev_pop": "sqrt($m['m2'] / $m['n'])",
    "stddev_samp": "sqrt($m['m2'] / nullif($m['n'] - 1, 0))",
}


class AggregateState(NamedTuple):
    """One partial state of an aggregate."""

    name: str  # of its hidden column
    partial: Tree  # an aggregate over the rows of a group
    combined: Tree  # an aggregate over the states of several groups

    @property
    def undo(self) -> str:
        """The aggregate that combines it, if that is a plain sum, min or max."""
        name = functions.called(self.combined) or ""
        return name if name in ("sum", "min", "max") else ""


class PartialAggregate(NamedTuple):
    """An aggregate, split into states."""

    function: str
    states: list[AggregateState]
    value: Tree  # an aggregate over the states


def group_size() -> AggregateState:
    """Make the state that counts a group's rows, and so tells when the last has gone."""
    builder = _StateBuilder(None)
    builder.state("sum($s)", builder.over("count", exp.Star()))
    return builder.states[0]


def whole_call(call: Tree) -> Tree:
    """Widen a call to its WITHIN GROUP and its FILTER."""
    return with_filter(call.parent if isinstance(call.parent, exp.WithinGroup) else call)[0]


def function_of(call: Tree) -> str:
    name = functions.called(call) or ""
    return _ALIASES.get(name, name)


def probes(call: Tree) -> list[Tree]:
    """List the aggregates whose types `split` needs: the call, and for an average, one of its argument's type."""
    averaged = call.expressions if function_of(call) == "avg" else []
    return [whole_call(call), *(trees.call("min", operand.copy()) for operand in averaged)]


def split(call: Tree, types: Sequence[str]) -> PartialAggregate | None:
    """Split an aggregate call into states, or return None if it has none. `types` are those of its `probes`."""
    function, arguments, order = function_of(call), list(call.expressions), []
    if within := call.parent if isinstance(call.parent, exp.WithinGroup) else None:
        terms = within.expression.expressions
        if function not in QUANTILES or len(terms) != 1 or terms[0].args.get("desc"):
            return None
        arguments.insert(0, terms[0].this)
    if arguments and isinstance(arguments[-1], exp.Order):
        order, arguments[-1] = arguments[-1].expressions, arguments[-1].this
    if isinstance(call.parent, exp.IgnoreNulls | exp.RespectNulls) or call.find(exp.IgnoreNulls, exp.Query):
        return None
    pieces = _StateBuilder(with_filter(within or call)[1])
    if function in ("arg_min", "arg_max") and len(arguments) == 2 and order and not call.find(exp.Distinct):
        value: Tree | None = pieces.best(function, arguments[0], arguments[1], order)
    elif function == "list" and _is_hidden(arguments[0]):  # merge() over another target, where order does not count
        value = pieces.state(_VALUES, pieces.over("list", arguments[0]))
    elif order:
        return None
    elif len(arguments) == 1 and isinstance(arguments[0], exp.Distinct):
        value = pieces.of_distinct(function, arguments[0].expressions)
    else:
        value = pieces.of_all(function, arguments, types[-1])
    if value is None:
        return None
    # A quantile has its type already, and merge() may ask it for a list of levels.
    value = value if function in QUANTILES else trees.cast(value, types[0])
    return PartialAggregate(function, pieces.states, value)


class _StateBuilder:
    """Gathers the states of one aggregate. Each method gives its value, as an aggregate over them."""

    def __init__(self, condition: Tree | None) -> None:
        self._condition = condition
        self.states: list[AggregateState] = []

    def over(self, function: str, *arguments: Tree, known: tuple[Tree, ...] = ()) -> Tree:
        """Call an aggregate on the rows that pass the FILTER, and in which each of `known` is not NULL."""
        present = [trees.sql("$x IS NOT NULL", x=node) for node in known]
        return filtered(trees.call(function, *(node.copy() for node in arguments)), [self._condition, *present])

    def state(self, combined: str, partial: Tree) -> Tree:
        name = f"{HIDDEN}state:{content_key(to_sql(partial.copy()))[:12]}"
        self.states.append(AggregateState(name, partial, trees.sql(combined, s=trees.column(name))))
        return self.states[-1].combined.copy()

    def of_all(self, function: str, arguments: list[Tree], argument_type: str) -> Tree | None:
        if function == "count":
            return trees.sql("coalesce($n, 0)", n=self.state("sum($s)", self.over("count", *arguments)))
        if function in QUANTILES or (function == "avg" and not is_number(argument_type)):
            if arguments[0].find(exp.Distinct):
                return None
            values = self.state(_VALUES, self.over("list", arguments[0], known=(arguments[0],)))
            levels = (node.copy() for node in arguments[1:])
            return trees.call("list_aggregate", values, exp.Literal.string(function), *levels)
        if len(arguments) != 1:
            return None
        if function in ("sum", "count_if"):
            total = self.state("sum($s)", self.over(function, *arguments))
            if decimal_scale(argument_type) is None:
                return total
            known = self.state("sum($s)", self.over("count", *arguments))  # once these are all removed, it is NULL
            return trees.sql("CASE WHEN $known > 0 THEN $total END", known=known, total=total)
        if function in ("min", "max"):
            return self.state(f"{function}($s)", self.over(function, *arguments))
        if function == "avg":
            return self._average(arguments[0], decimal_scale(argument_type) or 0)
        if function in _SPREADS:
            return trees.sql(_SPREADS[function], m=self._moments(arguments[0]))
        return None

    def of_distinct(self, function: str, arguments: list[Tree]) -> Tree | None:
        if len(arguments) != 1 or function not in ("count", "sum", "avg", "min", "max"):
            return None
        value = arguments[0]
        if isinstance(value, exp.Tuple):  # Parquet holds no fields without names
            fields = {f"f{at}": item for at, item in enumerate(value.expressions)}
            value = trees.sql(f"struct_pack({', '.join(f'{name} := ${name}' for name in fields)})", **fields)
        partial = self.over("list", exp.Distinct(expressions=[value.copy()]), known=(value,))
        values = self.state(f"list_distinct({_VALUES})", partial)
        if function == "count":
            return trees.sql("coalesce(len($values), 0)", values=values)
        return trees.call("list_aggregate", values, exp.Literal.string(function))

    def best(self, function: str, value: Tree, score: Tree, order: list[exp.Ordered]) -> Tree:
        """Keep the winning row of an arg_min or arg_max. `order` breaks a tie, and ends in stable keys."""
        terms = [[term.this.copy(), exp.Literal.string(_direction(term))] for term in order]
        tie = trees.call("create_sort_key", *(part for term in terms for part in term))
        row = trees.sql("struct_pack(score := $score, tie := $tie, value := $value)", score=score, tie=tie, value=value)
        by_score = exp.Ordered(this=score.copy(), desc=function == "arg_max" or None, nulls_first=False)
        ordered = exp.Order(this=row, expressions=[by_score, *(term.copy() for term in order)])
        best = self.state(
            _BEST.format(">" if function == "arg_max" else "<"), self.over("first", ordered, known=(value, score))
        )
        return trees.sql("$best['value']", best=best)

    def _average(self, value: Tree, scale: int) -> Tree:
        """Compute an average by one division of whole numbers, as the engine does.

        Two roundings could move round(avg(price), 2) by a cent.
        """
        total, count = (self.state("sum($s)", self.over(function, value)) for function in ("sum", "count"))
        units = trees.sql("replace(CAST($total AS VARCHAR), '.', '')", total=total) if scale else total
        return trees.sql(f"CAST($units AS DOUBLE) / (nullif($count, 0) * 1e{scale})", units=units, count=count)

    def _moments(self, value: Tree) -> Tree:
        value = trees.cast(value.copy(), "DOUBLE")
        parts = {name: self.over(name, value) for name in ("count", "avg", "min", "max", "var_pop")}
        # The average of equal values can be off in its last digit, which would show as a spread.
        mean = "CASE WHEN $min = $max THEN $min ELSE $avg END"
        moments = f"struct_pack(n := CAST($count AS DOUBLE), mean := {mean}, m2 := $var_pop * $count)"
        return self.state(_MOMENTS, trees.sql(f"CASE WHEN $count > 0 THEN {moments} END", **parts))


def _is_hidden(value: Tree) -> bool:
    return any(column.name.startswith(HIDDEN) for column in value.find_all(exp.Column))


def _direction(term: exp.Ordered) -> str:
    return f"{'DESC' if term.args.get('desc') else 'ASC'} NULLS {'FIRST' if term.args.get('nulls_first') else 'LAST'}"
