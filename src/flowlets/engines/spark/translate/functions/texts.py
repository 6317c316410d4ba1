"""Translates text functions."""

from __future__ import annotations

import unicodedata
from functools import cache

from flowlets.engines.spark.translate.functions.rules import FunctionCall, rule, templates
from flowlets.engines.spark.translate.values import NotPortable, each, let, quoted
from flowlets.model.types import is_list

_SPACES = quoted(" \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000")
_LAST_DECOMPOSED = 0x2FA1D

templates(
    "texts",
    {
        "length len char_length character_length(text)": "length({0})",
        "strlen(text)": "octet_length({0})",
        # Spark lowers these two by their neighbours, and DuckDB one letter at a time.
        "lower lcase(text)": "lower(replace(replace({0}, 'İ', 'i'), 'Σ', 'σ'))",
        "trim(text)": f"trim(BOTH {_SPACES} FROM {{0}})",
        "ltrim(text)": f"trim(LEADING {_SPACES} FROM {{0}})",
        "rtrim(text)": f"trim(TRAILING {_SPACES} FROM {{0}})",
        "trim(text text)": "trim(BOTH {1} FROM {0})",
        "ltrim(text text)": "trim(LEADING {1} FROM {0})",
        "rtrim(text text)": "trim(TRAILING {1} FROM {0})",
        "starts_with prefix(text text)": "startswith({0}, {1})",
        "ends_with suffix(text text)": "endswith({0}, {1})",
        "contains(text text)": "contains({0}, {1})",
        "strpos instr position(text text)": "if({1} = '', length({0}) * 0 + 1, instr({0}, {1}))",
        "replace(text text text)": "replace({0}, {1}, {2})",
        "translate(text text text)": "translate({0}, {1}, {2})",
        "repeat(text int)": "repeat({0}, {1})",
        "lpad(text int text)": "lpad({0}, {1}, {2})",
        "rpad(text int text)": "rpad({0}, {1}, {2})",
        "left(text int)": "substring({0}, 1, if({1} < 0, length({0}) + {1}, {1}))",
        "right(text int)": "substring({0}, if({1} < 0, 1 - {1}, if({1} > length({0}), 1, length({0}) - {1} + 1)))",
        "substr substring(text int)": "substring({0}, {1})",
        "chr(int)": "decode(unhex(lpad(hex({0}), 8, '0')), 'UTF-32')",
        "ascii(text)": "ascii({0})",
        "levenshtein editdist3(text text)": "levenshtein({0}, {1})",
        "md5(text)": "md5({0})",
        "sha1(text)": "sha1({0})",
        "sha256(text)": "sha2({0}, 256)",
        "uuid gen_random_uuid()": "uuid()",
    },
)


@rule("substr substring", "text int int")
def _substring(call: FunctionCall, text: str, start: str, length: str) -> str:
    """Take a substring. DuckDB counts position 0 as one before the text, and a negative length backwards."""
    if all((value.constant or "").isdigit() and int(value.constant or 0) for value in call.arguments[1:]):
        return f"substring({text}, {start}, {length})"

    def cut(x: str) -> str:
        at = f"if({start} < 0, length({x}) + {start} + 1, {start})"
        first = f"greatest({at} + least({length}, 0), 1)"
        return f"substring({x}, {first}, {at} + if({length} < 0, 0, {length}) - {first})"

    return let(text, cut)


@rule("upper ucase", "text")
def _upper(_: FunctionCall, text: str) -> str:
    """Upper-case text. Spark turns ß into SS and ﬁ into FI; DuckDB gives one letter for one."""

    def letter(x: str) -> str:
        return f"if(length(upper({x})) = 1, upper({x}), translate({x}, {_single_capitals()}))"

    def whole(x: str) -> str:
        letters = each("transform", f"split({x}, '')", letter)
        return f"if(length(upper({x})) = length({x}), upper({x}), array_join({letters}, ''))"

    return let(text, whole)


@rule("strip_accents", "text")
def _strip_accents(_: FunctionCall, text: str) -> str:
    return rf"regexp_replace(translate({text}, {_bare_letters()}), '\\p{{M}}+', '')"


@rule("concat", "any any*")
def _concat(call: FunctionCall, *_: str) -> str:
    if is_list(call.type):
        raise NotPortable("concat() of lists", "use list_concat()")
    return f"concat_ws('', {', '.join(call.cast(value, 'VARCHAR') for value in call.arguments)})"


@rule("concat_ws", "text as_text as_text*")
def _concat_ws(_: FunctionCall, *texts: str) -> str:
    return f"concat_ws({', '.join(texts)})"


@rule("string_split str_split string_to_array split", "text constant")
def _split(_: FunctionCall, text: str, separator: str) -> str:
    literal = "".join(rf"\x{{{ord(character):x}}}" for character in separator)
    return f"split({text}, {quoted(literal)})" if separator else f"array_remove(split({text}, ''), '')"


@rule("split_part", "text constant int")
def _split_part(call: FunctionCall, text: str, separator: str, position: str) -> str:
    def part(parts: str) -> str:
        found = f"coalesce(try_element_at({parts}, nullif({position}, 0)), '')"
        return f"if({parts} IS NULL OR {position} IS NULL, NULL, {found})"

    return let(_split(call, text, separator), part)


@cache
def _single_capitals() -> str:
    greek = [letter for letter in map(chr, range(0x1F80, 0x2000)) if len(letter.upper()) > len(letter.title()) == 1]
    return _translation({"ß": "ẞ"} | {letter: letter.title() for letter in greek})


@cache
def _bare_letters() -> str:
    """List each accented letter with its plain one, since Spark cannot decompose letters."""
    table = {}
    for letter in filter(unicodedata.decomposition, map(chr, range(_LAST_DECOMPOSED + 1))):
        bare = "".join(part for part in unicodedata.normalize("NFD", letter) if unicodedata.category(part)[0] != "M")
        if len(bare) == 1 and bare != letter:
            table[letter] = bare
    return _translation(table)


def _translation(table: dict[str, str]) -> str:
    return f"{quoted(''.join(table))}, {quoted(''.join(table.values()))}"
