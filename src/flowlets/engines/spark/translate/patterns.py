"""Translates RE2 patterns to Java patterns that match the same text."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from flowlets.engines.spark.translate.values import NotPortable
from flowlets.model.errors import FlowletsError

_TOKEN = re.compile(
    r"""(?P<quoted>\\Q.*?(?:\\E|\Z))
    | (?P<set>\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\])
    | (?P<escape>\\(?:[pP](?:\{[^}]*\}|.)|x(?:\{[^}]*\}|..)|0[0-7]{0,2}|[1-7][0-7]{1,2}|.))
    | (?P<flags>\(\?[imsU-]*[:)])
    | (?P<group>\((?:\?P?<\w+>|(?!\?)))
    | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)
    | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_IN_SET = re.compile(r"\[:\^?\w+:\]|\\(?:[pP](?:\{[^}]*\}|.)|x(?:\{[^}]*\}|..)|[0-7]{1,3}|.)|.", re.DOTALL)
_WORD = "[0-9A-Za-z_]"
# Java's \b knows other alphabets, and its \s the vertical tab.
_ESCAPES = {
    "b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    "B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
    "s": r"[\t\n\f\r ]",
    "S": r"[^\t\n\f\r ]",
    "v": r"\x0b",
}
_POSIX = {
    name.lower(): name
    for name in re.findall(r"\w+", "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit")
}


@dataclass
class _Level:
    """Tracks one open bracket of a pattern."""

    multiline: bool
    first_group: int  # its own number, if it has one
    first_inner: int
    branches: bool = False


@dataclass
class Pattern:
    parts: list[str] = field(default_factory=list)
    groups: int = 0
    starts: dict[int, int] = field(default_factory=dict)  # where in `parts` each group opens
    optional: set[int] = field(default_factory=set)  # the groups that may take no part in a match

    def java(self, *, marking: int | None = None) -> str:
        """Write the pattern for Java. With `marking`, that group has the name `mark`."""
        parts = ("(?<mark>" if at == self.starts.get(marking or 0) else part for at, part in enumerate(self.parts))
        return f"(?du:{''.join(parts)})"


def translate(pattern: str, options: str = "") -> Pattern:
    if unknown := set(options) - set("cigsl"):
        raise NotPortable(f"the regular expression option {min(unknown)!r}")
    result = Pattern([f"(?{flag})" for flag in "is" if flag in options])
    if "l" in options:
        result.parts += map(_character, pattern)
        return result
    levels, closed = [_Level(False, 1, 1)], range(0)
    for token in _TOKEN.finditer(pattern):
        text, kind, level = token[0], token.lastgroup, levels[-1]
        if kind == "repeat" and re.match(r"[*?]|\{0", text):
            result.optional.update(closed)
        closed = range(0)
        if kind == "group":
            levels.append(_Level(level.multiline, result.groups + 1, result.groups + 2))
            result.groups += 1
            result.starts[result.groups] = len(result.parts)
        elif kind == "flags":
            on, _, off = text.partition("-")
            multiline = "m" in on or (level.multiline and "m" not in off)
            if text.endswith(":"):
                levels.append(_Level(multiline, result.groups + 1, result.groups + 1))
            levels[-1].multiline = multiline
        elif text == "|":
            level.branches = True
        elif text == ")" and len(levels) > 1:
            closed = range(levels.pop().first_group, result.groups + 1)
            result.optional.update(range(level.first_inner, closed.stop) if level.branches else ())
        elif text in ("(", ")", "[", "\\"):
            raise _invalid(pattern)
        result.parts.append(_java(text, kind, level.multiline, pattern))
    if len(levels) > 1:
        raise _invalid(pattern)
    result.optional.update(range(1, result.groups + 1) if levels[0].branches else ())
    return result


def replacement(text: str, groups: int) -> str:
    """Translate a replacement text. The pattern was wrapped in a group, so its groups count from 2."""

    def java(found: re.Match[str]) -> str:
        if found[1] is None or found[1] == "\\":
            return "\\" + found[0][-1]
        if not found[1].isdigit() or int(found[1]) > groups:
            raise FlowletsError(f"the replacement {text!r} holds {found[0]}, which is not a group of the pattern")
        return f"${int(found[1]) + 1}"

    return re.sub(r"\\(.?)|[$0-9]", java, text, flags=re.DOTALL)


def _java(text: str, kind: str | None, multiline: bool, pattern: str) -> str:
    if kind == "quoted":
        return "".join(map(_character, text[2:].removesuffix(r"\E")))
    if kind == "set":
        return _set(text, pattern)
    if kind == "escape":
        return _escape(text, pattern)
    if kind == "flags" and "U" in text:
        raise NotPortable("the flag (?U) of a regular expression", "write *? and +? instead")
    if kind == "group":
        return "("
    if text in ("^", "$"):
        return {"^": r"(?<![^\n])", "$": r"(?![^\n])"}[text] if multiline else {"^": r"\A", "$": r"\z"}[text]
    return text if kind != "other" or text in ".|)" else _character(text)


def _escape(text: str, pattern: str) -> str:
    letter = text[1]
    if letter in "pP":
        name = text[2:].strip("{}")
        letter, name = (letter.swapcase(), name[1:]) if name.startswith("^") else (letter, name)
        return rf"\{letter}{{{'all' if name == 'Any' else name if len(name) <= 2 and name != 'Yi' else 'Is' + name}}}"
    if letter == "0" or (letter.isdigit() and len(text) > 2):
        return rf"\x{{{int(text[1:], 8):x}}}"
    if letter in _ESCAPES or letter in "AzdDwWaftnrx":
        return _ESCAPES.get(letter, text)
    if letter.isalnum():
        raise _invalid(pattern)
    return _character(letter)


def _set(text: str, pattern: str) -> str:
    """Translate a character set. In Java, [ and && mean something inside a set."""
    negated = text.startswith("[^")
    items = _IN_SET.findall(text[1 + negated : -1])
    java, open_end = [], False  # whether a range may start at the last item
    for at, item in enumerate(items):
        if item == "-" and open_end and at < len(items) - 1:
            java.append("-")
            open_end = False
            continue
        is_class = item.startswith("[:") or bool(re.match(r"\\[pPdDsSwW]", item))
        open_end = not is_class and java[-1:] != ["-"]
        if item.startswith("[:"):
            if (name := item.strip("[:^]")) not in (*_POSIX, "word"):
                raise _invalid(pattern)
            java.append(f"[{'^' * ('^' in item)}" + (rf"\p{{{_POSIX[name]}}}]" if name in _POSIX else r"\w]"))
        else:
            java.append(_escape(item, pattern) if item.startswith("\\") else _character(item))
    return f"[{'^' * negated}{''.join(java)}]"


def _character(text: str) -> str:
    return "\\" + text if text in r"\^$.|?*+()[]{}&-" else text


def _invalid(pattern: str) -> FlowletsError:
    return FlowletsError(f"{pattern!r} is not an RE2 regular expression")
