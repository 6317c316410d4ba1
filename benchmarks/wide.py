"""Ten times the usual size, beside the usual size: time and memory should grow no faster than the work."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks import check, commands
from benchmarks.harness import (
    FLOWLETS,
    HOME,
    Measure,
    Result,
    duckdb,
    flowlets,
    in_turn,
    require_same,
    rows,
    timed,
    within,
    workload,
)
from benchmarks.ingest import ROLLUP
from benchmarks.orders import MODEL, ROWS, made, model_sql, one_step, orders, orders_sql, project
from benchmarks.terminal import DOWN, on_terminal

Jobs = dict[str, Callable[[], Measure]]


def tenfold(name: str, size: int, unit: str) -> Callable[[Callable[[int], Jobs]], None]:
    """Registers a function that prepares a project of some size, and names what to time in it."""

    def register(prepare: Callable[[int], Jobs]) -> None:
        @workload(name, "wide", rounds=1)
        def compare(rounds: int) -> Iterator[Result]:
            large, usual = prepare(size), prepare(size // 10)
            for job in large:
                ours, tenth = in_turn(rounds, large[job], usual[job])
                yield Result(f"{size:,} {unit}: {job}", ours, "a tenth of that", tenth, within(10))

    return register


def _first_and_again(root: Path, expected: str) -> Jobs:
    """The pipeline `p` must give the rows of the SQL `expected`."""

    def run() -> Measure:
        measure = flowlets(root, "run", "p")
        require_same(rows(measure, header=True), rows(duckdb(expected)))
        return measure

    def first() -> Measure:
        shutil.rmtree(root / ".flowlets", ignore_errors=True)
        return run()

    return {"run, the first time": first, "run again": run}


def _app(root: Path, shown: str) -> Jobs:
    """The app on a project whose first pipeline's rows show `shown`."""

    def start() -> Measure:
        with on_terminal(root, FLOWLETS) as app:
            return Measure(app.until(shown))

    def key(pane: str) -> Measure:
        with on_terminal(root, FLOWLETS) as app:
            app.until(shown, "exact")
            app.press(pane)
            app.settle(1)
            app.press(DOWN)
            return Measure(app.answer())

    keys = {"a key in the library": partial(key, "1"), "a key in the preview": partial(key, "5")}
    return {"the app's first rows": start, **keys}


@tenfold("columns", 500, "columns")
def columns(size: int) -> Jobs:
    kinds = ["hash(i, {}) % 1000", "'word ' || hash(i, {}) % 100", "DATE '2025-01-01' + CAST((i + {}) % 365 AS INT)"]
    cells = ", ".join(f"{kinds[n % 3].format(n)} AS c{n}" for n in range(size))
    file = made(f"columns-{size}.csv", f"SELECT {cells} FROM range(20000) AS t(i)")
    ops = ['op = "dedupe"', 'op = "derive", column = "c0", expr = "c0 + c3"', 'op = "limit", rows = 100']
    root = project(f"columns-{size}", {"orders": file}, {"p": one_step(*ops)})
    return _first_and_again(root, f"SELECT * REPLACE (c0 + c3 AS c0) FROM '{file}' LIMIT 100") | {
        "check": partial(flowlets, root, "check"),
        "export as JSON": partial(flowlets, root, "run", "orders", "--out", "rows.json"),
        **_app(root, r"word \d"),
    }


@tenfold("long-text", 100_000, "characters a cell")
def long_text(size: int) -> Jobs:
    body = f"repeat(md5(CAST(i AS VARCHAR)) || ', \"word\"', {size // 40})"
    file = made(f"text-{size}.csv", f"SELECT i AS id, {body} AS body FROM range(1000) AS t(i)")
    ops = [
        'op = "text", columns = ["body"], actions = ["collapse_spaces", "upper"]',
        'op = "derive", column = "body", expr = "md5(body)"',
    ]
    root = project(f"text-{size}", {"orders": file}, {"p": one_step(*ops)})
    export = partial(flowlets, root, "run", "orders", "--out", "rows.csv")
    return _first_and_again(root, f"SELECT id, md5(upper(body)) FROM '{file}'") | {"export as CSV": export}


@tenfold("glob", 1000, "files")
def glob(size: int) -> Jobs:
    parts = f"SELECT *, row_number() OVER () % {size} AS part FROM ({orders_sql(size * 1000)})"
    files = made(f"glob-{size}", parts, "(FORMAT csv, PARTITION_BY part)") / "*" / "*.csv"
    return _first_and_again(project(f"glob-{size}", {"orders": files}, {"p": MODEL}), model_sql(files))


@tenfold("chain", 50, "ops")
def chain(size: int) -> Jobs:
    ops = [
        op
        for n in range(size // 5)
        for op in (
            'op = "derive", column = "quantity", expr = "quantity + 1"',
            f'op = "filter", where = "customer_id <> {n}"',
            'op = "assert", that = "quantity > 0"',
            'op = "text", columns = ["status"], actions = ["trim", "lower"]',
            'op = "dedupe", columns = ["order_id"]',
        )
    ]
    root = project(f"chain-{size}", {"orders": orders(500_000)}, {"p": one_step(*ops)})
    return {
        "run": partial(flowlets, root, "run", "p", "--out", "rows.parquet"),
        "check": partial(check.cold_check, root),
    }


@tenfold("pipelines", 10_000, "pipelines")
def pipelines(size: int) -> Jobs:
    root = commands.users_of_latest(f"pipelines-{size}", size, orders(10_000))
    (root / "pipelines" / "own.toml").write_text(check.pipeline(0))
    lines = ["list", "list", "check", "check", "uses latest", "run own"]
    jobs: Jobs = {
        line + ", again" * (line in lines[:at]): partial(flowlets, root, *line.split()) for at, line in enumerate(lines)
    }
    return jobs | _app(root, r"AU +\d")


def _prepared(name: str, script: str) -> Path:
    """A project that a Python script takes minutes to fill, so a copy is kept for the next run."""
    kept, root = HOME / "data" / name, project(name, {}, {})
    if kept.exists():
        return shutil.copytree(kept, root, dirs_exist_ok=True)
    print(f"making {name}", file=sys.stderr)
    timed(sys.executable, "-c", f"import flowlets\nproject = flowlets.open_project('.')\n{script}", cwd=root)
    shutil.copytree(root, kept, ignore=shutil.ignore_patterns(".flowlets"))
    return root


@tenfold("versions", 1000, "versions")
def versions(size: int) -> Jobs:
    saving = f"""for number in range({size}):
    with open('latest.toml', 'w') as draft:
        draft.write({commands.LATEST!r}.format(number))
    project.save('latest.toml')"""
    root, thresholds = _prepared(f"versions-{size}", saving), count(size)
    lines = ["history latest", "list", "check", "diff latest@1 latest"]
    jobs: Jobs = {line: partial(flowlets, root, *line.split()) for line in lines}
    return jobs | {"save": lambda: commands.save_latest(root, next(thresholds))}


@tenfold("batches", 10_000, "batches")
def batches(size: int) -> Jobs:
    file = orders(100)
    ingesting = f"for number in range({size}): project.ingest('events', {str(file)!r}, key=str(number))"
    root, numbers = _prepared(f"batches-{size}", ingesting), count(size // 2)
    (root / "pipelines").mkdir(exist_ok=True)
    (root / "pipelines" / "rollup.toml").write_text(ROLLUP)
    flowlets(root, "materialize", "rollup", "--to", "daily")
    require_same([sum(int(row[2]) for row in rows(flowlets(root, "run", "daily"), header=True))], [100 * size])
    jobs: Jobs = {
        arguments[0]: partial(flowlets, root, *arguments)
        for arguments in (["ingest", "events", file], ["batches", "events"], ["run", "daily"], ["verify"])
    }
    return jobs | {"retract": lambda: flowlets(root, "retract", "events", f"batch:{next(numbers)}")}


@workload("spill", "wide", rounds=1)
def spill(rounds: int) -> Iterator[Result]:
    file = orders(10 * ROWS)
    large, usual = (
        project(each.stem, {"orders": each}, {"p": MODEL}, 'memory_limit = "1GB"') for each in (file, orders())
    )
    ours, tenth, plain = in_turn(
        rounds,
        partial(flowlets, large, "run", "p"),
        partial(flowlets, usual, "run", "p"),
        partial(duckdb, f"SET memory_limit = '1GB'; {model_sql(file)}", large),
    )
    require_same(rows(ours, header=True), rows(plain))
    work = f"{10 * ROWS:,} rows in 1 GB: run the model"
    yield Result(work, ours, "a tenth of that", tenth, within(10), "A tenth fits in memory; the whole spills to disk.")
    yield Result(work, ours, "plain DuckDB", plain)
