"""Synthetic arguments and rows, for a definition that has met no data yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from flowlets.build.session import literal_scan
from flowlets.ir.relation import Relation, from_scan
from flowlets.model.errors import FlowletsError, UnknownColumn, WrongType
from flowlets.model.params import Param
from flowlets.model.tables import Column

_ARGUMENTS = {
    "number": ("1", "2"),
    "boolean": ("true", "false"),
    "date": ("2024-01-05", "2024-02-06"),
    "timestamp": ("2024-01-05 10:00:00", "2024-02-06 11:00:00"),
}
_CELLS = {
    "VARCHAR": ("'a'", "'b'", "'a'"),
    "DECIMAL(18,2)": ("12.50", "7.25", "99.00"),
    "INTEGER": ("1", "2", "1"),
    "TIMESTAMP": ("'2024-01-05 10:00:00'", "'2024-01-05 10:20:00'", "'2024-02-06 08:30:00'"),
    "DATE": ("'2024-01-05'", "'2024-01-06'", "'2024-02-06'"),
    "BOOLEAN": ("true", "false", "true"),
    "VARCHAR[]": ("['a', 'b']", "[]", "['c']"),
    "INTEGER[]": ("[1, 2]", "[]", "[3]"),
    '"NULL"': ("NULL", "NULL", "NULL"),
}
_MOST_TRIES = 300


def synthetic_arguments(params: Sequence[Param], *, other: bool = False) -> dict[str, object]:
    """A value for each param with no default. `other` gives a second set, to see what depends on them."""

    def synthetic_input(param: Param) -> object:
        if param.choices:
            return param.choices[-1 if other else 0]
        text = param.name + ("_2" if other and param.type == "string" else "")
        return _ARGUMENTS[param.type][other] if param.type in _ARGUMENTS else text

    return {param.name: synthetic_input(param) for param in params if param.default is None}


@dataclass(frozen=True)
class SyntheticSchema:
    """The columns, with their types, that each unknown stream is supposed to have."""

    tables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def relation(self, stream: str, *, blank: bool = False) -> Relation:
        types = {**self.tables.get(stream.lower(), {})}
        # One more, so that dropping every column that the ops name still leaves a table.
        types.setdefault(f"other_{stream}".strip("_") + "_column", "VARCHAR")
        cells = [_CELLS.get(type_name, _CELLS['"NULL"']) for type_name in types.values()]
        rows = [["NULL"] * len(types)] if blank else list(zip(*cells, strict=True))
        return from_scan(literal_scan([Column(*pair) for pair in types.items()], rows), stream or "made_up")

    def with_types(self, types: Mapping[tuple[str, str], str]) -> SyntheticSchema:
        tables = {stream: dict(columns) for stream, columns in self.tables.items()}
        for (stream, name), type_name in types.items():
            tables.setdefault(stream.lower(), {})[name] = type_name
        return replace(self, tables=tables)


class Attempt(NamedTuple):
    """How far a definition got on a guess."""

    progress: int
    streams: Sequence[str]  # the synthetic ones that it read
    error: FlowletsError | None = None
    text: str = ""  # of what failed, to tell which columns it may be about


def settle(attempt: Callable[[SyntheticSchema], Attempt], guess: SyntheticSchema) -> tuple[SyntheticSchema, Attempt]:
    """Add columns and change their types for as long as that gets the definition further."""
    outcome = attempt(guess)
    while outcome.error:
        for candidate, _ in zip(_candidates(guess, outcome), range(_MOST_TRIES), strict=False):
            if _is_further(result := attempt(candidate), outcome):
                guess, outcome = candidate, result
                break
        else:
            break
    return guess, outcome


def _is_further(new: Attempt, old: Attempt) -> bool:
    if new.error is None or new.progress != old.progress:
        return new.error is None or new.progress > old.progress
    if isinstance(old.error, UnknownColumn):
        return new.error.cause != old.error.cause
    return isinstance(new.error, UnknownColumn)


def _candidates(guess: SyntheticSchema, outcome: Attempt) -> Iterator[SyntheticSchema]:
    error = outcome.error
    if isinstance(error, UnknownColumn):
        for stream in outcome.streams:
            if error.name.lower() not in map(str.lower, guess.tables.get(stream.lower(), ())):
                yield guess.with_types({(stream, error.name): "VARCHAR"})
    elif isinstance(error, WrongType):
        every = [(stream, name) for stream, columns in guess.tables.items() for name in columns]
        named = [key for key in every if key[1].lower() in outcome.text.lower()]
        for suspects in filter(None, (named, every if every != named else [])):
            alike = [guess.with_types(dict.fromkeys(suspects, type_name)) for type_name in _CELLS]
            singles = [{key: type_name} for key in suspects for type_name in _CELLS]
            yield from (guess.with_types(single) for single in singles[: len(_CELLS) * 4])
            yield from alike
            yield from (base.with_types(single) for base in alike[1:5] for single in singles[: len(_CELLS) * 3])
