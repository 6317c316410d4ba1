"""Spark reads and writes files by itself, and changes no value on the way."""

import gzip

import duckdb
import pytest
from spark.both import assert_same

pytestmark = pytest.mark.spark

COLUMNS = '[columns]\nid = "BIGINT"\ntext = "VARCHAR"\nsum = "DECIMAL(38,2)"\nat = "TIMESTAMPTZ"\n'
CSV = (
    '\ufeffid,"text", sum,at\r\n1,"",1.50,2024-01-05 10:00:00\r\n\r\n2,,,2024-01-05T10:00:00+02:00\r\n'
    '3,"a,""b""",12345678901234567890.12,\r\n4, 12" pan \\,-.5,2024-01-05\r\n,,,\r\n5,NA, 7 ,NA\r\n'
)


def remote(lab, pattern, more):
    """The source `t` at a URI, and its local twin `local`."""
    lab.write("sources/t.toml", f'path = "file://{lab.root}/{pattern}"\n{more}')
    lab.write("sources/local.toml", f'path = "{pattern}"\n{more}')


def assert_read_alike(lab):
    assert lab.rows("run", "t", "--engine", "spark") == lab.rows("run", "local")


@pytest.mark.parametrize("more", ["", '6,"two\r\nlines",1,\r\n'])
def test_csv_in_name_order(lab, more):
    lab.write("data/b 1+.csv", CSV + more)
    lab.write("data/a.csv", "id,text,sum,at\n9,first,0,\n")
    remote(lab, "data/*.csv", f'nulls = ["NA"]\n{COLUMNS}')
    assert_read_alike(lab)


def test_tsv_with_a_date_format_and_gzip(lab):
    lab.write("t.tsv.gz", gzip.compress(b"day\tok\n05.01.2024\tTRUE\n"))
    remote(lab, "t.tsv.gz", 'date_format = "%d.%m.%Y"\n[columns]\nok = "BOOLEAN"\nday = "DATE"')
    assert_read_alike(lab)


def test_ndjson_keeps_every_digit(lab):
    lab.write(
        "t.ndjson",
        '{"id":1,"text":"a\\n=","sum":12345678901234567890.12,"at":null,"items":[{"n":1.10,"k":"x"},null]}\n\n'
        '{"text":1.10,"id":2,"items":[]}\n{"id":3,"text":"null=","at":"2024-01-05T10:00:00Z"}\n',
    )
    remote(lab, "t.ndjson", COLUMNS + 'items = "STRUCT(n DECIMAL(4,2), k VARCHAR)[]"')
    assert_read_alike(lab)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("t.csv", "id,text,sum,at\n1,a,1,\n\n2,b,1.005,\n", "t.csv:4: '1.005' in the column 'sum' does not fit"),
        ("t.csv", 'id,text,sum,at\n1,"a\nb",1,\n2,b,1,,\n', "t.csv:4: the row has 5 cells, not 4"),
        ("t.csv", 'id,text,sum,at\n1,"a,1,\n', "t.csv:2: a quote is not closed"),
        ("t.csv", b"id,text,sum,at\n1,\xe9,1,\n", "t.csv:2: the text is not UTF-8"),
        ("t.csv", "id,text,sum,at,late\n", "the column 'late' is not under [columns]"),
        ("t.csv", "id,text,sum,at\nid,text,sum,at\n", "the same header"),
        ("t.ndjson", '{"id":1}\n{"id":2,"late":1}\n', "t.ndjson:2: a key is repeated, or is not under"),
        ("t.ndjson", '{"id":1} {"id":2}\n', "t.ndjson:1: the line is not a JSON object"),
        ("t.ndjson", '{"id":1.7}\n', "'1.7' in the column 'id'"),
    ],
)
def test_a_row_that_does_not_fit_is_refused_though_no_step_needs_it(lab, name, text, words):
    lab.write(name, text)
    remote(lab, name, COLUMNS)
    lab.ops("{ op = 'select', columns = ['text'] }, { op = 'limit', rows = 1 }")
    assert words in lab.fails("run", "p", "--engine", "spark")


def test_rows_that_do_not_fit_can_be_rejected(lab):
    lab.write("t.csv", "id,text,sum,at\nx,a,1,\n2,b,1,\n3,c\n")
    remote(lab, "t.csv", f'on_error = "reject"\n{COLUMNS}')
    assert_read_alike(lab)
    rejects = lab.rows("run", "t.rejects", "--engine", "spark")
    assert [row[1:3] for row in rejects] == [["line", "text"], [2, "x,a,1,"], [4, "3,c"]]


@pytest.mark.parametrize(("last", "by_duckdb"), [("1234.50", False), ('"1,234.50"', True)])
def test_a_large_local_file_is_read_by_spark_if_it_is_plain(lab, last, by_duckdb):
    lab.table("t", f"id,text,sum,at\n1,{'long' * 300_000},0,\n2,b,{last},\n", COLUMNS)
    assert lab.rows("run", "t", "--engine", "spark")[2] == [2, "b", 1234.5, None]
    assert (lab.root / ".flowlets/sources").exists() == by_duckdb


def test_parquet_at_a_uri_in_name_order_with_declared_types(lab):
    for name, rows in (("b", "range(5, 500)"), ("a[1]", "range(5)"), ("c", "range(2)")):
        query = f"SELECT range AS id, [1.5] AS l, 'x' AS text FROM {rows}"
        duckdb.connect().execute(f"COPY ({query}) TO '{lab.write(f'data/{name}.parquet', '')}'")
    remote(lab, "data/*.parquet", '[columns]\nid = "INTEGER"')
    assert_read_alike(lab)
    lab.write("sources/local.toml", 'path = "data/*.parquet"')
    assert_same(lab.project, "local")
    (lab.root / "data/a[1].parquet").rename(lab.root / "data/z z.parquet")
    assert_same(lab.project, "local")
    lab.edit("sources/t.toml", "INTEGER", "TINYINT")
    assert "sources/t.toml" in lab.fails("run", "t", "--engine", "spark")


def test_no_file_in_a_folder_is_left_out(lab):
    for path in ("data/day=01/a.parquet", "data/day=02/a.parquet"):
        duckdb.connect().execute(f"COPY (SELECT 1 AS id) TO '{lab.write(path, '')}'")
    remote(lab, "data", "")
    assert lab.csv("run", "t", "--engine", "spark") == "id,day\n1,01\n1,02"
    (lab.root / "data/day=01/a.parquet").rename(lab.root / "data/a.parquet")
    (lab.root / "data/day=02").rename(lab.root / "data/late")
    assert "would leave out" in lab.fails("run", "t", "--engine", "spark")


def writes(lab, *paths, last="true"):
    lab.table("t", 'id,text,at\n2,"a,""b""",2024-01-05 10:00:00\n1,"",\n3, x\\ ,\n4,,\n')
    steps = [f'{{ name = "w{at}", from = "t", write = {{ path = "{path}" }} }}' for at, path in enumerate(paths)]
    steps.append(f'{{ name = "end", from = "t", ops = [{{ op = "filter", where = "{last}" }}] }}')
    lab.pipeline("p", f'engine = "spark"\nsteps = [{", ".join(steps)}]')


def test_a_plain_path_is_the_file_that_duckdb_writes(lab):
    writes(lab, "out/a.csv", "out/b.json")
    lab.cli("run", "p", "--engine", "duckdb")
    before = lab.read("out/a.csv"), lab.read("out/b.json")
    lab.write("out/a.csv", "old")
    assert "wrote 4 rows to out/a.csv" in lab.cli("run", "p").stderr
    assert (lab.read("out/a.csv"), lab.read("out/b.json")) == before


@pytest.mark.parametrize("ending", ["parquet", "csv", "ndjson.gz"])
def test_a_uri_is_a_folder_of_parts_that_is_replaced(lab, ending):
    writes(lab, f"file://{lab.root}/out/a.{ending}")
    lab.write(f"out/a.{ending}/part-99999.old", "of an earlier run")
    lab.cli("run", "p")
    assert [path.name for path in (lab.root / "out").iterdir()] == [f"a.{ending}"]
    lab.write("sources/back.toml", f'path = "out/a.{ending}/part-*"')
    assert lab.rows("run", "back") == lab.rows("run", "t")


def test_a_run_that_fails_replaces_nothing(lab):
    writes(lab, "out/a.parquet/", "out/b.csv", "out/c.csv/")
    lab.write("out/a.parquet/part-00000", "old")
    lab.write("out/b.csv", "old")
    lab.write("out/c.csv/notes.txt", "mine")
    assert "is not a folder of parts" in lab.fails("run", "p")
    found = {str(path.relative_to(lab.root)): path.read_text() for path in lab.root.glob("out/**/*") if path.is_file()}
    assert found == {"out/a.parquet/part-00000": "old", "out/b.csv": "old", "out/c.csv/notes.txt": "mine"}


def test_printed_sql_gives_the_same_rows_in_plain_spark(lab):
    from flowlets.engines.spark import cluster

    lab.table("t", "id,text,sum,at\n1,a;b,1.50,\n2,,3,\n1,c,2,\n", COLUMNS)
    lab.ops(
        "{ op = 'dedupe', columns = ['id'] }, { op = 'assert', that = 'sum > 0' }, { op = 'drop', columns = ['at', 'sum'] }"
    )
    statements = lab.cli("sql", "p", "--engine", "spark").stdout.removesuffix(";\n").split(";\n")
    spark = cluster.new_session(None)
    assert [tuple(row) for row in [spark.sql(each).collect() for each in statements][-1]] == [(1, "a;b"), (2, None)]
