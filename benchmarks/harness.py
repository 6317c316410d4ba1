"""Workloads, and the timing of whole commands.

This process stays small and imports no engine: a child's peak memory counts that of its parent.
"""

from __future__ import annotations

import csv
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

HOME = Path(__file__).resolve().parent.parent / ".bench"
FLOWLETS = Path(sys.executable).with_name("flowlets")

ENVIRONMENT = {
    **os.environ,
    **{f"XDG_{kind}_HOME": str(HOME / "home" / kind.lower()) for kind in ("CONFIG", "CACHE", "DATA", "STATE")},
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "SQLMESH_HOME": str(HOME / "home" / "sqlmesh"),
    "FLOWLETS_AUTHOR": "benchmarks",
}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode


class Failed(Exception):
    """A command failed, or the two sides gave different rows."""


class Measure(NamedTuple):
    value: float
    unit: str = "s"
    cpu: float | None = None  # seconds
    peak: float | None = None  # MB
    output: str = ""


class Target(NamedTuple):
    factor: float
    is_limit: bool  # ours is at most `factor` times theirs; otherwise it is at least `factor` times as good


def better(factor: float) -> Target:
    return Target(factor, is_limit=False)


def within(factor: float) -> Target:
    return Target(factor, is_limit=True)


class Result(NamedTuple):
    work: str
    ours: Measure
    peer: str
    theirs: Measure
    target: Target | None = None
    note: str = ""  # where the work differs


Run = Callable[[int], Iterator[Result]]


class Workload(NamedTuple):
    name: str
    group: str
    rounds: int
    run: Run


WORKLOADS: list[Workload] = []


def workload(name: str, group: str, rounds: int = 3) -> Callable[[Run], Run]:
    """Registers a generator that takes the number of rounds."""

    def register(run: Run) -> Run:
        WORKLOADS.append(Workload(name, group, rounds, run))
        return run

    return register


def timed(*command: object, cwd: Path | None = None, **variables: str) -> Measure:
    words, environment = list(map(str, command)), ENVIRONMENT | variables
    with TemporaryFile("w+") as out, TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(words, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise Failed(f"{' '.join(words)[:300]}\n{(out.read() + errors.read())[-1500:]}")
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Measure(seconds, "s", usage.ru_utime + usage.ru_stime, peak, out.read())


def flowlets(project: Path, *arguments: object) -> Measure:
    return timed(FLOWLETS, *arguments, cwd=project)


def duckdb(sql: str, cwd: Path | None = None) -> Measure:
    """Plain DuckDB in a process of its own. The output is the last statement's rows, as CSV with no header."""
    script = "import csv, duckdb, sys; csv.writer(sys.stdout).writerows(duckdb.execute(sys.argv[1]).fetchall())"
    return timed(sys.executable, "-c", script, f"SET enable_progress_bar = false; {sql}", cwd=cwd)


def in_turn(rounds: int, *sides: Callable[[], Measure]) -> list[Measure]:
    """Each side's median. They take turns, so that a busy moment falls on all of them."""
    return medians([[side() for side in sides] for _ in range(rounds)])


def medians(rounds: Sequence[Sequence[Measure]]) -> list[Measure]:
    return [
        taken[-1]._replace(
            value=median(each.value for each in taken),
            cpu=taken[0].cpu and median(each.cpu or 0 for each in taken),
            peak=taken[0].peak and max(each.peak or 0 for each in taken),
        )
        for taken in zip(*rounds, strict=True)
    ]


def rows(measure: Measure, *, header: bool = False) -> list[list[str]]:
    return list(csv.reader(measure.output.splitlines()))[header:]


def require_same(ours: Sequence[object], theirs: Sequence[object]) -> None:
    if not ours or list(ours) != list(theirs):
        differing = next((pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]), "")
        raise Failed(f"the rows differ: {len(ours):,} against {len(theirs):,} {differing}")


def require_same_files(ours: Path, theirs: Path) -> None:
    """Two Parquet files hold the same values in the same order."""
    pairs = f"'{ours}' AS ours POSITIONAL JOIN '{theirs}' AS theirs"
    [[count, differing]] = rows(duckdb(f"SELECT count(*), count_if(ours IS DISTINCT FROM theirs) FROM {pairs}"))
    if differing != "0":
        raise Failed(f"{differing} of {count} rows differ between {ours} and {theirs}")


def folder(name: str, files: Mapping[str, str]) -> Path:
    """A fresh folder that holds these files."""
    root = HOME / "work" / name
    shutil.rmtree(root, ignore_errors=True)
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root
