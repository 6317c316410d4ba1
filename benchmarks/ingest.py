"""A batch onto stored rows, with a rollup that follows."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from itertools import count
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Measure, Result, better, flowlets, in_turn, require_same, rows, within, workload
from benchmarks.orders import ROWS, one_step, orders, project

BATCH = 50_000

ROLLUP = one_step(
    'op = "derive", column = "day", expr = "CAST(updated_at AS DATE)"',
    'op = "aggregate", group_by = ["country", "day"], measures = { orders = "count(*)", total = "sum(unit_price)" }',
    reads="events",
)

# The batch is named in the environment, since dbt parses the whole project again when its --vars change.
_DBT_MODELS = {
    "events": """{{ config(materialized='incremental', incremental_strategy='append') }}
SELECT *, {{ env_var('BATCH') }} AS batch FROM '{{ env_var('BATCH_FILE') }}'""",
    "daily": """{{ config(materialized='incremental', unique_key=['country', 'day']) }}
WITH fresh AS (
  SELECT country, CAST(updated_at AS DATE) AS day, count(*) AS orders, sum(unit_price) AS total
  FROM {{ ref('events') }} WHERE batch = {{ env_var('BATCH') }} GROUP BY 1, 2
)
SELECT country, day, CAST(sum(orders) AS BIGINT) AS orders, sum(total) AS total
FROM (FROM fresh {% if is_incremental() %} UNION ALL FROM {{ this }} SEMI JOIN fresh USING (country, day) {% endif %})
GROUP BY 1, 2""",
}


def with_rollup(name: str, first: Path) -> Path:
    root = project(name, {}, {"rollup": ROLLUP})
    flowlets(root, "ingest", "events", first)
    flowlets(root, "materialize", "rollup", "--to", "daily")
    return root


@workload("ingest", "peers")
def ingest(rounds: int) -> Iterator[Result]:
    root, large = with_rollup("ingest", orders()), with_rollup("ingest-large", orders(10 * ROWS))
    batch, models, numbers = orders(BATCH, first=ROWS), peers.dbt_project("ingest-dbt", _DBT_MODELS), count()

    def dbt_run(file: Path) -> Measure:
        return peers.dbt(models, "run", BATCH=str(next(numbers)), BATCH_FILE=str(file))

    dbt_run(orders())
    ours, onto_large, dbt = in_turn(
        rounds,
        lambda: flowlets(root, "ingest", "events", batch),
        lambda: flowlets(large, "ingest", "events", batch),
        lambda: dbt_run(batch),
    )
    stored = peers.dbt_rows(models, "SELECT country, day, orders, total FROM daily")
    sides = (rows(flowlets(root, "run", "daily"), header=True), stored)
    require_same(*(sorted((*keys, Decimal(total)) for *keys, total in side) for side in sides))
    counted = sum(int(row[2]) for row in rows(flowlets(large, "run", "daily"), header=True))
    require_same([counted], [10 * ROWS + rounds * BATCH])
    note = "dbt's two models are written by hand to read only the batch; Flowlets is given a plain aggregate."
    yield Result("ingest 50k rows onto 5M, and update a rollup", ours, "dbt incremental", dbt, better(4), note)
    note = "The target is the same time, give or take a fifth."
    yield Result("ingest 50k rows onto 50M", onto_large, "onto 5M", ours, within(1.2), note)
