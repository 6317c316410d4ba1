"""Starts and stops the server, and bounds each connection's headers."""

from __future__ import annotations

import asyncio
import errno
import gc
import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from types import FrameType

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from flowlets.model.errors import FlowletsError
from flowlets.project.addresses import announcing, url_of
from flowlets.project.project import Project
from flowlets.server import replies
from flowlets.server.app import application
from flowlets.server.context import Limits, ServerContext
from flowlets.server.endpoints.service import Endpoints
from flowlets.server.looks import FreshnessChecks
from flowlets.server.workers import Workers

HEADER_BYTES = 10**6


class Connection(HttpToolsProtocol):
    _header_bytes = 0  # since the last piece of a body, so trailers count too

    def data_received(self, data: bytes | memoryview) -> None:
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


_GRACE = 5  # seconds that requests get to finish in, once the server is told to stop
_TICKS_BETWEEN_SWEEPS = 300  # half a minute


class Server(uvicorn.Server):
    def __init__(self, project: Project, listener: socket.socket, limits: Limits, *, access_log: bool) -> None:
        endpoints = Endpoints(project)
        self.workers, self.listener = Workers(limits.seconds), listener
        self.url = url_of(*listener.getsockname()[:2])
        super().__init__(
            uvicorn.Config(
                application(ServerContext(endpoints, FreshnessChecks(endpoints), self.workers, limits)),
                http=Connection,
                ws="none",
                lifespan="off",
                log_level="info" if access_log else "error",
                access_log=access_log,
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE + 2,
            )
        )

    @property
    def is_local(self) -> bool:
        return ipaddress.ip_address(self.listener.getsockname()[0].partition("%")[0]).is_loopback

    def serve_until_stopped(self) -> None:
        self.run([self.listener])

    async def on_tick(self, counter: int) -> bool:
        if counter and counter % _TICKS_BETWEEN_SWEEPS == 0:
            gc.collect()  # an old plan is a cycle of objects, and until it goes it keeps its stored files from removal
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_GRACE, self.workers.cancel_reads)
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Being told to stop is the normal end, so the signal is not raised again. A second one ends the grace."""
        self.force_exit, self.should_exit = self.should_exit, True


@contextmanager
def listening(project: Project, host: str, port: int, limits: Limits, *, access_log: bool = False) -> Iterator[Server]:
    with _listener(host, port) as listener:
        server = Server(project, listener, limits, access_log=access_log)
        with closing(server.workers), announcing(project, server.url):
            yield server


def _listener(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # asyncio turns off the delay of small packets only on a socket that names its protocol.
        return socket.socket(family, kind, protocol, socket.create_server(address, family=family).detach())
    except (socket.gaierror, UnicodeError):
        raise FlowletsError(f"there is no host {host!r}", "give an address of this machine") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            fix = "stop what uses it, or choose another with --port (0 takes any free one)"
            raise FlowletsError(f"the port {port} on {host} is already in use", fix) from None
        raise FlowletsError(f"cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}") from None
