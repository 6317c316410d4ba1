import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowlets.connectors.readers import convert, scan
from flowlets.engines import cache
from flowlets.model.errors import NOWHERE, Cancelled
from flowlets.model.job import Job

KILLED_WHILE_BUILDING = """
import os, pathlib, sys
from flowlets.engines import cache
from flowlets.model import job

def build(path):
    (path / "rows").write_text("half")
    os.kill(os.getpid(), 9)

cache.entry(pathlib.Path(sys.argv[1]), sys.argv[2], "1", job.Job(), build)
"""


def filled(folder, slot, version="1", text="whole"):
    def build(path):
        (path / "rows").write_text(text)
        return {"text": text}

    return cache.entry(folder, slot, version, Job(), build)


def let_go():
    """As when the process ends."""
    while cache._held:
        cache._held.popitem()[1][0].close()


def test_a_file_is_parsed_once_and_its_notices_come_again(lab, monkeypatch):
    lab.table("t", "Title\n\na,b\n1,2\n")
    first = lab.cli("run", "t")
    monkeypatch.delattr(convert, "convert")
    assert lab.cli("run", "t").output == first.output
    assert "Title" in first.stderr


def test_a_change_that_keeps_size_and_time_is_seen(lab):
    lab.table("t", "a\n0\n")
    file = lab.root / "data/t.csv"
    before = file.stat()
    for digit in range(1, 5):
        file.write_text(f"a\n{digit}\n")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert lab.rows("run", "t") == [["a"], [digit]]


def test_a_changed_definition_or_zone_is_seen(lab):
    lab.table("t", "a\n2024-01-05 10:00:00\n", 'columns = { a = "TIMESTAMPTZ" }')
    assert lab.csv("run", "t") == "a\n2024-01-05 10:00:00+00"
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Europe/Berlin"')
    assert lab.csv("run", "t") == "a\n2024-01-05 10:00:00+01"
    lab.edit("sources/t.toml", "TIMESTAMPTZ", "VARCHAR")
    assert lab.csv("run", "t") == "a\n2024-01-05 10:00:00"


def test_a_file_that_changes_while_it_is_read_is_read_again(lab, monkeypatch):
    lab.table("t", "a\n1\n")
    real, texts = convert.convert, ["a\n2\n"]

    def then_change(*args, **options):
        parsed = real(*args, **options)
        if texts:
            lab.write("data/t.csv", texts.pop())
        return parsed

    monkeypatch.setattr(convert, "convert", then_change)
    assert lab.rows("run", "t") == [["a"], [2]]
    lab.write("data/t.csv", "a\n3\n")
    texts += ["a\n4\n"] * 9
    assert "keeps changing" in lab.fails("run", "t")


def test_only_the_owner_can_read_the_cache(lab):
    lab.table("t", "a\n1\n")
    lab.cli("run", "t")
    paths = [lab.root / ".flowlets", *(lab.root / ".flowlets/sources").rglob("*")]
    assert len(paths) > 3 and not any(path.stat().st_mode & 0o077 for path in paths)


def test_a_project_that_cannot_hold_a_cache_still_runs(lab):
    lab.table("t", "a\n1\n")
    lab.write(".flowlets", "a file is in the way, even for root")
    assert lab.rows("run", "t") == [["a"], [1]]


def test_what_a_killed_process_left_is_built_again_or_removed(tmp_path):
    for slot in ("again", "never"):
        killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_BUILDING, tmp_path, slot], check=False)
        assert killed.returncode == -signal.SIGKILL
    path, _ = filled(tmp_path, "again")
    assert ((path / "rows").read_text(), list(tmp_path.iterdir())) == ("whole", [path])


def test_an_entry_that_is_cut_short_is_built_again(tmp_path):
    path, _ = filled(tmp_path, "a")
    (path / "rows").write_text("")
    assert filled(tmp_path, "a", text="anew")[1] == {"text": "anew"}


def test_those_who_ask_at_once_share_one_build(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        notes = list(pool.map(lambda text: filled(tmp_path, "a", text=text)[1]["text"], "abcdefgh"))
    assert len(set(notes)) == 1


def test_the_cache_is_bounded_but_keeps_what_is_being_read(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2_500)
    old, _ = filled(tmp_path, "a")
    new, _ = filled(tmp_path, "a", "2")
    assert old.exists()
    for rank, slot in enumerate("bcd", 1):
        let_go()
        os.utime(new, (rank, rank))
        new, _ = filled(tmp_path, slot, text="x" * 500)
    assert [cache.has(tmp_path, slot, "1") for slot in "bcd"] == [False, True, True]


def files(lab, job=None):
    return scan.SourceFiles(lab.project, job or Job(), lab.project.catalog.source("t").value, NOWHERE)


@pytest.mark.parametrize("line", ['7,"two\nlines"\n', '{"a": 7, "b": "one line"}\n'])
def test_a_large_file_has_a_head_until_it_is_cached(lab, monkeypatch, line):
    lab.table("t", "a,b\n" * line.startswith("7") + line * 120_000)
    assert files(lab).head() is None
    monkeypatch.setattr(scan, "_QUICK_BYTES", 1_000)
    head, whole = files(lab).head(), files(lab).read().scan
    assert 0 < head.rows < whole.rows == 120_000
    assert (head.columns, files(lab).head()) == (whole.columns, None)


def test_a_cancelled_read_leaves_nothing(lab):
    lab.table("t", "a\n1\n")
    (job := Job()).cancel()
    with pytest.raises(Cancelled):
        files(lab, job).read()
    assert not list(lab.root.rglob("*.parquet"))
