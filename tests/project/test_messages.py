import os
import subprocess

import pytest

from flowlets.engines.duckdb.engine import connect, translating
from flowlets.model.errors import FlowletsError


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs the device that is always full")
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_full_disk_is_told_in_plain_words(format):
    with connect("UTC") as cursor, pytest.raises(FlowletsError) as raised, translating():
        cursor.execute(f"COPY (FROM range(10)) TO '/dev/full' (FORMAT {format}, USE_TMP_FILE false)")
    assert raised.value.cause == "cannot write /dev/full: No space left on device"


def test_history_gives_gits_reason_for_refusing_a_repository(lab, monkeypatch):
    lab.ops("")
    subprocess.run(["git", "init", "-q"], cwd=lab.root, check=True)
    assert lab.cli("history", "p").stderr == ""
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert "safe.directory" in lab.cli("history", "p").stderr
    assert "safe.directory" in lab.fails("show", "p@HEAD")


def test_an_unknown_column_lists_all_that_there_are(lab):
    lab.table("t", "id,shop,total\n1,a,2\n")
    lab.pipeline("p", "steps = [{ name = 's', sql = 'SELECT zzz FROM t' }]")
    assert "use one of: id, shop, total\n" in lab.fails("run", "p")
