"""Compiles dbt's templates in a sandbox, where they reach nothing but plain values and cannot run for ever."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from flowlets.model import limits
from flowlets.model.errors import TooLarge

STEPS = "steps left"  # no template can spell this name
MOST_STEPS = 1_000_000

_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_BLOCK = re.compile(r"\{%-?\s*(macro|test|docs)\s+(\w+)(.*?)\{%(-?)\s*end\1\s*-?%\}", re.DOTALL)
_SCALARS = (str, int, float, Decimal, date, time, timedelta)
_PLAIN = (*_SCALARS, list, tuple, set, dict, SimpleNamespace, re.Match, re.Pattern)
_TRUTHS = {"true": True, "false": False}


class TemplateObject:
    """An object whose public attributes a template may use."""


class _DbtUndefined(jinja2.Undefined):
    """Prints as nothing, as in dbt, unless it is something that dbt has and that is missing only here."""

    def __str__(self) -> str:
        self._refuse_dbts_own()
        return ""

    def __iter__(self) -> Iterator[Any]:
        self._refuse_dbts_own()
        return iter(())

    def _refuse_dbts_own(self) -> None:
        if isinstance(self._undefined_obj, TemplateObject | SimpleNamespace):
            self._fail_with_undefined_error()


class _DbtSandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "+"))

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        allowed = (*_PLAIN, TemplateObject, LoopContext, jinja2.utils.Namespace, jinja2.utils.Cycler)
        is_plain = isinstance(obj, allowed) or (isinstance(obj, type) and issubclass(obj, date))
        return (
            is_plain and attr not in ("mro", "ljust", "rjust", "center") and super().is_safe_attribute(obj, attr, value)
        )

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            limits.at_most(left.bit_length() * right, 10_000, "bits in a template's number")
        for count, repeated in ((left, right), (right, left)) if operator == "*" else ():
            if isinstance(count, int) and isinstance(repeated, str | list | tuple):
                limits.at_most(count * len(repeated), limits.SQL_CHARACTERS, "items in a template's value")
        return _bounded(super().call_binop(context, operator, left, right))

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        _take_step(__context)
        result = super().call(__context, __obj, *args, **kwargs)
        _bounded(getattr(__obj, "__self__", None))
        return _bounded(result)


class _BoundedTemplate(NodeTransformer):
    """Counts the turns of loops, and measures joined texts."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = nodes.Filter(node.iter, "counted", [], [], None, None)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return nodes.Filter(self.generic_visit(node), "bounded", [], [], None, None)


@lru_cache(maxsize=4096)
def compiled(text: str, file: str = "") -> jinja2.Template:
    """Compiles a template. An error's traceback has `file` and the template's line."""
    sandbox = _sandbox()
    tree = _BoundedTemplate().visit(sandbox.parse(text, file, file))
    tree.set_environment(sandbox)
    return sandbox.template_class.from_code(sandbox, sandbox.compile(tree, file, file or None), {})


def blocks_in(text: str) -> Iterator[tuple[str, str, str]]:
    """Yields the kind, name and text of each macro and docs block. A generic test is a macro whose name has test_."""
    bare = _COMMENT.sub(lambda comment: re.sub(r"[^\n]", " ", comment[0]), text)
    for block in _BLOCK.finditer(bare):
        kind, name, body = block[1], block[2], text[slice(*block.span(3))]
        if kind == "docs":
            yield kind, name, re.sub(r"\{%-?\s*(end)?raw\s*-?%\}", "", body.partition("%}")[2]).strip()
        else:
            lines = "\n" * text.count("\n", 0, block.start())
            own = f"{lines}{{% macro own_macro{body}{{%{block[4]} endmacro %}}"
            yield "macro", f"test_{name}" if kind == "test" else name, own


def as_truth(value: object) -> bool:
    return _TRUTHS.get(value.strip().lower(), bool(value.strip())) if isinstance(value, str) else bool(value)


def jinja_globals() -> dict[str, Any]:
    return dict(_sandbox().globals)


@lru_cache(maxsize=1)
def _sandbox() -> _DbtSandbox:
    sandbox = _DbtSandbox(
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], undefined=_DbtUndefined, optimized=False
    )
    sandbox.filters |= {"counted": _counted, "bounded": _bounded, "as_bool": as_truth, "as_text": str}
    sandbox.filters |= {"as_native": lambda value: value, "as_number": lambda value: value, "is_list": _is_list}
    del sandbox.filters["center"], sandbox.globals["lipsum"]
    return sandbox


def _is_list(value: object) -> bool:
    return isinstance(value, list)


def _bounded(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        limits.at_most(len(value), limits.SQL_CHARACTERS, "items in a template's value")
    elif isinstance(value, int):
        limits.at_most(value.bit_length(), 10_000, "bits in a template's number")
    return value


@jinja2.pass_context
def _counted(context: Context, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        _take_step(context)
        yield item


def _take_step(context: Context) -> None:
    if next(context[STEPS], None) is None:
        raise TooLarge(f"the template loops and calls more than {MOST_STEPS:,} times, which is the limit")
