"""The routes that read and change definitions."""

from __future__ import annotations

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from flowlets.authoring import save
from flowlets.importers.confinement import require_writes_inside
from flowlets.importers.push import push
from flowlets.model import limits
from flowlets.model.errors import DiskError, FlowletsError, Location, NotFound
from flowlets.model.job import Job
from flowlets.model.secrets import secrets_in
from flowlets.model.versioned import Fragment
from flowlets.project import listing
from flowlets.project.documents import decoded
from flowlets.project.project import Project
from flowlets.project.tokens import Token
from flowlets.project.version_store import VersionStore, require_version_store
from flowlets.project.versions import load_version
from flowlets.server import bodies, replies
from flowlets.server.context import ServerContext
from flowlets.server.endpoints.calls import BadCall, EndpointNotFound
from flowlets.server.uploads import pushed_files

Document = dict[str, object]


async def list_flowlets(context: ServerContext, request: Request, _token: Token) -> Response:
    archived = bodies.flag(bodies.options(request, ["archived"]), "archived")
    entries = await context.workers.read(
        request, lambda _: listing.entries(context.endpoints.project, archived=archived)
    )
    data = [
        {"id": entry.name, "kind": entry.kind, "name": entry.title, "version": entry.version, "state": entry.state}
        | {"description": entry.description}
        for entry in entries
        if entry.kind in ("flowlet", "fragment")
    ]
    return replies.document({"data": data, "rows": len(data)})


async def show_flowlet(context: ServerContext, request: Request, _token: Token) -> Response:
    bodies.options(request, ())

    def describe(_: Job) -> Document:
        project = context.endpoints.project
        version_store, number = _version_at(project, request)
        if "version" in request.path_params:
            return _version(version_store, number)
        past = [
            {key: getattr(entry, key) for key in ("version", "saved_at", "author", "message", "tags", "uses")}
            for entry in listing.version_history(project, version_store)
        ]
        return {**_version(version_store, number), "archived": version_store.meta().archived, "versions": past}

    return replies.document(await context.workers.read(request, describe))


async def save_flowlet(context: ServerContext, request: Request, _token: Token) -> Response:
    message = bodies.options(request, ["message"]).get("message", "")
    body = await bodies.whole(request, context.limits, limits.DEFINITION_BYTES)

    def add(project: Project, job: Job) -> Document:
        place = Location("the body", text=decoded(body, "the body"))
        definition = save.definition_in(place, is_json=place.text.lstrip().startswith(("{", "[{")))
        if isinstance(definition, Fragment):
            require_writes_inside(project, definition.steps, place)
        if names := secrets_in(definition.table()):
            raise FlowletsError(
                f"the secret {names[0]} cannot be used in what is sent over HTTP", "save it on the server"
            )
        saved = save.save(project, job, definition, message, place)
        return {"id": saved.id, "version": saved.number, "changed": saved.is_new}

    return await _change(context, add)


async def push_files(context: ServerContext, request: Request, _token: Token) -> Response:
    given = bodies.options(request, ["dry_run", "name"])
    dry_run = bodies.flag(given, "dry_run")
    body = await bodies.whole(request, context.limits, 4 * limits.DEFINITION_BYTES)

    def add(project: Project, job: Job) -> Document:
        files = pushed_files(bodies.content_type(request), body, given.get("name"))
        pushed = push(project, job, files, dry_run=dry_run, remote=True)
        return {"dry_run": dry_run, "pushed": [definition._asdict() for definition in pushed]}

    return await _change(context, add)


async def _change(context: ServerContext, change: Callable[[Project, Job], Document]) -> Response:
    """Change definitions. What refuses the change is the caller's to fix, unless it is the disk or the settings."""

    def work(job: Job) -> Document:
        project = context.endpoints.project
        _ = project.settings
        try:
            return change(project, job) | {"notices": job.notices}
        except DiskError:
            raise
        except FlowletsError as error:
            raise BadCall(error.cause, error.fix, error.place) from None

    return replies.document(await context.workers.write(work))


def _version_at(project: Project, request: Request) -> tuple[VersionStore, int]:
    try:
        version_store = require_version_store(project.catalog, request.path_params["id"])
        return version_store, version_store.number(request.path_params.get("version"))
    except NotFound as missing:
        raise EndpointNotFound(missing.cause, missing.fix) from None


def _version(version_store: VersionStore, number: int) -> Document:
    version = load_version(version_store, number).require_intact()
    stamp = version.stamp.model_dump(exclude={"seal"})
    return {
        "id": version_store.id,
        "kind": version_store.kind,
        "version": number,
        **stamp,
        "definition": version.definition.table(),
    }
