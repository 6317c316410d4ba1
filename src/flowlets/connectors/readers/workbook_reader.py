"""Reads workbooks. Their cells are copied out as text, and then typed like those of any other file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json
from python_calamine import CellError

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.header import Kind, are_surely_titles, filled, header_position
from flowlets.connectors.readers.reader import Reader, RowRange
from flowlets.connectors.readers.workbooks import Sheet, open_workbook
from flowlets.connectors.readers.xlsx_xml import cell_name
from flowlets.engines.duckdb.paths import path_list
from flowlets.model.errors import FlowletsError

_HEAD = 60  # rows that are searched for the header
_CHUNK = 10_000  # rows
_FEW = 1_000  # rows; Python turns them to text in less time than DuckDB takes to plan that
_NOISE_FREE_DIGITS = 12
_JSON = "format='newline_delimited', records=false, hive_partitioning=false, columns={cells: 'VARCHAR[]'}"


class _Copy(NamedTuple):
    """The rows of one sheet, each as a JSON list on a line."""

    paths: Sequence[Path]
    cells: dict[int, str]  # SQL for the text of each field, in the order of the lists
    lines: Sequence[int]


class WorkbookReader(Reader):
    has_blank_rows = True

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self._copies: dict[int, _Copy] = {}
        self._longest = 1 << 19  # bytes of a row
        self._last: dict[int, dict[int, str | None]] = {}
        self._types: dict[int, set[type]] = defaultdict(set)  # of the cells, by field
        self._texts: dict[int, set[str]] = defaultdict(set)  # the text cells, by field
        sheets: list[DataFile] = []
        for file in context.files:
            with open_workbook(file, context.scratch) as book:
                for sheet in book.chosen(context, file):
                    sheets.append(file._replace(sheet=sheet.name) if context.source.has_several_sheets else file)
                    self._copy(len(sheets) - 1, sheets[-1], sheet)
        context.files = sheets or context.files  # from here on, each sheet counts as a file
        self.fields = [field._replace(kind=self._kind(at)) for at, field in enumerate(self.fields)]

    def select(self) -> str:
        selects = []
        for cells, run in groupby(self._copies, lambda at: list(self._copies[at].cells.items())):
            files = {path: at for at in run for path in self._copies[at].paths}
            split = "".join(f"cells[{at + 1}] AS t{at}, " for at in range(len(cells)))
            table = f"read_json({path_list(files)}, {_JSON}, maximum_object_size={2 * self._longest})"
            texts = f"SELECT {split}{list(files.values())}[CAST(file_index AS BIGINT) + 1] AS sheet FROM {table}"
            selects.append(f"SELECT {self.lined_up('sheet', dict(cells))} FROM ({texts})")
        return " UNION ALL ".join(selects) or f"SELECT {self.lined_up('0', {})} WHERE false"

    def standalone(self) -> None:
        return None

    def last_rows(self) -> dict[int, dict[int, str | None]]:
        return self._last

    def stretches(self) -> Iterator[RowRange]:
        return (RowRange(position, line, None) for position, copy in self._copies.items() for line in copy.lines)

    def _copy(self, position: int, file: DataFile, sheet: Sheet) -> None:
        source, rows = self.context.source, sheet.rows
        start = next((at for at in range(source.skip or 0, len(rows)) if filled(_texts(rows[at]))), None)
        if start is None:
            self._check(file, sheet, source.skip or 0)
            self.context.notice("the sheet is empty", file.title)
            return
        head = [_texts(row) for row in rows[start : start + _HEAD + 1]]
        width = max(at for cells in head for at, cell in enumerate(cells, 1) if cell)
        titles = header_position([cells[:width] for cells in head]) or 0 if source.header and source.skip is None else 0
        skipped = [
            (line, " ".join(filled(cells))) for line, cells in enumerate(head[:titles], start + 1) if filled(cells)
        ]
        table = [[*cells, *[None] * width][:width] for cells in head]
        is_sure = are_surely_titles(table[: titles + 1], table[titles + 1 :])
        self.context.notice_titles(file._replace(name=file.title), skipped, is_sure=is_sure)
        self._check(file, sheet, start + titles)
        fields = self.place_header(head[titles] if source.header else [None] * len(rows[0]))
        self.fields_by_file[position] = [at for at in fields if not self.fields[at].is_unnamed]
        first = start + titles + source.header
        lines = [
            line for line, row in enumerate(rows[first:], first + 1) if source.keep_blank or row.count(None) < len(row)
        ]
        if not lines:
            return
        rows = [rows[line - 1] for line in lines]
        self._last[position] = dict(zip(fields, _texts(rows[-1]), strict=True))
        columns = zip(fields, zip(*rows, strict=True), strict=True)
        cells = {field: self._column(field, cells, rows, at) for at, (field, cells) in enumerate(columns)}
        paths = {self.context.scratch / f"{position}.{begin}": begin for begin in range(0, len(rows), _CHUNK)}
        for path, begin in paths.items():  # DuckDB reads several files side by side
            self.context.reach(file, lines[begin])
            texts = list(map(to_json, rows[begin : begin + _CHUNK]))
            self._longest = max(self._longest, *map(len, texts))
            path.write_bytes(b"\n".join(texts))
        self._copies[position] = _Copy(list(paths), cells, lines)

    def _column(self, field: int, cells: Sequence[Any], rows: list[list[Any]], at: int) -> str:
        """Note what kinds of cells a column has, and give SQL that makes of their JSON what `_text` would.

        A column that JSON would not do for is turned to text here, in `rows`.
        """
        types = set(map(type, cells)) - {type(None)}
        self._types[field] |= types
        if str in types:
            self._texts[field].update(cells if types == {str} else (cell for cell in cells if type(cell) is str))
        if types == {float} and len(cells) > _FEW:
            return _digits_sql(f"t{at}")
        if types <= {date, datetime} and len(cells) > _FEW:
            return f"replace(t{at}, 'T', ' ')"
        if not types <= {str, bool} or "" in self._texts[field]:
            for row, text in zip(rows, _texts(cells), strict=True):
                row[at] = text
        return f"t{at}"

    def _kind(self, field: int) -> Kind:
        """Keep text cells text, though they may spell dates. A word among numbers may be a NULL or a total's label."""
        own, types = self.context.column(self.fields[field].name), self._types[field]
        if types and types <= {float, int}:
            return Kind.NUMBER
        if types <= {str}:
            return Kind.STRING
        texts = (text for text in self._texts[field] if text not in own.nulls and text.strip() not in own.nulls)
        return Kind.STRING if not own.type and any(map(_may_be_value, texts)) else Kind.POINTED

    def _check(self, file: DataFile, sheet: Sheet, first_row: int) -> None:
        """Refuse a formula with no result, and tell of merged cells, from `first_row` on."""
        if cell := next((cell for cell in sheet.never_calculated if cell[0] >= first_row), None):
            cause = f"the formula in {cell_name(cell)} has never been calculated"
            raise FlowletsError(cause, "open the workbook in a spreadsheet, and save it", file.at(cell[0] + 1))
        if merged := next((corners for corners in sheet.merged if corners[1][0] >= first_row), None):
            text = f"of merged cells such as {':'.join(map(cell_name, merged))}, only the first has the value"
            self.context.notice(f"{text}; see the fill op", file.title)


def _may_be_value(text: str) -> bool:
    return any(map(str.isdigit, text)) or text.lower() in ("true", "false")


def _texts(cells: Sequence[Any]) -> list[str | None]:
    return [None if cell is None else _text(cell) or None for cell in cells]


def _text(value: object) -> str:
    if isinstance(value, float):
        return _digits(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        return f"{'-' * (value < timedelta())}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"
    return value.value if isinstance(value, CellError) else str(value)


def _digits(number: float) -> str:
    """Write a number as the sheet shows it: 0.1 + 0.2 is stored as 0.30000000000000004, and means 0.3."""
    if number.is_integer() and abs(number) < 1e16:
        return str(int(number))
    shown = f"{number:.15g}"
    return shown if shown == f"{number:.{_NOISE_FREE_DIGITS}g}" else repr(number)


def _digits_sql(text: str) -> str:
    """Do as `_digits`. Noise shows as a run of zeros or nines, so most fractions can stay as JSON has them."""
    number = f"CAST({text} AS DOUBLE)"
    shown, rounded = (f"printf('%.{digits}g', {number})" for digits in (15, _NOISE_FREE_DIGITS))
    marks = " OR ".join(f"contains({text}, '{mark}')" for mark in ("000", "999", "e"))
    return (
        f"CASE WHEN suffix({text}, '.0') AND strlen({text}) < 18 THEN CAST(CAST({number} AS BIGINT) AS VARCHAR)"
        f" WHEN NOT ({marks} OR strpos({text}, '.') > {_NOISE_FREE_DIGITS}) THEN {text}"
        f" WHEN {number} % 1 = 0 AND abs({number}) < 1e16 THEN CAST(CAST({number} AS BIGINT) AS VARCHAR)"
        f" WHEN {shown} = {rounded} THEN {shown} ELSE CAST({number} AS VARCHAR) END"
    )
