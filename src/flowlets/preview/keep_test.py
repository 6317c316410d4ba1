"""A test from what the preview shows: a flowlet's trial rows, or the rows that enter a step made from one."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.authoring.drafts.draft import Draft, Table
from flowlets.authoring.keep_test.capture import capture_test
from flowlets.build.planning import planning
from flowlets.ir.relation import Relation
from flowlets.model.errors import NotFound
from flowlets.model.job import Job
from flowlets.model.versioned import Flowlet
from flowlets.preview.previewer import Previewer


def previewed_test(previewer: Previewer, job: Job, shown: Draft, step: Table, target: Draft) -> Table:
    """A new test for the flowlet `target`, which may be the draft that is `shown`."""
    flowlet = Flowlet.parse({**target.data, "tests": []})
    with previewer.looking(job, shown) as (subject, reader), planning(previewer.project, job) as session:
        built = subject.built(reader, step["name"])
        if built.error:
            raise built.error
        with subject.planning(reader) as plan:
            known = {name: argument.written() for name, argument in plan.arguments.items() if argument}

        def stream(name: str) -> Relation:
            try:
                return plan.stream(name)  # a step, or a table that was made up
            except NotFound:
                return subject.stream(reader, name).rows

        if shown is target:
            args, origin = known, next(iter(shown.trial.inputs.values()), "the preview")
        else:
            args, origin = _with_values(step["flowlet"].get("args", {}), known), shown.name
        defaults = {param.name: param.default for param in flowlet.params}
        args = {name: raw for name, raw in args.items() if name in defaults and raw not in (None, defaults[name])}
        name = _free(f"rows of {origin}", target.data.get("tests", []))
        return capture_test(session, flowlet, args, built.stages[0], stream, name).table()


def _with_values(args: Table, params: Table) -> Table:
    """An argument that hands on a param of the pipeline becomes its value."""
    passed = {name: raw["param"] for name, raw in args.items() if isinstance(raw, dict) and "param" in raw}
    return args | {name: params.get(param) for name, param in passed.items()}


def _free(wanted: str, tests: Sequence[Table]) -> str:
    names = (wanted, *(f"{wanted} {number}" for number in range(2, len(tests) + 2)))
    return next(name for name in names if all(test.get("name") != name for test in tests))
