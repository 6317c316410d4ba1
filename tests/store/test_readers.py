"""A reader never waits for a writer, and still gets the rows of a recompute."""

import gc
import subprocess
import sys
import threading

import pytest

from flowlets.build.planning import planning

LATEST = [['{ op = "dedupe", columns = ["g"], ties = "last" }']]


@pytest.fixture
def behind(store):
    store.ingest("g,v\na,1\nb,2\n")
    store.materialize(LATEST)
    store.materialize("SELECT string_agg(g, '') AS keys, sum(v) AS v FROM target GROUP BY v % 2", "totals", "m2")
    store.ingest("g,v\na,4\n")
    return store


def test_the_command_follows_the_change_in_a_fork(behind, lab, writer_of):
    commits = [behind.table(name).manifest().commit for name in ("target", "totals")]
    with writer_of("target"):
        command = [sys.executable, "-m", "flowlets", "run", "totals", "--format", "csv"]
        assert subprocess.run(command, capture_output=True, text=True, timeout=60).stdout == "keys,v\nba,6\n"
        assert lab.csv("run", "totals") == "keys,v\nba,6"  # from the same forks
    assert [behind.table(name).manifest().commit for name in ("target", "totals")] == commits
    details = [row[-1] for row in lab.rows("runs")[1:] if "for this reader alone" in row[-1]]
    assert [detail.split(":")[0] for detail in details] == ["keyed", "keyed"]
    gc.collect()  # the finished plan still leases the forks
    assert (behind.refresh(), behind.refresh("m2")) == ("keyed", "keyed")
    assert not list(lab.root.glob(".flowlets/forks/**/*.parquet"))


def test_a_fork_outlives_the_parts_that_the_writer_replaces(behind, lab, writer_of):
    with planning(behind.project, behind.job) as session:
        with writer_of("target"):
            behind.ingest("g,v\nc,3\n")
            rows = session.source("target")
        behind.ingest("g,v\nb,9\n")
        gc.collect()
        lab.cli("refresh", "--full")
        assert session.run.peek(rows, 5) == [("b", "2"), ("a", "4"), ("c", "3")]


def test_a_writer_waits_for_the_target_that_it_reads(behind, writer_of):
    done = []
    thread = threading.Thread(target=lambda: done.append(behind.refresh("m2")))
    with writer_of("target"):
        thread.start()
        thread.join(0.5)
        assert not done
    thread.join(60)
    assert done == ["keyed"] and behind.table("totals").manifest().rows == 1
