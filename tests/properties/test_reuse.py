"""Steps do the same inside a fragment, and ops inside a flowlet, as they do when written out."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from properties.cases import assert_same, cases, chains, project_with, rows_of, sources, toml
from properties.expressions import conditions
from properties.ops import KINDS
from properties.tables import PLAIN, Table

import flowlets

# A pivot's columns can come from its rows, and a definition is saved without any.
SAVED_KINDS = tuple(kind for kind in KINDS if kind != "pivot")
few = settings(max_examples=settings().max_examples // 3)


@st.composite
def graphs(draw):
    """Sources, steps over them, and the model's rows for each stream that no step reads."""
    given = draw(sources())
    streams, steps, read, side = dict(given), [], set(), {}
    for name in "abcd"[: draw(st.integers(2, 4))]:
        origin = draw(st.sampled_from([each for each in reversed(streams) if streams[each].having(*PLAIN)]))
        step = {"name": name, "from": origin, "events": draw(st.booleans())}
        made = draw(st.one_of(_ops_steps(step, streams), _route_steps(step, streams[origin])))
        others = [op["with"] for op in step.get("ops", ()) if "with" in op]
        read |= {origin, *(each for other in others for each in ([other] if isinstance(other, str) else other))}
        streams |= made
        steps.append(step)
        if step["events"]:
            side[f"{name}.events"] = sum(len(table.rows) for table in made.values())
    return given, steps, {name: table for name, table in streams.items() if name not in read | set(given)}, side


@st.composite
def _ops_steps(draw, step, streams):
    kinds = draw(st.lists(st.sampled_from(SAVED_KINDS), min_size=1, max_size=2))
    chain = draw(chains(streams[step["from"]], streams, kinds))
    assume(chain.ops and chain.result)
    step["ops"] = chain.ops
    return {step["name"]: chain.result}


@st.composite
def _route_steps(draw, step, table):
    branches, match = (
        {"x": draw(conditions(table)), "y": draw(conditions(table))},
        draw(st.sampled_from(["all", "first"])),
    )
    step["route"] = {"branches": branches, "default": "rest", "match": match}
    routed = {name: [] for name in [*branches, "rest"]}
    for row in table.rows:
        matching = [name for name, condition in branches.items() if condition.value(row)] or ["rest"]
        for name in matching[:1] if match == "first" else matching:
            routed[name].append(row)
    return {f"{step['name']}.{name}": Table(table.types, rows) for name, rows in routed.items()}


def save(project, definition):
    (project.root / "draft.toml").write_text(toml({"name": "Reused", **definition}), encoding="utf-8")
    workspace = flowlets.open_project(project.root)
    workspace.save(project.root / "draft.toml")
    return workspace


@few
@given(graphs())
def test_a_fragment_gives_what_its_steps_give_inline(graph):
    tables, steps, outputs, events = graph
    with project_with(tables, inline=steps) as project:
        save(project, {"inputs": list(tables), "steps": steps}).insert(
            "reused", "p", step="f", reads={name: name for name in tables}
        )
        for pipeline, prefix in (("inline", ""), ("p", "f.")):
            for name, expected in outputs.items():
                assert_same(rows_of(project, prefix + name, pipeline), expected)
            for name, count in events.items():
                assert [row[1] for row in rows_of(project, prefix + name, pipeline)[1]] == [count]


@few
@given(cases(among=tuple(kind for kind in SAVED_KINDS if kind not in ("join", "union"))))
def test_a_flowlet_is_saved_and_gives_what_its_ops_give(case):
    assume(case.chain.ops and case.chain.result)
    with project_with(case.sources) as project:
        save(project, {"ops": case.chain.ops}).insert("reused", "p", step="s", reads="t")
        case.check(lambda stream: rows_of(project, stream))
