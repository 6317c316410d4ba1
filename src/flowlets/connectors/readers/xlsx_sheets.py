"""Reads the rows of a workbook's sheet, as text."""

from __future__ import annotations

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from functools import lru_cache
from itertools import islice
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.text import refuse_bomb
from flowlets.connectors.writers.workbook import MOST_ROWS
from flowlets.model.errors import FlowletsError, Location, TooLarge, suggest

MOST_BYTES = 1 << 30  # unpacked; the workbook's texts are all held in memory

# openpyxl has no error of its own for a damaged part.
_DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, SyntaxError, LookupError, ValueError, TypeError, RuntimeError)
_NEVER_CALCULATED = re.compile(
    rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>)'
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?</(?:\w+:)?c>"
)
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+(\d+))"')
_ZERO_PADDED = re.compile(r"(00+)(?:;.*)?")
_MOST_NOTES = 20  # rows
_NOISE_FREE_DIGITS = 12


class NumberCell(str):
    """The text of a cell that holds a number."""


class FractionCell(NumberCell):
    """One that is written with a point, whatever the sheet's texts use."""


class Sheet:
    def __init__(self, context: ReadContext, file: DataFile, archive: ZipFile, book: Any) -> None:
        self._context, self._file, self._archive = context, file, archive
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # many programs state the wrong ones, which would cut rows off
        self._sheet = self._choose(book.worksheets)

    def rows(self) -> Iterator[list[str | None]]:
        """Every row from the first, without the empty cells at its end."""
        for line, cells in enumerate(self._sheet.iter_rows()):
            self._context.reach(self._file, line + 1)
            if line > MOST_ROWS:
                raise TooLarge(f"a sheet has at most {MOST_ROWS + 1:,} rows", place=self._file.at())
            texts = [None if cell.value is None else _text(cell) for cell in cells]
            while texts and texts[-1] is None:
                texts.pop()
            yield texts

    def check(self, first_line: int) -> None:
        """Tell what openpyxl passes over in silence, from `first_line` on."""
        with self._archive.open(self._sheet._worksheet_path) as part:
            for xml in _overlapping(part):
                formulas = _NEVER_CALCULATED.finditer(xml) if re.search(rb"[<:]f[ >]", xml) else ()
                if cell := next((match for match in formulas if int(match[2]) >= first_line), None):
                    cause = f"the formula in {cell[1].decode()}{cell[2].decode()} has never been calculated"
                    fix = "open the workbook in a spreadsheet, and save it"
                    raise FlowletsError(cause, fix, self._file.at(int(cell[2])))
                if merged := next((match[1] for match in _MERGED.finditer(xml) if int(match[2]) >= first_line), None):
                    text = f"of merged cells such as {merged.decode()}, only the first has the value; see the fill op"
                    return self._context.notice(text, self._file.name)
        return None

    def _choose(self, sheets: list[Any]) -> Any:
        if (wanted := self._context.source.sheet) is not None:
            titles = {sheet.title.strip().lower(): sheet for sheet in sheets}
            if wanted.strip().lower() not in titles:
                fix = suggest(wanted, [sheet.title for sheet in sheets])
                raise FlowletsError(f"{self._file.name} has no sheet {wanted!r}", fix, Location(keys=("sheet",)))
            return titles[wanted.strip().lower()]
        used = [sheet for sheet in sheets if _has_values(sheet)]
        shown = [sheet for sheet in used if sheet.sheet_state == "visible"] or used or sheets
        first, *others = sorted(shown, key=_is_notes) if len(shown) > 1 else shown
        if others and used:
            titles_left = ", ".join(repr(sheet.title) for sheet in others)
            self._context.notice(f"read the sheet {first.title!r}; set sheet for {titles_left}", self._file.name)
        return first


@contextmanager
def open_sheet(context: ReadContext, file: DataFile) -> Iterator[Sheet]:
    with file.open() as stream, warnings.catch_warnings(action="ignore"):
        try:
            with ZipFile(stream) as archive:
                _require_workbook(archive, file)
                with closing(load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
                    yield Sheet(context, file, archive, book)
        except _DAMAGE:
            raise FlowletsError("the workbook is cut short or damaged", "export it again", file.at()) from None


def _require_workbook(archive: ZipFile, file: DataFile) -> None:
    if not any(name.startswith("xl/") and name.endswith(".xml") for name in archive.namelist()):
        raise FlowletsError("the file is a zip archive, but no xlsx", "unpack it, or save it as xlsx", file.at())
    size = sum(part.file_size for part in archive.infolist())
    refuse_bomb(size, file.path.stat().st_size, file.at())
    if size > MOST_BYTES:
        raise TooLarge(f"the workbook unpacks to over {MOST_BYTES >> 30} GB, the limit", "save it as CSV", file.at())


def _has_values(sheet: Any) -> bool:
    rows = zip(range(MOST_ROWS), sheet.iter_rows(values_only=True), strict=False)
    return any(value is not None for _, row in rows for value in row)


def _is_notes(sheet: Any) -> bool:
    """Whether a sheet is a cover or a read-me: a few lines, each in one cell."""
    rows = list(islice(sheet.iter_rows(values_only=True), _MOST_NOTES + 1))
    values = [[value for value in row if value is not None] for row in rows]
    return len(rows) <= _MOST_NOTES and all(
        len(row) < 2 and all(isinstance(cell, str) for cell in row) for row in values
    )


def _overlapping(part: IO[bytes]) -> Iterator[bytes]:
    last = b""
    while data := part.read(1 << 22):
        yield last + data
        last = data[-(1 << 16) :]


def _text(cell: Any) -> str | None:
    value = cell.value
    if isinstance(value, str):
        return (unescape(value) if "_x" in value else value) or None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        text = _digits(value)
        if (width := _padding(cell.number_format)) and text.isdigit():
            return text.zfill(width)
        return FractionCell(text) if "." in text else NumberCell(text)
    if isinstance(value, datetime):
        has_time = value.time() != time() or "h" in cell.number_format.lower()
        return str(value if has_time else value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        return f"{'-' * (value < timedelta())}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"
    return str(value)


def _digits(number: float) -> str:
    """A number as the sheet shows it: 0.1 + 0.2 is stored as 0.30000000000000004, and means 0.3."""
    if isinstance(number, int):
        return str(number)
    shown = f"{number:.15g}"
    return shown if shown == f"{number:.{_NOISE_FREE_DIGITS}g}" else repr(number).removesuffix(".0")


@lru_cache(maxsize=256)
def _padding(number_format: str) -> int:
    """The width that a number's format pads it to: 00000 keeps the zero of a postal code."""
    return len(found[1]) if (found := _ZERO_PADDED.fullmatch(number_format)) else 0
