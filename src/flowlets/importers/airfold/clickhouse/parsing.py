"""Parses ClickHouse text to sqlglot trees in which every call stays as it is written, and the names of aggregates."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.dialects.clickhouse import ClickHouse
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.clickhouse import ClickHouseParser
from sqlglot.tokenizer_core import TokenType

from flowlets.model.errors import FlowletsError, TooLarge

PARAM = re.compile(r"__param_(\d+)__")  # stands in the SQL for each {{ }}
CALLS = (exp.Anonymous, exp.AnonymousAggFunc, exp.ParameterizedAgg)

# Each aggregate with its number of arguments and its SQL.
PLAIN = {
    "sum": (1, "sum({0})"),
    "avg": (1, "avg({0})"),
    "min": (1, "min({0})"),
    "max": (1, "max({0})"),
    "any": (1, "any_value({0})"),
    "anylast": (1, "last({0})"),
    "argmin": (2, "arg_min({0}, {1})"),
    "argmax": (2, "arg_max({0}, {1})"),
    "stddevpop": (1, "stddev_pop({0})"),
    "stddevsamp": (1, "stddev_samp({0})"),
    "varpop": (1, "var_pop({0})"),
    "varsamp": (1, "var_samp({0})"),
    "covarpop": (2, "covar_pop({0}, {1})"),
    "covarsamp": (2, "covar_samp({0}, {1})"),
    "corr": (2, "corr({0}, {1})"),
    "grouparray": (1, "list({0})"),
    "groupuniqarray": (1, "list(DISTINCT {0})"),
}
_SYNONYMS = {
    **dict.fromkeys(("uniqexact", "uniqcombined", "uniqcombined64", "uniqhll12", "countdistinct"), "uniq"),
    **dict.fromkeys(("median", "quantiles", "quantileexactinclusive"), "quantile"),
    **dict.fromkeys(("medianexact", "quantilesexact"), "quantileexact"),
    **{name: name.replace("_", "") for name in ("stddev_pop", "stddev_samp", "var_pop", "var_samp")},
    "any_value": "any",
    "first_value": "any",
    "last_value": "anylast",
    "array_agg": "grouparray",
}
PICKERS = ("min", "max", "any", "anylast", "argmin", "argmax")  # they give one of their argument's values
QUANTILES = ("quantile", "quantileexact")
_NAME = re.compile(r"(\w+?)(ornull)?(if)?(merge)?(state|simplestate)?(if)?")


class Unsupported(FlowletsError):
    """SQL whose meaning cannot be kept, though it may be valid in ClickHouse."""

    def __init__(self, what: str, fix: str | None = None) -> None:
        super().__init__(f"{what} cannot be carried over from ClickHouse", fix)


class _ClickHouseParser(ClickHouseParser):
    # sqlglot folds functions of different meanings into one node, so only those with a syntax of their own are its.
    FUNCTIONS = {}
    FUNCTION_PARSERS = {
        name: ClickHouseParser.FUNCTION_PARSERS[name] for name in ("CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
    }
    NO_PAREN_FUNCTION_PARSERS = {"CASE": ClickHouseParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    QUERY_MODIFIER_PARSERS = {
        **ClickHouseParser.QUERY_MODIFIER_PARSERS,
        TokenType.LIMIT: lambda self: self._parse_either_limit(),
    }

    def _parse_types(self, *arguments: Any, **options: Any) -> Any:
        """A type never takes <…> here, so in `(id, n) < (3, 4)` the name `id` is no type that could."""
        return self._try_parse(lambda: super(_ClickHouseParser, self)._parse_types(*arguments, **options))

    def _parse_either_limit(self) -> tuple[str, exp.Expr | None]:
        """Parses LIMIT or LIMIT BY. A query can have both LIMIT BY and LIMIT, each with an offset of its own."""
        limit = self._parse_limit()
        if limit and (offset := self._parse_offset()):
            limit.set("offset", offset.expression)
            limit.set("expressions", offset.expressions)
        return "limit_by" if limit and limit.expressions else "limit_rows", limit


def parse(text: str) -> exp.Expr:
    dialect = ClickHouse()
    try:
        trees = _ClickHouseParser(dialect=dialect).parse(dialect.tokenize(text), text)
    except ParseError as error:
        if "depth" in str(error.errors[0].get("description") if error.errors else "").lower():
            raise TooLarge("the SQL is nested too deeply") from None
        near = error.errors[0].get("highlight") if error.errors else None
        raise FlowletsError("the SQL has a syntax error" + (f" near {near!r}" if near else "")) from None
    except TokenError:
        raise FlowletsError("the SQL has a quote or a comment that is never closed") from None
    statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    if len(statements) != 1:
        raise FlowletsError(f"a node is one SELECT, and this has {len(statements)} statements")
    return statements[0]


def spelling(node: exp.Expr) -> str:
    return node.sql("clickhouse", comments=False)


def only(node: exp.Expr, *understood: str) -> None:
    """Refuses any part of `node` that the caller would otherwise overlook."""
    for key, part in node.args.items():
        if part and key not in understood:
            first = part[0] if isinstance(part, list) else part
            words = spelling(first).strip() if isinstance(first, exp.Expr) else ""
            name = re.sub("_+", " ", key).strip().upper()
            error = Unsupported(name + (f" ({words[:60]})" if words else ""))
            error.sql_from_here = name
            raise error


class AggregateName(NamedTuple):
    function: str
    many: bool  # of quantiles: a list of them
    conditional: bool  # its last argument says which rows count
    merges: bool
    is_state: bool
    or_null: bool  # over no rows it is NULL


def read_name(text: str) -> AggregateName | None:
    """Reads a name, which levels in brackets may follow."""
    if not (parts := _NAME.fullmatch(text.partition("(")[0].strip().lower())):
        return None
    base, or_null, inner_if, merge, state, outer_if = parts.groups()
    if (function := _SYNONYMS.get(base, base)) not in (*PLAIN, *QUANTILES, "count", "uniq"):
        return None
    conditional = bool(outer_if or (inner_if and not merge))
    many = base.startswith("quantiles")
    return AggregateName(function, many, conditional, bool(merge), state == "state", bool(or_null))


def levels_and_arguments(call: exp.Expr) -> tuple[list[exp.Expr], list[exp.Expr]]:
    """Splits an aggregate's call, as in quantile(0.9)(ms). The * of count(*) is no argument."""
    levels, given = (call.expressions, call.args["params"]) if call.args.get("params") else ([], call.expressions)
    return levels, [argument for argument in given if not isinstance(argument, exp.Star)]
