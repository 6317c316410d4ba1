"""Summarizes each definition file for the index."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from flowlets.ir.relation import content_key
from flowlets.model.errors import FlowletsError
from flowlets.model.names import used_id
from flowlets.model.params import Param
from flowlets.model.pipeline import Pipeline, Step
from flowlets.model.secrets import secrets_in
from flowlets.model.versioned import Fragment
from flowlets.plan.op_tables import ops_digest
from flowlets.plan.wiring import WiredStep, wire, wire_fragment
from flowlets.project.catalog import Catalog
from flowlets.project.version_store import version_at
from flowlets.project.versions import load_version

_KEY = re.compile(r"""^[ \t]*+["']?(to|publish|on_failure)["']?\s*+=\s*+["']++(\w+)""", re.MULTILINE)
_PARAM = re.compile(r"\$\{\s*([^{}]*?)\s*\}")


def summarize(catalog: Catalog, file: str) -> dict[str, Any]:
    folder = file.partition("/")[0]
    try:
        if folder == "sources":
            source = catalog.read_source(file).value
            return {
                "description": source.description,
                "path": source.path,
                "connection": source.connection,
                "table": source.table_name,
                "is_stored": source.is_stored,
                "is_database": source.is_database,
                "fresh": source.fresh and source.fresh.seconds,
                "generated": source.generated,
            }
        if folder == "pipelines":
            _, pipeline, place = catalog.read_pipeline(file)
            facts = {key: getattr(pipeline, key) for key in ("description", "mode", "publish", "to", "engine")}
            facts |= {"build": pipeline.build, "on_failure": pipeline.on_failure}
            facts |= {"private": pipeline.private and pipeline.mode == "published"}
            facts |= {"tests": len(pipeline.tests), **_work_in(pipeline, place.text)}
            return {**facts, "uses": uses_in(pipeline.steps), **_pipeline_reads(pipeline)}
        version = load_version(*version_at(catalog, file))
    except FlowletsError as error:
        return {"error": str(error), **_intent_of(catalog, file)}
    definition = version.definition
    return {
        "name": f"{version.library}/" * bool(version.library) + definition.name,
        "description": definition.description,
        "engine": definition.engine if isinstance(definition, Fragment) else None,
        "intact": version.intact,
        **(
            _fragment_reads(definition) | _work_in(definition, version.place.text)
            if isinstance(definition, Fragment)
            else {}
        ),
        **version.stamp.model_dump(mode="json", exclude={"seal"}),
    }


def _intent_of(catalog: Catalog, file: str) -> dict[str, Any]:
    """Reads what a broken pipeline says of its target and its endpoint, so that their readers learn of the error."""
    text = ""
    with suppress(FlowletsError):
        text = catalog.open(file).text
    said = dict(reversed(_KEY.findall(text)))
    return {"broken_to": said.get("to"), "broken_publish": said.get("publish"), "on_failure": said.get("on_failure")}


def _work_in(definition: Pipeline | Fragment, text: str) -> dict[str, Any]:
    """Finds what `build` has to do for a definition, and what its rows depend on."""
    return {
        "writes": any(step.write for step in definition.steps),
        "checks": any(op.get("op") == "assert" for step in definition.steps for op in step.ops or ()),
        "secrets": secrets_in(definition.table()),
        "text": content_key(text),
    }


def _pipeline_reads(pipeline: Pipeline) -> dict[str, Any]:
    """Which of a fragment's arguments are tables is in the fragment's own summary, so all of them are kept."""
    reads = [str(choice).lower() for param in pipeline.params if param.type == "table" for choice in param.choices]
    fragments, wired = [], wire(pipeline.steps)
    for index, step in enumerate(pipeline.steps):
        if use := step.fragment:
            texts = {name.lower(): value for name, value in use.args.items() if isinstance(value, str)}
            earlier = _streams_of(wired[:index])
            args = {name: _outside(text, earlier, pipeline.params) for name, text in texts.items()}
            fragments.append({"id": used_id(use.name), "version": use.version, "args": args})
    return {"reads": _reads(wired, set(), pipeline.params) + reads, "fragments": fragments}


def _fragment_reads(fragment: Fragment) -> dict[str, Any]:
    tables = {
        param.name.lower(): [param.default.lower()] if isinstance(param.default, str) else []
        for param in fragment.params
        if param.type == "table"
    }
    inputs = {name.lower() for name in fragment.inputs}
    reads = _reads(wire_fragment(fragment), inputs, fragment.params)
    return {"reads": reads, "tables": tables}


def _reads(steps: Sequence[WiredStep], inside: set[str], params: Sequence[Param]) -> list[str]:
    names = []
    for step in steps:
        names += [name for stream in step.reads for name in _outside(stream, inside, params)]
        inside |= _streams_of([step])
    return list(dict.fromkeys(names))


def _streams_of(steps: Sequence[WiredStep]) -> set[str]:
    """`step.` stands for every stream of a fragment."""
    names = [name for step in steps for name in (step.name, *(stream.name for stream in step.gives))]
    return {name.lower() for name in (*names, *(f"{step.name}." for step in steps if step.step.fragment))}


def _outside(stream: str, inside: set[str], params: Sequence[Param]) -> list[str]:
    """The names outside the steps that `stream` may stand for, with `*` for a param that can have any value."""
    if found := _PARAM.search(stream):
        param = next((param for param in params if param.name.lower() == found[1].lower()), None)
        if param and param.type == "table" and found[0] == stream:
            return []  # its choices, or the fragment's argument, count anyway
        values = [str(choice).replace("$", "") for choice in param.choices] if param and param.choices else ["*"]
        filled = (stream.replace(found[0], value) for value in values)
        return [name for text in filled for name in _outside(text, inside, params)]
    name = stream.lower()
    return [] if name in inside or name[: name.find(".") + 1] in inside else [name]


def uses_in(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [
        {
            "step": step.name,
            "id": used_id(use.name),
            "version": use.version,
            "digest": use.digest,
            "edited": is_edited(step),
        }
        for step in steps
        if (use := step.flowlet or step.fragment)
    ]


def is_edited(step: Step) -> bool:
    return step.flowlet is not None and ops_digest(step.ops or []) != step.flowlet.ops_digest
