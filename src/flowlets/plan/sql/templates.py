"""Renders Jinja in SQL steps. Whatever a template prints is a bound value: no argument ever becomes SQL text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.visitor
from jinja2 import meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from flowlets.ir.dialect import SqlSyntaxError
from flowlets.model import limits, values
from flowlets.model.base import reveal
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, MissingArgument, TooLarge
from flowlets.model.names import quote_name
from flowlets.model.params import NAME_TYPES, Argument, Arguments, argument_for
from flowlets.model.placeholders import SQL_PARTS

Bind = Callable[[values.Scalar], str]

_MARK = re.compile("\0([0-9]+)\0")
_TYPE_WORDS = ("date", "time", "timestamp", "timestamptz", "datetime")
_UNIT = re.compile(r"\s*(year|quarter|month|week|day|hour|minute|second|millisecond|microsecond)s?\b", re.IGNORECASE)
_CLOSING = re.compile(r"\s*\)")


class BadValue(FlowletsError):
    """A param's value is not of the kind that the template asks for."""


class TypedText(str):
    """An argument that Jinja compares as text, and that stays what it is when printed."""

    argument: Argument


class _Hole(NamedTuple):
    """A word, a string or a quoted name that has printed values in it."""

    kind: str | None
    texts: tuple[str, ...]  # before, between and after the values
    numbers: tuple[int, ...]
    cast: str = ""  # the type that stood before it
    unit: str = ""  # of the INTERVAL that it counts
    is_a_set: bool = False  # it stands alone in IN ( )


def mark(number: int) -> str:
    return f"\0{number}\0"


def with_values(text: str, printed: Sequence[object], bind: Bind) -> str:
    """Put a bound value in place of each mark. `text` has a mark for each of `printed`."""
    return "".join(piece if isinstance(piece, str) else _filled(piece, printed, bind) for piece in _layout(text))


@lru_cache(maxsize=256)
def _layout(text: str) -> tuple[str | _Hole, ...]:
    pieces: list[str | _Hole] = []
    plain: list[str] = []  # since the last hole
    for part in SQL_PARTS.finditer(_MARK.sub(r"${\1}", text.replace("${", "$\0{"))):
        split = re.split(r"\$\{([0-9]+)\}", part[0])
        if len(split) == 1 or part.lastgroup == "comment":
            plain.append(part[0])
            continue
        hole = _Hole(part.lastgroup, tuple(map(_restored, split[::2])), tuple(map(int, split[1::2])))
        before = [(at, word.lower()) for at, word in enumerate(plain) if not word.isspace()][-2:]
        at, word = before[-1] if before and part.lastgroup != "name" else (0, "")
        if word == "interval" and (unit := _UNIT.match(part.string, part.end())):
            hole = hole._replace(unit=unit[1].lower())
        elif word in (*_TYPE_WORDS, "interval"):
            hole, plain = hole._replace(cast=word), plain[:at]
        elif [word for _, word in before] == ["in", "("] and _CLOSING.match(part.string, part.end()):
            hole = hole._replace(is_a_set=True)
        pieces += _restored("".join(plain)), hole
        plain = []
    return (*pieces, _restored("".join(plain)))


def _restored(text: str) -> str:
    return text.replace("$\0{", "${")


def _filled(hole: _Hole, printed: Sequence[object], bind: Bind) -> str:
    given = [printed[number] for number in hole.numbers]
    sql = _sql(hole, given, bind)
    if hole.unit:
        count = values.read_number(str(given[0]))
        if count is not None and count != int(count) and not hole.unit.endswith("second"):  # DuckDB would cut it off
            raise BadValue(f"an INTERVAL takes a whole number of {hole.unit}s, not {shown(count)}")
        return f"(CAST({sql} AS DOUBLE))"
    return f"CAST({sql} AS {hole.cast})" if hole.cast else sql


def _sql(hole: _Hole, given: list[object], bind: Bind) -> str:
    arguments = [value.argument if isinstance(value, TypedText) else None for value in given]
    names = [argument.value for argument in arguments if argument and argument.type in NAME_TYPES]
    if hole.kind == "word" and hole.texts == ("", ""):
        if names:
            return ", ".join(map(quote_name, names[0] if isinstance(names[0], tuple) else [str(names[0])]))
        if isinstance(items := given[0], list | tuple):
            listed = "[" + ", ".join(bind(_plain(item)) for item in items) + "]"
            return f"SELECT unnest({listed})" if hole.is_a_set else listed
        return bind(_plain(given[0]))
    if hole.kind in ("word", "name") and len(names) == len(given):
        spelt = "".join(
            text + str(name).replace('"', '""') for text, name in zip(hole.texts, [*given, ""], strict=True)
        )
        return spelt if hole.kind == "name" else f'"{spelt}"'
    if hole.kind in ("escaped", "dollar"):
        raise FlowletsError(
            "{{ }} cannot be used in an E'…' or $$…$$ string", "use plain quotes, or join it on with ||"
        )
    if hole.kind != "text":
        raise FlowletsError("{{ }} gives a value, so it cannot be part of a name", "use a column param with choices")
    texts = [hole.texts[0][1:], *hole.texts[1:-1], hole.texts[-1][:-1]]
    if any(value is None for value in given):
        return bind(None)
    # As one value it is read like any quoted text, which may be a date; joined with || it would be VARCHAR.
    pairs = zip(texts, [*(values.as_text(values.scalar(value)) for value in given), ""], strict=True)
    return bind("".join(text.replace("''", "'") + value for text, value in pairs))


def _plain(printed: object) -> values.Scalar:
    return values.scalar(printed.argument.value if isinstance(printed, TypedText) else printed)


_PRINTED, _TURNS = "printed values", "loop turns"  # no template can spell these names
_MOST_TURNS = 10_000
_MOST_VALUES = 10_000
_STATEMENTS = (nodes.Output, nodes.If, nodes.For)
_FILTERS = "abs default d first int last length list lower max min string trim upper"
_METHODS = ("endswith", "lower", "split", "startswith", "strip", "upper", "first", "last", "index", "index0")


class _Missing(jinja2.StrictUndefined):
    def _fail_with_undefined_error(self, *_: Any, **__: Any) -> NoReturn:
        name = self._undefined_name
        if self._undefined_hint or self._undefined_obj is not jinja2.utils.missing:
            raise FlowletsError(f"the template cannot use {name!r}")
        raise MissingArgument(str(name))

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _fail_with_undefined_error
    __str__ = __iter__ = __len__ = __add__ = __radd__ = __sub__ = __rsub__ = __call__ = _fail_with_undefined_error


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr in _METHODS

    def wrap_str_format(self, value: Any) -> None:
        """Refuse str.format.

        Jinja would let str.format past the check above, and a width in it can ask for any amount of memory.
        """

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" or not all(isinstance(side, int | Decimal) for side in (left, right)):
            raise FlowletsError(f"the template cannot use {operator} here", "compute it in the SQL")
        return super().call_binop(context, operator, left, right)


def render(template: str, arguments: Arguments, bind: Bind, secret: Callable[[str], str] = reveal) -> str:
    compiled, names = _compiled(template)
    printed: list[object] = []
    context: dict[str, object] = {_PRINTED: printed, _TURNS: iter(range(_MOST_TURNS))}
    for name in names:
        try:
            context[name] = _for_jinja(argument_for(name, arguments, secret))
        except MissingArgument:
            continue  # the template may ask whether it is defined
    text = ""
    try:
        for chunk in compiled.generate(context):
            text += chunk
            limits.at_most(len(text), limits.SQL_CHARACTERS, "characters of SQL from the template")
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, LookupError) as error:
        raise FlowletsError(f"the template fails: {error}") from None
    count = sum(len(value) if isinstance(value, list | tuple) else 1 for value in printed)
    limits.at_most(count, _MOST_VALUES, "values from the template")
    return with_values(text, printed, bind) if printed else text


def names_used(template: str) -> frozenset[str]:
    return _compiled(template)[1]


@lru_cache(maxsize=512)
def _compiled(template: str) -> tuple[jinja2.Template, frozenset[str]]:
    sandbox = _sandbox()
    try:
        tree = sandbox.parse(template)
        for statement in tree.find_all(nodes.Stmt):
            if not isinstance(statement, _STATEMENTS) or getattr(statement, "recursive", False):
                raise SqlSyntaxError("a template may use only if, for and {{ }}", statement.lineno)
        names = frozenset(meta.find_undeclared_variables(tree))
        return sandbox.from_string(_Guarded().visit(tree)), names
    except jinja2.TemplateSyntaxError as error:
        raise SqlSyntaxError(f"the template has a syntax error: {error.message}", error.lineno) from None
    except ValueError:
        raise TooLarge("the template holds too long a number") from None
    except (RecursionError, SyntaxError):
        raise TooLarge("the template is nested too deeply") from None


class _Guarded(jinja2.visitor.NodeTransformer):
    """Counts the turns of loops, and keeps decimals exact."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = nodes.Filter(node.iter, "counted", [], [], None, None)
        return node

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        if not isinstance(node.value, float):
            return node
        return nodes.Filter(nodes.Const(repr(node.value)), "exact", [], [], None, None)


@lru_cache(maxsize=1)
def _sandbox() -> _Sandbox:
    sandbox = _Sandbox(undefined=_Missing, finalize=_print, keep_trailing_newline=True, optimized=False)
    sandbox.globals = {"range": _range}
    sandbox.filters = {name: sandbox.filters[name] for name in _FILTERS.split()} | {"whole": _whole}
    sandbox.filters |= {"counted": _counted, "exact": Decimal}
    return sandbox


def _range(*bounds: int) -> range:
    numbers = range(*bounds)
    limits.at_most(len(numbers), _MOST_TURNS, "numbers in a template's range")
    return numbers


def _whole(value: object) -> int:
    _require_defined(value)
    if not isinstance(value, int | Decimal) or value != int(value):
        raise BadValue(f"{shown(value)} is not a whole number")
    return int(value)


@jinja2.pass_context
def _counted(context: Context, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if next(context[_TURNS], None) is None:
            raise TooLarge(f"the template loops more than {_MOST_TURNS:,} times, which is the limit")
        yield item


@jinja2.pass_context
def _print(context: Context, value: object) -> str:
    _require_defined(value)
    context[_PRINTED].append(value)
    return mark(len(context[_PRINTED]) - 1)


def _require_defined(value: object) -> None:
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, jinja2.Undefined):
            str(item)  # raises, saying which name it is


def _for_jinja(argument: Argument) -> object:
    if argument.type not in NAME_TYPES and not isinstance(argument.value, date):
        return argument.value
    spelt = TypedText(",".join(argument.value) if isinstance(argument.value, tuple) else argument.value)
    spelt.argument = argument
    return spelt
