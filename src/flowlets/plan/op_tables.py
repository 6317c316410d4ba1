"""Reads and rewrites ops as they are written: plain tables that may hold placeholders."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from flowlets.model.base import Table
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.placeholders import SQL_PARTS, Substitution, names_in
from flowlets.model.values import NULL_TABLE, as_text
from flowlets.ops.base import Op, Role, is_pattern
from flowlets.ops.registry import OPS, op_class, traits

_ORDER_DEFAULTS = {"direction": "asc", "nulls": "last"}


def op_place(index: int, table: Table) -> Location:
    kind = table.get("op")
    return Location(keys=("ops", index), labels=(f"op {index + 1}" + (f" ({kind})" if isinstance(kind, str) else ""),))


def rewrite(table: Table, change: Callable[[str, Role], object]) -> Table:
    """Apply `change` to each text in an op's table. Where that gives a list inside a list, it spreads."""
    kind = op_class(table)
    kind.refuse_unknown_keys(table)
    roles, rewritten = _roles(kind), {}
    for key, raw in table.items():
        with error_context(Location(keys=(key,))):
            rewritten[key] = _rewrite(raw, *roles[key], change) if key in roles and key != "note" else raw
    return rewritten


def substitute(table: Table, substitution: Substitution) -> Table:
    def fill(text: str, role: Role) -> object:
        if role is Role.EXPRESSION:
            return substitution.expression(text)
        return (substitution if role in (Role.VALUE, Role.TEXT) else substitution.for_names()).value(text)

    return rewrite(table, fill)


def substitute_all(ops: Sequence[Table], substitution: Substitution) -> list[Table]:
    filled = []
    for index, table in enumerate(ops):
        with error_context(op_place(index, table)):
            filled.append(substitute(table, substitution))
    return filled


def parse_op(table: Table) -> Op:
    """Make the op of a table that holds no placeholder."""
    return op_class(table).parse(table)


def streams_read(table: Table) -> list[str]:
    roles = _roles(traits(table))
    fields = [table.get(key) for key, (role, _) in roles.items() if role is Role.STREAM]
    return [name for raw in fields for name in (raw if isinstance(raw, list) else [raw]) if isinstance(name, str)]


def may_reject(table: Table) -> bool:
    return table.get("on_error") == "reject" or bool(names_in(table.get("on_error")))


def meaning(table: Table) -> Table:
    """Strip an op of its layout, its note and its defaults."""
    kind = OPS.get(str(table.get("op")))
    if kind is None:
        return table
    roles = _roles(kind)
    defaults = {field.alias or name: field.default for name, field in kind.model_fields.items()}
    meant = {key: _meant(raw, *roles.get(key, (Role.TEXT, None))) for key, raw in table.items() if key != "note"}
    return {key: value for key, value in meant.items() if key not in defaults or value != defaults[key]}


def ops_digest(ops: Sequence[Table]) -> str:
    return digest([meaning(table) for table in ops])


def sql_words(text: str) -> list[str]:
    """Split SQL into tokens, without its spacing and comments."""
    return [part[0] for part in SQL_PARTS.finditer(text) if part.lastgroup not in ("space", "comment")]


def gist(table: Table) -> str:
    """Summarize an op in one line, without its name."""
    kind = traits(table)
    texts = {key: _brief(raw) for key, raw in table.items() if raw not in ([], {})}
    parts = [part.format_map(texts) for part in kind.gist if set(re.findall(r"\{(\w+)\}", part)) <= set(texts)]
    return " ".join(parts) or kind.bare_gist


@cache
def _roles(kind: type[Op]) -> dict[str, tuple[Role, Role | None]]:
    return kind.roles()


def _rewrite(raw: Any, role: Role, keys: Role | None, change: Callable[[str, Role], object]) -> Any:
    if isinstance(raw, str):
        return change(raw, Role.COLUMN if role is Role.ORDERING else role)
    if isinstance(raw, list):
        items = [(item, _rewrite(item, keys or role, None, change)) for item in raw]
        return [
            element
            for item, new in items
            for element in (new if isinstance(new, list) and not isinstance(item, list) else [new])
        ]
    if not isinstance(raw, dict) or raw == NULL_TABLE:
        return raw
    if role is Role.COLUMN and not keys and is_pattern(raw):
        return {"pattern": _rewrite(raw["pattern"], Role.TEXT, None, change)}
    if role is Role.ORDERING:
        term = {
            key: _rewrite(item, Role.COLUMN if key == "column" else Role.SETTING, None, change)
            for key, item in raw.items()
        }
        return [{**term, "column": name} for name in term["column"]] if isinstance(term.get("column"), list) else term
    table = {_as_key(change(key, keys or Role.TEXT)): _rewrite(item, role, None, change) for key, item in raw.items()}
    if len(table) < len(raw):
        raise FlowletsError(f"with these arguments, two of the keys {', '.join(raw)} are the same")
    return table


def _as_key(value: Any) -> str:
    if isinstance(value, list | dict):
        raise FlowletsError("a key must be one name or value")
    return as_text(value)


def _meant(raw: Any, role: Role, keys: Role | None) -> Any:
    if role is Role.ORDERING:
        terms = [
            term if isinstance(term, dict) else {"column": term} for term in (raw if isinstance(raw, list) else [raw])
        ]
        return [{key: value for key, value in term.items() if _ORDER_DEFAULTS.get(key) != value} for term in terms]
    if keys and isinstance(raw, dict):
        return [[key, _meant(item, role, None)] for key, item in raw.items()]  # their order is that of the columns
    return sql_words(raw) if role is Role.EXPRESSION and isinstance(raw, str) else raw


def _brief(raw: Any) -> str:
    if isinstance(raw, list):
        return ", ".join(map(_brief, raw))
    if raw == NULL_TABLE:
        return "NULL"
    if is_pattern(raw):
        return f"/{raw['pattern']}/"
    if isinstance(raw, dict) and "column" in raw and set(raw) <= {"column", *_ORDER_DEFAULTS}:
        return f"{raw['column']}{' ↓' if raw.get('direction') == 'desc' else ''}"
    if isinstance(raw, dict):
        return ", ".join(f"{key} → {_brief(item)}" for key, item in raw.items())
    return " ".join(as_text(raw).split()) or repr(raw)
