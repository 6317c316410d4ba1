"""Translates regular expression functions."""

from __future__ import annotations

from flowlets.engines.spark.translate.functions.rules import FunctionCall, rule
from flowlets.engines.spark.translate.patterns import Pattern, replacement, translate
from flowlets.engines.spark.translate.values import NotPortable, let, matches, quoted, raising

# After an empty match Java moves on by half of a character such as an emoji.
_WHOLE_CHARACTER = r"(?![\udc00-\udfff])"
# RE2 takes no empty match at the end of the match before it.
_NOT_ADJACENT = r"(?:(?!\G)|\A)"


@rule("regexp_matches", "text constant constant?")
def _matches(_: FunctionCall, text: str, pattern: str, options: str = "") -> str:
    return f"regexp_like({text}, {quoted(translate(pattern, options).java())})"


@rule("regexp_full_match", "text constant constant?")
def _full_match(_: FunctionCall, text: str, pattern: str, options: str = "") -> str:
    return matches(text, translate(pattern, options).java())


@rule("regexp_replace", "text constant constant constant?")
def _replace(_: FunctionCall, text: str, pattern: str, to: str, options: str = "") -> str:
    found = translate(pattern, options)
    java, to = f"{_WHOLE_CHARACTER}((?>{found.java()}))", replacement(to, found.groups)
    if "g" not in options:  # the match takes the rest of the text, and puts it back
        java, to = java + "((?s:.*))", f"{to}${found.groups + 2}"
    return f"regexp_replace({text}, {quoted(java + _NOT_ADJACENT)}, {quoted(to)})"


@rule("regexp_extract", "text constant constant? constant?")
def _extract(call: FunctionCall, text: str, pattern: str, group: str = "0", options: str = "") -> str:
    found = translate(pattern, options)
    return f"regexp_extract({text}, {quoted(found.java())}, {_group(call, found, group)})"


@rule("regexp_extract_all", "text constant constant? constant?")
def _extract_all(call: FunctionCall, text: str, pattern: str, group: str = "0", options: str = "") -> str:
    found = translate(pattern, options)
    if _group(call, found, group) in found.optional:
        raise NotPortable("regexp_extract_all() of a group that a match may leave out", "use the extract op")
    return f"regexp_extract_all({text}, {quoted(_WHOLE_CHARACTER + found.java())}, {group})"


@rule("regexp_split_to_array string_split_regex", "text constant")
def _split(call: FunctionCall, text: str, pattern: str) -> str:
    """Split text by a pattern. The engines differ where a separator is empty, so that fails the run."""
    java = translate(pattern).java()
    fails = raising(quoted(f"on Spark, the pattern of {call.name}() must not match empty text"))

    def parts(x: str) -> str:
        is_empty = f"array_contains(regexp_extract_all({x}, {quoted(java)}, 0), '')"
        return f"if({is_empty}, {fails}, split({x}, {quoted(java)}))"

    return let(text, parts)


def first_match(call: FunctionCall, pattern: str, number: str) -> str:
    """Get a group of the first match in the call's text; NULL if that group took no part in it."""
    found = translate(pattern)
    group = _group(call, found, number)
    takes_part = found.java()
    if group in found.optional:  # a reference to a group fails only if it is unset, or here if it is not empty
        takes_part = rf"\A(?>(?s:.*?){found.java(marking=group)})\k<mark>"

    def first(x: str) -> str:
        part = f"regexp_extract({x}, {quoted(found.java())}, {group})"
        return f"coalesce(nullif({part}, ''), if(regexp_like({x}, {quoted(takes_part)}), '', NULL))"

    return let(call.cast(call.arguments[0], "VARCHAR"), first)


def _group(call: FunctionCall, pattern: Pattern, group: str) -> int:
    if not group.isdigit() or int(group) > pattern.groups:
        raise NotPortable(f"{call.name}() of {group!r}, which is not a group of the pattern,")
    return int(group)
