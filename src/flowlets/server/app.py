"""The routes, each behind its scope, and the one place where an error becomes a response."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from flowlets.model.errors import Cancelled, FlowletsError, TimedOut
from flowlets.project.tokens import Token
from flowlets.server import events, library, openapi, pipes, replies
from flowlets.server.access import Authenticator
from flowlets.server.context import ServerContext
from flowlets.server.endpoints.calls import BadCall, EndpointNotFound
from flowlets.server.log import log

Handler = Callable[[ServerContext, Request, Token], Awaitable[Response]]

# In a scope, `*` is a route whose handler decides what a narrow token may reach.
ROUTES: list[tuple[str, str, str, Handler]] = [
    ("GET", "/v1/pipes/{file}", "read:*", pipes.read_endpoint),
    ("POST", "/v1/events/{source}", "append:*", events.add_events),
    ("GET", "/v1/flowlets", "read", library.list_flowlets),
    ("GET", "/v1/flowlets/{id}", "read", library.show_flowlet),
    ("GET", "/v1/flowlets/{id}/versions/{version}", "read", library.show_flowlet),
    ("GET", "/v1/openapi.json", "read:*", openapi.describe_api),
    ("POST", "/v1/flowlets", "admin", library.save_flowlet),
    ("POST", "/v1/push", "admin", library.push_files),
]

_STATUSES = {EndpointNotFound: 404, BadCall: 400, TimedOut: 504}


def application(context: ServerContext, origins: Sequence[str] = ()) -> ASGIApp:
    """Make the API. Web pages of `origins` may call it."""
    gate = Authenticator(context.endpoints.project)

    def guarded(scope: str | None, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            token = None
            try:
                token = gate.admit(request, scope)
                return await handler(context, request, token)
            except HTTPException as refusal:
                return replies.error(refusal.status_code, refusal.detail, refusal.headers)
            except FlowletsError as error:
                return _explained(error, request, token)
            except Cancelled:
                return replies.error(503, "the server is shutting down")
            except ClientDisconnect:
                return replies.error(400, "the client left")

        return respond

    async def elsewhere(request: Request, _: Exception) -> Response:
        return await guarded(None, _no_route)(request)

    routes = [Route(path, guarded(scope, handler), methods=[method]) for method, path, scope, handler in ROUTES]
    app = Starlette(
        routes=[*routes, Route("/health", _health)], exception_handlers={404: elsewhere, 405: elsewhere, 500: _crashed}
    )
    app.router.redirect_slashes = False
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "HEAD", "POST"),
        allow_headers=("Authorization", "Content-Encoding", "Idempotency-Key"),
        expose_headers=(replies.NOTICE_HEADER,),
    )


def _explained(error: FlowletsError, request: Request, token: Token | None) -> Response:
    """Turn an error into a reply. One in the project can quote its files and rows, which only an admin may see."""
    if status := _STATUSES.get(type(error)):
        return replies.error(status, str(error))
    log(f"{request.method} {request.url.path}: {error}")
    hidden = (
        "an error in the project or its data, not in this request; see the server's log, or call with an admin token"
    )
    return replies.error(500, str(error) if token and token.allows("admin") else hidden)


async def _health(_: Request) -> Response:
    return replies.document({"status": "ok"})


async def _no_route(_: ServerContext, request: Request, _token: Token) -> Response:
    path = request.scope["path"]
    methods = {method for route in request.app.routes if route.path_regex.match(path) for method in route.methods}
    if not methods:
        return replies.error(404, f"there is no route {path}; /v1/openapi.json lists them")
    allowed = ", ".join(sorted(methods))
    return replies.error(405, f"{path} takes {allowed}, not {request.method}", {"Allow": allowed})


async def _crashed(_request: Request, _error: Exception) -> Response:
    return replies.error(500, "a bug in Flowlets itself; the server's log has the details")
