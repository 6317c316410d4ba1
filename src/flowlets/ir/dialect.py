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

TAKES_NO_ALIAS = "takes no alias"  # in the meta of a table

_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
_UNIT_WORDS = ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND")
_REPORTS = {TokenType.DESC: "describe", TokenType.DESCRIBE: "describe", TokenType.SUMMARIZE: "summarize"}
_HISTOGRAMS = ("histogram", "histogram_values")
_OPENS = {TokenType.L_PAREN: 1, TokenType.L_BRACKET: 1, TokenType.L_BRACE: 1}
_CLOSES = {TokenType.R_PAREN: -1, TokenType.R_BRACKET: -1, TokenType.R_BRACE: -1}
_DEPTH = _OPENS | _CLOSES

logging.getLogger("sqlglot").setLevel(logging.ERROR)
sys.setrecursionlimit(max(sys.getrecursionlimit(), 50 * limits.NESTING))  # the parser takes 25 calls for each bracket


class SqlSyntaxError(FlowletsError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause, place=Location(spot=(line - 1, 0) if line else None))


class _ExportState(exp.Expression):
    """An aggregate with EXPORT_STATE."""


class _AsWritten(DuckDB):
    class Tokenizer(DuckDB.Tokenizer):
        HEX_STRINGS = [("x'", "'"), ("X'", "'")]
        BIT_STRINGS = [("b'", "'"), ("B'", "'")]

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
    } | dict.fromkeys(_REPORTS, lambda self: self._parse_report())
    PRIMARY_PARSERS = DuckDBParser.PRIMARY_PARSERS | dict.fromkeys(
        (TokenType.HEX_STRING, TokenType.BIT_STRING),
        lambda self, token: exp.Var(this=self.sql[token.start : token.end + 1]),
    )
    FUNC_TOKENS = DuckDBParser.FUNC_TOKENS | {TokenType.APPLY}
    LAMBDAS = {token: parse for token, parse in DuckDBParser.LAMBDAS.items() if token != TokenType.ARROW}

    def _parse_types(self, *arguments: Any, **options: Any) -> Any:
        """DuckDB has no LIST<INT>, so `list < 3` and `range < 3` compare a column."""
        if self._next and self._next.token_type == TokenType.LT and self._curr.token_type in self.NESTED_TYPE_TOKENS:
            return None
        return super()._parse_types(*arguments, **options)

    def _parse_primary(self) -> Any:
        """Keep .5 from becoming 0.5, which has another type, and (1,) from becoming (1)."""
        if self._match_pair(TokenType.DOT, TokenType.NUMBER):
            return exp.Literal(this=f".{self._prev.text}", is_string=False)
        if self._curr.token_type == TokenType.L_PAREN and self._next.text.upper() == "LAMBDA":
            return self._try_parse(lambda: self._parse_wrapped(self._parse_lambda)) or super()._parse_primary()
        value = super()._parse_primary()
        is_single = isinstance(value, exp.Tuple) and len(value.expressions) == 1
        return exp.Anonymous(this="row", expressions=value.expressions) if value and is_single else value

    def _parse_function_call(self, *arguments: Any, **options: Any) -> Any:
        """A name in quotes has no syntax of its own: "position"(a, b) looks for b in a."""
        if self._curr.token_type == TokenType.IDENTIFIER:
            options["anonymous"] = True
        call = super()._parse_function_call(*arguments, **options)
        return _ExportState(this=call) if call and self._match_text_seq("EXPORT_STATE") else call

    def _parse_star_ops(self) -> Any:
        star = super()._parse_star_ops()
        return exp.Anonymous(this="unpack", expressions=[star]) if isinstance(star, exp.Anonymous) else star

    def _parse_wrapped_id_vars(self, optional: bool = False) -> Any:
        if self._prev.text.upper() == "KEY":  # USING KEY takes aggregates too
            return self._parse_wrapped_csv(self._parse_expression)
        return super()._parse_wrapped_id_vars(optional)

    def _parse_select_query(self, *arguments: Any, **options: Any) -> Any:
        if self._match_set(_REPORTS):
            return self._parse_report()
        return super()._parse_select_query(*arguments, **options)

    def _parse_report(self) -> exp.Select:
        """Parse DESCRIBE or SUMMARIZE as a table function of a query, which no analysis of a tree looks through."""
        report = _REPORTS[self._prev.token_type]
        self._match(TokenType.TABLE)
        subject = self._parse_select(nested=True, table=self._curr.token_type == TokenType.L_PAREN)
        call = exp.Anonymous(
            this=report, expressions=[exp.Subquery(this=subject or _all_of(self._parse_table_parts()))]
        )
        return exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Table(this=call)))

    def _parse_table_parts(self, *arguments: Any, **options: Any) -> Any:
        """Parse the table that a histogram names as a query, so that it counts as read."""
        table = super()._parse_table_parts(*arguments, **options)
        call = table and table.this
        if isinstance(call, exp.Anonymous) and call.name.lower() in _HISTOGRAMS:
            named = next(iter(call.expressions), None)
            if not (isinstance(named, exp.Column | exp.Literal) and named.name.isidentifier()) or named.text("table"):
                raise SqlSyntaxError(f"{call.name}() takes the plain name of a stream first")
            name = exp.Identifier(this=named.name, quoted=True)
            name.update_positions(named.this if isinstance(named, exp.Column) else named)
            named.replace(exp.Subquery(this=_all_of(exp.Table(this=name))))
        return table

    def _parse_join(self, *arguments: Any, **options: Any) -> Any:
        """Parse a NEAREST join as the lateral one that it stands for, or it would pass for a cross join."""
        join = super()._parse_join(*arguments, **options)
        if not join or not (nearest := join.args.pop("nearest", None)):
            return join
        table, score = join.this, nearest.this
        order = exp.Ordered(this=score.copy(), desc=nearest.args.get("similarity") or None, nulls_first=False)
        rows = exp.Select(expressions=[exp.Star()], from_=exp.From(this=table))
        rows = rows.where(exp.Paren(this=score).is_(exp.Null()).not_()).order_by(order)
        alias = exp.TableAlias(this=exp.to_identifier(table.alias_or_name or "nearest", quoted=True))
        join.set("this", exp.Lateral(this=rows.limit(nearest.args.get("count") or 1).subquery(), alias=alias))
        join.set("on", exp.true())
        return join

    def _parse_simplified_pivot(self, is_unpivot: bool | None = None) -> Any:
        """Parse a PIVOT statement.

        sqlglot knows no ORDER BY or LIMIT after a PIVOT statement, so they go on a SELECT around it.
        """
        pivot = super()._parse_simplified_pivot(is_unpivot)
        if pivot.args.get("using") and self._curr.token_type in (*self.TERM, *self.FACTOR):  # it read only a call
            self._retreat(max(at for at in range(self._index) if self._tokens[at].token_type == TokenType.USING) + 1)
            pivot.set("using", self._parse_csv(self._parse_expression))
            pivot.set("group", self._parse_group())
        if not self._match_set((TokenType.ORDER_BY, TokenType.LIMIT, TokenType.OFFSET), advance=False):
            return pivot
        around = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Subquery(this=pivot)))
        return self._parse_query_modifiers(around)


def _all_of(table: Tree | None) -> exp.Select:
    if not table:
        raise SqlSyntaxError("syntax error: expected a table or a query")
    table.meta[TAKES_NO_ALIAS] = True
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=table))


class _Generator(DuckDBGenerator):
    MULTI_ARG_DISTINCT = True  # as in string_agg(DISTINCT name, ', ')
    TYPE_MAPPING = DuckDBGenerator.TYPE_MAPPING | {exp.DataType.Type.FLOAT: "FLOAT"}  # REAL takes no size
    TRANSFORMS = DuckDBGenerator.TRANSFORMS | {
        exp.StartsWith: lambda self, node: self.binary(node, "^@"),  # as a call it would bind otherwise
        _ExportState: lambda self, node: f"{self.sql(node, 'this')} EXPORT_STATE",
    }

    def anonymous_sql(self, expression: exp.Anonymous) -> str:
        if isinstance(expression.parent, exp.Table) and expression.expressions:
            name, (subject, *others) = expression.name.lower(), expression.expressions
            if name in _REPORTS.values():
                return f"({name.upper()} {self.sql(subject)})"
            if name in _HISTOGRAMS and (table := subject.find(exp.Table)):
                return self.func(name, table.this, *others)
        return super().anonymous_sql(expression)

    def pivot_sql(self, expression: exp.Pivot) -> str:
        if expression.this and not expression.expressions:  # sqlglot would write an UNPIVOT
            using = self.expressions(expression, key="using", flat=True)
            parts = self.sql(expression, "this"), f" USING {using}" if using else "", self.sql(expression, "group")
            return self.prepend_ctes(expression, f"PIVOT {''.join(parts)}")
        return super().pivot_sql(expression)

    def limitoptions_sql(self, expression: exp.LimitOptions) -> str:
        text, limit = super().limitoptions_sql(expression), expression.parent
        is_plain = not limit or isinstance(limit.expression, exp.Literal)
        return text if is_plain else text.replace("PERCENT", "%")  # the word follows only a plain number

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
        if "nearest" in text.lower():  # EXACT is the default, and sqlglot takes it for an alias
            words = [token.text.upper() for token in tokens]
            tokens = [token for at, token in enumerate(tokens) if words[at : at + 2] != ["EXACT", "NEAREST"]]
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
