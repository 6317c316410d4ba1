"""Pulls from PostgreSQL and writes to it, beside dlt. It needs the server that `make servers` installs."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.harness import (
    Measure,
    Result,
    better,
    duckdb,
    flowlets,
    folder,
    in_turn,
    medians,
    require_same,
    rows,
    timed,
    within,
    workload,
)
from tests.connectors import servers

# The columns beside `id`, `amount` and `updated`, in SQL that both PostgreSQL and DuckDB read.
SHAPES = {
    "10 mixed columns": (
        "(i % 5000)::int AS customer, 'sku-' || (i % 997) AS sku, md5(i::text) AS note, i / 7.0::float8 AS weight, "
        "i % 3 = 0 AS paid, DATE '2024-01-01' + (i % 365)::int AS day, (i % 9)::int AS quantity"
    ),
    "4 columns, long text": "repeat(md5(i::text), 6) AS body",
}
_TOTALS = "count(*), sum(amount)::numeric(20,2)"
_DLT_PULL = """
import sys, dlt
from dlt.sources.sql_database import sql_table
url, merges = sys.argv[1], sys.argv[2] == "merge"
table = sql_table(url, "t", backend="connectorx", incremental=dlt.sources.incremental("updated") if merges else None)
to = dlt.destinations.duckdb("dlt.duckdb") if merges else dlt.destinations.filesystem("lake")
how = {"write_disposition": "merge", "primary_key": "id"} if merges else {"write_disposition": "replace"}
dlt.pipeline("pull", "state", destination=to, dataset_name="data").run(table, loader_file_format="parquet", **how)
"""
_DLT_WRITE = """
import sys, dlt, pyarrow.parquet
how = {"write_disposition": sys.argv[2]} | ({"primary_key": "id"} if sys.argv[2] == "merge" else {})
pipeline = dlt.pipeline("write", "state", destination=dlt.destinations.postgres(sys.argv[1]), dataset_name="peer")
pipeline.run(pyarrow.parquet.read_table("rows.parquet"), table_name="out", loader_file_format="parquet", **how)
"""


def _select(shape: str, count: int, changed: int = 0) -> str:
    amount = f"((i % 100000) / 100.0 + (i % 100 < {changed})::int)::numeric(12,2) AS amount"
    updated = "TIMESTAMPTZ '2024-01-01 00:00:00+00' + i * INTERVAL '1 second' AS updated"
    return f"SELECT i::bigint AS id, {amount}, {updated}, {SHAPES[shape]} FROM generate_series(1, {count}) AS s(i)"


@contextmanager
def _shop(files: dict[str, str]) -> Iterator[tuple[Path, Any, Any]]:
    """Yields a project, a function that runs SQL on its database, and one that runs a script of dlt's."""
    with servers.postgres() as server:
        url = server.url()
        project = folder("postgres", files | {"flowlets.toml": f'format = 1\n[connections.shop]\nurl = "{url}"\n'})

        def dlt(script: str, how: str) -> Measure:
            python = peers.installed("dlt").with_name("python")
            return timed(python, "-c", script, url, how, cwd=project, RUNTIME__DLTHUB_TELEMETRY="false")

        yield project, lambda script: server.sql(url, script), dlt


_SOURCE = {
    "sources/t.toml": 'connection = "shop"\ntable = "t"\n',
    "pipelines/totals.toml": f'steps = [{{ name = "s", sql = "SELECT {_TOTALS} FROM t" }}]\n',
}


def _fill(sql: Any, shape: str, count: int) -> None:
    sql(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS {_select(shape, count)}; ALTER TABLE t ADD PRIMARY KEY (id)")
    sql("CREATE INDEX ON t (updated); VACUUM ANALYZE t")


def _first_pull(project: Path) -> Measure:
    shutil.rmtree(project / "store", ignore_errors=True)
    return flowlets(project, "pull")


def _require_copy(project: Path, sql: Any) -> None:
    ours = rows(flowlets(project, "run", "totals", "--offline", "--format", "csv"), header=True)
    require_same(ours, [line.split("|") for line in sql(f"SELECT {_TOTALS} FROM t")])


@workload("pull", "connectors")
def pull(rounds: int) -> Iterator[Result]:
    for shape in SHAPES:
        with _shop(_SOURCE) as (project, sql, dlt):
            _fill(sql, shape, 1_000_000)
            ours, theirs = in_turn(rounds, lambda: _first_pull(project), lambda: dlt(_DLT_PULL, "replace"))
            _require_copy(project, sql)
            yield Result(f"Pull 1M PostgreSQL rows, {shape}", ours, "dlt to Parquet", theirs, better(1.5))
            shutil.rmtree(project / "state")
            dlt(_DLT_PULL, "merge")
            taken = []
            for turn in range(rounds):
                sql(f"UPDATE t SET amount = amount + 1, updated = now() WHERE id % 100 = {turn}")
                taken.append([flowlets(project, "pull"), dlt(_DLT_PULL, "merge")])
            _require_copy(project, sql)
            ours, theirs = medians(taken)
            note = "dlt follows an indexed cursor column, and would miss deletes"
            yield Result(f"Pull after 1% changed, {shape}", ours, "dlt merge", theirs, better(2), note)


@workload("pull-memory", "connectors", rounds=1)
def pull_memory(rounds: int) -> Iterator[Result]:
    with _shop(_SOURCE) as (project, sql, _):
        peaks = []
        for count in (10_000_000, 1_000_000):
            _fill(sql, next(iter(SHAPES)), count)
            peaks.append(Measure(_first_pull(project).peak or 0, "MB"))
        yield Result("Memory to pull 10M PostgreSQL rows", peaks[0], "our pull of 1M", peaks[1], within(1.5))


@workload("write", "connectors")
def write(rounds: int) -> Iterator[Result]:
    step = 'steps = [{{ name = "w", from = "t", write = {{ connection = "shop", table = "{}"{} }} }}]\n'
    files = {
        "sources/t.toml": 'path = "rows.parquet"\n',
        "pipelines/whole.toml": step.format("whole", ""),
        "pipelines/keyed.toml": step.format("keyed", ', key = ["id"], mode = "upsert"'),
    }
    for shape in SHAPES:
        with _shop(files) as (project, sql, dlt):
            duckdb(f"COPY ({_select(shape, 1_000_000)}) TO 'rows.parquet'", cwd=project)
            taken = []
            for _ in range(rounds):
                sql("DROP TABLE IF EXISTS whole; DROP SCHEMA IF EXISTS peer CASCADE")
                shutil.rmtree(project / "state", ignore_errors=True)
                taken.append([flowlets(project, "run", "whole"), dlt(_DLT_WRITE, "replace")])
            require_same(sql(f"SELECT {_TOTALS} FROM whole"), sql(f"SELECT {_TOTALS} FROM peer.out"))
            ours, theirs = medians(taken)
            yield Result(f"Write 1M rows to PostgreSQL, {shape}", ours, "dlt", theirs, better(1.5))
            flowlets(project, "run", "keyed")
            taken = []
            for turn in range(1, rounds + 1):
                duckdb(f"COPY ({_select(shape, 1_000_000, turn)}) TO 'rows.parquet'", cwd=project)
                taken.append([flowlets(project, "run", "keyed"), dlt(_DLT_WRITE, "merge")])
            require_same(sql(f"SELECT {_TOTALS} FROM keyed"), sql(f"SELECT {_TOTALS} FROM peer.out"))
            ours, theirs = medians(taken)
            yield Result(f"Write again after 1% changed, {shape}", ours, "dlt merge", theirs, better(3))
