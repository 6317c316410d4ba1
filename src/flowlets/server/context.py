"""What every route works with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from flowlets.server.endpoints.service import Endpoints
from flowlets.server.looks import FreshnessChecks
from flowlets.server.workers import Workers


class Limits(NamedTuple):
    seconds: float
    body_bytes: int


@dataclass(frozen=True)
class ServerContext:
    endpoints: Endpoints
    looks: FreshnessChecks
    workers: Workers
    limits: Limits
