"""The tokens of the HTTP API. Only the admin token is kept as it is; of the others, the store has a hash."""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import re
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from flowlets.disk import explaining, locked, write_file
from flowlets.model.errors import FlowletsError, Location, NotFound, nearest, suggest
from flowlets.model.job import Job
from flowlets.model.names import to_id
from flowlets.model.values import read_timestamp
from flowlets.project.addresses import admin_file, endpoint_names, hashes_file
from flowlets.project.project import Project

VARIABLE = "FLOWLETS_TOKEN"
_OWN = "admin"  # the name of the token that `serve` makes
_SCOPE = re.compile(r"admin|(read|append)(:[^\W\d]\w*)?")
_SPAN = re.compile(r"([0-9]{1,5}) ?(s|seconds?|m|minutes?|h|hours?|d|days?|w|weeks?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Token(NamedTuple):
    name: str
    scopes: list[str]  # admin, read, append, read:ENDPOINT or append:SOURCE
    created_at: str | None  # in UTC
    hash: str
    expires_at: str | None = None  # in UTC

    def allows(self, scope: str) -> bool:
        """Whether it has a scope, or a wider one."""
        wider = ("admin", scope.partition(":")[0], scope.lower())
        return any(own.lower() in wider for own in self.scopes)

    def allows_some(self, kind: str) -> bool:
        """Whether it may read, or append to, anything at all."""
        return any(own.partition(":")[0] in ("admin", kind) for own in self.scopes)

    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= _spelt(datetime.now(UTC))


def admin_secret(project: Project) -> str:
    """Return the admin token of the environment, else the project's own, which is made if need be."""
    if secret := _from_environment() or _private_text(admin_file(project)):
        return secret
    with locked(_lock_file(project)):
        if not (secret := _private_text(admin_file(project))):
            write_file(admin_file(project), (secret := _new_secret()) + "\n", private=True)
    return secret


def create(project: Project, job: Job, name: str, scopes: Iterable[str], expires: str | None = None) -> str:
    """Make a token and return its secret, which cannot be had again. `expires` is a span, a date or a time."""
    if to_id(name) != name.lower().replace("_", "-") or not 0 < len(name) <= 60:
        raise FlowletsError(f"{name!r} cannot name a token", "use up to 60 letters, digits, - and _")
    scopes = [_checked(project, job, scope) for scope in dict.fromkeys(scopes)] or ["read"]
    secret, now = _new_secret(), datetime.now(UTC)
    expires_at = None if expires is None else _spelt(_expiry(expires, now))
    with locked(_lock_file(project)):
        made = _made(project)
        if name.lower() in (_OWN, VARIABLE.lower(), *(token.name.lower() for token in made)):
            raise FlowletsError(f"the name {name!r} is taken", "choose another, or revoke that token first")
        _save(project, [*made, Token(name, scopes, _spelt(now), _hashed(secret), expires_at)])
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


def _checked(project: Project, job: Job, scope: str) -> str:
    """Refuse what is not a scope, and tell of a name that nothing has yet, since it may be a misspelling."""
    if not _SCOPE.fullmatch(scope):
        raise FlowletsError(f"{scope!r} is not a scope", "use read, append, admin, read:ENDPOINT or append:SOURCE")
    kind, _, name = scope.partition(":")
    if name:
        known = list(endpoint_names(project).values()) if kind == "read" else project.catalog.names("source")
        if name.lower() not in map(str.lower, known):
            near = nearest(name, known)
            noun = "endpoint" if kind == "read" else "source"
            job.notice(f"there is no {noun} {name!r} yet" + (f"; did you mean {near!r}?" if near else ""))
    return scope


def _expiry(text: str, now: datetime) -> datetime:
    if span := _SPAN.fullmatch(text.strip().lower()):
        moment = now + timedelta(seconds=int(span[1]) * _SECONDS[span[2][0]])
    elif given := read_timestamp(text):
        moment = given.replace(tzinfo=given.tzinfo or UTC)
    else:
        raise FlowletsError(f"{text!r} is not a length of time or a date", "write 12h, 30d or a date: 2030-01-31")
    if moment <= now:
        raise FlowletsError(f"the token would have expired already, at {_spelt(moment)} UTC")
    return moment


def _spelt(moment: datetime) -> str:
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "seconds")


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
