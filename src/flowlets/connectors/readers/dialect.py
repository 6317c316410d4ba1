"""Works out, from its first rows, how a CSV file is laid out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

from flowlets.connectors.readers.csv_records import Record, Syntax, split
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.header import Cells, are_surely_titles, filled, header_position
from flowlets.connectors.readers.text import chunks, line_ends
from flowlets.model.display import shown
from flowlets.model.errors import Ambiguous, FlowletsError
from flowlets.model.source import Source

BAD_QUOTES = "a quote is never closed, or a quote inside quoted text is not doubled"

_DELIMITERS = ",;\t|\x01"  # the last is Hive's
_HEAD = 60
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"-?\d[\d. \u00a0\u202f]*,\d+")


class Dialect(NamedTuple):
    delimiter: str
    header: tuple[str | None, ...]  # a cell for each column
    least: int  # cells that a row must have: those after them come of a delimiter at the end of each line
    skip: int  # lines above the header
    data_after: int  # lines above the first row
    titles: tuple[tuple[int, str], ...]  # the skipped lines that nobody asked to skip
    is_sure: bool  # that those are titles
    quotes_names: bool
    spaced: bool  # a space follows every delimiter
    quotes_all: bool  # every cell, so that "" is all that a number's empty cell can be
    line_end: str | None  # None if the top of the file is too odd for DuckDB to skip


class _Reading(NamedTuple):
    delimiter: str
    titles: list[Record]
    header: Record
    rows: list[Cells]
    text: str  # of those rows

    def merit(self, usual: str) -> tuple[bool, float, bool, int, bool]:
        width = len(self.header.cells or ())
        least = _named(self.header.cells or ())
        regular = [len(row) >= least and _named(row) <= width for row in self.rows]
        share = sum(regular) / len(regular) if regular else 1.0
        is_everywhere = all(len(row) > 1 for row in self.rows)
        splits = width > 1 and (share > 0 or self.delimiter in (usual, "\t") or width > 2 or is_everywhere)
        return (
            splits,
            round(share * 4) if splits else 0,
            not self.titles,
            width if splits else 0,
            self.delimiter == "\t",
        )


def dialect_of(file: DataFile, encoding: str, source: Source) -> Dialect | None:
    """Work out a file's layout. None for a file with no rows and no header."""
    text = chunks(file, encoding)
    start = next(text, "")
    announced = _SEPARATOR_LINE.match(start)
    skip = source.skip if source.skip is not None else int(bool(announced))
    usual = "\t" if file.format == "tsv" else ","
    delimiters = [source.delimiter or announced[1]] if announced else [source.delimiter] if source.delimiter else []
    candidates = delimiters or [
        usual,
        *(delimiter for delimiter in _DELIMITERS if delimiter != usual and delimiter in start),
    ]
    copies = tee(chain([start], text), len(candidates))
    found = (_read(copy, delimiter, skip, source) for copy, delimiter in zip(copies, candidates, strict=True))
    readings = [reading for reading in found if reading]
    if not readings:
        return None
    reading = readings[0] if delimiters else _best(readings, usual, file)
    if reading.header.cells is None:
        raise FlowletsError(BAD_QUOTES, "correct the line, or set `skip` to skip it", file.at(reading.header.line))
    return _dialect(reading, reading.header.cells, start, source)


def _read(text: Iterator[str], delimiter: str, skip: int, source: Source) -> _Reading | None:
    records = (record for record in split(text, Syntax(delimiter), skip) if isinstance(record, Record))
    for first in records:
        if first.cells is None or filled(first.cells):
            break
    else:
        return None
    head = [first, *islice(records, _HEAD)]
    cells = [record.cells or [record.text] for record in head]
    seeks_header = source.header and source.skip is None
    at = header_position(cells, may_be_lists=delimiter not in ",\t") or 0 if seeks_header else 0
    titles = [record for record, row in zip(head[:at], cells, strict=False) if filled(row)]
    rows: list[Cells] = [row for row in cells[at + source.header :] if filled(row)]
    return _Reading(delimiter, titles, head[at], rows, "".join(record.text for record in head[at + source.header :]))


def _best(readings: list[_Reading], usual: str, file: DataFile) -> _Reading:
    best = max(readings, key=lambda reading: reading.merit(usual))
    if not best.merit(usual)[0]:
        plain = readings[0]
        numbers = [_DECIMAL_COMMA.fullmatch(",".join(filled(row))) for row in plain.rows if len(row) > 1]
        has_decimal_commas = all(numbers) and len(numbers) * 2 > len(plain.rows) > 1
        return plain._replace(delimiter=";", rows=[]) if has_decimal_commas else plain
    rivals = [reading for reading in readings if reading.merit(usual) == best.merit(usual)]
    if len(rivals) > 1:
        choices = {rival.delimiter: " | ".join(map(shown, filled(rival.header.cells or ()))) for rival in rivals}
        cause = f"the columns could be separated by {' or by '.join(map(repr, choices))}"
        fix = "set " + " or ".join(f'delimiter = "{choice}"' for choice in choices)
        raise Ambiguous(cause, fix, file.at(best.header.line), "delimiter", choices)
    return best


def _dialect(reading: _Reading, header: Cells, start: str, source: Source) -> Dialect:
    least = width = len(header)
    widths = {len(row) for row in reading.rows}
    if source.header and all(_named(row) <= _named(header) for row in reading.rows):
        # A row longer than its header is ragged, unless all rows are.
        least, width = _named(header), max(width, min(widths, default=0))
        width = least if widths == {least} else width
    names = [*header, *[None] * width][:width] if source.header else [None] * width
    skip = reading.header.line - 1
    return Dialect(
        delimiter=reading.delimiter,
        header=tuple(names),
        least=least,
        skip=skip,
        data_after=skip + (1 + line_ends(reading.header.text) if source.header else 0),
        titles=tuple((title.line, " ".join(filled(title.cells or [title.text]))) for title in reading.titles),
        is_sure=are_surely_titles([*(title.cells or [title.text] for title in reading.titles), header], reading.rows)
        or reading.titles[-1].line < skip,
        quotes_names=source.header and reading.header.text.startswith('"'),
        spaced=_is_spaced(start, reading, skip),
        quotes_all=not re.sub(r'"[^"]*"', "", reading.text).replace(reading.delimiter, "").strip(),
        line_end=_line_end(start, skip, reading.header.text),
    )


def _is_spaced(start: str, reading: _Reading, skip: int) -> bool:
    if f"{reading.delimiter} " not in reading.header.text:
        return False
    outside_quotes = re.sub(r'"[^"]*"', "x", "\n".join(start.splitlines()[skip : skip + _HEAD]))
    return not re.search(re.escape(reading.delimiter) + r"[^ \n]", outside_quotes)


def _line_end(start: str, skip: int, header: str) -> str | None:
    *parts, _ = re.split(r"(\r\n|\r|\n)", start, maxsplit=skip + 1)
    ends = set(parts[1::2])
    if len(ends) != 1 or len(parts) < 2 * (skip + 1) or '"' in "".join(parts[: 2 * skip]) or line_ends(header):
        return None
    return ends.pop()


def _named(cells: Cells) -> int:
    """The position of the last cell that holds something."""
    return next((at for at in range(len(cells), 0, -1) if (cells[at - 1] or "").strip()), 0)
