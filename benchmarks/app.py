"""The terminal app, through a real pseudo-terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import FLOWLETS, Measure, Result, better, duckdb, flowlets, medians, rows, within, workload
from benchmarks.orders import FILTER, MODEL, model_sql, one_step, orders, project
from benchmarks.terminal import BACKSPACE, DOWN, ENTER, Terminal, on_terminal, pasted

KEYS = 200

_FIRST_ROW = r"AU +2025-01-01 +[\d,]+ +([\d,.]+)"
_EDITED = FILTER[:-1] + "3"


def _model_project() -> Path:
    root = project("app", {"orders": orders()}, {"model": MODEL})
    flowlets(root, "list")  # as if it had been opened before; no rows are cached
    return root


@workload("start", "peers")
def start(rounds: int) -> Iterator[Result]:
    def both() -> list[Measure]:
        root = _model_project()
        with on_terminal(root, FLOWLETS) as app:
            frame, preview = app.until(r"Pipelines +1", r"model +draft"), app.until(_FIRST_ROW)
        with on_terminal(root, peers.installed("harlequin")) as peer:
            return [Measure(frame), Measure(preview), Measure(peer.until("Data Catalog", "Query Editor"))]

    both()  # so that both have their bytecode
    frame, preview, harlequin = medians([both() for _ in range(rounds)])
    note = "Flowlets lists its library and previews the model over a sample of 5M rows; Harlequin opens on nothing."
    yield Result("start to first frame", frame, "Harlequin", harlequin, better(2.5), note)
    yield Result("start to preview rows", preview, "Harlequin's frame", harlequin, better(1))


@workload("edit", "peers")
def edit(rounds: int) -> Iterator[Result]:
    before, after = (rows(duckdb(model_sql(orders(), where)))[0][-1] for where in (FILTER, _EDITED))
    mesh = peers.sqlmesh_project("edit-sqlmesh", model_sql(orders()))

    def both(number: int) -> list[Measure]:
        with on_terminal(_model_project(), FLOWLETS) as app:
            taken = _edit_filter(app, before, after)
        model = mesh / "models" / "model.sql"
        model.write_text(re.sub(r"quantity >= \d+", f"quantity >= {3 + number % 2}", model.read_text()))
        return [*taken, peers.sqlmesh_evaluate(mesh)]

    sample, exact, sqlmesh = medians([both(number) for number in range(rounds)])
    note = "From typing in the filter's form to the last op's rows. The app is open; SQLMesh has to start."
    yield Result("edit the filter, to exact rows", exact, "sqlmesh evaluate", sqlmesh, better(10), note)
    yield Result("edit the filter, to sample rows", sample, "sqlmesh evaluate", sqlmesh, better(30))


def _edit_filter(app: Terminal, before: str, after: str) -> list[Measure]:
    """`before` and `after` are the first row's exact revenue."""
    app.until(_FIRST_ROW)
    old = "|".join(map(re.escape, [before, *re.findall(_FIRST_ROW, app.screen)]))
    app.until(re.escape(before))
    for keys in ("3", "kkk", "e"):
        app.settle(0.7)
        app.press(keys)
    app.until(f"where +{FILTER}")
    app.settle(0.7)
    app.press(f"{BACKSPACE}{_EDITED[-1]}{ENTER}G")
    return [Measure(app.until(rf"AU +2025-01-01 +[\d,]+ +(?!{old})\d")), Measure(app.until(re.escape(after)))]


@workload("bytes", "peers", rounds=1)
def traffic(rounds: int) -> Iterator[Result]:
    file = orders(10_000)
    root = project("bytes", {"orders": file}, {"p": one_step('op = "filter", where = "quantity > 0"')})

    def both() -> list[Measure]:
        with on_terminal(root, FLOWLETS) as app:
            app.until("SKU-")
            app.press("5")
            ours = _scroll(app)
        with on_terminal(root, peers.installed("harlequin")) as peer:
            peer.until("Database Connected")
            peer.listen(2)
            peer.press(pasted(f"FROM '{file}'"))
            peer.until("FROM '")
            peer.press("\n")
            peer.until("SKU-")
            peer.listen(6)  # its notices go
            return [*ours, *_scroll(peer)]

    per_key, idle, their_per_key, their_idle = medians([both() for _ in range(rounds)])
    note = "At 120x40 in true colour. Each key waits for its answer. Each side draws as many rows as its pane holds."
    yield Result(f"bytes per key, over {KEYS} cursor-downs", per_key, "Harlequin", their_per_key, within(0.5), note)
    yield Result("bytes in 3 idle seconds", idle, "Harlequin", their_idle, within(0))


def _scroll(terminal: Terminal) -> list[Measure]:
    """Bytes per key, and bytes when idle."""
    terminal.settle(0.5)
    start = terminal.received
    for _ in range(KEYS):
        terminal.press(DOWN)
        terminal.answer()
    terminal.until(r"\b200 +\d+ +[A-Z]{2} ")  # the row of order 200
    terminal.listen(1)
    moved = terminal.received
    terminal.listen(3)
    return [Measure((moved - start) / KEYS, "B"), Measure(terminal.received - moved, "B")]
