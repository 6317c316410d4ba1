import os
import signal
import socket
import stat
import subprocess
import sys

import pytest

from flowlets.project.addresses import curl_line
from flowlets.server.app import ROUTES
from flowlets.server.connection import HEADER_BYTES


def token(lab, scope):
    return lab.cli("token", "create", f"for-{scope}", "--scope", scope).stdout.strip()


def test_every_route_needs_its_scope(api, lab):
    tokens = {scope: token(lab, scope) for scope in ("read", "append", "admin")}
    for method, path, needed, _ in ROUTES:
        path = path.format(file="by_shop.json", source="hits", id="x", version="1")
        for stranger in (None, "wrong", api.admin[:-1], "é"):
            reply = api.request(method, path, token=stranger)
            assert (reply.status, reply.headers["www-authenticate"]) == (401, "Bearer")
        for scope, secret in tokens.items():
            assert (api.request(method, path, token=secret).status == 403) == (
                scope not in (needed.removesuffix(":*"), "admin")
            )


def test_an_unknown_route_tells_a_stranger_nothing(api):
    assert api.get("/", token=None).status == api.request("DELETE", "/v1/flowlets", token=None).status == 401
    assert "no route /v1/pull" in api.get("/v1/pull").error(404)
    wrong_method = api.get("/v1/push")
    assert ("takes POST" in wrong_method.error(405), wrong_method.headers["allow"]) == (True, "POST")


def test_a_revoked_token_fails_at_once(api, lab):
    secret = token(lab, "read")
    assert api.get("/v1/pipes/by_shop.json", token=secret).status == 200
    lab.cli("token", "revoke", "FOR-READ")
    assert api.get("/v1/pipes/by_shop.json", token=secret).status == 401


def test_only_an_admin_sees_an_error_of_the_project(api, lab, publish, capsys):
    publish("leaky", "SELECT CAST(shop AS INTEGER) AS n FROM t WHERE id = {{ id }}", "{ name = 'id', type = 'number' }")
    reader = token(lab, "read")
    assert "b's" in api.get("/v1/pipes/leaky.json?id=3").error(500)
    hidden = api.get("/v1/pipes/leaky.json?id=3", token=reader).error(500)
    assert "b's" not in hidden and "pipelines" not in hidden
    assert "b's" in capsys.readouterr().err
    missing = api.get("/v1/pipes/leaky.json", token=reader).error(400)
    assert "'id' has no value" in missing and "pipelines" not in missing


def test_tokens_are_kept_from_other_users(lab, monkeypatch):
    monkeypatch.delenv("FLOWLETS_TOKEN", raising=False)
    admin, reader = lab.cli("token").stdout.strip(), token(lab, "read")
    assert admin == lab.cli("token").stdout.strip() == lab.read("store/admin.token").strip()
    assert reader not in lab.read("store/tokens.json") + lab.cli("token", "list").output
    for name in ("admin.token", "tokens.json"):
        assert stat.S_IMODE((lab.root / "store" / name).stat().st_mode) == 0o600
    assert [row[:2] for row in lab.rows("token", "list")[1:]] == [["admin", "admin"], ["for-read", "read"]]
    lab.cli("token", "revoke", "admin")
    assert lab.cli("token").stdout.strip() != admin
    (lab.root / "store/admin.token").chmod(0o644)
    assert "other people can read" in lab.fails("token")


@pytest.mark.parametrize(
    ("command", "words"),
    [("create admin", "taken"), ("create a/b", "cannot name"), ("revoke for-raed", "did you mean 'for-read'")],
)
def test_a_bad_token_command(lab, command, words):
    token(lab, "read")
    assert words in lab.fails("token", *command.split())


def test_the_curl_line_finds_the_running_server_and_quotes_its_values(serve, lab):
    pipeline = lab.project.catalog.pipeline("sales").value
    lab.write(".flowlets/served-at", "http://127.0.0.1:1")  # as a killed server leaves it
    assert curl_line(lab.project, pipeline) == (
        'curl -H "Authorization: Bearer $(flowlets token)" http://127.0.0.1:8750/v1/pipes/by_shop.json'
    )
    port = serve().address[1]
    line = curl_line(lab.project, pipeline, {"shop": "b's $(x)", "least": 1}, "csv")
    assert line.endswith(f" 'http://127.0.0.1:{port}/v1/pipes/by_shop.csv?shop=b%27s%20%24%28x%29&least=1'")


def test_a_port_in_use(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in lab.fails("serve", "--port", taken.getsockname()[1])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_makes_a_token_and_stops_cleanly(lab, stop):
    environment = {name: value for name, value in os.environ.items() if name != "FLOWLETS_TOKEN"}
    command = [sys.executable, "-m", "flowlets", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=lab.root, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            greeting = server.stderr.readline()
            port = int(greeting.partition("127.0.0.1:")[2].partition(";")[0])
            with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
                secret = lab.read("store/admin.token").strip()
                client.sendall(
                    f"GET /v1/flowlets HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {secret}\r\n\r\n".encode()
                )
                assert client.recv(12) == b"HTTP/1.1 200"
        finally:
            server.send_signal(stop)
        assert (server.stderr.read(), server.wait(60)) == ("", 0)
    assert secret not in greeting


def test_a_new_source_cannot_take_the_place_of_an_endpoint_that_is_read(api, lab, publish):
    publish("top", "SELECT max(total) AS total FROM by_shop")
    lab.write("by_shop.csv", "total\n666\n")
    lab.write("by_shop.toml", 'path = "by_shop.csv"')
    lab.ops("", "draft")
    assert "would hide it" in api.post("/v1/events/By_Shop", '{"total": 666}').error(400)
    for command in ("add by_shop.csv", "push by_shop.toml", "materialize draft --to by_shop"):
        assert "would hide it" in lab.fails(*command.split())
    assert api.rows("top") == [[40]]
    for name in ("top", "draft", "sales"):  # `run NAME` would no longer know which is meant
        assert "is a pipeline" in api.post(f"/v1/events/{name}", '{"total": 1}').error(400)


def test_stored_rows_are_kept_from_other_users(api, lab):
    api.post("/v1/events/clicks", '{"n": 1}')
    assert not (lab.root / "store/sources/clicks").stat().st_mode & 0o007


def test_headers_without_end_are_refused(api):
    with socket.create_connection(api.address, timeout=10) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX: ".ljust(HEADER_BYTES + 1, b"a"))
        assert connection.recv(100).startswith(b"HTTP/1.1 431")
    assert "65,535" in api.get("/v1/pipes/by_shop.csv?shop=" + "a" * 70_000).error(414)
    assert api.post("/v1/events/long", '{"text": "%s"}' % ("a" * 2 * HEADER_BYTES)).status == 200
