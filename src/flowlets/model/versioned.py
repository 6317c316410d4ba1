"""The two things that are saved as immutable versions: flowlets and fragments."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from flowlets.model import limits
from flowlets.model.base import Identifier, Invalid, Model, Table
from flowlets.model.errors import Location
from flowlets.model.names import to_id
from flowlets.model.params import Params
from flowlets.model.pipeline import EngineName, Steps, require_few_cells


def _name(name: str) -> str:
    if not to_id(name) or len(name) > 100 or not name.isprintable() or "@" in name:
        raise Invalid(f"{name!r} cannot be a name: it needs a letter or digit, no @, and at most 100 characters")
    return name.strip()


class Versioned(Model):
    kind: ClassVar[Literal["flowlet", "fragment"]]

    name: Annotated[str, AfterValidator(_name)]
    description: str = ""
    params: Params = []

    @property
    def id(self) -> str:
        return to_id(self.name)


class FlowletTest(Model):
    name: str
    args: Table = {}
    given: list[Table] = Field([], description="The input rows; a missing key is NULL.")
    tables: dict[str, list[Table]] = Field({}, description="The rows of the other streams that the ops read.")
    types: dict[str, str] = Field({}, description="DuckDB types of given columns, where their values do not show them.")
    expect: list[Table] | None = Field(None, description="The result, in order.")
    expect_rejects: list[Table] | None = None
    expect_error: str | None = Field(None, description="Words of the error that the run must fail with.")

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.expect is None and self.expect_rejects is None and self.expect_error is None:
            raise Invalid(f"the test {self.name!r} expects nothing", "add expect, expect_rejects or expect_error")
        return self

    @model_validator(mode="after")
    def _few_cells(self) -> Self:
        require_few_cells(self.name, [self.given, self.expect or [], self.expect_rejects or [], *self.tables.values()])
        return self


class Flowlet(Versioned):
    kind = "flowlet"

    ops: list[Table] = Field(min_length=1)
    tests: list[FlowletTest] = []

    @model_validator(mode="after")
    def _few_ops(self) -> Self:
        if len(self.ops) > limits.FLOWLET_OPS:
            cause = f"{len(self.ops)} ops, and a flowlet's limit is {limits.FLOWLET_OPS}"
            raise Invalid(cause, "split it in two", Location(keys=("ops", limits.FLOWLET_OPS)))
        return self


class Fragment(Versioned):
    kind = "fragment"

    engine: EngineName = "duckdb"
    inputs: list[Identifier] = []
    steps: Steps = Field(min_length=1)

    @model_validator(mode="after")
    def _flat_and_distinct(self) -> Self:
        inputs = [name.lower() for name in self.inputs]
        if len(set(inputs)) < len(inputs):
            raise Invalid("two inputs have the same name", "rename one", Location(keys=("inputs",)))
        for index, step in enumerate(self.steps):
            place = Location(keys=("steps", index))
            if step.fragment:
                cause = f"step {step.name!r} is a fragment, and fragments cannot be nested"
                raise Invalid(cause, "use both fragments side by side in the pipeline", place)
            if step.name.lower() in inputs:
                raise Invalid(f"step {step.name!r} has the name of an input", "rename one", place)
        return self
