"""The base of every definition, and the translation of pydantic's complaints into ours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from flowlets.model.display import shown
from flowlets.model.errors import NOWHERE, FlowletsError, Key, Location, MissingSecret, error_context, suggest
from flowlets.model.names import identifier
from flowlets.model.secrets import from_environment

Table = dict[str, Any]  # as TOML reads it


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, validate_by_name=True)

    @classmethod
    def parse(cls, data: object, place: Location = NOWHERE) -> Self:
        with error_context(place):
            try:
                return cls.model_validate(data)
            except ValidationError as error:
                raise _translate(error, data) from None

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def refuse_unknown_keys(cls, data: Mapping[str, object]) -> None:
        known = cls.known_keys()
        for key in data:
            if key not in known and key not in cls.model_fields:
                raise Invalid(f"unknown key {key!r}", suggest(str(key), known), Location(keys=(key,)))

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, data: object) -> object:
        if isinstance(data, dict):
            cls.refuse_unknown_keys(data)
        return data

    def table(self) -> Table:
        """Return the definition as it is written, without what is at its default."""
        return self.model_dump(by_alias=True, exclude_defaults=True)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Secret(Model):
    """A value that is read from the environment when it is needed."""

    secret: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description="The name of an environment variable.")

    def reveal(self) -> str:
        return reveal(self.secret)


def reveal(name: str) -> str:
    """Read the secret `name`. From now on, messages hide its value."""
    if (value := from_environment(name)) is None:
        raise MissingSecret(f"the secret {name} is not set", f"set the environment variable: export {name}=…")
    return value


class Invalid(FlowletsError, ValueError):
    """Raised in validators: as a ValueError, pydantic notes where it happened."""


def _identifier(name: str) -> str:
    try:
        return identifier(name)
    except FlowletsError as error:
        raise Invalid(error.cause, error.fix) from None


Identifier = Annotated[str, AfterValidator(_identifier)]

_WANTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
}


def _translate(error: ValidationError, data: object) -> FlowletsError:
    # Of a union's complaints, the one that got furthest says most.
    located = [(_keys_in(data, details["loc"]), details) for details in error.errors()]
    first = located[0][0]
    rivals = [pair for pair in located if pair[0][: len(first)] == first]
    keys, details = max(rivals, key=lambda pair: (pair[1]["type"] not in _WANTED, len(pair[0])))
    place = Location(keys=keys)
    if isinstance(ours := details.get("ctx", {}).get("error"), FlowletsError):
        ours.place = place.around(ours.place)
        return ours
    if details["type"] == "missing":
        return FlowletsError(f"the key {details['loc'][-1]!r} is missing", place=place.at(details["loc"][-1]))
    name = next((key for key in reversed(keys) if isinstance(key, str)), "the definition")
    return FlowletsError(f"{name} {_complaint(details)}", place=place)


def _complaint(details: ErrorDetails) -> str:
    if details["type"] in ("too_short", "string_too_short"):
        return "cannot be empty"
    wanted = _WANTED.get(details["type"]) or details["msg"].removeprefix("Input should be ")
    return f"must be {wanted}, not {shown(details['input'])}"


def _keys_in(data: Any, location: tuple[Key, ...]) -> tuple[Key, ...]:
    """Find the part of pydantic's location that is in the data: it also holds the names of union members."""
    keys = []
    for key in location:
        in_list = isinstance(data, list | tuple) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, dict) and key in data):
            keys.append(key)
            data = data[key]
    return tuple(keys)
