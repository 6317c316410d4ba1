"""Tells the faults of a definition from those of the input that was made up for it."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, UnknownColumn, WrongType
from flowlets.model.params import Arguments, Param
from flowlets.model.placeholders import Substitution, names_in
from flowlets.ops.base import Role
from flowlets.ops.expressions import parse_expression
from flowlets.ops.scope import Backend
from flowlets.ops.templates import rewrite, substitute
from flowlets.runtime.engine import EngineError


def may_be_the_guess(
    backend: Backend, fault: FlowletsError, ops: Sequence[Table], params: Sequence[Param], arguments: Arguments
) -> bool:
    """Whether other input might mend `fault`, which the last of `ops` raised."""
    *before, op = ops
    made_up = guessed_params(op, params)
    if isinstance(fault, UnknownColumn):
        # A param may be meant for a column that earlier ops kept or made, unless they removed that very param.
        named = {param.name for param in made_up if param.name in fault.name or param.type == "string"}
        removed = names_in([each.get("columns") for each in before if each.get("op") in ("drop", "rename")])
        return bool(named) and named.isdisjoint(removed)
    if isinstance(fault, WrongType):
        expressions = _expressions(op, arguments)
        _require_known_calls(backend, expressions)
        return bool(names_in(op)) or not expressions or any(tree.find(exp.Column) for tree in expressions)
    if isinstance(fault, EngineError):
        return any(param.type in ("string", "number") for param in made_up)
    try:
        _expressions(op, arguments)
    except FlowletsError:
        return False
    field = op.get(str(fault.place.keys[2])) if len(fault.place.keys) > 2 else None
    has_guessed_text = any(param.type == "string" for param in guessed_params(field, params))
    return has_guessed_text and "unknown function" not in fault.cause


def guessed_params(template: object, params: Sequence[Param]) -> list[Param]:
    """Those that `template` uses, and that had to be given a value out of thin air."""
    used = {name.lower() for name in names_in(template)}
    return [param for param in params if param.default is None and not param.choices and param.name.lower() in used]


def _expressions(op: Table, arguments: Arguments) -> list[exp.Expr]:
    found = []

    def note(text: str, role: Role) -> str:
        if role is Role.EXPRESSION:
            found.append(parse_expression(text))
        return text

    rewrite(substitute(op, Substitution(arguments)), note)
    return found


def _require_known_calls(backend: Backend, expressions: Sequence[exp.Expr]) -> None:
    """NULL suits every type, so a call that refuses NULLs has the wrong name or the wrong number of arguments."""
    for call in (call for tree in expressions for call in tree.find_all(exp.Anonymous)):
        if not _is_plain(call):
            continue
        try:
            backend.describe(f"SELECT {call.name}({', '.join('NULL' for _ in call.expressions)})", {})
        except FlowletsError as error:
            if error.cause.startswith("unknown function"):
                raise
            if error.cause.startswith("there is no"):
                raise FlowletsError(f"{call.name}() does not take {len(call.expressions)} arguments") from None


def _is_plain(call: exp.Anonymous) -> bool:
    """Whether the engine has a function of that name, and each argument is a value."""
    if call.name.lower() == "divide" or not call.name.isidentifier() or isinstance(call.parent, exp.WithinGroup):
        return False
    return not call.find(exp.Lambda, exp.PropertyEQ, exp.Kwarg, exp.Distinct, exp.Order)
