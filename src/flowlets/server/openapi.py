"""The API as an OpenAPI 3.1 document, with a path for each of the project's endpoints."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from flowlets.build.binding import bound
from flowlets.build.planning import planning
from flowlets.build.session import Session
from flowlets.build.synthetic_input import synthetic_arguments
from flowlets.model.errors import FlowletsError, MissingArgument
from flowlets.model.job import Job
from flowlets.model.params import NAME_TYPES, Param
from flowlets.model.pipeline import Pipeline
from flowlets.model.tables import Column
from flowlets.model.types import INSTANT, is_integer, is_list, is_number
from flowlets.model.version import VERSION
from flowlets.project.addresses import FORMATS, endpoint_names
from flowlets.project.catalog import Loaded
from flowlets.project.project import Project
from flowlets.project.tokens import Token
from flowlets.server import bodies, replies
from flowlets.server.context import ServerContext
from flowlets.server.endpoints.calls import callers_params
from flowlets.server.events import EVENT_TYPES

Node = dict[str, Any]

_TEXT, _BOOLEAN, _OBJECT = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_PARAM_TYPES = {"number": {"type": "number"}, "boolean": _BOOLEAN, "date": {**_TEXT, "format": "date"}}
_KINDS = {"BOOLEAN": "boolean", "BIGNUM": "integer"}
_FORMATS = {"DATE": "date", INSTANT: "date-time", "UUID": "uuid"}
_ERRORS = {
    "400": "A mistake in the request.",
    "401": "No valid token.",
    "403": "The token lacks the scope.",
    "404": "There is no such thing.",
    "405": "The route does not take this method.",
    "408": "The request came too slowly.",
    "413": "The body is too large.",
    "415": "The body's type, charset or encoding is not taken.",
    "500": "An error in the project or its data.",
    "504": "The query ran past its time limit.",
}


async def describe_api(context: ServerContext, request: Request, token: Token) -> Response:
    bodies.options(request, ())
    return replies.document(
        await context.workers.read(request, lambda job: _api(context.endpoints.project, job, token))
    )


def _api(project: Project, job: Job, token: Token) -> Node:
    error = {"type": "object", "required": ["error"], "properties": {"error": _TEXT}}
    content = {"application/json": {"schema": error}}
    return {
        "openapi": "3.1.0",
        "info": {"title": project.name, "version": VERSION},
        "security": [{"token": []}],
        "paths": {**_endpoint_paths(project, job, token), **_fixed_paths()},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {status: {"description": text, "content": content} for status, text in _ERRORS.items()},
        },
    }


def _endpoint_paths(project: Project, job: Job, token: Token) -> Node:
    paths = {}
    with planning(project, job, binding_only=True) as session:
        for name, endpoint in endpoint_names(project).items():
            job.raise_if_cancelled()
            if not token.allows(f"read:{endpoint}"):
                continue
            loaded, columns = project.catalog.pipeline(name), tuple[Column, ...]()
            with suppress(FlowletsError):  # calling it says what is wrong
                columns = bound(session, loaded).result().columns
            params = [_param(param, _is_needed(session, loaded, param)) for param in callers_params(loaded.value)]
            for format in FORMATS:
                paths[f"/v1/pipes/{endpoint}.{format}"] = {"get": _endpoint(loaded.value, params, columns, format)}
    return paths


def _is_needed(session: Session, pipeline: Loaded[Pipeline], param: Param) -> bool:
    """Whether a call fails without the param, both with the other params and without them."""
    if param.default is not None:
        return False
    others = {name: value for name, value in synthetic_arguments(pipeline.value.params).items() if name != param.name}
    try:
        return all(
            any(isinstance(error, MissingArgument) for error in session.pipeline(pipeline, given).errors())
            for given in (others, {})
        )
    except FlowletsError:
        return False


def _endpoint(pipeline: Pipeline, params: list[Node], columns: tuple[Column, ...], format: str) -> Node:
    row = {"type": "object", "properties": {column.name: _cell(column.type) for column in columns}}
    meta = {"type": "array", "items": {"type": "object", "properties": {"name": _TEXT, "type": _TEXT}}}
    properties = {"meta": meta, "data": {"type": "array", "items": row}, "rows": {"type": "integer"}}
    content = {FORMATS[format]: {"schema": {"type": "object", "properties": properties}} if format == "json" else {}}
    summary = pipeline.description or f"The rows of {pipeline.publish}"
    operation = _operation(f"read_{pipeline.publish}_{format}", summary, f"read:{pipeline.publish}", params, content)
    notices = {"description": "What the run had to tell, such as rejected rows.", "schema": _TEXT}
    operation["responses"]["200"]["headers"] = {replies.NOTICE_HEADER: notices}
    return operation


def _cell(type_name: str) -> Node:
    if is_list(type_name) or type_name.startswith("TUPLE"):
        return {"type": ["array", "null"], "description": type_name}
    if type_name.startswith(("STRUCT", "MAP", "UNION", "JSON", "VARIANT")):
        return {"description": type_name}
    kind = _KINDS.get(type_name) or (
        "integer" if is_integer(type_name) else "number" if is_number(type_name) else "string"
    )
    format = {"format": _FORMATS[type_name]} if type_name in _FORMATS else {}
    return {"type": [kind, "null"], "description": type_name, **format}


def _param(param: Param, required: bool) -> Node:
    def shown(raw: object) -> object:
        value = param.argument(raw).value
        return ",".join(value) if isinstance(value, tuple) else value

    schema: Node = dict(_PARAM_TYPES.get(param.type, _TEXT))
    if param.choices and param.type != "columns":
        schema["enum"] = param.choices if param.type in NAME_TYPES else list(map(shown, param.choices))
    if param.default is not None and (default := shown(param.default)) is not None:
        schema["default"] = default
    return _parameter(param.name, "query", param.description or f"A {param.type}.", schema) | {"required": required}


def _fixed_paths() -> Node:
    source = _parameter("source", "path", "A stored source. A missing one is created from the batch.")
    key = _parameter("Idempotency-Key", "header", "Makes a retry harmless.")
    id, number = _parameter("id", "path", "Its id or name."), _parameter("version", "path", "A number or a tag.")
    archived = _parameter("archived", "query", "List the archived ones too.", _BOOLEAN)
    message = _parameter("message", "query", "What changed, and why.")
    dry_run = _parameter("dry_run", "query", "Validate, and write nothing.", _BOOLEAN)
    name = _parameter("name", "query", "The file's name, if the body is one file.")
    files = {"type": "object", "properties": {"files": {"type": "object", "additionalProperties": _TEXT}}}
    pushed = {"application/json": {"schema": files}, "multipart/form-data": {}, "application/yaml": {}}
    definition = {"application/json": {"schema": _OBJECT}, "application/toml": {}}
    events: Node = {media_type: {} for media_type in EVENT_TYPES}
    return {
        "/v1/events/{source}": {
            "post": _operation("add_events", "Append one batch of rows", "append", [source, key], body=events)
        },
        "/v1/flowlets": {
            "get": _operation("list_flowlets", "The flowlets and fragments", "read", [archived]),
            "post": _operation("save_flowlet", "Save the next version", "admin", [message], body=definition),
        },
        "/v1/flowlets/{id}": {"get": _operation("show_flowlet", "Its newest version and its history", "read", [id])},
        "/v1/flowlets/{id}/versions/{version}": {
            "get": _operation("show_version", "One version", "read", [id, number])
        },
        "/v1/push": {
            "post": _operation("push", "Add sources and pipelines, all or none", "admin", [dry_run, name], body=pushed)
        },
        "/health": {
            "get": {"operationId": "health", "security": [], "responses": {"200": {"description": "The server is up."}}}
        },
        "/v1/openapi.json": {"get": _operation("describe_api", "This document", "read", [])},
    }


def _operation(
    id: str, summary: str, scope: str, parameters: list[Node], content: Node | None = None, body: Node | None = None
) -> Node:
    success = {"description": "Success.", "content": content or {"application/json": {"schema": _OBJECT}}}
    errors = {status: {"$ref": f"#/components/responses/{status}"} for status in _ERRORS}
    return {
        "operationId": id,
        "summary": summary,
        "description": f"Needs the scope {scope}.",
        "parameters": parameters,
        **({"requestBody": {"required": True, "content": body}} if body else {}),
        "responses": {"200": success, **errors},
    }


def _parameter(name: str, where: str, description: str, schema: Node = _TEXT) -> Node:
    return {"name": name, "in": where, "description": description, "required": where == "path", "schema": schema}
