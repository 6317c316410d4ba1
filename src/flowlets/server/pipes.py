"""Rows out, and rows in."""

from __future__ import annotations

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from flowlets.build.ingest import ingest, scratch
from flowlets.disk import explaining
from flowlets.engines.duckdb.engine import EngineError
from flowlets.model.errors import FlowletsError
from flowlets.project.addresses import FORMATS
from flowlets.server import bodies, replies
from flowlets.server.context import ServerContext
from flowlets.server.endpoints.service import BadCall, EndpointCall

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


async def read_endpoint(context: ServerContext, request: Request) -> Response:
    name, dot, format = request.path_params["file"].partition(".")
    if format not in FORMATS:
        cause = f"there is no format {format!r}" if dot else "the endpoint's name needs a format after it"
        raise HTTPException(404, f"{cause}; end it in {', '.join(f'.{known}' for known in FORMATS)}")
    call, endpoints = EndpointCall(name, format, bodies.query_pairs(request)), context.endpoints
    known = await context.looks.current(name)
    answer = endpoints.cached(call, known) if known else None
    if answer is None:
        return replies.rows(
            await context.workers.read(request, partial(endpoints.answer, call, known)), FORMATS[format]
        )
    return replies.rows(answer, FORMATS[format])


async def add_events(context: ServerContext, request: Request) -> Response:
    bodies.options(request, ())
    source, key = request.path_params["source"], request.headers.get("idempotency-key")
    media_type = bodies.content_type(request).get_content_type()
    if not (format := EVENT_TYPES.get(media_type)):
        known = "application/x-ndjson, application/json, text/csv or application/vnd.apache.parquet"
        raise HTTPException(400, f"the Content-Type must be {known}, not {media_type}")
    project = context.endpoints.project
    with scratch(project) as folder:
        body = folder / f"body.{format}"
        with explaining("keep", _BODY), body.open("wb") as file:
            async for chunk in bodies.chunks(request, context.limits.body_bytes):
                file.write(chunk)
        try:
            done = await context.workers.write(
                lambda job: ingest(project, job, source, body, key=key, label=_BODY, update=False)
            )
        except FlowletsError as error:
            # An error in what the caller sent is theirs to see. One in a file of the project is not.
            if error.place.file in (None, _BODY) and not isinstance(error, EngineError):
                raise BadCall(error.cause, error.fix, error.place) from None
            raise
    batch = done.batch
    return replies.document(
        {
            "source": done.source,
            "batch": batch.number,
            "rows": batch.rows,
            "rejected": batch.rejected,
            "repeated": done.repeated,
        }
    )
