import http.client
import json
import socket
import threading
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from flowlets.server.context import Limits
from flowlets.server.serving import listening

ADMIN = "an-admin-token-for-the-tests"

SALES = """publish = "by_shop"
params = [{ name = "least", type = "number", default = 0 }, { name = "shop", type = "string" }]
[[steps]]
name = "kept"
sql = "SELECT * FROM t WHERE total >= {{ least }} {% if shop is defined %} AND shop = {{ shop }} {% endif %}"
[[steps]]
name = "result"
sql = "SELECT shop, sum(total) AS total FROM kept GROUP BY shop ORDER BY shop"
"""


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    def error(self, status):
        assert (self.status, list(self.json)) == (status, ["error"]), self.text
        return self.json["error"]


class Client:
    """Of a real server on a free loopback port."""

    admin = ADMIN

    def __init__(self, server):
        self.server, self.address = server, server.listener.getsockname()

    def request(self, method, path, body=None, token=ADMIN, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection = http.client.HTTPConnection(*self.address, timeout=60)
        try:
            body = body.encode() if isinstance(body, str) else body
            connection.request(method, path, body, headers | ({"Authorization": f"Bearer {token}"} if token else {}))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def connect(self, request_line, *headers, body=b""):
        """A socket on which a request has been sent as it is spelt."""
        connection = socket.create_connection(self.address, timeout=30)
        lines = [f"{request_line} HTTP/1.1", "Host: x", f"Authorization: Bearer {ADMIN}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode() + body)
        return connection

    @staticmethod
    def reply(connection):
        response = http.client.HTTPResponse(connection)
        response.begin()
        return Reply(response.status, response.headers, response.read())

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body, type="application/x-ndjson", **options):
        return self.request("POST", path, body, content_type=type, **options)

    def rows(self, endpoint, query=""):
        reply = self.get(f"/v1/pipes/{endpoint}.json?{query}")
        assert reply.status == 200, reply.text
        return [list(row.values()) for row in reply.json["data"]]

    def settled(self, endpoint, query=""):
        """The rows, after enough requests that they come from the cache."""
        answers = [self.rows(endpoint, query) for _ in range(4)]
        assert answers[1:] == answers[:-1]
        return answers[0]


@pytest.fixture
def serve(lab, monkeypatch):
    monkeypatch.setenv("FLOWLETS_TOKEN", ADMIN)
    lab.table("t", "id,shop,total\n1,a,10\n2,a,30\n3,b's,5\n")
    lab.pipeline("sales", SALES)
    with ExitStack() as stack:

        def start(seconds=60, body_bytes=10**7, patience=60, origins=()):
            limits = Limits(seconds, body_bytes, patience)
            server = stack.enter_context(listening(lab.project, "127.0.0.1", 0, limits, origins=origins))
            thread = threading.Thread(target=server.serve_until_stopped)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return Client(server)

        yield start


@pytest.fixture
def api(serve):
    return serve()


@pytest.fixture
def publish(lab):
    def write(name, sql, params=""):
        lab.pipeline(name, f"publish = '{name}'\nparams = [{params}]\nsteps = [{{ name = 's', sql = '''{sql} ''' }}]\n")

    return write
