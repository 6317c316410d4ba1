"""Compares two versions of a definition, op by op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from flowlets.model.base import Model, Table
from flowlets.model.names import split_version
from flowlets.plan.op_tables import meaning
from flowlets.project.documents import inline
from flowlets.project.lookup import resolve
from flowlets.project.pipelines import load_pipeline
from flowlets.project.project import Project
from flowlets.project.version_store import require_version
from flowlets.project.versions import load_version


class DiffLine(NamedTuple):
    sign: Literal[" ", "-", "+"]
    text: str


class _Line(NamedTuple):
    text: str
    identity: str  # lines are the same if this is


def definition_at(project: Project, reference: str) -> Model:
    """Loads a flowlet, fragment or pipeline, at the version that `reference` names."""
    name, version = split_version(reference)
    kind, found = resolve(project, name, ("flowlet", "fragment", "pipeline"))
    exact = f"{found}@{version}" if version else found
    if kind == "pipeline":
        return load_pipeline(project, exact).value
    return load_version(*require_version(project.catalog, exact)).definition


def diff(old: Model, new: Model) -> list[DiffLine]:
    return diff_tables(old.table(), new.table())


def diff_tables(old: Table, new: Table) -> list[DiffLine]:
    """Compares two definitions as TOML reads them, which need not be valid."""
    return _diff(list(_lines(old)), list(_lines(new)))


def diff_ops(old: Sequence[Table], new: Sequence[Table]) -> list[DiffLine]:
    return _diff([_op_line(op, "") for op in old], [_op_line(op, "") for op in new])


def _diff(old: Sequence[_Line], new: Sequence[_Line]) -> list[DiffLine]:
    matcher = SequenceMatcher(None, [line.identity for line in old], [line.identity for line in new], autojunk=False)
    lines: list[DiffLine] = []
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if action != "equal":
            lines += [DiffLine("-", line.text) for line in old[old_start:old_end]]
        lines += [DiffLine(" " if action == "equal" else "+", line.text) for line in new[new_start:new_end]]
    return lines


def _lines(table: Table, indent: str = "") -> Iterator[_Line]:
    for key, value in table.items():
        if key == "ops":
            yield from (_op_line(op, indent) for op in value)
        elif key == "steps":
            for step in value:
                yield _plain(f"step {step['name']}")
                yield from _lines({inner: item for inner, item in step.items() if inner != "name"}, "  ")
        elif key in ("params", "tests"):
            yield from (_plain(f"{key[:-1]} {item['name']}: {_fields(item, 'name')}") for item in value)
        elif key == "sql":
            yield from (_plain(indent + line) for line in value.strip().splitlines())
        elif key in ("flowlet", "fragment"):
            text = f"{indent}{key} {value['name']} v{value['version']} {_fields(value.get('args', {}))}".rstrip()
            yield _Line(text, text + str(value.get("digest")))
        else:
            yield _plain(f"{indent}{key} = {inline(value)}")


def _op_line(op: Table, indent: str) -> _Line:
    return _Line(f"{indent}{op.get('op')}  {_fields(op, 'op')}", repr([sorted(meaning(op).items()), op.get("note")]))


def _fields(table: Table, but: str = "") -> str:
    return ", ".join(f"{key} = {inline(value)}" for key, value in table.items() if key != but)


def _plain(text: str) -> _Line:
    return _Line(text, text)
