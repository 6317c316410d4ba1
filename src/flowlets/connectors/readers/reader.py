"""Defines what a format's reader provides: the cells of its files as SQL, and the way back from a row to its line."""

from __future__ import annotations

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.header import Cells, FileColumn, column_names, filled, looks_like_data
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.duckdb.paths import read_parquet
from flowlets.ir.spellings.styles import Reading
from flowlets.model.display import shown
from flowlets.model.errors import Location, TooLarge
from flowlets.model.names import name_key, quote_text

MOST_COLUMNS = 10_000

_GROUP_BYTES = 64 << 20
_PARQUET = (
    "FORMAT parquet, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 2048, USE_TMP_FILE false"
)

Payload = TypeVar("Payload")


class Unreadable(Exception):
    """A file has an error that DuckDB lets pass."""


class Unproven(Exception):
    """The quick way to check the cells does not show that they fit."""


_REFUSALS = (
    Unreadable,
    UnicodeDecodeError,
    duckdb.InvalidInputException,
    duckdb.IOException,
    duckdb.NotImplementedException,
)


class RowRange(NamedTuple):
    """Rows that follow each other in a file: one of any length, or several of a line each."""

    file: int
    line: int
    text: str | None
    rows: int = 1


class FileGroup(NamedTuple):
    """Files that are taken to write numbers and dates in the same way."""

    delimiter: str | None = None
    files: tuple[int, ...] = ()  # their positions, rising; none for all of them
    has_empty_text: bool = False  # "" is a value in them, and not a way to write NULL

    @property
    def condition(self) -> str:
        """SQL on the column `file`."""
        if not self.files:
            return "true"
        return f"(file BETWEEN {self.files[0]} AND {self.files[-1]} AND {one_of('file', list(map(str, self.files)))})"


class Reader(ABC):
    has_blank_rows = False  # a row of empty cells is layout, not data
    has_fixed_columns = True  # so a declared column that is not there is a mistake
    is_valid_text = False  # known to be; DuckDB checks the encoding of only the columns that it is asked for

    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self.fields: list[FileColumn] = []
        self.groups = [FileGroup()]
        self.fields_by_file: dict[int, Collection[int]] = {}  # of the files that are not empty
        self.keep_blank: list[int] = []  # the files in which a blank row is a row of NULLs all the same
        self._held: str | None = None
        self.blanked, self._blanking = 0, "false"
        self._positions: dict[str, int] = {}

    @abstractmethod
    def select(self) -> str:
        """The rows in order, as `file` (its position) and c0, c1..."""

    def standalone(self) -> str | None:
        """Like `select`, from the files themselves. None if plain DuckDB cannot read them."""
        return self.select()

    @abstractmethod
    def stretches(self) -> Iterator[RowRange]:
        """The same rows, from the files themselves."""

    def verify(self) -> None:  # noqa: B027 (most formats need nothing)
        """Fail on the bad rows that `select` would let pass."""

    def with_typed_cells(self, readings: Mapping[FileColumn, Reading], write: Callable[[str], Payload]) -> Payload:
        """Call `write` with SQL like `select`, in which these fields have their types and match their patterns.

        Raises Unproven if that cannot be shown, or would be no quicker than a check of each cell.
        """
        raise Unproven

    def last_rows(self) -> dict[int, dict[int, str | None]]:
        """The cells at the foot of each file, by field, in a format that people put totals in."""
        return {}

    def hold(self) -> None:
        """Copy the cells once, where to read them from the files again and again would be slow."""
        if not self._held:
            self.copy(self.select(), path := self.context.scratch / "united.parquet")
            self._held = f"SELECT * FROM {read_parquet([path])}"

    def is_skipped(self, unread: Collection[FileColumn] = ()) -> str | None:
        """SQL over `rows`: whether a row is only layout, such as a gap or a total. None if no row is.

        It takes the cells of `unread` columns to be empty.
        """
        keep = self.context.source.keep_blank
        tests = ["blank"] if self.blanked else []
        if self.has_blank_rows and not keep:
            is_blank = " AND ".join(f"c{at} IS NULL" for at, column in enumerate(self.fields) if column not in unread)
            kept = FileGroup(files=tuple(self.keep_blank)).condition
            tests.append(f"{is_blank} AND NOT {kept}" if self.keep_blank and keep is None else is_blank)
        return f"({' OR '.join(tests)})" if tests else None

    def blank_out(self, condition: str, count: int) -> None:
        """Make rows blank. Unlike a filter, that leaves the others their numbers."""
        self._blanking, self.blanked = condition, count

    def rows(self, select: str | None = None) -> str:
        """`select`, by default the reader's own, with those rows blank."""
        select = select or self._held or self.select()
        if not self.blanked:
            return select
        cells = ", ".join(f"if(blank, NULL, c{at}) AS c{at}" for at in range(len(self.fields)))
        return f"SELECT file, blank, {cells} FROM (SELECT *, {self._blanking} AS blank FROM ({select}))"

    def mend(self) -> bool:
        """Make a readable copy of the files that DuckDB refused, or say what is wrong. False if neither is left."""
        return False

    def mending(self, read: Callable[[], Payload]) -> Payload:
        """What `read` gives, if need be after mending."""
        try:
            return read()
        except _REFUSALS:
            if not self.mend():
                raise
        self._held = None
        return read()

    def place(self, columns: Iterable[FileColumn]) -> list[int]:
        """The field of each of a file's columns. Columns of several files match by name."""
        positions = []
        for column in columns:
            positions.append(self._positions.setdefault(name_key(column.name), len(self.fields)))
            if positions[-1] == len(self.fields):
                self.fields.append(column._replace(name=self._spelt(column.name)))
        self._limit_columns(len(self.fields))
        return positions

    def _spelt(self, name: str) -> str:
        """Spell a name in the Unicode form that [columns] has, or else in the one that keyboards type."""
        typed = unicodedata.normalize("NFC", name)
        listed = self.context.listed.get(name_key(name), (typed,))[0]
        return typed if listed.lower() == typed.lower() else listed

    def place_header(self, header: Cells) -> tuple[int, ...]:
        """Place a header's columns. In a file with no header, [columns] may name all of them, in order."""
        self._limit_columns(len(header))
        source, columns = self.context.source, column_names(header, self.context.notice)
        if looks_like_data(header) and not source.columns:
            start = shown(", ".join(filled(header)), 40)
            text = f"the first row, {start}, is read as column names; if it is data, set header = false"
            self.context.notice(text, keys={"header": False})
        unnamed = not source.header and not any(column.name in self.context.listed for column in columns)
        if unnamed and len(source.columns) == len(header):
            columns = list(map(FileColumn, source.columns))
        return tuple(self.place(column._replace(is_unnamed=column.is_unnamed and source.header) for column in columns))

    def _limit_columns(self, count: int) -> None:
        if count > MOST_COLUMNS:
            raise TooLarge(f"over {MOST_COLUMNS:,} columns, which is the limit", place=Location(self.context.title))

    def lined_up(self, file: str, cells: dict[int, str]) -> str:
        """A select list with `cells` at their fields, and NULL at the others."""
        values = (cells.get(at, f"CAST(NULL AS {column.type})") for at, column in enumerate(self.fields))
        return ", ".join([f"CAST({file} AS BIGINT) AS file", *(f"{value} AS c{at}" for at, value in enumerate(values))])

    def copy(self, select: str, path: Path) -> int:
        """Write Parquet, in row groups small enough that wide rows or long text do not fill the memory."""
        cursor, row_bytes = self.context.cursor, 16 * len(self.fields) + 1
        if sum(path.stat().st_size for path in {file.path for file in self.context.files}) > _GROUP_BYTES:
            query = f"SELECT avg(strlen(CAST(head AS VARCHAR))) FROM ({select} LIMIT 100) AS head"
            row_bytes += int(cursor.execute(query).fetchall()[0][0] or 0)
        options = f"{_PARQUET}, ROW_GROUP_SIZE {max(2048, min(122_880, _GROUP_BYTES // row_bytes))}"
        return int(cursor.execute(f"COPY ({select}) TO {quote_text(str(path))} ({options})").fetchall()[0][0])

    def locate(self, rows: Iterable[tuple[int, Payload]]) -> Iterator[tuple[RowRange, Payload]]:
        """Where each row is. Rows count from 1, and must rise."""
        stretches, passed = self.stretches(), 0
        stretch, lines = RowRange(0, 0, None, 0), None
        for row, payload in rows:
            while row > passed + stretch.rows:
                self.context.job.raise_if_cancelled()
                passed += stretch.rows
                stretch, lines = next(stretches), None
            offset = row - passed - 1
            lines = lines or (stretch.text.split("\n") if stretch.text and stretch.rows > 1 else None)
            yield RowRange(stretch.file, stretch.line + offset, lines[offset] if lines else stretch.text), payload


def fetched(cursor: Cursor) -> Iterator[tuple[Any, ...]]:
    while rows := cursor.fetchmany(2048):
        yield from rows


def one_of(value: str, constants: Sequence[str]) -> str:
    """SQL: whether `value` is listed. DuckDB makes a join of a long IN, which loses the order of the rows."""
    return f"list_contains([{', '.join(constants)}], {value})"


def without_nulls(cell: str, nulls: Sequence[str]) -> str:
    if not nulls:
        return cell
    listed = list(map(quote_text, nulls))
    return f"if({one_of(cell, listed)} OR (trim({cell}) <> '' AND {one_of(f'trim({cell})', listed)}), NULL, {cell})"
