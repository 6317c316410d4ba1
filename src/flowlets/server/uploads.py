"""The files in the body of a push: a form, a JSON object, or just one file."""

from __future__ import annotations

import json
from email.message import Message
from email.parser import BytesParser
from email.policy import HTTP

from flowlets.importers.incoming import UNNAMED
from flowlets.model.errors import FlowletsError, Location
from flowlets.project.documents import decoded

_EXTENSIONS = {"yaml": "yaml", "json": "yaml", "toml": "toml", "sql": "sql"}  # by the end of the media type


def pushed_files(content_type: Message, body: bytes, name: str | None) -> list[Location]:
    media_type = content_type.get_content_type()
    if media_type == "multipart/form-data":
        files = _form(content_type["content-type"], body)
    elif name is None and media_type.endswith("json") and (listed := _listed(decoded(body, "the body"))) is not None:
        files = listed
    else:
        extension = next((known for end, known in _EXTENSIONS.items() if media_type.endswith(end)), None)
        if not extension and "." not in (name or ""):
            fix = (
                'send a form (curl -F file=@top.yaml), JSON such as {"files": {"top.yaml": "…"}}, or add ?name=top.yaml'
            )
            raise FlowletsError(f"a body of the type {media_type} does not say what file it is", fix)
        file = name if name and "." in name else f"{name or UNNAMED}.{extension}"
        files = [Location(file, text=decoded(body, file))]
    for location in files:
        path = str(location.file).replace("\\", "/")
        if path.startswith(("/", "~")) or ".." in path.split("/"):
            raise FlowletsError(
                f"the name {location.file!r} is a path outside the project", "send the file's bare name"
            )
    return files


def _form(header: str, body: bytes) -> list[Location]:
    form = BytesParser(policy=HTTP).parsebytes(f"Content-Type: {header}\r\n\r\n".encode("latin-1") + body)
    if form.defects or not form.is_multipart():
        raise FlowletsError("the form is malformed or cut short")
    files = []
    for part in form.iter_parts():
        content = part.get_payload(decode=True)
        if not (name := part.get_filename()) or not isinstance(content, bytes):
            raise FlowletsError("a part of the form is not a file", "send each as with curl -F file=@top.yaml")
        files.append(Location(name, text=decoded(content, name)))
    return files


def _listed(text: str) -> list[Location] | None:
    """Read `{"files": …}`. None for any other JSON, which may be Airfold's definitions."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        raise FlowletsError("the body is not valid JSON") from None
    if not isinstance(data, dict) or "files" not in data:
        return None
    files = data["files"]
    if len(data) > 1 or not isinstance(files, dict) or not all(isinstance(text, str) for text in files.values()):
        raise FlowletsError("the JSON must have only `files`, with each file's text by its name")
    return [
        Location(name, text=decoded(content.encode(errors="surrogatepass"), name)) for name, content in files.items()
    ]
