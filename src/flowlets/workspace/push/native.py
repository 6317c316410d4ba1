"""Pushed TOML, which is kept as it is written, and pushed queries."""

from __future__ import annotations

from flowlets.compiler.cte_steps import cte_steps
from flowlets.library.catalog import FileKind, Loaded
from flowlets.library.documents import document, parse_toml
from flowlets.library.editing import edited
from flowlets.model.errors import FlowletsError, Place, blame
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Source
from flowlets.runtime.job import Job
from flowlets.workspace.pipelines import changed
from flowlets.workspace.project import Project
from flowlets.workspace.push.dbt import without_dbt
from flowlets.workspace.push.incoming import Incoming, name_for


def from_toml(place: Place, job: Job) -> Incoming:
    table = parse_toml(place)
    if table.keys() & {"ops", "inputs"}:
        raise FlowletsError("push takes sources and pipelines, and this is a flowlet or fragment", "use save", place)
    body = {key: value for key, value in table.items() if key != "name"}
    kind: FileKind = "pipeline" if table.keys() & {"steps", "publish", "to", "params", "engine"} else "source"
    (Pipeline if kind == "pipeline" else Source).parse(body, place)
    with blame(place):
        text = edited(place.text, table, body) if "name" in table else place.text
    return Incoming(kind, name_for(table.get("name"), place, job), text, place)


def from_sql(project: Project, place: Place, job: Job) -> Incoming:
    """A query cannot say who may read it, so a pipeline that it replaces keeps its mode and its params."""
    name, origin = name_for(None, place, job), Place(place.file)
    with blame(origin):
        steps = [{"name": step, "sql": sql} for step, sql in cte_steps(without_dbt(place, job))]
    fresh = Pipeline.parse({"steps": steps}, origin)
    if not (before := _existing(project, name)):
        return Incoming("pipeline", name, document(fresh.table()), origin)
    return Incoming("pipeline", name, changed(before, before.value.but(steps=fresh.steps)).place.text, origin)


def _existing(project: Project, name: str) -> Loaded[Pipeline] | None:
    try:
        return project.catalog.pipeline(name)
    except FlowletsError:
        return None
