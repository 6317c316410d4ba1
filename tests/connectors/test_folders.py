"""Partitioned writes."""

import os

import duckdb
import pytest

WRITE = "steps = [{ name = 'q', sql = '''%s''' }, { name = 'w', write = { path = '%s', partition_by = %s } }]"
KEYS = {
    "text": "unnest(['a/b c%=é', '', 'NULL', '007', '7', NULL, '__HIVE_DEFAULT_PARTITION__', '..'])",
    "whole": "unnest([1, -20, NULL])",
    "decimal": "unnest([1.50, 0.10])",
    "double": "unnest([0.1::DOUBLE + 0.2, 1e30])",
    "flag": "unnest([true, false])",
    "day": "unnest([DATE '2024-01-02', NULL])",
    "instant": "unnest([TIMESTAMPTZ '2024-10-27 00:30:00+00', TIMESTAMPTZ '2024-10-27 01:30:00+00'])",
}


@pytest.mark.parametrize("kind", KEYS)
def test_what_is_written_reads_back_the_same(lab, kind):
    lab.write("flowlets.toml", "format = 1\ntimezone = 'Europe/Berlin'")
    lab.pipeline("p", WRITE % (f"SELECT {KEYS[kind]} AS k, 'x' AS v", "out/lake", ["k"]))
    lab.cli("run", "p")
    written = lab.csv("run", "p", "--step", "q")
    lab.write("sources/back.toml", "path = 'out/lake'")
    assert sorted(lab.csv("run", "back").splitlines()) == sorted(written.splitlines())


def test_each_partition_keeps_the_order_of_its_rows(lab):
    lab.pipeline("p", WRITE % ("SELECT -range AS i, range % 2 AS k FROM range(600000)", "out", ["k"]))
    assert "600,000 rows to out, in 2 partitions" in lab.cli("run", "p").stderr
    rises = "SELECT count(*), count_if(rises) FROM (SELECT i > lag(i) OVER () AS rises FROM 'out/k=1/*.parquet')"
    assert duckdb.sql(rises).fetchall() == [(300000, 0)]


def test_a_write_replaces_the_whole_folder_or_nothing(lab):
    lab.pipeline("p", WRITE % ("SELECT 'old' AS k, 1 AS v", "out/lake", ["k"]))
    lab.cli("run", "p")
    lab.pipeline("p", WRITE % ("SELECT unnest(['new', repeat('é', 50)]) AS k, 2 AS v", "out/lake", ["k"]))
    assert "255 bytes" in lab.fails("run", "p")
    assert (os.listdir("out"), os.listdir("out/lake")) == (["lake"], ["k=old"])
    lab.pipeline("p", WRITE % ("SELECT 'new' AS k, 2 AS v WHERE false", "out/lake", ["k"]))
    lab.cli("run", "p")
    lab.write("sources/back.toml", "path = 'out/lake'")
    assert (os.listdir("out"), lab.csv("run", "back")) == (["lake"], "k,v")


def test_files_of_others_are_replaced_only_when_asked(lab):
    lab.write("out/k=1/theirs.csv", "v\n1\n")
    lab.pipeline("p", WRITE % ("SELECT 2 AS k, 1 AS v", "out", ["k"]))
    assert all(words in lab.fails("run", "p") for words in ("k=1/theirs.csv", "--overwrite"))
    lab.cli("run", "p", "--overwrite")
    lab.cli("run", "p")
    assert os.listdir("out") == ["k=2"]


@pytest.mark.parametrize(
    ("path", "keys", "says"),
    [
        (".", ["k"], "own files"),
        ("..", ["k"], "own files"),
        ("pipelines", ["k"], "own files"),
        ("store/x", ["k"], "own files"),
        ("data", ["k"], "the source 't'"),
        ("out.csv", ["k"], "Parquet"),
        ("out", ["kk"], "'kk'"),
        ("out", ["l"], "cannot name a folder"),
    ],
)
def test_refusals(lab, path, keys, says):
    lab.table("t", "n\n1\n")
    lab.pipeline("p", WRITE % ("SELECT 1 AS k, [1] AS l", path, keys))
    assert says in lab.fails("run", "p", "--overwrite")
    assert lab.csv("run", "t") == "n\n1"
