"""Runs blocking work off the event loop."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from flowlets.model.errors import TimedOut
from flowlets.model.job import Job

T = TypeVar("T")

_GLANCE = 0.1  # seconds between looks at the clock and the connection


class Workers:
    """Gives reads and writes threads of their own, so that neither can keep the other waiting."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._readers = ThreadPoolExecutor(max(16, 2 * (os.cpu_count() or 1)), "read")
        self._writers = ThreadPoolExecutor(4, "write")
        self._jobs: set[Job] = set()

    async def read(self, request: Request, work: Callable[[Job], T]) -> T:
        """Run a read, which is called off when it runs out of time, or its client leaves."""
        job, loop = Job(), asyncio.get_running_loop()
        deadline, result = loop.time() + self._seconds, loop.run_in_executor(self._readers, work, job)
        self._jobs.add(job)
        try:
            while not (await asyncio.wait([result], timeout=_GLANCE))[0]:
                if await request.is_disconnected():
                    raise ClientDisconnect
                if loop.time() > deadline:
                    fix = "ask for less, or start `serve` with a higher --timeout"
                    raise TimedOut(f"the query ran past its limit of {self._seconds:g} s", fix)
            return result.result()
        finally:
            self._jobs.discard(job)
            if not result.done():
                job.cancel()
                result.cancel()  # nobody is waiting for it

    async def write(self, work: Callable[[Job], T]) -> T:
        """Run a write. Once it has started it runs to its end, whether or not the client stays."""
        return await asyncio.get_running_loop().run_in_executor(self._writers, work, Job())

    def cancel_reads(self) -> None:
        for job in list(self._jobs):
            job.cancel()

    def close(self) -> None:
        self._readers.shutdown(cancel_futures=True)
        self._writers.shutdown()
