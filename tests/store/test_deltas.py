"""A table takes removed and added rows as small deltas, and tells a reader what changed since its watermark."""

import json
import random
from collections import Counter

import duckdb
import pytest

from flowlets.build.batches import batches, retract
from flowlets.connectors.store import changes, parts
from flowlets.connectors.store.history import changes_since, equal_pairs, watermark
from flowlets.engines.instances import engine_of
from flowlets.model.tables import Column, Query

COLUMNS = (Column("id", "BIGINT"), Column("v", "BIGINT"))


@pytest.fixture
def cursor(store, monkeypatch):
    monkeypatch.setattr(changes, "_SMALL_TABLE", 0)
    with engine_of(store.project).cursor(store.job) as cursor:
        yield cursor


def commit(store, cursor, removed, added, **settings):
    rows = Query(
        f"SELECT unnest({list(added)}::BIGINT[]) AS id, unnest({list(added.values())}::BIGINT[]) AS v", COLUMNS
    )
    with store.table().writing(store.job) as writer:
        gone = changes.rows_with_keys(writer, COLUMNS, ["id"], f"SELECT unnest({[*removed, *added]}::BIGINT[])")
        manifest = changes.with_changes(writer, cursor, writer.manifest, COLUMNS, added=rows, removed=gone)
        writer.commit(manifest._replace(**settings))


def fetch(sql):
    return [row[:2] for row in duckdb.sql(sql).fetchall()] if sql else []


def test_random_deltas_keep_rows_order_history_and_size(store, cursor):
    chance, model, seen, served = random.Random(1), dict.fromkeys(range(300), 0), [], 0
    commit(store, cursor, [], model)
    for step in range(1, 40):
        removed, added = chance.sample(range(320), 2), dict.fromkeys(chance.sample(range(320), 5), step)
        model = {key: value for key, value in model.items() if key not in (*removed, *added)} | added
        commit(store, cursor, removed, added)
        snapshot = store.table().snapshot()
        manifest = snapshot.manifest
        assert fetch(parts.scan(snapshot, COLUMNS).sql) == list(model.items())
        assert manifest.rows == len(model) and len(manifest.all_parts) < 24
        assert sum(part.rows for part in manifest.parts + manifest.history) < 1.7 * len(model)
        seen.append((watermark(manifest), Counter(model.items())))
        mark, then = chance.choice(seen[-3:])
        if found := changes_since(snapshot, COLUMNS, mark):
            served += 1
            now = Counter(model.items())
            assert (Counter(fetch(found.added)), Counter(fetch(found.removed))) == (now - then, then - now)
    assert served > 15 and changes_since(snapshot, COLUMNS, seen[0][0]) is None


def test_scattered_keys_leave_the_large_part_alone(store, cursor, lab):
    store.source("events", id="BIGINT", v="BIGINT")
    commit(store, cursor, [], dict.fromkeys(range(100), 0))
    file = store.table().folder / "manifest.json"
    (large,), old_format = store.files(), json.loads(file.read_text())["format"]
    commit(store, cursor, [0, 99], {1: 7}, order_by=COLUMNS[:1], is_sorted=False)
    assert large in store.files() and (old_format, json.loads(file.read_text())["format"]) == (1, 3)
    assert store.query("SELECT * FROM events LIMIT 2") == [[1, 7], [2, 0]]


def test_a_retracted_batch_leaves_no_bytes_behind(store):
    store.ingest("v\n1\n")
    store.ingest("v\n2\n")
    retract(store.project, store.job, "events", "2")
    assert fetch(f"SELECT v FROM '{store.table().folder}/*.parquet'") == [(1,)]


def test_batch_columns_hold_for_earlier_rows_and_through_compaction(store, lab):
    for value in range(1, 10):
        store.ingest(f"v\n{value}\n{value}\n")
    plain = lab.read("sources/events.toml")
    lab.write("sources/events.toml", "batch_columns = true\n" + plain)
    store.materialize("SELECT _batch AS batch, sum(v) AS v FROM events GROUP BY ALL")
    for value in range(10, 19):
        store.ingest(f"v\n{value}\n{value}\n")
    retract(store.project, store.job, "events", "3")
    standing = batches(store.project, "events")
    assert lab.rows("run", "target")[1:] == [[batch.number, 2 * batch.number] for batch in standing]
    assert store.query("SELECT DISTINCT _batch, _ingested_at FROM events") == [
        [each.number, each.at] for each in standing
    ]
    lab.cli("check")
    lab.write("sources/events.toml", plain + "_batch = 'VARCHAR'\n")
    assert store.query("SELECT DISTINCT _batch FROM events") == [[None]]
    lab.write("sources/events.toml", "batch_columns = true\n" + lab.read("sources/events.toml"))
    assert "has one of its own" in lab.fails("run", "events")


def test_only_ingested_rows_have_batch_columns(store, lab):
    lab.write("a.csv", "v\n1\n")
    lab.write("sources/events.toml", "path = 'a.csv'\nbatch_columns = true\n")
    assert "only a stored source has batches" in lab.fails("run", "events")


def test_wide_decimals_are_stored_narrow_until_one_needs_more(store, lab):
    store.source("events", v="DECIMAL(30,2)")
    values = ["1.25", "-9999999999999999.99", "10000000000000000.01", *(f"{at}.50" for at in range(7))]
    for count, value in enumerate(values, 1):
        store.ingest(f"v\n{value}\n")
        assert lab.csv("run", "events").split()[1:] == values[:count]
        if count == 4:
            assert [part.is_narrow for part in store.table().manifest().parts] == [True, True, False, False]
    assert len(store.table().manifest().parts) < 8


@pytest.mark.parametrize(("name", "pairs"), [("flowlets:state:values", 1), ("flowlets:key:0", 0), ("items", 0)])
def test_only_the_list_of_a_state_is_equal_in_any_order(name, pairs):
    sides = (f'SELECT {items} AS "{name}", 0 AS {parts.ROW}' for items in ([1, 5], [5, 1]))
    assert len(duckdb.sql(equal_pairs(*sides, [Column(name, "INTEGER[]")])).fetchall()) == pairs
