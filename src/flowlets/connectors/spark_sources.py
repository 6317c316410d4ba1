"""Decides which sources Spark reads by itself, and how. Any other is read by DuckDB, and staged."""

from __future__ import annotations

import csv
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.readers.files import EXTENSIONS, DataFile, identify, name_of, partitions_of, source_files
from flowlets.connectors.readers.parquet import runs_of
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.spark.cluster import Cluster
from flowlets.engines.spark.files import parquet_columns, require_all_read
from flowlets.engines.spark.translate.sources import HadoopPath, parquet_rows
from flowlets.engines.spark.translate.statement import Statement
from flowlets.engines.spark.translate.text_files import ORDER, TextFiles
from flowlets.engines.spark.translate.values import NotPortable, name
from flowlets.ir.relation import OrderKey
from flowlets.model.errors import FlowletsError, Location, NeedsData, suggest
from flowlets.model.source import Source
from flowlets.model.tables import HIDDEN, ORDINAL, Column
from flowlets.model.types import NULL_TYPE, leaf_types, widens

_COLUMNS = Location(keys=("columns",))


class NotPlain(FlowletsError):
    """The files need more than Spark's plain reading."""


def header_names(first_line: str, delimiter: str | None) -> list[str]:
    """Without a delimiter, the line is JSON."""
    line = first_line.lstrip("\ufeff")
    try:
        if delimiter:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
        return list(dict(json.loads(line)))
    except (ValueError, TypeError, csv.Error, RecursionError):
        return []


def names_all(declared: Sequence[Column], names: Sequence[str]) -> bool:
    return bool(names) and sorted(map(str.lower, names)) == sorted(column.name.lower() for column in declared)


def in_order_of(declared: Sequence[Column], names: Sequence[str]) -> list[Column]:
    types = {column.name.lower(): column.type for column in declared}
    if unknown := next((header for header in names if header.lower() not in types), None):
        fix = "Spark infers nothing: list every column, and set delimiter if it is not a comma"
        raise NotPlain(f"the column {unknown!r} is not under [columns]", fix, _COLUMNS)
    if not names_all(declared, names):
        raise NotPlain("the header does not name header of [columns] once", place=_COLUMNS)
    return [Column(header, types[header.lower()]) for header in names]


_FOR_ANY = ("path", "description", "sample", "columns", "on_error")
_KEYS = {
    "parquet": _FOR_ANY,
    "ndjson": (*_FOR_ANY, "nulls", "date_format"),
    **dict.fromkeys(("csv", "tsv"), (*_FOR_ANY, "nulls", "date_format", "delimiter", "header")),
}
_SMALL = 2**20
_NOT_IN_SPARKS_PARQUET = {"UUID", "TIME", NULL_TYPE}


class SparkRead(NamedTuple):
    columns: Sequence[Column]
    sql: str
    order: tuple[OrderKey, ...] = (OrderKey(ORDINAL, "BIGINT"),)
    rejects: str | None = None
    rejected: int = 0
    guard: str | None = None  # for SQL that runs elsewhere, later


class Sources:
    """Without a cluster, text files are taken to be as they are declared."""

    def __init__(self, root: Path, zone: str, cursor: Cursor, cluster: Cluster | None, *, is_local: bool) -> None:
        self._root, self._zone, self._cursor, self._cluster, self._is_local = root, zone, cursor, cluster, is_local

    def remote(self, source: Source) -> SparkRead:
        format, location, declared = remote_format(source), HadoopPath(source.path or ""), declared_columns(source)
        if self._cluster:
            require_all_read(self._cluster, location)
        if format == "parquet":
            return self._parquet(location, parquet_columns(self._online(), location), declared)
        columns, delimiter = list(declared), _delimiter(source, format)
        first = f"SELECT f.value FROM text.{name(location.uri)} AS f WHERE trim(f.value) <> '' LIMIT 1"
        for (line,) in self._cluster.fetch(Statement(first, ())) if self._cluster and source.header else ():
            names = header_names(str(line), delimiter)
            if delimiter or names_all(declared, names):  # a line of JSON may leave keys out
                columns = in_order_of(declared, names)
        return self._text(TextFiles(location, source, columns, self._zone, delimiter), locate=True)

    def local(self, source: Source) -> SparkRead | None:
        """None if DuckDB is to read the files, or to say why it cannot."""
        files = [identify(path, name_of(path, self._root)) for path in source_files(source, self._root)]
        if any(partitions_of(source, self._root, [file.path for file in files])):
            return None
        formats, location = {file.format for file in files}, HadoopPath.of_files([str(file.path) for file in files])
        misnamed = any(
            file.compression != {".gz": "gzip"}.get(file.path.suffix) for file in files
        )  # Spark goes by the name alone
        if len(formats) != 1 or not location or misnamed or source.on_error == "reject":
            return None
        if (format := formats.pop()) not in _KEYS or _other_keys(source, format):
            return None
        # A distant cluster may not see this machine's files, and small text is parsed sooner than a job starts.
        is_small = sum(file.path.stat().st_size for file in files) < _SMALL
        if is_small and (not self._is_local or (self._cluster and format != "parquet")):
            return None
        if format == "parquet":
            return self._local_parquet(location, files, declared_columns(source))
        with files[0].open() as stream:
            first_line = stream.readline(_SMALL).decode("utf-8", "replace")
        delimiter = _delimiter(source, format)
        try:
            columns = in_order_of(declared_columns(source), header_names(first_line, delimiter) * source.header)
            return self._text(TextFiles(location, source, columns, self._zone, delimiter), locate=False)
        except NotPlain:
            return None

    def _local_parquet(
        self, location: HadoopPath, files: Sequence[DataFile], declared: Sequence[Column]
    ) -> SparkRead | None:
        first, *others = runs_of(self._cursor, files)
        stored = {column.name.lower(): column.type for column in first.columns}
        has_odd_types = any(leaf_types(type_name) & _NOT_IN_SPARKS_PARQUET for type_name in stored.values())
        if others or has_odd_types or any(key.startswith(("_metadata", HIDDEN)) for key in stored):
            return None
        fits = all(key.lower() in stored and widens(stored[key.lower()], to) for key, to in declared)
        return self._parquet(location, first.columns, declared) if fits else None

    def _online(self) -> Cluster:
        if not self._cluster:
            raise NeedsData("only Spark knows the columns of these files")
        return self._cluster

    def _parquet(self, location: HadoopPath, stored: Sequence[Column], declared: Sequence[Column]) -> SparkRead:
        wanted = {column.name.lower(): column for column in declared}
        if missing := wanted.keys() - {column.name.lower() for column in stored}:
            key = wanted[min(missing)].name
            fix = suggest(key, (column.name for column in stored))
            raise FlowletsError(f"the files have no column {key!r}", fix, Location(keys=("columns", key)))
        columns = [Column(column.name, wanted.get(column.name.lower(), column).type) for column in stored]
        return SparkRead(columns, parquet_rows(location, list(zip(stored, columns, strict=True)), self._zone))

    def _text(self, files: TextFiles, *, locate: bool) -> SparkRead:
        """With `locate`, an error is worth another job to find its line."""
        try:
            sql = files.rows()
        except NotPortable as error:
            raise NotPlain(error.cause, error.fix) from None
        broken = self._cluster.fetch(Statement(files.survey(), ())) if self._cluster else []
        if not files.whole and any(is_open for _, _, is_open, _ in broken):
            return self._text(replace(files, whole=True), locate=locate)
        for file, _, _, header in broken:
            if header:
                raise NotPlain(
                    str(header), "make a separate source for files with different columns", Location(str(file))
                )
        reading = SparkRead(files.columns, sql, ORDER, guard=files.guard())
        if files.source.on_error == "reject":
            return reading._replace(rejects=files.rejects(), rejected=sum(int(str(row[1])) for row in broken))
        if broken:
            raise self._first_error(files) if locate else NotPlain("a row does not fit")
        return reading

    def _first_error(self, files: TextFiles) -> NotPlain:
        first = f"SELECT file, line, reason FROM ({files.rejects()}) ORDER BY {name(ORDINAL)} LIMIT 1"
        ((file, line, reason),) = self._online().fetch(Statement(first, ()))
        fix = 'correct the row, change [columns], list the value in nulls, or set on_error = "reject"'
        return NotPlain(str(reason), fix, Location(str(file), line=int(str(line))))


def remote_format(source: Source) -> str:
    """The format of a source at a URI, if Spark can read it as it is defined. A folder with no ending is Parquet."""
    ending = PurePosixPath((source.path or "").lower().rstrip("/*").removesuffix(".gz").partition("://")[2]).suffix[1:]
    format = {**EXTENSIONS, "json": "ndjson", "zst": "zstd", "zstd": "zstd"}.get(ending, "parquet")
    if format not in _KEYS:
        raise NotPortable(f"reading {format} from a URI", "use Parquet, CSV or NDJSON, or a local file")
    if "**" in (source.path or ""):
        raise NotPortable("** in a URI", "write one * for each level of folders")
    if other := _other_keys(source, format):
        error = NotPortable(f"{other[0]} in a {format} source at a URI", "remove the key, or use a local file")
        error.place = Location(keys=(other[0],))
        raise error
    if format != "parquet" and not source.columns:
        fix = "list every column under [columns]; `flowlets add` on a local piece of the data writes them"
        raise FlowletsError(f"Spark does not infer the types of {source.path}", fix, Location(keys=("path",)))
    return format


def _other_keys(source: Source, format: str) -> list[str]:
    usual = {"encoding": ("utf-8", "utf8"), "decimal": (".",), "skip": ("0",)}
    given = {key: value for key, value in source.table().items() if key not in _KEYS.get(format, ())}
    keys = [key for key, value in given.items() if str(value).lower() not in usual.get(key, ())]
    tables = [own.table().keys() - {"description"} for own in source.column_settings.values()]
    return keys + sorted({f"a column's {key}" for table in tables for key in table ^ {"type"}})


def _delimiter(source: Source, format: str) -> str | None:
    return None if format == "ndjson" else source.delimiter or ("\t" if format == "tsv" else ",")
