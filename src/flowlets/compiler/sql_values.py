"""Keeps a SQL step's params exact, where DuckDB would round their text or overflow their type."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from sqlglot import exp

from flowlets.compiler.sql_relation import rewritten
from flowlets.model.errors import FlowletsError
from flowlets.ops import trees
from flowlets.ops.arithmetic import read_quoted_operands
from flowlets.ops.dialect import Tree
from flowlets.ops.functions import COUNTS, called
from flowlets.ops.relation import Relation
from flowlets.ops.scope import Scope

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.IntDiv, exp.Mod, exp.Neg)
_COUNTING = (*COUNTS, "sum", "length")


def with_exact_values(step: Relation, scope: Scope) -> Relation:
    """Each change is kept only if the query still binds: a date, for one, takes an INTEGER but no BIGINT."""
    if not step.values:
        return step
    for change in (_read_texts, _widen_factors, _widen_terms):
        assert step.tree and step.streams is not None
        query = step.tree.copy()
        change(query, step)
        if query != step.tree:
            with suppress(FlowletsError):
                step = rewritten(step, query, step.streams, scope)
    return step


def _read_texts(query: Tree, step: Relation) -> None:
    """Left alone, the text '1.4' equals the integer 1."""
    coined = {alias.alias.lower() for alias in query.find_all(exp.Alias) if not _hands_on(alias)}
    coined |= {name.name.lower() for alias in query.find_all(exp.TableAlias) for name in alias.columns}

    def type_of(node: Tree) -> str | None:
        node = node.unnest()
        if isinstance(node, _ARITHMETIC) or called(node) in _COUNTING:
            return "BIGINT"  # or another number, which an exact fraction suits as well
        if isinstance(node, exp.Cast):
            return "DATE" if node.to.is_type("date") else None
        if not isinstance(node, exp.Column) or node.name.lower() in coined:
            return None
        types = {found.type for rows in step.inputs if (found := rows.find(node.name))}
        return types.pop() if len(types) == 1 else None

    def text_of(node: Tree) -> str | None:
        return step.values.get(node.unnest().name) if isinstance(node.unnest(), exp.Placeholder) else None

    for node in list(query.walk()):
        read_quoted_operands(node, type_of, text_of)


def _hands_on(alias: exp.Alias) -> bool:
    return isinstance(alias.this, exp.Column) and alias.this.name.lower() == alias.alias.lower()


def _widen_factors(query: Tree, _: Relation) -> None:
    _widen_operands(query.find_all(exp.Mul))


def _widen_terms(query: Tree, _: Relation) -> None:
    _widen_operands(query.find_all(exp.Add, exp.Sub))


def _widen_operands(operators: Iterable[Tree]) -> None:
    for operand in [side for operator in operators for side in operator.iter_expressions()]:
        while isinstance(operand, exp.Paren | exp.Neg):
            operand = operand.this
        if isinstance(operand, exp.Cast) and isinstance(operand.this, exp.Placeholder) and operand.to.is_type("int"):
            operand.set("to", trees.data_type("BIGINT"))
