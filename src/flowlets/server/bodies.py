"""The query string and the body of a request."""

from __future__ import annotations

import zlib
from collections.abc import AsyncIterator, Collection
from email.message import Message
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request

from flowlets.model.errors import suggest
from flowlets.model.values import read_boolean

_PIECE = 2**20


def query_pairs(request: Request) -> tuple[tuple[str, str], ...]:
    try:
        return tuple(parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise HTTPException(400, "the query string is not UTF-8") from None


def options(request: Request, known: Collection[str]) -> dict[str, str]:
    """Read the query string, and refuse a misspelt option: `?dryrun=1` would push."""
    given = dict(query_pairs(request))
    for name in given.keys() - known:
        raise HTTPException(400, f"unknown option {name!r}; {suggest(name, known) or 'this route takes none'}")
    return given


def flag(given: dict[str, str], name: str) -> bool:
    text = given.get(name, "false")
    if (value := {"": True, "1": True, "0": False}.get(text, read_boolean(text))) is None:
        raise HTTPException(400, f"{name} is true or false, not {text!r}")
    return value


def content_type(request: Request) -> Message:
    """Read the Content-Type with its parameters, such as the charset."""
    header = Message()
    header["content-type"] = request.headers.get("content-type", "application/octet-stream")
    return header


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Yield the body. The limit holds for it as it is sent, and as it unpacks."""
    declared = request.headers.get("content-length", "")
    _refuse_over(int(declared) if declared.isdecimal() else 0, limit)
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(400, f"the Content-Encoding {encoding!r} is not supported; use gzip, or none")
    sent = _limited(request.stream(), limit)
    async for chunk in _limited(_unpacked(sent), limit) if encoding == "gzip" else sent:
        yield chunk


async def whole(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in chunks(request, limit)])


async def _limited(stream: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in stream:
        _refuse_over(size := size + len(chunk), limit)
        yield chunk


async def _unpacked(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    member = zlib.decompressobj(wbits=31)
    try:
        async for rest in stream:
            while rest:
                member = zlib.decompressobj(wbits=31) if member.eof else member
                yield member.decompress(rest, _PIECE)
                rest = member.unused_data if member.eof else member.unconsumed_tail
        yield member.flush()
    except zlib.error:
        raise HTTPException(400, "the body is not gzip, though its Content-Encoding says so") from None
    if not member.eof:
        raise HTTPException(400, "the gzip body is cut short")


def _refuse_over(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the body is over the limit of {limit:,} bytes")
