"""Rewrites the places where DuckDB's arithmetic would overflow, round, divide by zero or find no type."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import reduce

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.functions import called
from flowlets.model import values
from flowlets.model.errors import FlowletsError, WrongType
from flowlets.model.types import (
    INSTANT,
    NULL_TYPE,
    common_number_type,
    decimal_scale,
    is_decimal,
    is_float,
    is_integer,
    is_number,
    whole_digits,
)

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


# None where the type cannot be told, as inside a lambda.
TypeOf = Callable[[Tree], str | None]
TextOf = Callable[[Tree], str | None]  # of a literal or a bound value

_OPERATORS = (
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Between),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div),
)
_SHIFTS = ("lag", "lead")  # their default takes the type of their value
_CHOOSERS = ("coalesce", "ifnull", "greatest", "least", "list_value")


_TERMS = 30  # in one bracket of a long sum


def make_exact(holder: Tree, type_of: TypeOf, text_of: TextOf) -> None:
    type_of = _quick_on_sums(type_of)
    for node in reversed(list(holder.walk(bfs=True))):
        name = called(node)
        read_quoted_operands(node, type_of, text_of)
        _keep_scale(_alternatives(node), type_of, always=name in _SHIFTS)
        arguments = node.expressions
        if isinstance(node, exp.Div | exp.IntDiv | exp.Mod):
            _null_if_zero(node.expression)
        elif name in ("divide", "mod", "fdiv", "fmod") and len(arguments) == 2:
            _null_if_zero(arguments[1])
        elif name == "divide" and len(arguments) == 3:
            node.replace(divide(arguments[0], arguments[1], text_of(arguments[2]), type_of))
        elif isinstance(node, exp.Mul):
            _widen_factor(node, type_of, text_of)
        elif name in ("median", "quantile_cont", "percentile_cont") and arguments:
            _interpolate_exactly(node, type_of)
        elif isinstance(node, exp.Add | exp.Sub):
            _fit_terms(node, type_of, text_of)
        elif isinstance(node, exp.Interval):
            _keep_fraction(node, type_of, text_of)
    for total in list(holder.find_all(exp.Add, exp.Sub)):
        if total.arg_key != "this" or not isinstance(total.parent, exp.Add | exp.Sub):
            _bracket_long_sum(total, type_of)


def _bracket_long_sum(total: Tree, type_of: TypeOf) -> None:
    """Add many decimals in groups, which gives the same value. DuckDB's time grows with the cube of a sum's depth."""
    steps, first = [], total
    while isinstance(first, exp.Add | exp.Sub):
        steps.append((type(first), first.expression))
        first = first.this
    terms = [(exp.Add, first), *reversed(steps)]
    if len(terms) < 2 * _TERMS or not all(is_decimal(type_of(term) or "") for _, term in terms):
        return
    whole, groups = type_of(total), []
    for start in range(0, len(terms), _TERMS):
        (sign, term), *rest = terms[start : start + _TERMS]
        group = term.copy() if sign is exp.Add else exp.Neg(this=trees.wrapped(term.copy()))
        groups.append(
            exp.Paren(this=reduce(lambda left, step: step[0](this=left, expression=step[1].copy()), rest, group))
        )
    assert whole
    total.replace(
        trees.cast(
            reduce(lambda left, right: exp.Add(this=left, expression=right), groups[1:], trees.wrapped(groups[0])),
            whole,
        )
    )


def _quick_on_sums(type_of: TypeOf) -> TypeOf:
    """Find a long sum's type from that of all but its last term, rather than binding all of them once for each."""
    known: dict[int, tuple[Tree, str | None]] = {}  # the node is kept, so that no other gets its id

    def quick(node: Tree) -> str | None:
        if not isinstance(node, exp.Add | exp.Sub) or not isinstance(node.this, exp.Add | exp.Sub):
            return type_of(node)
        if id(node) not in known:
            rest = quick(node.this)
            last = type(node)(this=trees.cast(exp.Null(), rest), expression=node.expression.copy()) if rest else None
            known[id(node)] = node, type_of(last) if last else None
        return known[id(node)][1]

    return quick


def read_quoted_operands(node: Tree, type_of: TypeOf, text_of: TextOf) -> None:
    _read_quoted(_compared(node), type_of, text_of)
    _read_quoted(_alternatives(node), type_of, text_of)


def _compared(node: Tree) -> list[Tree | None]:
    """The operands that DuckDB brings to one type, in order to compare or combine them."""
    if isinstance(node, exp.Case):
        return [node.this, *(branch.this for branch in node.args["ifs"])] if node.this else []
    if isinstance(node, _OPERATORS) or called(node) == "nullif":
        return list(node.iter_expressions())
    return []


def _alternatives(node: Tree) -> list[Tree | None]:
    """The values of which the result is one."""
    name, arguments = called(node), node.expressions
    if isinstance(node, exp.Case):
        return [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
    if name in _CHOOSERS or isinstance(node, exp.Array):
        return list(arguments)
    return list(arguments[1:] if name == "if" else arguments[::2] if name in _SHIFTS else ())


def _recast(node: Tree, to: str) -> None:
    node.replace(trees.cast(node.copy(), to))


def _null_if_zero(divisor: Tree) -> None:
    if not (isinstance(divisor, exp.Literal) and divisor.is_number and divisor.name.strip("0.")[:1].isdigit()):
        divisor.replace(trees.call("nullif", divisor.copy(), trees.number(0)))


def _widen_factor(product: exp.Mul, type_of: TypeOf, text_of: TextOf) -> None:
    """A product of narrow numbers stays narrow in DuckDB, and overflows."""
    type_name = type_of(product) or ""
    scale = decimal_scale(type_name)
    if scale is None or "BIGINT" in type_name or whole_digits(type_name) + scale > 20:
        return
    if is_integer(type_name):
        if _size(product, text_of) >= 2**31:  # a small constant stays INTEGER, which is what date arithmetic takes
            _recast(product.this, "BIGINT")
    elif whole_digits(type_name) + scale == 18 and (own := decimal_scale(type_of(product.this) or "")) is not None:
        _recast(product.this, f"DECIMAL({19 + own},{own})")


def _fit_terms(total: Tree, type_of: TypeOf, text_of: TextOf) -> None:
    """A sum of two small constants stays INTEGER, and a date takes nothing wider."""
    if 2**31 <= _size(total, text_of) < 2**63:
        _recast(total.this, "BIGINT")
    elif text_of(total.this) is None and text_of(total.expression) is None:
        sides = {type_of(side): side for side in (total.this, total.expression)}
        if sides.keys() == {"DATE", "BIGINT"}:
            _recast(sides["BIGINT"], "INTEGER")


def _keep_fraction(interval: exp.Interval, type_of: TypeOf, text_of: TextOf) -> None:
    """DuckDB makes nothing of INTERVAL 0.5 HOUR."""
    amount, unit = interval.this, interval.text("unit")
    if not unit or "second" in unit.lower():
        return
    number = values.read_number(text_of(amount) or "") if amount.is_string else None
    type_name = values.type_of(number) if amount.is_string else type_of(amount) or ""
    if is_float(type_name) or decimal_scale(type_name):
        one = exp.Interval(this=trees.number(1), unit=interval.args["unit"].copy())
        interval.replace(trees.sql("($one * $times)", one=one, times=trees.cast(amount.copy(), "DOUBLE")))


def _size(number: Tree, text_of: TextOf) -> float:
    """The most that a whole number can be."""
    if (text := (text_of(number) or "").lstrip("-")).isdigit():
        return int(text)
    if isinstance(number, exp.Paren | exp.Neg):
        return _size(number.this, text_of)
    if isinstance(number, exp.Mul | exp.Add | exp.Sub):
        if (right := max(_size(number.expression, text_of), 1)) == math.inf:
            return right
        left = max(_size(number.this, text_of), 1)
        return left * right if isinstance(number, exp.Mul) else left + right
    return math.inf


def _keep_scale(branches: Sequence[Tree | None], type_of: TypeOf, *, always: bool) -> None:
    """DuckDB finds the common type itself, unless that takes all 38 digits."""
    typed = [(branch, type_of(branch) or "") for branch in branches if branch and not _is_text(branch)]
    exact = [(branch, type_name) for branch, type_name in typed if decimal_scale(type_name) is not None]
    if len({decimal_scale(type_name) for _, type_name in exact}) > 1:
        common = common_number_type([type_name for _, type_name in exact])
        for branch, _ in exact if always or common.startswith("DECIMAL(38") else ():
            _recast(branch, common)


def _is_text(node: Tree) -> bool:
    return isinstance(node, exp.Null) or _is_quoted(node)


def _is_quoted(node: Tree) -> bool:
    """Text that is written out or bound; a bound value of any other type has a cast around it."""
    return node.unnest().is_string or isinstance(node.unnest(), exp.Placeholder)


def _read_quoted(peers: Sequence[Tree | None], type_of: TypeOf, text_of: TextOf) -> None:
    """DuckDB gives quoted text the type of its peer, whatever that loses: 1 equals '1.4', and a date any time of it."""
    quoted = [(peer, text) for peer in peers if peer and _is_quoted(peer) and (text := text_of(peer))]
    finer = [(peer, value) for peer, text in quoted if (value := fraction_or_moment(text)) is not None]
    typed = next((peer for peer in peers if peer and not _is_text(peer)), None)
    for peer, value in finer if typed else ():
        if _would_lose(value, (typed and type_of(typed)) or ""):
            _recast(peer, values.type_of(value))


def fraction_or_moment(text: str) -> Decimal | datetime | None:
    """What quoted text may be taken for. Only the type of this shapes the SQL."""
    text = text.strip()
    number = values.read_number(text) if len(text) < 38 and "e" not in text.lower() else None
    return number if isinstance(number, Decimal) else None if values.read_date(text) else values.read_timestamp(text)


def _would_lose(value: Decimal | datetime, type_name: str) -> bool:
    if isinstance(value, datetime):
        return type_name == "DATE" or (type_name == "TIMESTAMP" and value.tzinfo is not None)
    scale = decimal_scale(type_name)
    return scale is not None and scale < -int(value.as_tuple().exponent)


def _interpolate_exactly(call: Tree, type_of: TypeOf) -> None:
    """Between two decimals DuckDB keeps their scale, so the median of 1.01 and 2.02 would be 1.51."""
    within = call.parent.expression if isinstance(call.parent, exp.WithinGroup) else None
    value = within.expressions[0].this if within else call.expressions[0]
    while isinstance(value, exp.Distinct | exp.Order):
        value = value.this or value.expressions[0]
    type_name = type_of(value) or ""
    if type_name.startswith("DECIMAL") and (scale := decimal_scale(type_name)) is not None:
        halves = f"DECIMAL({min(whole_digits(type_name) + scale + 1, 38)},{scale + 1})"
        _recast(value, halves if called(call) == "median" and scale < 37 else "DOUBLE")


_HOURS = ("hour", "hours", "h", "hr", "hrs")
_OVERLOADED = (exp.Anonymous, exp.Add, exp.Sub, exp.Extract)


def type_empty_columns(holder: Tree, type_of: TypeOf) -> None:
    """Cast such columns, in each call that binds only then."""

    def is_empty(column: exp.Column) -> bool:
        return type_of(column) == NULL_TYPE

    if not any(map(is_empty, holder.find_all(exp.Column))):
        return
    for call in reversed(list(holder.find_all(*_OVERLOADED))):
        attempts = (_typed(call, is_empty, type_name) for type_name in ("TIMESTAMP", "DOUBLE", "VARCHAR"))
        if type_of(call) is None and (bound := next(filter(type_of, attempts), None)):
            call.replace(bound)


def _typed(call: Tree, is_empty: Callable[[exp.Column], bool], type_name: str) -> Tree:
    attempt = call.copy()
    for column in list(filter(is_empty, attempt.find_all(exp.Column))):
        column.replace(trees.cast(column.copy(), type_name))
    return attempt


def keep_hours_apart(holder: Tree, type_of: TypeOf, text_of: TextOf) -> None:
    """Rewrite date_trunc to the hour: DuckDB puts both passes of a repeated hour in the second one.

    The new form gives the same for any other type, so it is used wherever the type is not known.
    """
    for call in reversed(list(holder.find_all(exp.Anonymous))):
        if called(call) in ("date_trunc", "datetrunc") and len(call.expressions) == 2:
            part, moment = call.expressions
            if (text_of(part) or "").lower() in _HOURS and type_of(moment) in (None, INSTANT):
                call.replace(trees.sql("(date_trunc('minute', $x) - to_minutes(coalesce(minute($x), 0)))", x=moment))
