"""Classifies DuckDB's functions for the planner. A test holds these lists against the engine."""

from __future__ import annotations

from collections.abc import Iterable

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their result depends on the order in which rows arrive.
ORDER_SENSITIVE = _names(
    """any_value approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last arg_min arg_min_null
    arg_min_nulls_last argmax argmin array_agg first group_concat json_group_array json_group_object last list listagg
    lttb max_by min_by mode reservoir_quantile string_agg variant_group_array variant_group_object"""
)
AGGREGATES = ORDER_SENSITIVE | _names(
    """approx_count_distinct avg bit_and bit_or bit_xor bitstring_agg bool_and bool_or combine_aggr corr count count_if
    count_star countif covar_pop covar_samp decimal_average entropy favg fsum geomean geometric_mean histogram
    histogram_exact json_group_structure kahan_sum kurtosis kurtosis_pop mad max mean median min percentile_cont
    percentile_disc product quantile quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2
    regr_slope regr_sxx regr_sxy regr_syy sem skewness stddev stddev_pop stddev_samp sum sum_no_overflow sumkahan
    var_pop var_samp variance wavg weighted_avg"""
)
COUNTS = _names("count count_if count_star countif")
RANKS = _names("cume_dist dense_rank percent_rank rank rank_dense")
WINDOWS = RANKS | _names("fill first_value lag last_value lead nth_value ntile row_number")

CLOCKS = _names(
    """ago current_date current_localtime current_localtimestamp get_current_time get_current_timestamp now
    pg_conf_load_time pg_postmaster_start_time pg_timezone_names today transaction_timestamp"""
)
RANDOM = _names(
    """current_connection_id current_query_id current_transaction_id gen_random_uuid random stats txid_current uuid
    uuidv4 uuidv7 vector_type"""
)
# Table functions that estimate, or that tell of their input and not of its rows.
REPORTS = _names("describe histogram histogram_values summarize")

# They are called without brackets, so their names pass for those of columns.
BARE_CLOCKS = _names("current_date current_time current_timestamp localtime localtimestamp")
BARE = BARE_CLOCKS | _names("current_catalog current_role current_user session_user user")

# They give several rows or columns for one.
SPREADING = _names("columns generate_subscripts regexp_split_to_table unlist unnest unpack")
# They read or change the engine's own state.
FORBIDDEN = _names(
    """current_query current_setting currval getenv getvariable json_serialize_plan nextval pg_sleep setseed setval
    sleep_ms write_log"""
)

_CLOCK_WORDS = (exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.Localtime, exp.Localtimestamp)


def called(node: Tree) -> str | None:
    """Return the lower-case name of the function that `node` calls."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else None


def reads_clock(node: Tree) -> bool:
    name = called(node)
    return isinstance(node, _CLOCK_WORDS) or name in CLOCKS or (name == "age" and argument_count(node) == 1)


def argument_count(call: Tree) -> int:
    """Count a call's arguments, with the `x` of `x.call()`."""
    before = call.parent.this if isinstance(call.parent, exp.Dot) and call.arg_key == "expression" else None
    is_chained = before is not None and not (call.expressions and before.name.lower() in ("main", "system"))
    return len(call.expressions) + is_chained


def is_random(node: Tree) -> bool:
    name = called(node)
    return (
        name in RANDOM or isinstance(node, exp.TableSample) or (name in REPORTS and isinstance(node.parent, exp.Table))
    )


def filtered(call: Tree, conditions: Iterable[Tree | None]) -> Tree:
    given = [condition.copy() for condition in conditions if condition]
    return exp.Filter(this=call, expression=exp.Where(this=trees.all_of(given))) if given else call


def with_filter(call: Tree) -> tuple[Tree, Tree | None]:
    """Widen a call to its FILTER, if it has one. Also returns the condition."""
    if isinstance(call.parent, exp.Filter) and call.arg_key == "this":
        return call.parent, call.parent.expression.this
    return call, None
