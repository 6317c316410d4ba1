"""Reads workbooks. Their cells are copied out as text, and then typed like those of any other file."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.header import Cells, filled
from flowlets.connectors.readers.reader import Kind, Reader, RowRange
from flowlets.connectors.readers.titles import header_position
from flowlets.connectors.readers.xlsx_sheets import FractionCell, NumberCell, Sheet, open_sheet
from flowlets.engines.duckdb.paths import path_list

_HEAD = 60

Line = tuple[int, Cells]


class XlsxReader(Reader):
    has_blank_rows = True

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self._path, self._longest = context.scratch / "cells.ndjson", 0
        self._last: dict[int, dict[int, str | None]] = {}
        self._classes: dict[int, set[type]] = defaultdict(set)  # by field
        with open(self._path, "w", encoding="ascii") as copy:
            for position, file in enumerate(context.files):
                with open_sheet(context, file) as sheet:
                    self._copy(position, sheet, copy)
        for at, held in self._classes.items():
            if held & {NumberCell, FractionCell} and str not in held:
                self.fields[at] = self.fields[at]._replace(kind=Kind.NUMBER)
            elif FractionCell in held:
                self.fields[at] = self.fields[at]._replace(kind=Kind.POINTED)

    def select(self) -> str:
        cells = {at: f"cells[{at + 1}]" for at in range(len(self.fields))}
        return (
            f"SELECT {self.lined_up('file', cells)} FROM read_json({path_list([self._path])},"
            f" format='newline_delimited', records=true, hive_partitioning=false,"
            f" maximum_object_size={max(2**24, 2 * self._longest)}, columns={{file: 'BIGINT', cells: 'VARCHAR[]'}})"
        )

    def standalone(self) -> None:
        return None

    def last_rows(self) -> dict[int, dict[int, str | None]]:
        return self._last

    def stretches(self) -> Iterator[RowRange]:
        with open(self._path, encoding="ascii") as copy:
            for row in map(json.loads, copy):
                yield RowRange(row["file"], row["line"], None)

    def _copy(self, position: int, sheet: Sheet, copy: TextIO) -> None:
        source, file = self.context.source, self.context.files[position]
        lines: Iterator[Line] = islice(enumerate(sheet.rows(), 1), source.skip, None)
        first = next((line for line in lines if filled(line[1])), None)
        if first is None:
            sheet.check(1)
            return self.context.notice("the sheet is empty", file.name)
        head = [first, *islice(lines, _HEAD)]
        width = max(len(cells) for _, cells in head)
        padded = [[*cells, *[None] * (width - len(cells))] for _, cells in head]
        at = header_position(padded) or 0 if source.header and source.skip is None else 0
        self.context.notice_titles(
            file, [(line, " ".join(filled(cells))) for line, cells in head[:at] if filled(cells)]
        )
        sheet.check(head[at][0])
        header = padded[at] if source.header else [None] * width
        fields = self.place_header(header)
        for line, cells in chain(head[at + source.header :], lines):
            if len(cells) > len(fields):
                fields = self.place_header([*header, *[None] * (len(cells) - len(header))])
            if cells:
                self._write(copy, position, line, dict(zip(fields, cells, strict=False)))
        return None

    def _write(self, copy: TextIO, position: int, line: int, cells: dict[int, str | None]) -> None:
        for at, cell in cells.items():
            self._classes[at].add(type(cell))
        self._last[position] = cells
        row = {"file": position, "line": line, "cells": [cells.get(at) for at in range(len(self.fields))]}
        self._longest = max(self._longest, copy.write(json.dumps(row) + "\n"))
