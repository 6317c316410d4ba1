"""Holds the allow-list of scalar functions. The modules beside this one fill it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver

Function = Callable[..., TypedSql]  # takes the Engine, then one Value for each argument
_F = TypeVar("_F", bound=Function)

FUNCTIONS: dict[str, Function] = {}


def function(names: str, **options: object) -> Callable[[_F], _F]:
    def register(translate: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(names.lower().split(), partial(translate, **options)))
        return translate

    return register


def templates(
    table: dict[str, str], prepare: Callable[[TypeResolver, TypedSql], TypedSql] = TypeResolver.number
) -> None:
    """Registers functions that are one fixed piece of SQL round up to three arguments."""
    for names, template in table.items():
        function(names)(_filling(template, prepare))


def _filling(template: str, prepare: Callable[[TypeResolver, TypedSql], TypedSql]) -> Function:
    def fill(on: TypeResolver, *arguments: TypedSql) -> TypedSql:
        return on.make(template, *(prepare(on, argument) for argument in arguments))

    # Calls are checked against signatures, so each count of arguments needs its own.
    by_count: list[Function] = [
        lambda on: fill(on),
        lambda on, a: fill(on, a),
        lambda on, a, b: fill(on, a, b),
        lambda on, a, b, c: fill(on, a, b, c),
    ]
    return by_count[sum(f"{{{number}}}" in template for number in range(3))]
