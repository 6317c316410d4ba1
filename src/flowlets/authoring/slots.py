"""Finds what in ops could become params, puts placeholders there, and tells whether two chains of ops do the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from flowlets.ir.dialect import DIALECT, to_sql
from flowlets.ir.expressions import is_loop_variable, parse_expression
from flowlets.model import values
from flowlets.model.base import Table
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, suggest
from flowlets.model.params import ParamType
from flowlets.model.placeholders import SQL_PARTS
from flowlets.ops.base import Role
from flowlets.ops.registry import op_class
from flowlets.plan.op_tables import ops_digest, rewrite

_ROLES: dict[Role, ParamType] = {
    Role.COLUMN: "column",
    Role.NEW_NAME: "column",
    Role.STREAM: "table",
    Role.OTHER_COLUMN: "string",
    Role.VALUE: "string",
    Role.TEXT: "string",
}
_TYPE_WORDS = DIALECT.parser_class.TYPE_TOKENS


class Slot(NamedTuple):
    type: ParamType
    value: str | int | Decimal | date

    @property
    def text(self) -> str:
        return values.as_text(self.value)

    @property
    def identity(self) -> tuple[str, str]:
        """What tells slots apart. 1.5 is not 1.50, which has another type; a name is the same in any letter case."""
        return self.type, self.text.lower() if self.type in ("column", "table") else self.text


Visit = Callable[[Slot], str | None]  # gives the placeholder for a slot, or None to leave it


def slots_in(ops: Sequence[Table]) -> list[Slot]:
    """Lists what could become a param, each once: columns first, then streams, then values."""
    found: dict[tuple[str, str], Slot] = {}

    def note(slot: Slot) -> None:
        found.setdefault(slot.identity, slot)

    def spell_as_made(text: str, role: Role) -> str:
        """Returns a name in the spelling to compare. Letter case counts only where a column is made."""
        if role is Role.NEW_NAME and (slot := Slot("column", text)).identity in found:
            found[slot.identity] = slot
        return text

    for op in ops:
        _visited(op, note)
        rewrite(op, spell_as_made)
    return sorted(found.values(), key=lambda slot: (slot.type != "column", slot.type != "table"))


def find_slot(ops: Sequence[Table], text: str, *, is_value: bool = False) -> Slot:
    """Finds the column that `text` names, else the stream, else the value."""
    slots = [slot for slot in slots_in(ops) if not (is_value and slot.type in ("column", "table"))]
    if found := next((slot for slot in slots if slot.identity == Slot(slot.type, text).identity), None):
        return found
    what = "value" if is_value else "column, stream or value"
    raise FlowletsError(f"the ops do not use a {what} {shown(text)}", suggest(text, (slot.text for slot in slots)))


def with_placeholders(ops: Sequence[Table], params: Mapping[str, Slot]) -> list[Table]:
    placeholders = {slot.identity: f"${{{name}}}" for name, slot in params.items()}
    return [_visited(op, lambda slot: placeholders.get(slot.identity)) for op in ops]


def parseable(expression: str) -> str:
    """Writes each bare ${param} as a name of the same length, and of the same text where it can be."""
    return SQL_PARTS.sub(
        lambda part: f'"{part[0][1:-1]}"' if part.lastgroup == "word" and "${" in part[0] else part[0], expression
    )


def _visited(op: Table, visit: Visit) -> Table:
    def change(text: str, role: Role) -> str:
        if role is Role.EXPRESSION:
            return _in_expression(text, visit)
        return (role in _ROLES and text and "${" not in text and visit(Slot(_ROLES[role], text))) or text

    def plain(raw: Any) -> Any:
        if isinstance(raw, list):
            return list(map(plain, raw))
        if isinstance(raw, dict):
            return {key: plain(item) for key, item in raw.items()}
        return ((slot := _slot_of(raw)) and visit(slot)) or raw

    roles = op_class(op).roles()
    return {
        key: plain(raw) if key in roles and roles[key][0] in (Role.VALUE, Role.SETTING) else raw
        for key, raw in rewrite(op, change).items()
    }


def _slot_of(value: object) -> Slot | None:
    if isinstance(value, date):
        return Slot("timestamp" if isinstance(value, datetime) else "date", value)
    exact = type(value) is int or (isinstance(value, Decimal) and value.is_finite())
    return Slot("number", value) if exact and isinstance(value, int | Decimal) else None


def _in_expression(text: str, visit: Visit) -> str:
    sql = parseable(text)
    spans = sorted([*_columns(sql), *_literals(sql)], key=lambda span: span[0])
    placed = [(start, end, visit(slot)) for start, end, slot in spans if "${" not in text[start:end]]
    for start, end, placeholder in reversed(placed):
        if placeholder:  # as in x>5AND y, where it would become part of the next word
            before, after = re.search(r"[\w$]$", text[:start]), re.match(r"[\w$]", text[end:])
            text = text[:start] + " " * bool(before) + placeholder + " " * bool(after) + text[end:]
    return text


def _columns(sql: str) -> Iterator[tuple[int, int, Slot]]:
    for column in parse_expression(sql).find_all(exp.Column):
        first = column.parts[0]
        if "start" in first.meta and not is_loop_variable(column):
            yield first.meta["start"], first.meta["end"] + 1, Slot("column", first.name)


def _literals(sql: str) -> Iterator[tuple[int, int, Slot]]:
    """Yields the literals that an argument would spell in just the same way, and that are no part of a type."""
    tokens, in_type = DIALECT.tokenize(sql), False
    for before, token in zip([Token.var(""), *tokens], tokens, strict=False):
        kind, end, written = token.token_type, token.end + 1, sql[token.start : token.end + 1]
        follows_type = before.token_type in _TYPE_WORDS
        if kind in (TokenType.L_PAREN, TokenType.R_PAREN):
            in_type = kind is TokenType.L_PAREN and follows_type
        elif kind is TokenType.NUMBER and not in_type and before.token_type is not TokenType.DOT:
            if (number := values.read_number(written)) is not None and values.as_text(number) == written:
                yield token.start, end, Slot("number", number)
        elif kind is TokenType.STRING and written == values.literal(token.text):
            if not follows_type:
                yield token.start, end, Slot("string", token.text)
            elif (slot := _moment(before, token.text)) and slot.text == token.text:
                yield before.start, end, slot


def _moment(keyword: Token, text: str) -> Slot | None:
    read = {"DATE": values.read_date, "TIMESTAMP": values.read_timestamp}.get(keyword.text.upper())
    moment = read(text) if read else None
    return None if getattr(moment, "tzinfo", None) else _slot_of(moment)


_CASELESS = (Role.COLUMN, Role.OTHER_COLUMN, Role.STREAM, Role.TYPE)


def same_ops(one: Sequence[Table], other: Sequence[Table]) -> bool:
    """Tells whether two chains of ops do the same.

    Quotes, spacing, notes, defaults and the letter case of what is read do not count.
    """
    try:
        return ops_digest(list(map(_plainly, one))) == ops_digest(list(map(_plainly, other)))
    except FlowletsError:
        return False


def _plainly(op: Table) -> Table:
    fields = rewrite(op, _plain_text).items()
    return {
        key: raw[0] if isinstance(raw, list) and len(raw) == 1 and isinstance(raw[0], str) else raw
        for key, raw in fields
    }


def _plain_text(text: str, role: Role) -> str:
    if role is not Role.EXPRESSION:
        return text.lower() if role in _CASELESS else text
    holder = exp.Paren(this=parse_expression(parseable(text)).copy())
    for node in list(holder.walk()):
        if isinstance(node, exp.Column):
            node.parts[0].replace(exp.to_identifier(node.parts[0].name.lower(), quoted=True))
        elif isinstance(node, exp.Anonymous):
            node.set("this", node.name.lower())
        elif isinstance(node, exp.Neg) and node.this.is_number and not isinstance(node.parent, exp.Paren):
            node.replace(exp.Paren(this=node.copy()))  # as an argument is written
    return to_sql(holder)
