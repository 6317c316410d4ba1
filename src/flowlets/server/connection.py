"""One client's connection: it bounds the headers and the waiting, and keeps the body of a request to upgrade."""

from __future__ import annotations

import asyncio
import time
from http import HTTPStatus
from resource import RLIMIT_NOFILE, getrlimit

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from flowlets.server import replies

HEADER_BYTES = 10**6
URL_BYTES = 65_535

_SPARE_FILES = 256  # for the engine and the store


def most_connections() -> int:
    allowed = getrlimit(RLIMIT_NOFILE)[0]
    return 10_000 if allowed < 0 else min(10_000, max(allowed - _SPARE_FILES, 64))


class Connection(HttpToolsProtocol):
    _header_bytes = 0  # since the last piece of a body, so trailers count too
    _head_since: float | None = None  # when the wait for a request's headers began
    _blocked_since: float | None = None  # when the client stopped reading its answer
    _upgrading = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_since = time.monotonic()
        if len(self.connections) > most_connections():
            self.refuse(503, "the server has as many connections as it can hold; try again")

    def data_received(self, data: bytes | memoryview) -> None:
        if self.transport.is_closing():
            return None
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        if not self._head_since and not self.is_receiving:
            self._head_since = time.monotonic()
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + bytes(data[upgrade.args[0] :])
            except httptools.HttpParserError:
                if len(getattr(self, "url", b"")) > URL_BYTES:
                    return self.refuse(414, f"the URL is over the limit of {URL_BYTES:,} bytes")
                return self.refuse(400, "the request is not valid HTTP, or its body is longer than its Content-Length")
        if self._header_bytes > HEADER_BYTES:
            self.refuse(431, f"the headers are over the limit of {HEADER_BYTES:,} bytes")
        return None

    def on_headers_complete(self) -> None:
        self._head_since, self._upgrading = None, self.parser.should_upgrade()
        if self.parser.get_method() == b"CONNECT":
            raise httptools.HttpParserError("this server is not a proxy")
        if not self._upgrading:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if not self._upgrading:
            super().on_message_complete()

    def pause_writing(self) -> None:
        self._blocked_since = time.monotonic()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._blocked_since = None
        super().resume_writing()

    @property
    def is_receiving(self) -> bool:
        """Whether a request waits for more of its body."""
        return bool(self.cycle and self.cycle.more_body and not self.cycle.response_complete)

    def drop_if_stalled(self, patience: float) -> None:
        """End the connection if the client has kept the server waiting for `patience` seconds."""
        now = time.monotonic()
        if self._blocked_since and now - self._blocked_since >= patience:
            self.transport.abort()
        elif self._head_since and now - self._head_since >= patience and not self._is_answering():
            self.refuse(408, f"the request's headers did not arrive within {patience:g} s")

    def refuse(self, status: int, message: str) -> None:
        """Answer and hang up. A request that has not been read whole is not carried out."""
        if self.transport.is_closing():
            return
        if self._is_answering():
            self.cycle.disconnected = True
        if not (self._is_answering() and self.cycle.response_started):
            reply = replies.error(status, message, {"Connection": "close"})
            headers = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
            phrase = HTTPStatus(status).phrase.encode()
            self.transport.write(b"HTTP/1.1 %d %b\r\n%b\r\n%b" % (status, phrase, headers, bytes(reply.body)))
        self.transport.close()

    def _is_answering(self) -> bool:
        return bool(self.cycle and not self.cycle.response_complete)

    def _without_upgrade(self) -> bytes:
        """Start a new parser, and return the request's head for it. The old one takes the body for another protocol."""
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return b"\r\n".join([line, *headers, b"", b""])
