"""`impact` of one edit among many pipelines, and `lineage` of one column among more."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.build import PIPELINES, Model, chains, marts, pipeline_of, sqlmesh_of
from benchmarks.harness import (
    Failed,
    Measure,
    Result,
    better,
    flowlets,
    in_turn,
    medians,
    rows,
    timed,
    within,
    workload,
)
from benchmarks.orders import one_step, orders, project

_GIT = ("git", "-c", "user.name=benchmarks", "-c", "user.email=benchmarks@example.com")
_LINEAGE_PIPELINES = 1000


def fan() -> list[Model]:
    """One staging view that every other model reads, a tenth of them through the column that is edited."""
    staged = "SELECT *, quantity * unit_price AS amount FROM {orders} WHERE quantity >= 2"
    return [
        Model("staged", "view", staged),
        *(
            Model(
                f"end{n}",
                "table",
                f"SELECT country AS k, sum({'quantity' if n % 10 != 3 else 'amount'}) AS gap "
                f"FROM {{staged}} WHERE customer_id > {n} GROUP BY 1",
            )
            for n in range(PIPELINES - 1)
        ),
    ]


def _compared(shape: str, models: list[Model], name: str, old: str, new: str, rounds: int) -> Iterator[Result]:
    file, sqlmesh = orders(1_000_000), peers.installed("sqlmesh")
    root, theirs = (
        project("impact", {"orders": file}, {m.name: pipeline_of(m) for m in models}),
        sqlmesh_of(models, file),
    )
    flowlets(root, "build")
    for arguments in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "before")):
        timed(*_GIT, *arguments, cwd=root)
    timed(sqlmesh, "plan", "--auto-apply", "--no-prompts", cwd=theirs)
    files = {path: path.read_text() for path in (root / f"pipelines/{name}.toml", theirs / f"models/{name}.sql")}

    def edited(number: int) -> list[Measure]:
        for path, text in files.items():  # another edit each round, since SQLMesh keeps what it has built
            path.write_text(text.replace(old, new.format(number + 2)))
        ours = flowlets(root, "impact")
        if not any(row[0] == "end3" and row[1] == "changes" for row in rows(ours)):
            raise Failed(f"the edit did not reach end3: {ours.output}")
        planned = timed(sqlmesh, "plan", f"dev{number}", "--auto-apply", "--no-prompts", cwd=theirs)
        diffed = timed(sqlmesh, "table_diff", f"prod:dev{number}", "bench.end3", "-o", "k", cwd=theirs)
        return [ours, Measure(planned.value + diffed.value, peak=max(planned.peak or 0, diffed.peak or 0))]

    ours, peer = medians([edited(number) for number in range(rounds)])
    note = "Flowlets compares the rows of every pipeline downstream; SQLMesh builds them, and compares one."
    work = f"impact of one edit among {PIPELINES} pipelines on 1M rows, {shape}"
    yield Result(work, ours, "sqlmesh plan dev, table_diff", peer, better(3), note)


@workload("impact-marts", "peers", rounds=1)
def impact_marts(rounds: int) -> Iterator[Result]:
    return _compared("in marts", marts(), "stg0", "quantity >= 1", "quantity >= {}", rounds)


@workload("impact-chains", "peers", rounds=1)
def impact_chains(rounds: int) -> Iterator[Result]:
    return _compared("in chains", chains(), "c3_0", "unit_price AS v", "unit_price * {} AS v", rounds)


@workload("impact-fan", "peers", rounds=1)
def impact_fan(rounds: int) -> Iterator[Result]:
    return _compared("all downstream", fan(), "staged", "* unit_price", "* unit_price * {}", rounds)


@workload("lineage", "commands")
def lineage(rounds: int) -> Iterator[Result]:
    """Chains of ten published pipelines, in ops and in SQL."""

    def link(number: int, *, in_sql: bool) -> str:
        reads, head = f"p{number - 1}" if number % 10 else "orders", f'publish = "p{number}"'
        if in_sql:
            sql = f"SELECT * REPLACE (quantity + {number} AS quantity) FROM {reads} WHERE customer_id > {number}"
            return f'{head}\n[[steps]]\nname = "s"\nsql = "{sql}"\n'
        derived = f'op = "derive", column = "quantity", expr = "quantity + {number}"'
        return one_step(f'op = "filter", where = "customer_id > {number}"', derived, reads=reads, head=head)

    for shape in ("ops", "SQL"):
        pipelines = {f"p{n}": link(n, in_sql=shape == "SQL") for n in range(_LINEAGE_PIPELINES)}
        tiny = one_step('op = "limit", rows = 1')
        root = project("lineage", {"orders": orders(10_000)}, {**pipelines, "tiny": tiny})
        flowlets(root, "list")
        up, down, run = in_turn(
            rounds,
            lambda root=root: flowlets(root, "lineage", "p509.quantity"),
            lambda root=root: flowlets(root, "lineage", "p500.quantity", "--down"),
            lambda root=root: flowlets(root, "run", "tiny"),
        )
        if ["orders", "quantity", "value"] not in rows(up) or len(rows(down, header=True)) != 9:
            raise Failed(f"the lineage is wrong: {up.output} {down.output}")
        work = f"lineage among {_LINEAGE_PIPELINES:,} pipelines of {shape}"
        yield Result(f"{work}, up a chain of ten", up, "run of a tiny pipeline", run, within(2))
        yield Result(f"{work}, down a chain of ten", down, "run of a tiny pipeline", run, within(2))
        if shape == "ops":
            first, every = (flowlets(root, "lineage", "orders.quantity", "--down") for _ in range(2))
            yield Result(
                f"{work}, down to all of them, the first time", first, "run of a tiny pipeline", run, within(2)
            )
            yield Result(f"{work}, down to all of them, again", every, "run of a tiny pipeline", run, within(2))
