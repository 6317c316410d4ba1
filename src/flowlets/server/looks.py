"""One look at an endpoint's files serves all the requests that came in before it."""

from __future__ import annotations

import asyncio

from flowlets.server.endpoints.service import Endpoints, EndpointState


class FreshnessChecks:
    def __init__(self, endpoints: Endpoints) -> None:
        self._endpoints = endpoints
        self._waiting: dict[str, asyncio.Task[EndpointState | None]] = {}

    async def current(self, endpoint: str) -> EndpointState | None:
        if endpoint not in self._waiting:
            self._waiting[endpoint] = asyncio.create_task(self._look(endpoint))
        return await self._waiting[endpoint]

    async def _look(self, endpoint: str) -> EndpointState | None:
        del self._waiting[endpoint]  # whoever comes from now on needs a later look
        return self._endpoints.current(endpoint)
