"""Splits JSON text into rows, with their lines. DuckDB reads the rows; this is for what it refuses or cannot say."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.json_shapes import MOST_DEPTH
from flowlets.connectors.readers.text import LONGEST_ROW, line_ends, longer, row_too_long
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SPACE = re.compile(r"[ \t\r\n]*+")
_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+([\[\]{{}}])', re.DOTALL)
_SCALAR = re.compile(rf'{_STRING}|[^\s,"\[\]{{}}]++(?=[\s,"\[\]{{}}])', re.DOTALL)
_LINE = re.compile(r"([^\r\n]*+)(?:\n|\r\n|\r(?=[^\n]))")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class Layout(Enum):
    """How the rows of a file follow each other. The values are DuckDB's names."""

    LINES = "newline_delimited"
    ARRAY = "array"
    VALUES = "unstructured"  # one after another, each on any number of lines


class Document(NamedTuple):
    line: int
    text: str


class _Repeated(ValueError):
    pass


class Scanner:
    """Takes JSON values from a stream of text, and counts its lines."""

    def __init__(self, chunks: Iterable[str], file: DataFile) -> None:
        self._chunks, self._file = iter(chunks), file
        self._buffer, self._at, self._ended, self.line = "", 0, False, 1

    def lines(self) -> Iterator[Document]:
        while (found := _LINE.match(self._buffer, self._at)) or self._more():
            if found:
                if found[1].strip(" \t"):
                    yield Document(self.line, found[1])
                self._at, self.line = found.end(), self.line + 1

    def values(self) -> Iterator[Document]:
        while self.peek():
            yield self.value()

    def items(self) -> Iterator[Document]:
        self.expect("[")
        while self.peek() != "]":
            yield self.value()
            if self.peek() != "]":
                self.expect(",")
        self.expect("]")

    def keys(self) -> Iterator[str]:
        """An object's keys, as written. The caller takes each one's value."""
        self.expect("{")
        while self.peek() != "}":
            key = self.value().text
            self.expect(":")
            yield key
            if self.peek() != "}":
                self.expect(",")
        self.expect("}")

    def peek(self) -> str:
        """The next character after any space; empty at the end."""
        while (space := _SPACE.match(self._buffer, self._at)) and space.end() == len(self._buffer) and self._more():
            pass
        if not space or space.end() == len(self._buffer):
            return ""
        self._take(space.end())
        return self._buffer[self._at]

    def expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._unexpected(repr(character))
        self._at += 1

    def value(self) -> Document:
        if self.peek() in ",]}":
            raise self._unexpected("a value")
        while (end := self._value_end()) is None:
            if not self._more():
                cause = "the JSON is cut short: a bracket or a quote is left open"
                raise FlowletsError(cause, "fetch the file again, or fix it", self._file.at(self.line))
        return Document(self.line, self._take(end))

    def _value_end(self) -> int | None:
        at, depth = self._at, 0
        if self._buffer[at] not in "[{":
            return scalar.end() if (scalar := _SCALAR.match(self._buffer, at)) else None
        while bracket := _TO_BRACKET.match(self._buffer, at):
            at, depth = bracket.end(), depth + (1 if bracket[1] in "[{" else -1)
            if not depth:
                return at
        return None

    def _take(self, end: int) -> str:
        text, self._at = self._buffer[self._at : end], end
        self.line += line_ends(text)
        return text

    def _more(self) -> bool:
        if self._ended:
            return False
        rest = self._buffer[self._at :]
        if len(rest) > LONGEST_ROW:
            raise row_too_long(self._file.at(self.line))
        wanted = longer(len(rest))
        while not self._ended and len(rest) < wanted:
            chunk = next(self._chunks, None)
            rest, self._ended = rest + ("\n" if chunk is None else chunk), chunk is None
        self._buffer, self._at = rest, 0
        return True

    def _unexpected(self, wanted: str) -> FlowletsError:
        found = self._buffer[self._at : self._at + 40].split("\n")[0].strip()
        cause = f"not valid JSON: {shown(found) if found else 'the file ends'} where {wanted} should be"
        return FlowletsError(cause, "fetch the file again, or fix it", self._file.at(self.line))


def error(document: Document) -> tuple[int, str] | None:
    """The line and the reason, if the document cannot be a row."""
    line, text = document
    try:
        if text.count("[") + text.count("{") > MOST_DEPTH and _is_too_deep(text):
            return line, f"the JSON is nested more than {MOST_DEPTH} deep, which is the limit"
        value = _DECODER.decode(text)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
        return line + error.lineno - 1, f"not valid JSON, {cause} at character {error.colno}: {shown(text)}"
    except _Repeated as error:
        return line, f"an object has the key {shown(error.args[0])} twice: {shown(text)}"
    except UnicodeEncodeError:
        return line, f"not valid JSON, a \\u escape is half of a pair: {shown(text)}"
    return None if isinstance(value, dict) else (line, f"a row must be a JSON object, not {shown(text)}")


def _is_too_deep(text: str) -> bool:
    at = depth = 0
    while depth <= MOST_DEPTH and (bracket := _TO_BRACKET.match(text, at)):
        at, depth = bracket.end(), depth + (1 if bracket[1] in "[{" else -1)
    return depth > MOST_DEPTH


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(table := dict(pairs)) < len(pairs):
        raise _Repeated(next(key for key, _ in pairs if table.pop(key, table) is table))
    return table


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_int=len, parse_float=len)
