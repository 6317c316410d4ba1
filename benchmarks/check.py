"""`check` on a project of many pipelines."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Failed, Measure, Result, better, flowlets, medians, workload
from benchmarks.orders import one_step, orders, project

PIPELINES = 1000


def pipeline(number: int) -> str:
    """No two share an op, so nothing that is worked out for one serves another."""
    return one_step(
        f'op = "filter", where = "customer_id > {number}"',
        f'op = "derive", column = "amount", expr = "quantity * unit_price + {number}"',
        f'op = "aggregate", group_by = ["country"], measures = {{ revenue_{number} = "sum(amount)" }}',
    )


def _model(number: int) -> str:
    return f"""WITH priced AS (
  SELECT *, quantity * unit_price + {number} AS amount FROM {{{{ ref('orders') }}}} WHERE customer_id > {number}
)
SELECT country, sum(amount) AS revenue_{number} FROM priced GROUP BY 1 ORDER BY 1"""


def chained_pipeline(number: int, edit: int = 0) -> str:
    """Chains of ten, in which ops and SQL take turns."""
    head, reads = f'publish = "p{number}"', f"p{number - 1}" if number % 10 else "orders"
    if number % 2:
        return f'{head}\n[[steps]]\nname = "s"\nsql = "{_chained_sql(number, edit, reads)}"\n'
    derive = f'op = "derive", column = "c{number}", expr = "quantity * unit_price + {number + edit}"'
    return one_step(f'op = "filter", where = "customer_id > {number}"', derive, reads=reads, head=head)


def _chained_sql(number: int, edit: int, reads: str) -> str:
    return f"SELECT *, quantity * unit_price + {number + edit} AS c{number} FROM {reads} WHERE customer_id > {number}"


def _chained_model(number: int, edit: int = 0) -> str:
    return _chained_sql(number, edit, f"{{{{ ref('{f'p{number - 1}' if number % 10 else 'orders'}') }}}}")


def cold_check(root: Path) -> Measure:
    shutil.rmtree(root / ".flowlets", ignore_errors=True)
    return flowlets(root, "check", "--strict")


@workload("check", "peers", rounds=1)
def check(rounds: int) -> Iterator[Result]:
    return _compared("separate", lambda n, edit: pipeline(n + edit), lambda n, edit: _model(n + edit), rounds, 10)


@workload("check-chains", "peers", rounds=1)
def check_chains(rounds: int) -> Iterator[Result]:
    return _compared("in chains of 10", chained_pipeline, _chained_model, rounds, 15)


def _compared(
    shape: str, ours: Callable[[int, int], str], theirs: Callable[[int, int], str], rounds: int, after_edit: int
) -> Iterator[Result]:
    file, numbers, edits = orders(10_000), range(PIPELINES), count(PIPELINES)
    root = project("check", {"orders": file}, {f"p{n}": ours(n, 0) for n in numbers})
    models = peers.dbt_project("check-dbt", {"orders": f"FROM '{file}'"} | {f"p{n}": theirs(n, 0) for n in numbers})

    def cold_then_edited() -> list[Measure]:
        shutil.rmtree(models / "target", ignore_errors=True)
        cold = [cold_check(root), peers.dbt(models, "compile")]
        edit = next(edits)
        (root / "pipelines" / "p0.toml").write_text(ours(0, edit))
        (models / "models" / "p0.sql").write_text(theirs(0, edit))
        return [*cold, flowlets(root, "check", "--strict"), peers.dbt(models, "compile")]

    cold, dbt_cold, edited, dbt_edited = medians([cold_then_edited() for _ in range(rounds)])
    if len(list(models.glob("target/compiled/**/p*.sql"))) != PIPELINES or ", 0 " not in edited.output:
        raise Failed(f"a side did not get through every pipeline: {edited.output}")
    note = "Flowlets binds every column and type; dbt renders Jinja and writes the SQL to files, and binds nothing."
    work = f"check 1,000 pipelines, {shape}"
    yield Result(f"{work}, cold", cold, "dbt compile", dbt_cold, better(4), note)
    yield Result(f"{work}, after one edit", edited, "dbt compile", dbt_edited, better(after_edit))
