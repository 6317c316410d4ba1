"""What every route works with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from flowlets.server.endpoints.service import Endpoints
from flowlets.server.workers import Workers


class Limits(NamedTuple):
    seconds: float  # for one read
    body_bytes: int
    patience: float = 30  # seconds for which a client may keep the server waiting


@dataclass(frozen=True)
class ServerContext:
    endpoints: Endpoints
    workers: Workers
    limits: Limits
