"""Rewrites the places where DuckDB's arithmetic would overflow, round or divide by zero unasked."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from sqlglot import exp

from flowlets.model.errors import FlowletsError, WrongType
from flowlets.model.tables import decimal_scale, is_float, is_integer, is_number
from flowlets.ops import trees
from flowlets.ops.dialect import Tree
from flowlets.ops.functions import called

# None where the type cannot be told, as inside a lambda.
TypeOf = Callable[[Tree], str | None]
TextOf = Callable[[Tree], str | None]  # of a literal or a bound value

_FLOAT_SCALE = 10  # how much of a float `divide` keeps
_CHOOSERS = ("coalesce", "ifnull", "greatest", "least", "list_value")


def make_exact(holder: Tree, type_of: TypeOf, text_of: TextOf) -> None:
    for node in reversed(list(holder.walk(bfs=True))):
        name, arguments = called(node), node.expressions
        if isinstance(node, exp.Div | exp.IntDiv | exp.Mod):
            _null_if_zero(node.expression)
        elif name in ("divide", "mod", "fdiv", "fmod") and len(arguments) == 2:
            _null_if_zero(arguments[1])
        elif name == "divide" and len(arguments) == 3:
            node.replace(_divide(arguments[0], arguments[1], text_of(arguments[2]), type_of))
        elif isinstance(node, exp.Mul):
            _widen_factor(node, type_of, text_of)
        elif isinstance(node, exp.Case):
            _keep_scale([*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")], type_of)
        elif name in _CHOOSERS or isinstance(node, exp.Array):
            _keep_scale(arguments, type_of)
        elif name == "if":
            _keep_scale(arguments[1:], type_of)
        elif isinstance(
            node, exp.EQ | exp.NEQ | exp.GT | exp.GTE | exp.LT | exp.LTE | exp.NullSafeEQ | exp.NullSafeNEQ
        ):
            _compare_exactly(node.this, [node.expression], type_of, text_of)
            _compare_exactly(node.expression, [node.this], type_of, text_of)
        elif isinstance(node, exp.In):
            _compare_exactly(node.this, arguments, type_of, text_of)


def common_number_type(types: Sequence[str]) -> str:
    """A type that keeps every digit after the point. DuckDB's own choice keeps those before it, and rounds."""
    if any(map(is_float, types)):
        return "DOUBLE"
    if all(map(is_integer, types)) and not {"HUGEINT", "UHUGEINT", "UBIGINT"} & set(types):
        return "BIGINT"
    scale = max(decimal_scale(each) or 0 for each in types)
    return f"DECIMAL({min(38, max(map(_whole_digits, types)) + scale)},{scale})"


def _whole_digits(type_name: str) -> int:
    if is_integer(type_name):
        return 38 if "HUGE" in type_name else 20
    return int(type_name.removeprefix("DECIMAL(").partition(",")[0]) - (decimal_scale(type_name) or 0)


def _recast(node: Tree, to: str) -> None:
    node.replace(trees.cast(node.copy(), to))


def _null_if_zero(divisor: Tree) -> None:
    if not (isinstance(divisor, exp.Literal) and divisor.is_number and divisor.name.strip("0.")[:1].isdigit()):
        divisor.replace(trees.call("nullif", divisor.copy(), trees.number(0)))


def _widen_factor(product: exp.Mul, type_of: TypeOf, text_of: TextOf) -> None:
    """A product of narrow numbers stays narrow in DuckDB, and overflows."""
    type_name = type_of(product) or ""
    scale = decimal_scale(type_name)
    if scale is None or (is_integer(type_name) and "BIGINT" in type_name) or _whole_digits(type_name) + scale > 20:
        return
    if is_integer(type_name):
        if _size(product, text_of) >= 2**31:  # a small constant stays INTEGER, which is what date arithmetic takes
            _recast(product.this, "BIGINT")
    elif _whole_digits(type_name) + scale == 18 and (own := decimal_scale(type_of(product.this) or "")) is not None:
        _recast(product.this, f"DECIMAL({19 + own},{own})")


def _size(number: Tree, text_of: TextOf) -> float:
    """The most that a whole number can be."""
    if (text := (text_of(number) or "").lstrip("-")).isdigit():
        return int(text)
    if isinstance(number, exp.Paren | exp.Neg):
        return _size(number.this, text_of)
    if isinstance(number, exp.Mul | exp.Add | exp.Sub):
        left, right = (max(_size(side, text_of), 1) for side in (number.this, number.expression))
        return left * right if isinstance(number, exp.Mul) else left + right
    return math.inf


def _keep_scale(branches: Sequence[Tree | None], type_of: TypeOf) -> None:
    typed = [(branch, type_of(branch) or "") for branch in branches if branch and not _is_text(branch)]
    exact = [(branch, type_name) for branch, type_name in typed if decimal_scale(type_name) is not None]
    if len({decimal_scale(type_name) for _, type_name in exact}) > 1:
        common = common_number_type([type_name for _, type_name in exact])
        for branch, _ in exact if common.startswith("DECIMAL(38") else ():
            _recast(branch, common)


def _is_text(node: Tree) -> bool:
    return isinstance(node, exp.Null) or node.is_string


def _compare_exactly(subject: Tree, others: Sequence[Tree], type_of: TypeOf, text_of: TextOf) -> None:
    """DuckDB rounds '1.4' to compare it with an integer, and finds it equal to 1."""
    for other in others:
        whole, _, fraction = (text_of(other) or "").strip().lstrip("+-").partition(".")
        if fraction.isdigit() and (whole + fraction).isdigit() and len(whole + fraction) < 38 and not other.is_number:
            scale = decimal_scale(type_of(subject) or "")
            if scale is not None and scale < len(fraction):
                _recast(other, f"DECIMAL({len(whole + fraction)},{len(fraction)})")


def _divide(dividend: Tree, divisor: Tree, scale_text: str | None, type_of: TypeOf) -> Tree:
    """Divide as whole numbers to one more digit, which decides the rounding: half away from zero."""
    if not (scale_text and scale_text.isdigit() and int(scale_text) <= 18):
        raise FlowletsError("the scale of divide(a, b, scale) must be a whole number from 0 to 18")
    scale = int(scale_text)
    (top, top_scale), (bottom, bottom_scale) = (_as_whole(side, type_of) for side in (dividend, divisor))
    shift = bottom_scale + scale + 1 - top_scale
    top, bottom = _times_ten(top, max(shift, 0)), _times_ten(bottom, max(-shift, 0))
    units = trees.sql("$a // nullif($b, 0)", a=top, b=bottom)
    unit = exp.Literal(this=f"0.{'0' * scale}1", is_string=False)
    quotient = trees.sql("$n * $unit", n=trees.cast(units, "DECIMAL(38,0)"), unit=unit)
    quotient = trees.call("round", quotient, trees.number(scale))
    return trees.cast(quotient, f"DECIMAL(38,{scale})")


def _as_whole(number: Tree, type_of: TypeOf) -> tuple[Tree, int]:
    type_name = type_of(number) or "DOUBLE"
    if not is_number(type_name) and type_name != '"NULL"':
        raise WrongType(f"divide() takes numbers, not {type_name}", "cast it first")
    scale = _FLOAT_SCALE if is_float(type_name) else decimal_scale(type_name) or 0
    exact = trees.cast(number.copy(), f"DECIMAL(38,{scale})") if scale else number.copy()
    return trees.cast(_times_ten(exact, scale), "HUGEINT"), scale


def _times_ten(number: Tree, power: int) -> Tree:
    return trees.sql("$n * $factor", n=number, factor=trees.number(10**power)) if power else number
