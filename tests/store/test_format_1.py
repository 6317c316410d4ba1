"""A project as the first release wrote it, which every later one must open. Never make format_1/ again."""

import shutil
from pathlib import Path

import pytest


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
