"""Reads the query string and the body of a request."""

from __future__ import annotations

import asyncio
import time
import zlib
from collections.abc import AsyncIterator, Collection
from email.message import Message
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request

from flowlets.model.errors import suggest
from flowlets.model.values import read_boolean
from flowlets.server.context import Limits

_PIECE = 2**20
_GZIP = b"\x1f\x8b"
_SLOWEST = 1_000  # bytes a second


def query_pairs(request: Request) -> tuple[tuple[str, str], ...]:
    try:
        return tuple(parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise HTTPException(400, "the query string is not UTF-8") from None


def options(request: Request, known: Collection[str]) -> dict[str, str]:
    """Read the query string, and refuse a misspelt option: `?dryrun=1` would push."""
    given = dict(pairs := query_pairs(request))
    if len(given) < len(pairs):
        raise HTTPException(400, "an option is given twice")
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
    if len(set(request.headers.getlist("content-type"))) > 1:
        raise HTTPException(400, "the request has two Content-Types")
    header = Message()
    header["content-type"] = request.headers.get("content-type", "application/octet-stream")
    return header


async def chunks(request: Request, limits: Limits) -> AsyncIterator[bytes]:
    """Yield the body, unpacked if it is gzip. The limit holds for it as it is sent, and as it unpacks."""
    declared, limit = request.headers.get("content-length", ""), limits.body_bytes
    _refuse_over(int(declared) if declared.isdecimal() else 0, limit)
    says_gzip = _says_gzip(request)
    start, sent = await peeked(_limited(_in_time(request.stream(), limits.patience), limit), len(_GZIP))
    async for chunk in _limited(_unpacked(sent), limit) if says_gzip or start.startswith(_GZIP) else sent:
        yield chunk


async def whole(request: Request, limits: Limits, most_bytes: int) -> bytes:
    limits = limits._replace(body_bytes=min(limits.body_bytes, most_bytes))
    return b"".join([chunk async for chunk in chunks(request, limits)])


async def peeked(stream: AsyncIterator[bytes], size: int) -> tuple[bytes, AsyncIterator[bytes]]:
    """Return at least the first `size` bytes of a stream that has so many, and the whole stream."""
    start = b""
    while len(start) < size and (chunk := await anext(stream, None)) is not None:
        start += chunk

    async def again() -> AsyncIterator[bytes]:
        yield start
        async for chunk in stream:
            yield chunk

    return start, again()


def _says_gzip(request: Request) -> bool:
    """Read the headers that change what the body's bytes mean, and refuse those that cannot be honoured."""
    if "content-range" in request.headers:
        raise HTTPException(400, "a body cannot be sent in ranges; send each part as a batch of its own")
    listed = [*request.headers.getlist("content-encoding"), *request.headers.getlist("transfer-encoding")]
    codings = [coding.strip().lower() for coding in ",".join(listed).split(",")]
    codings = [coding for coding in codings if coding not in ("", "identity", "chunked")]
    if codings not in ([], ["gzip"], ["x-gzip"]):
        cause = f"the encoding {', '.join(codings)!r} is not supported; use gzip, or none"
        raise HTTPException(415, cause, {"Accept-Encoding": "gzip"})
    return bool(codings)


async def _in_time(stream: AsyncIterator[bytes], patience: float) -> AsyncIterator[bytes]:
    """Give up on a client that stalls or trickles. Each piece that arrives earns some of the patience back."""
    left = patience
    while True:
        started = time.monotonic()
        try:
            async with asyncio.timeout(left):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise HTTPException(408, "the body came too slowly", {"Connection": "close"}) from None
        if chunk is None:
            return
        left = min(patience, left - (time.monotonic() - started) + len(chunk) / _SLOWEST)
        yield chunk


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
        raise HTTPException(400, "the body is not gzip, or is damaged") from None
    if not member.eof:
        raise HTTPException(400, "the gzip body is cut short")


def _refuse_over(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the body is over the limit of {limit:,} bytes")
