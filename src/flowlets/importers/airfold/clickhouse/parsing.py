"""Parses ClickHouse text to sqlglot trees in which every call keeps its own name and arguments."""

from __future__ import annotations

import re

from sqlglot import exp
from sqlglot.dialects.clickhouse import ClickHouse
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.clickhouse import ClickHouseParser
from sqlglot.tokenizer_core import TokenType

from flowlets.model.errors import FlowletsError, TooLarge

PARAM = re.compile(r"__param_(\d+)__")  # stands in the SQL for each {{ }}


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
