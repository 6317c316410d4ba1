"""A connection. The parser would keep any amount of headers in memory, before a token is even looked at."""

from __future__ import annotations

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from flowlets.server import replies

HEADER_BYTES = 10**6


class Connection(HttpToolsProtocol):
    _header_bytes = 0  # since the last piece of a body, so trailers count too

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > HEADER_BYTES and not self.transport.is_closing():
            self._refuse(413, f"the headers are over the limit of {HEADER_BYTES:,} bytes")

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP, or its URL is over the limit of 65,535 bytes")

    def _refuse(self, status: int, message: str) -> None:
        reply = replies.error(status, message, {"Connection": "close"})
        headers = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
        self.transport.write(b"HTTP/1.1 %d Refused\r\n%b\r\n%b" % (status, headers, bytes(reply.body)))
        self.transport.close()
