"""Whatever the pipeline, and however its rows are split into batches, a target equals a recompute."""

import os
import random

import pytest

from flowlets.build.batches import batches, retract

SEEDS = range(int(os.environ.get("FLOWLETS_EXAMPLES", "40")) // 3)

CELLS = {
    "g": ["a", "b", "A", '""', ""],
    "day": ["2024-01-01", "2024-01-02", "2023-06-30", ""],
    "v": ["0", "1", "1", "-7", "9223372036854775807", ""],
    "d": ["0.10", "0.10", "-2.55", "1000000.01", ""],
    "f": ["0.1", "2.5", "1e-3", "300", ""],
}
KEYS = ["g", "day", "d"]
MEASURES = [
    "count(*)", "count(d)", "sum(v)", "sum(d)", "sum(f)", "avg(d)", "avg(f)", "min(day)", "max(g)", "arg_max(f, d)",
    "arg_min(g, v)", "stddev(d)", "var_pop(f)", "count(DISTINCT g)", "sum(DISTINCT d)", "median(d)",
    "quantile_cont(f, 0.9)", "quantile_disc(day, 0.3)", "string_agg(g, '|')",
]  # fmt: skip
CONDITIONS = [
    "v > 0",
    "g <> 'a'",
    "d IS NOT NULL OR f < 1",
    "day >= DATE '2024-01-01'",
    "g IN ('a', 'b', 'c', 'd', '')",
]
OPS = [
    *(f'{{ op = "filter", where = "{condition}" }}' for condition in CONDITIONS),
    '{ op = "derive", column = "d", expr = "d * 3" }',
    '{ op = "fill", columns = ["g"], value = "b" }',
    '{ op = "assert", that = "f < 100", on_error = "reject" }',
    '{ op = "join", with = "names", on = ["g"], how = "semi" }',
    '{ op = "join", with = "names", on = ["g"] }, { op = "derive", column = "g", expr = "name" }, '
    '{ op = "drop", columns = ["name"] }',
    '{ op = "sort", order_by = [{ column = "f", direction = "desc" }] }',
    '{ op = "dedupe", columns = ["g", "day"], ties = "last" }',
    '{ op = "window", column = "f", expr = "lag(f)" }',
    '{ op = "limit", rows = 7 }',
]
QUERIES = [
    *(f"SELECT * FROM {{}} WHERE {condition}" for condition in CONDITIONS),
    "SELECT * REPLACE (upper(g) AS g) FROM {}",
    "SELECT name AS g, day, v, d, f FROM {} JOIN names USING (g)",
    "WITH x AS (SELECT * FROM {}) SELECT * FROM x WHERE v > 0 UNION ALL SELECT * FROM x WHERE f > 1",
    "SELECT g, day, v, d, unnest([f, 1]) AS f FROM {}",
    "SELECT DISTINCT * FROM {}",
    "SELECT * FROM {} QUALIFY row_number() OVER (PARTITION BY g ORDER BY day) = 1",
    "SELECT * FROM {} ORDER BY day",
    "SELECT * FROM {} ORDER BY day LIMIT 9",
]


def batch(chance):
    rows = [[chance.choice(cells) for cells in CELLS.values()] for _ in range(chance.choice([0, 1, 4, 12]))]
    return "".join(",".join(row) + "\n" for row in [list(CELLS), *rows])


def measure(chance):
    call = chance.choice(MEASURES) + chance.choice(["", "", f" FILTER (WHERE {chance.choice(CONDITIONS)})"])
    return chance.choice([call, call, f"CASE WHEN count(*) > 1 THEN {call} END"])


def steps(chance):
    made = []

    def above():
        return f"s{len(made) - 1}" if made else "events"

    for _ in range(chance.randint(0, 2)):
        made.append(chance.choice([[chance.choice(OPS)], chance.choice(QUERIES).format(above())]))
    if made and chance.random() < 0.25:
        return made
    keys, measures = chance.sample(KEYS, chance.randint(0, 2)), {f"m{at}": measure(chance) for at in range(3)}
    cells = ", ".join([*keys, *(f"{sql} AS {name}" for name, sql in measures.items())])
    table = ", ".join(f'{name} = "{sql}"' for name, sql in measures.items())
    grouping = chance.choice(["ALL", ", ".join(keys) or "()"]) + chance.choice(["", "", "", " HAVING count(*) <> 2"])
    op = f'{{ op = "aggregate", group_by = {keys}, measures = {{ {table} }} }}'
    made.append(chance.choice([[op], f"SELECT {cells} FROM {above()} GROUP BY {grouping}"]))
    tails = [
        [],
        [],
        [f"SELECT * FROM {above()} ORDER BY m2"],
        [f"SELECT m1, m0 AS first FROM {above()}"],
        [['{ op = "filter", where = "m0 IS NOT NULL" }']],
    ]
    return made + chance.choice(tails)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_target_equals_a_recompute(store, lab, seed):
    chance = random.Random(seed)
    store.source("events", g="VARCHAR", day="DATE", v="BIGINT", d="DECIMAL(12,2)", f="DOUBLE")
    lab.table("names", "g,name\na,x\na,y\nb,x\n")
    store.ingest(batch(chance))
    store.materialize(steps(chance))
    for _ in range(5):
        standing, roll = batches(store.project, "events"), chance.random()
        if roll < 0.1 and standing:
            retract(store.project, store.job, "events", str(chance.choice(standing).number))
        elif roll < 0.15:
            lab.write("data/names.csv", lab.read("data/names.csv") + "A,z\n")
        else:
            store.ingest(batch(chance), update=chance.random() < 0.7)
    store.assert_equal_to_recompute()
