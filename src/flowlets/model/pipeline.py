"""Pipelines and their steps. Ops stay plain tables here, since they may still hold placeholders."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictInt, model_validator

from flowlets.model import limits
from flowlets.model.base import Identifier, Invalid, Model, Table
from flowlets.model.connection import address_of
from flowlets.model.errors import Location, suggest
from flowlets.model.names import scheme_of
from flowlets.model.params import Params

EngineName = Literal["duckdb", "spark"]
StepKind = Literal["ops", "sql", "route", "write", "fragment"]
Mode = Literal["draft", "published", "materialized"]

_KINDS: tuple[StepKind, ...] = ("ops", "sql", "route", "write", "fragment")


class Route(Model):
    branches: dict[Identifier, str] = Field(min_length=1, description="Each branch's name and condition.")
    default: Identifier = Field("default", description="The branch for rows that match no condition.")
    match: Literal["all", "first"] = Field("all", description="Send a row to every branch that matches, or the first.")

    @model_validator(mode="after")
    def _distinct_streams(self) -> Self:
        names = [name.lower() for name in (*self.branches, self.default)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise Invalid(f"two branches are named {twice!r}", "rename one")
        return self


class Write(Model):
    path: str = Field("", description="A file, whose extension gives the format; a folder; or a database file.")
    connection: str | None = Field(None, description="A database or bucket under [connections] in flowlets.toml.")
    table_name: str | None = Field(None, alias="table", min_length=1, description="The table of the database.")
    mode: Literal["replace", "upsert"] = Field("replace", description="upsert keeps the rows of other keys.")
    key: list[str] = Field([], description="The columns that tell rows apart. With them, only changes are sent.")
    partition_by: list[str] = Field([], description="Writes a folder, with a key=value folder for each of these.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if not (self.path or self.connection):
            raise Invalid(
                "the write step has no destination",
                "give `path`, or `connection` and `table`",
                Location(keys=("path",)),
            )
        if not (self.path or self.table_name):
            raise Invalid("the write step has a connection but no table", "add `table`")
        if self.path and self.connection and not scheme_of(self.path):
            raise Invalid("a local file needs no connection", "remove one", Location(keys=("connection",)))
        if self.mode == "upsert" and not self.key:
            raise Invalid('mode = "upsert" needs a key', 'add key = ["id"]', Location(keys=("mode",)))
        if self.key and not self.table_name:
            raise Invalid(
                "`key` is only for a write to a database table", "add `table`, or remove it", Location(keys=("key",))
            )
        if self.partition_by and self.table_name:
            raise Invalid(
                "`partition_by` is for a folder, not for a table", "remove it", Location(keys=("partition_by",))
            )
        return self

    @property
    def address(self) -> str:
        """Where the rows go, for messages."""
        return address_of(self.path, self.connection, self.table_name)


class FragmentUse(Model):
    name: str
    version: StrictInt
    args: Table = {}
    digest: str | None = None


class Provenance(Model):
    """Where the ops of a step were copied from."""

    name: str
    version: StrictInt
    digest: str
    args: Table = {}
    ops_digest: str


class Step(Model):
    name: Identifier
    description: str = ""
    from_: str | dict[str, str] | None = Field(None, alias="from")
    ops: list[Table] | None = None
    sql: str | None = None
    route: Route | None = None
    write: Write | None = None
    fragment: FragmentUse | None = None
    flowlet: Provenance | None = None
    events: bool = False

    @property
    def kind(self) -> StepKind:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(kinds := [kind for kind in _KINDS if getattr(self, kind) is not None]) != 1:
            has = " and ".join(kinds) or "none of them"
            raise Invalid(f"a step needs exactly one of {', '.join(_KINDS)}, but {self.name!r} has {has}")
        if self.flowlet and self.ops is None:
            raise Invalid(f"step {self.name!r} records a flowlet but has no ops", "remove the key flowlet")
        if isinstance(self.from_, dict) and not self.fragment:
            raise Invalid(
                f"step {self.name!r} is not a fragment, so its `from` must be one stream",
                place=Location(keys=("from",)),
            )
        if len(self.ops or ()) > limits.STEP_OPS:
            raise Invalid(f"step {self.name!r} has more than {limits.STEP_OPS:,} ops, which is the limit")
        return self


def _distinct_and_few(steps: list[Step]) -> list[Step]:
    if len(steps) > limits.STEPS:
        raise Invalid(f"{len(steps):,} steps, but the limit is {limits.STEPS:,}")
    seen = set()
    for index, step in enumerate(steps):
        if step.name.lower() in seen:
            raise Invalid(f"two steps are named {step.name!r}", "rename one", Location(keys=(index, "name")))
        seen.add(step.name.lower())
    return steps


Steps = Annotated[list[Step], AfterValidator(_distinct_and_few)]


class PipelineTest(Model):
    name: str
    args: Table = {}
    given: dict[str, list[Table]] = Field({}, description="The rows of each source or pipeline that it reads.")
    types: dict[str, str] = Field({}, description="DuckDB types of given columns, where their values do not show them.")
    step: str | None = Field(None, description="The stream to compare, in place of the result.")
    expect: list[Table] | None = Field(None, description="The result, in order.")
    expect_error: str | None = Field(None, description="Words of the error that the run must fail with.")

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.expect is None and self.expect_error is None:
            raise Invalid(f"the test {self.name!r} expects nothing", "add expect or expect_error")
        require_few_cells(self.name, [self.expect or [], *self.given.values()])
        return self


def require_few_cells(test: str, tables: list[list[Table]]) -> None:
    for rows in tables:
        if (cells := len(rows) * max(1, len(set().union(*rows)))) > limits.TEST_CELLS:
            cause = f"the test {test!r} has {cells:,} cells in a table, but the limit is {limits.TEST_CELLS:,}"
            raise Invalid(cause, "keep the rows that show the behaviour")


class Pipeline(Model):
    description: str = ""
    engine: EngineName = "duckdb"
    publish: Identifier | None = None
    private: bool = Field(False, description="Published for other pipelines to read, but not over HTTP.")
    to: Identifier | None = None
    on_failure: Literal["fail", "keep"] = Field("fail", description="keep: readers get the target's last good rows.")
    build: bool = Field(True, description="Whether `flowlets build` takes it.")
    result: str | None = Field(None, description="The stream that is the result; by default the last step's.")
    clickhouse: dict[str, str] = Field({}, description="The ClickHouse types of a pushed pipe's result, by column.")
    params: Params = []
    steps: Steps = []
    tests: list[PipelineTest] = []

    @property
    def mode(self) -> Mode:
        return "published" if self.publish else "materialized" if self.to else "draft"

    def index_of(self, step: str) -> int | None:
        return next((index for index, known in enumerate(self.steps) if known.name.lower() == step.lower()), None)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.publish and self.to:
            fix = "keep `to` here, and publish another pipeline that reads the target"
            raise Invalid("a pipeline has `publish` or `to`, not both", fix, Location(keys=("to",)))
        if self.engine == "spark" and self.mode != "draft":
            fix = 'remove engine = "spark", or write the result to a file'
            raise Invalid(f"a {self.mode} pipeline runs only on duckdb, not on spark", fix, Location(keys=("engine",)))
        if self.result is not None and self.index_of(step := self.result.partition(".")[0]) is None:
            fix = suggest(step, [known.name for known in self.steps]) or "remove the key"
            raise Invalid(
                f"the result is {self.result!r}, and there is no step {step!r}", fix, Location(keys=("result",))
            )
        for index, param in enumerate(self.params):
            if param.type in ("column", "columns", "table") and not param.choices:
                cause = f"the pipeline's {param.type} param {param.name!r} needs choices"
                raise Invalid(cause, "list the names that callers may give", Location(keys=("params", index)))
        return self
