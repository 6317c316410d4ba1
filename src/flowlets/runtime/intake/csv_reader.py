"""CSV and its kin. DuckDB reads the files as they are where it can, and a mended copy where it cannot."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import duckdb

from flowlets.model.display import counted, shown
from flowlets.model.names import quote_text
from flowlets.runtime.intake.csv_records import LONGEST_RECORD, Block, Record, joined, split
from flowlets.runtime.intake.dialect import BAD_QUOTES, Dialect, dialect_of
from flowlets.runtime.intake.files import DataFile, path_list
from flowlets.runtime.intake.header import filled
from flowlets.runtime.intake.reader import Context, Group, Reader, Stretch
from flowlets.runtime.intake.text import UTF_8, chunks, encoding_of

_LINE_BYTES = 2_000_000  # DuckDB's own limit


@dataclass
class _Part:
    position: int
    file: DataFile
    encoding: str
    dialect: Dialect
    path: Path  # what DuckDB reads: the file, or its mended copy
    options: str
    fields: tuple[int, ...] = ()


class CsvReader(Reader):
    has_blank_rows = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._parts = [part for at, file in enumerate(context.files) if (part := self._open(at, file))]
        headers = dict.fromkeys(part.dialect.header for part in self._parts)
        placed = {header: self.place_header(header) for header in headers}
        for part in self._parts:
            part.fields = placed[part.dialect.header]
            if part.encoding != UTF_8 or part.dialect.line_end is None:
                self._rewrite(part)
        by_delimiter: dict[str, list[str]] = {}
        for part in self._parts:
            by_delimiter.setdefault(part.dialect.delimiter, []).append(str(part.position))
        self.groups = [
            Group(delimiter, f"file IN ({', '.join(files)})" if len(by_delimiter) > 1 else "true")
            for delimiter, files in by_delimiter.items()
        ] or self.groups

    def select(self, *, strict: bool = False) -> str:
        def likeness(numbered: tuple[int, _Part]) -> object:
            rank, part = numbered
            return part.position - rank, part.fields, part.options, part.dialect.delimiter, part.dialect.spaced

        selects = []
        for _, run in groupby(enumerate(self._parts), likeness):
            first, *_ = parts = [part for _, part in run]
            cells = {field: _cell(at, first.dialect) for at, field in enumerate(first.fields)}
            file = f"{first.position} + file_index" if len(parts) > 1 else str(first.position)
            selects.append(f"SELECT {self.lined_up(file, cells)} FROM {_read_csv(parts, strict)}")
        return " UNION ALL ".join(selects) or f"SELECT {self.lined_up('0', {})} WHERE false"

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

    def stretches(self) -> Iterator[Stretch]:
        for part in self._parts:
            for piece in self._pieces(part):
                if isinstance(piece, Block):
                    yield Stretch(part.position, piece.line, piece.text[:-1], piece.text.count("\n"))
                elif _is_row(piece, part.dialect):
                    yield Stretch(part.position, piece.line, piece.text)

    def _open(self, position: int, file: DataFile) -> _Part | None:
        source = self.context.source
        self.context.job.raise_if_cancelled()
        encoding = encoding_of(file, source.encoding)
        if (dialect := dialect_of(file, encoding, source)) is None:
            self.context.notice("the file is empty", file.name)
            return None
        self.context.notice_titles(file, dialect.titles)
        line_end = (dialect.line_end or "\n").replace("\r", r"\r").replace("\n", r"\n")
        options = f"header={source.header}, skip={dialect.skip}, new_line='{line_end}', compression='none'"
        return _Part(position, file, encoding, dialect, file.path, options)

    def _is_readable(self, part: _Part) -> bool:
        try:
            self.context.cursor.execute(f"SELECT count(COLUMNS(*)) FROM {_read_csv([part], True)}").fetchall()
        except duckdb.InterruptException:
            raise
        except duckdb.Error:
            return False
        return True

    def _pieces(self, part: _Part) -> Iterator[Record | Block]:
        dialect = part.dialect
        return split(chunks(part.file, part.encoding), dialect.delimiter, dialect.data_after, len(dialect.header))

    def _rewrite(self, part: _Part) -> None:
        dialect, longest, one_line_each = part.dialect, 0, True
        self.context.notice_encoding(part.file, part.encoding)
        part.path = self.context.scratch / f"{part.position}.csv"
        with open(part.path, "w", encoding=UTF_8, newline="") as copy:
            copy.write("mended\n")  # so that DuckDB takes no U+FEFF in the first cell for a byte-order mark
            for piece in self._pieces(part):
                self.context.job.raise_if_cancelled()
                if isinstance(piece, Block):
                    copy.write(piece.text)
                    longest = max(longest, len(piece.text))
                elif _is_row(piece, dialect):
                    cells = piece.cells or []
                    copy.write(joined(cells + [None] * (len(dialect.header) - len(cells)), dialect.delimiter))
                    longest = max(longest, len(piece.text))
                    one_line_each &= "\n" not in piece.text and "\r" not in piece.text
                elif piece.cells is None or filled(piece.cells):
                    self.context.refuse(part.position, piece.line, piece.text, _fault(piece, dialect))
        line_bytes = max(_LINE_BYTES, 1 << (4 * longest).bit_length())
        part.options = (
            rf"header=false, skip=1, new_line='\n', compression='none', parallel={one_line_each},"
            f" max_line_size={line_bytes}, buffer_size={2 * line_bytes}"
        )


def _is_row(record: Record, dialect: Dialect) -> bool:
    """In a file of one column an empty line is an empty cell, as it is to DuckDB."""
    if record.cells is None or len(record.text) > LONGEST_RECORD:
        return False
    if not record.text.strip(" ") and len(dialect.header) > 1:
        return False
    return dialect.least <= len(record.cells) <= len(dialect.header)


def _fault(record: Record, dialect: Dialect) -> str:
    if len(record.text) > LONGEST_RECORD:
        return f"the row is longer than the limit of {LONGEST_RECORD:,} characters"
    if record.cells is None:
        return f"{BAD_QUOTES}: {shown(record.text)}"
    expected = dialect.least if len(record.cells) < dialect.least else len(dialect.header)
    return f"a ragged row of {counted(len(record.cells), 'cell')}, not {expected}: {shown(record.text)}"


def _cell(position: int, dialect: Dialect) -> str:
    cell = f"f{position}"
    if dialect.spaced and position:
        return f"if(starts_with({cell}, ' '), nullif({cell}[2:], ''), {cell})"
    return cell


def _read_csv(parts: list[_Part], strict: bool) -> str:
    dialect = parts[0].dialect
    columns = ", ".join(f"f{at}: 'VARCHAR'" for at in range(len(dialect.header)))
    # DuckDB lets a row end in extra cells if they are NULL, so the strict reading has no text stand for NULL.
    null = "chr(10)" if strict else "''"
    return (
        f"read_csv({path_list(part.path for part in parts)}, auto_detect=false, hive_partitioning=false,"
        f""" delim={quote_text(dialect.delimiter)}, quote='"', escape='"', nullstr={null},"""
        f" allow_quoted_nulls=false, {parts[0].options}, columns={{{columns}}})"
    )
