"""Reads definition files, and writes them in the layout that people would type."""

from __future__ import annotations

import re
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any

from flowlets.disk import explaining
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location, TooLarge, error_context

_WIDTH = 100
# tomllib needs memory by the square of a dotted key's length.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_ENDLESS_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{500}}", re.MULTILINE)


def read_text(path: Path, shown_as: str) -> str:
    with explaining("read", shown_as), error_context(Location(shown_as)), path.open("rb") as file:
        return decoded(file.read(limits.DEFINITION_BYTES + 1), shown_as)


def decoded(content: bytes, shown_as: str) -> str:
    if len(content) > limits.DEFINITION_BYTES:
        raise TooLarge(f"a definition's limit is {limits.DEFINITION_BYTES:,} bytes", place=Location(shown_as))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FlowletsError("the file is not UTF-8", "save it as UTF-8", Location(shown_as, line=line)) from None


def within_limit(text: str) -> str:
    """Returns `text`, or refuses it if it is too long ever to be read again."""
    limits.at_most(len(text.encode(errors="replace")), limits.DEFINITION_BYTES, "bytes in the definition")
    return text


def parse_toml(place: Location) -> dict[str, Any]:
    """Returns the table in `place.text`. Numbers are exact."""
    if _ENDLESS_KEY.search(place.text):
        raise TooLarge("a key is nested too deeply", place=place)
    try:
        with error_context(place):
            table = tomllib.loads(within_limit(place.text), parse_float=exact)
    except (ValueError, RecursionError) as error:
        at = re.fullmatch(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", str(error), re.DOTALL)
        line = int(at[2]) if at and at[2] else place.text.rstrip().count("\n") + 1
        if conflict := re.search(r"^<{7} ", place.text, re.MULTILINE):
            fix = "resolve it; for a version or its meta.toml, run `flowlets mend ID`"
            line = place.text.count("\n", 0, conflict.start()) + 1
            raise FlowletsError("git left a merge conflict here", fix, place._replace(line=line)) from None
        cause = at[1] if at else "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        raise FlowletsError(f"not valid TOML: {cause[0].lower()}{cause[1:]}", place=place._replace(line=line)) from None
    with error_context(place):
        refuse_deep(table)
    return table


def exact(number: str) -> Decimal:
    """Reads a number as a Decimal, and refuses a huge exponent: written out, 1e999999999 would take a gigabyte."""
    if re.search(r"[eE][+-]?[0_]*[1-9](_?[0-9]){3}", number):
        raise TooLarge(f"the number {number[:40]} has too many digits")
    return Decimal(number)


def refuse_deep(data: object) -> None:
    level, depth = [data], 0
    while level := [
        inner
        for child in level
        if isinstance(child, dict | list)
        for inner in (child.values() if isinstance(child, dict) else child)
    ]:
        depth += 1
        limits.at_most(depth, limits.NESTING // 2, "levels of nested tables and lists")


def document(table: dict[str, Any]) -> str:
    """Writes a definition as TOML. Steps and tests are [[tables]], and the rest is inline, for small diffs."""
    sections = [key for key in ("steps", "tests") if table.get(key)]
    head = "".join(pair(key, value) for key, value in table.items() if key not in sections)
    return "\n".join(filter(None, [head, *(section(key, item) for key in sections for item in table[key])]))


def section(name: str, table: dict[str, Any]) -> str:
    return f"[[{name}]]\n" + "".join(pair(key, value) for key, value in table.items())


def pair(key: str, value: Any) -> str:
    return f"{_key(key)} = {laid_out(value)}\n"


def laid_out(value: Any) -> str:
    if (
        isinstance(value, str)
        and "\n" in value
        and "'''" not in value
        and value.replace("\n", "").replace("\t", "").isprintable()
    ):
        return f"'''\n{value}'''"
    tables = isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    if isinstance(value, list) and (tables or len(inline(value)) > _WIDTH):
        return "[\n" + "".join(f"  {inline(item)},\n" for item in value) + "]"
    return inline(value)


def inline(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, dict):
        return (
            "{ " + ", ".join(f"{_key(key)} = {inline(item)}" for key, item in value.items()) + " }" if value else "{}"
        )
    if value is None:
        return "{ null = true }"
    if isinstance(value, str) and ('"' in value or "\\" in value) and "'" not in value and value.isprintable():
        return f"'{value}'"
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise FlowletsError(f"{value!r} is not valid Unicode text")
    import tomli_w

    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else inline(key)
