"""Moves rows between DuckDB and Spark: as Parquet where both are on this machine, and else as JSON text."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from flowlets.disk import explaining
from flowlets.engines import cache as caching
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.duckdb.paths import read_parquet
from flowlets.engines.spark.launch import SparkSession
from flowlets.engines.spark.translate.ordering import order_by
from flowlets.engines.spark.translate.rendering import text_of
from flowlets.engines.spark.translate.sources import HadoopPath, without_globs
from flowlets.engines.spark.translate.statement import Statement, rows_of
from flowlets.engines.spark.translate.tables import select_list
from flowlets.engines.spark.translate.types import change_leaves, spark_type, stored_as
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, name, quoted
from flowlets.ir.relation import Relation
from flowlets.model.errors import TooLarge
from flowlets.model.job import Job
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Column, Query
from flowlets.model.types import leaf_types, with_leaves

_MOST_SENT = 16 * 2**20  # characters of a table that is sent inside a statement


def staged_file(cursor: Cursor, job: Job, source: Relation, cache: Path) -> str:
    """Spark SQL that reads a copy of the source's rows from the cache."""
    cells = ", ".join(
        f"CAST({quote_name(key)} AS {stored_as(to)}) AS c{at}" for at, (key, to) in enumerate(source.all_columns)
    )

    def build(folder: Path) -> caching.Note:
        cursor.execute(f"COPY (SELECT {cells} FROM ({source.sql})) TO {quote_text(str(folder / 'rows.parquet'))}")
        return {}

    folder, _ = caching.entry(cache / "sources", caching.digest("spark", source.label), source.key, job, build)
    location = HadoopPath(f"file://{without_globs(str(folder.absolute()))}/rows.parquet", single=True)
    cells = select_list((column.name, f"f.c{at}") for at, column in enumerate(source.all_columns))
    return f"SELECT {cells} FROM {location.table('parquet')}"


def staged_text(cursor: Cursor, source: Relation) -> str:
    """Spark SQL that holds the source's rows."""
    columns = source.all_columns
    if any("BLOB" in leaf_types(column.type) for column in columns):
        raise NotPortable("sending a BLOB column to a cluster", "put the file where the cluster can read it")
    cells = ", ".join(f"c{at}: CAST({quote_name(key)} AS {_as_text(to)})" for at, (key, to) in enumerate(columns))
    cursor.execute(f"SELECT CAST(to_json({{{cells}}}) AS VARCHAR) FROM ({source.sql})")
    lines, size = [], 0
    while batch := cursor.fetchmany(2048):
        lines += [line for (line,) in batch]
        if (size := size + sum(len(line) for (line,) in batch)) > _MOST_SENT:
            fix = "put it where the cluster can read it, as Parquet or with all its [columns], and give its URI as path"
            raise TooLarge(f"{source.label!r} is over {_MOST_SENT >> 20} MB, too large to send to the cluster", fix)
    schema = ", ".join(f"c{at} {spark_type(_as_text(column.type))}" for at, column in enumerate(columns))
    cells = select_list((key, f"CAST(f.c{at} AS {spark_type(to)})") for at, (key, to) in enumerate(columns))
    document = quoted(f"[{','.join(lines)}]")
    return f"SELECT {cells} FROM inline(from_json({document}, {quoted(f'array<struct<{schema}>>')})) AS f"


def outgoing(relation: Relation, *, as_json: bool, most: int | None = None) -> str:
    """The SELECT of the rows in their order, for `receive`."""
    rows = rows_of(relation)
    cells = [(f"c{at}", column.value) for at, column in enumerate(rows.fields)]
    listed = ", ".join(
        f"{change_leaves(value, _sent) if as_json else f'CAST({value.sql} AS {spark_type(value.type)})'} AS {name(key)}"
        for key, value in cells
    )
    listed = f"to_json(struct({listed}))" if as_json else listed
    return f"SELECT {listed} FROM {rows.sql}{order_by(rows.arrival)}" + (f" LIMIT {most}" if most else "")


def receive(
    spark: SparkSession, statement: Statement, columns: Sequence[Column], scratch: Path, *, as_json: bool
) -> Query:
    """Run an `outgoing` statement, and give DuckDB's query for its rows."""
    frame = spark.sql(statement.sql)
    with explaining("write", scratch):
        folder = Path(tempfile.mkdtemp(dir=scratch))
    if as_json:
        with explaining("write", folder), open(folder / "rows", "w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for (line,) in frame.toLocalIterator())
        types = ", ".join(f"c{at}: {quote_text(_as_text(column.type))}" for at, column in enumerate(columns))
        options = f"format='newline_delimited', hive_partitioning=false, maximum_object_size={2**28}"
        table = f"read_json({quote_text(str(folder / 'rows'))}, {options}, columns={{{types}}})"
    else:
        frame.write.mode("append").parquet(f"file://{folder}")
        table = read_parquet(sorted(folder.glob("part-*"), key=lambda part: (int(part.name.split("-")[1]), part.name)))
    cells = ", ".join(f"CAST(c{at} AS {to}) AS {quote_name(key)}" for at, (key, to) in enumerate(columns))
    return Query(f"SELECT {cells} FROM {table}", tuple(columns))


def _as_text(type_name: str) -> str:
    return with_leaves(type_name, lambda _: "VARCHAR")


def _sent(value: SparkValue) -> str:
    if value.type == "BLOB":
        return rf"regexp_replace(hex({value.sql}), '..', '\\\\x$0')"
    return f"string({value.sql})" if value.type in ("DOUBLE", "FLOAT") else text_of(value, "UTC")
