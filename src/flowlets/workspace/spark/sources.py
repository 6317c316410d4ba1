"""Decides which sources Spark reads by itself, and how. Any other is read by DuckDB, and staged."""

from __future__ import annotations

import csv
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from flowlets.compiler.spark.sources import Location, parquet_rows
from flowlets.compiler.spark.statement import Statement
from flowlets.compiler.spark.text_files import ORDER, TextFiles
from flowlets.compiler.spark.types import leaf_types
from flowlets.compiler.spark.values import NotPortable, name
from flowlets.model.errors import FlowletsError, NeedsData, Place, suggest
from flowlets.model.source import Source
from flowlets.model.tables import HIDDEN, ORDINAL, Column
from flowlets.ops.relation import OrderKey
from flowlets.runtime.engine import Cursor
from flowlets.runtime.intake.declared import declared_columns, widens
from flowlets.runtime.intake.files import EXTENSIONS, identify, name_of, source_files
from flowlets.runtime.intake.parquet import runs_of
from flowlets.runtime.spark.cluster import Cluster
from flowlets.runtime.spark.exchange import MOST_SENT
from flowlets.runtime.spark.files import parquet_columns, require_all_read

_FOR_ANY = ("path", "description", "sample", "columns", "on_error")
_KEYS = {
    "parquet": _FOR_ANY,
    "ndjson": (*_FOR_ANY, "nulls", "date_format"),
    **dict.fromkeys(("csv", "tsv"), (*_FOR_ANY, "nulls", "date_format", "delimiter", "header")),
}
_LONGEST_HEADER = 2**20


class Reading(NamedTuple):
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

    def remote(self, source: Source) -> Reading:
        format, location, declared = remote_format(source), Location(source.path or ""), declared_columns(source)
        if self._cluster:
            require_all_read(self._cluster, location)
        if format == "parquet":
            return self._parquet(location, parquet_columns(self._online(), location), declared)
        names = [each.name for each in declared]
        if format != "ndjson" and source.header and self._cluster:
            first = f"SELECT f.value FROM text.{name(location.uri)} AS f WHERE trim(f.value) <> '' LIMIT 1"
            lines = self._cluster.fetch(Statement(first, ()))
            names = _names(str(lines[0][0]), _delimiter(source, format)) if lines else names
        return self._text(
            TextFiles(location, source, _in_order(declared, names), self._zone, _delimiter(source, format))
        )

    def local(self, source: Source) -> Reading | None:
        """None if the files need more than Spark's plain reading. DuckDB then reads them, or says why it cannot."""
        files = [identify(path, name_of(path, self._root)) for path in source_files(source, self._root)]
        formats, paths = {file.format for file in files}, [file.path for file in files]
        location, declared = Location.of_files(list(map(str, paths))), declared_columns(source)
        misnamed = any(file.gzipped != (file.path.suffix == ".gz") for file in files)  # Spark goes by the name alone
        if len(formats) != 1 or not location or misnamed or source.on_error == "reject":
            return None
        if _other_keys(source, format := formats.pop()) or format not in _KEYS:
            return None
        if not self._is_local and sum(path.stat().st_size for path in paths) < MOST_SENT // 16:
            return None  # sent along, as the cluster may not see this machine's files
        if format == "parquet":
            first, *others = runs_of(self._cursor, files)
            types = {leaf for each in first.columns for leaf in leaf_types(each.type)}
            stored = {each.name.lower(): each.type for each in first.columns}
            fits = all(key.lower() in stored and widens(stored[key.lower()], to) for key, to in declared)
            plain = (
                not others
                and not types & {"UUID", "TIME", '"NULL"'}
                and not any(key.startswith(("_metadata", HIDDEN)) for key in stored)
            )
            return self._parquet(location, first.columns, declared) if plain and fits else None
        with files[0].open() as stream:
            first_line = stream.readline(_LONGEST_HEADER).decode("utf-8-sig", "replace")
        delimiter = _delimiter(source, format)
        try:
            names = _names(first_line, delimiter) if source.header else []
            return self._text(TextFiles(location, source, _in_order(declared, names), self._zone, delimiter))
        except _Misfit:
            return None

    def _online(self) -> Cluster:
        if not self._cluster:
            raise NeedsData("only Spark knows the columns of these files")
        return self._cluster

    def _parquet(self, location: Location, stored: Sequence[Column], declared: Sequence[Column]) -> Reading:
        wanted = {each.name.lower(): each for each in declared}
        if missing := wanted.keys() - {each.name.lower() for each in stored}:
            key = wanted[min(missing)].name
            fix = suggest(key, (each.name for each in stored))
            raise FlowletsError(f"the files have no column {key!r}", fix, Place(keys=("columns", key)))
        columns = [Column(each.name, wanted.get(each.name.lower(), each).type) for each in stored]
        return Reading(columns, parquet_rows(location, list(zip(stored, columns, strict=True)), self._zone))

    def _text(self, files: TextFiles) -> Reading:
        try:
            sql = files.rows()
        except NotPortable as fault:
            raise _Misfit(fault.cause, fault.fix) from None
        faulty = self._cluster.fetch(Statement(files.survey(), ())) if self._cluster else []
        if not files.whole and any(is_open for _, _, is_open, _ in faulty):
            return self._text(replace(files, whole=True))
        for file, _, _, header in faulty:
            if header:
                raise _Misfit(str(header), "give files of different shapes a source each", Place(str(file)))
        if files.source.on_error == "reject":
            return Reading(
                files.columns, sql, ORDER, files.rejects(), sum(int(str(row[1])) for row in faulty), files.guard()
            )
        if faulty and files.location.uri != files.source.path:
            raise _Misfit("DuckDB will say where")
        if faulty:
            first = f"SELECT file, line, reason FROM ({files.rejects()}) ORDER BY {name(ORDINAL)} LIMIT 1"
            ((file, line, reason),) = self._online().fetch(Statement(first, ()))
            fix = 'mend it, change [columns], list the value in nulls, or set on_error = "reject"'
            raise _Misfit(str(reason), fix, Place(str(file), line=int(str(line))))
        return Reading(files.columns, sql, ORDER, guard=files.guard())


class _Misfit(FlowletsError):
    """The files are not as plain as Spark needs them."""


def remote_format(source: Source) -> str:
    """The format of a source at a URI, if Spark can read it as it is defined. A folder with no ending is Parquet."""
    ending = PurePosixPath((source.path or "").lower().rstrip("/*").removesuffix(".gz").partition("://")[2]).suffix[1:]
    format = "ndjson" if ending == "json" else EXTENSIONS.get(ending, "parquet")
    if format not in _KEYS:
        raise NotPortable(f"reading {format} from a URI", "use Parquet, CSV or NDJSON, or a local file")
    if "**" in (source.path or ""):
        raise NotPortable("** in a URI", "write one * for each level of folders")
    if other := _other_keys(source, format):
        fault = NotPortable(f"{other[0]} in a {format} source at a URI", "remove the key, or use a local file")
        fault.place = Place(keys=(other[0],))
        raise fault
    if format != "parquet" and not source.columns:
        fix = "list every column under [columns]; `flowlets add` on a local piece of the data writes them"
        raise FlowletsError(f"Spark does not infer the types of {source.path}", fix, Place(keys=("path",)))
    return format


def _other_keys(source: Source, format: str) -> list[str]:
    usual = {"encoding": ("utf-8", "utf8"), "decimal": (".",), "skip": ("0",)}
    given = {key: value for key, value in source.table().items() if key not in _KEYS.get(format, ())}
    return [key for key, value in given.items() if str(value).lower() not in usual.get(key, ())]


def _delimiter(source: Source, format: str) -> str | None:
    return None if format == "ndjson" else source.delimiter or ("\t" if format == "tsv" else ",")


def _names(first_line: str, delimiter: str | None) -> list[str]:
    try:
        if delimiter:
            return [each.strip() for each in next(csv.reader([first_line.lstrip("\ufeff")], delimiter=delimiter), [])]
        return list(dict(json.loads(first_line)))
    except (ValueError, TypeError, csv.Error, RecursionError):
        raise _Misfit("the first line names no columns") from None


def _in_order(declared: Sequence[Column], names: Sequence[str]) -> list[Column]:
    types = {each.name.lower(): each.type for each in declared}
    if unknown := next((each for each in names if each.lower() not in types), None):
        fix = "Spark infers nothing: list every column, and set delimiter if it is not a comma"
        raise _Misfit(f"the column {unknown!r} is not under [columns]", fix, Place(keys=("columns",)))
    if not names or sorted(map(str.lower, names)) != sorted(types):
        raise _Misfit("the header does not name each of [columns] once", place=Place(keys=("columns",)))
    return [Column(each, types[each.lower()]) for each in names]
