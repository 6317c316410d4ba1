"""Makes JSON Schemas of the TOML files, for editors. They come from the models that read those files."""

from __future__ import annotations

import json
from typing import Any

from flowlets.model.base import Model
from flowlets.model.pipeline import Pipeline
from flowlets.model.settings import Settings
from flowlets.model.source import Source
from flowlets.model.versioned import Flowlet, Fragment, Versioned
from flowlets.ops.base import Op
from flowlets.ops.registry import OPS
from flowlets.project.versions import VersionInfo

Schema = dict[str, Any]

MODELS: dict[str, type[Model]] = {
    "project": Settings,
    "source": Source,
    "pipeline": Pipeline,
    "flowlet": Flowlet,
    "fragment": Fragment,
}

_PLACEHOLDER = {"type": "string", "pattern": r"\$\{"}
_NOISE = ("title", "role", "keys")


def schema_text(kind: str) -> str:
    return json.dumps(schema_of(kind), indent=1, ensure_ascii=False)


def schema_of(kind: str) -> Schema:
    model = MODELS[kind]
    schema = model.model_json_schema()
    if issubclass(model, Versioned):
        schema["properties"] |= VersionInfo.model_json_schema()["properties"]
    definitions = schema.setdefault("$defs", {})
    if holder := schema if model is Flowlet else definitions.get("Step"):
        holder["properties"]["ops"] = {"type": "array", "items": _any_op(definitions)}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"Flowlets {kind}", **_tidied(schema)}


def _any_op(definitions: Schema) -> Schema:
    """Returns the schema of any op. An editor that knows the op's name offers that op's fields alone."""
    for kind, op in OPS.items():
        definitions[kind] = _op_schema(op)
        definitions |= definitions[kind].pop("$defs", {})
    by_name = [{"if": {"properties": {"op": {"const": kind}}}, "then": {"$ref": f"#/$defs/{kind}"}} for kind in OPS]
    return {"type": "object", "required": ["op"], "properties": {"op": {"enum": list(OPS)}}, "allOf": by_name}


def _op_schema(op: type[Op]) -> Schema:
    schema = op.model_json_schema()
    for model in (schema, *schema.get("$defs", {}).values()):
        for key, field in model["properties"].items():
            if field.get("type") != "string" or "enum" in field:
                described = {name: field.pop(name) for name in ("description", "default") if name in field}
                if "enum" in field.get("items", ()):
                    field["items"] = {"anyOf": [field["items"], _PLACEHOLDER]}
                model["properties"][key] = {**described, "anyOf": [field, _PLACEHOLDER]}
    return schema


def _tidied(node: Any, *, is_names: bool = False) -> Any:
    """Removes pydantic's titles, and null, which TOML does not have."""
    if isinstance(node, list):
        return [_tidied(item) for item in node if item != {"type": "null"}]
    if not isinstance(node, dict):
        return node
    return {
        key: _tidied(value, is_names=not is_names and key in ("properties", "$defs"))
        for key, value in node.items()
        if is_names or (key not in _NOISE and value is not None)
    }
