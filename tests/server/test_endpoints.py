import io
import socket
import time

import duckdb
import pytest

from flowlets.server.app import ROUTES

ENDLESS = "SELECT count(*) AS n FROM range(1000000000000) AS r(i) WHERE hash(i) = 1"


def test_every_format_holds_the_same_rows(api, lab, tmp_path):
    assert api.get("/v1/pipes/by_shop.json").text == lab.cli("run", "sales", "--format", "json").stdout
    assert api.get("/v1/pipes/by_shop.csv").text == "shop,total\na,40\nb's,5\n"
    assert api.get("/v1/pipes/by_shop.ndjson").text == '{"shop":"a","total":40}\n{"shop":"b\'s","total":5}\n'
    parquet = api.get("/v1/pipes/by_shop.parquet")
    (tmp_path / "rows.parquet").write_bytes(parquet.body)
    assert duckdb.read_parquet(str(tmp_path / "rows.parquet")).fetchall() == [("a", 40), ("b's", 5)]
    assert parquet.headers["content-type"] == "application/vnd.apache.parquet"
    assert parquet.headers["cache-control"] == "no-store"


def test_params_are_values_and_names_match_in_any_case(api):
    assert api.rows("BY_SHOP", "Least=10") == [["a", 40]]
    assert api.rows("by_shop", "shop=b%27s") == [["b's", 5]]
    assert api.rows("by_shop", "shop=x%27+OR+%27a%27%3D%27a") == []
    assert api.rows("by_shop", "shop=%00") == []


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("by_shop.json?least=lots", 400, "the param 'least' takes a number, not 'lots'"),
        ("by_shop.json?laest=1", 400, "did you mean 'least'"),
        ("by_shop.json?least=1&LEAST=2", 400, "given twice"),
        ("by_shop.json?shop=%ff", 400, "not UTF-8"),
        ("by_shpo.json", 404, "did you mean 'by_shop'"),
        ("by_shop.xml", 404, ".parquet"),
        ("by_shop", 404, "needs a format"),
        ("t.json", 404, "no endpoint"),
        ("%00.json", 404, "no endpoint"),
        ("x" * 300 + ".json", 404, "no endpoint"),
        ("..%2Fsources%2Ft.json", 404, "no route"),
    ],
)
def test_a_bad_call_says_why_whether_or_not_the_endpoint_is_warm(api, path, status, words):
    assert words in api.get(f"/v1/pipes/{path}").error(status)
    api.settled("by_shop")
    assert words in api.get(f"/v1/pipes/{path}").error(status)


@pytest.mark.parametrize(
    ("sql", "param", "query", "words"),
    [
        ("SELECT id FROM t LIMIT {{ p }}", "number', default = 1", "p=-1", "with p='-1'"),
        ("SELECT id FROM t ORDER BY id LIMIT 1 OFFSET {{ p }}", "number'", "p=-1", "negative"),
        ("SELECT id FROM t WHERE id = {{ p }}", "string'", "p=abc", "cannot use 'abc' as the param 'p'"),
        ("SELECT id FROM t WHERE DATE '2024-01-01' < DATE {{ p }}", "string'", "p=soon", "'soon'"),
        ("SELECT id FROM t WHERE regexp_matches(shop, {{ p }})", "string'", "p=(", "'('"),
        ("SELECT id FROM t WHERE id = {{ p }}", "number'", "", "'p' has no value"),
    ],
)
def test_a_value_that_the_query_cannot_use_is_the_callers_mistake(api, lab, publish, sql, param, query, words):
    publish("q", sql, f"{{ name = 'p', type = '{param} }}")
    reader = lab.cli("token", "create", "reader").stdout.strip()
    message = api.get(f"/v1/pipes/q.json?{query}", token=reader).error(400)
    assert words in message and "pipelines" not in message


def test_a_broken_project_is_the_servers_error_whatever_the_params(api, lab, publish):
    publish("q", "SELECT nothing FROM t LIMIT {{ p }}", "{ name = 'p', type = 'number' }")
    assert "nothing" in api.get("/v1/pipes/q.json?p=1").error(500)
    lab.edit("pipelines/sales.toml", "params", "parms")
    assert "parms" in api.get("/v1/pipes/by_shop.json").error(500)
    lab.write("flowlets.toml", "format = ")
    assert api.get("/v1/pipes/q.json").status == api.post("/v1/push?name=a.sql", "SELECT 1").status == 500


def test_a_private_pipeline_can_be_read_by_others_but_is_no_endpoint(api, lab, publish):
    publish("outer", "SELECT count(*) AS n FROM by_shop")
    api.settled("by_shop")
    lab.edit("pipelines/sales.toml", "params", "private = true\nparams")
    assert api.rows("outer") == [[2]]
    for name in ("by_shop", "sales"):
        assert "no endpoint" in api.get(f"/v1/pipes/{name}.json").error(404)
    assert "by_shop" not in api.get("/v1/pipes/by_shpo.json").error(404) + api.get("/v1/openapi.json").text


def test_openapi_says_which_params_are_needed_and_what_json_holds(api, publish):
    sql = "SELECT 1::BIGNUM AS big, (1, 2) AS pair, now() AS t WHERE {{ a }} > 0 {% if b is defined %}AND {{ b }} > 0{% endif %}"
    publish("q", sql, "{ name = 'a', type = 'number' }, { name = 'b', type = 'number' }")
    read = api.get("/v1/openapi.json").json["paths"]["/v1/pipes/q.json"]["get"]
    assert [param["required"] for param in read["parameters"]] == [True, False]
    row = read["responses"]["200"]["content"]["application/json"]["schema"]["properties"]["data"]["items"]
    assert [cell["type"][0] for cell in row["properties"].values()] == ["integer", "array", "string"]
    assert [type(value) for value in api.rows("q", "a=1")[0]] == [int, list, str]


def test_a_draft_is_no_endpoint(api, lab):
    lab.ops("")
    assert "no endpoint" in api.get("/v1/pipes/p.json").error(404)


def test_a_call_writes_no_file(api, lab):
    steps = "{ name = 'w', from = 't', write = { path = 'out.csv' } }, { name = 's', sql = 'SELECT id FROM t' }"
    lab.pipeline("p", f"publish = 'p'\nsteps = [{steps}]")
    assert api.rows("p") == [[1], [2], [3]]
    assert not (lab.root / "out.csv").exists()


def test_a_large_answer_comes_whole_with_its_length(api, publish):
    publish("big", "SELECT i, repeat('x', 50) AS text FROM range(60000) AS r(i) ORDER BY i")
    reply = api.get("/v1/pipes/big.csv")
    assert int(reply.headers["content-length"]) == len(reply.body) > 3_000_000
    assert [line.partition(",")[0] for line in io.StringIO(reply.text)][1:] == list(map(str, range(60000)))


def test_a_failure_at_the_last_row_is_an_error_and_not_a_short_answer(api, publish):
    publish("late", "SELECT CAST(if(i < 299999, '1234567890', 'boom') AS BIGINT) AS v FROM range(300000) AS r(i)")
    assert "boom" in api.get("/v1/pipes/late.csv").error(500)


def test_a_slow_query_is_stopped_and_the_server_goes_on(serve, publish):
    api = serve(seconds=0.3)
    publish("slow", ENDLESS)
    assert "limit of 0.3 s" in api.get("/v1/pipes/slow.json").error(504)
    assert api.get("/v1/pipes/nothing.json").status in (404, 504)
    api.server.workers.close()  # returns only when no query runs


def test_a_client_that_leaves_cancels_its_query(serve, publish):
    api = serve(seconds=10**6)
    publish("slow", ENDLESS)
    with socket.create_connection(api.address, timeout=60) as client:
        client.sendall(
            f"GET /v1/pipes/slow.json HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.admin}\r\n\r\n".encode()
        )
        deadline = time.monotonic() + 60
        while not api.server.server_state.tasks:
            assert time.monotonic() < deadline, "the request never arrived"
            time.sleep(0.01)
        assert api.rows("by_shop", "least=10") == [["a", 40]]
    api.server.workers.close()  # returns only when no query runs


def test_the_openapi_document_has_every_route_and_each_endpoint(api, publish):
    publish("broken", "SELECT nothing FROM t")
    paths = api.get("/v1/openapi.json").json["paths"]
    assert all(method.lower() in paths[path] for method, path, _, _ in ROUTES if "pipes" not in path)
    read = paths["/v1/pipes/by_shop.json"]["get"]
    assert [(each["name"], each["schema"]) for each in read["parameters"]] == [
        ("least", {"type": "number", "default": 0}),
        ("shop", {"type": "string"}),
    ]
    row = read["responses"]["200"]["content"]["application/json"]["schema"]["properties"]["data"]["items"]
    assert row["properties"]["shop"]["type"] == ["string", "null"]
    assert "/v1/pipes/broken.csv" in paths
