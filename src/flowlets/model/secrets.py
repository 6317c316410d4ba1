"""Reads secrets from the environment, and keeps their values out of all that is shown or stored.

The plan works with a secret's real value, so rows are right whatever an op does with it. Every value that was read is
remembered here, and `redact` takes it out of messages, printed SQL and the names of things.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any

PREFIX = "secret."  # of the placeholder that stands for one in ops: ${secret.NAME}
STAND_IN = "stand-in-for-a-secret-0123456789"  # for binding columns and for tests, which need no real one

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SHORT = 6  # a shorter value is likely to be part of other words

_revealed: dict[str, str] = {}  # value -> what it is called


def secret_name(raw: object) -> str | None:
    """Return NAME if `raw` is the table { secret = "NAME" }."""
    name = raw.get("secret") if isinstance(raw, dict) and len(raw) == 1 else None
    return name if isinstance(name, str) and _NAME.fullmatch(name) else None


def as_typed(text: str) -> str | dict[str, str]:
    """Read an argument that the project's own user typed, where { secret = "NAME" } is a secret. Not for HTTP."""
    found = re.fullmatch(r"""\s*\{\s*secret\s*=\s*["']?(\w+)["']?\s*\}\s*""", text)
    return {"secret": found[1]} if found else text


def secrets_in(data: Any) -> list[str]:
    """List the secrets that a definition's table asks for, anywhere in it."""
    if name := secret_name(data):
        return [name]
    if isinstance(data, dict | list):
        parts = [*data, *data.values()] if isinstance(data, dict) else data
        return sorted({name for part in parts for name in secrets_in(part)})
    return re.findall(r"\$\{\s*secret\.([^{}\s]*)", data) if isinstance(data, str) else []


def remember(value: str, name: str) -> None:
    """Have `redact` hide `value` from now on. Also for a part of a secret, such as the password in a URL."""
    if value:
        _revealed[value] = name


def split(text: str) -> list[str]:
    """Cut `text` at the secrets in it: plain text at even places, and the name of a secret at odd ones."""
    if not _revealed:
        return [text]
    names = dict(_revealed)
    pattern, spellings = _pattern(tuple(names))
    return [names[spellings[part]] if index % 2 else part for index, part in enumerate(pattern.split(text))]


def is_in(text: str | None) -> bool:
    """Tell whether `text` has a secret in it."""
    return len(split(text or "")) > 1


def redact(text: str) -> str:
    """Replace each secret's value by its name."""
    return "".join(f"<secret {part}>" if index % 2 else part for index, part in enumerate(split(text)))


def disguised(text: str) -> str:
    """Return text that differs wherever `text` does, and that is safe to hash into a key which is stored."""
    return slow_digest(text) if is_in(text) else text


@lru_cache(maxsize=256)
def slow_digest(value: str) -> str:
    """Digest a secret, so that a new value shows and guessing the old one is costly."""
    import hashlib

    return hashlib.pbkdf2_hmac("sha256", value.encode(errors="surrogatepass"), b"flowlets", 100_000).hex()[:20]


def from_environment(name: str) -> str | None:
    """Read a secret. An empty variable counts as none: that is what CI gives for a secret that it withholds."""
    value = os.environ.get(name) or None
    remember(value or "", name)
    return value


@lru_cache(maxsize=4)
def _pattern(values: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    """Also finds a value as Python and SQL quote it."""
    spellings = {spelt: value for value in values for spelt in (repr(value)[1:-1], value.replace("'", "''"))}
    spellings |= {value: value for value in values}
    choices = (
        re.escape(spelt) if len(spelt) >= _SHORT else rf"(?<!\w){re.escape(spelt)}(?!\w)"
        for spelt in sorted(spellings, key=len, reverse=True)
    )
    return re.compile(f"({'|'.join(choices)})"), spellings
