"""Who is calling, and what they may be told."""

from __future__ import annotations

from starlette.exceptions import HTTPException
from starlette.requests import Request

from flowlets.disk import FileCache
from flowlets.model.errors import FlowletsError
from flowlets.project.addresses import admin_file, hashes_file
from flowlets.project.project import Project
from flowlets.server import tokens
from flowlets.server.log import log
from flowlets.server.tokens import Scope, Token


class Authenticator:
    """Reads the tokens again whenever their files change, so a revoked one fails at its next request."""

    def __init__(self, project: Project) -> None:
        self._tokens = FileCache([admin_file(project), hashes_file(project)], lambda: _accepted(project))

    def admit(self, request: Request, scope: Scope | None) -> Token:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise _unknown("send the header `Authorization: Bearer TOKEN`; `flowlets token` prints one")
        if not (token := tokens.holder(self._tokens.get(), secret.strip())):
            raise _unknown("the token is not valid")
        if scope and not token.allows(scope):
            raise HTTPException(403, f"this needs the scope {scope}, and the token has {' and '.join(token.scopes)}")
        return token


def _accepted(project: Project) -> list[Token]:
    try:
        return tokens.tokens(project)
    except FlowletsError as error:
        log(f"no token is accepted: {error}")
        return []


def _unknown(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
