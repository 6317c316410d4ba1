import json

import pytest

import flowlets


def token(lab, *options):
    return lab.cli("token", "create", "narrow", *options).stdout.strip()


def test_a_narrow_token_reaches_only_what_it_names(api, lab, publish):
    publish("salaries", "SELECT 1 AS n")
    secret = token(lab, "--scope", "read:By_Shop", "--scope", "append:hits")
    assert api.get("/v1/pipes/BY_SHOP.csv", token=secret).status == 200
    assert api.post("/v1/events/hits", '{"n": 1}', token=secret).status == 200
    for path in ("pipes/salaries.json", "pipes/nothing.json", "pipes/*.json", "pipes/.json", "flowlets"):
        assert api.get(f"/v1/{path}", token=secret).status == 403, path
    for source in ("other", "*", "by_shop"):
        assert api.post(f"/v1/events/{source}", '{"n": 1}', token=secret).status == 403
    document = api.get("/v1/openapi.json", token=secret).text
    assert "by_shop" in document and "salaries" not in document
    (lab.root / "pipelines/sales.toml").unlink()
    assert "salaries" not in api.get("/v1/pipes/by_shop.json", token=secret).error(404)


def test_a_token_expires(api, lab):
    secret = token(lab, "--expires", "2d")
    assert api.get("/v1/pipes/by_shop.csv", token=secret).status == 200
    (entry,) = json.loads(lab.read("store/tokens.json"))
    assert lab.rows("token", "list")[-1][-1] == entry["expires_at"] > entry["created_at"]
    lab.edit("store/tokens.json", entry["expires_at"], "2020-01-01 00:00:00")
    assert "expired at 2020-01-01" in api.get("/v1/pipes/by_shop.csv", token=secret).error(401)


def test_a_time_with_an_offset_is_kept_in_utc(lab):
    token(lab, "--expires", "2999-01-01T02:00+02:00")
    assert lab.rows("token", "list")[-1][-1] == "2999-01-01 00:00:00"


def test_a_token_of_the_first_release_still_works(api, lab):
    secret = token(lab)
    (entry,) = json.loads(lab.read("store/tokens.json"))
    lab.write("store/tokens.json", json.dumps([{key: entry[key] for key in ("name", "scopes", "created_at", "hash")}]))
    assert api.get("/v1/pipes/by_shop.csv", token=secret).status == 200


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--scope=write", "read:ENDPOINT"),
        ("--scope=admin:x", "not a scope"),
        ("--scope=read:", "not a scope"),
        ("--expires=soon", "30d"),
        ("--expires=2001-01-01", "already"),
    ],
)
def test_a_bad_scope_or_time(lab, option, words):
    assert words in lab.fails("token", "create", "x", option)


def test_a_misspelt_endpoint_gets_a_notice(serve, lab):
    assert "did you mean 'by_shop'" in lab.cli("token", "create", "x", "--scope", "read:by_shpo").stderr


def test_health_needs_no_token(api):
    assert api.get("/health", token=None).json == {"status": "ok"}


def test_only_the_named_origins_are_allowed(serve, lab):
    api, page = serve(origins=["https://App.example.com/"]), "https://app.example.com"
    asking = {"access_control_request_method": "POST", "access_control_request_headers": "authorization,content-type"}
    for origin, allowed in ((page, page), ("https://other.example.com", None)):
        replies = [
            api.request("OPTIONS", "/v1/events/hits", token=None, origin=origin, **asking),
            api.get("/v1/pipes/by_shop.json", origin=origin),
            api.get("/v1/pipes/by_shop.json", origin=origin, token=None),
        ]
        assert [reply.headers["access-control-allow-origin"] for reply in replies] == [allowed] * 3
        assert replies[2].status == 401
    assert api.get("/v1/pipes/by_shop.json", origin=page).headers["access-control-expose-headers"] == "Flowlets-Notice"
    assert "access-control-allow-origin" not in serve().get("/v1/pipes/by_shop.json", origin=page).headers
    assert "not an origin" in lab.fails("serve", "--cors", "app.example.com")


def test_tokens_from_python(api, lab):
    project = flowlets.open_project(lab.root)
    secret = project.create_token("web", "read:by_shop", expires="1h")
    assert project.tokens()[-1].scopes == ["read:by_shop"]
    assert api.get("/v1/pipes/by_shop.csv", token=secret).status == 200
    project.revoke_token("web")
    assert api.get("/v1/pipes/by_shop.csv", token=secret).status == 401
