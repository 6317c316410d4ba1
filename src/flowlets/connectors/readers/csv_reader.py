"""Reads CSV and its kin. DuckDB reads the files as they are where it can, and a mended copy where it cannot."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from threading import Event
from typing import NamedTuple

import duckdb

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.csv_records import Block, Record, Syntax, joined, line_matcher, split
from flowlets.connectors.readers.dialect import BAD_QUOTES, Dialect, dialect_of
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.header import FileColumn, filled
from flowlets.connectors.readers.reader import FileGroup, Payload, Reader, RowRange, Unproven
from flowlets.connectors.readers.text import LONGEST_ROW, UTF_8, chunks, encoding_of, line_ends
from flowlets.engines.duckdb.paths import path_list
from flowlets.ir.spellings.styles import Reading
from flowlets.model.display import counted, shown
from flowlets.model.errors import error_context
from flowlets.model.names import quote_text

_LINE_BYTES = 2_000_000  # DuckDB's own limit
_FOOT_BYTES = 1 << 14
_BUFFER_BYTES = 4 * _LINE_BYTES  # with DuckDB's usual one, a look at the first rows takes four times as long
_MATCHED_BYTES, _MOST_MATCHED = 8 << 20, 100  # the least size and the most columns for a pattern of whole lines
_BYTES_PER_CHECK = 20  # such a pattern passes so many in the time that SQL takes to check one cell
_NEITHER_QUOTE_NOR_END = bytes(set(range(256)) - set(b'"\r\n'))


@dataclass
class _Part:
    position: int
    file: DataFile
    encoding: str
    dialect: Dialect
    path: Path  # what DuckDB reads: the file, or its mended copy
    options: str
    fields: tuple[int, ...] = ()
    # DuckDB lets a row end in extra cells if they are NULL. A strict reading has no text stand for NULL, but then it
    # cannot tell "" from an empty cell, nor see the empty lines of a file with one column.
    is_strict: bool = False
    syntax: Syntax | None = None  # if it is not the usual one


class _Contents(NamedTuple):
    """What a look at a file's bytes shows."""

    is_ascii: bool
    has_pair: bool  # two quotes in a row
    has_open_quote: bool  # on some line, an odd number of them


class CsvReader(Reader):
    has_blank_rows = True

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self._parts = [part for at, file in enumerate(context.files) if (part := self._open(at, file))]
        headers = dict.fromkeys(part.dialect.header for part in self._parts)
        placed = {header: self.place_header(header) for header in headers}
        for part in self._parts:
            part.fields = placed[part.dialect.header]
            if part.encoding != UTF_8 or part.dialect.line_end is None:
                part.encoding = encoding_of(part.file, context.source.encoding, whole=True)
                self._rewrite(part)
        contents = [_contents(part.path) for part in self._parts]
        self._unpaired = [part for part, found in zip(self._parts, contents, strict=True) if found.has_open_quote]
        self.is_valid_text = all(found.is_ascii for found in contents)
        if not any(len(part.fields) == 1 for part in self._parts) and not any(found.has_pair for found in contents):
            for part in self._parts:
                part.is_strict = True
        alike: dict[tuple[str, bool], list[int]] = {}
        for part in self._parts:
            has_empty_text = not (part.is_strict or part.dialect.quotes_all)
            alike.setdefault((part.dialect.delimiter, has_empty_text), []).append(part.position)
        self.groups = [
            FileGroup(delimiter, tuple(files) if len(alike) > 1 else (), has_empty_text)
            for (delimiter, has_empty_text), files in alike.items()
        ] or self.groups
        self.fields_by_file = {part.position: part.fields for part in self._parts}
        self.keep_blank = [part.position for part in self._parts if _has_null_lines(part)]

    def select(self) -> str:
        selects = []
        for parts in _runs(self._parts):
            first = parts[0]
            cells = {field: _cell(at, first) for at, field in enumerate(first.fields)}
            selects.append(f"SELECT {self.lined_up(_file_of(parts), cells)} FROM {_read_csv(parts, first.is_strict)}")
        return " UNION ALL ".join(selects) or f"SELECT {self.lined_up('0', {})} WHERE false"

    def verify(self) -> None:
        for part in self._unpaired:
            if part.path == part.file.path and self._may_swallow_rows(part):
                self._rewrite(part)
        for parts in _runs([part for part in self._parts if not part.is_strict and part.path == part.file.path]):
            self.context.cursor.execute(f"SELECT count(*) FROM {_read_csv(parts, strict=True)}").fetchall()

    def with_typed_cells(self, readings: Mapping[FileColumn, Reading], write: Callable[[str], Payload]) -> Payload:
        """Have DuckDB type the cells as it parses, while one pattern for whole lines shows that it changes none."""
        parts, *others = list(_runs(self._parts)) or [[]]
        if others or self.blanked or not _suits_line_pattern(parts, len(self.fields), len(readings)):
            raise Unproven
        cursor, first, is_done = self.context.cursor, parts[0], Event()
        own = [readings.get(self.fields[field]) for field in first.fields]
        patterns = [reading and reading.pattern for reading in own]
        matches = line_matcher(patterns, first.dialect.delimiter, first.dialect.line_end or "\n")

        def check() -> bool:
            for lines in (lines for part in parts for lines in _data_lines(part)):
                if is_done.is_set() or not matches(lines):
                    cursor.interrupt()
                    return False
            return True

        types = [(reading.stored or reading.type) if reading else "VARCHAR" for reading in own]
        cells = self.lined_up(_file_of(parts), {field: f"f{at}" for at, field in enumerate(first.fields)})
        with ThreadPoolExecutor(1) as beside, suppress(duckdb.Error):  # the other way tells what is wrong
            checked = beside.submit(check)
            try:
                written = write(f"SELECT {cells} FROM {_read_csv(parts, False, types)}")
                if checked.result():
                    return written
            finally:
                is_done.set()
        self.context.job.raise_if_cancelled()
        raise Unproven

    def last_rows(self) -> dict[int, dict[int, str | None]]:
        found = {}
        for part in self._parts:
            lines = reversed(_last_lines(part))
            delimiter = part.dialect.delimiter
            last = next((line for line in lines if line.strip(delimiter.encode() + b' "')), b"")
            for record in split([last.decode(errors="replace")], Syntax(delimiter)):
                if isinstance(record, Record) and record.cells:
                    found[part.position] = dict(zip(part.fields, record.cells, strict=False))
        return found

    def standalone(self) -> str | None:
        return self.select() if all(part.path == part.file.path for part in self._parts) else None

    def mend(self) -> bool:
        refused = [part for part in self._parts if part.path == part.file.path]
        if len(refused) > 1:
            refused = [part for part in refused if not self._is_readable(part)]
        for part in refused:
            part.encoding = encoding_of(part.file, self.context.source.encoding, whole=True)
            self._rewrite(part)
        return bool(refused)

    def stretches(self) -> Iterator[RowRange]:
        for part in self._parts:
            for piece in self._pieces(part):
                if isinstance(piece, Block):
                    yield RowRange(part.position, piece.line, piece.text[:-1], piece.text.count("\n"))
                elif _is_row(piece, part.dialect):
                    yield RowRange(part.position, piece.line, piece.text)

    def _open(self, position: int, file: DataFile) -> _Part | None:
        source = self.context.source
        self.context.job.raise_if_cancelled()
        encoding = encoding_of(file, source.encoding)
        with error_context(file.at()):
            dialect = dialect_of(file, encoding, source)
        if dialect is None:
            self.context.notice("the file is empty", file.name)
            return None
        self.context.notice_titles(file, dialect.titles, is_sure=dialect.is_sure)
        line_end = (dialect.line_end or "\n").replace("\r", r"\r").replace("\n", r"\n")
        options = f"header={source.header}, skip={dialect.skip}, new_line='{line_end}', buffer_size={_BUFFER_BYTES}"
        return _Part(position, file, encoding, dialect, file.path, options)

    def _is_readable(self, part: _Part) -> bool:
        try:
            self.context.cursor.execute(f"SELECT count(COLUMNS(*)) FROM {_read_csv([part], strict=True)}").fetchall()
        except duckdb.InterruptException:
            raise
        except duckdb.Error:
            return False
        return True

    def _pieces(self, part: _Part) -> Iterator[Record | Block]:
        dialect = part.dialect
        syntax = part.syntax or Syntax(dialect.delimiter)
        with error_context(part.file.at()):
            for piece in split(chunks(part.file, part.encoding), syntax, dialect.data_after, len(dialect.header)):
                self.context.reach(part.file, piece.line)
                yield piece

    def _may_swallow_rows(self, part: _Part) -> bool:
        """Whether some cell has as many delimiters as rows would have on its lines."""
        delimiter, width = quote_text(part.dialect.delimiter), len(part.dialect.header)
        if width == 1:
            return False
        breaks = r"(len(regexp_split_to_array(cell, '\r\n?|\n')) - 1)"
        gaps = f"len(string_split(cell, {delimiter})) - 1 = {width - 1} * {breaks}"
        ends_row = rf"len(string_split(regexp_extract(cell, '^[^\r\n]*'), {delimiter})) = {width} - place"
        table = _read_csv([part], strict=True)
        cells = f"SELECT unnest([*COLUMNS(*)]) AS cell, unnest(range({width})) AS place FROM {table}"
        has_many = f"contains(cell, {delimiter}) AND len(string_split(cell, {delimiter})) >= {width}"  # quick, and rare
        query = f"SELECT 1 FROM ({cells}) WHERE if({has_many}, if({ends_row}, {gaps}, false), false) LIMIT 1"
        return bool(self.context.cursor.execute(query).fetchall())

    def _syntax(self, part: _Part) -> Syntax:
        """Choose what quotes mean. The usual syntax holds unless some row makes no sense in it, and all do in another.

        Most TSV has no quoting at all, so there a quote that would swallow whole rows is a character too.
        """
        dialect, usual = part.dialect, Syntax(part.dialect.delimiter)

        def records(syntax: Syntax) -> Iterator[Record]:
            return (piece for piece in self._pieces(replace(part, syntax=syntax)) if isinstance(piece, Record))

        def has_bad_row(syntax: Syntax) -> bool:
            return any(_is_bad(record, dialect) for record in records(syntax))

        others = [usual._replace(backslash=True)] if _has_escaped_quote(part.file.path) else []
        if dialect.delimiter == "\t" and not dialect.quotes_names:
            unquoted = usual._replace(quotes=False)
            swallows = any(_swallows_rows(record, dialect) for record in records(usual))
            if swallows and (has_bad_row(usual) or not has_bad_row(unquoted)):
                return unquoted
            others.append(unquoted)
        if others and has_bad_row(usual):
            return next((syntax for syntax in others if not has_bad_row(syntax)), usual)
        return usual

    def _rewrite(self, part: _Part) -> None:
        dialect, longest, one_line_each = part.dialect, 0, True
        part.syntax, swallowing = self._syntax(part), None
        if not part.syntax.quotes:
            self.context.notice("its quotes are read as part of the text, since they do not pair up", part.file.name)
        self.context.notice_encoding(part.file, part.encoding)
        part.path, part.is_strict = self.context.scratch / f"{part.position}.csv", False
        with open(part.path, "w", encoding=UTF_8, newline="") as copy:
            copy.write("mended\n")  # so that DuckDB takes no U+FEFF in the first cell for a byte-order mark
            for piece in self._pieces(part):
                if isinstance(piece, Block):
                    copy.write(piece.text)
                    longest = max(longest, len(piece.text))
                elif _is_row(piece, dialect):
                    cells = piece.cells or []
                    copy.write(joined(cells + [None] * (len(dialect.header) - len(cells)), dialect.delimiter))
                    longest = max(longest, len(piece.text))
                    one_line_each &= "\n" not in piece.text and "\r" not in piece.text
                    swallowing = swallowing or (piece if _swallows_rows(piece, dialect) else None)
                elif _is_bad(piece, dialect):
                    self.context.refuse(part.position, piece.line, piece.text, _error(piece, dialect))
        if swallowing:
            lines = line_ends(swallowing.text) + 1
            text = (
                f"a quoted cell spans {lines} lines that each look like a row; if they are rows, fix the stray quotes"
            )
            self.context.notice(text, part.file.at(swallowing.line))
        line_bytes = max(_LINE_BYTES, 1 << (4 * longest).bit_length())
        part.options = (
            rf"header=false, skip=1, new_line='\n', parallel={one_line_each},"
            f" max_line_size={line_bytes}, buffer_size={2 * line_bytes}"
        )


def _file_of(parts: list[_Part]) -> str:
    return f"{parts[0].position} + file_index" if len(parts) > 1 else str(parts[0].position)


def _suits_line_pattern(parts: list[_Part], width: int, typed: int) -> bool:
    """Whether the files are plain and large, and so rich in `typed` cells that to match every byte is cheaper."""
    if not 1 < width <= _MOST_MATCHED or sum(part.path.stat().st_size for part in parts) <= _MATCHED_BYTES:
        return False
    dialect, lines = parts[0].dialect, _last_lines(parts[0])
    is_plain = dialect.delimiter in (",", ";", "\t", "|") and not dialect.spaced and len(dialect.header) == width
    is_dense = sum(map(len, lines)) < _BYTES_PER_CHECK * typed * len(lines)
    return (
        is_plain and is_dense and all(part.path == part.file.path and part.dialect.line_end != "\r" for part in parts)
    )


def _data_lines(part: _Part) -> Iterator[bytes]:
    """Give the lines below the header, many at a time."""
    with open(part.path, "rb") as file:
        for _ in range(part.dialect.data_after):
            file.readline()
        while data := file.read(1 << 18):
            yield data + file.readline(LONGEST_ROW)


def _has_null_lines(part: _Part) -> bool:
    """Whether an empty line is a NULL, as programs write it in a file of one column. People leave gaps at the ends."""
    return len(part.fields) == 1 and not part.dialect.skip and bool((_last_lines(part) or [b""])[-1].strip())


def _last_lines(part: _Part) -> list[bytes]:
    with open(part.path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _FOOT_BYTES))
        return file.read().splitlines()


def _is_row(record: Record, dialect: Dialect) -> bool:
    """Whether a record is a row. In a file of one column an empty line is an empty cell, as it is to DuckDB."""
    if record.cells is None:
        return False
    if not record.text.strip(" ") and len(dialect.header) > 1:
        return False
    return dialect.least <= len(record.cells) <= len(dialect.header)


def _swallows_rows(record: Record, dialect: Dialect) -> bool:
    """Whether a record has several lines, each with the delimiters of a whole row."""
    lines = re.split(r"\r\n?|\n", record.text)
    gaps = len(dialect.header) - 1
    return len(lines) > 1 and gaps > 0 and all(line.count(dialect.delimiter) == gaps for line in lines if line)


def _contents(path: Path) -> _Contents:
    is_ascii, has_pair, has_open_quote = True, False, False
    for lines in _blocks(path, b'"'):
        is_ascii = is_ascii and lines.isascii()
        if b'"' in lines:  # ten times as quick as the others
            has_pair = has_pair or b'""' in lines
            has_open_quote = has_open_quote or b'"' in lines.translate(None, _NEITHER_QUOTE_NOR_END).replace(b'""', b"")
    return _Contents(is_ascii, has_pair, has_open_quote)


def _has_escaped_quote(path: Path) -> bool:
    return any(b'\\"' in lines for lines in _blocks(path, b"\\") if b"\\" in lines)


def _blocks(path: Path, telling: bytes) -> Iterator[bytes]:
    """Give a file's bytes in blocks. One that has the `telling` byte goes on to the end of its line."""
    with open(path, "rb") as file:
        while data := file.read(1 << 18):
            yield data + file.readline(LONGEST_ROW) if telling in data else data


def _is_bad(record: Record, dialect: Dialect) -> bool:
    """Whether a record is neither a row nor blank. Some programs pad a file with NULs, or end it with Ctrl+Z."""
    is_blank = record.cells is not None and not "".join(filled(record.cells)).strip("\0\x1a")
    return not (is_blank or _is_row(record, dialect))


def _error(record: Record, dialect: Dialect) -> str:
    if record.cells is None:
        return f"{BAD_QUOTES}: {shown(record.text)}"
    expected = dialect.least if len(record.cells) < dialect.least else len(dialect.header)
    return f"a ragged row of {counted(len(record.cells), 'cell')}, not {expected}: {shown(record.text)}"


def _runs(parts: list[_Part]) -> Iterator[list[_Part]]:
    """Group the files that follow each other and can be read as one."""

    def likeness(ranked: tuple[int, _Part]) -> object:
        rank, part = ranked
        dialect = part.dialect
        return part.position - rank, part.fields, part.options, part.is_strict, dialect.delimiter, dialect.spaced

    return ([part for _, part in run] for _, run in groupby(enumerate(parts), likeness))


def _cell(position: int, part: _Part) -> str:
    cell = f"f{position}"
    if part.is_strict:  # not nullif: DuckDB gives all of those one hash, and so takes quadratic time to plan many
        cell = f"CASE WHEN {cell} = '' THEN NULL WHEN {cell} IS NOT NULL THEN {cell} END"
    if part.dialect.spaced and position:
        return f"if(starts_with({cell}, ' '), nullif({cell}[2:], ''), {cell})"
    return cell


def _read_csv(parts: list[_Part], strict: bool, types: Sequence[str] = ()) -> str:
    dialect = parts[0].dialect
    columns = ", ".join(f"f{at}: '{name}'" for at, name in enumerate(types or ["VARCHAR"] * len(dialect.header)))
    null = "chr(10)" if strict else "''"
    return (
        f"read_csv({path_list(part.path for part in parts)}, auto_detect=false, hive_partitioning=false,"
        f""" delim={quote_text(dialect.delimiter)}, quote='"', escape='"', nullstr={null},"""
        f" allow_quoted_nulls=false, compression='none', {parts[0].options}, columns={{{columns}}})"
    )
