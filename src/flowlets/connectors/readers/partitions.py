"""Makes columns of the key=value folders that a source's files are in."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from flowlets.connectors.readers.columns import decide
from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.declared import origin_columns
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.header import Kind, column_names
from flowlets.connectors.readers.parquet import FILE_ROWS
from flowlets.connectors.readers.parsed import FileScan, Parsed, selection
from flowlets.connectors.readers.reader import Reader, RowRange
from flowlets.engines.duckdb.engine import Cursor
from flowlets.ir.spellings.misfits import explain_misfit
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.names import name_key, quote_name, quote_text
from flowlets.model.source import Source
from flowlets.model.tables import ORDINAL, Column, Scan
from flowlets.model.types import NULL_TYPE


class _FolderReader(Reader):
    """Has one row for each file, of what its folders say, so that those texts are typed like any others."""

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self.texts: list[dict[int, str | None]] = []  # for each file, by field
        for file in context.files:
            keys = [key for key, _ in file.partitions]
            if len(set(map(name_key, keys))) < len(keys):
                raise FlowletsError("two of its folders have the same key", "rename one", file.at())
            fields = self.place(column_names(keys, context.notice, trim=False))
            self.texts.append({at: text for at, (_, text) in zip(fields, file.partitions, strict=True)})
        self.fields = [field._replace(kind=Kind.POINTED) for field in self.fields]

    def select(self) -> str:
        cells = {at: f"unnest({_listed([row.get(at) for row in self.texts])})" for at in range(len(self.fields))}
        return f"SELECT {self.lined_up(f'unnest(range({len(self.texts)}))', cells)}"

    def stretches(self) -> Iterator[RowRange]:
        return (RowRange(position, 1, None) for position in range(len(self.texts)))


def with_partitions(context: ReadContext, parsed: Parsed, file: str, table: str) -> Parsed:
    """Add a column for each key, before those of `origin`. `file` is SQL for the position of a row's file in `table`.

    A column that the files have themselves keeps its place and its type, and must agree with their folders.
    """
    if not any(data_file.partitions for data_file in context.files):
        return parsed
    columns, cells = list(parsed.columns), list(parsed.cells)
    own = {name_key(column.name): at for at, column in enumerate(columns)}
    folders = _FolderReader(_typed_like(context, columns))
    typing, _ = decide(folders)
    for at, column in enumerate(typing.columns):
        query = (
            f"SELECT CAST({column.value} AS VARCHAR), {column.misfit or 'false'} FROM ({folders.rows()}) ORDER BY file"
        )
        values, misfits = zip(*context.cursor.execute(query).fetchall(), strict=True)
        if True in misfits:
            raise _misfit(folders, at, misfits.index(True))
        type_name = NULL_TYPE if column.is_blank and set(values) == {None} else column.type
        value = f"CAST({_listed(values)} AS {column.type}[])[{file} + 1]"
        place, end = own.get(name_key(column.name)), len(columns) - len(origin_columns(context.source))
        if place is not None and place >= len(own) - len(origin_columns(context.source)):
            raise FlowletsError(f"a folder has the key {column.name!r}", "remove origin", Location(keys=("origin",)))
        if place is None:
            columns.insert(end, Column(column.name, type_name))
            cells.insert(end, f"CAST({value} AS {type_name})")
        elif columns[place].type == NULL_TYPE:
            columns[place], cells[place] = Column(columns[place].name, type_name), f"CAST({value} AS {type_name})"
        elif _has_gaps(folders, at, value, cells[place], file, table):
            cells[place] = f"coalesce({cells[place]}, {value})"
    return parsed._replace(columns=columns, cells=cells, settings=typing.settings | parsed.settings)


def partitioned(cursor: Cursor, job: Job, source: Source, files: Sequence[DataFile], scan: Scan) -> FileScan:
    """Add the columns of their folders to Parquet files that are read in place."""
    row, table = quote_name(ORDINAL), f"({scan.sql})"
    own = Parsed(scan.columns, [quote_name(column.name) for column in scan.columns], {})
    with tempfile.TemporaryDirectory() as scratch:
        context = ReadContext(cursor, job, source, files, Path(scratch))
        columns, cells, settings, *_ = with_partitions(context, own, f"({row} // {FILE_ROWS})", table)
    sql, notices = f"{selection(columns, cells, row)} FROM {table}", (*scan.notices, *context.notices)
    return FileScan(scan._replace(columns=tuple(columns), sql=sql, standalone=sql, notices=notices), settings)


def _typed_like(context: ReadContext, columns: Sequence[Column]) -> ReadContext:
    """A context in which a folder's text gets the type of the files' own column. month=01 agrees with the number 1."""
    keys = {name_key(key) for file in context.files for key, _ in file.partitions}
    held = {name: type_name for name, type_name in columns if name_key(name) in keys and type_name != NULL_TYPE}
    found = {name: {"zeros": "drop"} for name in held if name_key(name) not in context.declared}
    typed = replace(context, source=context.source.with_keys({"columns": found}))
    typed.declared = {name_key(name): type_name for name, type_name in held.items()} | context.declared
    return typed


def _has_gaps(folders: _FolderReader, at: int, value: str, cell: str, file: str, table: str) -> bool:
    """Whether the files' own column is NULL in a row that its folder has a value for. Fail where it has another."""
    context, name = folders.context, folders.fields[at].name
    has_key = f"[{', '.join(str(at in row) for row in folders.texts)}][{file} + 1]"
    found = context.cursor.execute(
        f"SELECT {cell} IS NULL, min({file}), arg_min(CAST({cell} AS VARCHAR), {file}) FROM {table}"
        f" WHERE {has_key} AND {cell} IS DISTINCT FROM {value} GROUP BY 1"
    ).fetchall()
    for is_null, position, text in found:
        if not is_null:
            folder = shown(folders.texts[position][at])
            cause = f"the column {name!r} has {shown(text)}, but the file is in a folder that says {folder}"
            raise FlowletsError(cause, "move or fix the file, or rename the folders", context.files[position].at())
    return bool(found)


def _misfit(folders: _FolderReader, at: int, position: int) -> FlowletsError:
    context, name, text = folders.context, folders.fields[at].name, folders.texts[position][at] or ""
    settings = context.column(name)
    why, fix = explain_misfit(text, settings, context.zone) or ("", "rename the folder, or declare another type")
    cause = f"{shown(text)} in the name of its folder does not fit the column {name!r}, which is {settings.type}"
    return FlowletsError(f"{cause}: {why}" if why else cause, fix, context.files[position].at())


def _listed(texts: Sequence[str | None]) -> str:
    return f"CAST([{', '.join('NULL' if text is None else quote_text(text) for text in texts)}] AS VARCHAR[])"
