"""The first run on text files of several shapes, and how the time grows with keys, columns, files and casts."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Measure, Result, duckdb, flowlets, folder, in_turn, require_same, rows, within, workload
from benchmarks.orders import made, one_step, orders_sql, project

_ROWS = 1_000_000
_TOTALS = one_step('op = "aggregate", measures = { n = "count(*)", total = "sum(quantity)" }')
_SHAPES = {
    "every cell in quotes": ("*", "(FORCE_QUOTE *)"),
    "decimal commas": (
        "* EXCLUDE (discount) REPLACE (replace(unit_price::TEXT, '.', ',') AS unit_price)",
        "(DELIMITER ';')",
    ),
    "prices of any length": ("* REPLACE (CAST(unit_price AS DOUBLE) AS unit_price)", ""),
    "notes of several lines": (
        "quantity, 'said \"' || md5(product) || '\", then' || if(order_id % 9 = 0, chr(10), ' ') || 'café' AS note",
        "",
    ),
    "NDJSON": ("*", "(FORMAT json)"),
}


@workload("read-csv", "commands")
def read_csv(rounds: int) -> Iterator[Result]:
    for shape, (cells, options) in _SHAPES.items():
        file = made(
            f"shaped.{'ndjson' if shape == 'NDJSON' else 'csv'}", f"SELECT {cells} FROM ({orders_sql(_ROWS)})", options
        )
        root = project("read-csv", {"orders": file}, {"p": _TOTALS})
        copy = f"COPY (FROM '{file}') TO '{root}/o.parquet'; SELECT count(*), sum(quantity) FROM '{root}/o.parquet'"
        ours, plain = in_turn(rounds, partial(_first_run, root), partial(duckdb, copy))
        require_same(rows(ours, header=True), rows(plain))
        yield Result(f"type and keep 1M rows: {shape}", ours, "plain DuckDB", plain, note="DuckDB checks no value.")


def _new_keys(size: int) -> dict[str, str]:
    return _counted({"t": "".join(f'{{"k{at}": {at}}}\n' for at in range(size))})


def _counted(files: dict[str, str]) -> dict[str, str]:
    return files | {"pipelines/p.toml": one_step('op = "aggregate", measures = { n = "count(*)" }', reads="t")}


def _nested_keys(size: int) -> dict[str, str]:
    return _counted({"t": ("{" + ", ".join(f'"k{at}": {{"a": {at}, "b": [1.5]}}' for at in range(size)) + "}\n") * 5})


def _columns(size: int) -> dict[str, str]:
    row = ",".join(("1", "2.5", "x", "2024-01-05")[at % 4] for at in range(size))
    return _counted({"t": ",".join(f"c{at}" for at in range(size)) + f"\n{row}" * 20})


def _partitions(size: int) -> dict[str, str]:
    return _counted({f"t/k={at}/rows.csv": "a,b\n1,2.5\n" for at in range(size)})


def _casts_of_many_columns(size: int) -> dict[str, str]:
    ops = (f'op = "cast", column = "c{at}", to = "BIGINT"' for at in range(size))
    header = ",".join(f"c{at}" for at in range(size))
    return {"t": f"{header}\n{','.join(['01'] * size)}\n", "pipelines/p.toml": one_step(*ops, reads="t")}


def _casts_of_one_column(size: int) -> dict[str, str]:
    ops = (f'op = "cast", column = "c", to = "{"BIGINT" if at % 2 else "VARCHAR"}"' for at in range(size))
    return {"t": "c\n1\n", "pipelines/p.toml": one_step(*ops, reads="t")}


_GROWING: dict[str, tuple[Callable[[int], dict[str, str]], int]] = {
    "rows of NDJSON, each with a new key": (_new_keys, 500),
    "keys of NDJSON that hold objects": (_nested_keys, 100),
    "columns of CSV": (_columns, 500),
    "files, each in a partition": (_partitions, 500),
    "casts, each of another column": (_casts_of_many_columns, 50),
    "casts of one column": (_casts_of_one_column, 50),
}


@workload("growth-readers", "commands", rounds=1)
def growth(rounds: int) -> Iterator[Result]:
    base = {"flowlets.toml": "format = 1\n", "sources/t.toml": 'path = "t"\n'}
    for work, (files, size) in _GROWING.items():
        roots = [folder(f"growth-{count}", base | files(count)) for count in (size, 4 * size)]
        small, large = in_turn(rounds, *(partial(_first_run, root) for root in roots))
        yield Result(f"{4 * size:,} {work}", large, f"{size} of them", small, within(5))


def _first_run(root: Path) -> Measure:
    shutil.rmtree(root / ".flowlets", ignore_errors=True)
    return flowlets(root, "run", "p")
