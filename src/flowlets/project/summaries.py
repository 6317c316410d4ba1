"""Summarizes each definition file for the index."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.model.errors import FlowletsError
from flowlets.model.names import to_id
from flowlets.model.pipeline import Step
from flowlets.model.versioned import Fragment
from flowlets.plan.op_tables import ops_digest
from flowlets.project.catalog import Catalog
from flowlets.project.index import Summary
from flowlets.project.version_store import VersionStore
from flowlets.project.versions import load_version


def summarize(catalog: Catalog, file: str) -> Summary:
    folder, *inside = file.removesuffix(".toml").split("/")
    try:
        if folder == "sources":
            source = catalog.source(inside[0]).value
            return {"description": source.description, "path": source.path}
        if folder == "pipelines":
            pipeline = catalog.pipeline(inside[0]).value
            facts = {key: getattr(pipeline, key) for key in ("description", "mode", "publish", "to", "engine")}
            return {**facts, "uses": uses_in(pipeline.steps)}
        version = load_version(
            VersionStore(catalog, "flowlet" if folder == "flowlets" else "fragment", inside[0]), int(inside[1][1:])
        )
    except FlowletsError as error:
        return {"error": str(error)}
    definition = version.definition
    return {
        "name": definition.name,
        "description": definition.description,
        "engine": definition.engine if isinstance(definition, Fragment) else None,
        "intact": version.intact,
        **version.stamp.model_dump(mode="json", exclude={"seal"}),
    }


def uses_in(steps: Sequence[Step]) -> list[Summary]:
    return [
        {
            "step": step.name,
            "id": to_id(use.name),
            "version": use.version,
            "digest": use.digest,
            "edited": is_edited(step),
        }
        for step in steps
        if (use := step.flowlet or step.fragment)
    ]


def is_edited(step: Step) -> bool:
    return step.flowlet is not None and ops_digest(step.ops or []) != step.flowlet.ops_digest
