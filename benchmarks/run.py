"""`run` on the model."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Measure, Result, better, duckdb, flowlets, in_turn, require_same, rows, within, workload
from benchmarks.orders import MODEL, model_sql, orders, project

_EVALUATE = "`sqlmesh evaluate` is SQLMesh's quickest way to rows, and it keeps its caches. It brings an older DuckDB."


@workload("run-parquet", "peers")
def run_parquet(rounds: int) -> Iterator[Result]:
    file = orders()
    sql, root = model_sql(file), project("run", {"orders": file}, {"model": MODEL})
    mesh = peers.sqlmesh_project("run-sqlmesh", sql)
    models = peers.dbt_project("run-dbt", {"model": "{{ config(materialized='table') }}\n" + sql})
    peers.dbt(models, "parse")
    ours, plain, sqlmesh, dbt = in_turn(
        rounds,
        lambda: _uncached(root),
        lambda: duckdb(sql),
        lambda: peers.sqlmesh_evaluate(mesh),
        lambda: peers.dbt(models, "run"),
    )
    require_same(rows(ours, header=True), rows(plain))
    require_same(rows(ours, header=True), peers.dbt_rows(models, "FROM model"))
    _require_same_as_sqlmesh(ours, mesh)
    work = "run the model on Parquet, no cache"
    yield Result(work, ours, "SQLMesh", sqlmesh, better(2), _EVALUATE)
    yield Result(work, ours, "dbt", dbt, better(2), "dbt stores the 144 rows in a table; Flowlets prints them.")
    yield Result(work, ours, "plain DuckDB", plain)
    yield Result(f"{work}: memory", _memory(ours), "plain DuckDB", _memory(plain), within(1.25))


@workload("run-csv", "peers")
def run_csv(rounds: int) -> Iterator[Result]:
    file = orders(format="csv")
    root, mesh = (
        project("run", {"orders": file}, {"model": MODEL}),
        peers.sqlmesh_project("run-sqlmesh", model_sql(file)),
    )
    first, again, sqlmesh = in_turn(
        rounds, lambda: _uncached(root), lambda: flowlets(root, "run", "model"), lambda: peers.sqlmesh_evaluate(mesh)
    )
    require_same(rows(first), rows(again))
    _require_same_as_sqlmesh(first, mesh)
    note = "Flowlets checks every value of all ten columns, and keeps six; SQLMesh parses only those."
    yield Result("run the model on CSV, the first time", first, "SQLMesh", sqlmesh, better(1.5), note)
    yield Result("run the model on CSV, again", again, "SQLMesh", sqlmesh, better(2.5))


def _uncached(root: Path) -> Measure:
    shutil.rmtree(root / ".flowlets", ignore_errors=True)
    return flowlets(root, "run", "model")


def _memory(measure: Measure) -> Measure:
    return Measure(measure.peak or 0, "MB")


def _require_same_as_sqlmesh(ours: Measure, mesh: Path) -> None:
    """It hands out decimals as floats."""
    sides = (rows(ours, header=True), peers.sqlmesh_rows(mesh))
    require_same(*([(*keys, f"{float(revenue):.4f}") for *keys, revenue in side] for side in sides))
