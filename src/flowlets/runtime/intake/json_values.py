"""SQL that takes values out of JSON with every digit as it was written.

DuckDB parses a fraction as a DOUBLE, which turns 1.10 into 1.1 and rounds a long one. So in a row that has such a
number, all numbers are first put in quotes, behind a mark by which the quotes can be taken off again.
"""

from __future__ import annotations

from collections.abc import Iterator

from flowlets.model.names import quote_name
from flowlets.model.tables import is_temporal
from flowlets.runtime.intake.context import Context
from flowlets.runtime.intake.guess import Guess
from flowlets.runtime.intake.json_shapes import ANYTHING, LIST, NUMBER, OBJECT, TEXT, TRUTH, Shape
from flowlets.runtime.intake.reader import Field, Kind
from flowlets.runtime.intake.readings import Reading, as_it_is
from flowlets.runtime.intake.survey import survey

Steps = tuple[int, ...]  # the way to a value inside another: a field's position from 1, or 0 for a list's items

_MARK = "chr(64976) || chr(64977)"  # two noncharacters, which Unicode keeps for a program's own use
_FRAGILE = r"[:,\[]\s*(-0[^.]|-?\d+(\.\d*0\D|(\.\d+)?[eE])|-?[\d.]{16}|-?0\.0000)"
_UP_TO_NUMBER = r'((?:"(?:[^"\\]|\\.)*"|-[A-Za-z]|[^"\d-])*)(-?\d[\d.eE+-]*)'
_LEAF = "leaf"


def marked(document: str) -> str:
    # With one more number at the end each match starts where the last one ended, never inside a string.
    quoted = f"""regexp_replace({document} || ' 0', '{_UP_TO_NUMBER}', '\\1"' || {_MARK} || '\\2"', 'g')"""
    return f"if(regexp_matches({document}, '{_FRAGILE}'), left({quoted}, -6), CAST({document} AS VARCHAR))"


def scalar_text(text: str) -> str:
    return f"replace({text}, {_MARK}, '')"


def json_text(text: str) -> str:
    return f"""regexp_replace({text}, '"' || {_MARK} || '([^"]*)"', '\\1', 'g')"""


def typed(context: Context, shape: Shape, cell: str, rows: str) -> str:
    """`cell`, a list or struct of text in `rows`, with each number inside as the type that holds them all."""
    readings = {steps: _reading(context, cell, steps, kind, rows) for steps, kind in _leaves(shape, ())}
    return _rebuilt(shape, cell, (), readings)


def _inside(shape: Shape) -> Iterator[tuple[int, Shape]]:
    if shape.kind == OBJECT:
        yield from enumerate(shape.fields.values(), 1)
    elif shape.kind == LIST and shape.item:
        yield 0, shape.item


def _leaves(shape: Shape, steps: Steps) -> Iterator[tuple[Steps, Kind]]:
    """The values whose type depends on what they hold."""
    if shape.kind == NUMBER or (shape.kind == TEXT and is_temporal(shape.declared)):
        yield steps, Kind.NUMBER if shape.kind == NUMBER else Kind.STRING
    for step, inner in _inside(shape):
        yield from _leaves(inner, (*steps, step))


def _reading(context: Context, cell: str, steps: Steps, kind: Kind, rows: str) -> Reading:
    for step in steps:
        if step:
            cell = f"struct_extract_at({cell}, {step})"
        else:
            cell, rows = "item", f"(SELECT unnest({cell}) AS item FROM {rows})"
    source = context.source.but(date_format=None) if kind is Kind.NUMBER else context.source
    guess = Guess(Field(_LEAF, kind), _LEAF, None, source)
    survey(context.cursor, f"(SELECT {scalar_text(cell)} AS {_LEAF} FROM {rows})", [guess])
    return next(iter(guess.options.values())) if len(guess.options) == 1 else as_it_is(_LEAF)


def _rebuilt(shape: Shape, cell: str, steps: Steps, readings: dict[Steps, Reading]) -> str:
    if shape.kind == OBJECT:
        fields = (
            f"{quote_name(key)} := {_rebuilt(inner, f'struct_extract_at({cell}, {at})', (*steps, at), readings)}"
            for at, (key, inner) in enumerate(shape.fields.items(), 1)
        )
        return f"CASE WHEN {cell} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
    if shape.kind == LIST and shape.item:
        item = f"item{len(steps)}"
        return f"list_transform({cell}, lambda {item}: {_rebuilt(shape.item, item, (*steps, 0), readings)})"
    if reading := readings.get(steps):
        return f"list_transform([{scalar_text(cell)}], lambda {_LEAF}: CAST({reading.value} AS {reading.type}))[1]"
    if shape.kind == ANYTHING:
        return f"CAST({json_text(cell)} AS JSON)"
    if shape.kind == TRUTH:
        return f"CAST({cell} AS BOOLEAN)"
    return cell if shape.kinds <= {TEXT} else scalar_text(json_text(cell))
