"""Translates functions of strings.

ClickHouse's plain functions count bytes and know only ASCII letters; the UTF8 ones are DuckDB's.
"""

from __future__ import annotations

import re
from string import ascii_lowercase, ascii_uppercase

from flowlets.importers.airfold.clickhouse.conversions import to_string
from flowlets.importers.airfold.clickhouse.functions import function, templates
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, literal, slots
from flowlets.model.types import is_list

_LOWER = f"translate({{0}}, '{ascii_uppercase}', '{ascii_lowercase}')"
_BROKEN_TAIL = "([CD].|E.([89AB].)?|F.([89AB].){0,2})$"  # in hexadecimal UTF-8
_BROKEN_ENDS = f"^([89AB].)+({_BROKEN_TAIL})?|{_BROKEN_TAIL}"
_AFTER_HOST = r"^[a-zA-Z][a-zA-Z0-9+.-]*://[^/?#]*"

templates(
    {
        "lowerUTF8": "lower({0})",
        "upperUTF8": "upper({0})",
        "lengthUTF8 char_length character_length": "length({0})",
        "leftUTF8": "left({0}, {1})",
        "rightUTF8": "right({0}, {1})",
        "positionUTF8": "strpos({0}, {1})",
        "positionCaseInsensitiveUTF8": "strpos(lower({0}), lower({1}))",
        "startsWith": "starts_with({0}, {1})",
        "endsWith": "ends_with({0}, {1})",
        "replaceAll replace": "replace({0}, {1}, {2})",
        "match": "regexp_matches({0}, {1}, 's')",
        "repeat": "repeat({0}, {1})",
        "splitByChar splitByString": "string_split({1}, {0})",
        "splitByRegexp": "string_split_regex({1}, {0})",
        "base64Encode": "to_base64(encode({0}))",
        "base64Decode": "decode(from_base64({0}))",
        "protocol": "regexp_extract({0}, '^([a-zA-Z][a-zA-Z0-9+.-]*):.', 1)",
        "queryString": r"regexp_extract({0}, '\?([^#]*)', 1)",
        "cutQueryString": r"regexp_replace({0}, '\?[^#]*', '')",
        "path": f"regexp_extract(regexp_replace({{0}}, '{_AFTER_HOST}', ''), '/[^?#]*')",
        "extractURLParameter": "regexp_extract({0}, '[?&#]' || regexp_escape({1}) || '=([^&#]*)', 1)",
    }
)


@function("lower lcase", template=_LOWER)
@function("upper ucase", template=f"translate({{0}}, '{ascii_lowercase}', '{ascii_uppercase}')")
def _in_case(on: TypeResolver, text: TypedSql, *, template: str) -> TypedSql:
    return on.make(template, text, width=text.width)


@function("replaceOne", template=r"regexp_replace({0}, regexp_escape({1}), replace({2}, '\', '\\'))")
@function("replaceRegexpAll regexp_replace", template="regexp_replace({0}, {1}, {2}, 'gs')")
@function("replaceRegexpOne", template="regexp_replace({0}, {1}, {2}, 's')")
def _replace(on: TypeResolver, text: TypedSql, old: TypedSql, new: TypedSql, *, template: str) -> TypedSql:
    if not old.literal:  # ClickHouse finds an empty text nowhere
        template = f"CASE WHEN {{1}} = '' AND {{2}} IS NOT NULL THEN {{0}} ELSE {template} END"
    return on.make(template, text, old, new)


@function("like", operator="LIKE")
@function("ilike", operator="ILIKE")
@function("notLike", operator="NOT LIKE")
@function("notILike", operator="NOT ILIKE")
def _like(on: TypeResolver, text: TypedSql, pattern: TypedSql, *, operator: str) -> TypedSql:
    """Translates LIKE. A backslash escapes only %, _ and itself, and elsewhere is a backslash."""
    if not isinstance(pattern.literal, str) or "\\" in pattern.literal:
        pattern = on.make(r"regexp_replace({0}, '\\([\\%_])|(\\)', '\\\1\2', 'g')", pattern)
    return on.make(rf"{{0}} {operator} {{1}} ESCAPE '\'", text, pattern)


@function("domain", skip="")
@function("domainWithoutWWW", skip=r"(?:www\.)?")
def _domain(on: TypeResolver, url: TypedSql, *, skip: str) -> TypedSql:
    host = rf"^(?:(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//)?(?:[^/?#@]*@)?{skip}([^/?#:\s]*\.[^/?#:\s.]+)(?:[/?#:]|$)"
    return on.make("regexp_extract({0}, {1}, 1)", url, literal(host))


@function("length")
def length(on: TypeResolver, value: TypedSql) -> TypedSql:
    if value.raw and value.type == "VARCHAR":
        return on.make("octet_length({0})", value.raw)
    name = "len" if is_list(value.type) else "cardinality" if value.type.startswith("MAP") else "strlen"
    return on.make(f"{name}({{0}})", value)


@function("empty", test="= 0")
@function("notEmpty", test="> 0")
def _empty(on: TypeResolver, value: TypedSql, *, test: str) -> TypedSql:
    return on.make(f"{{0}} {test}", length(on, value))


@function("concat")
def _concat(on: TypeResolver, first: TypedSql, *others: TypedSql) -> TypedSql:
    parts = [first, *others] if is_list(first.type) else [to_string(on, part) for part in (first, *others)]
    return on.make(slots(parts, " || "), *parts)


@function("concatWithSeparator concat_ws")
def _concat_with(on: TypeResolver, separator: TypedSql, first: TypedSql, *others: TypedSql) -> TypedSql:
    return _concat(on, first, *(part for other in others for part in (separator, other)))


@function("position")
def _position(on: TypeResolver, text: TypedSql, part: TypedSql) -> TypedSql:
    before = "strlen(left({0}, strpos({0}, {1}) - 1))"
    return on.make(f"CASE WHEN NOT contains({{0}}, {{1}}) THEN 0 ELSE {before} + 1 END", text, part)


@function("positionCaseInsensitive")
def _position_in_any_case(on: TypeResolver, text: TypedSql, part: TypedSql) -> TypedSql:
    return _position(on, on.make(_LOWER, text), on.make(_LOWER, part))


@function("substringUTF8 arraySlice")
def piece(on: TypeResolver, value: TypedSql, start: TypedSql, size: TypedSql | None = None) -> TypedSql:
    """Returns part of a list, string or BLOB.

    A negative start counts from the end; a negative size leaves that many off.
    """
    start = on.cast(start, "BIGINT") if start.literal is None else start
    total = on.make("octet_length({0})" if value.type == "BLOB" else "len({0})", value)
    if isinstance(start.literal, int) and start.literal > 0:
        first = start
    else:
        first = on.make("CASE WHEN {0} > 0 THEN {0} WHEN {0} = 0 THEN {1} + 1 ELSE {1} + {0} + 1 END", start, total)
    if size is None:
        last = total
    elif isinstance(size.literal, int) and size.literal >= 0:
        last = on.make("{0} + {1} - 1", first, size)
    else:
        last = on.make("CASE WHEN {1} < 0 THEN {2} + {1} ELSE {0} + {1} - 1 END", first, on.cast(size, "BIGINT"), total)
        last = on.make("coalesce({0}, {1})", last, total) if size.nullable and is_list(value.type) else last
    return on.make("array_slice({0}, greatest({1}, 1), greatest({2}, 0))", value, first, last)


@function("substring substr mid")
def _substring(on: TypeResolver, text: TypedSql, start: TypedSql, size: TypedSql | None = None) -> TypedSql:
    """Cuts by bytes. What is left of a character that is cut shows as U+FFFD, as in ClickHouse's JSON."""
    raw = piece(on, text.raw or on.make("encode({0})", text), start, size)
    return on.make("decode(unhex(regexp_replace(hex({0}), {1}, 'EFBFBD', 'g')))", raw, literal(_BROKEN_ENDS), raw=raw)


@function("left")
def _left(on: TypeResolver, text: TypedSql, size: TypedSql) -> TypedSql:
    return _substring(on, text, literal(1), size)


@function("right")
def _right(on: TypeResolver, text: TypedSql, size: TypedSql) -> TypedSql:
    start = on.make("CASE WHEN {0} < 0 THEN 1 - {0} ELSE -({0}) END", on.cast(size, "BIGINT"))
    return _substring(on, text, start)


@function("trim trimBoth", name="trim")
@function("trimLeft ltrim", name="ltrim")
@function("trimRight rtrim", name="rtrim")
def _trim(on: TypeResolver, text: TypedSql, characters: TypedSql | None = None, *, name: str) -> TypedSql:
    return on.make(f"{name}({{0}}, {{1}})", text, characters or literal(" "))


@function("leftPad lpad", name="lpad", in_bytes=True)
@function("rightPad rpad", name="rpad", in_bytes=True)
@function("leftPadUTF8", name="lpad", in_bytes=False)
@function("rightPadUTF8", name="rpad", in_bytes=False)
def _pad(
    on: TypeResolver, text: TypedSql, size: TypedSql, filler: TypedSql | None = None, *, name: str, in_bytes: bool
) -> TypedSql:
    filler = filler or literal(" ")
    if in_bytes:
        if not filler.text("a padding").isascii():
            raise Unsupported("a padding outside ASCII", "use leftPadUTF8 or rightPadUTF8")
        text = _left(on, text, size)
        size = on.make("{0} - {1} + length({2})", size, length(on, text), text)
    return on.make(f"{name}({{0}}, CAST({{1}} AS INTEGER), {{2}})", text, size, filler)


@function("extract", name="regexp_extract")
@function("extractAll", name="regexp_extract_all")
def _extract(on: TypeResolver, text: TypedSql, pattern: TypedSql, *, name: str) -> TypedSql:
    bare = re.sub(r"\\.|\[(?:\\.|[^]])*\]", "", pattern.text("a pattern"))
    group = int(bool(re.search(r"\((?!\?)|\(\?P?<", bare)))  # the first group, if there is one
    return on.make(f"{name}({{0}}, {{1}}, {group}, 's')", text, pattern)
