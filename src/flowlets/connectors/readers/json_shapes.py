"""Finds the shape of a file's JSON values, and writes the SQL that takes them out with every digit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from duckdb.sqltypes import DuckDBPyType

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.header import FileColumn, Kind
from flowlets.connectors.readers.inference import ColumnInference, survey
from flowlets.ir.spellings.styles import as_it_is
from flowlets.model.names import name_key, quote_name
from flowlets.model.source import ColumnSettings
from flowlets.model.types import is_temporal

MOST_DEPTH = 100
_TYPED_DEPTH = 6  # deeper values stay JSON: binding takes twice as long with each list
_MOST_FIELDS = 500  # an object with more keys is a map, whose keys are data

NUMBER, TEXT, TRUTH, LIST, OBJECT, ANYTHING = "number", "text", "truth", "list", "object", "anything"
_KINDS = {"UBIGINT": NUMBER, "BIGINT": NUMBER, "DOUBLE": NUMBER, "VARCHAR": TEXT, "BOOLEAN": TRUTH}


class TooDeep(Exception):
    """Values are nested past MOST_DEPTH."""


@dataclass
class JsonShape:
    kinds: set[str] = field(default_factory=set)
    fields: dict[str, JsonShape] = field(default_factory=dict)  # in the order in which they first appear
    item: JsonShape | None = None
    declared: str = ""  # its type, or its part of one

    @classmethod
    def union(cls, shapes: Sequence[JsonShape]) -> JsonShape:
        if len(shapes) == 1:
            return shapes[0]
        keys = dict.fromkeys(key for shape in shapes for key in shape.fields)
        items = [shape.item for shape in shapes if shape.item]
        return cls(
            {kind for shape in shapes for kind in shape.kinds},
            {key: cls.union([shape.fields[key] for shape in shapes if key in shape.fields]) for key in keys},
            cls.union(items) if items else None,
        )

    def absorb(self, structure: object, depth: int = 0, *, in_list: bool = False) -> None:
        """Widen by what DuckDB's json_structure says of a value."""
        if depth > MOST_DEPTH:
            raise TooDeep
        if depth > _TYPED_DEPTH and isinstance(structure, dict | list):
            self.kinds.add(ANYTHING)
        if isinstance(structure, dict):
            self.kinds.add(OBJECT)
            for key, inner in structure.items():
                if key not in self.fields:
                    self.fields[key] = JsonShape()
                self.fields[key].absorb(inner, depth + 1, in_list=in_list)
        elif isinstance(structure, list):
            self.kinds.add(LIST)
            self.item = self.item or JsonShape()
            self.item.absorb(structure[0], depth + 1, in_list=True)
        elif structure == "JSON":  # its word for an empty object, and for a list's items that differ
            self.kinds.add(ANYTHING if in_list else OBJECT)
        elif structure != "NULL":
            self.kinds.add(_KINDS.get(str(structure), ANYTHING))

    def expect(self, declared: DuckDBPyType) -> None:
        """Take in the fields of a declared type that no row has."""
        if declared.id == "struct" and self.kinds <= {OBJECT}:
            self.kinds.add(OBJECT)
            keys = {key.lower(): key for key in self.fields}
            for name, inner in cast("list[tuple[str, DuckDBPyType]]", declared.children):
                self.fields.setdefault(keys.get(name.lower(), name), JsonShape()).expect(inner)
        elif declared.id == "list" and self.kinds <= {LIST}:
            self.kinds.add(LIST)
            self.item = self.item or JsonShape()
            self.item.expect(cast("DuckDBPyType", declared.children[0][1]))
        elif declared.id == "map":
            self.kinds.add(ANYTHING)
        self.declared = str(declared)

    @property
    def kind(self) -> str:
        """The one kind of the values, or ANYTHING where no one type holds them."""
        if self.declared == "VARCHAR":
            return TEXT
        if len(self.kinds) > 1 or (OBJECT in self.kinds and not self._is_struct()):
            return ANYTHING
        return next(iter(self.kinds), TEXT)

    @property
    def is_scalar(self) -> bool:
        return self.kinds <= {NUMBER, TEXT, TRUTH}

    def as_text(self) -> object:
        """The structure with which from_json gives every value inside as text."""
        if self.kind == OBJECT:
            return {key: inner.as_text() for key, inner in self.fields.items()}
        if self.kind == LIST and self.item:
            return [self.item.as_text()]
        return "JSON" if self.kind == ANYTHING else "VARCHAR"

    def _is_struct(self) -> bool:
        return 0 < len(self.fields) <= _MOST_FIELDS and len(plain_keys(self.fields)) == len(self.fields)


def plain_keys(keys: Iterable[str]) -> set[str]:
    """The keys that can name a field of a STRUCT."""
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(name_key(key), []).append(key)
    return {key for key, *others in spellings.values() if key and "\0" not in key and not others}


Steps = tuple[int, ...]  # the way to a value inside another: a field's position from 1, or 0 for a list's items

_MARK = "chr(64976) || chr(64977)"  # two noncharacters, which Unicode keeps for a program's own use
_FRAGILE = r"[:,\[]\s*(-0[^.]|-?\d+(\.\d*0\D|(\.\d+)?[eE])|-?[\d.]{16}|-?0\.0000)"
_UP_TO_NUMBER = r'((?:"(?:[^"\\]|\\.)*"|-[A-Za-z]|[^"\d-])*)(-?\d[\d.eE+-]*)'


def marked(document: str) -> str:
    # With one more number at the end each match starts where the last one ended, never inside a string.
    quoted = f"""regexp_replace({document} || ' 0', '{_UP_TO_NUMBER}', '\\1"' || {_MARK} || '\\2"', 'g')"""
    return f"if(regexp_matches({document}, '{_FRAGILE}'), left({quoted}, -6), CAST({document} AS VARCHAR))"


def scalar_text(text: str) -> str:
    return f"replace({text}, {_MARK}, '')"


def json_text(text: str) -> str:
    return f"""regexp_replace({text}, '"' || {_MARK} || '([^"]*)"', '\\1', 'g')"""


def typed(context: ReadContext, columns: Sequence[tuple[str, str, JsonShape]], rows: str) -> list[str]:
    """Give each column's cell, a list or struct of text in `rows`, with each number inside as the type that holds all.

    Each of `columns` is a name, SQL for the cell, and its shape.
    """
    guesses: dict[str, dict[Steps, ColumnInference]] = {cell: {} for _, cell, _ in columns}
    for in_list in (False, True):  # apart, or the others would be repeated for each item of a list
        texts: dict[str, ColumnInference] = {}
        for name, cell, shape in columns:
            for steps, leaf in _leaves(shape, ()):
                if (0 in steps) == in_list:
                    guesses[cell][steps] = texts[_texts(cell, steps)] = _guess(context, name, leaf, f"leaf{len(texts)}")
        if texts:
            cells = ", ".join(f"{scalar_text(text)} AS {guess.raw}" for text, guess in texts.items())
            survey(context.cursor, f"(SELECT {cells} FROM {rows})", list(texts.values()))
    return [_rebuilt(shape, cell, (), guesses[cell]) for _, cell, shape in columns]


def _inside(shape: JsonShape) -> Iterator[tuple[int, JsonShape]]:
    if shape.kind == OBJECT:
        yield from enumerate(shape.fields.values(), 1)
    elif shape.kind == LIST and shape.item:
        yield 0, shape.item


def _leaves(shape: JsonShape, steps: Steps) -> Iterator[tuple[Steps, JsonShape]]:
    """The values whose type depends on what they hold."""
    if shape.kind == NUMBER or (shape.kind == TEXT and is_temporal(shape.declared)):
        yield steps, shape
    for step, inner in _inside(shape):
        yield from _leaves(inner, (*steps, step))


def _texts(cell: str, steps: Steps) -> str:
    """SQL for the values at `steps`, each in a row of its own."""
    in_list = False
    for step in steps:
        if not step:
            cell, in_list = f"flatten({cell})" if in_list else cell, True
        elif in_list:
            cell = f"list_transform({cell}, lambda item: struct_extract_at(item, {step}))"
        else:
            cell = f"struct_extract_at({cell}, {step})"
    return f"unnest({cell})" if in_list else cell


def _guess(context: ReadContext, name: str, leaf: JsonShape, cell: str) -> ColumnInference:
    if leaf.kind == TEXT:
        settings = context.column(name).but(type=leaf.declared)
        return ColumnInference(FileColumn(cell, Kind.STRING), cell, settings, context.zone)
    return ColumnInference(FileColumn(cell, Kind.NUMBER), cell, ColumnSettings(), context.zone)


def _rebuilt(shape: JsonShape, cell: str, steps: Steps, guesses: dict[Steps, ColumnInference]) -> str:
    if shape.kind == OBJECT:
        fields = (
            f"{quote_name(key)} := {_rebuilt(inner, f'struct_extract_at({cell}, {at})', (*steps, at), guesses)}"
            for at, (key, inner) in enumerate(shape.fields.items(), 1)
        )
        return f"CASE WHEN {cell} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
    if shape.kind == LIST and shape.item:
        item = f"item{len(steps)}"
        return f"list_transform({cell}, lambda {item}: {_rebuilt(shape.item, item, (*steps, 0), guesses)})"
    if guess := guesses.get(steps):
        readings = list(guess.options.values())  # the one that holds for every value, or else they stay text
        reading = readings[0] if len(readings) == 1 and not guess.misfits.get(readings[0]) else as_it_is(guess.raw)
        return f"list_transform([{scalar_text(cell)}], lambda {guess.raw}: CAST({reading.value} AS {reading.type}))[1]"
    if shape.kind == ANYTHING:
        return f"CAST({json_text(cell)} AS JSON)"
    if shape.kind == TRUTH:
        return f"CAST({cell} AS BOOLEAN)"
    return cell if shape.kinds <= {TEXT} else scalar_text(json_text(cell))
