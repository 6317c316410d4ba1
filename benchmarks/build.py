"""`build` on a project of many pipelines, and on layers of targets."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.harness import (
    Measure,
    Result,
    better,
    flowlets,
    folder,
    medians,
    require_same,
    rows,
    timed,
    within,
    workload,
)
from benchmarks.orders import one_step, orders, project

PIPELINES = 200


class Model(NamedTuple):
    name: str
    kind: str  # view or table
    sql: str  # with what it reads in braces
    ops: tuple[str, ...] = ()  # the same as ops, which Flowlets then uses, on the first name in braces
    unique: str = ""


def marts() -> list[Model]:
    """A staging view, a rollup, a joined table and a checked report for each of 50 marts; half of them are ops."""
    models = []
    for n in range(PIPELINES // 4):
        where, amount = f"quantity >= {n % 5 + 1} AND customer_id > {n}", "quantity * unit_price"
        staged = (f'op = "filter", where = "{where}"', f'op = "derive", column = "amount", expr = "{amount}"')
        key = ("product", "country", "status")[n % 3]
        measures = '{ n = "count(*)", revenue = "sum(amount)" }'
        rollup = f"SELECT {key} AS k, count(*) AS n, sum(amount) AS revenue FROM {{stg{n}}} GROUP BY 1"
        rolled = (
            f'op = "aggregate", group_by = ["{key}"], measures = {measures}',
            f'op = "rename", columns = {{ {key} = "k" }}',
        )
        other = f"sum{max(n - 3, 0)}"
        models += [
            Model(f"stg{n}", "view", f"SELECT *, {amount} AS amount FROM {{orders}} WHERE {where}", staged * (n % 2)),
            Model(f"sum{n}", "table", rollup, rolled * (n % 2)),
            Model(
                f"both{n}",
                "table",
                f"SELECT a.k, a.revenue - b.revenue AS gap FROM {{sum{n}}} a LEFT JOIN {{{other}}} b ON a.k = b.k",
            ),
            Model(
                f"end{n}", "table", f"SELECT k, gap FROM {{both{n}}} WHERE gap IS NULL OR gap <> {n + 1}", unique="k"
            ),
        ]
    return models


def chains() -> list[Model]:
    """Twenty chains of ten tables in SQL, each of which starts with 50,000 rows."""
    models = []
    for n in range(PIPELINES // 10):
        first = f"SELECT order_id AS k, country, unit_price AS v FROM {{orders}} WHERE customer_id % 20 = {n}"
        models.append(Model(f"c{n}_0", "table", first))
        for step in range(1, 9):
            sql = f"SELECT k, country, v FROM {{c{n}_{step - 1}}} WHERE v > {step * 3}"
            models.append(Model(f"c{n}_{step}", "table", sql))
        models.append(Model(f"end{n}", "table", f"SELECT country AS k, sum(v) AS gap FROM {{c{n}_8}} GROUP BY 1"))
    return models


class _Names(dict[str, str]):
    def __init__(self, spell: Callable[[str], str]) -> None:
        self._spell = spell

    def __missing__(self, name: str) -> str:
        return self._spell(name)


def pipeline_of(model: Model) -> str:
    head = f'publish = "{model.name}"\nprivate = true' if model.kind == "view" else f'to = "{model.name}"'
    if model.ops:
        return one_step(*model.ops, reads=model.sql.partition("{")[2].partition("}")[0], head=head)
    check = f'[[steps]]\nname = "c"\nops = [{{ op = "assert", unique = "{model.unique}" }}]\n' if model.unique else ""
    return f'{head}\n[[steps]]\nname = "s"\nsql = "{model.sql.format_map(_Names(str))}"\n{check}'


def _dbt(models: list[Model], file: Path) -> Path:
    ref = _Names(lambda name: f"{{{{ ref('{name}') }}}}")
    texts = {
        model.name: f"{{{{ config(materialized='{model.kind}') }}}} {model.sql.format_map(ref)}" for model in models
    }
    root = peers.dbt_project("build-dbt", {"orders": f"FROM '{file}'"} | texts)
    tests = [
        f"{{name: {model.name}, columns: [{{name: k, data_tests: [unique]}}]}}" for model in models if model.unique
    ]
    (root / "models/schema.yml").write_text(f"version: 2\nmodels: [{', '.join(tests)}]\n")
    return root


def sqlmesh_of(models: list[Model], file: Path) -> Path:
    files = {"config.yaml": peers.SQLMESH_CONFIG}
    for model in [Model("orders", "view", f"SELECT * FROM read_parquet('{file}')"), *models]:
        audit = ", audits (unique_values(columns := (k)))" if model.unique else ""
        head = f"MODEL (name bench.{model.name}, kind {'VIEW' if model.kind == 'view' else 'FULL'}{audit});"
        files[f"models/{model.name}.sql"] = f"{head}\n{model.sql.format_map(_Names('bench.{}'.format))}"
    return folder("build-sqlmesh", files)


def _compared(shape: str, models: list[Model], rounds: int) -> Iterator[Result]:
    file = orders(1_000_000)

    def cold_then_again() -> list[Measure]:
        root = project("build", {"orders": file}, {model.name: pipeline_of(model) for model in models})
        dbt, sqlmesh = _dbt(models, file), sqlmesh_of(models, file)
        plan = (peers.installed("sqlmesh"), "plan", "--auto-apply", "--no-prompts")
        taken = [
            measure
            for _ in range(2)
            for measure in (flowlets(root, "build"), peers.dbt(dbt, "build"), timed(*plan, cwd=sqlmesh))
        ]
        ours = sorted(rows(flowlets(root, "run", "end7"), header=True))
        require_same(ours, sorted(peers.dbt_rows(dbt, "FROM end7")))
        return taken

    cold, dbt_cold, sqlmesh_cold, again, dbt_again, sqlmesh_again = medians([cold_then_again() for _ in range(rounds)])
    work = f"build {PIPELINES} pipelines on 1M rows, {shape}"
    yield Result(f"{work}, cold", cold, "dbt build", dbt_cold, better(2))
    yield Result(f"{work}, cold", cold, "sqlmesh plan", sqlmesh_cold, better(2))
    yield Result(f"{work}, nothing changed", again, "dbt build", dbt_again, better(10), "dbt builds everything again.")
    note = "SQLMesh compares definitions only; Flowlets also looks at every input and output."
    yield Result(f"{work}, nothing changed", again, "sqlmesh plan", sqlmesh_again, better(10), note)


@workload("build-marts", "peers", rounds=1)
def build_marts(rounds: int) -> Iterator[Result]:
    return _compared("in marts", marts(), rounds)


@workload("build-chains", "peers", rounds=1)
def build_chains(rounds: int) -> Iterator[Result]:
    return _compared("in chains", chains(), rounds)


@workload("layers", "commands", rounds=1)
def layers(rounds: int) -> Iterator[Result]:
    """Two targets a layer, each of which reads both of the layer above."""

    def build_then_read(count: int) -> list[Measure]:
        pipelines = {
            f"{side}{n}": pipeline_of(
                Model(f"{side}{n}", "table", f"SELECT max(greatest(x.v, y.v)) AS v FROM a{n - 1} x, b{n - 1} y")
            )
            for n in range(1, count + 1)
            for side in "ab"
        }
        root = project("layers", {"a0": Path("a.csv"), "b0": Path("a.csv")}, pipelines)
        (root / "a.csv").write_text("v\n1\n")
        built = flowlets(root, "build")
        (root / "a.csv").write_text("v\n22\n")
        read = flowlets(root, "run", f"a{count}")
        require_same(rows(read, header=True), [["22"]])
        shutil.rmtree(root)
        return [built, read]

    few, many = (medians([build_then_read(count) for _ in range(rounds)]) for count in (12, 48))
    for work, small, large in zip(("build", "read after a change"), few, many, strict=True):
        yield Result(f"{work}, 48 layers of two targets", large, "12 layers", small, within(5))
