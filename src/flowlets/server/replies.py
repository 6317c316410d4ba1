"""Results and errors as responses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import IO
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from flowlets.connectors.writers.records import json_value

NOTICE_HEADER = "Flowlets-Notice"

# A cache between us and the client could not know when an answer goes stale.
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PIECE = 2**20
_NOTICE_BYTES = 3_000  # a proxy may take no more than 4 kB of headers
_LONGEST_NOTICE = 500
_PLAIN = "".join(map(chr, range(32, 127))).replace("%", "")


def rows(body: bytes | IO[bytes], media_type: str, notices: Sequence[str]) -> Response:
    response = Response(body, 200, _HEADERS, media_type) if isinstance(body, bytes) else _FromFile(body, media_type)
    if notices:
        response.headers[NOTICE_HEADER] = _notice_header(notices)
    return response


def _notice_header(notices: Sequence[str]) -> str:
    """Join notices with ` | `, percent-encoded where they are not plain ASCII. Many clients keep only one header."""
    texts: list[str] = []
    for notice in notices:
        text = notice if len(notice) <= _LONGEST_NOTICE else f"{notice[:_LONGEST_NOTICE]}..."
        texts.append(quote(text.strip(), _PLAIN.replace("|", ""), errors="backslashreplace"))
        if len(" | ".join(texts)) > _NOTICE_BYTES:
            texts[-1] = f"and {len(notices) - len(texts) + 1} more, which `flowlets run` prints"
            break
    return " | ".join(texts)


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
