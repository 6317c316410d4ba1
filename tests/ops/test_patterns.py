"""Column patterns outside a plain run: in a flowlet, and in a form's line of text."""

from flowlets.tui.ops.spelling import read_columns, spell_column, spell_list

ANSWERS = """
name = "Answers"
params = [{ name = "prefix", type = "string", default = "q" }]
ops = [{ op = "unpivot", columns = [{ pattern = "^${prefix}[0-9]+$" }], name = "question", value = "answer" }]
"""


def test_a_flowlet_with_a_pattern_is_saved_without_data_and_fits_any_input(lab):
    lab.table("t", "id,q1,a1,a2\n1,5,6,7\n")
    lab.save(ANSWERS)
    lab.cli("insert", "answers", "p", "--step", "s", "--from", "t", "--arg", "prefix=a")
    assert lab.csv("run", "p") == "id,q1,question,answer\n1,5,a1,6\n1,5,a2,7"
    assert "/^a[0-9]+$/" in lab.cli("show", "p").stdout


def test_a_list_with_patterns_is_read_back_from_its_text():
    columns = ["id", {"pattern": "^q[0-9]{1,2}$"}, "/a/", "in/out", {"pattern": "km/h"}]
    assert read_columns(spell_list(columns, spell_column)) == columns


def test_a_join_takes_its_keys_by_pattern(lab):
    lab.table("t", "k1,k2,v\n1,1,a\n1,2,b\n")
    lab.table("u", "k1,k2,w\n1,2,x\n")
    lab.ops('{ op = "join", with = "u", on = [{ pattern = "^k" }], how = "inner" }')
    assert lab.csv("run", "p") == "k1,k2,v,w\n1,2,b,x"
    assert "/^k/" in lab.cli("show", "p").stdout
