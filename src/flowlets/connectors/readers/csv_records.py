"""Splits CSV text into records, with their lines. DuckDB reads the rows; this is for what it refuses or cannot say."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic_core import SchemaValidator

from flowlets.connectors.readers.text import LONGEST_ROW, line_ends, longer, row_too_long
from flowlets.model.errors import Location

_LINE = re.compile(r"[^\r\n]*")
_END = re.compile(r"\r\n|\r|\n|\Z")
_ESCAPED = re.compile(r'\\(["\\])')


class Syntax(NamedTuple):
    delimiter: str
    backslash: bool = False  # a quote inside quotes is \", as Spark and MySQL write it, and not ""
    quotes: bool = True  # without, a quote is a character like any other

    @property
    def quoted(self) -> str:
        return r'"((?:[^"\\]++|\\[\s\S])*+)"' if self.backslash else '"([^"]*+(?:""[^"]*+)*+)"'

    def unquoted(self, text: str) -> str:
        return _ESCAPED.sub(r"\1", text) if self.backslash else text.replace('""', '"')


class Record(NamedTuple):
    line: int
    text: str
    cells: list[str | None] | None  # None if its quotes make no sense


class Block(NamedTuple):
    """Well-formed records, one a line, each ending in a line feed."""

    line: int
    text: str


def split(chunks: Iterable[str], syntax: Syntax, skip: int = 0, width: int | None = None) -> Iterator[Record | Block]:
    """The records after the first `skip` lines. Given their `width`, runs of plain ones come as blocks, at C speed."""
    buffer, at, line, ended, chunks = "", 0, 1, False, iter(chunks)
    plain = _block_pattern(syntax, width) if width and width > 1 else None
    while not ended or at < len(buffer):
        if plain and line > skip and (end := _match(plain, buffer, at).end()) > at:
            yield Block(line, block := buffer[at:end].replace("\r\n", "\n"))
            at, line = end, line + block.count("\n")
            continue
        cells, end, unclosed = _record(buffer, at, syntax) if line > skip else (None, at, False)
        if cells is None:
            end = _match(_LINE, buffer, end).end()
        if end - at > LONGEST_ROW:
            raise row_too_long(Location(line=line))
        if not ended and (end + 1 >= len(buffer) or (unclosed and len(buffer) - at < LONGEST_ROW)):
            buffer, at, wanted = buffer[at:], 0, longer(len(buffer) - at)
            while not ended and len(buffer) < wanted:
                chunk = next(chunks, None)
                buffer, ended = buffer + (chunk or ""), chunk is None
            continue
        text = buffer[at:end]
        if line > skip:
            yield Record(line, text, cells)
        at, line = _match(_END, buffer, end).end(), line + 1 + line_ends(text)


def joined(cells: Iterable[str | None], delimiter: str) -> str:
    return delimiter.join("" if cell is None else '"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"


def line_matcher(patterns: Sequence[str | None], delimiter: str, line_end: str) -> Callable[[bytes], bool]:
    """Make a test of whether each line has a cell for each pattern, empty or matching. None takes any text."""
    text = f'[^{delimiter}"\\r\\n]*|(?:"[^"\\r\\n]*")+'
    line = f"[{delimiter}]".join(f"(?:{pattern or text})?" for pattern in patterns).replace(r"\d", "[0-9]")
    # Its engine is an automaton, ten times as quick as Python's own.
    return SchemaValidator({"type": "str", "pattern": rf"\A(?:(?:{line})?{line_end})*(?:{line})?\z"}).isinstance_python


def _record(buffer: str, at: int, syntax: Syntax) -> tuple[list[str | None] | None, int, bool]:
    """The cells that start at `at`, where they stop, and whether more text could close an open quote."""
    line, delimiter = _match(_LINE, buffer, at), syntax.delimiter
    if '"' not in line[0] or not syntax.quotes:
        return [cell or None for cell in line[0].split(delimiter)], line.end(), False
    cells: list[str | None] = []
    pattern = _cell_pattern(syntax)
    while cell := pattern.match(buffer, at):
        cells.append(cell[2] or None if cell[1] is None else syntax.unquoted(cell[1]))
        if not buffer.startswith(delimiter, cell.end()):
            return cells, cell.end(), False
        at = cell.end() + len(delimiter)
    return None, at, not re.compile(f" ?{syntax.quoted}").match(buffer, at)


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    found = pattern.match(text, at)
    assert found, "these patterns match empty text"
    return found


def _other_than(delimiter: str, also: str = "") -> str:
    if len(delimiter) == 1:
        return f"[^{re.escape(delimiter)}{also}\r\n]"
    return f"(?:(?!{re.escape(delimiter)})[^{also}\r\n])"


@lru_cache
def _cell_pattern(syntax: Syntax) -> re.Pattern[str]:
    delimiter = syntax.delimiter
    free, unquoted = _other_than(delimiter), _other_than(delimiter, '"')
    quoted = syntax.quoted if " " in delimiter else f" ?{syntax.quoted} *+"
    # In `"Best" of all` the quotes are part of the text.
    opens_with_quotation = f' ?"{unquoted}++"(?!"){free}++(?<!")'
    bare = f'(?!{"" if " " in delimiter else " ?"}"){free}*+'
    return re.compile(f"(?:{quoted}|({bare}|{opens_with_quotation}))(?={re.escape(delimiter)}|[\r\n]|\\Z)")


@lru_cache
def _block_pattern(syntax: Syntax, width: int) -> re.Pattern[str]:
    quoted = r'"[^"\\\r\n]*+"' if syntax.backslash else '"[^"\r\n]*+(?:""[^"\r\n]*+)*+"'
    cell = "(?:" + (f"{quoted}|" if syntax.quotes else "") + _other_than(syntax.delimiter, '"') + "*+)"
    return re.compile(f"(?:(?:{cell}{re.escape(syntax.delimiter)}){{{width - 1}}}+{cell}\r?\n)*+")
