"""Commands that read no data, and the upgrade review."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Measure, Result, flowlets, in_turn, require_same, rows, timed, within, workload
from benchmarks.orders import one_step, orders, project

LATEST = """name = "Latest"
params = [{{ name = "key", type = "column", default = "order_id" }}]
ops = [
  {{ op = "dedupe", columns = ["${{key}}"], order_by = [{{ column = "updated_at", direction = "desc" }}] }},
  {{ op = "filter", where = "customer_id > {}" }},
]
"""


def save_latest(root: Path, threshold: int) -> Measure:
    (root / "latest.toml").write_text(LATEST.format(threshold))
    return flowlets(root, "save", "latest.toml")


def users_of_latest(name: str, pipelines: int, file: Path) -> Path:
    """The pipelines p0, p1 and so on are on v1 of a flowlet whose v2 keeps fewer rows."""
    root = project(name, {"orders": file}, {})
    save_latest(root, 0)
    flowlets(root, "insert", "latest", "p0", "--step", "latest", "--from", "orders")
    inserted = (root / "pipelines" / "p0.toml").read_text()
    save_latest(root, 1000)
    for number in range(1, pipelines):
        own = one_step(f'op = "filter", where = "customer_id <> {number}"', reads="latest")
        (root / "pipelines" / f"p{number}.toml").write_text(inserted + own)
    return root


def import_duckdb() -> Measure:
    return timed(sys.executable, "-c", "import duckdb")


@workload("no-data", "commands", rounds=7)
def no_data(rounds: int) -> Iterator[Result]:
    small, large = (users_of_latest(f"users-{count}", count, orders(10_000)) for count in (20, 1000))
    require_same([len(rows(flowlets(large, "uses", "latest"), header=True))], [1000])
    note = "On a project of 20 pipelines unless stated, whose index is up to date."
    for root, command, size in [
        *((small, each, "") for each in ("--help", "list", "history latest", "history p0", "uses latest")),
        *((large, each, ", 1,000 pipelines") for each in ("uses latest", "list")),
    ]:
        flowlets(root, *command.split())
        ours, floor = in_turn(rounds, partial(flowlets, root, *command.split()), import_duckdb)
        yield Result(command + size, ours, "import duckdb", floor, within(2), note)
    for command in ("show p1", "show latest", "diff latest@1 latest@2"):
        ours, floor = in_turn(rounds, partial(flowlets, small, *command.split()), import_duckdb)
        yield Result(command, ours, "import duckdb", floor)


@workload("upgrade", "commands")
def upgrade(rounds: int) -> Iterator[Result]:
    root = users_of_latest("upgrade", 1, orders())
    review, run = in_turn(
        rounds,
        lambda: flowlets(root, "upgrade", "latest"),
        lambda: flowlets(root, "run", "p0", "--out", "rows.parquet"),
    )
    verdict = dict(zip(*rows(review), strict=True))
    require_same([verdict["verdict"], verdict["rows_added"]], ["changes", "0"])
    note = "The result has 4.5M rows of ten columns, all of which the review compares; the run writes them as Parquet."
    yield Result("review an upgrade over 5M rows", review, "run", run, within(3), note)
