"""Tries a flowlet or fragment on synthetic input. It refuses what no input could fix, and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from flowlets.build.session import Session
from flowlets.build.synthetic_input import Attempt, SyntheticSchema, settle, synthetic_arguments
from flowlets.engines.duckdb.engine import EngineError, GroupingError
from flowlets.ir.expressions import parse_expression
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Backend, Scope
from flowlets.ir.statement import select_all
from flowlets.model.base import Table
from flowlets.model.errors import (
    FlowletsError,
    Location,
    NeedsData,
    UnknownColumn,
    UnknownFunction,
    WrongArguments,
    WrongType,
    error_context,
)
from flowlets.model.params import NAME_TYPES, Arguments, Param, bind_arguments
from flowlets.model.placeholders import Substitution, names_in
from flowlets.model.secrets import STAND_IN
from flowlets.model.versioned import Flowlet, Fragment
from flowlets.ops.base import NoMatchingColumn, Role
from flowlets.ops.registry import traits
from flowlets.plan.op_tables import op_place, rewrite, substitute
from flowlets.plan.planner import Plan
from flowlets.plan.steps import build_ops


def may_be_the_guess(
    backend: Backend, error: FlowletsError, ops: Sequence[Table], params: Sequence[Param], arguments: Arguments
) -> bool:
    """Tells whether other input might mend `error`, which the last of `ops` raised."""
    *before, op = ops
    synthetic_input = guessed_params(op, params)
    if isinstance(error, UnknownColumn):
        # A param may be meant for a column that earlier ops kept or made, unless they removed that very param.
        named = {param.name for param in synthetic_input if param.name in error.name or param.type == "string"}
        removed = names_in([earlier.get(traits(earlier).removes_field or "") for earlier in before])
        return bool(named) and named.isdisjoint(removed)
    if isinstance(error, NoMatchingColumn):
        return True
    if isinstance(error, WrongType):
        expressions = _expressions(op, arguments)
        _require_known_calls(backend, expressions)
        return bool(names_in(op)) or not expressions or any(tree.find(exp.Column) for tree in expressions)
    if isinstance(error, EngineError):
        return any(param.type in ("string", "number") for param in synthetic_input)
    try:
        _expressions(op, arguments)
    except FlowletsError:
        return False
    field = op.get(str(error.place.keys[2])) if len(error.place.keys) > 2 else None
    has_guessed_text = any(param.type == "string" for param in guessed_params(field, params))
    return has_guessed_text and not isinstance(error, UnknownFunction)


def guessed_params(template: object, params: Sequence[Param]) -> list[Param]:
    """Returns the params that `template` uses, and that had to be given a made-up value."""
    used = {name.lower() for name in names_in(template)}
    return [param for param in params if param.default is None and not param.choices and param.name.lower() in used]


def _expressions(op: Table, arguments: Arguments) -> list[exp.Expr]:
    found = []

    def note(text: str, role: Role) -> str:
        if role is Role.EXPRESSION:
            found.append(parse_expression(text))
        return text

    rewrite(substitute(op, Substitution(arguments)), note)
    return found


def _require_known_calls(backend: Backend, expressions: Sequence[exp.Expr]) -> None:
    """Refuses a call with the wrong name or number of arguments. It tries NULLs, which suit every type."""
    for call in (call for tree in expressions for call in tree.find_all(exp.Anonymous)):
        if not _is_plain(call):
            continue
        try:
            backend.describe(f"SELECT {call.name}({', '.join('NULL' for _ in call.expressions)})", {})
        except UnknownFunction:
            raise
        except WrongArguments:
            raise FlowletsError(f"{call.name}() does not take {len(call.expressions)} arguments") from None
        except FlowletsError:
            continue


def _is_plain(call: exp.Anonymous) -> bool:
    """Tells whether the engine has a function of that name, and each argument is a value."""
    if call.name.lower() == "divide" or not call.name.isidentifier() or isinstance(call.parent, exp.WithinGroup):
        return False
    return not call.find(exp.Lambda, exp.PropertyEQ, exp.Kwarg, exp.Distinct, exp.Order)


class SyntheticTrial(NamedTuple):
    """Input on which a definition runs, as far as any was found. A flowlet's own input is the stream ""."""

    args: Mapping[str, object]
    rows: Callable[[str], Relation]


def synthetic_trial(
    session: Session, definition: Flowlet | Fragment, args: Mapping[str, object] | None = None
) -> SyntheticTrial:
    args = {**synthetic_arguments(definition.params), **(args or {})}
    arguments = bind_arguments(definition.params, args)
    if isinstance(definition, Flowlet):
        guess, _ = settle(lambda guess: _try_ops(session, definition.ops, arguments, guess)[0], SyntheticSchema())
    else:
        guess, _ = settle(
            lambda guess: _try_fragment(session, definition, Location(), arguments, guess)[0], SyntheticSchema()
        )
    return SyntheticTrial(args, guess.relation)


def validate(session: Session, definition: Flowlet | Fragment, place: Location) -> None:
    args = synthetic_arguments(definition.params)
    numbers = [param.name for param in definition.params if param.type == "number" and not param.choices]
    zeros = {name: 0 for name in numbers if name in args}  # for where only some numbers will do, as in a frame
    try:
        _validate(session, definition, place, args)
    except FlowletsError as error:
        with suppress(FlowletsError):
            if zeros:
                return _validate(session, definition, place, args | zeros)
        raise error from None


def _validate(session: Session, definition: Flowlet | Fragment, place: Location, args: Mapping[str, object]) -> None:
    arguments = bind_arguments(definition.params, args)
    with error_context(place):
        if isinstance(definition, Flowlet):
            _validate_ops(session, definition.ops, definition.params, arguments)
        else:
            _validate_fragment(session, definition, place, arguments)


def _validate_ops(session: Session, ops: Sequence[Table], params: Sequence[Param], arguments: Arguments) -> None:
    """Tries a chain of ops. After an op whose result cannot be guessed, the rest is tried on input of its own."""
    start = 0
    while start < len(ops):
        end = next(
            (index + 1 for index in range(start, len(ops)) if traits(ops[index]).is_open_ended(ops[index])), len(ops)
        )
        part = ops[start:end]
        try:
            start += _validate_part(session, part, params, arguments)
        except FlowletsError as error:
            index = start + int(error.place.keys[1])
            error.place = op_place(index, ops[index]).at(*error.place.keys[2:])
            raise


def _validate_part(session: Session, ops: Sequence[Table], params: Sequence[Param], arguments: Arguments) -> int:
    """Tries the first ops, and returns how many are done with."""
    guess, outcome = settle(lambda guess: _try_ops(session, ops, arguments, guess)[0], SyntheticSchema())
    if outcome.error is None:
        _run(session, ops, params, arguments, guess)
        return len(ops)
    with error_context(op_place(outcome.progress, ops[outcome.progress])):
        if not may_be_the_guess(session, outcome.error, ops[: outcome.progress + 1], params, arguments):
            raise outcome.error from None
    return outcome.progress + 1


def _try_ops(
    session: Session, ops: Sequence[Table], arguments: Arguments, guess: SyntheticSchema, *, blank: bool = False
) -> tuple[Attempt, list[Relation]]:
    streams, stages = [""], [guess.relation("", blank=blank)]

    def stream(name: str) -> Relation:
        streams.append(name)
        return guess.relation(name, blank=blank)

    try:
        stages.extend(build_ops(ops, stages[0], arguments, Scope(_Unchecked(session), stream)))
    except FlowletsError as error:
        failed = ops[len(stages) - 1]
        with suppress(FlowletsError):
            failed = substitute(failed, Substitution(arguments))
        return Attempt(len(stages) - 1, streams, error, str(failed)), stages
    return Attempt(len(ops), streams), stages


class _Unchecked:
    """A backend for synthetic rows, which need not pass the author's checks."""

    keeps_order = True

    def __init__(self, session: Session) -> None:
        self.describe, self.timezone = session.describe, session.timezone

    def secret(self, name: str) -> str:
        return STAND_IN

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        return [(None,)]


def _run(
    session: Session, ops: Sequence[Table], params: Sequence[Param], arguments: Arguments, guess: SyntheticSchema
) -> None:
    """Runs the ops. One that fails in the same way on synthetic rows and on NULLs fails on anything."""
    failure, on_nulls = (
        _first_failure(session, _try_ops(session, ops, arguments, guess, blank=blank)[1]) for blank in (False, True)
    )
    if failure and failure.kind == "Invalid Input" and str(failure) == str(on_nulls):
        op = ops[int(failure.place.keys[1])]
        has_guessed_value = any(param.type not in NAME_TYPES for param in guessed_params(op, params))
        if not has_guessed_value and "error(" not in str(op).lower():
            raise failure


def _first_failure(session: Session, stages: Sequence[Relation]) -> EngineError | None:
    try:
        with session.run.explaining(stages[-1]):
            session.run.fetch(select_all(stages[-1])._replace(columns=()))
    except EngineError as error:
        return error if len(error.place.keys) > 1 else None
    return None


def _try_fragment(
    session: Session, fragment: Fragment, place: Location, arguments: Arguments, guess: SyntheticSchema
) -> tuple[Attempt, Plan]:
    tables = [str(argument.value) for argument in arguments.values() if argument and argument.type == "table"]
    streams = [*fragment.inputs, *tables]
    inputs = {name: guess.relation(name) for name in streams}
    session.without_data.update(rows.key for rows in inputs.values())
    plan = session.planner.fragment(fragment, place, arguments, inputs)
    built = [plan.step(step.name) for step in fragment.steps]
    progress = sum(len(step.stages) + (step.error is None) for step in built)
    for built_step, step in zip(built, fragment.steps, strict=True):
        if built_step.error and not isinstance(built_step.error, NeedsData):
            return Attempt(progress, streams, built_step.error, str(step)), plan
    return Attempt(progress, streams), plan


def _validate_fragment(session: Session, fragment: Fragment, place: Location, arguments: Arguments) -> None:
    guess, outcome = settle(
        lambda guess: _try_fragment(session, fragment, place, arguments, guess)[0], SyntheticSchema()
    )
    plan = _try_fragment(session, fragment, place, arguments, guess)[1]

    def is_on_another_input(error: FlowletsError) -> bool:
        """Tells whether the error goes away on other input: a column may have been guessed for a join's wrong side."""
        if not isinstance(error, UnknownColumn):
            return False
        others = [guess.with_types({(stream, error.name): "VARCHAR"}) for stream in outcome.streams]
        others.append(guess.with_types({(stream, error.name): "VARCHAR" for stream in outcome.streams}))
        plans = (_try_fragment(session, fragment, place, arguments, other)[1] for other in others)
        return any(all(found.cause != error.cause for found in other.errors()) for other in plans)

    for error in plan.wiring_errors():
        raise error
    for index, step in enumerate(fragment.steps):  # each alone, since a guess that stops one step hides those after it
        conditions = [{"op": "filter", "where": text} for text in (step.route.branches.values() if step.route else ())]
        with error_context(Location(keys=("steps", index), labels=(f"step {step.name!r}",))):
            _validate_ops(session, step.ops or conditions, fragment.params, arguments)
    for error in plan.errors():
        if _fails_on_any_input(error, fragment) and not is_on_another_input(error):
            raise error


def _fails_on_any_input(error: FlowletsError, fragment: Fragment) -> bool:
    guessed = synthetic_arguments(fragment.params)
    if isinstance(error, NeedsData | WrongType) or (isinstance(error, EngineError) and guessed):
        return False
    if isinstance(error, EngineError) and error.kind == "Binder":  # most are about which columns there are
        return "ops" not in error.place.keys and isinstance(error, GroupingError)
    if isinstance(error, UnknownColumn):
        open_ended = any(traits(op).is_open_ended(op) for step in fragment.steps for op in step.ops or ())
        return error.name not in guessed and not open_ended
    return "ops" not in error.place.keys  # those were tried alone
