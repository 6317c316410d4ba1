"""What needs neither pyspark nor Java: refusals, printed SQL, settings and samples."""

import re
import socket
from pathlib import Path

import pytest
from spark import awkward, queries

from flowlets.engines.spark import launch
from flowlets.engines.spark.translate import patterns
from flowlets.engines.spark.translate.calls import SPECIAL_CALLS
from flowlets.engines.spark.translate.functions.rules import AGGREGATE_RULES, SCALAR_RULES
from flowlets.engines.spark.translate.values import quoted

NAMES = {*SCALAR_RULES, *AGGREGATE_RULES, *SPECIAL_CALLS}
REMOTE = 'path = "s3a://bucket/orders.parquet"\n'


@pytest.fixture(autouse=True)
def _no_pyspark(monkeypatch):
    monkeypatch.setattr(launch, "find_spec", lambda _: None)


def on_spark(lab):
    lab.write("pipelines/p.toml", 'engine = "spark"\n' + lab.read("pipelines/p.toml"))


def test_every_function_is_tried_on_both_engines():
    tried = " ".join([*awkward.EXPRESSIONS.values(), awkward.MEASURES, awkward.WINDOWS, *queries.CARRIED])
    assert not NAMES - set(re.findall(r"(\w+)\(", tried))


def test_the_manual_lists_exactly_the_functions_that_carry_over():
    manual = (Path(__file__).parents[2] / "docs" / "spark.md").read_text(encoding="utf-8")
    table = manual.partition("### Functions")[2].partition("\n#")[0]
    assert set(re.findall(r"`(\w+)`", table)) == NAMES


@pytest.mark.parametrize(("sql", "words"), queries.REFUSED.items())
def test_check_refuses_by_name(lab, sql, words):
    awkward.lay_out(lab, [{"name": "s", "sql": sql}])
    on_spark(lab)
    said = lab.fails("check")
    assert words in said
    assert "step 's'" in said and "does not carry over to Spark" in said


def test_check_names_every_op_and_a_run_stops_before_spark_is_needed(lab):
    awkward.lay_out(lab, awkward.derived(["reverse(s)", "upper(s)", "hash(i)"]))
    assert "op 1 (derive): the function reverse()" in lab.fails("run", "p", "--engine", "spark")
    lab.cli("check")
    on_spark(lab)
    assert re.findall(r"op (\d) \(derive\): the function (\w+)", lab.fails("check")) == [
        ("1", "reverse"),
        ("3", "hash"),
    ]


def test_values_stay_values(lab):
    lab.table("t", "a`b\n1\n")
    lab.pipeline(
        "p",
        """params = [{ name = "v", type = "string" }]
        steps = [{ name = "s", from = "t", ops = [{ op = "derive", column = "c", expr = "${v}" }] }]""",
    )
    sql = lab.cli("sql", "p", "--engine", "spark", "--param", "v=\\'; DROP ${env:HOME}\n").stdout
    assert r"'\\\'; DROP \u0024{env:HOME}\u000a' AS `c`" in sql
    assert "`a``b`" in sql
    assert quoted("\0") == r"'\u0000'"


def test_the_order_of_a_sql_step_goes_through_no_single_partition(lab):
    awkward.lay_out(lab, [{"name": "s", "sql": "SELECT s FROM t ORDER BY i"}])
    assert "OVER" not in lab.cli("sql", "p", "--engine", "spark").stdout


@pytest.mark.parametrize(
    ("pattern", "optional"),
    [("(a)(b)?", {2}), ("(a|(b))(c)", {2}), ("(a)|b", {1}), ("((a)b)*(c)+", {1, 2}), ("[(]", set())],
)
def test_groups_that_a_match_may_leave_out(pattern, optional):
    assert patterns.translate(pattern).optional == optional


def test_a_missing_extra_is_one_message(lab):
    lab.table("t", "a\n1\n")
    assert "pip install 'flowlets[spark]'" in lab.fails("run", "t", "--engine", "spark")


@pytest.mark.parametrize("java", [None, 'java version "1.8.0"'])
def test_missing_or_old_java_is_one_message(lab, monkeypatch, java):
    monkeypatch.setattr(launch, "find_spec", lambda _: True)
    monkeypatch.setenv("JAVA_HOME", str(lab.root))
    if java:
        lab.write("bin/java", f"#!/bin/sh\necho '{java}' >&2\n").chmod(0o755)
    lab.table("t", "a\n1\n")
    assert ("is Java 8" if java else "there is none in JAVA_HOME") in lab.fails("run", "t", "--engine", "spark")


@pytest.mark.parametrize("setting", ['master = "spark://127.0.0.1:{}"', 'remote = "sc://127.0.0.1:{}/;token=secret"'])
def test_an_unreachable_cluster_is_one_message(lab, monkeypatch, setting):
    monkeypatch.setattr(launch, "find_spec", lambda _: True)
    lab.table("t", "a\n1\n")
    with socket.socket() as closed:  # bound, so that nothing else can listen there
        closed.bind(("127.0.0.1", 0))
        lab.write("flowlets.toml", "format = 1\n[spark]\n" + setting.format(closed.getsockname()[1]))
        said = lab.fails("run", "t", "--engine", "spark")
    assert "cannot reach Spark at" in said
    assert "secret" not in said


def test_settings(lab):
    lab.write("flowlets.toml", 'format = 1\n[spark.conf]\nspark.executor.memory = "4g"\n"spark.memory.fraction" = 0.5')
    assert {key: str(value) for key, value in lab.project.settings.spark.conf.items()} == {
        "spark.executor.memory": "4g",
        "spark.memory.fraction": "0.5",
    }
    lab.write("flowlets.toml", 'format = 1\n[spark]\nmaster = "local"\nremote = "sc://127.0.0.1"')
    assert "flowlets.toml:4: [spark] takes master or remote, not both" in lab.fails("check")


def test_a_published_pipeline_stays_on_duckdb(lab):
    lab.table("t", "a\n1\n")
    lab.pipeline("p", 'publish = "p"\nsteps = [{ name = "s", from = "t", ops = [] }]')
    assert "a published pipeline runs only on duckdb" in lab.fails("run", "p", "--engine", "spark")


def test_a_sample_binds_columns_but_never_stands_in_for_a_run(lab):
    lab.write("sample.csv", "a\n1\n")
    lab.write("sources/t.toml", REMOTE + 'sample = "sample.csv"')
    lab.ops("{ op = 'select', columns = ['a'] }")
    assert "only Spark reads s3a://" in lab.fails("run", "p")
    on_spark(lab)
    lab.cli("check", "--strict")
    lab.edit("pipelines/p.toml", "'a'", "'b'")
    assert "unknown column 'b'" in lab.fails("check")


@pytest.mark.parametrize(
    ("source", "path", "words"),
    [
        (REMOTE, "s3a://bucket/orders.parquet/new.csv", "a run never writes there"),
        ('path = "s3a://bucket/*/*.parquet"\n', "s3a://bucket/out.parquet", "a run never writes there"),
        (REMOTE, "s3a://bucket/out.xlsx", "a folder of xlsx files"),
        (REMOTE, "store/out.parquet/", "the project's own files"),
        ('path = "s3a://bucket/a.csv"\nskip = 2\n', "out.csv", "skip in a csv source at a URI"),
        ('path = "s3a://bucket/**/a.csv"\n', "out.csv", "** in a URI"),
        ('path = "s3a://bucket/a.csv.zst"\n', "out.csv", "reading zstd from a URI"),
    ],
)
def test_check_refuses_what_spark_may_not_read_or_write(lab, source, path, words):
    lab.write("sources/t.toml", source + '[columns]\na = "BIGINT"')
    lab.pipeline("p", f'engine = "spark"\nsteps = [{{ name = "s", from = "t", write = {{ path = "{path}" }} }}]')
    assert words in lab.fails("check")
