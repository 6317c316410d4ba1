import gc
import json
import os
from decimal import Decimal

import duckdb
import pytest

from flowlets.build.batches import batches, retract
from flowlets.build.following import stored_stamp
from flowlets.build.ingest import ingest
from flowlets.build.planning import planning
from flowlets.model.errors import FlowletsError


def column(lab, name="events"):
    return [row[0] for row in lab.rows("run", name)[1:]]


def test_a_missing_source_is_created_with_wide_types(lab):
    lab.write("one.csv", "id,price,zip\n1,2.5,007\n")
    lab.write("two.ndjson", '{"PRICE": 123456789.1234, "id": 9000000000}\n')
    assert lab.cli("ingest", "events", "one.csv").stdout == "batch 1 of events: 1 row\n"
    assert lab.read("sources/events.toml") == (
        'decimal = "."\n\n[columns]\nid = "BIGINT"\nprice = "DECIMAL(22,4)"\nzip = "VARCHAR"\n'
    )
    lab.cli("ingest", "EVENTS", "two.ndjson")
    lab.cli("ingest", "events", "-", input="zip\n12\n")
    assert lab.rows("run", "events")[1:] == [
        [1, Decimal("2.5"), "007"],
        [9000000000, Decimal("123456789.1234"), None],
        [None, None, "12"],
    ]
    listed = lab.rows("batches", "events")
    assert [[row[0], row[4]] for row in listed[1:]] == [[1, "one.csv"], [2, "two.ndjson"], [3, "standard input"]]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("v,vv\n1,2\n", ["bad.csv", "no column 'vv'", "did you mean 'v'"]),
        ("v\n1\n1.5\n", ["bad.csv:3", "'1.5'", "BIGINT"]),
        ("v,s\n1,a\n2,b,c\n", ["bad.csv:3"]),
    ],
)
def test_a_bad_batch_adds_nothing(store, lab, text, says):
    store.source("events", v="BIGINT", s="VARCHAR")
    store.ingest("v\n7\n")
    stamp = stored_stamp(store.project, "events")
    message = lab.fails("ingest", "events", lab.write("bad.csv", text).name)
    assert all(words in message for words in says), message
    assert (column(lab), stored_stamp(store.project, "events"), len(store.files())) == ([7], stamp, 1)


def test_rejects_are_stored_with_their_batch_and_leave_with_it(store, lab):
    lab.write("sources/events.toml", 'on_error = "reject"\ncolumns = { v = "BIGINT" }')
    assert lab.rows("run", "events.rejects")[1:] == []
    for number in range(1, 10):
        assert store.ingest(f"v\n{number}\nbad{number}\n", label=f"{number}.csv").batch[2:4] == (1, 1)
    assert "1 row of 9.csv rejected: see events.rejects" in store.job.notices
    store.materialize('SELECT count(*) AS n FROM "events.rejects"')
    gc.collect()  # a finished plan holds its parts until it is collected
    lab.cli("retract", "events", "2")
    assert [row[:3] for row in lab.rows("run", "events.rejects")[1:3]] == [["1.csv", 3, "bad1"], ["3.csv", 3, "bad3"]]
    assert (column(lab), column(lab, "target"), len(store.files())) == ([1, *range(3, 10)], [8], 4)


def test_a_refused_first_batch_creates_no_source(lab):
    lab.write("bad.csv", "day\n05/04/2024\n")
    assert "date_format" in lab.fails("ingest", "events", "bad.csv")
    assert "no file" in lab.fails("ingest", "events", "gone.csv")
    assert "identifier" in lab.fails("ingest", "../up", "bad.csv")
    assert not (lab.root / "sources").exists()


def test_a_file_source_takes_no_ingest(lab):
    lab.table("t", "v\n1\n")
    assert "only a stored source" in lab.fails("ingest", "t", "data/t.csv")
    assert "only a stored source" in lab.fails("batches", "t")


def test_a_key_makes_a_retry_harmless_until_its_batch_is_retracted(store, lab):
    key = 'a "key": "b",\n€'
    assert not store.ingest("v\n1\n", key=key).repeated
    assert not store.ingest("v\n1\n", key="b").repeated
    again = store.ingest("v\n1\n", key=key)
    assert (again.repeated, again.batch.number) == (True, 1)
    with pytest.raises(FlowletsError, match="other content"):
        store.ingest("v\n2\n", key=key)
    retract(store.project, store.job, "events", key)
    assert store.ingest("v\n2\n", key=key).batch.number == 3
    assert column(lab) == [1, 2]


def test_a_number_that_is_also_a_key_must_be_told_apart(store, lab):
    store.ingest("v\n1\n", key="2")
    store.ingest("v\n2\n")
    assert "batch:2" in lab.fails("retract", "events", "2")
    lab.cli("retract", "events", "key:2")
    assert column(lab) == [2]
    assert "no batch" in lab.fails("retract", "events", "1")


def test_compaction_keeps_rows_order_and_retract(store, lab):
    for number in range(1, 21):
        store.ingest(f"v\n{number}\n{-number}\n" if number != 5 else "v\n")
    assert len(store.files()) < 8
    for number in (1, 5, 6, 20):
        retract(store.project, store.job, "events", str(number))
    kept = [number for number in range(2, 20) if number not in (5, 6)]
    assert column(lab) == [value for number in kept for value in (number, -number)]
    assert [batch.number for batch in batches(store.project, "events")] == kept
    assert store.files() == sorted(part.file for part in store.table().manifest().parts)


def test_a_reader_keeps_its_rows_until_it_is_done(store):
    store.ingest("v\n1\n")
    with planning(store.project, store.job) as session:
        rows = session.source("events")
        retract(store.project, store.job, "events", "1")
        store.ingest("v\n2\n")
        assert session.run.peek(rows, 5) == [("1",)]
    del session, rows
    gc.collect()
    store.ingest("v\n3\n")
    assert len(store.files()) == 2


def test_columns_may_change_while_no_stored_value_is_lost(store, lab):
    store.source("events", v="BIGINT", s="VARCHAR", unused="DATE")
    store.ingest("v,s\n300,007\n")
    store.source("events", S="VARCHAR", v="DECIMAL(20,2)", new="DATE")
    store.ingest("v,new\n1.25,2024-01-05\n")
    assert lab.csv("run", "events") == "S,v,new\n007,300.00,\n,1.25,2024-01-05"
    for columns, says in [
        ({"s": "VARCHAR", "v": "BIGINT", "new": "DATE"}, "'1.25'"),
        ({"s": "BIGINT", "v": "DECIMAL(20,2)", "new": "DATE"}, "'007'"),
        ({"s": "VARCHAR", "v": "DECIMAL(20,2)", "new": "BIGINT[]"}, "'2024-01-05'"),
        ({"s": "VARCHAR", "v": "DECIMAL(20,2)"}, "'new' is gone"),
    ]:
        store.source("events", **columns)
        lab.write("one.csv", "v\n1\n")
        for command in (["run", "events"], ["check"], ["ingest", "events", "one.csv"]):
            message = lab.fails(*command)
            assert says in message and "sources/events.toml" in message
    lab.cli("retract", "events", "2")
    assert lab.csv("run", "events") == "s,v\n007,300.00"


def test_a_deleted_definition_comes_back_with_the_stored_columns(store, lab):
    store.ingest("a,b\n1,x\n")
    (lab.root / "sources/events.toml").unlink()
    store.ingest("a\n2\n")
    assert lab.csv("run", "events") == "a,b\n1,x\n2,"


VALUES = [
    "170141183460469231731687303715884105727::HUGEINT",
    "340282366920938463463374607431768211455::UHUGEINT",
    "18446744073709551615::UBIGINT",
    "0.12345678901234567890123456789::DECIMAL(38,29)",
    "'-0.0'::DOUBLE",
    "'nan'::FLOAT",
    "INTERVAL '-1 month 40 days 0.000001 seconds'",
    "TIMESTAMP_NS '2024-01-05 10:00:00.123456789'",
    "TIMESTAMP_S '2024-01-05 10:00:01'",
    "TIMESTAMPTZ '2024-01-05 10:00:00.5+02'",
    "'infinity'::DATE",
    "TIMETZ '10:00:00+02'",
    "TIME '24:00:00'",
    "'\\x00\\xff'::BLOB",
    "'a' || chr(0) || 'b'",
    "'0101'::BIT",
    "'{\"a\": 1.10}'::JSON",
    "'b'::ENUM('b', 'it''s, HUGEINT)')",
    "[1, 2]::INTEGER[2]",
    "(1, 'a')",
    "union_value(n := 2)::UNION(n INTEGER, s VARCHAR)",
    "[{'HUGEINT': 170141183460469231731687303715884105727, 'when': INTERVAL 1 MICROSECOND}, NULL]",
    "MAP {'k': 170141183460469231731687303715884105726}",
    "123456789012345678901234567890123456789012::BIGNUM",
    "NULL",
]


def test_every_type_comes_back_exactly(store, lab):
    store.ingest("v\n1\n")
    store.materialize(f"SELECT {', '.join(f'{value} AS c{at}' for at, value in enumerate(VALUES))} FROM events")
    assert lab.csv("run", "target") == lab.csv("run", "m")
    store.assert_equal_to_recompute()


def test_parts_are_plain_parquet_with_the_columns_own_names(store):
    store.ingest('"a ""b",file_row_number\nx,7\n')
    (file,) = store.files()
    rows = duckdb.read_parquet(str(store.table().folder / file))
    assert (rows.columns, rows.fetchall()) == (['a "b', "file_row_number", "flowlets:row"], [("x", 7, 0)])


def test_a_damaged_or_newer_store_is_refused_and_left_alone(store, lab):
    store.ingest("v\n1\n")
    path, files = store.table().folder / "manifest.json", store.files()
    manifest = json.loads(path.read_text())
    for content, says in [
        (json.dumps({**manifest, "format": 4}), "upgrade flowlets"),
        (json.dumps(manifest)[:40], "damaged"),
        (json.dumps({**manifest, "parts": [{**manifest["parts"][0], "file": "../x.parquet"}]}), "damaged"),
        (None, "missing"),
    ]:
        path.write_text(content) if content else path.unlink()
        assert says in lab.fails("run", "events")
        assert says in lab.fails("ingest", "events", "batch.csv")
        assert store.files() == files


def test_a_pipe_is_read_once(store, lab):
    reading, writing = os.pipe()
    os.write(writing, b"v\n4\n")
    os.close(writing)
    lab.cli("ingest", "events", f"/dev/fd/{reading}", "--key", "k")
    os.close(reading)
    assert ingest(store.project, store.job, "events", lab.write("same.csv", "v\n4\n"), key="k").repeated
