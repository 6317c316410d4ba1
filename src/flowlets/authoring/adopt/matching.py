"""Works out the arguments with which a flowlet gives a step's ops. A guess counts only if it gives those very ops."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from flowlets.authoring.slots import same_ops
from flowlets.authoring.steps import instantiate
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError
from flowlets.model.params import Param
from flowlets.model.pipeline import Step
from flowlets.model.placeholders import names_in
from flowlets.model.versioned import Flowlet
from flowlets.ops.base import Order, Role
from flowlets.ops.registry import op_class
from flowlets.plan.op_tables import rewrite, sql_words
from flowlets.project.versions import Version

_PLACEHOLDER = re.compile(r"(?<!\$)\$\{\s*(\w+)\s*\}")
_WORD = r"[^\0]+"  # an expression is matched as its words, with NULs between them
_MOMENT = r"(?:CAST\0\(\0|DATE\0|TIMESTAMP\0)'[^']*'(?:\0AS(?:\0\w+)+?\0\))?"
_SPELLINGS = {
    "columns": rf"{_WORD}(?:\0,\0{_WORD})*?",
    "number": r"\(\0-\0[\d.\0]+?\0\)|(?:-\0)?\d+(?:\0\.\0\d+)?",
    "date": _MOMENT,
    "timestamp": _MOMENT,
}


def arguments_for(version: Version, step: Step, outer: Sequence[Param]) -> Table | None:
    """Finds the arguments with which `version` does just what the step does. `outer` are the pipeline's params."""
    flowlet, ops = version.definition, step.ops or []
    if not isinstance(flowlet, Flowlet) or kinds_of(flowlet.ops) != kinds_of(ops):
        return None
    with suppress(FlowletsError):
        guess = _Guess(flowlet.params)
        for template, op in zip(flowlet.ops, ops, strict=True):
            guess.from_op(template, op)
        args = guess.arguments()
        if same_ops(instantiate(version, step.name, args, outer).ops or [], ops):
            return args
    return None


def kinds_of(ops: Sequence[Table]) -> tuple[str, ...]:
    return tuple(str(op.get("op")) for op in ops)


class _Guess:
    def __init__(self, params: Sequence[Param]) -> None:
        self._params = {param.name.lower(): param for param in params}
        self._found: dict[str, Any] = {}

    def arguments(self) -> Table:
        """Returns the arguments, without those that are at their default."""
        given = [(self._params[name], self._params[name].argument(raw)) for name, raw in self._found.items()]
        return {
            param.name: argument.written()
            for param, argument in sorted(given, key=lambda pair: list(self._params.values()).index(pair[0]))
            if param.default is None or repr(param.argument(param.default)) != repr(argument)
        }

    def from_op(self, template: Table, op: Table) -> None:
        naming = [key for key, (role, _) in op_class(op).roles().items() if role is Role.NEW_NAME]
        defaults = {field.alias or name: field.default for name, field in op_class(op).model_fields.items()}
        theirs, mine = (rewrite(table, _as_words) for table in (template, op))
        for key, raw in theirs.items():
            if key in naming and isinstance(raw, str) and (param := self._whole(raw)):
                self._found.pop(param.name.lower(), None)  # only here does the letter case of a column count
            if key != "note" and (key in mine or isinstance(defaults[key], str | int | list)):
                self._match(raw, mine.get(key, defaults[key]))

    def _match(self, template: Any, given: Any) -> None:
        if isinstance(template, tuple) and isinstance(given, tuple):
            self._match_words(template, given)
        elif isinstance(template, str):
            self._match_text(template, given["column"] if isinstance(given, dict) and "column" in given else given)
        elif isinstance(template, list):
            self._match_list(template, given if isinstance(given, list) else [given])
        elif isinstance(template, dict) and "column" in template and set(template) <= set(Order.model_fields):
            term = {"direction": "asc", "nulls": "last", **(given if isinstance(given, dict) else {"column": given})}
            for key, raw in template.items():
                self._match(raw, term.get(key))
        elif isinstance(template, dict) and isinstance(given, dict):
            for pair, other in zip(template.items(), given.items(), strict=False):
                self._match_list(list(pair), list(other))

    def _match_list(self, template: list[Any], given: list[Any]) -> None:
        spreads = [at for at, item in enumerate(template) if self._spreads(item)]
        if spreads and (count := len(given) - len(template) + 1) >= 0:
            at = spreads[0]
            spread = given[at : at + count]
            names = [term.get("column") if isinstance(term, dict) else term for term in spread]
            first = spread[0] if spread and isinstance(spread[0], dict) else {}
            given = [*given[:at], {**first, "column": names}, *given[at + count :]]
        for item, other in zip(template, given, strict=False):
            self._match(item, other)

    def _spreads(self, item: Any) -> bool:
        name = item.get("column") if isinstance(item, dict) else item
        return bool(isinstance(name, str) and (param := self._whole(name)) and param.type == "columns")

    def _match_text(self, template: str, given: Any) -> None:
        if param := self._whole(template):
            single = isinstance(given, list) and len(given) == 1 and (param.type != "columns" or names_in(given))
            self._note(param, given[0] if single else given)
        elif isinstance(given, str) and (found := re.fullmatch(_inside(template, "."), given, re.DOTALL)):
            for name, text in zip(_PLACEHOLDER.findall(template), found.groups(), strict=True):
                self._note(self._params[name.lower()], text)

    def _match_words(self, template: tuple[str, ...], given: tuple[str, ...]) -> None:
        patterns = [
            rf"({_SPELLINGS.get(param.type, _WORD)}|\$\{{\w+\}})" if (param := self._whole(word)) else _inside(word)
            for word in template
        ]
        if not (found := re.fullmatch("\0".join(patterns), "\0".join(given), re.IGNORECASE)):
            return
        places = [(word, name) for word in template for name in _PLACEHOLDER.findall(word)]
        for (word, name), text in zip(places, found.groups(), strict=True):
            param = self._params[name.lower()]
            inside = text.replace("''", "'") if word.startswith("'") else text
            self._note(param, _value(param, text) if self._whole(word) else inside)

    def _whole(self, text: str) -> Param | None:
        found = _PLACEHOLDER.fullmatch(text)
        return self._params.get(found[1].lower()) if found else None

    def _note(self, param: Param, raw: Any) -> None:
        if isinstance(raw, str):
            raw = {"param": passed[1]} if (passed := _PLACEHOLDER.fullmatch(raw)) else raw.replace("$${", "${")
        self._found.setdefault(param.name.lower(), raw)


def _as_words(text: str, role: Role) -> object:
    """Turns an expression into a tuple of its words, with the quotes taken off its names."""
    if role is not Role.EXPRESSION:
        return text
    return tuple(word[1:-1].replace('""', '"') if word.startswith('"') else word for word in sql_words(text))


def _inside(template: str, character: str = r"[^\0]") -> str:
    """Returns a pattern for a text that has placeholders in it."""
    return f"({character}*?)".join(map(re.escape, _PLACEHOLDER.split(template)[::2]))


def _value(param: Param, words: str) -> Any:
    if _PLACEHOLDER.fullmatch(words) or param.type in ("column", "table"):
        return words
    if param.type == "columns":
        return words.split("\0,\0")
    if quoted := re.search(r"'(.*)'", words, re.DOTALL):
        return quoted[1].replace("''", "'")
    return {"null": True} if words.upper() == "NULL" else words.replace("\0", "").strip("()")
