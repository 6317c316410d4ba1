"""The tokens of the HTTP API. Only the admin token is kept as it is; of the others, the store has a hash."""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from flowlets.disk import explaining, locked, write_file
from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.model.names import to_id
from flowlets.project.addresses import admin_file, hashes_file
from flowlets.project.project import Project

Scope = Literal["read", "append", "admin"]
SCOPES: tuple[Scope, ...] = ("read", "append", "admin")

VARIABLE = "FLOWLETS_TOKEN"
_OWN = "admin"  # the name of the token that `serve` makes


class Token(NamedTuple):
    name: str
    scopes: list[Scope]
    created_at: str | None  # in UTC
    hash: str

    def allows(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes


def admin_secret(project: Project) -> str:
    """Return the admin token of the environment, else the project's own, which is made if need be."""
    if secret := _from_environment() or _private_text(admin_file(project)):
        return secret
    with locked(_lock_file(project)):
        if not (secret := _private_text(admin_file(project))):
            write_file(admin_file(project), (secret := _new_secret()) + "\n", private=True)
    return secret


def create(project: Project, name: str, scopes: Iterable[Scope]) -> str:
    """Make a token and return its secret, which cannot be had again."""
    if to_id(name) != name.lower().replace("_", "-") or not 0 < len(name) <= 60:
        raise FlowletsError(f"{name!r} cannot name a token", "use up to 60 letters, digits, - and _")
    secret, now = _new_secret(), datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
    with locked(_lock_file(project)):
        made = _made(project)
        if name.lower() in (_OWN, VARIABLE.lower(), *(token.name.lower() for token in made)):
            raise FlowletsError(f"the name {name!r} is taken", "choose another, or revoke that token first")
        _save(project, [*made, Token(name, sorted(set(scopes), key=SCOPES.index), now, _hashed(secret))])
    return secret


def revoke(project: Project, name: str) -> None:
    with locked(_lock_file(project)):
        made = _made(project)
        kept = [token for token in made if token.name.lower() != name.lower()]
        if kept != made:
            _save(project, kept)
        elif name.lower() == _OWN and admin_file(project).exists():
            with explaining("remove", admin_file(project)):
                admin_file(project).unlink()
        elif name == VARIABLE:
            raise FlowletsError("this token is set in the environment", f"start `serve` again with another {VARIABLE}")
        else:
            raise NotFound(f"there is no token {name!r}", suggest(name, [token.name for token in tokens(project)]))


def tokens(project: Project) -> list[Token]:
    admins = {VARIABLE: _from_environment(), _OWN: _private_text(admin_file(project))}
    return [Token(name, ["admin"], None, _hashed(secret)) for name, secret in admins.items() if secret] + _made(project)


def holder(known: Iterable[Token], secret: str) -> Token | None:
    """Find the token of a secret. It takes as long whichever token matches, and however nearly."""
    given = _hashed(secret)
    matches = [token for token in known if hmac.compare_digest(token.hash, given)]
    return matches[0] if matches else None


def _lock_file(project: Project) -> Path:
    return project.writable_store() / "tokens.lock"


def _from_environment() -> str:
    return os.environ.get(VARIABLE, "").strip()


def _new_secret() -> str:
    return "flt_" + secrets.token_urlsafe(32)


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()


def _made(project: Project) -> list[Token]:
    file = hashes_file(project)
    try:
        return [Token(**entry) for entry in json.loads(_private_text(file) or "[]")]
    except (ValueError, TypeError):
        raise FlowletsError(
            "the file is damaged", "remove it, and create the tokens again", Location(str(file))
        ) from None


def _save(project: Project, made: list[Token]) -> None:
    write_file(hashes_file(project), json.dumps([token._asdict() for token in made], indent=2) + "\n", private=True)


def _private_text(file: Path) -> str:
    with explaining("read", file):
        if not file.exists():
            return ""
        if file.stat().st_mode & 0o077:
            fix = "remove it to make new tokens, or if nobody has seen it, `chmod 600` it"
            raise FlowletsError("other people can read or change this file", fix, Location(str(file)))
        return file.read_text(encoding="utf-8", errors="replace").strip()
