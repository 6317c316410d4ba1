"""Opens workbooks (xlsx, xlsb, xls and ods), chooses their sheets, and gives the values of a sheet's cells."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.unpacking import refuse_bomb
from flowlets.connectors.readers.xlsx_xml import Position, XlsxParts
from flowlets.disk import explaining
from flowlets.model.errors import FlowletsError, Location, TooLarge, suggest

MOST_BYTES = 1 << 30  # unpacked; a sheet is held in memory

_DAMAGE = (CalamineError, BadZipFile, zlib.error, EOFError, SyntaxError, LookupError, ValueError, RuntimeError)
_MOST_NOTES = 20  # rows
_ODS_WITHOUT_RESULT = re.compile(
    rb'<table:table-cell(?![^>]*office:(?:value-type|value)=)[^>]*table:formula="[^"]*"[^>]*/>'
)


class Sheet(NamedTuple):
    """The cells of a sheet, from A1 on. An empty one is None."""

    name: str
    rows: list[list[Any]]
    merged: list[tuple[Position, Position]]
    never_calculated: list[Position]


class Workbook:
    def __init__(self, book: CalamineWorkbook, parts: XlsxParts | None, *, has_merges: bool) -> None:
        self._book, self._parts, self._has_merges = book, parts, has_merges
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self._names = [sheet.name for sheet in sheets]
        self._hidden = {sheet.name for sheet in sheets if sheet.visible != SheetVisibleEnum.Visible}

    def chosen(self, context: ReadContext, file: DataFile) -> Iterator[Sheet]:
        """Read the sheets that the source asks for."""
        wanted = context.source.sheet
        if wanted is None:
            yield self._first_table(context, file)
        elif wanted == "*":
            if self._hidden:
                context.notice(
                    f"left out the hidden {_listed(sorted(self._hidden))}; list the sheets to read", file.name
                )
            yield from (self._read(name) for name in self._names if name not in self._hidden)
        else:
            names = [self._named(name, file) for name in ([wanted] if isinstance(wanted, str) else wanted)]
            yield from map(self._read, dict.fromkeys(names))

    def _first_table(self, context: ReadContext, file: DataFile) -> Sheet:
        """Read the first visible sheet that is more than a cover, or else the first that has anything."""
        names, best = sorted(self._names, key=self._hidden.__contains__), None
        empty: list[str] = []
        for sheet in map(self._read, names):
            if not sheet.rows:
                empty.append(sheet.name)
            elif best and sheet.name in self._hidden:
                break
            elif not _is_notes(sheet):
                best = sheet
                break
            else:
                best = best or sheet
        if not best:
            return Sheet("", [], [], [])
        unread = [name for name in self._names if name not in (best.name, *empty, *self._hidden)]
        if others := [name for name in unread if self._book.get_sheet_by_name(name, load_merged_cells=False).height]:
            context.notice(f"read the sheet {best.name!r}; set sheet for {', '.join(map(repr, others))}", file.name)
        return best

    def _named(self, wanted: str, file: DataFile) -> str:
        names = {name.strip().lower(): name for name in self._names}
        if wanted.strip().lower() not in names:
            fix = suggest(wanted, self._names)
            raise FlowletsError(f"{file.name} has no sheet {wanted!r}", fix, Location(keys=("sheet",)))
        return wanted if wanted in self._names else names[wanted.strip().lower()]

    def _read(self, name: str) -> Sheet:
        xml = self._parts.sheet(name) if self._parts else None
        has_merges = self._has_merges and (xml is None or b"mergeCell" in xml)  # calamine reads it again for those
        with ThreadPoolExecutor(1) as beside:
            inspected = beside.submit(self._parts.inspect, xml) if self._parts and xml else None
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=has_merges)
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        mended, never_calculated = inspected.result() if inspected else ({}, [])
        for (row, column), value in mended.items():
            rows[row][column] = value
        return Sheet(name, rows, sheet.merged_cell_ranges if has_merges else [], never_calculated)


@contextmanager
def open_workbook(file: DataFile, scratch: Path) -> Iterator[Workbook]:
    """Open a workbook. Whatever damage shows while it is read becomes one clear error."""
    with file.open() as stream:
        content = stream.read()
    try:
        if not content.startswith(b"PK"):  # an .xls may hold a zip archive too, but further in
            with CalamineWorkbook.from_filelike(BytesIO(content)) as book:
                yield Workbook(book, None, has_merges=True)
            return
        parts = _unzipped(content, file)
        is_binary = any(name.lower().endswith("workbook.bin") for name in parts)
        format = "ods" if "content.xml" in parts else "xlsb" if is_binary else "xlsx"
        if format == "ods" and _ODS_WITHOUT_RESULT.search(parts["content.xml"]):
            fix = "open the workbook in a spreadsheet, and save it"
            raise FlowletsError("a formula has never been calculated", fix, file.at())
        # A copy with no compression: calamine refuses the zip headers that some programs write.
        with explaining("write", scratch), ZipFile(path := scratch / f"workbook.{format}", "w") as copy:
            for name, part in parts.items():
                copy.writestr(name, part)
        with CalamineWorkbook.from_path(path) as book:
            yield Workbook(book, XlsxParts(parts) if format == "xlsx" else None, has_merges=format != "ods")
    except PasswordError:
        raise FlowletsError("the workbook has a password", "save a copy without one", file.at()) from None
    except _DAMAGE as error:
        cause = f"the workbook is cut short or damaged, or it is not a workbook: {error}"
        raise FlowletsError(cause, "export it again", file.at()) from None


def _unzipped(content: bytes, file: DataFile) -> dict[str, bytes]:
    with ZipFile(BytesIO(content)) as archive:
        size = sum(part.file_size for part in archive.infolist())
        refuse_bomb(size, len(content), file.at())
        if size > MOST_BYTES:
            cause = f"the workbook unpacks to over {MOST_BYTES >> 30} GB, the limit"
            raise TooLarge(cause, "save it as CSV", file.at())
        return {name: archive.read(name) for name in dict.fromkeys(archive.namelist())}


def _is_notes(sheet: Sheet) -> bool:
    """Tell whether a sheet is a cover or a read-me: a few lines, each in one cell."""
    values = ([value for value in row if value is not None] for row in sheet.rows)
    return len(sheet.rows) <= _MOST_NOTES and all(
        len(row) < 2 and all(isinstance(cell, str) for cell in row) for row in values
    )


def _listed(names: list[str]) -> str:
    return f"sheet{'s' if len(names) > 1 else ''} {', '.join(map(repr, names))}"
