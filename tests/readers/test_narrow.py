"""`run` keeps no text that it does not read. Nothing that it prints may show that."""

import shutil

import duckdb
import pytest

from flowlets.connectors.readers import convert, csv_reader, scan

ROWS = "id,city,note,tag,price\n" + "".join(
    f"{at % 40},{['Oslo', 'Rome', 'Bern'][at % 3]},note {at * 7 % 50},t{at % 4},{at % 90}.50\n" for at in range(400)
)
TOTAL = "SELECT city, sum(price) AS total FROM t GROUP BY city"


@pytest.fixture
def parses(monkeypatch):
    """Every file counts as large. Gives the columns that each parse of a whole file left out."""
    monkeypatch.setattr(scan, "_QUICK_BYTES", 0)
    real, omitted = convert.convert, []

    def noting(*args):
        parsed = real(*args)
        omitted.extend([list(parsed.omitted)] if "all" in args else [])
        return parsed

    monkeypatch.setattr(convert, "convert", noting)
    return omitted


def sql(lab, text, name="p"):
    lab.pipeline(name, f"steps = [{{ name = 's', sql = '''{text} ''' }}]")


def both_ways(lab, monkeypatch):
    """Run p with a narrow read, and again with a whole one. Returns what both printed."""
    narrow = lab.cli("run", "p", status=None)
    shutil.rmtree(lab.root / ".flowlets/sources")
    monkeypatch.setattr(scan, "_QUICK_BYTES", 1 << 40)
    whole = lab.cli("run", "p", status=None)
    assert (narrow.exit_code, narrow.stdout, narrow.stderr) == (whole.exit_code, whole.stdout, whole.stderr)
    return whole


def test_unread_text_is_left_out_until_something_needs_it(lab, parses):
    lab.table("t", ROWS)
    sql(lab, TOTAL)
    assert lab.csv("run", "p") == lab.csv("run", "p")
    assert parses == [["note", "tag"]]
    (kept,) = (file for file in lab.root.glob(".flowlets/sources/*narrow/rows.parquet"))
    assert duckdb.sql(f"FROM '{kept}'").types.count("VARCHAR") == 1
    sql(lab, "SELECT max(tag) AS tag FROM t")
    assert lab.csv("run", "p") == "tag\nt3"
    assert lab.csv("run", "t") == ROWS.strip()
    assert parses == [["note", "tag"], []]


def test_a_source_that_two_pipelines_read_is_kept_whole(lab, parses):
    lab.table("t", ROWS)
    sql(lab, TOTAL)
    sql(lab, "SELECT max(tag) AS tag FROM t", "other")
    lab.cli("run", "p")
    lab.cli("run", "other")
    assert parses == [[]]


@pytest.mark.parametrize("last", ["", "9,Oslo,a,t,1.5\n", "9,Oslo,a,t,007\n"])
def test_numbers_that_a_pattern_checks_are_left_out_too(lab, parses, monkeypatch, last):
    monkeypatch.setattr(csv_reader, "_MATCHED_BYTES", 0)
    lab.table("t", ROWS + ROWS.partition("\n")[2] * 9 + last, "origin = true")
    sql(lab, "SELECT city, sum(id + _row) AS total FROM t GROUP BY city")
    both_ways(lab, monkeypatch)
    assert ("price" in parses[0]) == ("1.5" not in last)  # with 007 it is text


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) AS n FROM (SELECT DISTINCT * FROM t)",
        "SELECT count(DISTINCT t) AS n FROM t",
        "SELECT max(COLUMNS('^n')) FROM t",
        "SELECT max(#4) AS m FROM t",
        "SELECT count(*) AS n FROM t NATURAL JOIN t AS u",
        "SELECT count(*) AS n FROM t JOIN t AS u USING (tag)",
        "SELECT count(*) AS n FROM (PIVOT t ON city IN ('Oslo') USING sum(price))",
        "SELECT count(*) AS n FROM (UNPIVOT t ON note, tag)",
        "SELECT count(*) AS n FROM (SELECT unnest(string_split(note, ' ')) FROM t)",
        "SELECT count(*) AS n FROM (FROM t EXCEPT SELECT * REPLACE ('t0' AS tag) FROM t)",
        "SELECT max(d) AS m FROM t AS u(a, b, c, d)",
        "SELECT id FROM (FROM t JOIN range(2) ON true LIMIT 9)",
        "SELECT id FROM t ORDER BY note.lower() LIMIT 9",
        "SELECT sum(len(to_json(t))) AS n FROM t",
        "SELECT id FROM t WHERE EXISTS (FROM range(2) WHERE tag = 't' || range)",
        "SELECT nothing FROM t",
    ],
)
def test_sql_finds_the_text_that_it_reads(lab, parses, monkeypatch, query):
    lab.table("t", ROWS)
    sql(lab, query)
    assert both_ways(lab, monkeypatch).exit_code == ("nothing" in query)


@pytest.mark.parametrize(
    "ops",
    [
        '{ op = "dedupe" }',
        '{ op = "assert", that = "price < 80" }',
        '{ op = "assert", that = "tag <> \'t1\'", on_error = "reject" }',
        '{ op = "assert", that = "tag <> \'t1\'", on_error = "warn" }',
        '{ op = "cast", column = "note", to = "BIGINT" }',
        '{ op = "pivot", column = "tag", group_by = ["id"], value = "sum(price)" }',
    ],
)
def test_ops_and_checks_find_the_text_that_they_read(lab, parses, monkeypatch, ops):
    lab.table("t", ROWS)
    count = '{ op = "aggregate", measures = { n = "count(*)" } }'
    lab.pipeline("p", f"[[steps]]\nname = 's'\nfrom = 't'\nops = [{ops}, {count}]")
    assert both_ways(lab, monkeypatch).exit_code == ("price < 80" in ops or "BIGINT" in ops)


@pytest.mark.parametrize(
    ("last", "keys", "told"),
    [
        (b",,only a note,,\n", "", ""),
        (b",,,,\n", "", "1 blank row"),
        (b"1,Oslo,caf\xe9,t,1.00\n", "", "Windows-1252"),
        (b"1,Oslo,caf\xe9,t,1.00\n", 'encoding = "utf-8"', "not in the encoding"),
        (b'1,Oslo,"open,t,1.00\n', "", "quote"),
        (b"1,Oslo,a,b,c,1.00\n", "", "ragged"),
        (b"x,Oslo,a,t,1.00\n", "", "'id' stays text"),
        (b"x,Oslo,a,t,1.00\n", 'columns = { id = "BIGINT" }', "does not fit"),
        (b"x,Oslo,a,t,1.00\n", 'columns = { id = "BIGINT" }\non_error = "reject"', "1 row"),
        (b"1,Oslo,a,t,1.5\n", "", "are one number"),
        (b"1,Oslo,a,t,1.00\n", 'latest = { key = ["tag"] }', ""),
    ],
)
def test_unread_columns_are_checked_all_the_same(lab, parses, monkeypatch, last, keys, told):
    lab.table("t", "", keys)
    (lab.root / "data/t.csv").write_bytes(ROWS.encode() + ROWS.partition("\n")[2].encode() * 9 + last)
    sql(lab, "SELECT city, count(*) AS n, sum(price) AS total FROM t GROUP BY city")
    assert told in both_ways(lab, monkeypatch).stderr
