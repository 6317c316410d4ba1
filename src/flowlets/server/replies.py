"""Results and errors as responses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import IO

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from flowlets.connectors.writers.records import json_value
from flowlets.server.endpoints.answers import Answer

# A cache between us and the client could not know when an answer goes stale.
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PIECE = 2**20


def rows(answer: Answer, media_type: str) -> Response:
    if isinstance(answer, bytes):
        return Response(answer, headers=_HEADERS, media_type=media_type)
    return _FromFile(answer, media_type)


def document(content: Mapping[str, object], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json_value(content) + "\n", status, {**_HEADERS, **(headers or {})}, "application/json")


def error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return document({"error": message}, status, headers)


class _FromFile(StreamingResponse):
    """Closes the file, which frees its space, also when the client leaves halfway."""

    def __init__(self, file: IO[bytes], media_type: str) -> None:
        headers = {**_HEADERS, "Content-Length": str(file.tell())}
        super().__init__(iter(lambda: file.read(_PIECE), b""), headers=headers, media_type=media_type)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            self._file.seek(0)
            await super().__call__(scope, receive, send)
