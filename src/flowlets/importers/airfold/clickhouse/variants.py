"""Translates the Jinja round ClickHouse SQL.

An arm of an `if` is no SQL by itself, so each way through the template is translated whole. The results are then put
together as one template again, sharing the lines that they have in common.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from flowlets.importers.airfold.clickhouse.names import Translated
from flowlets.importers.airfold.clickhouse.parsing import PARAM, Unsupported
from flowlets.model.errors import FlowletsError, TooLarge

Decisions = Mapping[str, bool]  # by the text of the condition

MOST_VARIANTS = 1024

_TAG = re.compile(r"\{\{[-+]?(?P<value>.*?)-?\}\}|\{%[-+]?\s*(?P<word>\w+)(?P<rest>.*?)[-+]?%\}|\{#.*?#\}", re.DOTALL)
_VALUE_USE = re.compile(
    r"""'[^']*'|"[^"]*"|(?<![\w.])\w+\b(?!\s+is\s+(?:not\s+)?(?:un)?defined|\s*\|\s*d(?:efault)?\b)"""
)
_NOT_DEFINED = re.compile(r"not (\w+) is defined|(\w+) is (?:not defined|undefined)")


class Undecided(Exception):
    """The work depends on a condition that has not been decided yet."""


@dataclass(frozen=True)
class Variant:
    condition: str
    yes: Variant | Translated
    no: Variant | Translated


class Template(NamedTuple):
    text: str
    values: list[str]  # the expression of each {{ }}

    def sql(self, decisions: Decisions) -> str:
        kept, position = [], 0
        open_ifs: list[tuple[bool, bool]] = []  # whether this arm counts, and whether a later one still could
        for tag in _TAG.finditer(self.text):
            counts = not open_ifs or open_ifs[-1][0]
            if counts:
                kept.append(self.text[position : tag.start()])
                kept += [f"__param_{self.values.index(_tidy(tag['value']))}__"] if tag["value"] else []
            position = tag.end()
            if tag["word"] in ("if", "elif", "else"):
                possible = counts if tag["word"] == "if" else open_ifs.pop()[1]
                holds = possible and (tag["word"] == "else" or _holds(_tidy(tag["rest"]), decisions))
                open_ifs.append((holds, possible and not holds))
            elif tag["word"] == "endif":
                open_ifs.pop()
        return "".join(kept) + self.text[position:]


def template_of(text: str) -> Template:
    """Finds the params of `text`, which is valid Jinja, and refuses tags other than `if`."""
    if PARAM.search(text):
        raise FlowletsError("a name such as __param_1__ is kept for the translation", "rename it")
    tags = list(_TAG.finditer(text))
    for tag in tags:
        if tag["word"] not in (None, "if", "elif", "else", "endif"):
            raise Unsupported(f"Jinja's {tag['word']}", "use only if, elif and else")
    return Template(text, list(dict.fromkeys(_tidy(tag["value"]) for tag in tags if tag["value"])))


def with_unset_params(text: str, stand_ins: Mapping[str, str]) -> str:
    """Gives each param that may have no value its stand-in in conditions. Without one, that would be an error here."""

    def guarded(name: re.Match[str]) -> str:
        return f"({name[0]} | default({stand_ins[name[0]]}))" if name[0] in stand_ins else name[0]

    def condition(tag: re.Match[str]) -> str:
        if tag["word"] not in ("if", "elif"):
            return tag[0]
        return f"{{% {tag['word']} {_VALUE_USE.sub(guarded, _tidy(tag['rest']))} %}}"

    return _TAG.sub(condition, text)


def explore(work: Callable[[Decisions], Translated]) -> Variant | Translated:
    """Returns the result of `work` for each way in which its conditions can turn out."""
    budget = iter(range(MOST_VARIANTS - 1))

    def from_here(decisions: Decisions) -> Variant | Translated:
        try:
            return work(decisions)
        except Undecided as undecided:
            (condition,) = undecided.args
        if next(budget, None) is None:
            raise TooLarge(f"its conditions give more than {MOST_VARIANTS:,} queries", "spread them over two nodes")
        return Variant(condition, *(from_here({**decisions, condition: holds}) for holds in (True, False)))

    return from_here({})


def outcomes(tree: Variant | Translated) -> Iterator[Translated]:
    if isinstance(tree, Variant):
        yield from outcomes(tree.yes)
        yield from outcomes(tree.no)
    else:
        yield tree


def outcome(tree: Variant | Translated, decisions: Decisions) -> Translated:
    while isinstance(tree, Variant):
        tree = tree.yes if _holds(tree.condition, decisions) else tree.no
    return tree


def merged(tree: Variant | Translated) -> list[str]:
    """Joins the variants into one template. Each item is a line, or a whole `if`."""
    if not isinstance(tree, Variant):
        return tree.lines
    yes, no = merged(tree.yes), merged(tree.no)
    items = []
    for change, start, end, other_start, other_end in SequenceMatcher(None, yes, no, autojunk=False).get_opcodes():
        ours, theirs = yes[start:end], no[other_start:other_end]
        items += ours if change == "equal" else [_either(tree.condition, ours, theirs)]
    return items


def _either(condition: str, yes: list[str], no: list[str]) -> str:
    if not yes:
        return "\n".join([f"{{% if not ({condition}) %}}", *no, "{% endif %}"])
    return "\n".join([f"{{% if {condition} %}}", *yes, *(["{% else %}", *no] if no else []), "{% endif %}"])


def _holds(condition: str, decisions: Decisions) -> bool:
    if opposite := _NOT_DEFINED.fullmatch(condition):
        return not _holds(f"{opposite[1] or opposite[2]} is defined", decisions)
    if condition not in decisions:
        raise Undecided(condition)
    return decisions[condition]


def _tidy(expression: str) -> str:
    return re.sub(r"\s*\n\s*", " ", expression).strip()
