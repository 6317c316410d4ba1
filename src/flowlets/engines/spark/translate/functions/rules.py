"""Declares that a function carries over, and finds the rule for a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flowlets.engines.spark.translate.casts import cast
from flowlets.engines.spark.translate.ordering import Term
from flowlets.engines.spark.translate.types import LOCAL_TIMESTAMPS, spark_type
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, let
from flowlets.model.types import INSTANT, NULL_TYPE, decimal_scale, is_integer, is_list, is_number


@dataclass(frozen=True)
class FunctionCall:
    name: str
    arguments: Sequence[SparkValue]
    type: str  # of the result, as DuckDB binds it
    zone: str
    clock: str  # the instant at which the run began
    # Only for aggregates and window functions:
    order: Sequence[Term] = ()
    over: str = ""
    keep: str | None = None  # the condition of FILTER
    distinct: bool = False
    ignore_nulls: bool = False

    def cast(self, value: SparkValue, to: str) -> str:
        return cast(value, to, self.zone).sql


Writer = Callable[..., str]  # takes the call, then each argument as its kind gives it


class Rule(NamedTuple):
    kinds: tuple[str, ...]
    write: Writer
    topic: str  # the module that declares it


SCALAR_RULES: dict[str, list[Rule]] = {}
AGGREGATE_RULES: dict[str, list[Rule]] = {}

# For each kind of argument: the types that it takes, and the type that it is cast to first, if any.
_KINDS: dict[str, tuple[Callable[[str], bool], str | None]] = {
    "any": (lambda _: True, None),
    "same": (lambda _: True, None),  # cast to the type of the result
    "constant": (lambda _: True, None),  # given as its text, not as SQL
    "as_text": (lambda _: True, "VARCHAR"),
    "text": (lambda name: name in ("VARCHAR", "JSON"), "VARCHAR"),
    "boolean": (lambda name: name == "BOOLEAN", "BOOLEAN"),
    "int": (is_integer, "INTEGER"),
    "long": (is_integer, "BIGINT"),
    "exact": (lambda name: decimal_scale(name) is not None, None),
    "double": (is_number, "DOUBLE"),
    "moment": (lambda name: name in ("DATE", INSTANT, *LOCAL_TIMESTAMPS), "TIMESTAMP"),
    "instant": (lambda name: name == INSTANT, None),
    "time": (lambda name: name == "TIME", None),
    "interval": (lambda name: name == "INTERVAL", None),
    "list": (is_list, None),
}


def rule(names: str, kinds: str = "", table: dict[str, list[Rule]] = SCALAR_RULES) -> Callable[[Writer], Writer]:
    """Register a rule for functions with these kinds of arguments.

    A kind that ends in ? may be left out, and one that ends in * repeats. The first rule that fits is used.
    """

    def add(write: Writer) -> Writer:
        for name in names.split():
            table.setdefault(name, []).append(Rule(tuple(kinds.split()), write, write.__module__.rpartition(".")[2]))
        return write

    return add


def templates(topic: str, table: dict[str, str]) -> None:
    """Register rules that are one piece of SQL. A key is like "left(text int)", and {0} is the first argument."""
    for signature, template in table.items():
        names, _, kinds = signature.removesuffix(")").partition("(")
        for name in names.split():
            SCALAR_RULES.setdefault(name, []).append(Rule(tuple(kinds.split()), _filling(template), topic))


def apply(call: FunctionCall, table: dict[str, list[Rule]]) -> SparkValue:
    for kinds, write, _ in table[call.name]:
        if (fitting := _fitted(kinds, call.arguments)) is not None:
            sql = write(call, *(_prepared(call, *pair) for pair in zip(fitting, call.arguments, strict=True)))
            if call.type == NULL_TYPE:
                return SparkValue("NULL", NULL_TYPE)
            return SparkValue(f"CAST({sql} AS {spark_type(call.type)})" if is_number(call.type) else sql, call.type)
    raise NotPortable(f"{call.name}({', '.join(value.type for value in call.arguments)})")


def _filling(template: str) -> Writer:
    def write(call: FunctionCall, *arguments: str, done: tuple[str, ...] = ()) -> str:
        if not arguments:
            return template.format(*done)
        if template.count(f"{{{len(done)}}}") < 2:
            return write(call, *arguments[1:], done=(*done, arguments[0]))
        return let(arguments[0], lambda x: write(call, *arguments[1:], done=(*done, x)))

    return write


def _fitted(kinds: Sequence[str], arguments: Sequence[SparkValue]) -> list[str] | None:
    required = sum(kind[-1] not in "?*" for kind in kinds)
    spread = [*kinds, *([kinds[-1]] * len(arguments) if kinds and kinds[-1].endswith("*") else ())]
    if not required <= len(arguments) <= len(spread):
        return None
    bare = [kind.rstrip("?*") for kind in spread[: len(arguments)]]
    return bare if all(map(_takes, bare, arguments)) else None


def _takes(kind: str, value: SparkValue) -> bool:
    accepts, to = _KINDS[kind]
    return accepts(value.type) or (to is not None and (value.type == NULL_TYPE or value.is_bare_text))


def _prepared(call: FunctionCall, kind: str, value: SparkValue) -> str:
    if kind == "constant":
        if value.constant is None:
            raise NotPortable(
                f"{call.name}() with a pattern, format, unit or count that is computed or secret",
                "write it out as one value",
            )
        return value.constant
    to = call.type if kind == "same" else _KINDS[kind][1]
    return call.cast(value, to) if to else value.sql
