"""divide(a, b, scale): the exact quotient, for money. DuckDB's own division is floating point."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from flowlets.model.errors import FlowletsError, WrongType
from flowlets.model.tables import NULL_TYPE, decimal_scale, is_float, is_number
from flowlets.ops import trees
from flowlets.ops.dialect import Tree

_FLOAT_SCALE = 10  # how much of a float it keeps, at least


def divide(dividend: Tree, divisor: Tree, scale_text: str | None, type_of: Callable[[Tree], str | None]) -> Tree:
    """Divide as whole numbers to one more digit, which decides the rounding: half away from zero."""
    if not (scale_text and scale_text.isdigit() and int(scale_text) <= 18):
        raise FlowletsError("the scale of divide(a, b, scale) must be a whole number from 0 to 18")
    scale = int(scale_text)
    (top, top_scale), (bottom, bottom_scale) = (
        _as_whole(side, type_of(side) or "DOUBLE", max(_FLOAT_SCALE, scale + 1)) for side in (dividend, divisor)
    )
    shift = bottom_scale + scale + 1 - top_scale
    top, bottom = _times_ten(top, max(shift, 0)), _times_ten(bottom, max(-shift, 0))
    units = trees.sql("$a // nullif($b, 0)", a=top, b=bottom)
    unit = exp.Literal(this=f"0.{'0' * scale}1", is_string=False)
    quotient = trees.sql("$n * $unit", n=trees.cast(units, "DECIMAL(38,0)"), unit=unit)
    quotient = trees.call("round", quotient, trees.number(scale))
    return trees.cast(quotient, f"DECIMAL(38,{scale})")


def _as_whole(number: Tree, type_name: str, float_scale: int) -> tuple[Tree, int]:
    if not is_number(type_name) and type_name != NULL_TYPE:
        raise WrongType(f"divide() takes numbers, not {type_name}", "cast it first")
    scale = float_scale if is_float(type_name) else decimal_scale(type_name) or 0
    exact = trees.cast(number.copy(), f"DECIMAL(38,{scale})") if scale else number.copy()
    return trees.cast(_times_ten(exact, scale), "HUGEINT"), scale


def _times_ten(number: Tree, power: int) -> Tree:
    return trees.sql("$n * $factor", n=number, factor=trees.number(10**power)) if power else number
