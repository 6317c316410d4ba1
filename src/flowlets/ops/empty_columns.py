"""A column with no values has no type, and DuckDB cannot choose between year(DATE) and year(INTERVAL) for it."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from flowlets.model.tables import NULL_TYPE
from flowlets.ops import trees
from flowlets.ops.arithmetic import TypeOf
from flowlets.ops.dialect import Tree

_OVERLOADED = (exp.Anonymous, exp.Add, exp.Sub, exp.Extract)


def type_empty_columns(holder: Tree, type_of: TypeOf) -> None:
    """Cast such columns, in each call that binds only then."""

    def is_empty(column: exp.Column) -> bool:
        return type_of(column) == NULL_TYPE

    if not any(map(is_empty, holder.find_all(exp.Column))):
        return
    for call in reversed(list(holder.find_all(*_OVERLOADED))):
        attempts = (_typed(call, is_empty, type_name) for type_name in ("TIMESTAMP", "DOUBLE", "VARCHAR"))
        if type_of(call) is None and (bound := next(filter(type_of, attempts), None)):
            call.replace(bound)


def _typed(call: Tree, is_empty: Callable[[exp.Column], bool], type_name: str) -> Tree:
    attempt = call.copy()
    for column in list(filter(is_empty, attempt.find_all(exp.Column))):
        column.replace(trees.cast(column.copy(), type_name))
    return attempt
