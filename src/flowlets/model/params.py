"""Typed params, and the checking of the arguments given for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from flowlets.model import limits, secrets, values
from flowlets.model.base import Identifier, Invalid, Model
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Location, MissingArgument, UnknownColumn, suggest

ParamType = Literal["column", "string", "number", "boolean", "columns", "date", "timestamp", "table"]
NAME_TYPES = ("column", "columns", "table")

_READERS: dict[str, tuple[Callable[[str], values.Scalar], str]] = {
    "number": (values.read_number, "12 or 0.5"),
    "boolean": (values.read_boolean, "true or false"),
    "date": (values.read_date, "2024-01-05"),
    "timestamp": (values.read_timestamp, "2024-01-05 10:00:00"),
}


@dataclass(frozen=True)
class Passed:
    """An argument that is the pipeline's param of this name, or, as `secret.NAME`, a secret."""

    name: str


Value = values.Scalar | tuple[str, ...] | Passed


@dataclass(frozen=True)
class Argument:
    type: ParamType
    value: Value

    @property
    def secret(self) -> str | None:
        """The name of the secret that it stands for, if it is one and was not read yet."""
        if isinstance(self.value, Passed) and self.value.name.startswith(secrets.PREFIX):
            return self.value.name.removeprefix(secrets.PREFIX)
        return None

    def written(self) -> object:
        """Return the argument as a file records it."""
        if self.secret:
            return {"secret": self.secret}
        if isinstance(self.value, Passed):
            return {"param": self.value.name}
        if isinstance(self.value, tuple):
            return list(self.value)
        return values.NULL_TABLE if self.value is None else self.value


# Every declared param, by name; None where it has no value.
Arguments = Mapping[str, Argument | None]


class Param(Model):
    name: Identifier
    type: ParamType
    default: Any = None
    description: str = ""
    choices: list[Any] = []

    @model_validator(mode="after")
    def _default_and_choices_fit(self) -> Self:
        try:
            for choice in self.choices:
                self._typed(choice)
            default = None if self.default is None else self.argument(self.default)
            if default and isinstance(default.value, Passed) and not default.secret:
                raise FlowletsError(f"the default of {self.name!r} must be a value")
        except FlowletsError as error:
            raise Invalid(error.cause, error.fix) from None
        return self

    def argument(self, raw: object) -> Argument:
        """Read an argument of this param from a TOML value, or text as a command line or a URL gives it."""
        if isinstance(raw, dict) and "secret" in raw:
            if self.type != "string" or self.choices:
                raise FlowletsError(f"the param {self.name!r} cannot take a secret: only a string with no choices can")
            if not (name := secrets.secret_name(raw)):
                raise FlowletsError("a secret is the name of an environment variable", 'write { secret = "NAME" }')
            return Argument(self.type, Passed(secrets.PREFIX + name))
        if isinstance(raw, dict) and list(raw) == ["param"]:
            return Argument(self.type, Passed(str(raw["param"])))
        value = self._typed(raw)
        if not self.choices:
            return Argument(self.type, value)
        if isinstance(value, tuple):
            return Argument(self.type, tuple(str(self._chosen(name)) for name in value))
        return Argument(self.type, self._chosen(value))

    def _chosen(self, value: Value) -> Value:
        for choice in self.choices:
            if self.type in NAME_TYPES and str(choice).lower() == str(value).lower():
                return str(choice)
            if self._typed(choice) == value:
                return value
        choices = ", ".join(shown(choice) for choice in self.choices)
        raise self._error(
            f"{shown(value)} is not one of the choices of the param {self.name!r}", f"use one of: {choices}"
        )

    def _typed(self, raw: object) -> Value:
        if self.type == "columns":
            names = [name.strip() for name in raw.split(",") if name.strip()] if isinstance(raw, str) else raw
            if isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names):
                return tuple(names)
            raise self._misfit(raw, 'a,b or ["a", "b"]')
        if isinstance(raw, list):
            raise self._misfit(raw, "one value")
        value = values.scalar(raw)
        if self.type in NAME_TYPES:
            if not isinstance(value, str) or not value:
                raise self._misfit(raw, "its name, as text")
        elif self.type == "string" and not isinstance(value, str | None):
            raise self._misfit(raw, "it in quotes")
        elif self.type != "string" and value is not None:
            read, example = _READERS[self.type]
            exact = isinstance(value, str | int | Decimal | date | datetime)
            if not exact or (value := read(values.as_text(value))) is None:
                raise self._misfit(raw, example)
            values.type_of(value)
        return value

    def _misfit(self, raw: object, example: str) -> FlowletsError:
        wanted = "a list of columns" if self.type == "columns" else f"a {self.type}"
        return self._error(f"the param {self.name!r} takes {wanted}, not {shown(raw)}", f"write {example}")

    def _error(self, cause: str, fix: str) -> FlowletsError:
        error = FlowletsError(cause, fix)
        error.param = self.name
        return error


def _distinct_and_few(params: list[Param]) -> list[Param]:
    if len(params) > limits.PARAMS:
        raise Invalid(f"{len(params)} params, but the limit is {limits.PARAMS}")
    names = [param.name.lower() for param in params]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise Invalid(f"two params are named {name!r}", "rename one", Location(keys=(index,)))
    return params


Params = Annotated[list[Param], AfterValidator(_distinct_and_few)]


def bind_arguments(params: Sequence[Param], given: Mapping[str, object]) -> dict[str, Argument | None]:
    """Bind an argument to each of `params`: those given, else the defaults."""
    by_name = {param.name.lower(): param for param in params}
    for name in given:
        if name.lower() not in by_name:
            raise FlowletsError(f"unknown param {name!r}", suggest(name, [p.name for p in params]) or "it takes none")
    raws = {name.lower(): values.NULL_TABLE if raw is None else raw for name, raw in given.items()}
    chosen = {param.name: (param, raws.get(key, param.default)) for key, param in by_name.items()}
    return {name: None if raw is None else param.argument(raw) for name, (param, raw) in chosen.items()}


def bind_all_arguments(params: Sequence[Param], given: Mapping[str, object]) -> dict[str, Argument]:
    arguments = bind_arguments(params, given)
    if missing := [name for name, argument in arguments.items() if argument is None]:
        raise MissingArgument(
            missing[0],
            f"no argument for the param {', '.join(map(repr, missing))}",
            "give " + " ".join(f"--arg {name}=…" for name in missing),
        )
    return {name: argument for name, argument in arguments.items() if argument}


@contextmanager
def explaining_defaults(params: Sequence[Param], given: Mapping[str, object]) -> Iterator[None]:
    """Say where an unknown column comes from, if the caller never named it."""
    try:
        yield
    except UnknownColumn as error:
        left_out = [param for param in params if param.name.lower() not in map(str.lower, given)]
        if param := next((param for param in left_out if param.default == error.name), None):
            error.cause += f", which is the default of the param {param.name!r}"
            error.fix = "; ".join(filter(None, [f"give --arg {param.name}=…", error.fix]))
        raise


def argument_for(name: str, arguments: Arguments, secret: Callable[[str], str] | None = None) -> Argument:
    """Find what a placeholder stands for. If that is a secret, `secret` reads it."""
    argument = Argument("string", Passed(name)) if name.startswith(secrets.PREFIX) else _declared(name, arguments)
    return Argument("string", secret(argument.secret)) if secret and argument.secret else argument


def _declared(name: str, arguments: Arguments) -> Argument:
    declared = name if name in arguments else next((key for key in arguments if key.lower() == name.lower()), None)
    if declared is None:
        raise FlowletsError(f"unknown param {name!r}", suggest(name, arguments) or "declare it in params")
    if (argument := arguments[declared]) is None:
        raise MissingArgument(declared)
    return argument
