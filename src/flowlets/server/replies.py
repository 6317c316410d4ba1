"""Results and errors as responses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import IO

from starlette.responses import Response, StreamingResponse

from flowlets.runtime.output.records import json_value
from flowlets.workspace.endpoints.answers import Answer

# A cache between us and the client could not know when an answer goes stale.
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PIECE = 2**20


def rows(answer: Answer, media_type: str) -> Response:
    if isinstance(answer, bytes):
        return Response(answer, headers=_HEADERS, media_type=media_type)
    headers = {**_HEADERS, "Content-Length": str(answer.tell())}
    return StreamingResponse(_pieces(answer), headers=headers, media_type=media_type)


def document(content: Mapping[str, object], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json_value(content) + "\n", status, {**_HEADERS, **(headers or {})}, "application/json")


def error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return document({"error": message}, status, headers)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(_PIECE), b"")
