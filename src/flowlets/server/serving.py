"""Starts and stops the server."""

from __future__ import annotations

import asyncio
import errno
import gc
import ipaddress
import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from types import FrameType

import uvicorn

from flowlets.model.errors import FlowletsError
from flowlets.project.addresses import announcing, url_of
from flowlets.project.project import Project
from flowlets.server.app import application
from flowlets.server.connection import Connection
from flowlets.server.context import Limits, ServerContext
from flowlets.server.endpoints.service import Endpoints
from flowlets.server.workers import Workers

_GRACE = 5  # seconds that requests get to finish in, once the server is told to stop
_TICKS_A_SECOND = 10
_TICKS_BETWEEN_SWEEPS = 30 * _TICKS_A_SECOND


class Server(uvicorn.Server):
    def __init__(
        self, project: Project, listener: socket.socket, limits: Limits, origins: Sequence[str], *, access_log: bool
    ) -> None:
        self.endpoints, self.limits = Endpoints(project), limits
        self.workers, self.listener = Workers(limits.seconds), listener
        self.url = url_of(*listener.getsockname()[:2])
        super().__init__(
            uvicorn.Config(
                application(ServerContext(self.endpoints, self.workers, limits), origins),
                http=Connection,
                ws="none",
                lifespan="off",
                log_level="info" if access_log else "error",
                access_log=access_log,
                proxy_headers=False,
                server_header=False,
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
        if counter % _TICKS_A_SECOND == 0:
            for connection in self._connections():
                connection.drop_if_stalled(self.limits.patience)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_GRACE, self._end_waiting)
        await super().shutdown(sockets)
        self._end_waiting()  # after a second signal, requests are still there
        await asyncio.gather(*self.server_state.tasks, return_exceptions=True)

    def _end_waiting(self) -> None:
        """Call off everything but the writes that have begun."""
        self.workers.cancel_reads()
        for connection in self._connections():
            if connection.is_receiving:
                connection.refuse(503, "the server is shutting down, and stored nothing of this request")
            connection.drop_if_stalled(0)
        asyncio.get_running_loop().call_later(0.5, self._end_waiting)

    def _connections(self) -> list[Connection]:
        return [connection for connection in self.server_state.connections if isinstance(connection, Connection)]

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Being told to stop is the normal end, so the signal is not raised again. A second one ends the grace."""
        self.force_exit, self.should_exit = self.should_exit, True


@contextmanager
def listening(
    project: Project, host: str, port: int, limits: Limits, *, origins: Sequence[str] = (), access_log: bool = False
) -> Iterator[Server]:
    """Open the port, for a server that web pages of `origins` may call."""
    origins = list(map(_origin, origins))
    with _listener(host, port) as listener:
        server = Server(project, listener, limits, origins, access_log=access_log)
        with closing(server.endpoints), closing(server.workers), announcing(project, server.url):
            yield server


def _origin(given: str) -> str:
    """Spell an origin as browsers do, since it is compared as text."""
    origin = given.lower().removesuffix("/")
    if origin != "*" and not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/?#@*,\s]+", origin):
        raise FlowletsError(
            f"{given!r} is not an origin", "give a scheme and a host, as in https://app.example.com, or *"
        )
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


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
