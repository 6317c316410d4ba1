import subprocess

import pytest


@pytest.fixture
def lab(lab):
    lab.table("t", "n\n1\n2\n3\n")
    lab.ops("{ op = 'limit', rows = 1 }, # at first")
    return lab


def git(lab, *args):
    command = ["git", "-c", "user.name=data team", "-c", "user.email=team@example.com", *args]
    return subprocess.run(command, cwd=lab.root, check=True, capture_output=True, text=True).stdout.strip()


def test_a_run_of_a_hand_edit_records_it_once(lab):
    lab.cli("run", "p")
    lab.cli("run", "p")
    lab.edit("pipelines/p.toml", "rows = 1", "rows = 2")
    lab.cli("run", "p")
    assert [row[0] for row in lab.rows("history", "p")[1:]] == [2, 1]
    assert lab.csv("run", "p@1") == "n\n1"


def test_revert_loses_no_edit(lab):
    first = lab.read("pipelines/p.toml")
    lab.cli("run", "p")
    lab.edit("pipelines/p.toml", "rows = 1", "rows = 2")
    assert lab.cli("revert", "p@1").stdout == "v3\n"
    assert lab.read("pipelines/p.toml") == first
    assert lab.csv("run", "p@2") == "n\n1\n2"


def test_commits_are_versions_too(lab):
    lab.cli("run", "p")
    git(lab, "init")
    git(lab, "add", "--all")
    git(lab, "commit", "-m", "Keep one row")
    commit = git(lab, "rev-parse", "--short", "HEAD")
    assert not [name for name in git(lab, "ls-files").split() if name.startswith(("store", ".flowlets"))]
    lab.edit("pipelines/p.toml", "rows = 1", "rows = 2")
    assert f"data team,Keep one row,,,{commit}" in lab.csv("history", "p")
    assert lab.csv("run", f"p@{commit}") == "n\n1"
    assert "limit" in lab.cli("diff", f"p@{commit}", "p").stdout
    assert "no version or commit" in lab.fails("show", "p@--output=x")


def test_revert_brings_back_a_deleted_pipeline(lab):
    lab.cli("run", "p")
    (lab.root / "pipelines/p.toml").unlink()
    lab.cli("revert", "p@1")
    assert lab.csv("run", "p") == "n\n1"
