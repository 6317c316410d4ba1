"""TPC-H at scale factor 1, and analysts' queries on its tables, pushed as SQL, beside plain DuckDB."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from benchmarks import peers
from benchmarks.harness import (
    HOME,
    Measure,
    Result,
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

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")

_START_UP = "Each side's start-up, which is what its smallest query takes, is left out. Planning is not."


def tpch_files() -> Path:
    data = HOME / "data" / "tpch"
    if not all((data / f"{table}.parquet").exists() for table in TABLES):
        timed(peers.installed("tpchgen-cli"), "parquet", "--scale-factor", 1, "--output-dir", data)
    return data


@workload("tpch", "peers")
def tpch(rounds: int) -> Iterator[Result]:
    return _compared("TPC-H", "tpch.sql", rounds)


@workload("analytics", "peers")
def analytics(rounds: int) -> Iterator[Result]:
    return _compared("Analysts' SQL", "analytics.sql", rounds)


def _compared(title: str, file: str, rounds: int) -> Iterator[Result]:
    own = re.findall(r"^-- (\w+)\n(.*?);", Path(__file__).with_name(file).read_text(), re.DOTALL | re.MULTILINE)
    data, queries = tpch_files(), {"smallest": "SELECT count(*) AS n FROM region", **dict(own)}
    sources = {f"sources/{table}.toml": f'path = "{data / table}.parquet"' for table in TABLES}
    root = folder(
        "tpch", {"flowlets.toml": "format = 1", **sources, **{f"sql/{name}.sql": sql for name, sql in queries.items()}}
    )
    flowlets(root, "push", "sql")
    flowlets(root, "run", "smallest")  # the first run fills caches, and would pass for a long start-up

    def sides(name: str) -> list[Callable[[], Measure]]:
        read = [table for table in TABLES if re.search(rf"\b{table}\b", queries[name])]
        views = "".join(f"CREATE VIEW {table} AS FROM '{data / table}.parquet'; " for table in read)
        return [partial(flowlets, root, "run", name), partial(duckdb, views + queries[name])]

    taken, starts = {}, []
    for name, _ in own:
        taken[name] = in_turn(rounds, *sides(name))
        starts.append(in_turn(1, *sides("smallest")))  # every figure rests on it, so it is taken throughout
        require_same(_rounded(rows(taken[name][0], header=True)), _rounded(rows(taken[name][1])))
    start = medians(starts)
    times = {
        name: [Measure(side.value - base.value) for side, base in zip(pair, start, strict=True)]
        for name, pair in taken.items()
    }
    peaks = {name: [Measure(side.peak or 0, "MB") for side in pair] for name, pair in taken.items()}
    grown = {
        name: [Measure(side.value - (base.peak or 0), "MB") for side, base in zip(pair, start, strict=True)]
        for name, pair in peaks.items()
    }
    for what, pairs in (("past start-up", times), ("memory past start-up", grown), ("whole memory", peaks)):
        usual, most, note = (None, None, "") if pairs is peaks else (within(1.25), within(1.5), _START_UP)
        means = [
            side[0]._replace(value=geometric_mean(max(one.value, 1e-3) for one in side))
            for side in zip(*pairs.values(), strict=True)
        ]
        worst = max(pairs, key=lambda name, pairs=pairs: pairs[name][0].value / max(pairs[name][1].value, 1e-3))
        yield Result(f"{title} {what}, geometric mean", means[0], "plain DuckDB", means[1], usual, note)
        yield Result(f"{title} {what}, the worst ({worst})", pairs[worst][0], "plain DuckDB", pairs[worst][1], most)


def _rounded(table: list[list[str]]) -> list[list[str]]:
    """A sum of floats differs from run to run in its last digits."""
    return [[f"{float(cell):.10g}" if re.fullmatch(r"-?\d+\.\d+", cell) else cell for cell in row] for row in table]
