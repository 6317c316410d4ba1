"""An aggregate's FILTER."""

from __future__ import annotations

from collections.abc import Iterable

from sqlglot import exp

from flowlets.ops import trees
from flowlets.ops.dialect import Tree


def filtered(call: Tree, conditions: Iterable[Tree | None]) -> Tree:
    given = [condition.copy() for condition in conditions if condition]
    return exp.Filter(this=call, expression=exp.Where(this=trees.all_of(given))) if given else call


def with_filter(call: Tree) -> tuple[Tree, Tree | None]:
    """The call with its FILTER, if it has one, and the condition."""
    if isinstance(call.parent, exp.Filter) and call.arg_key == "this":
        return call.parent, call.parent.expression.this
    return call, None
