import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

FLOWLET = {
    "name": "Top rows",
    "params": [{"name": "by", "type": "column"}, {"name": "least", "type": "number", "default": 0.1}],
    "ops": [{"op": "sort", "orderBy": ["${by}"]}],
}
PIPE = "nodes:\n  - q:\n      sql: SELECT count() AS n FROM t\npublish: how_many\n"


def test_events_in_every_format(api, lab, tmp_path):
    duckdb.sql("SELECT 5 AS v").write_parquet(str(tmp_path / "v.parquet"))
    bodies = {
        "application/x-ndjson": '{"v":1}\n{"v":2}\n',
        "application/json; charset=utf-8": '[{"v":3}]',
        "text/csv": "v\n4\n",
        "application/vnd.apache.parquet": (tmp_path / "v.parquet").read_bytes(),
    }
    replies = [api.post("/v1/events/hits", body, type).json for type, body in bodies.items()]
    assert replies[0] == {"source": "hits", "batch": 1, "rows": 2, "rejected": 0, "repeated": False, "notices": []}
    packed = gzip.compress(b'{"v":6}\n') + gzip.compress(b'{"v":7}\n')
    assert api.post("/v1/events/hits", packed, content_encoding="gzip").json["rows"] == 2
    assert lab.csv("run", "hits").split() == ["v", *"1234567"]
    assert not list((lab.root / ".flowlets").glob("ingest-*"))


def test_retries_at_once_add_one_batch(api, lab):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: api.post("/v1/events/hits", '{"v":1}', idempotency_key="k").json, range(4)))
    assert sorted(reply["repeated"] for reply in replies) == [False, True, True, True]
    assert "other content" in api.post("/v1/events/hits", '{"v":2}', idempotency_key="k").error(400)
    assert lab.rows("run", "hits") == [["v"], [1]]


def test_a_bad_batch_changes_nothing_and_its_sender_is_told_why(api, lab):
    api.post("/v1/events/hits", '{"v":1}')
    sender = lab.cli("token", "create", "feed", "--scope", "append").stdout.strip()
    message = api.post("/v1/events/hits", '{"v":2}\n{"v":"three"}\n', token=sender).error(400)
    assert "three" in message and str(lab.root) not in message
    assert "Content-Type" in api.post("/v1/events/hits", '{"v":2}', "text/html").error(415)
    assert "cut short" in api.post("/v1/events/hits", gzip.compress(b'{"v":2}')[:-4], content_encoding="gzip").error(
        400
    )
    assert "not gzip" in api.post("/v1/events/hits", '{"v":2}', content_encoding="gzip").error(400)
    assert "identifier" in api.post("/v1/events/..", '{"v":2}').error(400)
    assert lab.rows("run", "hits") == [["v"], [1]]


def test_a_body_over_the_limit_however_it_comes(serve, lab):
    api, body = serve(body_bytes=1000), b'{"v":1}\n' * 200
    for path in ("/v1/events/hits", "/v1/push", "/v1/flowlets"):
        assert "1,000 bytes" in api.post(path, body).error(413)
    assert api.post("/v1/events/hits", iter([body[:800], body[800:]])).status == 413
    assert api.post("/v1/events/hits", gzip.compress(body), content_encoding="gzip").status == 413
    assert not (lab.root / "sources/hits.toml").exists()


def test_flowlets_are_saved_listed_and_read(api):
    first = api.post("/v1/flowlets?message=first", json.dumps(FLOWLET), "application/json")
    assert first.json == {"id": "top-rows", "version": 1, "changed": True, "notices": []}
    assert api.post("/v1/flowlets", json.dumps(FLOWLET), "application/json").json["changed"] is False
    second = 'name = "Top rows"\nops = [{ op = "limit", rows = 2 }]'
    assert api.post("/v1/flowlets", second, "application/toml").json["version"] == 2
    assert [(each["id"], each["version"]) for each in api.get("/v1/flowlets").json["data"]] == [("top-rows", 2)]
    newest = api.get("/v1/flowlets/Top%20rows").json
    assert newest["definition"]["ops"] == [{"op": "limit", "rows": 2}]
    assert [(each["version"], each["message"]) for each in newest["versions"]] == [(2, ""), (1, "first")]
    assert api.get("/v1/flowlets/top-rows/versions/1").json["definition"]["params"] == FLOWLET["params"]
    assert "v2" in api.get("/v1/flowlets/top-rows/versions/3").error(404)
    assert "top-rows" in api.get("/v1/flowlets/top-row").error(404)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"name": "x", "ops": [{"op": "fliter"}]}', "filter"),
        ("{", "not valid JSON"),
        (b"\xff", "not UTF-8"),
        ('name = "f"\ninputs = ["a"]\nsteps = [{ name = "w", write = { path = "../x.csv" } }]', "outside the project"),
    ],
)
def test_a_bad_flowlet(api, body, words):
    assert words in api.post("/v1/flowlets", body, "application/json").error(400)


@pytest.mark.parametrize(
    ("query", "type", "body"),
    [
        ("", "application/json", json.dumps({"files": {"q.yaml": PIPE}})),
        ("&name=q.yaml", "text/plain", PIPE),
        ("", "application/yaml", f"name: q\n{PIPE}"),
        ("", "application/json", json.dumps([{"name": "q", "nodes": [{"q": "SELECT 3"}], "publish": "how_many"}])),
        (
            "",
            "multipart/form-data; boundary=b",
            f'--b\r\nContent-Disposition: form-data; name="f"; filename="q.yaml"\r\n\r\n{PIPE}\r\n--b--\r\n',
        ),
    ],
)
def test_a_push_in_each_kind_of_body(api, query, type, body):
    tried = api.post(f"/v1/push?dry_run=true{query}", body, type).json
    assert tried["pushed"] == [{"kind": "pipeline", "name": "q", "file": "pipelines/q.toml", "change": "added"}]
    assert api.get("/v1/pipes/how_many.json").status == 404
    assert api.post(f"/v1/push?dry_run=0{query}", body, type).json["dry_run"] is False
    assert api.rows("how_many") == [[3]]


@pytest.mark.parametrize(
    ("query", "body", "words"),
    [
        ("dryrun=1", {"files": {"q.yaml": PIPE}}, "did you mean 'dry_run'"),
        ("dry_run=maybe", {"files": {"q.yaml": PIPE}}, "true or false"),
        ("", {"files": {"../q.yaml": PIPE}}, "outside the project"),
        ("", {"files": {"s.toml": 'path = "../other.csv"'}}, "outside the project"),
        ("", {"files": {"q.yaml": 1}}, "each file's text"),
        ("", {"files": {"q.sql": "SELECT '\ud800'"}}, "not UTF-8"),
        ("", {"files": {}}, "nothing to push"),
        ("", {"nodes": [{"q": "SELECT 1"}]}, "has no name"),
    ],
)
def test_a_bad_push(api, lab, query, body, words):
    assert words in api.post(f"/v1/push?{query}", json.dumps(body), "application/json").error(400)
    assert lab.project.catalog.names("pipeline") == ["sales"]


SALTED = """publish = "salted"
params = [{ name = "salt", type = "string", default = { secret = "SALT" } }, { name = "n", type = "number" }]
[[steps]]
name = "kept"
from = "t"
ops = [{ op = "filter", where = "id >= ${n} AND shop <> ${salt}" }]
[[steps]]
name = "s"
sql = "SELECT id, length({{ salt }}) AS size FROM kept"
"""


def test_a_caller_can_neither_give_nor_see_a_secret(api, lab, publish, monkeypatch):
    lab.pipeline("salted", SALTED)
    assert "SALT" in api.get("/v1/pipes/salted.json?n=3").error(500)
    monkeypatch.setenv("SALT", "hush-hush")
    assert [api.settled("salted", f"n={n}") for n in (3, 2, 4)] == [[[3, 9]], [[2, 9], [3, 9]], []]
    assert "unknown param 'Salt'" in api.get("/v1/pipes/salted.json?n=3&Salt=x").error(400)
    publish("outer", "FROM salted", "{ name = 'salt', type = 'string' }, { name = 'n', type = 'number' }")
    assert api.rows("outer", "n=3&salt=x") == [[3, 9]]
    read = api.get("/v1/openapi.json").json["paths"]["/v1/pipes/salted.json"]["get"]
    assert [param["name"] for param in read["parameters"]] == ["n"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.toml", SALTED.replace('"salted"', '"new"')),
        (
            "new.toml",
            "steps = [{ name = 's', from = 't', ops = [{ op = 'filter', where = 'shop = ${secret.SALT}' }] }]",
        ),
        ("Salted.sql", "SELECT {{ salt }} AS salt"),
        ("salted.toml", "steps = [{ name = 's', sql = 'SELECT 1 AS n' }]"),
    ],
)
def test_a_secret_cannot_be_pushed(api, lab, name, text):
    lab.pipeline("salted", SALTED)
    assert "over HTTP" in api.post(f"/v1/push?name={name}", text).error(400)
    assert (lab.read("pipelines/salted.toml"), lab.project.catalog.find("pipeline", "new")) == (SALTED, None)


def test_a_flowlet_with_a_secret_cannot_be_saved(api):
    flowlet = {"name": "x", "ops": [{"op": "derive", "column": "v", "expr": "${secret.SALT}"}]}
    assert "secret" in api.post("/v1/flowlets", json.dumps(flowlet), "application/json").error(400)
