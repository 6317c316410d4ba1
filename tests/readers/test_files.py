"""Globs, gzip, Parquet, odd names and pipes."""

import gzip
import json
import os
import pickle
import random
import re
import struct
import tarfile
import threading
import unicodedata

import duckdb
import pytest

from flowlets.connectors.readers import unpacking
from flowlets.connectors.readers.files import rereadable


@pytest.fixture
def parquet(tmp_path):
    def content(select):
        duckdb.execute(f"COPY ({select}) TO '{tmp_path}/x.parquet'")
        return (tmp_path / "x.parquet").read_bytes()

    return content


def test_a_glob_is_read_in_name_order_and_matched_by_name(read):
    files = {"b.csv": "V;new\n1,5;x\n", "a.csv": "id,v\n1,2\n2,3\n", "c.csv": "", ".hidden.csv": "id\n9\n"}
    table = read(files, "*.csv", origin=True)
    assert table.names == ["id", "v", "new", "_file", "_row"]
    assert table.rows == [
        ["1", "2.0", None, "a.csv", "1"],
        ["2", "3.0", None, "a.csv", "2"],
        [None, "1.5", "x", "b.csv", "1"],
    ]


@pytest.mark.parametrize("ending", ["csv", "ndjson"])
def test_many_files_with_differing_columns(read, ending):
    form = "id,c{1}\n{0},{0}\n" if ending == "csv" else '{{"id": {0}, "c{1}": {0}}}\n'
    table = read({f"{at:03}.{ending}": form.format(at, at % 7) for at in range(60)}, f"*.{ending}")
    assert table.rows == [[str(at), *(str(at) if at % 7 == c else None for c in range(7))] for at in range(60)]


def test_a_error_names_its_own_file(read):
    files = {"a.csv": "d,v\na,1\nb,2\nTotal,3\n", "b.csv": "v,d\n1,a\nx,b\n"}
    assert read.refusal(files, "*.csv", columns={"v": "BIGINT"}).startswith("b.csv:3: 'x'")


def test_a_path_must_match_files_of_one_format(read):
    assert "no file matches '*.tsv'" in read.refusal({"a.csv": "a\n"}, "*.tsv")
    assert "different formats" in read.refusal({"a.csv": "a\n", "b.json": "{}"}, "*")


@pytest.mark.parametrize("name", ["k=7/export[1].csv", "it's *?.csv", "東京 März.CSV", "no ending", "a{1,2}.csv", "-"])
def test_any_file_name(read, name):
    assert read({name: "k\n1\n", "k=7/export1.csv": "k\n2\n"}, name).rows == [["1"]]


@pytest.mark.parametrize(("name", "text"), [("t.csv.gz", "a\n1.50\n"), ("t.jsonl.gz", '{"a": 1.50}'), ("t", "a\n1.50")])
def test_gzip(read, name, text):
    table = read(gzip.compress(text.encode()), name)
    assert table.rows == table.fetch(table.scan.standalone) == [["1.50"]]


def test_gzip_that_is_cut_short_or_a_bomb(read, monkeypatch):
    assert "cut short" in read.refusal(gzip.compress(b"a\n" + os.urandom(50_000).hex().encode())[:-99], "t.csv.gz")
    monkeypatch.setattr(unpacking, "ANY_FILE_BYTES", 1 << 20)
    assert "the limit" in read.refusal(gzip.compress(b"a\n" * 2_000_000), "t.csv.gz")


@pytest.mark.parametrize(
    ("first", "second", "type_name", "values"),
    [
        ("1", "2::BIGINT", "BIGINT", ["1", "2"]),
        ("1", "1.25", "DECIMAL(20,2)", ["1.00", "1.25"]),
        ("1", "'x'", "VARCHAR", ["1", "x"]),
        ("NULL", "1", "INTEGER", [None, "1"]),
        ("9007199254740993", "0.5::DOUBLE", "VARCHAR", ["9007199254740993", "0.5"]),
        ("{x: 1}", "{x: 2, y: 3}", "STRUCT(x INTEGER, y INTEGER)", ["{'x': 1, 'y': NULL}", "{'x': 2, 'y': 3}"]),
    ],
)
def test_parquet_files_that_differ_lose_nothing(read, parquet, first, second, type_name, values):
    table = read({"a.parquet": parquet(f"SELECT {first} v"), "b.parquet": parquet(f"SELECT {second} v")}, "*.parquet")
    assert (table.types, table.values) == ([type_name], values)


def test_parquet_is_refused_where_it_would_be_rounded_or_is_damaged(read, parquet):
    files = {f"{scale}.parquet": parquet(f"SELECT [1.125::DECIMAL(38,{scale})] v") for scale in (2, 3)}
    assert "in one file and" in read.refusal(files, "*.parquet")
    assert "'1.7'" in read.refusal(parquet("SELECT 1.7 v"), "t.parquet", columns={"v": "BIGINT"})
    assert "damaged" in read.refusal(parquet("SELECT 1 v")[:-5], "t.parquet")


def test_a_parquet_column_cannot_hide_the_row_number(read, parquet):
    assert read(parquet("SELECT 7 file_row_number"), "t.parquet", origin=True).rows == [["7", "t.parquet", "1"]]


def test_standard_input_is_known_by_its_content(lab):
    lab.save('name = "Top"\nops = [{ op = "limit", rows = 1 }]')
    for content in ("a;b\n1;2\n3;4\n", '{"a": 1, "b": 2}', gzip.compress(b'[{"a": 1, "b": 2}]')):
        assert lab.cli("apply", "top", "-", input=content).stdout == "a,b\n1,2\n"
    assert "input:3: a ragged row" in lab.cli("apply", "top", "-", input="a,b\n1,2\n3\n", status=1).stderr


def test_a_pipe_is_copied_but_is_no_source(lab):
    os.mkfifo(pipe := lab.root / "rows.tsv")
    lab.write("sources/t.toml", 'path = "rows.tsv"')
    assert "only once" in lab.fails("run", "t")
    threading.Thread(target=pipe.write_text, args=["a\n1\n"]).start()
    copy = rereadable(pipe, lab.root)
    assert (copy.suffix, copy.read_text()) == (".tsv", "a\n1\n")


def test_a_binary_file_is_never_read_as_text(read, tmp_path):
    with duckdb.connect(tmp_path / "x.db") as database:
        database.execute("CREATE TABLE t AS SELECT 1")
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.add(__file__, "a.csv")
    contents = [(tmp_path / name).read_bytes() for name in ("x.db", "x.tar")]
    contents += [random.Random(1).randbytes(900), pickle.dumps([{"a": 1.5}] * 9), struct.pack("<99i", *range(99))]
    for content in contents:
        assert re.match("t.csv: the file is (binary data|a DuckDB database)", read.refusal(content, encoding="latin-1"))


def test_names_match_in_either_unicode_form(read, lab):
    typed, decomposed = "Größe", unicodedata.normalize("NFD", "Größe")
    files = {f"{decomposed}1.csv": f"{decomposed},n\n1,1\n", f"{typed}2.csv": f"{typed},n\n2,2\n"}
    table = read(files, f"{typed}*.csv", columns={typed: "VARCHAR"})
    assert (table.names, table.types[0], sorted(table.values)) == ([typed, "n"], "VARCHAR", ["1", "2"])
    for name in (typed, decomposed):
        lab.cli("ingest", "e", "-", input=f'{{"{name}": 1}}')
    for name in (typed, decomposed):
        lab.ops(f'{{ op = "filter", where = \'"{name}" = 1\' }}, {{ op = "select", columns = ["{name}"] }}', reads="e")
        assert lab.rows("run", "p") == [[typed], [1], [1]]
        lab.pipeline("q", f"""steps = [{{ name = "s", sql = 'SELECT sum("{name}") AS n FROM e' }}]""")
        assert lab.rows("run", "q") == [["n"], [2]]


@pytest.mark.parametrize("format", ["csv", "ndjson", "parquet"])
def test_a_file_that_lacks_a_declared_column(read, parquet, format):
    def glob(*names):
        forms = {
            "csv": lambda own: f"{','.join(own)}\n{','.join('1' * len(own))}\n",
            "ndjson": lambda own: json.dumps(dict.fromkeys(own, 1)),
            "parquet": lambda own: parquet(f"SELECT {', '.join(f'1 AS {name}' for name in own)}"),
        }
        return {f"{at}.{format}": forms[format](own.split()) for at, own in enumerate(names)}, f"*.{format}"

    declared = {"amount": "BIGINT"}
    assert f"1.{format}: there is no column 'amount'" in read(*glob("id amount", "id"), columns=declared).notices
    message = read.refusal(*glob("id amount", "id amt"), columns=declared)
    assert message.startswith(f"1.{format}: the file lacks the column 'amount' and has 'amt'")
    assert read(*glob("id amount", "id amt"), columns=declared | {"amt": {}}).names == ["id", "amount", "amt"]
