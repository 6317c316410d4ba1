"""Finds where a project's endpoints are served, and writes the command that calls one."""

from __future__ import annotations

import fcntl
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from flowlets.disk import explaining
from flowlets.model import values
from flowlets.model.errors import FlowletsError

if TYPE_CHECKING:
    from flowlets.model.pipeline import Pipeline
    from flowlets.project.project import Project

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8750
FORMATS = {
    "json": "application/json",
    "ndjson": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}


def endpoint_names(project: Project) -> dict[str, str]:
    """List the endpoints, by the names of their pipelines. A private pipeline is none."""
    summaries = project.index.of_kind("pipeline").items()
    return {
        name: summary["publish"] for name, summary in summaries if summary.get("publish") and not summary.get("private")
    }


def curl_line(
    project: Project, pipeline: Pipeline, params: Mapping[str, object] | None = None, format: str = "json"
) -> str:
    """Returns a curl command for an endpoint. It asks `flowlets token` for the secret, so it is safe to share."""
    if not pipeline.publish:
        raise FlowletsError(f"a {pipeline.mode} pipeline has no endpoint", "publish it first")
    url = f"{served_at(project)}/v1/pipes/{quote(pipeline.publish)}.{format}"
    if texts := {name: text for name, value in (params or {}).items() if (text := _as_text(value)) is not None}:
        url += "?" + urlencode(texts, quote_via=quote)
    saving = f" -o {shlex.quote(f'{pipeline.publish}.parquet')}" if format == "parquet" else ""
    return f'curl -H "Authorization: Bearer $(flowlets token)" {shlex.quote(url)}{saving}'


def url_of(host: str, port: int) -> str:
    host = {"0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def served_at(project: Project) -> str:
    """Returns the address of the server that is running, else the default one."""
    try:
        with _note(project).open(encoding="utf-8") as note:
            try:
                fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return note.read()
    except FileNotFoundError:
        pass
    return url_of(DEFAULT_HOST, DEFAULT_PORT)


@contextmanager
def announcing(project: Project, url: str) -> Iterator[None]:
    """Notes the server's address while it runs.

    The note counts only while it is locked, so one that a killed server left behind sends no token astray.
    """
    with explaining("write", _note(project)):
        _note(project).unlink(missing_ok=True)
        _note(project).write_text(url, encoding="utf-8")
    with _note(project).open("rb") as note:
        fcntl.flock(note, fcntl.LOCK_SH)
        yield


def _note(project: Project) -> Path:
    return project.cache_folder / "served-at"


def _as_text(value: object) -> str | None:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return None if (plain := values.scalar(value)) is None else values.as_text(plain)


def admin_file(project: Project) -> Path:
    return project.store_folder / "admin.token"


def hashes_file(project: Project) -> Path:
    return project.store_folder / "tokens.json"
