import tomllib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

PICK = """
name = "Pick"
params = [
  { name = "col", type = "column" },
  { name = "needle", type = "string" },
  { name = "n", type = "number", default = 5 },
]
ops = [{ op = "filter", where = "${col} = ${needle}" }, { op = "limit", rows = "${n}" }]
"""


@pytest.fixture
def lab(lab):
    lab.table("t", "id,who\n1,ann\n2,bo\n3,ann\n")
    lab.save(PICK)
    return lab


def insert(lab, *more, step="s", status=0):
    return lab.cli("insert", "pick", "p", "--step", step, "--arg", "col=who", *more, status=status)


def steps(lab):
    return tomllib.loads(lab.read("pipelines/p.toml"))["steps"]


def test_the_ops_are_copied_with_typed_values(lab):
    insert(lab, "--from", "t", "--arg", "needle=ann", "--arg", "n=1")
    assert steps(lab)[0]["ops"] == [{"op": "filter", "where": "\"who\" = 'ann'"}, {"op": "limit", "rows": 1}]
    assert lab.csv("run", "p") == "id,who\n1,ann"


@pytest.mark.parametrize(
    ("old", "new", "state"),
    [
        ("rows = 5", "rows = 6", "edited"),
        ("'ann'", "'Ann'", "edited"),
        ("rows = 5", 'offset = 0, rows = +5, note = "enough"', "current"),
        (" = 'ann'", "='ann' /* by name */", "current"),
    ],
)
def test_the_badge_goes_with_an_edit_but_not_with_a_new_layout(lab, old, new, state):
    insert(lab, "--from", "t", "--arg", "needle=ann")
    lab.edit("pipelines/p.toml", old, new)
    assert lab.rows("uses", "pick")[1] == ["p", "s", 1, state]
    assert ("from Pick v1" in lab.cli("show", "p").stdout) == (state == "current")


def test_replace_makes_an_edited_step_anew_with_its_arguments(lab):
    insert(lab, "--from", "t", "--arg", "needle=ann")
    lab.edit("pipelines/p.toml", "rows = 5", "rows = 0")
    lab.cli("insert", "pick", "p", "--step", "s", "--replace", "--arg", "n=1")
    assert lab.csv("run", "p") == "id,who\n1,ann"


def test_splicing_rewires_every_reader(lab):
    lab.pipeline(
        "p",
        """
        [[steps]]
        name = "a"
        from = "t"
        ops = []
        [[steps]]
        name = "b"
        ops = [{ op = "union", with = "a" }]
        [[steps]]
        name = "c"
        sql = "SELECT a.id FROM a UNION ALL SELECT id FROM b -- a"
        """,
    )
    insert(lab, "--after", "a", "--arg", "needle=bo")
    assert lab.csv("run", "p") == "id\n2\n2\n2"


def test_a_pipelines_param_can_be_handed_on(lab):
    lab.pipeline("p", 'params = [{ name = "name", type = "string", default = "bo" }]')
    insert(lab, "--from", "t", "--arg-param", "needle=name")
    assert lab.csv("run", "p") == "id,who\n2,bo"
    assert lab.csv("run", "p", "--param", "name=' OR true --") == "id,who"


@pytest.mark.parametrize(
    ("more", "word"),
    [
        (["--from", "t"], "needle"),
        (["--from", "t", "--arg", "needle=x", "--arg", "nedle=y"], "'needle'"),
        (["--from", "t", "--arg", "needle=x", "--arg", "n=1.5"], "whole number"),
        (["--from", "tt", "--arg", "needle=x"], "'t'"),
        (["--arg", "needle=x"], "from"),
        (["--from", "t", "--arg-param", "needle=name"], "declare it"),
    ],
)
def test_a_bad_insert_writes_nothing(lab, more, word):
    assert word in insert(lab, *more, status=1).stderr
    assert not (lab.root / "pipelines").exists()


ECHO = r"""
name = "Echo"
params = [{ name = "v", type = "string" }, { name = "n", type = "number", default = 1 }]
ops = [
  { op = "limit", rows = "${n}" },
  { op = "derive", column = "alone", expr = "${v}" },
  { op = "derive", column = "quoted", expr = "'<${v}>' || E'${v}' || $q$ ${v}$q$ || '$${n}' -- ${v}" },
  { op = "map", column = "who", values = { ann = "${v}" } },
  { op = "rename", columns = { id = "id ${v}" } },
  { op = "derive", column = "named", expr = '"id ${v}"' },
]
"""


@given(st.lists(st.sampled_from(["'", '"', "\\", "$", "${n}", "$${", "{", "}", "--", "/*", "\n", "$q$", "{{ n }}"])))
@example(["$"])
def test_an_argument_is_always_data(lab, pieces):
    text = "".join(pieces)
    lab.save(ECHO)
    (lab.root / "pipelines/p.toml").unlink(missing_ok=True)
    lab.cli("insert", "echo", "p", "--step", "s", "--from", "t", "--arg", f"v={text}")
    expected = [[f"id {text}", "who", "alone", "quoted", "named"], [1, text, text, f"<{text}>{text} {text}${{n}}", 1]]
    assert lab.rows("run", "p") == expected
    assert lab.rows("apply", "echo", "data/t.csv", "--arg", f"v={text}") == expected


@pytest.mark.parametrize("command", ["insert latest other --step s --from t", "apply latest data/t.csv"])
def test_an_unknown_column_that_is_a_default_names_its_param(lab, command):
    lab.table("t", "id\n1\n")
    lab.save("""name = "Latest"
    params = [{ name = "by", type = "column", default = "updated_at" }]
    ops = [{ op = "sort", order_by = ["${by}"] }]""")
    assert "default of the param 'by'\n  fix: give --arg by=" in lab.fails(*command.split())
