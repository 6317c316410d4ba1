"""Opening a big CSV and asking it a question, beside VisiData, through a real pseudo-terminal."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import peers
from benchmarks.harness import FLOWLETS, Measure, Result, better, duckdb, folder, medians, rows, workload
from benchmarks.orders import ROWS, orders
from benchmarks.terminal import ENTER, on_terminal

_ROWS = int(os.environ.get("FLOWLETS_BENCH_ROWS", ROWS))
_PATIENCE = 600  # seconds


class Question(NamedTuple):
    """The keys that ask it from the first cell, and what is on the screen once it is answered for all rows."""

    work: str
    our_keys: str
    ours: tuple[str, ...]
    their_keys: str
    theirs: tuple[str, ...]
    their_way_back: str


def _counting(file: str, column: str, position: int, work: str) -> Question:
    sql = f"SELECT count(*) OVER (), count(*) FROM '{file}' GROUP BY {column} ORDER BY 2 DESC LIMIT 1"
    [[distinct, most]] = rows(duckdb(sql))
    ours = (f"{int(distinct):,} distinct in {_ROWS:,} rows", rf" {int(most):,} ")
    return Question(
        work, "l" * position + "F", ours, "gh" + "l" * position + "F", (rf" {distinct} bins", rf" {most}\b"), "q"
    )


@workload("explore", "peers", rounds=1)
def explore(rounds: int) -> Iterator[Result]:
    file, here = orders(_ROWS, "csv"), folder("explore", {".keep": ""})
    sought, above = _ROWS - 2, _ROWS - 3  # the ids of two rows near the end
    questions = [
        _counting(str(file), "country", 2, "open a CSV, to the counts of 12 values"),
        _counting(str(file), "customer_id", 1, "open a CSV, to the counts of 100,000 values"),
        Question(
            "open a CSV, to a value found",
            f"/{sought}{ENTER}",
            (rf"▸ *{sought} ",),
            f"gh/{sought}{ENTER}",
            (rf"\b{above}\b",),
            "",
        ),
    ]

    def ours(question: Question) -> Measure:
        """Each question has a new start, with nothing cached, and is asked as soon as there are rows."""
        with on_terminal(here, FLOWLETS, "open", file) as app:
            first_rows = app.until("SKU-")
            app.press(question.our_keys)
            return Measure(first_rows + app.until(*question.ours, patience=_PATIENCE))

    def theirs() -> list[Measure]:
        """It loads the file once, and that time is added to each question's."""
        taken = []
        with on_terminal(here, peers.installed("visidata"), "-N", "--motd-url", "", file) as peer:
            loaded = peer.until(rf" {_ROWS} rows", patience=_PATIENCE)
            for question in questions:
                peer.press(question.their_keys)
                taken.append(Measure(loaded + peer.until(*question.theirs, patience=_PATIENCE)))
                peer.press(question.their_way_back)
                peer.listen(1)
        return taken

    measures = medians([[*map(ours, questions), *theirs()] for _ in range(rounds)])
    note = f"{_ROWS:,} rows of 10 columns. Flowlets types every column, and searches all; VisiData searches one."
    for question, own, peer in zip(questions, measures, measures[len(questions) :], strict=False):
        yield Result(question.work, own, "VisiData", peer, better(5), note)
