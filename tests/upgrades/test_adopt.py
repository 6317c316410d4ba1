import tomllib

import pytest

from flowlets.authoring.adopt.adoption import hints

FLOWLET = """
name = "Top"
params = [
  { name = "keys", type = "columns" },
  { name = "by", type = "column" },
  { name = "way", type = "string", default = "desc", choices = ["asc", "desc"] },
  { name = "floor", type = "number", default = 0 },
]
ops = [
  { op = "filter", where = "abs(${by}) > ${floor} AND 'x' <> '${by}'" },
  { op = "dedupe", columns = ["${keys}"], order_by = [{ column = "${by}", direction = "${way}" }] },
]
"""


def chain(where="abs(n) > 0 AND 'x' <> 'n'", dedupe='columns = ["k"], order_by = ["n"]'):
    return f'{{ op = "filter", where = "{where}", note = "ours" }},\n{{ op = "dedupe", {dedupe} }},'


@pytest.fixture
def lab(lab):
    lab.table("t", "k,j,n\n1,1,5\n1,2,-7\n2,1,0\n")
    lab.save(FLOWLET)
    return lab


@pytest.mark.parametrize(
    ("ops", "args"),
    [
        (chain(), '{ keys = ["k"], by = "n", way = "asc" }'),
        (chain("ABS( \\\"N\\\" )>-1.50 and 'x'<>'N'"), '{ keys = ["k"], by = "N", way = "asc", floor = -1.50 }'),
        (
            chain(dedupe='columns = ["k", "j"], order_by = [{ column = "n", direction = "desc" }]'),
            '{ keys = ["k", "j"], by = "n" }',
        ),
        (chain("abs(n) > 0 AND 'X' <> 'n'"), None),
        (chain("abs(j) > 0 AND 'x' <> 'j'"), None),
        (chain("abs(n) > j AND 'x' <> 'n'"), None),
        (chain(dedupe='columns = ["k"], order_by = ["n"], ties = "last"'), None),
        (chain("abs(n) > ("), None),
    ],
)
def test_a_step_matches_only_if_it_does_the_same(lab, ops, args):
    lab.ops(ops)
    assert lab.rows("adopt", "top")[1:] == ([["p", "s", args]] if args else [])


def test_adopting_marks_the_step_and_keeps_its_rows_and_notes(lab):
    lab.ops(chain())
    before = lab.csv("run", "p")
    lab.cli("adopt", "top", "--apply")
    assert lab.rows("uses", "top")[1:] == [["p", "s", 1, "current"]]
    assert lab.csv("run", "p") == before
    assert tomllib.loads(lab.read("pipelines/p.toml"))["steps"][0]["ops"][0]["note"] == "ours"


def test_hints_follow_the_files(lab):
    lab.ops(chain())
    assert "1 step with the same ops as top (p.s): flowlets adopt top" in lab.cli("check", "--strict").stderr
    lab.edit("pipelines/p.toml", "abs(n)", "n")
    assert hints(lab.project) == []
    lab.save(FLOWLET.replace("abs(${by})", "${by}"))
    assert len(hints(lab.project)) == 1
    lab.cli("archive", "top")
    assert hints(lab.project) == []
