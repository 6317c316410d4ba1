"""Translates JSON functions. Spark reads numbers as floats and prints them Java's way, so they travel as text."""

from __future__ import annotations

import re

from flowlets.engines.spark.translate.functions.rules import FunctionCall, rule
from flowlets.engines.spark.translate.reading import JSON_STRING, is_json, without_last_commas
from flowlets.engines.spark.translate.rendering import shortest_float, text_of
from flowlets.engines.spark.translate.types import change_leaves
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, each, failure, let, matches, once, quoted
from flowlets.model.types import is_float, is_number

_TOKEN = quoted(rf"{JSON_STRING}|([\w.+-]++)")
_STEP = re.compile(r"""\.(?:"([^"'?\\]+)"|([^.\["'?*]+))|\[(\d+)\]""")
_FRACTION = r"-?\d+[.eE].*"


def marked(json: str) -> str:
    """Rewrite JSON so that no value loses its spelling: strings and keys as "=text", other values as "value="."""
    return f"""regexp_replace({json}, {_TOKEN}, '"$2=$1"')"""


@rule("json_valid", "text")
def _valid(_: FunctionCall, json: str) -> str:
    return is_json(json)


@rule("json_extract_string json_extract_path_text", "text constant")
def _extract_string(call: FunctionCall, json: str, path: str) -> str:
    def text(x: str) -> str:
        return f"CASE WHEN startswith({x}, '=') THEN substring({x}, 2) WHEN {x} <> 'null=' THEN {_as_json(x)} END"

    return once(_found(call, json, path), text)


@rule("json_extract json_extract_path", "text constant")
def _extract(call: FunctionCall, json: str, path: str) -> str:
    def value(x: str) -> str:
        string = f"regexp_replace(to_json(array(substring({x}, 2))), '(?s)^.|.$', '')"
        return f"if(startswith({x}, '='), {string}, {_as_json(x)})"

    return once(_found(call, json, path), value)


@rule("json_type", "text constant?")
def _type(call: FunctionCall, json: str, path: str = "$") -> str:
    kinds = {
        "(?s)=.*": "VARCHAR",
        r"(?s)\{.*": "OBJECT",
        r"(?s)\[.*": "ARRAY",
        "null=": "NULL",
        "true=|false=": "BOOLEAN",
        r"1?\d{1,19}=": "UBIGINT",
        r"-\d{1,19}=": "BIGINT",
        ".*": "DOUBLE",
    }

    def kind(x: str) -> str:
        return (
            f"CASE {' '.join(f'WHEN {matches(x, pattern)} THEN {quoted(name)}' for pattern, name in kinds.items())} END"
        )

    return once(_found(call, json, path), kind)


@rule("json_array_length", "text constant?")
def _array_length(call: FunctionCall, json: str, path: str = "$") -> str:
    return once(
        _found(call, json, path), lambda x: f"if(startswith({x}, '['), json_array_length({x}), length({x}) * 0)"
    )


@rule("to_json", "any")
def _to_json(call: FunctionCall, _: str) -> str:
    def leaf(value: SparkValue) -> str:
        if value.type == "JSON":
            raise NotPortable("to_json() of JSON")
        if re.match(r"DECIMAL\((1[6-9]|[23]\d),", value.type):  # too wide for a float, so its digits stay
            return f"concat(string({value.sql}), '==')"
        if is_float(value.type) or value.type.startswith("DECIMAL"):
            return f"concat(string(double({value.sql})), '=')"
        text = text_of(value, call.zone)
        return f"concat({text}, '=')" if is_number(value.type) or value.type == "BOOLEAN" else f"concat('=', {text})"

    def json(x: str) -> str:
        leaves = change_leaves(SparkValue(x, call.arguments[0].type), leaf)
        text = f"to_json(array({leaves}), map('ignoreNullFields', 'false'))"
        return f"if({x} IS NULL, NULL, regexp_replace({_unmarked(text)}, '(?s)^.|.$', ''))"

    return let(call.arguments[0].sql, json)


def _found(call: FunctionCall, json: str, path: str) -> str:
    """Get the marked value at `path`, without the quotes of a plain one."""
    path = f"$[{path}]" if is_number(call.arguments[-1].type) else path
    steps = path[1:] if path.startswith("$") else f'."{path}"'
    if path.startswith("/") or not path or _STEP.sub("", steps):
        raise NotPortable(f"the JSON path {path!r}", "use keys and positions only, as in $.items[0].name")
    java = _STEP.sub(lambda step: step[0] if step[3] else f"['={step[1] or step[2]}']", steps)

    def found(x: str) -> str:
        value = f"get_json_object(concat('[', {marked(without_last_commas(x))}, ']'), {quoted('$[0]' + java)})"
        return f"if(NOT {is_json(x)}, {failure('', x, ' is not JSON')}, {value})"

    return let(json, found)


def _as_json(found: str) -> str:
    return _unmarked(f"""if(endswith({found}, '='), concat('"', {found}, '"'), {found})""")


def _unmarked(json: str) -> str:
    def token(x: str) -> str:
        plain = f"substring({x}, 2, length({x}) - 3)"
        number = once(f"double({plain})", _float)
        return (
            f"""CASE WHEN startswith({x}, '"=') THEN concat('"', substring({x}, 3)) """
            f"""WHEN NOT endswith({x}, '="') THEN {x} WHEN endswith({plain}, '=') THEN replace({plain}, '=') """
            f"""WHEN {matches(plain, _FRACTION)} THEN {number} """
            f"WHEN {plain} = '-0' THEN '0' ELSE {plain} END"
        )

    tokens = f"""regexp_extract_all({json}, {quoted(JSON_STRING + '|[^"]+')}, 0)"""
    return f"array_join({each('transform', tokens, token)}, '')"


def _float(x: str) -> str:
    text = shortest_float(x, "DOUBLE", -6, 21)
    return f"if({x} = 0, string({x}), regexp_replace({text}, 'e[+]?(-?)0*', 'e$1'))"
