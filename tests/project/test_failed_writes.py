"""A command that fails at any of its writes leaves every definition as it was."""

import errno
import os
import stat
from itertools import count

import pytest

CAP = 'name = "Cap"\nops = [{ op = "limit", rows = %d }]\n'
COMMANDS = [
    "save draft.toml",
    "insert cap p --step z",
    "tag cap@1 old",
    "delete cap --yes",
    "upgrade cap --apply",
    "extract own --step s --name Big",
    "push in",
    "add in/u.csv",
    "publish own",
    "materialize own --to kept",
    "ingest new in/u.csv",
]


def definitions(lab):
    return {path: path.read_bytes() for path in lab.root.rglob("*.toml")}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_or_ctrl_c_at_each_write(lab, monkeypatch, command):
    lab.table("t", "n\n1\n2\n")
    lab.save(CAP % 5)
    for pipeline in "pq":
        lab.cli("insert", "cap", pipeline, "--step", "s", "--from", "t")
    lab.save(CAP % 1)
    lab.ops('{ op = "filter", where = "n > 1" }', "own")
    lab.write("draft.toml", CAP % 2)
    lab.write("in/report.sql", "SELECT 1 AS a")
    lab.write("in/stored.toml", '[columns]\na = "INTEGER"')
    lab.write("in/u.csv", "a\n1\n")
    before = definitions(lab)
    for turn in count():
        writes = count()
        mishap = KeyboardInterrupt() if turn % 2 else OSError(errno.ENOSPC, "No space left on device")

        def sync(descriptor, turn=turn, writes=writes, mishap=mishap):
            is_cache = ".flowlets" in os.readlink(f"/proc/self/fd/{descriptor}")
            if stat.S_ISREG(os.fstat(descriptor).st_mode) and not is_cache and next(writes) == turn // 2:
                raise mishap

        monkeypatch.setattr(os, "fsync", sync)
        if (result := lab.cli(*command.split(), status=None)).exit_code == 0:
            break
        assert "No space" in result.stderr or "interrupted" in result.stderr
        assert definitions(lab) == before
    assert turn > 0
    assert definitions(lab) != before
