"""The route that reads an endpoint."""

from __future__ import annotations

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from flowlets.project.addresses import FORMATS
from flowlets.project.tokens import Token
from flowlets.server import bodies, replies
from flowlets.server.access import notices_for, require
from flowlets.server.context import ServerContext
from flowlets.server.endpoints.calls import EndpointCall, EndpointNotFound


async def read_endpoint(context: ServerContext, request: Request, token: Token) -> Response:
    name, dot, format = request.path_params["file"].partition(".")
    require(token, f"read:{name}")
    if format not in FORMATS:
        cause = f"there is no format {format!r}" if dot else "the URL needs a format after the endpoint's name"
        raise HTTPException(404, f"{cause}; end it in {', '.join(f'.{known}' for known in FORMATS)}")
    call, endpoints = EndpointCall(name, format, bodies.query_pairs(request)), context.endpoints
    known = await endpoints.current_soon(name)
    answer = endpoints.from_memory(call, known) if known else None
    try:
        answer = answer or await context.workers.read(request, partial(endpoints.answer, call, known))
    except EndpointNotFound as error:
        error.fix = error.fix if token.allows("read") else None  # it names other endpoints
        raise
    notices = notices_for(endpoints.project, token, answer.messages) if answer.messages else []
    return replies.rows(answer.body, FORMATS[format], endpoints.ages(name) + notices)
