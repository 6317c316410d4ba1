"""What a file's JSON values look like, taken together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import cast

from duckdb.sqltypes import DuckDBPyType

MOST_DEPTH = 100
_TYPED_DEPTH = 6  # deeper values stay JSON: binding takes twice as long with each list
_MOST_FIELDS = 500  # an object with more keys is a map, whose keys are data

NUMBER, TEXT, TRUTH, LIST, OBJECT, ANYTHING = "number", "text", "truth", "list", "object", "anything"
_KINDS = {"UBIGINT": NUMBER, "BIGINT": NUMBER, "DOUBLE": NUMBER, "VARCHAR": TEXT, "BOOLEAN": TRUTH}


class TooDeep(Exception):
    """Values are nested past MOST_DEPTH."""


@dataclass
class Shape:
    kinds: set[str] = field(default_factory=set)
    fields: dict[str, Shape] = field(default_factory=dict)  # in the order in which they first appear
    item: Shape | None = None
    declared: str = ""  # its type, or its part of one

    @classmethod
    def union(cls, shapes: Sequence[Shape]) -> Shape:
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
                    self.fields[key] = Shape()
                self.fields[key].absorb(inner, depth + 1, in_list=in_list)
        elif isinstance(structure, list):
            self.kinds.add(LIST)
            self.item = self.item or Shape()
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
                self.fields.setdefault(keys.get(name.lower(), name), Shape()).expect(inner)
        elif declared.id == "list" and self.kinds <= {LIST}:
            self.kinds.add(LIST)
            self.item = self.item or Shape()
            self.item.expect(cast("DuckDBPyType", declared.children[0][1]))
        elif declared.id == "map":
            self.kinds.add(ANYTHING)
        self.declared = str(declared)

    @property
    def kind(self) -> str:
        """ANYTHING where no one type holds the values."""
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
        spellings.setdefault(key.lower(), []).append(key)
    return {key for key, *others in spellings.values() if key and "\0" not in key and not others}
