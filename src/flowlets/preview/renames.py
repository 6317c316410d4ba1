"""Carries a column's new name through the ops and steps that come after the op that renamed it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from flowlets.authoring.drafts.draft import Draft, Table, use_in
from flowlets.authoring.insert import insertable
from flowlets.authoring.steps import with_replaced
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.pipeline import Step
from flowlets.model.placeholders import SQL_PARTS, escaped
from flowlets.ops.base import Role, names_at
from flowlets.plan.op_tables import rewrite
from flowlets.plan.sql.reads import mentions
from flowlets.preview.conditions import column_sql
from flowlets.preview.previewer import Previewer
from flowlets.project.project import Project
from flowlets.project.summaries import is_edited

Names = Mapping[str, str]  # each old name in lower case, with the new one


class CarriedRenames(NamedTuple):
    names: dict[str, str]
    draft: Draft


class NotCarried(FlowletsError):
    """Later ops use the old name, and would not work with the new one."""


class _Columns(NamedTuple):
    """The names of the columns at every point of a draft that can be planned."""

    stages: dict[str, list[list[str]]]  # by step: its input, then after each op
    streams: dict[str, dict[str, list[str]]]  # by step, then by stream
    reads: dict[str, list[str]]
    inputs: dict[str, str]  # the stream that each step's ops, or its route, work on
    errors: list[str]


def carry_renames(
    previewer: Previewer, job: Job, before: Draft, after: Draft, step: str, index: int
) -> CarriedRenames | None:
    """Rewrite what follows the op at `index`, which `after` has added or changed. None if there is nothing to do.

    Raises unless each stream then has the columns that it had, apart from their names.
    """
    old, added = _columns(previewer, job, before), len(after.ops(step)) - len(before.ops(step))
    stages = _columns(previewer, job, after).stages[step]
    if len(stages) <= index + 1 or len(old.stages[step]) <= index + 1 - added:
        return None
    was, now = old.stages[step][index + 1 - added], stages[index + 1]
    renamed = {one: other for one, other in zip(was, now, strict=False) if one not in now and other not in was}
    if not renamed or len(was) != len(now):
        return None
    names = {one.lower(): other for one, other in renamed.items()}
    carrying: dict[str, Names] = {}  # by stream, in lower case
    steps = []
    for table in after.steps:
        name, read = table["name"], [stream.lower() for stream in old.reads[table["name"]]]
        live = names if name == step else carrying.get(old.inputs[name].lower(), {})
        reaching = {key: new for stream in read for key, new in carrying.get(stream, {}).items()}
        if name != step and (table.get("fragment") or (table.get("flowlet") and not is_edited(Step.parse(table)))):
            table, live = _with_arguments(previewer.project, after, table, reaching), reaching
        elif "ops" in table:
            first, ops = index + 1 if name == step else 0, list(table["ops"])
            outputs = old.stages[name][first + 1 - (added if name == step else 0) :]
            for at, columns in zip(range(first, len(ops)), outputs, strict=False):
                joined = carrying.get(str(ops[at].get("with")).lower(), {})
                ops[at] = _in_op(ops[at], live, joined)
                live = _among({**joined, **live}, columns)
            table = {**table, "ops": ops}
        elif "sql" in table:
            table, live = {**table, "sql": _in_sql(table["sql"], reaching, is_query=True)}, reaching
        elif route := table.get("route"):
            branches = {branch: _in_sql(text, live) for branch, text in route["branches"].items()}
            table = {**table, "route": {**route, "branches": branches}}
        carrying |= {stream.lower(): _among(live, columns) for stream, columns in old.streams[name].items()}
        steps.append(table)
    carried = after.with_steps(steps) if after.has_steps else after.with_ops(step, steps[0]["ops"])
    if carried.data == after.data:
        return None
    if _plain(new := _columns(previewer, job, carried), names) != _plain(old, names):
        why = next((error for error in new.errors if error not in old.errors), "a step would get other columns")
        raise NotCarried(f"Later ops use {', '.join(renamed)}, but cannot take the new name: {why}.")
    return CarriedRenames(renamed, carried)


def _columns(previewer: Previewer, job: Job, draft: Draft) -> _Columns:
    found = _Columns({}, {}, {}, {}, [])
    with previewer.looking(job, draft) as (subject, reader):
        for node in subject.nodes(reader):
            built = subject.built(reader, node.name)
            found.stages[node.name] = [[column.name for column in rows.columns] for rows in built.stages]
            found.streams[node.name] = {
                name: [column.name for column in rows.columns] for name, rows in built.streams.items()
            }
            found.reads[node.name], found.inputs[node.name] = list(node.reads), node.inputs.get("", "")
            if built.error:
                found.errors.append(f"in {node.name}, {built.error.cause}")
    return found


def _plain(columns: _Columns, names: Names) -> dict[str, list[str]]:
    """Give each stream's columns by their new names. Rejected rows may be from before the rename."""
    streams = (pair for own in columns.streams.values() for pair in own.items() if not pair[0].endswith(".rejects"))
    return {stream: [names.get(name.lower(), name) for name in own] for stream, own in streams}


def _among(names: Names, columns: list[str]) -> Names:
    present = {column.lower() for column in columns}
    return {old: new for old, new in names.items() if old in present}


def _in_op(op: Table, names: Names, joined: Names) -> Table:
    """`joined` are the renames in the stream on the right of a join."""

    def change(text: str, role: Role) -> str:
        if role is Role.EXPRESSION:
            return _in_sql(text, {**joined, **names})
        own = joined if role is Role.OTHER_COLUMN else names if role in (Role.COLUMN, Role.NEW_NAME) else {}
        return escaped(own[text.lower()]) if text.lower() in own else text

    if isinstance(op.get("on"), list | str):  # a key that both sides share may now have a name on each
        keys = {change(key, Role.COLUMN): change(key, Role.OTHER_COLUMN) for key in names_at(op, "on")}
        if any(left != right for left, right in keys.items()):
            return {**rewrite(op, change), "on": keys}
    return rewrite(op, change)


def _in_sql(sql: str, names: Names, *, is_query: bool = False) -> str:
    """Rename columns in SQL, and leave its texts, comments, functions, tables and params as they are."""
    tables = {mention.start for mention in mentions(sql)} if is_query else set()
    params = [tag.span() for tag in re.finditer(r"(?s)\{\{.*?\}\}|\{%.*?%\}", sql)] if is_query else []

    def change(part: re.Match[str]) -> str:
        word = part[0][1:-1].replace('""', '"') if part.lastgroup == "name" else part[0]
        is_column = part.lastgroup in ("word", "name") and part.start() not in tables
        is_call = sql[part.end() :].startswith("(")
        if (
            is_column
            and not is_call
            and word.lower() in names
            and not any(start <= part.start() < end for start, end in params)
        ):
            spelt = column_sql(names[word.lower()])
            return spelt if is_query else escaped(spelt)
        return part[0]

    return SQL_PARTS.sub(change, sql)


def _with_arguments(project: Project, draft: Draft, step: Table, names: Names) -> Table:
    """Change only the arguments of a flowlet or fragment, so that the step can still be upgraded."""
    use = use_in(step)
    version = insertable(project, f"{use['name']}@{use['version']}")

    def change(value: Any) -> Any:
        return [change(item) for item in value] if isinstance(value, list) else names.get(str(value).lower(), value)

    args = dict(use.get("args", {}))
    for param in version.definition.params:
        value = args.get(param.name, param.default)
        if param.type in ("column", "columns") and change(value) != value:
            args[param.name] = change(value)
    if args == use.get("args", {}):
        return step
    reads = step.get("from", {})
    replaced = with_replaced(draft, step["name"], version, args, {"": reads} if isinstance(reads, str) else reads)
    return replaced.step(step["name"]) or step
