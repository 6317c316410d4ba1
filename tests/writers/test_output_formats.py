import csv
import gzip
import io
import json
import os
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from flowlets.connectors.writers import workbook
from flowlets.connectors.writers.formats import format_of, stream_rows, write_rows
from flowlets.connectors.writers.records import stream_records
from flowlets.engines.duckdb.engine import connect, translating
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_text
from flowlets.model.tables import Column, Query

SEEDS = range(int(os.environ.get("FLOWLETS_EXAMPLES", "40")) // 4)
PIECES = [*",;\t\"'\\#=@<&\n\r\x1b\x01 ", "é", "東", "😀", "NaN", "_x0041_", "_x0042", "\u2028"]
COLUMNS = tuple(
    Column(*column)
    for column in {
        'say "hi", <b>_x0041_': "VARCHAR",
        "id": "HUGEINT",
        "net": "DECIMAL(38,4)",
        "share": "DOUBLE",
        "day": "DATE",
        "=at": "TIMESTAMP",
        "ok": "BOOLEAN",
    }.items()
)


@pytest.fixture(scope="module")
def cursor():
    with connect("UTC") as database:
        yield database


def random_rows(seed):
    dice = random.Random(seed)
    makers = [
        lambda: "".join(dice.choices(PIECES, k=dice.randrange(5))),
        lambda: dice.randrange(-(10 ** dice.randrange(1, 38)), 100),
        lambda: Decimal(f"{dice.randrange(-99, 10 ** dice.randrange(1, 38))}e-4"),
        lambda: dice.random() * 10 ** dice.randrange(-30, 30),
        lambda: date(1800, 1, 1) + timedelta(dice.randrange(10**5)),
        lambda: datetime(2024, 1, 1) + timedelta(seconds=dice.randrange(10**8)),
        lambda: dice.random() < 0.5,
    ]
    return [[None if dice.random() < 0.15 else make() for make in makers] for _ in range(dice.randrange(1, 20))]


def query_of(rows):
    def cell(value, column):
        return f"CAST({'NULL' if value is None else quote_text(str(value))} AS {column.type})"

    return Query("VALUES " + ", ".join(f"({', '.join(map(cell, row, COLUMNS))})" for row in rows), COLUMNS)


def streamed(cursor, query, format):
    return b"".join(stream_rows(cursor, query, format))


def parsed(cells):
    """Whatever a reader gave, as the values that were written."""
    moment = datetime.fromisoformat
    readers = [str, lambda text: int(Decimal(text)), Decimal, float, lambda text: moment(text).date(), moment]
    readers.append(lambda text: text.lower() == "true")
    return [None if cell is None else reader(str(cell)) for reader, cell in zip(readers, cells, strict=True)]


@pytest.mark.parametrize("seed", SEEDS)
def test_csv_round_trip(cursor, tmp_path, seed):
    query = query_of(rows := random_rows(seed))
    content = streamed(cursor, query, "csv")
    header, *lines = csv.reader(io.StringIO(content.decode(), newline=""))
    assert header == [column.name for column in COLUMNS]
    assert [parsed([cell or None for cell in line]) for line in lines] == [[row[0] or None, *row[1:]] for row in rows]
    assert write_rows(cursor, query, "csv.gz", tmp_path / "f") == len(rows)
    assert gzip.decompress((tmp_path / "f").read_bytes()) == content


@pytest.mark.parametrize("seed", SEEDS)
def test_json_round_trip(cursor, seed):
    query = query_of(rows := random_rows(seed))
    document = json.loads(streamed(cursor, query, "json"), parse_float=Decimal)
    assert document["meta"] == [column._asdict() for column in COLUMNS]
    assert (document["rows"], [parsed(row.values()) for row in document["data"]]) == (len(rows), rows)
    lines = streamed(cursor, query, "ndjson").split(b"\n")[:-1]
    assert [json.loads(line, parse_float=Decimal) for line in lines] == document["data"]


@pytest.mark.parametrize("seed", SEEDS)
def test_parquet_round_trip(cursor, tmp_path, seed):
    query = query_of(rows := random_rows(seed))
    (tmp_path / "f").write_bytes(streamed(cursor, query, "parquet"))
    assert list(map(list, cursor.execute(f"FROM read_parquet('{tmp_path}/f')").fetchall())) == rows


@pytest.mark.parametrize("seed", SEEDS)
def test_xlsx_round_trip_has_no_formula(cursor, seed):
    query = query_of(rows := random_rows(seed))
    header, *lines = openpyxl.load_workbook(io.BytesIO(streamed(cursor, query, "xlsx"))).active.iter_rows()
    assert [unescape(cell.value) for cell in header] == [column.name for column in COLUMNS]
    assert not any(cell.data_type == "f" for line in (header, *lines) for cell in line)
    values = [[unescape(cell.value or "") if cell.data_type == "s" else cell.value for cell in line] for line in lines]
    assert list(map(parsed, values)) == rows


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "json", "jsonl.gz", "parquet", "xlsx"])
def test_what_is_written_can_be_read_as_a_source(lab, ending):
    text = 'id,zip,net,day,at,ok,note\n89440000000000000011,007,1.25,2024-01-05,2024-01-05 10:00:00,true,"=1,""x""\ny"'
    lab.table("t", text + "\n2,,,,,,")
    lab.cli("run", "t", "--out", f"out.{ending}")
    lab.write("sources/back.toml", f'path = "out.{ending}"')
    assert lab.csv("run", "back") == text + "\n2,,,,,,"


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("'nan'::DOUBLE", "null"),
        ("['1.5', 'inf']::DOUBLE[]", "[1.5,null]"),
        ("{a: 'NaN', b: 'nan'::DOUBLE}", '{"a":"NaN","b":null}'),
        ("0.5::DECIMAL(2,2)", "0.50"),
        ("TIMESTAMPTZ '2024-07-01 12:00:00.25Z'", '"2024-07-01T12:00:00.25+00:00"'),
        ("{a: [TIMESTAMPTZ '2024-07-01 12:00:00Z', NULL]}", '{"a":["2024-07-01T12:00:00+00:00",null]}'),
        ("MAP {'a\"': TIMESTAMPTZ '2024-07-01 12:00:00Z'}", r'{"a\"":"2024-07-01T12:00:00+00:00"}'),
        ("'2024-07-01 12:00:00.123456789Z'::TIMESTAMPTZ_NS", '"2024-07-01T12:00:00.123456789+00:00"'),
        ("'infinity'::TIMESTAMPTZ", '"infinity"'),
        ("""'{"a": [1, ",]", NaN, ], }'::JSON""", '{"a": [1, ",]", null]}'),
        ("MAP {1: '[0.1234567890123456789,]'::JSON}", '{"1":[0.1234567890123456789]}'),
        ("TIMESTAMP '2024-01-05 10:00'", '"2024-01-05 10:00:00"'),
        ("{a: ['0.1234567890123456789'::JSON, NULL]}", '{"a":[0.1234567890123456789,null]}'),
    ],
)
def test_json_values(cursor, sql, text):
    column = Column("v", str(cursor.execute(f"SELECT {sql}").description[0][1]))
    assert streamed(cursor, Query(f"SELECT {sql}", (column,)), "ndjson").decode() == f'{{"v":{text}}}\n'


def test_csv_keeps_empty_text_apart_from_null(cursor):
    query = Query("SELECT '', NULL::VARCHAR", (Column("a", "VARCHAR"), Column("b", "VARCHAR")))
    assert streamed(cursor, query, "csv") == b'a,b\n"",\n'


@pytest.mark.parametrize("count", [0, 5_000])
def test_no_rows_and_many_batches(cursor, count):
    query = Query(f"FROM range({count})", (Column("n", "BIGINT"),))
    assert [row["n"] for row in json.loads(streamed(cursor, query, "json"))["data"]] == list(range(count))
    assert streamed(cursor, query, "csv").split() == [b"n", *(b"%d" % n for n in range(count))]


def test_xlsx_refuses_what_it_cannot_hold(cursor, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 3)
    for sql, limit in (
        ("SELECT repeat('x', 32768)", "32,767"),
        ("SELECT repeat('😀', 16384)", "32,767"),
        ("SELECT 'x' FROM range(4)", "3 rows"),
    ):
        with pytest.raises(FlowletsError, match=limit), translating():
            streamed(cursor, Query(sql, (Column("v", "VARCHAR"),)), "xlsx")


def test_a_failed_write_keeps_the_old_file(lab):
    lab.table("t", "v\n" + "x" * 40_000)
    lab.write("out/t.xlsx", "old")
    lab.fails("run", "t", "--out", "out/t.xlsx")
    assert (lab.read("out/t.xlsx"), os.listdir(lab.root / "out")) == ("old", ["t.xlsx"])


def test_the_name_tells_the_format():
    assert [format_of(name) for name in ("a.CSV", "a.b.jsonl.gz")] == ["csv", "ndjson.gz"]
    for name in ("a.txt", "a.parquet.gz"):
        with pytest.raises(FlowletsError, match="not a known format"):
            format_of(name)


@pytest.mark.parametrize("format", ["csv", "json", "ndjson", "table"])
def test_python_records_come_out_as_the_engine_writes_them(cursor, format):
    rows = [['a,"b"', 2, Decimal("1.5000"), 0.25, date(2024, 1, 5), datetime(2024, 1, 5, 10), True], [None] * 7]
    assert b"".join(stream_records(COLUMNS, rows, format)) == streamed(cursor, query_of(rows), format)


def test_json_spells_an_instant_with_its_offset(lab):
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Europe/Berlin"\n')
    lab.table("t", "at\n2024-01-05T10:00:00Z\n2024-10-27T00:30:00Z\n2024-10-27T01:30:00Z\n")
    assert lab.rows("run", "t")[1:] == [
        ["2024-01-05T11:00:00+01:00"],
        ["2024-10-27T02:30:00+02:00"],
        ["2024-10-27T02:30:00+01:00"],
    ]
    assert "2024-01-05 11:00:00+01" in lab.csv("run", "t")


@pytest.mark.parametrize(
    "value", ["INTERVAL '-1 month 3 microseconds'", "[INTERVAL 1 microsecond]", "TIMETZ '01:02:03+05:30'"]
)
def test_parquet_keeps_what_its_own_types_would_lose(lab, value):
    lab.pipeline("p", f'[[steps]]\nname = "s"\nsql = "SELECT {value} AS v"')
    lab.cli("run", "p", "--out", "rows.parquet")
    lab.write("sources/back.toml", 'path = "rows.parquet"')
    assert lab.rows("run", "back") == lab.rows("run", "p")


@pytest.mark.parametrize(
    ("zone", "instant", "text"),
    [
        ("Asia/Kolkata", "2024-07-01 12:00:00Z", "2024-07-01T17:30:00+05:30"),
        ("America/New_York", "2024-07-01 12:00:00Z", "2024-07-01T08:00:00-04:00"),
        ("Europe/Berlin", "1850-01-01 00:00:00Z", "1850-01-01T00:00:00+00:00"),
    ],
)
def test_an_instant_is_rfc_3339_in_any_zone(zone, instant, text):
    query = Query(f"SELECT TIMESTAMPTZ '{instant}'", (Column("at", "TIMESTAMP WITH TIME ZONE"),))
    with connect(zone) as database:
        assert json.loads(streamed(database, query, "ndjson")) == {"at": text}
