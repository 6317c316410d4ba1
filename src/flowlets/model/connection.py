"""A named database or bucket, under [connections] in flowlets.toml."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from urllib.parse import unquote

from pydantic import Field

from flowlets.model import secrets
from flowlets.model.base import Model, Secret
from flowlets.model.errors import FlowletsError


class Connection(Model):
    url: str | Secret = Field(description="postgresql://…, mysql://… or s3://bucket.")
    password: str | Secret | None = Field(None, description="For a database, if the URL has none.")
    endpoint: str | Secret | None = Field(None, description="For a bucket that is not at AWS.")
    region: str | Secret | None = None
    key_id: str | Secret | None = None
    key: str | Secret | None = None
    instance_role: bool = Field(False, description="Lets a bucket use the role of the machine.")

    def value(self, key: str) -> str | None:
        """Read a field. From now on, messages hide the passwords in it."""
        given = getattr(self, key)
        text: str | None = given.reveal() if isinstance(given, Secret) else given
        if text and key == "url":
            for password in passwords_in(text):
                secrets.remember(password, "password")
                with suppress(ValueError):
                    secrets.remember(unquote(password, errors="strict"), "password")
        elif text and key in ("password", "key") and not isinstance(given, Secret):
            secrets.remember(text, key)
        return text


def passwords_in(url: str) -> list[str]:
    """Find the passwords in a URL as they are spelt, and their pieces, which a driver shows if it misreads the URL."""
    found = re.findall(r"^[^/]*//[^:/@]*:(.+)@", url, re.DOTALL) + re.findall(r"[?&\s]\w*password=([^&\s]+)", url)
    return [*found, *(piece for password in found for piece in re.split("[@/?#:]", password) if len(piece) > 3)]


def address_of(path: str | None, connection: str | None, table: str | None) -> str:
    place = path or connection or ""
    return f"{place}:{table}" if table else place


def storage_options(connection: Connection | None) -> dict[str, str]:
    """Give the settings of an S3 client: the connection's, and else those of the AWS_* variables."""
    variables = {
        "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
        "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
        "key_id": ("AWS_ACCESS_KEY_ID",),
        "key": ("AWS_SECRET_ACCESS_KEY",),
    }
    found = {
        field: (connection and connection.value(field)) or next(filter(None, map(os.environ.get, names)), "")
        for field, names in variables.items()
    }
    if bool(found["key_id"]) != bool(found["key"]):
        raise FlowletsError(
            "it has only one of key_id and key", "give both, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    options = {"aws_endpoint": found["endpoint"], "aws_region": found["region"] or "us-east-1"}
    if found["key"]:
        secrets.remember(found["key"], "key")
        options |= {"aws_access_key_id": found["key_id"], "aws_secret_access_key": found["key"]}
    elif not (connection and connection.instance_role):
        options["aws_skip_signature"] = "true"  # or the client would ask the machine's metadata service for keys
    return {key: value for key, value in options.items() if value}
