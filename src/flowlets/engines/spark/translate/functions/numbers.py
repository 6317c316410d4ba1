"""Translates functions of numbers, and those that choose among values."""

from __future__ import annotations

from flowlets.engines.spark.translate.casts import half_away, keeping_sign
from flowlets.engines.spark.translate.functions.rules import FunctionCall, rule, templates
from flowlets.engines.spark.translate.values import NotPortable, let, raising
from flowlets.model.types import decimal_scale, is_nested

_NAN = "double('nan')"
_POWER_IS_ONE = "{0} = 1 AND {1} IS NOT NULL OR {0} = -1 AND abs({1}) = double('inf')"  # where Java gives NaN


def _logarithm(name: str) -> str:
    """Declare a logarithm. Spark gives NULL where DuckDB gives minus infinity or NaN."""
    return f"CASE WHEN {{0}} = 0 THEN double('-inf') WHEN {{0}} < 0 THEN {_NAN} ELSE {name}({{0}}) END"


templates(
    "numbers",
    {
        "abs(same)": "abs({0})",
        "sign(double)": "if(isnan({0}), 0, signum({0}))",
        "sqrt(double)": "sqrt({0})",
        "pow power(double double)": f"if({_POWER_IS_ONE}, 1, power({{0}}, {{1}}))",
        "ln(double)": _logarithm("ln"),
        "log log10(double)": _logarithm("log10"),
        "log2(double)": _logarithm("log2"),
        "atan2(double double)": "atan2({0}, {1})",
        **{
            f"{name}(double)": f"{name}({{0}})" for name in ("exp", "cbrt", "sin", "cos", "tan", "asin", "acos", "atan")
        },
        **{f"{name}(double)": f"{name}({{0}})" for name in ("degrees", "radians")},
        "pi()": "pi()",
        "random()": "rand()",
        "isnan(double)": "if({0} IS NULL, NULL, isnan({0}))",
        "isinf(double)": "(abs({0}) = double('inf'))",
        "isfinite(double)": "(abs({0}) < double('inf'))",
        "if(boolean same same)": "if({0}, {1}, {2})",
        "ifnull(same same)": "coalesce({0}, {1})",
        "error(text)": raising("{0}"),
    },
)


@rule("coalesce", "same same*")
def _coalesce(_: FunctionCall, *values: str) -> str:
    return f"coalesce({', '.join(values)})"


@rule("greatest least", "same same*")
def _extreme(call: FunctionCall, *values: str) -> str:
    if is_nested(call.type) or call.type == "INTERVAL":
        raise NotPortable(f"{call.name}() of {call.type}")
    return f"{call.name}({', '.join(values)})" if len(values) > 1 else values[0]


@rule("floor ceil ceiling", "exact")
def _whole_exact(call: FunctionCall, number: str) -> str:
    return f"{call.name}({number})" if decimal_scale(call.arguments[0].type) else number


@rule("floor ceil ceiling", "double")
def _whole_float(call: FunctionCall, number: str) -> str:
    return keeping_sign(number, lambda x: f"{call.name}({x})")


@rule("round", "exact constant?")
def _round_exact(_: FunctionCall, number: str, places: str = "0") -> str:
    return f"round({number}, {int(places)})"


@rule("round", "double int?")
def _round_float(_: FunctionCall, number: str, places: str | None = None) -> str:
    if places is None:
        return half_away(number)

    def rounded(x: str) -> str:
        factor = f"power(10, abs({places}))"
        whole = half_away(f"if({places} < 0, {x} / {factor}, {x} * {factor})")
        result = f"if({places} < 0, {factor}, 1) * {whole} / if({places} < 0, 1, {factor})"
        return f"if(abs({x} * {factor}) = double('inf'), {x}, {result})"

    return let(number, rounded)


@rule("trunc", "exact")
def _trunc_exact(_: FunctionCall, number: str) -> str:
    return let(number, lambda x: f"({x} - {x} % 1)")


@rule("trunc", "double")
def _trunc_float(_: FunctionCall, number: str) -> str:
    return keeping_sign(number, lambda x: f"bigint({x})")
