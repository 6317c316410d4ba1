"""Finds how a JSON file's rows are laid out, and splits them where DuckDB refuses them or cannot give their lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.json_shapes import MOST_DEPTH
from flowlets.connectors.readers.text import LONGEST_ROW, UTF_8, chunks, encoding_of, line_ends, longer, row_too_long
from flowlets.engines.duckdb.type_names import canonical_type
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SPACE = re.compile(r"[ \t\r\n]*+")
_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+([\[\]{{}}])', re.DOTALL)
_SCALAR = re.compile(rf'{_STRING}|[^\s,"\[\]{{}}]++(?=[\s,"\[\]{{}}])', re.DOTALL)
_LINE = re.compile(r"([^\r\n]*+)(?:\n|\r\n|\r(?=[^\n]))")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_OBJECT_BYTES = 1 << 24  # DuckDB's own limit
_ENVELOPE = {'"meta"', '"data"', '"rows"', '"statistics"'}  # as Flowlets and ClickHouse write it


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


class JsonFile:
    def __init__(self, context: ReadContext, position: int) -> None:
        self._context, self.position, self._file = context, position, context.files[position]
        self._encoding = encoding_of(self._file, context.source.encoding)
        self._layout = self._find_layout()
        self.meta: list[Column] = []  # in a result that Flowlets wrote
        self._wrapper = self._find_wrapper()
        self._bad: set[int] = set()  # the positions of the rows that were set aside
        self.is_mended = False
        self.path, self.options = self._file.path, _options(self._layout, _OBJECT_BYTES)
        if self._wrapper and not self.meta:
            context.notice(f"read the list under {self._wrapper} as the rows", self._file.name)
        if self._wrapper or self._encoding != UTF_8 or (self._layout is Layout.ARRAY and not self._is_closed()):
            self.mend()

    def rows(self) -> Iterator[Document]:
        return (document for at, document in enumerate(self._documents()) if at not in self._bad)

    def mend(self) -> None:
        context, longest = self._context, 0
        self._encoding = encoding_of(self._file, context.source.encoding, whole=True)
        context.notice_encoding(self._file, self._encoding)
        self.is_mended, self.path = True, context.scratch / f"{self.position}.ndjson"
        with open(self.path, "w", encoding=UTF_8) as copy:
            for at, document in enumerate(self._documents()):
                context.reach(self._file, document.line)
                if found := error(document):
                    self._bad.add(at)
                    context.refuse(self.position, found[0], document.text, found[1])
                else:
                    copy.write(document.text.replace("\r", "").replace("\n", "") + "\n")
                    longest = max(longest, len(document.text))
        self.options = _options(Layout.LINES, max(_OBJECT_BYTES, 1 << (4 * longest).bit_length()))

    def _scanner(self) -> Scanner:
        return Scanner(chunks(self._file, self._encoding), self._file)

    def _documents(self) -> Iterator[Document]:
        scanner = self._scanner()
        if self._wrapper:
            for key in scanner.keys():  # noqa: SIM118 (not a dict)
                if key == self._wrapper:
                    yield from scanner.items()
                else:
                    scanner.value()
        elif self._layout is Layout.ARRAY:
            while scanner.peek():  # some programs append a list for each batch
                yield from scanner.items()
        else:
            yield from scanner.lines() if self._layout is Layout.LINES else scanner.values()

    def _find_layout(self) -> Layout:
        start = next(chunks(self._file, self._encoding), "").lstrip()
        if re.match(r"\[\s*[{\]]", start) or (start.startswith("[") and self._file.format == "json"):
            return Layout.ARRAY
        first = start.partition("\n")[0].strip()
        if self._file.format == "ndjson":
            return Layout.VALUES if first == "{" else Layout.LINES
        # By lines, a bad one can be set aside and the next still be found.
        return Layout.LINES if re.match(r"\{.*\}\s*\n\s*\{.*\}\s*\n", start) and not _is_open(first) else Layout.VALUES

    def _find_wrapper(self) -> str | None:
        """The key of the rows, in a file that is one object with a list of objects and no other data."""
        scanner = self._scanner()
        if self._file.format != "json" or self._layout is not Layout.VALUES or scanner.peek() != "{":
            return None
        holds_rows: dict[str, bool] = {}
        meta: list[Column] = []
        for key in scanner.keys():  # noqa: SIM118 (not a dict)
            if key in holds_rows or (holds_rows and not _ENVELOPE.issuperset([*holds_rows, key])):
                return None
            if holds_rows.setdefault(key, scanner.peek() == "["):
                items = list(scanner.items()) if key == '"meta"' else scanner.items()
                holds_rows[key] = {item.text[0] for item in items} <= {"{"}
                meta = _columns(items) if key == '"meta"' else meta
            else:
                scanner.value()
        if scanner.peek() or all(key.strip('"').lower() in self._context.declared for key in holds_rows):
            return None
        if len(holds_rows) == 1:
            return next((key for key, is_list in holds_rows.items() if is_list), None)
        if not (holds_rows.get('"meta"') and holds_rows.get('"data"')):
            return None
        self.meta = meta
        return '"data"'

    def _is_closed(self) -> bool:
        """Whether the list ends. DuckDB takes one that is cut short after a comma for a whole one."""
        with self._file.open() as stream:
            stream.seek(max(0, stream.seek(0, 2) - 64))
            return stream.read().rstrip().endswith(b"]")


def _columns(meta: Iterable[Document]) -> list[Column]:
    """The columns that a result's `meta` lists; none unless each type is spelt as DuckDB does."""
    try:
        columns = [Column(entry["name"], entry["type"]) for entry in (json.loads(item.text) for item in meta)]
        is_ours = all(name.strip() and (held == NULL_TYPE or canonical_type(held) == held) for name, held in columns)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, FlowletsError):
        return []
    return columns if is_ours else []


def _is_open(line: str) -> bool:
    return line.count("{") != line.count("}") and error(Document(1, line)) is not None


def _options(layout: Layout, object_bytes: int) -> str:
    return f"format='{layout.value}', compression='none', hive_partitioning=false, maximum_object_size={object_bytes}"
