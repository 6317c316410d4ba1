"""The routes, each behind its scope, and the one place where an error becomes a response."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from flowlets.model.errors import Cancelled, FlowletsError, MissingArgument, TimedOut
from flowlets.plan.sql.templates import BadValue
from flowlets.server import library, openapi, pipes, replies
from flowlets.server.access import Authenticator
from flowlets.server.context import ServerContext
from flowlets.server.endpoints.service import BadCall, EndpointNotFound
from flowlets.server.log import log
from flowlets.server.tokens import Scope, Token

Handler = Callable[[ServerContext, Request], Awaitable[Response]]

ROUTES: list[tuple[str, str, Scope, Handler]] = [
    ("GET", "/v1/pipes/{file}", "read", pipes.read_endpoint),
    ("POST", "/v1/events/{source}", "append", pipes.add_events),
    ("GET", "/v1/flowlets", "read", library.list_flowlets),
    ("GET", "/v1/flowlets/{id}", "read", library.show_flowlet),
    ("GET", "/v1/flowlets/{id}/versions/{version}", "read", library.show_flowlet),
    ("GET", "/v1/openapi.json", "read", openapi.describe_api),
    ("POST", "/v1/flowlets", "admin", library.save_flowlet),
    ("POST", "/v1/push", "admin", library.push_files),
]


def application(context: ServerContext) -> Starlette:
    gate = Authenticator(context.endpoints.project)

    def guarded(scope: Scope | None, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            token = None
            try:
                token = gate.admit(request, scope)
                return await handler(context, request)
            except HTTPException as refusal:
                return replies.error(refusal.status_code, refusal.detail, refusal.headers)
            except FlowletsError as error:
                return _explained(error, request, token)
            except Cancelled:
                return replies.error(504, "the server is shutting down")
            except ClientDisconnect:
                return replies.error(400, "the client left")

        return respond

    async def elsewhere(request: Request, _: Exception) -> Response:
        return await guarded(None, _no_route)(request)

    app = Starlette(
        routes=[Route(path, guarded(scope, handler), methods=[method]) for method, path, scope, handler in ROUTES],
        exception_handlers={404: elsewhere, 405: elsewhere, 500: _crashed},
    )
    app.router.redirect_slashes = False
    return app


def _explained(error: FlowletsError, request: Request, token: Token | None) -> Response:
    """Turn an error into a reply. One in the project can quote its files and rows, which only an admin may see."""
    is_admin = token is not None and token.allows("admin")
    if isinstance(error, EndpointNotFound | BadCall | TimedOut):
        return replies.error(
            404 if isinstance(error, EndpointNotFound) else 504 if isinstance(error, TimedOut) else 400, str(error)
        )
    if isinstance(error, MissingArgument | BadValue) and not is_admin:
        return replies.error(400, str(FlowletsError(error.cause, error.fix)))
    log(f"{request.method} {request.url.path}: {error}")
    hidden = "the request failed; the server's log says why, and so does the same request with an admin token"
    return replies.error(400, str(error) if is_admin else hidden)


async def _no_route(_: ServerContext, request: Request) -> Response:
    return replies.error(404, f"there is no route {request.method} {request.url.path}; /v1/openapi.json lists them")


async def _crashed(_request: Request, _error: Exception) -> Response:
    return replies.error(500, "a fault in flowlets itself; the server's log has the details")
