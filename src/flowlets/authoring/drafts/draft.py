"""Defines one state of a definition that is being edited. It is plain tables, so it may be invalid for a while."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from flowlets.model.errors import FlowletsError, Key

Table = dict[str, Any]
Kind = Literal["flowlet", "fragment", "pipeline", "source"]

FLOWLET_INPUT = "input"
FLOWLET_STEP = "flowlet"
INPUT = -1  # as an op's index: the rows that enter the step


class Ref(NamedTuple):
    kind: Kind
    name: str  # of a flowlet or fragment, its id


class Selection(NamedTuple):
    """A point in a draft. With nothing set, it is the draft's result."""

    step: str | None = None
    op: int | None = None  # the rows after this op; None for those that leave the step
    stream: str | None = None  # any stream by its full name; it goes before `op`


@dataclass(frozen=True)
class Trial:
    """What a draft is tried on. It is never saved in the definition."""

    inputs: Mapping[str, str] = field(default_factory=dict)  # input -> source; one left out gets synthetic rows
    args: Mapping[str, Any] = field(default_factory=dict)  # by param, as TOML values
    settings: Table | None = None  # of a source, in place of those in its file


@dataclass(frozen=True)
class Draft:
    """A definition that is being edited. `data` is the definition as TOML reads it, and is never changed in place.

    A source's draft does not hold the source's settings: it holds the `ops` that someone is trying on its rows.
    """

    kind: Kind
    name: str
    data: Table
    saved: Table | None = None  # what is on disk; None while the definition is new
    version: str | None = None  # the number or commit that `saved` came from
    trial: Trial = field(default_factory=Trial)
    read_only: str | None = None  # why it cannot be edited
    text: str | None = None  # of a pipeline, as it was last typed in an editor: saving keeps its comments
    broken: FlowletsError | None = None  # why its file cannot be read; `data` is then empty

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.name)

    @property
    def title(self) -> str:
        return str(self.data.get("name", self.name)) if self.is_versioned else self.name

    @property
    def is_versioned(self) -> bool:
        return self.kind in ("flowlet", "fragment")

    @property
    def has_steps(self) -> bool:
        """Tells whether the draft has steps of its own, and is not one chain of ops."""
        return self.kind in ("pipeline", "fragment")

    @cached_property
    def unsaved(self) -> bool:
        return not same(self.data, self.saved)

    @property
    def params(self) -> list[Table]:
        return list(self.data.get("params", []))

    @property
    def inputs(self) -> list[str]:
        return [FLOWLET_INPUT] if self.kind == "flowlet" else list(self.data.get("inputs", []))

    @property
    def steps(self) -> list[Table]:
        """Returns the draft as steps: a flowlet or a source has one, which holds its ops."""
        if self.has_steps or self.broken:
            return list(self.data.get("steps", []))
        name, source = (FLOWLET_STEP, FLOWLET_INPUT) if self.kind == "flowlet" else (f"{self.name}_ops", self.name)
        return [{"name": name, "from": source, "ops": self.data.get("ops", [])}]

    def step(self, name: str | None) -> Table | None:
        return next((step for step in self.steps if step["name"] == name), None)

    def ops(self, step: str | None) -> list[Table]:
        return list((self.step(step) or {}).get("ops", []))

    def locate(self, keys: Sequence[Key]) -> tuple[str | None, int | None, tuple[Key, ...]]:
        """Finds the step and the op that an error's keys point at, and the keys that are left."""
        steps, rest = self.steps, tuple(keys)
        step = steps[0]["name"] if steps and not self.has_steps and rest[:1] == ("ops",) else None
        match rest:
            case ("steps", int(index), *inner) if index < len(steps):
                step, rest = steps[index]["name"], tuple(inner)
        match rest:
            case ("ops", int(index), *inner) if step:
                return step, index, tuple(inner)
        return step, None, rest

    def nearest(self, selection: Selection) -> Selection:
        """Returns `selection`, or the closest point that this draft has."""
        steps = self.steps
        if self.step(selection.step) is None:
            result = str(self.data.get("result", "")).partition(".")[0]
            selection = Selection(result if self.step(result) else steps[-1]["name"] if steps else None)
        if selection.op is None:
            return selection
        return selection._replace(op=min(selection.op, len(self.ops(selection.step)) - 1))

    def with_keys(self, **changes: object) -> Draft:
        """Sets keys at the top of the definition; None removes one."""
        return replace(self, data=changed(self.data, changes))

    def with_steps(self, steps: Sequence[Table]) -> Draft:
        return self.with_keys(steps=list(steps))

    def with_step(self, name: str, step: Table) -> Draft:
        return self.with_steps([step if old["name"] == name else old for old in self.steps])

    def with_ops(self, step: str, ops: Sequence[Table]) -> Draft:
        if not self.has_steps:
            return self.with_keys(ops=list(ops))
        return self.with_step(step, {**(self.step(step) or {}), "ops": list(ops)})

    def with_op(self, step: str, index: int, op: Table, *, replacing: bool = False) -> Draft:
        ops = self.ops(step)
        ops[index : index + replacing] = [op]
        return self.with_ops(step, ops)

    def with_trial(self, inputs: Mapping[str, str] | None = None, args: Mapping[str, Any] | None = None) -> Draft:
        old = self.trial
        return replace(self, trial=Trial(old.inputs if inputs is None else inputs, old.args if args is None else args))


def use_in(step: Table | None) -> Table:
    """Return the name, version and arguments of the flowlet or fragment that a step was made from, if any."""
    return (step.get("flowlet") or step.get("fragment") or {}) if step else {}


def changed(table: Table, changes: Mapping[str, object]) -> Table:
    """Returns a copy of `table` with these keys set, in place where they were there already; None removes one."""
    return {key: value for key, value in {**table, **changes}.items() if value is not None}


def same(one: Table | None, other: Table | None) -> bool:
    """Tells whether two values are the same definition. It goes by repr, since 1 == True and 1.0 == 1.00."""
    if one is other or one is None or other is None:
        return one is other
    return one == other and _spelling(one) == _spelling(other)


def _spelling(value: object, *, ordered: bool = False) -> object:
    """Returns a value in a form to compare. Keys have an order only in the fields of an op or a route."""
    if isinstance(value, dict):
        inner = ordered or "op" in value or "branches" in value
        items = [(key, _spelling(item, ordered=inner)) for key, item in value.items()]
        return items if ordered else dict(items)
    return [_spelling(item) for item in value] if isinstance(value, list) else repr(value)
