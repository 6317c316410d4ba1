"""How things are named, and how names and text are written in SQL."""

from __future__ import annotations

import re
import unicodedata

from flowlets.model.errors import FlowletsError

_IDENTIFIER = re.compile(r"[^\W\d]\w{0,119}")
_FOLDERS = ("flowlets", "fragments", "pipelines", "sources")


def identifier(name: str) -> str:
    """Return `name`, if a source, pipeline, step, endpoint or param can be called that."""
    if not _IDENTIFIER.fullmatch(name):
        raise FlowletsError(
            f"{name!r} is not an identifier: up to 120 letters, digits and _, with no digit first",
            f"try {to_identifier(name)!r}",
        )
    return name


def to_identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFC", text).lower()).strip("_")[:100] or "data"
    return f"_{name}" if name[0].isdigit() else name


def to_id(name: str) -> str:
    """Make the id of a flowlet or fragment: "Dedupe by key" is dedupe-by-key."""
    return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", name).lower()).strip("-")


def used_id(name: str) -> str:
    """Make the id of what a step uses. That of a library's flowlet or fragment is LIBRARY/ID."""
    library, slash, own = name.partition("/")
    return name if slash and library and own and to_id(own) == own and is_library_name(library) else to_id(name)


def is_library_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z][a-z0-9_-]{0,59}", name)) and name not in _FOLDERS


def scheme_of(address: str | None) -> str | None:
    """Return `s3` for s3://bucket/key, and None for a local path."""
    scheme, found, _ = (address or "").partition("://")
    return scheme.lower() if found else None


def split_version(reference: str) -> tuple[str, str | None]:
    """Split NAME@2 into its name and its version, tag or commit."""
    name, at, version = reference.rpartition("@")
    return (name, version) if at else (reference, None)


def version_number(version: str) -> int | None:
    """Return 2 for "2" or "v2"; None for a tag or a commit."""
    number = re.fullmatch(r"[vV]?([0-9]{1,6})", version)
    return int(number[1]) if number else None


def name_key(name: str) -> str:
    """What two column names share if they are the same name: letter case and Unicode form do not count."""
    return (name if name.isascii() else unicodedata.normalize("NFC", name)).lower()


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    # SQL text ends at a NUL.
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted
