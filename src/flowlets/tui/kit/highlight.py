"""Colours diffs and SQL."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Sequence
from difflib import SequenceMatcher

from flowlets.tui.kit.lines import Line, crop, folded

_STYLES = {"-": "removed", "+": "added"}
_CONTEXT = 2
_GAP = [("  ⋮", "faint")]


def diff_lines(diff: Sequence[tuple[str, str]], width: int) -> list[Line]:
    """`diff` has a sign and a text for each line. Of the equal lines, only a change's step and neighbours show."""
    changes = [index for index, (sign, _) in enumerate(diff) if sign != " "]
    if not changes:
        return [[("They are the same.", "muted")]]
    steps = [index for index, (_, text) in enumerate(diff) if text.startswith("step ")]
    shown = {index + offset for index in changes for offset in range(-_CONTEXT, _CONTEXT + 1)}
    shown |= {steps[at - 1] for index in changes if (at := bisect(steps, index))}
    lines: list[Line] = []
    for index, (sign, text) in enumerate(diff):
        if sign != " ":
            first, *rest = folded(_marked(text, _partner(diff, index), _STYLES[sign]), width - 2, indent=4)
            lines += [[(f"{sign} ", _STYLES[sign]), *first], *([("  ", ""), *line] for line in rest)]
        elif index in shown:
            lines.append(crop([(f"  {text}", "muted")], width))
        elif lines and lines[-1] != _GAP:
            lines.append(_GAP)
    return lines[:-1] if lines[-1] == _GAP else lines


def _partner(diff: Sequence[tuple[str, str]], index: int) -> str | None:
    """The nearby line of the other sign that starts with the same word."""
    sign, text = diff[index]
    if sign == " ":
        return None
    step = 1 if sign == "-" else -1
    for other, candidate in diff[index::step][:12]:
        if other == " ":
            break
        if other != sign and candidate.split()[:1] == text.split()[:1]:
            return candidate
    return None


def _marked(text: str, partner: str | None, style: str) -> Line:
    if partner is None or len(text) > 2000:
        return [(text, style)]
    words, others = (re.findall(r"\w+|\W", side) for side in (text, partner))
    return [
        ("".join(words[start:end]), style if action == "equal" else f"{style} bold underline")
        for action, start, end, _, _ in SequenceMatcher(None, words, others, autojunk=False).get_opcodes()
    ]


CLAUSES = (
    *("SELECT", "FROM", "WHERE", "GROUP BY", "HAVING", "QUALIFY", "ORDER BY", "LIMIT", "OFFSET", "WITH", "AS", "ALL"),
    *("JOIN", "LEFT JOIN", "ON", "USING", "UNION ALL", "OVER", "PARTITION BY", "FILTER", "EXCLUDE", "DESC"),
)
_OTHER_WORDS = """and anti asc asof between case cast cross distinct else end except false full ilike in inner intersect
    interval is like materialized not null nulls or recursive right semi then true try_cast values when window"""
_KEYWORDS = "|".join(sorted({word for text in (*CLAUSES, _OTHER_WORDS) for word in text.lower().split()}))

_TOKENS = re.compile(
    rf"""(?P<param> \$\{{\w+\}} | \{{\{{.*?\}}\}} | \{{%.*?%\}} )
       | (?P<faint> --[^\n]* | /\*.*?(?:\*/|\Z) | \{{\#.*?\#\}} | "flowlets:\w+" )
       | (?P<string> '[^']*'? )
       | "[^"]*"?
       | (?P<number> \d[\d._]* )
       | (?P<keyword> (?:{_KEYWORDS})\b )
       | \w+ | \s+ | .""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def coloured(sql: str) -> Line:
    """Line breaks stay in the spans."""
    return [(token[0], token.lastgroup or "") for token in _TOKENS.finditer(sql)]
