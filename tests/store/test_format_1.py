"""A project as the first release wrote it, which every later one must open. Never make format_1/ again."""

import contextlib
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from flowlets.build.batches import retract
from flowlets.connectors.store.table import Table
from flowlets.model.job import Job


@pytest.fixture
def released(lab):
    shutil.copytree(Path(__file__).with_name("format_1"), lab.root, dirs_exist_ok=True)
    return lab


def test_its_rows_and_batches_are_read(released):
    assert released.csv("run", "sales").splitlines() == [
        "shop,total,id,day",
        "north,1.500,170141183460469231731687303715884105727,",
        "north,2.125,,2024-01-05",
        ",4.000,,",
    ]
    assert [row[1] for row in released.rows("run", "sales.rejects")] == ["line", 3]
    assert [row[:3] for row in released.rows("batches", "sales")[1:]] == [[1, "monday", 1], [3, "wednesday", 2]]
    assert released.csv("run", "means") == "shop,mean\nnorth,1.8125\n,4.0"


def test_it_goes_on_taking_batches(released):
    retry = "shop,total,day\nnorth,2.125,2024-01-05\n,4,\n"
    assert "already" in released.cli("ingest", "sales", "-", "--key", "wednesday", input=retry).stdout
    assert "batch 4" in released.cli("ingest", "sales", "-", input="shop,total\n,6\n").stdout
    released.cli("retract", "sales", "monday")
    assert released.csv("run", "means") == "shop,mean\nnorth,2.125\n,5.0"


def test_its_versions_badges_and_history_hold(released):
    released.cli("check", "--strict")
    released.cli("test")
    assert "from Largest v1" in released.cli("show", "report").stdout
    assert released.csv("run", "report", "--step", "split.size.small") == "shop,total\nN,2.125"
    assert len(released.rows("run", "report@1")[1:]) == 2
    assert released.cli("save", "flowlets/largest/v1.toml").stdout == ""
    assert [(row[0], row[4]) for row in released.rows("history", "largest")[1:]] == [(1, "stable")]


def test_a_crash_at_any_point_of_the_move_to_format_2_spoils_nothing(released, monkeypatch):
    store, fsync, seen = released.root / "store", os.fsync, set()
    for fatal in itertools.count():
        shutil.rmtree(store)
        shutil.copytree(Path(__file__).with_name("format_1") / "store", store)
        syncs = itertools.count()

        def dying(descriptor, syncs=syncs, fatal=fatal):
            if next(syncs) >= fatal:
                raise KeyboardInterrupt
            fsync(descriptor)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(os, "fsync", dying)
            patch.setattr(Table, "_sweep", lambda table: None)  # as after a kill
            retract(released.project, Job(), "sales", "monday")
        format = json.loads((store / "sources/sales/manifest.json").read_text())["format"]
        seen.add((format, released.rows("run", "sales")[1][1], released.csv("run", "means").splitlines()[1]))
        if next(syncs) <= fatal:
            break
    assert {(format, str(float(total)), mean) for format, total, mean in seen} == {
        (1, "1.5", "north,1.8125"),
        (2, "2.125", "north,2.125"),
    }
