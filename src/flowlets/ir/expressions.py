"""Turns an author's expression into a tree over known columns, and refuses whatever is more than a value."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, parse
from flowlets.ir.functions import called
from flowlets.ir.relation import Relation
from flowlets.model import limits
from flowlets.model.errors import FlowletsError

Level = Literal["row", "aggregate", "window"]

_SESSION_WORDS = (exp.CurrentUser, exp.CurrentRole, exp.CurrentCatalog, exp.SessionUser)


def read_expression(text: str, rows: Relation, level: Level = "row") -> exp.Paren:
    """Parse an expression and resolve its columns.

    The tree comes in a Paren, so that its top can be replaced like any other node.
    """
    holder = exp.Paren(this=parse_expression(text).copy())
    for call in holder.find_all(exp.Anonymous):
        _refuse_misplaced_call(call, level)
    for node in list(holder.find_all(exp.Column)):
        if not is_loop_variable(node):
            first, *fields = node.parts
            resolved: Tree = trees.column(rows.column(first.name).name)
            for part in fields:
                resolved = exp.Dot(this=resolved, expression=trees.name(part.name))
            node.replace(resolved)
    return holder


@lru_cache(maxsize=2048)
def parse_expression(text: str) -> Tree:
    """Parse and check one expression. The result is shared: copy it before changing it."""
    limits.at_most(len(text), limits.EXPRESSION_CHARACTERS, "characters in an expression")
    statements = parse(text)
    if len(statements) != 1:
        raise FlowletsError("an expression cannot hold a second statement" if statements else "the expression is empty")
    holder = exp.Paren(this=statements[0])
    if holder.find(exp.Query, bfs=False) or holder.find(exp.Table):
        raise FlowletsError("an expression cannot hold a subquery", "use the join op, or a SQL step")
    if isinstance(holder.this, exp.Alias):
        fix = 'check for a missing operator; a name with a space goes in "double quotes"'
        raise FlowletsError(f"syntax error near {holder.this.alias!r}: an expression takes no alias", fix)
    if not isinstance(holder.this, _VALUES):
        raise FlowletsError(f"{text.strip()[:60]!r} is not an expression")
    unchain_calls(holder)
    for node in list(holder.walk()):
        _refuse_non_scalar(node)
        if isinstance(node, _SESSION_WORDS):  # people have columns of these names, and the engine has no users
            node.replace(trees.column(node.sql_name().lower()))
    tree: Tree = holder.this.pop()
    return tree


_VALUES = (exp.Condition, exp.Interval, exp.Tuple, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup,
           exp.AtTimeZone, exp.ByteString, exp.RawString, exp.Paren)  # fmt: skip


def window_calls(holder: Tree) -> list[tuple[str, Tree]]:
    """List each aggregate or window function by name, with its FILTER or IGNORE NULLS: what an OVER goes after."""
    calls = []
    for call in holder.find_all(exp.Anonymous):
        if (name := call.name.lower()) in functions.AGGREGATES or name in functions.WINDOWS:
            whole: Tree = call
            while isinstance(whole.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls) and whole.arg_key == "this":
                whole = whole.parent
            calls.append((name, whole))
    return calls


def unchain_calls(holder: Tree) -> None:
    """Write a.lower() as lower(a), so that its column and its function are seen."""
    for dot in reversed(list(holder.find_all(exp.Dot))):
        if isinstance(dot.this, exp.Identifier) and not _is_lambda_parameter(dot.this):
            dot.set("this", exp.Column(this=dot.this))
        if isinstance(dot.expression, exp.Anonymous):
            dot.replace(trees.call(dot.expression.name, dot.this, *dot.expression.expressions))


def _is_lambda_parameter(node: exp.Identifier) -> bool:
    scope = node.find_ancestor(exp.Lambda)
    while scope and all(parameter.name.lower() != node.name.lower() for parameter in scope.expressions):
        scope = scope.find_ancestor(exp.Lambda)
    return scope is not None


def is_loop_variable(node: exp.Column) -> bool:
    if isinstance(node.parent, exp.Collate) and node.arg_key == "expression":
        return True  # not a variable, but no column either
    loop = node.find_ancestor(exp.Comprehension)
    while loop:
        variables = [variable.name.lower() for variable in (loop.expression, loop.args.get("position")) if variable]
        if node.parts[0].name.lower() in variables and node is not loop.args.get("iterator"):
            return True
        loop = loop.find_ancestor(exp.Comprehension)
    return False


def _refuse_non_scalar(node: Tree) -> None:
    name = called(node)
    if name in functions.SPREADING:
        raise FlowletsError(f"{name}() gives more than one value", "use the unnest op, or a SQL step")
    if name in functions.FORBIDDEN:
        raise FlowletsError(f"{name}() is not allowed: it reads or changes the engine's state")
    if isinstance(node, exp.Window):
        raise FlowletsError("an expression cannot hold OVER", "use the window op, with partition_by and order_by")
    counted = isinstance(node, exp.Star) and node.parent is not None and called(node.parent) == "count"
    if isinstance(node, exp.Star | exp.PositionalColumn) and not counted:
        raise FlowletsError("an expression cannot use * or #: name each column")


def _refuse_misplaced_call(node: exp.Anonymous, level: Level) -> None:
    name = called(node)
    if name in functions.WINDOWS and level != "window":
        raise FlowletsError(f"{name}() is a window function", "use the window op")
    if name in functions.AGGREGATES and level == "row":
        raise FlowletsError(
            f"{name}() is an aggregate, and this expression sees one row", "use the aggregate or window op"
        )
