"""Small changes that flow through targets: scattered updates, a retraction, a changed lookup row and a top N."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from itertools import count
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import (
    Failed,
    Measure,
    Result,
    better,
    flowlets,
    in_turn,
    require_same,
    rows,
    timed,
    within,
    workload,
)
from benchmarks.orders import ROWS, made, one_step, orders, orders_sql, project

BATCH = 50_000

DEDUPE = (
    'op = "dedupe", columns = ["order_id"], order_by = [{ column = "updated_at", direction = "desc" }], ties = "last"'
)
NEWEST = "SELECT * FROM {} QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY updated_at DESC) = 1"
ROLLUP = "SELECT country, status, count(*) AS n, sum(unit_price) AS total FROM {} GROUP BY ALL"
TOP = "SELECT * FROM {} QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY unit_price DESC, order_id) <= 3"
JOINED = "SELECT order_id, unit_price, product, category FROM log LEFT JOIN products USING (product)"
BY_CATEGORY = "SELECT category, count(*) AS n, sum(unit_price) AS total FROM {} GROUP BY ALL"


def sql(query: str) -> str:
    return f'[[steps]]\nname = "s"\nsql = """{query}"""\n'


# For each shape, its targets in order. The last is the one that is compared.
SHAPES = {
    "ops, in two targets": {"latest": one_step(DEDUPE, reads="log"), "totals": sql(ROLLUP.format("latest"))},
    "one SQL query": {"totals": sql(f"WITH latest AS ({NEWEST.format('log')}) {ROLLUP.format('latest')}")},
}

# The batch is named in the environment, since dbt parses the whole project again when its --vars change.
_DBT_LOG = """{{ config(materialized='incremental', incremental_strategy='append') }}
SELECT *, {{ env_var('BATCH') }} AS batch FROM '{{ env_var('BATCH_FILE') }}'"""


def _dbt_keyed(key: str, query: str) -> str:
    log, batch = "{{ ref('log') }}", "{{ env_var('BATCH') }}"
    touched = f"(FROM {log} WHERE {key} IN (SELECT {key} FROM {log} WHERE batch = {batch}))"
    return f"{{{{ config(materialized='incremental', unique_key='{key}') }}}}\n{query.format(touched)}"


def updates(number: int, size: int = ROWS, rows: int = BATCH) -> Path:
    """Newer rows for keys all over a log of `size` rows."""
    changed = f"""SELECT * REPLACE (CAST(hash(order_id, {number}) % {size} AS BIGINT) AS order_id,
  TIMESTAMP '2026-01-01' + to_days({number}) + to_microseconds(row_number() OVER ()) AS updated_at)
FROM ({orders_sql(rows, size + number * rows)})"""
    return made(f"updates-{number}.parquet", changed)


def with_targets(name: str, targets: Mapping[str, str], size: int = ROWS, sources: Mapping[str, Path] = {}) -> Path:
    root = project(name, sources, {target: f'to = "{target}"\n{text}' for target, text in targets.items()})
    flowlets(root, "ingest", "log", orders(size))
    flowlets(root, "build")
    return root


def require_followed(root: Path) -> None:
    """The last change was followed without a rebuild, and gave the rows of a recompute."""
    runs = rows(flowlets(root, "runs", "--format", "csv"), header=True)
    if rebuilt := [run for run in runs if run[0] == runs[0][0] and run[-1].startswith("rebuild")]:
        raise Failed(f"a target was rebuilt: {rebuilt}")
    flowlets(root, "verify")


def numbered(step: Callable[[int], Measure]) -> Callable[[], Measure]:
    numbers = count(1)
    return lambda: step(next(numbers))


def dbt_runs(name: str, models: Mapping[str, str], rows: int = BATCH) -> tuple[Path, Callable[[], Measure]]:
    root = peers.dbt_project(name, {"log": _DBT_LOG, **models})
    peers.dbt(root, "run", BATCH="0", BATCH_FILE=str(orders()))
    return root, numbered(
        lambda number: peers.dbt(root, "run", BATCH=str(number), BATCH_FILE=str(updates(number, rows=rows)))
    )


def ingests(root: Path, size: int = ROWS, rows: int = BATCH) -> Callable[[], Measure]:
    return numbered(lambda number: flowlets(root, "ingest", "log", updates(number, size, rows)))


@workload("updates", "peers")
def scattered_updates(rounds: int) -> Iterator[Result]:
    roots = [with_targets(f"updates-{at}", targets) for at, targets in enumerate(SHAPES.values())]
    totals = "{{ config(materialized='table') }}\n" + ROLLUP.format("{{ ref('latest') }}")
    models, dbt_run = dbt_runs("updates-dbt", {"latest": _dbt_keyed("order_id", NEWEST), "totals": totals})
    *ours, dbt = in_turn(rounds, *map(ingests, roots), dbt_run)
    for shape, root, measure in zip(SHAPES, roots, ours, strict=True):
        require_followed(root)
        sides = (rows(flowlets(root, "run", "totals"), header=True), peers.dbt_rows(models, "FROM totals"))
        require_same(*(sorted((*keys, Decimal(total)) for *keys, total in side) for side in sides))
        note = "dbt's models are written by hand to read only the touched keys."
        yield Result(
            f"50k updates onto 5M, deduped and rolled up: {shape}", measure, "dbt incremental", dbt, better(4), note
        )
    numbers = count(rounds + 1, -1)
    retracted, dbt = in_turn(
        rounds,
        lambda: flowlets(roots[0], "retract", "log", next(numbers)),
        lambda: timed(
            peers.installed("dbt"), "--quiet", "run", "--full-refresh", cwd=models, BATCH="0", BATCH_FILE=str(orders())
        ),
    )
    require_followed(roots[0])
    note = "dbt cannot take a batch back, so it builds its models again."
    yield Result("retract 50k updates from 5M", retracted, "dbt full refresh", dbt, better(4), note)


@workload("top-n", "peers")
def top_n(rounds: int) -> Iterator[Result]:
    root = with_targets("top-n", {"best": sql(TOP.format("log"))})
    models, dbt_run = dbt_runs("top-n-dbt", {"best": _dbt_keyed("customer_id", TOP)}, rows=2000)
    ours, dbt = in_turn(rounds, ingests(root, rows=2000), dbt_run)
    require_followed(root)
    query = "SELECT count(*), sum(order_id) FROM best"
    require_same(rows(flowlets(root, "query", query, "--format", "csv"), header=True), peers.dbt_rows(models, query))
    yield Result("2k rows onto 5M, and the top 3 of 100k customers", ours, "dbt incremental", dbt, better(4))


@workload("lookup", "peers")
def changed_lookup(rounds: int) -> Iterator[Result]:
    def write_products(number: int) -> None:
        lines = (f"SKU-{at},{'moved' if at < number else at % 40}c\n" for at in range(5000))
        products.write_text("product,category\n" + "".join(lines))

    products = orders().with_name("products.csv")
    write_products(0)
    targets = {"joined": sql(JOINED), "totals": sql(BY_CATEGORY.format("joined"))}
    root, table = (
        with_targets("lookup", targets, sources={"products": products}),
        "{{ config(materialized='table') }}\n",
    )
    joined = JOINED.replace("log", f"'{orders()}'").replace("products", f"'{products}'")
    models = peers.dbt_project(
        "lookup-dbt", {"joined": table + joined, "totals": table + BY_CATEGORY.format("{{ ref('joined') }}")}
    )
    peers.dbt(models, "run")

    def change(number: int) -> Measure:
        write_products(number)
        return flowlets(root, "build")

    ours, dbt = in_turn(rounds, numbered(change), lambda: peers.dbt(models, "run"))
    require_followed(root)
    note = "dbt's incremental models miss a changed lookup, so these are tables."
    yield Result("change one lookup row under 5M joined rows and a rollup", ours, "dbt run", dbt, better(4), note)


@workload("updates-50m", "large", rounds=1)
def updates_at_scale(rounds: int) -> Iterator[Result]:
    root = with_targets("updates-large", SHAPES["ops, in two targets"], 10 * ROWS)
    (ours,) = in_turn(rounds, ingests(root, 10 * ROWS))
    yield Result("50k updates onto 50M", ours, "its own rebuild", flowlets(root, "refresh", "--full"), better(8))


_MANY_BATCHES = """
import sys, duckdb, flowlets
project = flowlets.open_project(".")
for number in range(1000):
    duckdb.execute(f"COPY (FROM '{sys.argv[1]}' LIMIT 200 OFFSET {200 * number}) TO 'batch.parquet'")
    project.ingest("log", "batch.parquet")
"""


@workload("aged", "large", rounds=5)
def aged_target(rounds: int) -> Iterator[Result]:
    size = ROWS // 5
    targets = {
        "ops": one_step(DEDUPE, reads="log"),
        "sql": sql(NEWEST.format("log")),
    }  # the second sorts by all columns
    aged = with_targets("aged", targets, size)
    timed(sys.executable, "-c", _MANY_BATCHES, updates(1, size, 200_000), cwd=aged)
    require_followed(aged)
    shutil.rmtree(fresh := aged.with_name("aged-fresh"), ignore_errors=True)
    flowlets(shutil.copytree(aged, fresh), "refresh", "--full")
    for target in targets:
        reads = {"export": ("run", target, "--out", "out.parquet"), "sum up": ("query", ROLLUP.format(target))}
        for name, command in reads.items():
            ours, theirs = in_turn(
                rounds, *(lambda root=root, words=command: flowlets(root, *words) for root in (aged, fresh))
            )
            yield Result(f"{name} 1M rows after 1,000 batches: {target}", ours, "a fresh target", theirs, within(1.5))
        folders = (root / "store/sources" / target for root in (aged, fresh))
        ours, theirs = (Measure(sum(file.stat().st_size for file in own.iterdir()) / 1e6, "MB") for own in folders)
        yield Result(f"disk after 1,000 batches: {target}", ours, "a fresh target", theirs, within(2))
