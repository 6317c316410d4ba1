"""A 200 means that every byte was stored, and no client can keep the server waiting."""

import gzip
import io
import socket
import zipfile

import duckdb
import pytest

from flowlets.server import connection as connections
from flowlets.server import serving

POST, NDJSON = "POST /v1/events/e", "Content-Type: application/x-ndjson"
UPGRADE = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
ROW = b'{"a":1}\n'
PACKED = gzip.compress(ROW)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ([*UPGRADE, "Content-Length: 8"], ROW),
        ([*UPGRADE, "Transfer-Encoding: chunked"], b"8\r\n" + ROW + b"\r\n0\r\n\r\n"),
        (["Connection: upgrade", "Upgrade: websocket", "Content-Length: 8", "Expect: 100-continue"], ROW),
        (["Transfer-Encoding: gzip, chunked"], b"%x\r\n%b\r\n0\r\n\r\n" % (len(PACKED), PACKED)),
        ([f"Content-Length: {len(PACKED)}"], PACKED),
    ],
    ids=["h2c", "h2c in chunks", "websocket", "gzip in transfer", "gzip unannounced"],
)
def test_no_header_loses_a_row(api, lab, headers, body, late):
    with api.connect(POST, NDJSON, *headers, body=b"" if late else body) as connection:
        if late:
            api.get("/health")  # the head has been read by now
            connection.sendall(body)
        assert api.reply(connection).json["rows"] == 1
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
        assert api.reply(connection).status == 200
    assert lab.rows("run", "e") == [["a"], [1]]


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ([], b"", 400),
        (["Content-Length: 8"], ROW + ROW, 400),
        (["Content-Length: 8", "Content-Range: bytes 0-7/16"], ROW, 400),
        (["Content-Length: 8", "Content-Type: text/csv"], ROW, 400),
        (["Content-Length: 8", "Content-Encoding: br"], ROW, 415),
        (["Content-Length: 8", "Content-Encoding: gzip", "Content-Encoding: gzip"], ROW, 415),
    ],
)
def test_what_cannot_be_stored_whole_is_refused(api, lab, headers, body, status):
    with api.connect(POST, NDJSON, *headers, body=body) as connection:
        api.reply(connection).error(status)
    assert api.post("/v1/events/e", ROW).json["batch"] == 1


@pytest.mark.parametrize("charset", ["iso-8859-2", "utf-16", "UTF-8", "windows-1250"])
@pytest.mark.parametrize(("type", "text"), [("text/csv", "city\nŁódź\n"), ("application/json", '{"city": "Łódź"}')])
def test_a_body_is_read_in_its_declared_charset(api, lab, charset, type, text):
    assert api.post("/v1/events/e", text.encode(charset), f"{type}; charset={charset}").json["notices"] == []
    assert lab.rows("run", "e") == [["city"], ["Łódź"]]


def test_a_charset_is_never_guessed(api):
    assert "charset" in api.post("/v1/events/e", "city\nKöln\n".encode("latin-1"), "text/csv").error(400)
    for charset in ("klingon", "zlib", "unicode_escape"):
        assert charset in api.post("/v1/events/e", "a\n1\n", f"text/csv; charset={charset}").error(415)


def test_no_row_is_taken_for_a_title_or_a_total(api, lab):
    lab.cli("ingest", "e", lab.write("first.csv", "Report\n\nname,code,n\na,A,1\nb,B,2\n"))
    assert api.post("/v1/events/e", "name,code,n\nAlpha,AL,10\nBeta,BE,20\nTotal,,30\n", "text/csv").json["rows"] == 3
    assert api.post("/v1/events/e", "Report\n\nname,code,n\nc,C,3\n", "text/csv").status == 400
    assert api.post("/v1/events/e", "c,C,3\nd,D,4\n", "text/csv; header=absent").json["rows"] == 2
    assert lab.rows("run", "e")[-2:] == [["c", "C", 3], ["d", "D", 4]]


def test_the_limit_bounds_every_kind_of_compression(serve, lab, tmp_path):
    api, rows = serve(body_bytes=20_000), ROW * 10_000
    assert api.post("/v1/events/e", gzip.compress(rows)).status == 413
    assert api.post("/v1/events/e", gzip.compress(gzip.compress(rows))).status == 415
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("rows.ndjson", rows)
    assert api.post("/v1/events/e", archive.getvalue()).status == 415
    for sql in ("1 AS a FROM range(100000)", "repeat('x', 1000) AS a FROM range(1000)"):
        duckdb.sql(f"SELECT {sql}").write_parquet(str(tmp_path / "f"))
        assert len(content := (tmp_path / "f").read_bytes()) < 20_000
        assert "unpack" in api.post("/v1/events/e", content, "application/parquet").error(413)
        assert "Parquet" in api.post("/v1/events/e", content, "text/csv").error(415)
    assert "not a Parquet file" in api.post("/v1/events/e", archive.getvalue(), "application/parquet").error(400)
    assert lab.project.catalog.names("source") == ["t"]


def test_a_source_that_takes_no_events_is_the_callers_mistake(api, lab):
    sender = lab.cli("token", "create", "feed", "--scope", "append").stdout.strip()
    message = api.post("/v1/events/t", ROW, token=sender).error(400)
    assert "not a stored source" in message and "data/" not in message


def test_a_client_that_stalls_is_let_go(serve):
    api = serve(patience=0.2)
    with (
        socket.create_connection(api.address, timeout=30) as silent,
        socket.create_connection(api.address, timeout=30) as in_headers,
        api.connect(POST, NDJSON, "Content-Length: 100", body=ROW) as in_body,
    ):
        in_headers.sendall(b"GET /health HTTP/1.1\r\n")
        assert [api.reply(connection).status for connection in (silent, in_headers, in_body)] == [408] * 3


def test_connections_are_bounded(api, monkeypatch):
    monkeypatch.setattr(connections, "most_connections", lambda: 1)
    with api.connect("GET /health") as first:
        assert api.reply(first).status == 200
        with socket.create_connection(api.address, timeout=30) as second:
            assert "connections" in api.reply(second).error(503)


def test_stopping_ends_a_stalled_upload_quietly(api, lab, monkeypatch, capfd):
    monkeypatch.setattr(serving, "_GRACE", 0)
    with api.connect(POST, NDJSON, "Content-Length: 100", body=ROW) as connection:
        api.get("/health")
        api.server.should_exit = True
        assert "stored nothing" in api.reply(connection).error(503)
    assert capfd.readouterr().err == ""
    assert lab.project.catalog.names("source") == ["t"]
