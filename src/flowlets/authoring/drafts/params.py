"""Edits the params of a draft."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from flowlets.authoring.drafts.draft import Draft, Table
from flowlets.model.placeholders import names_in
from flowlets.ops.base import Role
from flowlets.plan.op_tables import rewrite

_TYPES = {Role.COLUMN: "column", Role.OTHER_COLUMN: "column", Role.STREAM: "table"}


def undeclared(draft: Draft, op: Table) -> list[Table]:
    """Returns a param for each ${name} in `op` that the draft lacks, of the type that its place suggests."""
    known = {str(param["name"]).lower() for param in draft.params}
    found: dict[str, Table] = {}

    def note(text: str, role: Role) -> str:
        for name in names_in(text):
            if name.isidentifier() and name.lower() not in known:
                guess = _TYPES.get(role, "string") if text == f"${{{name}}}" else "string"
                found.setdefault(name.lower(), {"name": name, "type": guess})
        return text

    rewrite(op, note)
    return list(found.values())


def with_param(draft: Draft, index: int, param: Table) -> Draft:
    """Replaces the param at `index`, or adds it there if that is the end. A new name reaches every use of the old."""
    params = draft.params
    old = params[index]["name"] if index < len(params) else param["name"]
    params[index : index + 1] = [param]
    if old != param["name"]:
        draft = _renamed(draft, old, param["name"])
    return draft.with_keys(params=params)


def without_param(draft: Draft, index: int) -> Draft:
    params = draft.params
    gone = params.pop(index)["name"]
    args = {name: value for name, value in draft.trial.args.items() if name != gone}
    return draft.with_keys(params=params or None).with_trial(args=args)


def _renamed(draft: Draft, old: str, new: str) -> Draft:
    in_ops = re.compile(rf"(?<!\$)\$\{{\s*{re.escape(old)}\s*\}}", re.IGNORECASE)
    in_tags = re.compile(rf"""('[^']*'|"[^"]*")|(?<![\w.]){re.escape(old)}\b""")

    def within(value: Any) -> Any:
        if value == {"param": old}:
            return {"param": new}
        if isinstance(value, dict):
            return {within(key): within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [within(item) for item in value]
        return in_ops.sub(f"${{{new}}}", value) if isinstance(value, str) else value

    def in_step(step: Table) -> Table:
        if "sql" not in step:
            return dict(within(step))
        tags = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
        return {**step, "sql": tags.sub(lambda tag: in_tags.sub(lambda part: part[1] or new, tag[0]), step["sql"])}

    def rekeyed(args: Any) -> Table:
        return {new if name == old else name: value for name, value in args.items()}

    data = dict(draft.data)
    if "ops" in data:
        data["ops"] = within(data["ops"])
    if "steps" in data:
        data["steps"] = [in_step(step) for step in data["steps"]]
    if "tests" in data:
        data["tests"] = [{**test, "args": rekeyed(test["args"])} if "args" in test else test for test in data["tests"]]
    return replace(draft, data=data).with_trial(args=rekeyed(draft.trial.args))
