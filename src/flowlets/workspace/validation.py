"""Tries a flowlet or fragment on made-up input. It refuses what no input could mend, and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from flowlets.compiler.plan import Plan
from flowlets.compiler.statement import select_all
from flowlets.compiler.steps import build_ops
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, NeedsData, Place, UnknownColumn, WrongType, blame
from flowlets.model.params import Arguments, Param, bind_arguments
from flowlets.model.placeholders import Substitution, names_in
from flowlets.model.tables import Column
from flowlets.model.versioned import Flowlet, Fragment
from flowlets.ops.base import Role
from flowlets.ops.expressions import parse_expression
from flowlets.ops.relation import Relation
from flowlets.ops.scope import Scope
from flowlets.ops.templates import op_place, rewrite, substitute
from flowlets.runtime.engine import EngineError
from flowlets.workspace.made_up import Guess, Outcome, made_up_arguments, settle
from flowlets.workspace.planning import Session

_OPEN_ENDED = ("pivot", "unnest")  # which columns they give depends on the data


class Trial(NamedTuple):
    """Input on which a definition runs, as far as any was found. A flowlet's own input is the stream ""."""

    args: Mapping[str, object]
    rows: Callable[[str], Relation]


def made_up_trial(session: Session, definition: Flowlet | Fragment, args: Mapping[str, object] | None = None) -> Trial:
    args = {**made_up_arguments(definition.params), **(args or {})}
    arguments = bind_arguments(definition.params, args)
    if isinstance(definition, Flowlet):
        guess, _ = settle(lambda guess: _try_ops(session, definition.ops, arguments, guess)[0], Guess())
    else:
        guess, _ = settle(lambda guess: _try_fragment(session, definition, Place(), arguments, guess)[0], Guess())
    return Trial(args, guess.relation)


def validate(session: Session, definition: Flowlet | Fragment, place: Place) -> None:
    arguments = bind_arguments(definition.params, made_up_arguments(definition.params))
    with blame(place):
        if isinstance(definition, Flowlet):
            _validate_ops(session, definition.ops, definition.params, arguments)
        else:
            _validate_fragment(session, definition, place, arguments)


def _validate_ops(session: Session, ops: Sequence[Table], params: Sequence[Param], arguments: Arguments) -> None:
    """After an op whose result cannot be guessed, the rest is tried on input of its own."""
    start = 0
    while start < len(ops):
        end = next((index + 1 for index in range(start, len(ops)) if _is_open_ended(ops[index])), len(ops))
        part = ops[start:end]
        try:
            start += _validate_part(session, part, params, arguments)
        except FlowletsError as fault:
            index = start + int(fault.place.keys[1])
            fault.place = op_place(index, ops[index]).at(*fault.place.keys[2:])
            raise


def _validate_part(session: Session, ops: Sequence[Table], params: Sequence[Param], arguments: Arguments) -> int:
    """How many of the ops are done with."""
    guess, outcome = settle(lambda guess: _try_ops(session, ops, arguments, guess)[0], Guess())
    stages = _try_ops(session, ops, arguments, guess)[1]
    if outcome.fault is None:
        _run(session, ops, params, [stages, _try_ops(session, ops, arguments, guess, blank=True)[1]])
        return len(ops)
    op = ops[outcome.progress]
    with blame(op_place(outcome.progress, op)):
        if not _may_be_the_guess(
            session, outcome.fault, op, params, arguments, stages[-1].columns, ops[: outcome.progress]
        ):
            raise outcome.fault from None
    return outcome.progress + 1


def _is_open_ended(op: Table) -> bool:
    return op.get("op") in _OPEN_ENDED and not (op.get("values") and not names_in(op["values"]))


def _try_ops(
    session: Session, ops: Sequence[Table], arguments: Arguments, guess: Guess, *, blank: bool = False
) -> tuple[Outcome, list[Relation]]:
    streams, stages = [""], [guess.relation("", blank=blank)]

    def stream(name: str) -> Relation:
        streams.append(name)
        return guess.relation(name, blank=blank)

    try:
        stages.extend(build_ops(ops, stages[0], arguments, Scope(_Unchecked(session), stream)))
    except FlowletsError as fault:
        failed = ops[len(stages) - 1]
        with suppress(FlowletsError):
            failed = substitute(failed, Substitution(arguments))
        return Outcome(len(stages) - 1, streams, fault, str(failed)), stages
    return Outcome(len(ops), streams), stages


class _Unchecked:
    """A backend for made-up rows, which need not pass the author's checks."""

    keeps_order = True

    def __init__(self, session: Session) -> None:
        self.describe = session.describe

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        return [(None,)]


def _may_be_the_guess(
    session: Session,
    fault: FlowletsError,
    op: Table,
    params: Sequence[Param],
    arguments: Arguments,
    columns: Sequence[Column],
    before: Sequence[Table],
) -> bool:
    used = {name.lower() for name in names_in(op)}
    made_up = [param for param in params if param.default is None and not param.choices and param.name.lower() in used]
    if isinstance(fault, UnknownColumn):
        # A column param may be meant for a column that earlier ops kept or made, unless they removed that very param.
        named = [param.name for param in made_up if param.name in fault.name or param.type == "string"]
        removed = [names_in(each.get("columns")) for each in before if each.get("op") in ("drop", "rename")]
        return bool(named and columns) and not any(name in names for name in named for names in removed)
    if isinstance(fault, WrongType):
        expressions = _expressions(op, arguments)
        _require_known_calls(session, expressions)
        return bool(used) or not expressions or any(tree.find(exp.Column) for tree in expressions)
    if isinstance(fault, EngineError):
        return any(param.type in ("string", "number") for param in made_up)
    key = str(fault.place.keys[2]) if len(fault.place.keys) > 2 else ""
    in_field = {name.lower() for name in names_in(op.get(key))}
    try:
        _expressions(op, arguments)
    except FlowletsError:
        return False
    return "unknown function" not in fault.cause and any(
        param.type == "string" and param.name.lower() in in_field for param in made_up
    )


def _expressions(op: Table, arguments: Arguments) -> list[exp.Expr]:
    found = []

    def note(text: str, role: Role) -> str:
        if role is Role.EXPRESSION:
            found.append(parse_expression(text))
        return text

    rewrite(substitute(op, Substitution(arguments)), note)
    return found


def _require_known_calls(session: Session, expressions: Sequence[exp.Expr]) -> None:
    """NULL suits every type, so a call that refuses NULLs has the wrong name or the wrong number of arguments."""
    for call in (call for tree in expressions for call in tree.find_all(exp.Anonymous)):
        special = call.name.lower() == "divide" or call.find(
            exp.Lambda, exp.PropertyEQ, exp.Kwarg, exp.Distinct, exp.Order
        )
        if special or not call.name.isidentifier() or isinstance(call.parent, exp.WithinGroup):
            continue
        try:
            session.describe(f"SELECT {call.name}({', '.join('NULL' for _ in call.expressions)})", {})
        except FlowletsError as error:
            if error.cause.startswith("unknown function"):
                raise
            if error.cause.startswith("there is no"):
                raise FlowletsError(f"{call.name}() does not take {len(call.expressions)} arguments") from None


def _run(
    session: Session, ops: Sequence[Table], params: Sequence[Param], attempts: Sequence[Sequence[Relation]]
) -> None:
    """An op that fails in the same way on made-up rows and on NULLs fails on anything, as with a bad pattern."""
    failures = [_first_failure(session, stages) for stages in attempts]
    if (
        (failure := failures[0])
        and failures[1]
        and str(failure) == str(failures[1])
        and failure.kind == "Invalid Input"
    ):
        op = ops[int(failure.place.keys[1])]
        if not names_in(op) and "error(" not in str(op).lower():
            raise failure


def _first_failure(session: Session, stages: Sequence[Relation]) -> EngineError | None:
    try:
        with session.run.explaining(stages[-1]):
            session.run.fetch(select_all(stages[-1])._replace(columns=()))
    except EngineError as error:
        return error if len(error.place.keys) > 1 else None
    return None


def _try_fragment(
    session: Session, fragment: Fragment, place: Place, arguments: Arguments, guess: Guess
) -> tuple[Outcome, Plan]:
    tables = [str(argument.value) for argument in arguments.values() if argument and argument.type == "table"]
    streams = [*fragment.inputs, *tables]
    inputs = {name: guess.relation(name) for name in streams}
    session.without_data.update(rows.key for rows in inputs.values())
    plan = session.planner.fragment(fragment, place, arguments, inputs)
    built = [plan.step(step.name) for step in fragment.steps]
    progress = sum(len(each.stages) + (each.fault is None) for each in built)
    stuck = next(
        (
            (each.fault, step)
            for each, step in zip(built, fragment.steps, strict=True)
            if each.fault and not isinstance(each.fault, NeedsData)
        ),
        None,
    )
    return Outcome(progress, streams, *((stuck[0], str(stuck[1])) if stuck else ())), plan


def _validate_fragment(session: Session, fragment: Fragment, place: Place, arguments: Arguments) -> None:
    guess, _ = settle(lambda guess: _try_fragment(session, fragment, place, arguments, guess)[0], Guess())
    plan = _try_fragment(session, fragment, place, arguments, guess)[1]
    for fault in plan.wiring_faults():
        raise fault
    for index, step in enumerate(fragment.steps):  # each alone, since a guess that stops one step hides those after it
        with blame(Place(keys=("steps", index), labels=(f"step {step.name!r}",))):
            _validate_ops(
                session,
                step.ops
                or [{"op": "filter", "where": text} for text in (step.route.branches.values() if step.route else ())],
                fragment.params,
                arguments,
            )
    guessed = made_up_arguments(fragment.params)
    for fault in plan.faults():
        by_data = isinstance(fault, NeedsData | WrongType) or (isinstance(fault, EngineError) and guessed)
        unsure = isinstance(fault, UnknownColumn) and (
            fault.name in guessed or any(map(_is_open_ended, (op for step in fragment.steps for op in step.ops or ())))
        )
        if not by_data and not unsure and not ("ops" in fault.place.keys and not isinstance(fault, UnknownColumn)):
            raise fault
