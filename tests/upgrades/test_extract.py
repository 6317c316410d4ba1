import random
import tomllib

import pytest

from flowlets.authoring.adopt.adoption import find_matches
from flowlets.authoring.extract.extraction import extract, ops_of
from flowlets.authoring.slots import slots_in
from flowlets.build.running import running
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job

ROWS = "id,total,day,tag\n1,5.5,2024-01-05,a\n2,50.0,2024-02-05,it's\n2,500.0,2024-03-05,\n4,-3.0,2024-01-06,total\n"
OPS = [
    """{ op = "filter", where = "total>2 AND 'total' <> tag OR tag IS NULL -- total 2" }""",
    """{ op = "filter", where = "day >= DATE '2024-01-06' - INTERVAL 1 day" }""",
    """{ op = "filter", where = "ID <> ${skip} AND coalesce(tag, '') NOT IN ('it''s', '$${x}', '${skip}')" }""",
    """{ op = "derive", column = "total", expr = "CAST(\\"Total\\" * 2 - -1.50 AS DECIMAL(18,2))" }""",
    """{ op = "derive", column = "tag", expr = "tag.upper() || len([id for id in [1, 2]]) || {'id': id}.id" }""",
    """{ op = "derive", column = "id", expr = "list_sum(list_transform([id], lambda total: total + 1))::INT" }""",
    """{ op = "dedupe", columns = ["id"], order_by = [{ column = "total", direction = "desc" }] }""",
    """{ op = "sort", order_by = ["tag", "id"] }""",
    """{ op = "limit", rows = 3, note = "few" }""",
    """{ op = "fill", columns = ["tag"], value = "a" }""",
    """{ op = "map", column = "tag", values = { a = "b", total = "a" } }""",
    """{ op = "replace", column = "tag", find = "a", with = "total" }""",
    """{ op = "join", with = "t", on = ["id"], how = "semi" }""",
    """{ op = "assert", that = "total > 0", on_error = "reject" }""",
]
SKIP = 'params = [{ name = "skip", type = "number", default = 4 }]\n'


@pytest.fixture
def lab(lab):
    lab.table("t", ROWS)
    return lab


def rows_of(project, stream=None, **params):
    with running(project, Job(), "p", stream, params) as (cursor, query):
        return query.columns, cursor.execute(query.sql, dict(query.values)).fetchall()


def some_slots(pick, pipeline, steps, types):
    slots = [slot for slot in slots_in(ops_of(pipeline.value, steps)) if slot.type in types]
    return {f"p{at}": slot for at, slot in enumerate(slots) if pick.random() < 0.7}


@pytest.mark.parametrize("seed", range(17))
def test_a_flowlet_keeps_the_rows_and_finds_its_twin(lab, seed):
    pick = random.Random(seed)
    text = (
        f'{SKIP}[[steps]]\nname = "s"\nfrom = "t"\nops = [{", ".join([OPS[seed % len(OPS)], *pick.sample(OPS, 2)])}]\n'
    )
    lab.pipeline("p", text)
    lab.pipeline("twin", text)
    project = lab.project
    before, pipeline = [rows_of(project), rows_of(project, skip=1)], project.catalog.pipeline("p")
    params = some_slots(pick, pipeline, ["s"], ("column", "number", "string", "date", "table"))
    version, _ = extract(project, Job(), pipeline, ["s"], "New", params)
    assert [rows_of(project), rows_of(project, skip=1)] == before
    assert [match.pipeline.name for match in find_matches(project, Job(), version)] == ["twin"]


def random_pipeline(pick):
    streams, steps = ["t"], []
    for name in ("a", "t", "a_x", "d", "e"):
        one, other = pick.choice(streams[-2:]), pick.choice(streams)
        body, gives = pick.choice(
            [
                (f'from = "{one}"\nops = [{pick.choice(OPS[:-1])}]', [name]),
                (f'from = "{one}"\nops = [{{ op = "union", with = "{other}" }}, {OPS[-1]}]', [name]),
                (f'from = "{one}"\nroute = {{ branches = {{ x = "total > 9" }} }}', [f"{name}.x", f"{name}.default"]),
                (f"""sql = 'FROM "{one}" WHERE id <> {{{{ skip }}}} ORDER BY ALL'""", [name]),
            ]
        )
        steps.append(f'[[steps]]\nname = "{name}"\n{body}\n')
        streams = [stream for stream in streams if stream != name] + gives
    return SKIP + "".join(steps)


@pytest.mark.parametrize("seed", range(16))
def test_a_fragment_keeps_the_rows(lab, seed):
    pick = random.Random(seed)
    lab.pipeline("p", random_pipeline(pick))
    project = lab.project
    before, pipeline = [rows_of(project), rows_of(project, skip=1)], project.catalog.pipeline("p")
    while True:
        steps = pick.sample([step.name for step in pipeline.value.steps], pick.randint(2, 3))
        try:
            extract(project, Job(), pipeline, steps, "New", some_slots(pick, pipeline, steps, ("column", "number")))
            break
        except FlowletsError as refusal:
            assert "lies between" in refusal.cause
    assert [rows_of(project), rows_of(project, skip=1)] == before


def test_only_the_column_becomes_a_param(lab):
    lab.ops("""# ours\n{ op = "filter", where = "total > 2AND 'total' <> tag" },""")
    lab.cli(
        "extract", "p", "--step", "s", "--name", "Big", "--param", "col=TOTAL", "--param", "n=2", "--value", "v=total"
    )
    saved = tomllib.loads(lab.read("flowlets/big/v1.toml"))
    assert saved["ops"] == [{"op": "filter", "where": "${col} > ${n} AND ${v} <> tag"}]
    assert [(param["type"], param.get("default")) for param in saved["params"]] == [
        ("column", None),
        ("number", 2),
        ("string", "total"),
    ]
    assert "# ours" in lab.read("pipelines/p.toml")
    assert lab.rows("uses", "big")[1] == ["p", "s", 1, "current"]


def test_an_earlier_step_that_is_joined_becomes_a_table_param(lab):
    steps = '{ name = "a", from = "t", ops = [] }, { name = "s", ops = [{ op = "union", with = "a" }] }'
    lab.pipeline("p", f"steps = [{steps}]")
    lab.cli("extract", "p", "--step", "s", "--name", "Twice")
    assert len(lab.rows("apply", "twice", "data/t.csv", "--arg", "a=t")) == 9


DIAMOND = """
[[steps]]
name = "a"
from = "t"
ops = [{ op = "limit", rows = 3 }]
[[steps]]
name = "b"
ops = [{ op = "limit", rows = 2 }]
[[steps]]
name = "c"
ops = [{ op = "limit", rows = 1 }]
[[steps]]
name = "w"
from = "a"
write = { path = "out.csv" }
"""


def test_steps_apart_move_together_and_a_write_stays_the_result(lab):
    lab.pipeline("p", DIAMOND)
    lab.cli("extract", "p", "--step", "a", "--step", "w", "--name", "Keep")
    assert lab.rows("run", "p")[1][1:] == [3, "out.csv"]
    assert len(lab.rows("run", "p", "--step", "c")) == 2


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--step", "a", "--step", "c"], "'b' lies between"),
        (["--step", "aa"], "did you mean 'a'"),
        (["--step", "a", "--param", "col=total"], "a column, stream or value 'total'"),
        (["--step", "a", "--param", "n=3", "--param", "m=3"], "two params"),
        (["--step", "a", "--param", "no good=3"], "not an identifier"),
        (["--step", "a", "--name", "Taken"], "already"),
        (["--step", "a", "--name", "@"], "cannot be a name"),
    ],
)
def test_a_refusal_changes_nothing(lab, options, says):
    lab.pipeline("p", DIAMOND)
    lab.save('name = "Taken"\nops = [{ op = "limit", rows = 1 }]')
    assert says in lab.fails("extract", "p", "--name", "New", *options)
    assert lab.read("pipelines/p.toml") == DIAMOND
    assert [file.name for file in lab.root.glob("f*/*/v*")] == ["v1.toml"]
