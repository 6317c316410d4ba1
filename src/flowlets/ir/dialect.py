"""Reads and writes DuckDB's SQL as trees. Function calls stay as written, so DuckDB runs what the author meant."""

from __future__ import annotations

import logging
import re
import sys
from typing import Any

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.generator import Generator
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import Token, TokenType

from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location, TooLarge
from flowlets.model.names import quote_name, quote_text

Tree = exp.Expr

_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
_UNIT_WORDS = ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND")
_OPENS = {TokenType.L_PAREN: 1, TokenType.L_BRACKET: 1, TokenType.L_BRACE: 1}
_CLOSES = {TokenType.R_PAREN: -1, TokenType.R_BRACKET: -1, TokenType.R_BRACE: -1}
_DEPTH = _OPENS | _CLOSES

logging.getLogger("sqlglot").setLevel(logging.ERROR)
sys.setrecursionlimit(max(sys.getrecursionlimit(), 50 * limits.NESTING))  # the parser takes 25 calls for each bracket


class SqlSyntaxError(FlowletsError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause, place=Location(spot=(line - 1, 0) if line else None))


class _AsWritten(DuckDB):
    def to_json_path(self, path: Tree | None) -> Tree | None:
        return path


DIALECT = _AsWritten()


class _Parser(DuckDBParser):
    FUNCTIONS = {}
    FUNCTION_PARSERS = {name: DuckDBParser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX}
    NO_PAREN_FUNCTION_PARSERS = {
        name: DuckDBParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE", "MAP", "@")
    }
    STATEMENT_PARSERS = {
        token: parse for token, parse in DuckDBParser.STATEMENT_PARSERS.items() if token != TokenType.MERGE
    }
    LAMBDAS = {token: parse for token, parse in DuckDBParser.LAMBDAS.items() if token != TokenType.ARROW}

    def _parse_types(self, *arguments: Any, **options: Any) -> Any:
        """DuckDB has no LIST<INT>, so `list < 3` and `range < 3` compare a column."""
        if self._next and self._next.token_type == TokenType.LT and self._curr.token_type in self.NESTED_TYPE_TOKENS:
            return None
        return super()._parse_types(*arguments, **options)

    def _parse_simplified_pivot(self, is_unpivot: bool | None = None) -> Any:
        """Parse a PIVOT statement.

        sqlglot knows no ORDER BY or LIMIT after a PIVOT statement, so they go on a SELECT around it.
        """
        pivot = super()._parse_simplified_pivot(is_unpivot)
        if not self._match_set((TokenType.ORDER_BY, TokenType.LIMIT, TokenType.OFFSET), advance=False):
            return pivot
        around = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Subquery(this=pivot)))
        return self._parse_query_modifiers(around)


class _Generator(DuckDBGenerator):
    MULTI_ARG_DISTINCT = True  # as in string_agg(DISTINCT name, ', ')

    def interval_sql(self, expression: exp.Interval) -> str:
        """Write an INTERVAL.

        The parser splits '5 mins' in two, but only a unit's full name may stand outside the quotes.
        """
        amount, unit = expression.this, expression.text("unit").upper()
        if amount and amount.is_string and unit and unit.removesuffix("S") not in _UNIT_WORDS:
            return f"INTERVAL {quote_text(f'{amount.name} {unit}')}"
        return super().interval_sql(expression)

    # These look at which function they are around, and to them every call is unknown.
    def ignorenulls_sql(self, expression: exp.IgnoreNulls) -> str:
        inner = self.sql(expression, "this")
        return f"{inner} IGNORE NULLS" if expression.arg_key == "expressions" else f"{inner[:-1]} IGNORE NULLS)"

    def respectnulls_sql(self, expression: exp.RespectNulls) -> str:
        return self.sql(expression, "this")

    def withingroup_sql(self, expression: exp.WithinGroup) -> str:
        return Generator.withingroup_sql(self, expression)

    def datatype_sql(self, expression: exp.DataType) -> str:
        return expression.meta.get("spelling") or super().datatype_sql(expression)


def parse(text: str) -> list[Tree]:
    """Parse `text` into its statements."""
    try:
        tokens = DIALECT.tokenize(text)
        _refuse_deep_nesting(tokens)
        trees = _Parser(dialect=DIALECT).parse(tokens, text)
    except ParseError as error:
        raise (_too_deep() if isinstance(error.__cause__, RecursionError) else _syntax_error(error)) from None
    except SqlglotError:
        raise SqlSyntaxError("syntax error: a quote or comment is never closed") from None
    except RecursionError:
        raise _too_deep() from None
    statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    _refuse_deep_trees(statements)
    return statements


def to_sql(tree: Tree, *, pretty: bool = False) -> str:
    generator = _Generator(dialect=DIALECT, normalize_functions=False, comments=False, pretty=pretty)
    try:
        return generator.generate(tree, copy=False)
    except RecursionError:
        raise _too_deep() from None


def select_sql(query: exp.Select) -> tuple[list[str], str]:
    """Write the text of each projection, and of the clauses after them."""
    clauses = exp.Select()
    clauses.args = {**query.args, "expressions": []}  # not through `set`, which would take the nodes from `query`
    return [_projection_sql(node) for node in query.expressions], to_sql(clauses).removeprefix("SELECT")


def _projection_sql(projection: Tree) -> str:
    """Write one projection.

    Most projections hand a column on, and with hundreds of them the generator would be most of the planning.
    """
    if type(projection) is exp.Column and not projection.args.get("table"):
        return quote_name(projection.args["this"].args["this"])
    return to_sql(projection)


def _refuse_deep_trees(level: list[Tree]) -> None:
    """Refuse a tree with too many levels. A long sum has no brackets, but each of its terms is a level."""
    for _ in range(limits.EXPRESSION_DEPTH):
        if not (level := [child for node in level for child in node.iter_expressions()]):
            return
    raise _too_deep()


def _too_deep() -> TooLarge:
    return TooLarge("the SQL is nested too deeply", "split it up, or write a long OR as IN (…)")


def _refuse_deep_nesting(tokens: list[Token]) -> None:
    depth = 0
    for token in tokens:
        depth += _DEPTH.get(token.token_type, 0)
        limits.at_most(depth, limits.NESTING, "levels of nested brackets")


def _syntax_error(error: ParseError) -> SqlSyntaxError:
    details = error.errors[0] if error.errors else {}
    near = details.get("highlight") or ""
    expected = re.match(r"Expect(?:ing|ed) (\S+)$", details.get("description") or "")
    cause = f"syntax error near {near!r}" + (f": expected {expected[1]}" if expected else "")
    ours = SqlSyntaxError(cause)
    ours.sql_from_here = near + (details.get("end_context") or "")
    return ours
