"""Takes a model's SQL from target/manifest.json, where only dbt itself can render it."""

from __future__ import annotations

import hashlib
import re
from typing import Any

from flowlets.importers.dbt.project import DbtFile, DbtPackage
from flowlets.importers.dbt.rendering import NeedsDbt, Rendering, Warehouse
from flowlets.model.errors import FlowletsError


def compiled_sql(root: DbtPackage, model: DbtFile, rendering: Rendering, warehouse: Warehouse, why: NeedsDbt) -> str:
    """Returns what `dbt compile` made of the model, reading streams. Without that, raises `why`."""
    nodes = [*root.in_manifest("nodes"), *root.in_manifest("sources")]
    node = next((node for node in nodes if _kind_of(node) == "model" and _name_of(node) == model.name), {})
    sql = node.get("compiled_code") or node.get("compiled_sql")
    if not isinstance(sql, str):
        raise why
    if _is_stale(node, model):
        raise FlowletsError(
            f"{why.cause}, and the model has changed since manifest.json", "run `dbt compile`", why.place
        )
    config = node.get("config")
    if isinstance(config, dict) and "materialized" in config:
        rendering.config["materialized"] = config["materialized"]
    if re.search(_spellings(node), sql) or ("is_incremental" in model.place.text and _may_be_partial(model, sql)):
        fix = "run `dbt compile --full-refresh`, and push again"
        raise FlowletsError("manifest.json has the incremental form of this model", fix, why.place)
    for other in nodes:
        if other is not node and re.search(_spellings(other), sql):
            name = _name_of(other)
            is_source = _kind_of(other) == "source"
            relation = warehouse.source(_source_of(other), name) if is_source else warehouse.ref(name, None)
            sql = re.sub(_spellings(other), str(relation).replace("\\", r"\\"), sql)
    rendering.frozen["the SQL in manifest.json"] = None
    return sql


def _kind_of(node: dict[str, Any]) -> str:
    return str(node["unique_id"]).partition(".")[0]


def _name_of(node: dict[str, Any]) -> str:
    name = str(node.get("name") or str(node["unique_id"]).rpartition(".")[2])
    return f"{name}_v{node['version']}" if node.get("version") else name


def _source_of(node: dict[str, Any]) -> str:
    return str(node.get("source_name") or str(node["unique_id"]).split(".")[-2])


def _spellings(node: dict[str, Any]) -> str:
    """Returns a pattern for the node's table in compiled SQL."""
    if _kind_of(node) not in ("model", "seed", "snapshot", "source"):
        return "(?!)"
    if name := node.get("relation_name"):
        return rf"(?<![\w.]){re.escape(str(name))}(?!\w)"
    parts = (node.get("schema"), node.get("identifier") or node.get("alias") or _name_of(node))
    return r'(?<![\w."])(?:"?\w+"?\.)?' + r"\.".join(rf'"?{re.escape(str(part))}(?!\w)"?' for part in parts)


def _is_stale(node: dict[str, Any], model: DbtFile) -> bool:
    text = model.place.text.strip()
    if isinstance(raw := node.get("raw_code") or node.get("raw_sql"), str):
        return raw.replace("\r\n", "\n").strip() != text
    checksum = node.get("checksum")
    known = checksum.get("checksum") if isinstance(checksum, dict) else None
    return bool(known) and known != hashlib.sha256(text.encode()).hexdigest()


def _may_be_partial(model: DbtFile, sql: str) -> bool:
    """Tells whether the compiled SQL has words that stand only under `if is_incremental()`."""
    arm = re.compile(r"\{%-?\s*if\s+is_incremental\(\)\s*-?%\}(.*?)(?=\{%-?\s*(?:else|endif))", re.DOTALL)
    arms, elsewhere = arm.findall(model.place.text), arm.sub("", model.place.text)
    pieces = [piece.strip() for text in arms for piece in re.split(r"\{[{%#].*?[}%#]\}|\n", text)]
    telling = [piece for piece in pieces if piece and piece not in elsewhere]
    return not telling or all(piece in sql for piece in telling)
