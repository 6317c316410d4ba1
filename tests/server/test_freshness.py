"""Whatever is remembered, the next request sees the change."""

import os
import shutil
import time

import pytest

from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.server.endpoints.answers import Answer, AnswerCache
from flowlets.server.endpoints.calls import EndpointCall
from flowlets.server.endpoints.service import Endpoints

NUMBER, TEXT = "{ name = 'n', type = 'number' }", "{ name = 'n', type = 'string' }"


def test_an_edited_pipeline_source_or_file(api, lab):
    assert api.settled("by_shop", "least=10") == [["a", 40]]
    lab.edit("data/t.csv", "a,10", "a,11")  # the same size, within the same second
    assert api.settled("by_shop", "least=10") == [["a", 41]]
    lab.edit("pipelines/sales.toml", "sum(", "min(")
    assert api.settled("by_shop", "least=10") == [["a", 11]]
    lab.write("sources/t.toml", 'path = "data/t.csv"\nnulls = ["a"]')
    assert api.settled("by_shop", "least=10") == [[None, 11]]
    (lab.root / "pipelines/sales.toml").unlink()
    assert api.get("/v1/pipes/by_shop.json?least=10").status == 404


def test_a_new_or_removed_file_of_a_glob(api, lab, publish):
    lab.write("sources/parts.toml", 'path = "parts/**/*.csv"')
    lab.write("parts/a/1.csv", "v\n1\n")
    publish("all", "SELECT v FROM parts")
    assert api.settled("all") == [[1]]
    lab.write("parts/a/deeper/2.csv", "v\n2\n")
    assert api.settled("all") == [[1], [2]]
    (lab.root / "parts/a/1.csv").unlink()
    assert api.settled("all") == [[2]]


def test_new_and_retracted_rows_behind_a_target(api, lab, publish):
    lab.cli("ingest", "hits", lab.write("one.csv", "v\n1\n"))
    lab.pipeline("roll", "steps = [{ name = 's', sql = 'SELECT sum(v) AS v FROM hits' }]")
    lab.cli("materialize", "roll", "--to", "total")
    publish("sum", "SELECT v FROM total")
    assert api.settled("sum") == [[1]]
    assert api.post("/v1/events/hits", '{"v": 10}').status == 200
    assert api.settled("sum") == [[11]]
    lab.cli("retract", "hits", "1")
    assert api.settled("sum") == [[10]]
    lab.edit("pipelines/roll.toml", "sum(v)", "sum(v * 2)")
    assert api.settled("sum") == [[20]]


def test_a_changed_time_zone(api, lab, publish):
    publish("at", "SELECT hour(TIMESTAMPTZ '2024-01-01 12:00:00Z') AS hour")
    assert api.settled("at") == [[12]]
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Asia/Tokyo"\n')
    assert api.settled("at") == [[21]]


def test_another_pipeline_that_takes_the_name_or_is_read(api, lab, publish):
    publish("outer", "SELECT count(*) AS n FROM by_shop")
    assert api.settled("outer") == [[2]]
    lab.edit("pipelines/sales.toml", "default = 0", "default = 10")
    assert api.settled("outer") == [[1]]
    lab.pipeline("rival", "publish = 'outer'\nsteps = [{ name = 's', sql = 'SELECT 1' }]")
    assert "both publish" in api.get("/v1/pipes/outer.json").error(500)


def test_a_source_that_only_some_params_read(api, lab, publish):
    lab.table("u", "id\n7\n")
    publish("either", "SELECT max(id) AS id FROM {% if n > 0 %} u {% else %} t {% endif %}", NUMBER)
    assert (api.settled("either", "n=0"), api.settled("either", "n=1")) == ([[3]], [[7]])
    lab.write("data/u.csv", "id\n8\n")
    assert (api.settled("either", "n=0"), api.settled("either", "n=1")) == ([[3]], [[8]])


@pytest.mark.parametrize("changing", ["random()", "epoch_us(now())", "uuid()"])
def test_clocks_and_random_values_are_never_cached(api, publish, changing):
    publish("first", f"SELECT {changing} AS v")
    publish("outer", "SELECT v FROM first WHERE {{ n }} > 0", NUMBER)
    assert len({api.rows("outer", "n=1")[0][0] for _ in range(10)}) == 10


def test_the_cache_folder_can_be_deleted_under_it(api, lab):
    api.settled("by_shop")
    shutil.rmtree(lab.root / ".flowlets")
    assert api.rows("by_shop", "least=10") == [["a", 40]]


def ops(*listed, params=NUMBER):
    return f"publish = 'p'\nparams = [{params}]\nsteps = [{{ name = 's', from = 't', ops = [{', '.join(listed)}] }}]"


def sql(text, params=NUMBER):
    return f"publish = 'p'\nparams = [{params}]\nsteps = [{{ name = 's', sql = '''{text} ''' }}]"


FILTER = "{ op = 'filter', where = 'total >= ${n}' }"
NUMBERS = ["1", "2", "5", "10", "11", "12", "13", "14", "30", "31", "10.5", "9.5", "-1", "3000000000", "1"]


@pytest.mark.parametrize(
    ("definition", "values"),
    [
        (sql("SELECT id FROM t WHERE total >= {{ n }} AND id >= {{ 1 }}"), NUMBERS),
        (sql("SELECT id FROM t ORDER BY id LIMIT {{ n }}"), ["1", "2", "0", "-1", "3"]),
        (sql("SELECT round(total * 1.2345, {{ n }}) AS v FROM t WHERE id >= {{ n }}"), ["1", "1", "2", "3"]),
        (sql("SELECT id + {{ n }} FROM t"), ["1", "1", "2", "3"]),
        (sql("SELECT id FROM t {% if n > 10 %} WHERE total > {{ n }} {% endif %}"), NUMBERS),
        (sql("SELECT id FROM t WHERE shop LIKE '{{ n }}%'", TEXT), ["a", "a", "b", "", "'"]),
        (sql("SELECT * FROM by_shop WHERE total > {{ least }}", NUMBER.replace("'n'", "'least'")), NUMBERS),
        (ops(FILTER), NUMBERS),
        (ops(FILTER, params=TEXT), ["5", "5", "10", "10.4", "9.6", "x"]),
        (ops(FILTER, "{ op = 'limit', rows = '${n}' }"), ["1", "1", "2", "10"]),
        (ops(FILTER, "{ op = 'map', column = 'shop', values = { a = '10' } }"), ["10", "10", "10", "5", "30"]),
        (ops(FILTER, "{ op = 'assert', that = 'total > 5' }"), ["10", "10", "11", "1", "30"]),
        (ops(FILTER, "{ op = 'pivot', column = 'shop', value = 'sum(total)', group_by = ['id'] }"), NUMBERS[::-1]),
    ],
)
def test_a_reused_plan_answers_as_a_new_one_does(serve, lab, definition, values):
    lab.pipeline("p", definition)
    warm, cold = Endpoints(lab.project), Endpoints(lab.project)
    name = lab.project.catalog.pipeline("p").value.params[0].name

    def outcome(endpoints, value, remembering=True):
        known = endpoints.current("p") if remembering else None
        try:
            return endpoints.answer(EndpointCall("p", "json", ((name, value),)), known, Job())
        except FlowletsError as error:
            return str(error)

    for value in values:
        assert outcome(warm, value) == outcome(cold, value, remembering=False), value
    warm.close()


def test_distinct_requests_share_one_plan(serve, lab):
    endpoints = Endpoints(lab.project)
    for least in range(20):
        answer = endpoints.answer(
            EndpointCall("by_shop", "csv", (("least", str(least)),)), endpoints.current("by_shop"), Job()
        )
        assert answer.body == b"shop,total\n" + (
            b"a,40\nb's,5\n" if least <= 5 else b"a,40\n" if least <= 10 else b"a,30\n"
        )
    known = endpoints.current("by_shop")
    assert [plan.texts for plan in known.plans.values()] == [["1"]]
    endpoints.close()


def test_the_cache_drops_what_was_used_longest_ago():
    cache = AnswerCache(most_bytes=3500)
    for key in "ab":
        cache.put(key, Answer(b"x" * 1000, ()))
    cache.get("a")
    cache.put("c", Answer(b"x" * 1000, ()))
    assert [key for key in "abc" if cache.get(key)] == ["a", "c"]


def test_a_plan_for_a_date_is_not_reused_for_a_time(serve, lab):
    lab.table("t", "day\n2024-01-05\n")
    step = "{ name = 's', from = 't', ops = [{ op = 'filter', where = 'day >= ${n}' }] }"
    lab.pipeline("p", f"publish = 'p'\nparams = [{TEXT}]\nsteps = [{step}]")
    api = serve()
    assert api.settled("p", "n=2024-01-05") == [["2024-01-05"]]
    assert api.settled("p", "n=2024-01-05T10:00") == []


def test_a_target_that_is_computed_in_the_cache_follows_its_inputs(api, lab, publish, monkeypatch):
    lab.write("sources/sums.toml", '[columns]\ntotal = "BIGINT"')
    lab.pipeline("m", 'to = "sums"\nsteps = [{ name = "s", sql = "SELECT sum(total) AS total FROM t" }]')
    publish("all_sums", "FROM sums")
    access = os.access  # a read-only project; permissions do not bind root, who may be running the tests
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).startswith(str(lab.root)) and access(path, mode))
    assert api.settled("all_sums") == [[45]]
    lab.write("data/t.csv", "id,shop,total\n1,a,7\n")
    assert api.rows("all_sums") == [[7]]


def test_in_a_large_project_its_own_edits_show_at_once_and_a_rival_soon(api, lab, publish):
    for number in range(60):
        publish(f"other{number}", "SELECT 1 AS n")
    publish("outer", "SELECT count(*) AS n FROM by_shop")
    assert api.settled("outer") == [[2]]
    lab.edit("pipelines/sales.toml", "default = 0", "default = 10")
    assert api.settled("outer") == [[1]]
    lab.edit("pipelines/other7.toml", "'other7'", "'outer'")
    deadline = time.monotonic() + 30
    while api.get("/v1/pipes/outer.json").status == 200:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_target_that_another_process_is_writing_is_served_fresh(api, lab, publish, writer_of):
    lab.pipeline("totals", "to = 'totals'\nsteps = [{ name = 's', sql = 'SELECT sum(total) AS total FROM t' }]")
    publish("total", "SELECT * FROM totals")
    with writer_of("totals"):  # before its first fill, so that the store does not say what it reads
        assert api.settled("total") == [[45]]
        lab.edit("data/t.csv", "a,10", "a,11")
        assert api.settled("total") == [[46]]
    lab.edit("data/t.csv", "a,11", "a,12")
    assert api.settled("total") == [[47]]
