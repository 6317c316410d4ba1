"""What every route works with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from flowlets.server.endpoints.service import Endpoints
from flowlets.server.looks import Looks
from flowlets.server.workers import Workers


class Limits(NamedTuple):
    seconds: float
    body_bytes: int


@dataclass(frozen=True)
class Context:
    endpoints: Endpoints
    looks: Looks
    workers: Workers
    limits: Limits
