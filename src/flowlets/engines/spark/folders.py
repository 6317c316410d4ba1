"""Writes rows from the executors, as a folder of parts in order."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from flowlets.engines.spark.files import files_under
from flowlets.engines.spark.launch import SparkSession
from flowlets.engines.spark.run import SparkRun
from flowlets.engines.spark.translate.ordering import order_by
from flowlets.engines.spark.translate.rendering import text_of
from flowlets.engines.spark.translate.sources import without_globs
from flowlets.engines.spark.translate.statement import rows_of
from flowlets.engines.spark.translate.tables import select_list
from flowlets.engines.spark.translate.types import change_leaves, spark_type
from flowlets.engines.spark.translate.values import SparkValue
from flowlets.ir.relation import Relation
from flowlets.model.errors import FlowletsError, Location, NeedsData, error_context
from flowlets.model.types import is_float, is_temporal

# Left alone, Spark trims text, escapes with a backslash and leaves out NULLs.
_CSV = {"header": "true", "escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
FORMATS: dict[str, tuple[str, dict[str, str]]] = {
    "parquet": ("parquet", {}),
    "csv": ("csv", _CSV),
    "tsv": ("csv", {**_CSV, "sep": "\t"}),
    "ndjson": ("json", {"ignoreNullFields": "false"}),
}


class Folder(NamedTuple):
    uri: str
    format: str  # may end in .gz
    rows: Relation
    place: Location


@contextmanager
def writing(run: SparkRun, folders: Sequence[Folder]) -> Iterator[None]:
    """Each folder is written beside its place, and takes that place if the block ends well."""
    if run.cluster.settings.remote:
        yield from _without_renaming(run, folders)
        return
    mark = secrets.token_hex(4)
    besides = [_beside(folder.uri, f"new-{mark}") for folder in folders]
    try:
        for folder, beside in zip(folders, besides, strict=True):
            _require_only_parts(run, folder)
            _write(run, folder, beside)
        yield
        if folders:
            pairs = [(beside, folder.uri) for beside, folder in zip(besides, folders, strict=True)]
            run.cluster.finish(lambda spark: _swap(spark, pairs, mark))
    finally:
        if folders:
            run.cluster.finish(lambda spark: _delete(spark, besides))


def _without_renaming(run: SparkRun, folders: Sequence[Folder]) -> Iterator[None]:
    """Spark Connect cannot rename, so all rows are computed before the first folder is touched."""
    for folder in folders:
        _require_only_parts(run, folder)
        run.hold(folder.rows)
    yield
    for folder in folders:
        _write(run, folder, folder.uri)


def _require_only_parts(run: SparkRun, folder: Folder) -> None:
    with error_context(folder.place), suppress(NeedsData):
        files = files_under(run.cluster, without_globs(folder.uri), deep=True)
        if found := sorted(file for file in files if not file.rpartition("/")[2].startswith("part-")):
            cause = f"{folder.uri} is not a folder of parts from an earlier run: there is {found[0]}"
            raise FlowletsError(cause, "remove it, or write somewhere else")


def _write(run: SparkRun, folder: Folder, uri: str) -> None:
    plain, rows, zone = folder.format.removesuffix(".gz"), rows_of(folder.rows), run.translation.setting.zone
    cells = select_list((column.name, _cell(column.value, plain, zone)) for column in rows.fields)
    statement = run.statement(f"SELECT {cells} FROM {rows.sql}{order_by(rows.arrival)}", folder.rows)
    writer, options = FORMATS[plain]
    options = options if plain == folder.format else {**options, "compression": "gzip"}
    with error_context(folder.place):
        run.cluster.do(
            lambda spark: spark.sql(statement.sql).write.format(writer).options(**options).mode("overwrite").save(uri),
            statement,
        )


def _cell(value: SparkValue, format: str, zone: str) -> str:
    def for_json(leaf: SparkValue) -> str:
        if is_float(leaf.type):
            return f"if(abs({leaf.sql}) < double('inf'), {leaf.sql}, NULL)"
        return text_of(leaf, zone) if is_temporal(leaf.type) else leaf.sql

    if format == "parquet":
        return f"CAST({value.sql} AS {spark_type(value.type)})"
    return change_leaves(value, for_json) if format == "ndjson" else text_of(value, zone)


def _beside(uri: str, mark: str) -> str:
    parent, _, name = uri.rpartition("/")
    return f"{parent}/.{name}.{mark}"


def _swap(spark: SparkSession, pairs: Sequence[tuple[str, str]], mark: str) -> None:
    """If one rename fails, those before it are taken back."""
    moves, olds = [], []
    for beside, uri in pairs:
        if (target := _Path(spark, uri)).exists():
            olds.append(_beside(uri, f"old-{mark}"))
            moves.append((target, _Path(spark, olds[-1])))
        moves.append((_Path(spark, beside), target))
    done = 0
    try:
        for source, target in moves:
            source.rename(target)
            done += 1
    finally:
        for source, target in reversed(moves[:done]) if done < len(moves) else ():
            target.rename(source)
    _delete(spark, olds)


def _delete(spark: SparkSession, uris: Sequence[str]) -> None:
    for uri in uris:
        _Path(spark, uri).delete()


class _Path:
    """A path of Hadoop's, on whichever file system."""

    def __init__(self, spark: SparkSession, uri: str) -> None:
        self._path: Any = spark._jvm.org.apache.hadoop.fs.Path(uri)
        self._system = self._path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())

    def exists(self) -> bool:
        return bool(self._system.exists(self._path))

    def delete(self) -> None:
        self._system.delete(self._path, True)

    def rename(self, target: _Path) -> None:
        if not self._system.rename(self._path, target._path):
            raise FlowletsError(f"cannot rename {self._path} to {target._path}")
