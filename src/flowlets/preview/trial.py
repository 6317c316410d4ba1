"""What a flowlet or fragment is previewed on, where its author has chosen no source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from flowlets.authoring.drafts.draft import FLOWLET_INPUT, Draft, Table
from flowlets.authoring.stored_tests import given_rows
from flowlets.authoring.validation import synthetic_trial
from flowlets.build.session import Session
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.model.params import Param, bind_arguments
from flowlets.model.pipeline import Step
from flowlets.model.versioned import Flowlet, FlowletTest, Fragment
from flowlets.plan.steps import build_ops
from flowlets.preview.errors import catching


class SyntheticInput(NamedTuple):
    args: Mapping[str, object]
    streams: dict[str, Relation]  # the inputs, and the tables that the arguments name


def synthetic_input_for(
    session: Session, draft: Draft, params: Sequence[Param], steps: Sequence[Step], args: Mapping[str, object]
) -> SyntheticInput:
    """Make input for a draft: a flowlet's first stored test while the ops can run on that, else synthetic rows."""
    is_flowlet = draft.kind == "flowlet"
    ops = draft.ops(steps[0].name) if is_flowlet else []
    if is_flowlet and not args and (tested := _from_test(session, draft, params, ops)):
        return tested
    trial = synthetic_trial(
        session,
        Flowlet.model_construct(name=draft.name, params=list(params), ops=ops)
        if is_flowlet
        else Fragment.model_construct(name=draft.name, params=list(params), steps=list(steps), inputs=draft.inputs),
        args,
    )
    tables = [
        str(argument.value)
        for argument in bind_arguments(params, trial.args).values()
        if argument and argument.type == "table"
    ]
    streams = {name: trial.rows(name) for name in tables}
    return SyntheticInput(trial.args, streams | {name: trial.rows("" if is_flowlet else name) for name in draft.inputs})


def _from_test(session: Session, draft: Draft, params: Sequence[Param], ops: Sequence[Table]) -> SyntheticInput | None:
    with catching():
        tests = map(FlowletTest.parse, draft.data.get("tests", []))
        if test := next((test for test in tests if test.given and test.expect), None):
            streams = {name.lower(): given_rows(session, test, name, rows) for name, rows in test.tables.items()}
            streams[FLOWLET_INPUT] = given = given_rows(session, test, "", test.given)
            scope = Scope(session, lambda name: streams.get(name.lower()) or session.source(name))
            list(build_ops(ops, given, bind_arguments(params, test.args), scope))
            return SyntheticInput(test.args, streams)
    return None
