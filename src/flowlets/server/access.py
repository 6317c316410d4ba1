"""Who is calling, and what they may be told."""

from __future__ import annotations

import os

from starlette.exceptions import HTTPException
from starlette.requests import Request

from flowlets.model.errors import FlowletsError
from flowlets.project.addresses import admin_file, hashes_file
from flowlets.project.project import Project
from flowlets.server import tokens
from flowlets.server.endpoints.watch import Look, Watch
from flowlets.server.log import log
from flowlets.server.tokens import Scope, Token


class Authenticator:
    """Reads the tokens again whenever their files change, so a revoked one fails at its next request."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._files = Watch(frozenset(map(os.fspath, (admin_file(project), hashes_file(project)))))
        self._seen: Look | None = None
        self._tokens: list[Token] = []

    def admit(self, request: Request, scope: Scope | None) -> Token:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise _unknown("send the header `Authorization: Bearer TOKEN`; `flowlets token` prints one")
        if not (token := tokens.holder(self._current(), secret.strip())):
            raise _unknown("the token is not valid")
        if scope and not token.allows(scope):
            raise HTTPException(403, f"this needs the scope {scope}, and the token has {' and '.join(token.scopes)}")
        return token

    def _current(self) -> list[Token]:
        if self._files.look(self._project) != self._seen:
            self._seen = self._files.settled_look(self._project)
            try:
                self._tokens = tokens.tokens(self._project)
            except FlowletsError as error:
                self._tokens = []
                log(f"no token is accepted: {error}")
        return self._tokens


def _unknown(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
