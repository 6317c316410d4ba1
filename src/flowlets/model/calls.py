"""Checks the arguments that a Python program gives, so that a wrong one gets an error of ours that names it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError

T = TypeVar("T")

_NOUNS = {
    str: "text",
    int: "a whole number",
    bool: "True or False",
    NoneType: "None",
    PathLike: "a path",
    Mapping: "a dict",
    Sequence: "a list",
}


class WrongCall(FlowletsError, TypeError):
    """A method was called with an argument that it does not take."""


def checking_arguments(cls: type[T]) -> type[T]:
    """Make each public method of a class check its arguments against its annotations."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _checked(method, "open_project" if name == "__init__" else name))
    return cls


def _checked(method: Callable[..., T], title: str) -> Callable[..., T]:
    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> T:
        signature, hints = inspect.signature(method), {}
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            takes = ", ".join(list(signature.parameters)[1:]) or "no arguments"
            raise WrongCall(f"{title}(): {error}", f"it takes {takes}") from None
        with suppress(NameError):  # a type that is imported only for the type checker
            hints = get_type_hints(method)
        for name, hint in hints.items():
            parameter = signature.parameters.get(name)
            if parameter and name in given and parameter.kind is not parameter.VAR_KEYWORD:
                for value in given[name] if parameter.kind is parameter.VAR_POSITIONAL else [given[name]]:
                    if not _fits(value, hint):
                        raise WrongCall(f"{title}() takes {_described(hint)} as {name}, not {shown(value)}")
        return method(*arguments, **keywords)

    return call


def _fits(value: object, hint: Any) -> bool:
    """Whether a value is of a plain type. Any other type is left to the method."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return value in parts
    if kind is Mapping:
        return isinstance(value, Mapping) and all(_fits(key, parts[0]) for key in value)
    if kind is Sequence:
        return (
            isinstance(value, Sequence) and not isinstance(value, str) and all(_fits(item, parts[0]) for item in value)
        )
    return kind not in _NOUNS or isinstance(value, kind)


def _described(hint: Any) -> str:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType, Literal):
        return " or ".join(map(repr if kind is Literal else _described, parts))
    return _NOUNS.get(kind, str(kind))
