"""Functions of regular expressions."""

from __future__ import annotations

from flowlets.compiler.spark.functions.rules import Call, rule
from flowlets.compiler.spark.patterns import Pattern, replacement, translate
from flowlets.compiler.spark.values import NotPortable, let, matches, quoted

# After an empty match Java moves on by half of a character such as an emoji.
_WHOLE_CHARACTER = r"(?![\udc00-\udfff])"
# RE2 takes no empty match at the end of the match before it.
_NOT_ADJACENT = r"(?:(?!\G)|\A)"


@rule("regexp_matches", "text constant constant?")
def _matches(_: Call, text: str, pattern: str, options: str = "") -> str:
    return f"regexp_like({text}, {quoted(translate(pattern, options).java())})"


@rule("regexp_full_match", "text constant constant?")
def _full_match(_: Call, text: str, pattern: str, options: str = "") -> str:
    return matches(text, translate(pattern, options).java())


@rule("regexp_replace", "text constant constant constant?")
def _replace(_: Call, text: str, pattern: str, to: str, options: str = "") -> str:
    found = translate(pattern, options)
    java, to = f"{_WHOLE_CHARACTER}((?>{found.java()}))", replacement(to, found.groups)
    if "g" not in options:  # the match takes the rest of the text, and puts it back
        java, to = java + "((?s:.*))", f"{to}${found.groups + 2}"
    return f"regexp_replace({text}, {quoted(java + _NOT_ADJACENT)}, {quoted(to)})"


@rule("regexp_extract", "text constant constant? constant?")
def _extract(call: Call, text: str, pattern: str, group: str = "0", options: str = "") -> str:
    found = translate(pattern, options)
    return f"regexp_extract({text}, {quoted(found.java())}, {_group(call, found, group)})"


@rule("regexp_extract_all", "text constant constant? constant?")
def _extract_all(call: Call, text: str, pattern: str, group: str = "0", options: str = "") -> str:
    found = translate(pattern, options)
    if _group(call, found, group) in found.optional:
        raise NotPortable("regexp_extract_all() of a group that a match may leave out", "use the extract op")
    return f"regexp_extract_all({text}, {quoted(_WHOLE_CHARACTER + found.java())}, {group})"


@rule("regexp_split_to_array string_split_regex", "text constant")
def _split(_: Call, text: str, pattern: str) -> str:
    """An empty match splits between characters, but at neither end and not next to another match."""
    java = rf"{_WHOLE_CHARACTER}(?!\z)(?>{translate(pattern).java()})(?!\G)"
    return f"split({text}, {quoted(java)})"


def first_match(call: Call) -> str | None:
    """The first item of a regexp_extract_all(text, pattern, group); NULL if that group took no part in the match."""
    text, *constants = call.arguments
    if len(constants) != 2 or constants[0].constant is None or constants[1].constant is None:
        return None
    found = translate(constants[0].constant)
    group = _group(call, found, constants[1].constant)
    takes_part = found.java()
    if group in found.optional:  # a reference to a group fails only if it is unset, or here if it is not empty
        takes_part = rf"\A(?>(?s:.*?){found.java(marking=group)})\k<mark>"

    def first(x: str) -> str:
        part = f"regexp_extract({x}, {quoted(found.java())}, {group})"
        return f"coalesce(nullif({part}, ''), if(regexp_like({x}, {quoted(takes_part)}), '', NULL))"

    return let(call.cast(text, "VARCHAR"), first)


def _group(call: Call, pattern: Pattern, group: str) -> int:
    if not group.isdigit() or int(group) > pattern.groups:
        raise NotPortable(f"{call.name}() of {group!r}, which is no group of the pattern,")
    return int(group)
