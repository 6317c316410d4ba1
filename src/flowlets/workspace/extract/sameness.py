"""Whether two chains of ops do the same, though they spell it differently."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError
from flowlets.ops.base import Role
from flowlets.ops.dialect import to_sql
from flowlets.ops.expressions import parse_expression
from flowlets.ops.templates import ops_digest, rewrite
from flowlets.workspace.extract.slots import parseable

_CASELESS = (Role.COLUMN, Role.OTHER_COLUMN, Role.STREAM, Role.TYPE)


def same_ops(one: Sequence[Table], other: Sequence[Table]) -> bool:
    """Quotes, spacing, notes, defaults and the letter case of what is read do not count."""
    try:
        return ops_digest(list(map(_plainly, one))) == ops_digest(list(map(_plainly, other)))
    except FlowletsError:
        return False


def _plainly(op: Table) -> Table:
    fields = rewrite(op, _plain_text).items()
    return {
        key: raw[0] if isinstance(raw, list) and len(raw) == 1 and isinstance(raw[0], str) else raw
        for key, raw in fields
    }


def _plain_text(text: str, role: Role) -> str:
    if role is not Role.EXPRESSION:
        return text.lower() if role in _CASELESS else text
    holder = exp.Paren(this=parse_expression(parseable(text)).copy())
    for node in list(holder.walk()):
        if isinstance(node, exp.Column):
            node.parts[0].replace(exp.to_identifier(node.parts[0].name.lower(), quoted=True))
        elif isinstance(node, exp.Anonymous):
            node.set("this", node.name.lower())
        elif isinstance(node, exp.Neg) and node.this.is_number and not isinstance(node.parent, exp.Paren):
            node.replace(exp.Paren(this=node.copy()))  # as an argument is written
    return to_sql(holder)
