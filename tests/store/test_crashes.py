"""kill -9, a full disk and Ctrl+C leave the store whole: no acknowledged batch is lost, and none is doubled."""

import errno
import gc
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from flowlets.build.batches import batches, retract
from flowlets.build.ingest import ingest
from flowlets.build.materialize import verify
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job

COUNTS = "SELECT v, count(*) AS n FROM events GROUP BY v"


@pytest.fixture
def counted(store):
    store.source("events", v="BIGINT")
    store.materialize(COUNTS)
    return store


def assert_tidy(store):
    """Once this process reads no more, the next writer leaves only what the manifests list."""
    gc.collect()
    for name in ("events", "target"):
        with store.table(name).writing(store.job):
            pass
        others = {path.name for path in store.table(name).folder.iterdir()} - {
            "manifest.json",
            "lock",
            "batches.ndjson",
        }
        assert others == {part.file for part in store.table(name).manifest().all_parts}


def test_writers_killed_at_each_stage(counted, lab):
    program = Path(__file__).with_name("dying_writers.py")
    done = subprocess.run([sys.executable, program, lab.root], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    killed = int(done.stdout)
    assert killed > 15
    assert lab.rows("run", "target")[1:] == [[value, 2] for value in range(killed + 2)]
    assert sorted(int(batch.key) for batch in batches(counted.project, "events")) == list(range(killed + 2))
    counted.assert_equal_to_recompute()
    assert_tidy(counted)


@pytest.mark.parametrize("mishap", [partial(OSError, errno.ENOSPC, "No space left on device"), KeyboardInterrupt])
def test_a_mishap_at_each_sync(counted, lab, monkeypatch, mishap):
    fsync = os.fsync
    for stage in itertools.count(1):
        syncs = itertools.count(1)

        def failing(descriptor, syncs=syncs, stage=stage):
            if next(syncs) == stage:
                raise mishap()
            fsync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", failing)
            try:
                counted.ingest(f"v\n{stage}\n", key=str(stage), update=True)
            except FlowletsError as error:
                assert "No space left" in str(error)
            except KeyboardInterrupt:
                pass
        counted.ingest(f"v\n{stage}\n", key=str(stage))
        if next(syncs) <= stage:
            break
    assert stage > 8
    assert lab.rows("run", "target")[1:] == [[value, 1] for value in range(1, stage + 1)]
    assert_tidy(counted)


def test_a_disk_that_fills_while_the_engine_writes(store, lab):
    store.ingest("v\n1\n")
    store.materialize("SELECT md5(CAST(v * i AS VARCHAR)) AS h FROM events, range(v) r(i)")
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2); import flowlets.__main__"
    command = [sys.executable, "-c", limited, "ingest", "events", lab.write("big.csv", "v\n9000\n")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "File too large" in done.stderr, done.stderr
    assert_tidy(store)
    assert store.status().rows == 9001


def test_threads_create_ingest_retract_and_read_at_once(store, lab):
    def send(value):
        file = lab.write(f"{value}-{os.urandom(4).hex()}.csv", f"v\n{value}\n")
        return ingest(store.project, Job(), "events", file, key=f"k{value}")

    def churn(value):
        send(value)
        if value % 2:
            retract(store.project, Job(), "events", f"k{value}")
        assert [verdict.detail for verdict in verify(store.project, Job())] == [""]

    with ThreadPoolExecutor(4) as threads:
        assert [done.repeated for done in threads.map(send, [0] * 4)].count(False) == 1
        store.materialize(COUNTS)
        list(threads.map(churn, range(1, 9)))
    store.assert_equal_to_recompute()
    assert lab.rows("run", "target")[1:] == [[value, 1] for value in range(0, 9, 2)]
