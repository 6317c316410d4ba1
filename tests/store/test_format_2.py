"""A project with store format 2: dead rows, history, a file's copy and a database's. Never make format_2/ again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture
def released(lab):
    shutil.copytree(Path(__file__).with_name("format_2"), lab.root, dirs_exist_ok=True)
    return lab


def test_its_rows_batches_and_runs_are_read(released):
    assert [row[:3] for row in released.rows("batches", "log")[1:]] == [[1, "monday", 4], [2, "tuesday", 1]]
    assert [row[2] for row in released.rows("runs", "shops")[1:]] == ["build", "build"]
    assert released.csv("run", "shops", "--offline").split()[:4] == ["id,name", "1,north", "2,centre", "3,South"]
    for name in ("totals", "latest"):
        (released.root / f"pipelines/{name}.toml").unlink()
    assert released.csv("run", "latest").split() == ["id,shop,v", "2,1,20", "3,3,40", "4,2,5", "1,3,11"]


def test_its_targets_are_rebuilt_once_and_then_follow_changes(released):
    assert released.csv("run", "latest").split() == ["id,shop,v", "1,3,11", "2,1,20", "3,3,40", "4,2,5"]
    assert released.csv("run", "totals", "--offline").split()[1:] == ["South,51,3", "centre,15,4", "north,40,2"]
    with closing(sqlite3.connect(released.root / "shop.sqlite")) as database, database:
        database.execute("UPDATE shops SET name = 'Centre' WHERE id = 2")
    released.cli("retract", "log", "tuesday")
    details = {row[0]: row[-1] for row in released.rows("build")[1:]}
    assert (details["shops"], details["totals"]) == ("1 row updated", "merge: 1 row added, 1 removed")
    assert released.csv("run", "totals").split()[1:] == ["Centre,15,4", "South,40,3", "north,60,2"]
    released.cli("verify")
