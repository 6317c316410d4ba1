"""Translates aggregates and window functions. Where DuckDB follows the order of the rows, `call.order` gives it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from flowlets.engines.spark.translate.functions import rules
from flowlets.engines.spark.translate.functions.rules import AGGREGATE_RULES, FunctionCall
from flowlets.engines.spark.translate.ordering import Term, comparable, sort_key
from flowlets.engines.spark.translate.values import NotPortable, each, once, quoted
from flowlets.model.types import decimal_scale, is_integer, is_nested, whole_digits

rule = partial(rules.rule, table=AGGREGATE_RULES)


def _aggregate(call: FunctionCall, function: str, *arguments: str, where: Sequence[str] = (), setting: str = "") -> str:
    """Call an aggregate. A FILTER makes the last argument NULL, since Spark takes no FILTER in a window."""
    *others, last = arguments
    if conditions := [*filter(None, [call.keep]), *where]:
        last = f"if({' AND '.join(conditions)}, {last}, NULL)"
    if call.distinct and call.over:
        raise NotPortable(f"{call.name}(DISTINCT …) in a window")
    return f"{function}({'DISTINCT ' * call.distinct}{', '.join([*others, last])}{setting}){call.over}"


def _present(*values: str) -> list[str]:
    return [f"{value} IS NOT NULL" for value in values]


@rule("count count_star", "any?")
def _count(call: FunctionCall, value: str = "1") -> str:
    if call.distinct and call.over:
        return f"array_size(collect_set(if({call.keep or 'true'}, {value}, NULL)){call.over})"
    return _aggregate(call, "count", value)


@rule("count_if countif", "boolean")
@rule("sum", "boolean")
def _count_true(call: FunctionCall, condition: str) -> str:
    return _aggregate(call, "sum", f"int({condition})")


@rule("sum", "exact")
def _sum_exact(call: FunctionCall, number: str) -> str:
    """Sum exact numbers. On Spark a sum of BIGINT overflows, and one of DECIMAL has room for ten more digits."""
    return _aggregate(call, "sum", f"CAST({number} AS DECIMAL(20,0))" if call.arguments[0].type == "BIGINT" else number)


@rule("sum fsum sumkahan kahan_sum", "double")
def _sum_float(call: FunctionCall, number: str) -> str:
    return _aggregate(call, "sum", number)


@rule("avg mean", "exact")
def _mean_exact(call: FunctionCall, number: str) -> str:
    return f"(double({_sum_exact(call, number)}) / nullif({_count(call, number)}, 0))"


@rule("avg mean stddev stddev_samp stddev_pop variance var_samp var_pop", "double")
@rule("covar_pop covar_samp", "double double")
@rule("bool_and bool_or", "boolean")
def _same_name(call: FunctionCall, *values: str) -> str:
    return _aggregate(call, call.name, *values)


@rule("corr", "double double")
def _correlation(call: FunctionCall, x: str, y: str) -> str:
    """Compute corr(), since Spark's own fails where a side does not vary."""
    spread = " * ".join(_aggregate(call, "stddev_pop", side, where=_present(x, y)) for side in (x, y))
    covariance = _aggregate(call, "covar_pop", x, y)
    return f"if({spread} = 0, double('nan'), {covariance} / ({spread}))"


@rule("min max", "any")
def _extreme(call: FunctionCall, value: str) -> str:
    if is_nested(call.type) or call.type == "INTERVAL":
        return _aggregate(call, f"{call.name}_by", value, comparable(call.arguments[0]))
    return _aggregate(call, call.name, value)


@rule("first arbitrary last any_value", "any")
def _first(call: FunctionCall, value: str) -> str:
    where = _present(value) if call.name == "any_value" or call.ignore_nulls else []
    return _aggregate(call, "max_by" if call.name == "last" else "min_by", value, sort_key(call.order), where=where)


@rule("arg_min argmin min_by arg_max argmax max_by arg_min_null arg_max_null", "any any")
def _at_extreme(call: FunctionCall, value: str, by: str) -> str:
    key = sort_key([Term(call.arguments[1], descending="max" in call.name), *call.order])
    return _aggregate(call, "min_by", value, key, where=_present(by, *([] if "null" in call.name else [value])))


@rule("list array_agg", "any")
def _list(call: FunctionCall, value: str) -> str:
    return _in_order(call, value, [])


@rule("string_agg group_concat listagg", "as_text constant?")
def _string_agg(call: FunctionCall, text: str, separator: str = ",") -> str:
    return f"array_join({_in_order(call, text, _present(text))}, {quoted(separator)})"


@rule("median", "double")
@rule("quantile_cont", "double constant")
def _interpolated(call: FunctionCall, number: str, fraction: str = "0.5") -> str:
    source = call.arguments[0]
    if is_integer(source.type) or (scale := decimal_scale(source.type)) is None:
        return _aggregate(call, "percentile", number, setting=f", {float(fraction)}D")
    is_wide = whole_digits(source.type) + scale > 18

    def between(x: str) -> str:
        """Interpolate as DuckDB does: in units of the last digit, cutting off what is left over."""
        at = f"((array_size({x}) - 1) * {float(fraction)}D)"
        low, high = (f"CAST(get({x}, int({end}({at}))) * {10**scale}BD AS DECIMAL(38,0))" for end in ("floor", "ceil"))
        step = f"double({high} - {low}) * ({at} - floor({at}))"
        units = f"{low} + bigint({step})" if is_wide else f"bigint(double({low}) + {step})"
        return f"(({units}) * {10**-scale:.{scale}f}BD)"

    return once(f"array_sort({_aggregate(call, 'collect_list', source.sql)})", between)


@rule("quantile_disc quantile", "any constant")
def _quantile(call: FunctionCall, value: str, fraction: str) -> str:
    if is_nested(call.type) or float(fraction) < 0:
        raise NotPortable(f"{call.name}() of {call.type} at {fraction}")
    values = f"array_sort({_aggregate(call, 'collect_list', value)})"
    return once(values, lambda x: f"get({x}, int(greatest(ceil(array_size({x}) * {fraction}BD), 1)) - 1)")


@rule("row_number rank dense_rank percent_rank cume_dist")
@rule("ntile", "constant")
def _rank(call: FunctionCall, buckets: str = "") -> str:
    return f"{call.name}({buckets and int(buckets)}){call.over}"


@rule("first_value last_value", "any")
@rule("nth_value", "any constant")
def _framed_value(call: FunctionCall, value: str, position: str = "") -> str:
    return f"{call.name}({value}{position and f', {int(position)}'}){' IGNORE NULLS' * call.ignore_nulls}{call.over}"


@rule("lag lead", "any constant? same?")
def _neighbour(call: FunctionCall, value: str, distance: str = "1", default: str = "NULL") -> str:
    return f"{call.name}({value}, {int(distance)}, {default}){' IGNORE NULLS' * call.ignore_nulls}{call.over}"


def _in_order(call: FunctionCall, value: str, where: Sequence[str]) -> str:
    """Collect the values in order, as a list; NULL if there are none."""
    pairs = _aggregate(
        call, "collect_list", f"named_struct('key', {sort_key(call.order)}, 'value', {value})", where=where
    )
    values = each("transform", f"array_sort({pairs})", lambda pair: f"{pair}.value")
    return once(values, lambda x: f"if(array_size({x}) > 0, {x}, NULL)")
