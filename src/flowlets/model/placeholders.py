"""Typed substitution of ${name}. An argument is data: it is never parsed as SQL, nor expanded again."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from flowlets.model import limits, secrets, values
from flowlets.model.base import Model
from flowlets.model.errors import FlowletsError, Location, error_context, suggest
from flowlets.model.names import quote_name
from flowlets.model.params import Argument, Arguments, Passed, argument_for

_VAR = re.compile(r"\$\$\{|\$\{\s*vars\.([^{}]*?)\s*\}")
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{\s*([^{}]*?)\s*\}")

# The parts of SQL that decide what a placeholder in them means.
SQL_PARTS = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?\*/ )
      | (?P<escaped> (?<!\w)[eE]'(?:[^'\\]|\\.|'')*' )
      | (?P<text> '(?:[^']|'')*' )
      | (?P<name> "(?:[^"]|"")*" )
      | (?P<dollar> (?P<tag>\$\w*\$)(?!\{) .*? (?P=tag) )
      | (?P<word> (?:\$?\$\{[^{}]*\}|\w)+ )
      | (?P<space> \s+ )
      | (?P<other> . )""",
    re.VERBOSE | re.DOTALL,
)

_TYPED_LITERAL = re.compile(r"(date|time|timestamp|timestamptz)\s+(\$\{[^{}]*\})", re.IGNORECASE)

Piece = str | Passed
M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Substitution:
    """Fills in placeholders.

    Without `bind`, the result is written into a pipeline and filled in again there, so it stays escaped.
    With it the result is final, and `bind` gives the SQL for each value in an expression.
    """

    arguments: Arguments
    bind: Callable[[values.Scalar], str] | None = None
    secret: Callable[[str], str] | None = None  # reads a secret; without it, a secret stays a placeholder

    def for_names(self) -> Substitution:
        """Return the one for the names of columns, streams and files, which are shown and so cannot hold a secret."""
        return replace(self, secret=_refuse_secret) if self.bind else self

    def value(self, text: str) -> object:
        """Fill in `text`. A placeholder that is the whole of it becomes its typed value."""
        whole = self._whole(text)
        if whole is None or isinstance(whole.value, Passed):
            return self.text(text)
        if isinstance(whole.value, tuple):
            return [self._join([name]) for name in whole.value]
        return self._join([whole.value]) if isinstance(whole.value, str) else whole.written()

    def text(self, text: str) -> str:
        return self._join(self._pieces(text, str)) if "${" in text else text

    def expression(self, text: str) -> str:
        if "${" not in text:
            return text
        parts = SQL_PARTS.finditer(_with_typed_literals_cast(text))
        return self._join(piece for part in parts for piece in self._sql_pieces(part))

    def _sql_pieces(self, part: re.Match[str]) -> Iterable[Piece]:
        text = part[0]
        if "${" not in text:
            return [text]
        if self.bind and self.secret and part.lastgroup != "comment" and self._has_secret(text):
            if part.lastgroup == "text":  # bound whole, so that it is never part of the SQL
                return [self.bind(self.text(text[1:-1].replace("''", "'")))]
            if not self._whole(text):
                raise FlowletsError("a secret cannot be part of a name, or of an E'…' or $$…$$ string")
        match part.lastgroup:
            case "comment":
                return [text.replace("$${", "${")]
            case "name":
                return self._pieces(text, lambda value: value.replace('"', '""'))
            case "escaped":
                return self._pieces(text, lambda value: value.replace("\\", "\\\\").replace("'", "''"))
            case "text":
                return self._pieces(text, lambda value: value.replace("'", "''"))
            case "dollar":
                body = text[len(part["tag"]) : -len(part["tag"])].replace("'", "''")
                return self._pieces(f"'{body}'", lambda value: value.replace("'", "''"))
        if whole := self._whole(text):
            return [self._as_sql(whole)]
        return self._pieces(f'"{text}"', lambda value: value.replace('"', '""'))

    def _has_secret(self, text: str) -> bool:
        names = (found[1] for found in _PLACEHOLDER.finditer(text) if found[1])
        return any(argument_for(name, self.arguments).secret for name in names)

    def _as_sql(self, argument: Argument) -> Piece:
        if isinstance(argument.value, Passed):
            return argument.value
        if isinstance(argument.value, tuple):
            return ", ".join(map(quote_name, argument.value))
        if argument.type in ("column", "table"):
            return quote_name(str(argument.value))
        return (self.bind or values.literal)(argument.value)

    def _whole(self, text: str) -> Argument | None:
        found = _PLACEHOLDER.fullmatch(text)
        return argument_for(found[1], self.arguments, self.secret) if found and found[1] is not None else None

    def _pieces(self, text: str, escape: Callable[[str], str]) -> Iterator[Piece]:
        for index, part in enumerate(_PLACEHOLDER.split(text)):
            if index % 2 == 0 or part is None:
                yield "${" if part is None else part
                continue
            value = argument_for(part, self.arguments, self.secret).value
            if value is None:
                raise FlowletsError(f"the param {part!r} is NULL, so it cannot be part of a name or a text")
            if isinstance(value, Passed):
                yield value
            else:
                yield escape(",".join(value) if isinstance(value, tuple) else values.as_text(value))

    def _join(self, pieces: Iterable[Piece]) -> str:
        done, plain = "", ""
        for piece in pieces:
            limits.at_most(len(done) + len(plain), limits.SQL_CHARACTERS, "characters once its params are filled in")
            if isinstance(piece, str):
                plain += piece
            elif plain.endswith("$"):
                raise FlowletsError(f"a $ cannot come right before the pipeline's param {piece.name!r}")
            else:
                done, plain = f"{done}{escaped(plain)}${{{piece.name}}}", ""
        return done + (plain if self.bind else escaped(plain))


def _refuse_secret(name: str) -> str:
    raise FlowletsError(f"the secret {name} cannot be part of a name or a path, where anyone could read it")


def _with_typed_literals_cast(text: str) -> str:
    """Write `DATE ${day}` as a cast, since after DATE the engine takes only quoted text."""
    words = {part.start() for part in SQL_PARTS.finditer(text) if part.lastgroup == "word"}
    return _TYPED_LITERAL.sub(lambda at: f"CAST({at[2]} AS {at[1]})" if at.start() in words else at[0], text)


def with_vars(definition: M, variables: Mapping[str, object], escape: Callable[[str], str] = str) -> M:
    """Fill in ${vars.NAME} in the paths and table names of a source or a write."""

    def value(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        for name, given in variables.items():
            if name.lower() == found[1].lower():
                return escape(str(given))
        fix = suggest(found[1], variables) or "set it under [vars] in flowlets.toml"
        raise FlowletsError(f"unknown variable {found[1]!r}", fix)

    for name, field in type(definition).model_fields.items():
        key = field.alias or name
        if key in ("path", "sample", "table") and "vars." in (getattr(definition, name) or ""):
            with error_context(Location(keys=(key,))):
                definition = definition.but(**{name: _VAR.sub(value, getattr(definition, name))})
    return definition


def escaped(text: str) -> str:
    return text.replace("${", "$${")


def names_in(value: object) -> list[str]:
    """List the params that a text, or any text in a list or table, refers to."""
    if isinstance(value, dict):
        return names_in([*value, *value.values()])
    if isinstance(value, list):
        return [name for item in value for name in names_in(item)]
    names = [found[1] for found in _PLACEHOLDER.finditer(value) if found[1]] if isinstance(value, str) else []
    return [name for name in names if not name.startswith(("vars.", secrets.PREFIX))]
