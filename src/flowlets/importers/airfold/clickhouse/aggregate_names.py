"""Reads the name of an aggregate: which one it is, and what endings such as those of sumIfState add."""

from __future__ import annotations

import re
from typing import NamedTuple

# Each function with its number of arguments and its SQL.
PLAIN = {
    "sum": (1, "sum({0})"),
    "avg": (1, "avg({0})"),
    "min": (1, "min({0})"),
    "max": (1, "max({0})"),
    "any": (1, "any_value({0})"),
    "anylast": (1, "last({0})"),
    "argmin": (2, "arg_min({0}, {1})"),
    "argmax": (2, "arg_max({0}, {1})"),
    "stddevpop": (1, "stddev_pop({0})"),
    "stddevsamp": (1, "stddev_samp({0})"),
    "varpop": (1, "var_pop({0})"),
    "varsamp": (1, "var_samp({0})"),
    "covarpop": (2, "covar_pop({0}, {1})"),
    "covarsamp": (2, "covar_samp({0}, {1})"),
    "corr": (2, "corr({0}, {1})"),
    "grouparray": (1, "list({0})"),
    "groupuniqarray": (1, "list(DISTINCT {0})"),
}
_SYNONYMS = {
    **dict.fromkeys(("uniqexact", "uniqcombined", "uniqcombined64", "uniqhll12", "countdistinct"), "uniq"),
    **dict.fromkeys(("median", "quantiles", "quantileexactinclusive"), "quantile"),
    **dict.fromkeys(("medianexact", "quantilesexact"), "quantileexact"),
    **{name: name.replace("_", "") for name in ("stddev_pop", "stddev_samp", "var_pop", "var_samp")},
    "any_value": "any",
    "first_value": "any",
    "last_value": "anylast",
    "array_agg": "grouparray",
}
PICKERS = ("min", "max", "any", "anylast", "argmin", "argmax")  # they give one of their argument's values
QUANTILES = ("quantile", "quantileexact")
_NAME = re.compile(r"(\w+?)(ornull)?(if)?(merge)?(state|simplestate)?(if)?")


class AggregateName(NamedTuple):
    function: str
    many: bool  # of quantiles: a list of them
    conditional: bool  # its last argument says which rows count
    merges: bool
    is_state: bool
    or_null: bool  # over no rows it is NULL


def read_name(text: str) -> AggregateName | None:
    """Reads a name, which levels in brackets may follow."""
    if not (parts := _NAME.fullmatch(text.partition("(")[0].strip().lower())):
        return None
    base, or_null, inner_if, merge, state, outer_if = parts.groups()
    if (function := _SYNONYMS.get(base, base)) not in (*PLAIN, *QUANTILES, "count", "uniq"):
        return None
    conditional = bool(outer_if or (inner_if and not merge))
    many = base.startswith("quantiles")
    return AggregateName(function, many, conditional, bool(merge), state == "state", bool(or_null))
