"""The route that stores a body as a batch. It is machine input: nothing is guessed, and no byte is lost."""

from __future__ import annotations

import codecs
from collections.abc import AsyncIterator
from email.message import Message
from functools import partial
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from flowlets.build.ingest import Ingested, ingest, scratch
from flowlets.disk import explaining
from flowlets.engines.duckdb.engine import EngineError, translating
from flowlets.engines.instances import engine_of
from flowlets.model.errors import DiskError, FlowletsError
from flowlets.model.job import Job
from flowlets.project.project import Project
from flowlets.project.tokens import Token
from flowlets.server import bodies, replies
from flowlets.server.access import require
from flowlets.server.context import ServerContext
from flowlets.server.endpoints.calls import BadCall

EVENT_TYPES = {
    "application/x-ndjson": "ndjson",
    "application/ndjson": "ndjson",
    "application/jsonl": "ndjson",
    "application/x-jsonlines": "ndjson",
    "application/json": "json",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/vnd.apache.parquet": "parquet",
    "application/x-parquet": "parquet",
    "application/parquet": "parquet",
}
_BODY = "HTTP body"
_NO_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape")
# The readers go by a file's first bytes, and would unpack these with no bound.
_CONTAINERS = {
    b"\x1f\x8b": "packed twice",
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"PAR1\x15": "Parquet",
}


async def add_events(context: ServerContext, request: Request, token: Token) -> Response:
    source, key = request.path_params["source"], request.headers.get("idempotency-key")
    require(token, f"append:{source}")
    bodies.options(request, ())
    content_type = bodies.content_type(request)
    if not (format := EVENT_TYPES.get(content_type.get_content_type())):
        known = "application/x-ndjson, application/json, text/csv or application/vnd.apache.parquet"
        raise HTTPException(415, f"the Content-Type must be {known}, not {content_type.get_content_type()}")
    reading, chunks = _reading(format, content_type), bodies.chunks(request, context.limits)
    if format != "parquet":
        chunks = _as_utf_8(_plain_text(chunks), _charset(content_type))
    project = context.endpoints.project
    with scratch(project) as folder:
        body = folder / f"body.{format}"
        with explaining("keep", _BODY), body.open("wb") as file:
            async for chunk in chunks:
                file.write(chunk)
        if format == "parquet":
            await context.workers.read(request, partial(_bound_parquet, project, body, context.limits.body_bytes))
        done, notices = await context.workers.write(partial(_store, project, source, body, key, reading))
    counts = {"batch": done.batch.number, "rows": done.batch.rows, "rejected": done.batch.rejected}
    return replies.document({"source": done.source, **counts, "repeated": done.repeated, "notices": notices})


def _store(
    project: Project, source: str, body: Path, key: str | None, reading: dict[str, object], job: Job
) -> tuple[Ingested, list[str]]:
    if (name := project.catalog.find("source", source)) and not project.catalog.source(name).value.is_stored:
        raise BadCall(f"{name!r} is not a stored source, so it cannot take events", "send them under another name")
    if not name and (project.catalog.find("pipeline", source) or project.graph().pipeline_named(source)):
        raise BadCall(f"{source!r} is a pipeline, and a source of that name would hide it", "choose another name")
    try:
        return ingest(project, job, source, body, key=key, label=_BODY, update=False, reading=reading), job.notices
    except FlowletsError as error:
        # An error in what the caller sent is theirs to see. One in a file of the project is not.
        if error.place.file in (None, _BODY) and not isinstance(error, EngineError | DiskError):
            raise BadCall(error.cause, error.fix, error.place) from None
        raise


def _reading(format: str, content_type: Message) -> dict[str, object]:
    """Return the keys that keep the readers from guessing, or from skipping what the source's files had."""
    if format == "parquet":
        return {}
    if format not in ("csv", "tsv"):
        return {"encoding": "utf-8"}
    reading = {"encoding": "utf-8", "skip": 0, "keep_total": True, "keep_blank": True}
    if (header := content_type.get_param("header")) is None:
        return reading
    if str(header).lower() not in ("present", "absent"):
        raise HTTPException(415, f"`header` in the Content-Type is present or absent, not {header!r}")
    return reading | {"header": str(header).lower() == "present"}


def _charset(content_type: Message) -> str:
    charset = content_type.get_content_charset() or "utf-8"
    try:
        b"\0\0\0\0".decode(charset, "ignore")  # refuses the codecs that are not of text
        if codecs.lookup(charset).name not in _NO_CHARSETS:
            return charset
    except (LookupError, ValueError):
        pass
    raise HTTPException(415, f"the charset {charset!r} is unknown; send UTF-8")


async def _plain_text(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    start, chunks = await bodies.peeked(chunks, max(map(len, _CONTAINERS)))
    for magic, what in _CONTAINERS.items():
        if start.startswith(magic):
            raise HTTPException(415, f"the body is {what}, not the text that its Content-Type says; only gzip is taken")
    async for chunk in chunks:
        yield chunk


async def _as_utf_8(chunks: AsyncIterator[bytes], charset: str) -> AsyncIterator[bytes]:
    decoder = codecs.getincrementaldecoder(charset)()
    try:
        async for chunk in chunks:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError:
        fix = "name its charset in the Content-Type, as in `text/csv; charset=windows-1252`"
        raise BadCall(f"the body is not valid {charset.upper()}", fix) from None


def _bound_parquet(project: Project, body: Path, limit: int, job: Job) -> None:
    """Refuse a file that unpacks past the limit. Each value counts as a byte, and text by its length."""
    declared = (
        "SELECT coalesce(greatest(sum(num_values), sum(total_uncompressed_size)), 0) FROM parquet_metadata($file)"
    )
    with engine_of(project).cursor(job) as cursor:
        try:
            with translating():
                file = {"file": str(body.absolute())}
                size = cursor.execute(declared, file).fetchall()[0][0]
                if size <= limit:
                    lengths = "SELECT sum(strlen(CAST(COLUMNS(*) AS VARCHAR))) FROM read_parquet($file)"
                    size = sum(length or 0 for length in cursor.execute(lengths, file).fetchall()[0])
        except EngineError:
            raise BadCall("the body is not a Parquet file that can be read") from None
    if size > limit:
        raise HTTPException(413, f"the body's rows unpack to more than the limit of {limit:,} bytes")
