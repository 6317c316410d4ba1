"""A target stays equal to its pipeline through every kind of change, or says why it cannot."""

import os
import shutil

import duckdb
import pytest

from flowlets.build.batches import retract
from flowlets.build.following import stored_stamp
from flowlets.build.materialize import statuses
from flowlets.build.planning import planning
from flowlets.connectors.store import changes

TOTALS = "SELECT g, sum(v) AS v FROM events GROUP BY g"


@pytest.fixture
def totals(store):
    store.ingest("g,v\na,1\nb,2\n")
    store.materialize(TOTALS)
    return store


@pytest.fixture
def logs(store, lab):
    lab.write("logs/2.csv", "g,v\na,1\n")
    lab.write("sources/events.toml", 'path = "logs/*.csv"')
    return store


def test_ingest_and_retract_update_the_targets_downstream(totals, lab):
    totals.materialize("SELECT sum(v) AS v FROM target", "grand", "m2")
    totals.ingest("g,v\na,10\n", update=True)
    assert [each.state for each in statuses(totals.project, totals.job, update=False)] == ["current", "current"]
    assert lab.csv("run", "grand") == "v\n13"
    assert totals.status("m2").strategy == "merge"
    retract(totals.project, totals.job, "events", "1")
    assert (totals.refresh(), lab.csv("run", "target"), lab.csv("run", "grand")) == ("none", "g,v\na,10", "v\n10")


def test_reading_brings_a_chain_up_to_date_batch_by_batch(store, lab):
    store.ingest("g,v\na,1\n")
    store.materialize("SELECT g, v * 2 AS v FROM events", "doubled")
    store.materialize("SELECT g, sum(v) AS v FROM doubled GROUP BY g", "target", "m2")
    for _ in range(9):  # enough for a compaction upstream
        stamp = stored_stamp(store.project, "target")
        store.ingest("g,v\na,1\n")
        assert stored_stamp(store.project, "target") != stamp
        assert store.refresh("m2") == "merge"
    assert lab.csv("run", "target") == "g,v\na,20"


def test_a_large_rollup_takes_its_touched_groups_as_a_delta(store, monkeypatch):
    monkeypatch.setattr(changes, "_SMALL_TABLE", 10)
    store.ingest("g,v\n" + "".join(f"{g},1\n" for g in range(45)))
    store.materialize(TOTALS)
    before = set(store.files("target"))
    store.ingest("g,v\n12,5\n99,1\n,3\n")
    assert store.refresh() == "merge"
    assert before < set(store.files("target")) and [part.rows for part in store.table("target").manifest().parts] == [
        45,
        3,
    ]
    store.ingest("g,v\n,3\n0,1\n")
    store.assert_equal_to_recompute()


@pytest.mark.parametrize(
    "steps",
    [
        "SELECT g AS name, v FROM events QUALIFY row_number() OVER (PARTITION BY g ORDER BY v DESC) = 1 ORDER BY 2 DESC",
        "SELECT g AS name, max(v) AS top FROM events GROUP BY g HAVING top > 0 ORDER BY top DESC",
        [
            [
                '{ op = "dedupe", columns = ["g"], ties = "last" }',
                '{ op = "sort", order_by = [{ column = "v", direction = "desc" }] }',
                '{ op = "rename", columns = { v = "top" } }',
            ]
        ],
    ],
)
def test_a_small_keyed_target_keeps_its_pipelines_sort(store, lab, steps):
    store.ingest("g,v\na,1\nb,2\nc,5\n")
    store.materialize(steps)
    store.ingest("g,v\na,3\n")
    assert (store.refresh(), lab.rows("run", "target")[1:]) == ("keyed", [["c", 5], ["a", 3], ["b", 2]])


def test_it_follows_an_edit_a_lookup_and_a_timezone(store, lab):
    lab.table("names", "g,name\na,Anna\n")
    store.ingest("g,t\na,2024-01-01T23:30:00Z\nb,2024-01-01T10:00:00Z\n")
    store.materialize("SELECT name, CAST(t AS DATE) AS day FROM events JOIN names USING (g) WHERE true")
    lab.write("data/names.csv", "g,name\na,Ada\nb,Bo\n")
    assert lab.csv("run", "target") == "name,day\nAda,2024-01-01\nBo,2024-01-01"
    lab.edit("pipelines/m.toml", "true", "g = 'a'")
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Europe/Berlin"\n')
    assert lab.csv("run", "target") == "name,day\nAda,2024-01-02"
    lab.write("pipelines/m.toml", "# a comment changes nothing\n" + lab.read("pipelines/m.toml"))
    assert lab.cli("refresh").stdout == "target: up to date, 1 row\n"


def test_a_new_file_and_a_changed_one_are_merged(logs, lab):
    logs.materialize(TOTALS)
    lab.write("logs/1.csv", "g,v\na,2\n")
    assert (logs.refresh(), logs.refresh()) == ("merge", "none")
    lab.write("logs/2.csv", "g,v\na,5\n")
    assert logs.refresh() == "merge"
    lab.write("logs/3.csv", "v\n7\n")  # alone, it has other columns
    assert logs.refresh() == "merge"
    assert lab.csv("run", "target") == "g,v\na,7\n,7"


def test_a_file_that_sorts_first_wins_ties(logs, lab):
    logs.materialize("SELECT arg_max(g, v) AS g FROM events")
    lab.write("logs/3.csv", "g,v\nlater,1\n")
    assert (logs.refresh(), lab.csv("run", "target")) == ("merge", "g\na")
    lab.write("logs/1.csv", "g,v\nearlier,1\n")
    assert (logs.refresh(), lab.csv("run", "target")) == ("merge", "g\nearlier")


def test_a_new_file_is_read_as_it_would_be_among_the_others(store, lab):
    lab.write("logs/1.csv", "day\n13/01/2024\n")
    lab.write("sources/events.toml", 'path = "logs/*.csv"')
    store.materialize("SELECT day FROM events")
    lab.write("logs/2.csv", "day\n05/04/2024\n")
    assert lab.csv("run", "target") == "day\n2024-01-13\n2024-04-05"


def test_a_removed_file_is_an_error_until_a_full_refresh(logs, lab):
    lab.write("logs/1.csv", "g,v\na,2\n")
    logs.materialize(TOTALS)
    (lab.root / "logs/1.csv").unlink()
    for command in (["run", "target"], ["refresh"], ["verify"]):
        message = lab.fails(*command)
        assert "logs/1.csv" in message and "refresh --full" in message
    lab.cli("refresh", "--full")
    assert lab.csv("run", "target") == "g,v\na,1"


def test_a_batch_stands_when_its_target_fails(store, lab):
    store.ingest("g,v\na,1\n")
    store.materialize([['{ op = "assert", that = "v > 0" }']])
    done = lab.cli("ingest", "events", lab.write("bad.csv", "g,v\na,-4\n"))
    assert "the target 'target' failed" in done.stderr
    _, _, strategy, reason, rows, *_ = store.status()
    assert (strategy, rows) == ("append", None) and "v = '-4'" in reason
    assert "the target 'target' cannot be brought up to date" in lab.fails("run", "target")
    lab.cli("retract", "events", "2")
    assert lab.csv("run", "target") == "g,v\na,1"


def test_a_check_after_the_aggregate_sees_whole_groups(store, lab):
    store.ingest("g,v\na,5\n")
    total = '{ op = "aggregate", group_by = ["g"], measures = { v = "sum(v)" } }'
    store.materialize([[total, '{ op = "assert", that = "v BETWEEN 5 AND 9" }']])
    store.ingest("g,v\na,3\n")
    assert store.refresh() == "merge"
    store.ingest("g,v\na,5\n")
    assert "v = '13'" in lab.fails("run", "target")


def test_a_pivot_that_gains_a_column_no_longer_matches(store, lab):
    store.ingest("g,k,v\na,x,1\n")
    store.materialize([['{ op = "pivot", column = "k", value = "sum(v)", group_by = ["g"] }']])
    lab.edit("sources/target.toml", "generated = true", "")
    store.ingest("g,k,v\na,y,1\n")
    assert "'y' (HUGEINT) is not in the target" in lab.fails("run", "target")
    lab.cli("materialize", "m", "--to", "target", "--replace")
    assert lab.csv("run", "target") == "g,x,y\na,1,1"


def test_columns_match_by_name_and_lose_nothing(totals, lab):
    totals.source("target", V="TINYINT", g="VARCHAR")
    assert lab.csv("run", "target") == "V,g\n1,a\n2,b"
    totals.ingest("g,v\na,200\n")
    assert "201" in lab.fails("run", "target")
    totals.source("target", v="DATE", shop="VARCHAR")
    message = lab.fails("check")
    for difference in ("'g' (VARCHAR) is not in the target", "'shop' (VARCHAR) is not in the result", "DATE in the"):
        assert difference in message


@pytest.mark.parametrize(("type_name", "misfit"), [("DECIMAL(18,2)", "0.001"), ("DOUBLE", "9007199254740993.01")])
def test_a_narrower_number_type_takes_the_values_that_it_keeps(store, lab, type_name, misfit):
    store.ingest("v\n1.25\n")
    store.source("target", total=type_name)
    lab.pipeline("m", "to = 'target'\nsteps = [{ name = 's', sql = 'SELECT sum(v) AS total FROM events' }]")
    store.ingest("v\n0.10\n")
    assert lab.csv("run", "target") == "total\n1.35"
    lab.cli("verify")
    store.ingest(f"v\n{misfit}\n")
    assert "would lose digits" in lab.fails("run", "target")


def test_a_target_has_one_writer_and_takes_no_ingest(totals, lab):
    assert "cannot be ingested" in lab.fails("ingest", "target", "batch.csv")
    totals.pipeline(TOTALS, "other")
    assert "one writer" in lab.fails("materialize", "other", "--to", "target")
    assert "ingested rows" in lab.fails("materialize", "other", "--to", "events")
    lab.write("pipelines/other.toml", 'to = "TARGET"\n' + lab.read("pipelines/other.toml"))
    assert "one writer" in lab.fails("run", "target") and "one writer" in lab.fails("check")


def test_ingested_rows_survive_a_pipeline_that_claims_their_source(totals, lab):
    lab.edit("pipelines/m.toml", '"target"', '"events"')
    assert "ingested rows" in lab.fails("refresh", "--full") and "ingested rows" in lab.fails("check")
    assert lab.csv("run", "events") == "g,v\na,1\nb,2"


def test_a_cycle_is_named(totals, lab):
    totals.materialize("SELECT * FROM target", "copy", "m2")
    lab.edit("pipelines/m.toml", "FROM events", "FROM copy")
    assert "target → copy → target" in lab.fails("run", "target")
    assert "cycle" in lab.fails("check")


def test_a_target_without_a_working_pipeline_is_never_silently_stale(totals, lab):
    text = lab.read("pipelines/m.toml")
    for broken in (text + "[[", "[["):
        lab.write("pipelines/m.toml", broken)
        assert "pipelines/m.toml" in lab.fails("run", "target")
    (lab.root / "pipelines/m.toml").unlink()
    assert "no pipeline writes 'target'" in lab.cli("run", "target").stderr
    assert "delete" in lab.fails("ingest", "target", "batch.csv")


def test_params_take_their_defaults(totals, lab):
    lab.edit("pipelines/m.toml", "GROUP", "WHERE v > {{ least }} GROUP")
    text = lab.read("pipelines/m.toml")
    lab.write("pipelines/m.toml", 'params = [{ name = "least", type = "number" }]\n' + text)
    assert "least" in lab.fails("check")
    lab.edit("pipelines/m.toml", '"number"', '"number", default = 1')
    assert lab.csv("run", "target") == "g,v\nb,2"


def test_routes_published_pipelines_and_params_are_seen_through(totals, lab):
    lab.pipeline("kept", "publish = 'kept'\nsteps = [{ name = 's', sql = 'SELECT * FROM events WHERE v > 0' }]")
    lab.pipeline(
        "m",
        """to = "target"
        params = [{ name = "level", type = "number", default = 1 }]
        steps = [
          { name = "size", from = "kept", route = { branches = { big = "v > 1" } }, events = true },
          { name = "s", sql = 'SELECT g, quantile_disc(v, {{ level }}) AS v FROM "size.big" GROUP BY g' },
        ]""",
    )
    assert totals.refresh() == "rebuild"
    totals.ingest("g,v\nb,7\na,1\n")
    assert (totals.refresh(), lab.csv("run", "target")) == ("merge", "g,v\nb,7")
    assert totals.query("SELECT merge(v) FROM target") == [[7]]


def test_an_unsaved_edit_never_reaches_the_store(totals, lab):
    commit = totals.table("target").manifest().commit
    overlaid = totals.project.with_files(
        {"pipelines/m.toml": lab.read("pipelines/m.toml").replace("sum(v)", "-sum(v)")}
    )
    with planning(overlaid, totals.job) as session:
        assert session.run.peek(session.source("target"), 5) == [("a", "-1"), ("b", "-2")]
    assert totals.table("target").manifest().commit == commit


def test_a_read_only_store_is_read_through_the_cache(totals, lab, monkeypatch):
    totals.ingest("g,v\na,10\n")
    commit, access = totals.table("target").manifest().commit, os.access
    # Permissions do not bind root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).startswith(str(lab.root)) and access(path, mode))
    assert lab.csv("run", "target") == "g,v\na,11\nb,2"
    assert "cannot write" in lab.fails("refresh")
    assert totals.table("target").manifest().commit == commit


def test_a_copied_project_goes_on_merging(totals, lab, tmp_path):
    lab.root = shutil.move(lab.root, tmp_path / "moved")
    totals.project = lab.project
    totals.ingest("g,v\na,10\n")
    assert totals.refresh() == "merge"


def test_verify_finds_a_changed_row(totals, lab):
    path = totals.table("target").folder / totals.files("target")[0]
    duckdb.sql(f"COPY (SELECT * REPLACE (upper(g) AS g) FROM '{path}') TO '{path}'")
    message = lab.fails("verify")
    assert "2 rows missing" in message and "'A'" in message and "refresh --full target" in message
    lab.cli("refresh", "--full", "target")
    assert lab.csv("verify") == "pipeline,target,rows,missing,extra\nm,target,2,0,0"


def test_missing_targets_are_found_in_any_order(store, lab):
    store.source("events", v="BIGINT")
    lab.pipeline("a", "to = 'second'\nsteps = [{ name = 's', sql = 'SELECT v > 0 AS up FROM first' }]")
    lab.pipeline("b", "to = 'first'\nsteps = [{ name = 's', sql = 'SELECT v FROM events' }]")
    lab.cli("check")
    lab.cli("build")
    assert lab.read("sources/second.toml").endswith('[columns]\nup = "BOOLEAN"\n')
