"""Decides who is calling, and what they may be told."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from starlette.exceptions import HTTPException
from starlette.requests import Request

from flowlets.connectors.writers.hazards import UnsafeCell
from flowlets.disk import FileCache
from flowlets.model.errors import FlowletsError
from flowlets.model.events import LastGoodRows, Message, RowsRejected, RowsWarned
from flowlets.project import tokens
from flowlets.project.addresses import admin_file, hashes_file
from flowlets.project.project import Project
from flowlets.project.tokens import Token
from flowlets.server.log import log

_QUOTED = re.compile(r"""'(\w+)'|(?<!\w)['"]""")


class Authenticator:
    """Reads the tokens again whenever their files change, so a revoked one fails at its next request."""

    def __init__(self, project: Project) -> None:
        self._tokens = FileCache([admin_file(project), hashes_file(project)], lambda: _accepted(project))

    def admit(self, request: Request, scope: str | None) -> Token:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise _unknown("send the header `Authorization: Bearer TOKEN`; `flowlets token` prints one")
        if not (token := tokens.holder(self._tokens.get(), secret.strip())):
            raise _unknown("the token is not valid")
        if token.has_expired():
            raise _unknown(f"the token expired at {token.expires_at} UTC")
        kind, is_narrow, _ = (scope or "").partition(":")
        if kind and not (is_narrow and token.allows_some(kind)):
            require(token, kind)
        return token


def require(token: Token, scope: str) -> None:
    if not token.allows(scope):
        raise HTTPException(403, f"this needs the scope {scope}, and the token has {' and '.join(token.scopes)}")


def notices_for(project: Project, token: Token, messages: Iterable[Message]) -> list[str]:
    """Word a read's messages. A notice may quote cells that the endpoint does not give, so only an admin gets those."""
    return [str(message) if token.allows("admin") else _without_cells(project, message) for message in messages]


def _without_cells(project: Project, message: Message) -> str:
    """Cut a notice at the first thing that it quotes, other than the name of a source or a pipeline."""
    if isinstance(message, LastGoodRows):
        return str(replace(message, error="an admin token gets the reason"))
    notice = str(message)
    for quoted in () if isinstance(message, RowsRejected | RowsWarned | UnsafeCell) else _QUOTED.finditer(notice):
        name = quoted[1] or ""
        if not (project.catalog.find("source", name) or project.catalog.find("pipeline", name)):
            return f"{notice[: quoted.start()]}... (an admin token gets the whole notice)"
    return notice


def _accepted(project: Project) -> list[Token]:
    try:
        return tokens.tokens(project)
    except FlowletsError as error:
        log(f"no token is accepted: {error}")
        return []


def _unknown(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
