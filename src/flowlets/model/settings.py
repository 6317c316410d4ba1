"""flowlets.toml."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictInt, StrictStr, field_validator, model_validator

from flowlets.model.base import Identifier, Invalid, Model, Secret
from flowlets.model.connection import Connection
from flowlets.model.errors import Location
from flowlets.model.names import is_library_name


class SparkSettings(Model):
    master: str | None = Field(None, description="Such as local[4], spark://host:7077 or yarn. By default local[*].")
    remote: str | None = Field(None, description="A Spark Connect server, such as sc://host:15002.")
    conf: dict[str, str | bool | int | Decimal] = Field({}, description="Spark's own settings, by their full names.")

    @property
    def is_local(self) -> bool:
        """Whether all of Spark runs on this machine, and so reads its files."""
        return not self.remote and (self.master or "local").startswith("local")

    @field_validator("conf", mode="before")
    @classmethod
    def _flattened(cls, raw: object) -> object:
        """Without quotes, TOML reads spark.executor.memory as tables inside tables."""
        return dict(_entries(raw)) if isinstance(raw, dict) else raw

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.master and self.remote:
            raise Invalid("[spark] takes master or remote, not both", "remove one", Location(keys=("remote",)))
        if self.remote and not self.remote.startswith("sc://"):
            raise Invalid(
                "remote must start with sc://", "any other address goes in master", Location(keys=("remote",))
            )
        if taken := next((key for key in ("spark.master", "spark.remote") if key in self.conf), None):
            raise Invalid(f"conf cannot set {taken}", f"set {taken[6:]} under [spark]", Location(keys=("conf",)))
        return self


def _entries(table: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        yield from _entries(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


Vars = dict[Identifier, StrictStr | StrictInt]


class Environment(Model):
    """What `--env NAME` changes."""

    store: str | None = Field(None, description="By default the project's store with -NAME after it.")
    vars: Vars = {}
    connections: dict[Identifier, Connection] = Field(
        {}, description="Each takes the place of the project's of that name."
    )


class Library(Model):
    """Another project, whose flowlets and fragments this one may use."""

    git: str | Secret | None = Field(None, description="The URL of its git repository.")
    path: str | None = Field(None, description="Its folder; with git, its folder inside the repository.")
    ref: str | None = Field(None, description="A branch, tag or commit; by default the repository's HEAD.")

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if not (self.git or self.path) or (self.ref and not self.git):
            raise Invalid("a library needs `git` or `path`, and `ref` needs `git`", 'write { git = "URL" }')
        return self


def _library_name(name: str) -> str:
    if not is_library_name(name):
        fix = "use lower-case letters, digits, - and _, and not the name of one of the project's folders"
        raise Invalid(f"{name!r} cannot be the name of a library", fix)
    return name


class Settings(Model):
    """The settings, with those of the chosen environment in place."""

    format: StrictInt
    name: str = ""
    timezone: str = "UTC"
    store: str = "store"
    memory_limit: str | None = None
    vars: Vars = Field({}, description="Values for ${vars.NAME} in paths and table names.")
    connections: dict[Identifier, Connection] = {}
    env: dict[str, Environment] = {}
    libraries: dict[Annotated[str, AfterValidator(_library_name)], Library] = {}
    spark: SparkSettings = SparkSettings.model_construct()
