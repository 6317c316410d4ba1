"""Expands merge(column), which combines a target's rows from their partial states, and its ClickHouse spellings."""

from __future__ import annotations

import re
from functools import lru_cache

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.carrying import Carried
from flowlets.ir.dialect import Tree, parse
from flowlets.ir.functions import called, filtered, with_filter
from flowlets.ir.relation import Relation, from_scan
from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError, WrongType, suggest
from flowlets.model.tables import Merge

QUANTILES = ("median", "quantile", "quantile_cont", "quantile_disc")

# Each ClickHouse name, and the aggregates whose states it merges. The first is the one that it stands for.
_SPELLINGS = {
    "count": ("count", "count_if"),
    "sum": ("sum",),
    "avg": ("avg",),
    "min": ("min",),
    "max": ("max",),
    "argmin": ("arg_min",),
    "argmax": ("arg_max",),
    "stddevpop": ("stddev_pop",),
    "stddevsamp": ("stddev_samp",),
    "varpop": ("var_pop",),
    "varsamp": ("var_samp",),
    "uniq": ("count",),
    "uniqexact": ("count",),
    "median": QUANTILES,
    "quantile": ("quantile_cont", *QUANTILES),
    "quantileexact": ("quantile_disc", *QUANTILES),
}
_SPELT = re.compile(f"(?P<name>{'|'.join(_SPELLINGS)})(?P<before>if)?(?P<form>state|merge)(?P<after>if)?")
_MERGED = "merges"  # in a call's meta: the aggregates that its spelling allows


def mentions_states(tree: Tree) -> bool:
    return any(called(call) == "merge" or _SPELT.fullmatch(call.name.lower()) for call in tree.find_all(exp.Anonymous))


def respell(holder: Tree) -> None:
    """Write avgState(x) as avg(x), avgMerge(c) as merge(c), and an If as a FILTER."""
    for call in reversed(list(holder.find_all(exp.Anonymous))):
        if not (spelt := _SPELT.fullmatch(call.name.lower())):
            continue
        name, arguments, merges = spelt["name"], list(call.expressions), spelt["form"] == "merge"
        conditional = spelt["after"] or (spelt["before"] and not merges)
        condition = arguments.pop() if conditional and arguments else None
        if (conditional and not condition) or not (arguments or (name == "count" and not merges)):
            raise FlowletsError(f"{call.name}() has too few arguments")
        if name.startswith("quantile") and not merges and len(arguments) == 1:
            arguments.append(exp.Literal.number("0.5"))
        if name == "quantileexact" and len(arguments) == 2:  # on a boundary, ClickHouse takes the upper value
            arguments[1] = trees.sql("least($level + 0.000000000001, 1)", level=arguments[1])
        if name.startswith("uniq") and not merges:
            arguments = [
                exp.Distinct(expressions=arguments if len(arguments) == 1 else [exp.Tuple(expressions=arguments)])
            ]
        plain = trees.call("merge" if merges else _SPELLINGS[name][0], *(arguments or [exp.Star()]))
        plain.meta[_MERGED] = call.name, _SPELLINGS[name]
        call.replace(filtered(plain, [condition]))


def merge_calls(holder: Tree) -> list[exp.Anonymous]:
    return [call for call in holder.find_all(exp.Anonymous) if called(call) == "merge"]


def merged_column(call: exp.Anonymous) -> exp.Column:
    if not 1 <= len(call.expressions) <= 2 or not isinstance(column := call.expressions[0], exp.Column):
        raise FlowletsError("merge() takes one column of a target", "compute with its result: merge(total) * 2")
    return column


def with_states(rows: Relation) -> Relation | None:
    """Read a target with its state columns. None for any other relation."""
    states = rows.scan.states() if rows.scan and rows.scan.states else None
    return from_scan(states.scan, rows.label, rows.place, in_order=rows.in_order) if states else None


def expand(call: exp.Anonymous, carried: Carried | None, scope: Scope, table: str | None = None) -> None:
    """Replace a merge() call with an aggregate over the states, which `table` holds."""
    name = merged_column(call).name
    merge = _merge_of(name, carried, scope)
    spelling, allowed = call.meta.get(_MERGED, ("", None))
    if allowed and merge.function and merge.function not in allowed:
        raise FlowletsError(f"{spelling}() cannot merge {name!r}, which {merge.function}() made", f"use merge({name})")
    whole, condition = with_filter(call)
    expanded = exp.Paren(this=_parsed(merge.sql).copy())
    for state in list(expanded.find_all(exp.Column)):
        cell = trees.column(state.name, table)
        state.replace(trees.case([(condition.copy(), cell)]) if condition else cell)  # a NULL state adds nothing
    if len(call.expressions) == 2:
        _set_level(expanded, call.expressions[1], name)
    if isinstance(whole.parent, exp.Window) and whole.arg_key == "this":
        raise FlowletsError("merge() takes no OVER", "merge in one step, and use the window in the next")
    whole.replace(expanded)


def _merge_of(name: str, carried: Carried | None, scope: Scope) -> Merge:
    scan = carried and carried.start.scan
    if not (carried and scan and scan.states and (states := scan.states())):
        cause = f"merge({name}) needs partial states, which only a target that ends in an aggregate has"
        raise WrongType(
            cause,
            "read such a target through only filters, joins and new columns; in an op, with no SQL step between",
        )
    if merge := states.merges.get(carried.origins.get(name.lower(), "")):
        scope.bound.update(states.values)
        return merge
    known = [
        column.name for column in carried.rows.columns if carried.origins.get(column.name.lower()) in states.merges
    ]
    why = "is not a mergeable measure" if name.lower() in carried.origins else "is not an unchanged column"
    raise FlowletsError(f"merge({name}): {name!r} {why} of the target {carried.start.label!r}", suggest(name, known))


def _set_level(expanded: Tree, level: Tree, name: str) -> None:
    calls = [call for call in expanded.find_all(exp.Anonymous) if called(call) == "list_aggregate"]
    quantiles = [call for call in calls if call.expressions[1].name in QUANTILES]
    if len(quantiles) != 1:
        raise FlowletsError(f"merge() takes a level only for a quantile, and {name!r} is not one", f"use merge({name})")
    values, function, *_ = quantiles[0].expressions
    function = exp.Literal.string("quantile_cont") if function.name == "median" else function
    quantiles[0].set("expressions", [values, function, level.copy()])


@lru_cache(maxsize=256)
def _parsed(sql: str) -> Tree:
    return parse(sql)[0]
