import shutil

import pytest

COLUMNS = '[columns]\nid = "BIGINT"\ntotal = "DECIMAL(18,2)"'


@pytest.fixture
def lab(lab):
    lab.table("t", "id,total\n1,2.50\n", COLUMNS)
    lab.ops("{ op = 'filter', where = 'total > 0' }")
    return lab


def test_every_error_is_reported_with_its_line(lab):
    lab.ops("{ op = 'limit', rows = 1 },\n{ op = 'filter', where = 'totl > 0' }", name="a")
    lab.pipeline("b", "\n[[steps]\n")
    lab.pipeline("c", 'descripton = "x"')
    lab.write("sources/d.toml", 'path = "d.csv"\nnuls = []')
    lab.write("pipelines/e.toml", b"# caf\xe9")
    lab.pipeline("f-g", "")
    message = lab.fails("check")
    places = ["a.toml:6", "b.toml:2", "c.toml:1", "'description'", "d.toml:2", "e.toml:1", "'f_g'", "6 faults"]
    assert [place for place in places if place not in message] == [], message
    lab.cli("run", "p")


def test_two_errors_in_one_pipeline(lab):
    step = '[[steps]]\nname = "{0}"\nfrom = "t"\nops = [{{ op = "select", columns = ["no_{0}"] }}]\n'
    lab.pipeline("p", step.format("a") + step.format("b"))
    assert "2 faults" in lab.fails("check")


def test_with_no_data_it_binds_from_the_declared_columns(lab):
    shutil.rmtree(lab.root / "data")
    lab.cli("check", "--strict")
    lab.edit("pipelines/p.toml", "total", "totl")
    assert "totl" in lab.fails("check")


def test_it_lists_what_it_had_to_skip(lab):
    lab.write("sources/t.toml", 'path = "gone.csv"')
    assert "skipped: pipelines/p.toml" in lab.cli("check").stderr
    lab.fails("check", "--strict")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pipelines/p.toml", '[[steps]]\nname = "s"\nfrom = "gone"\nops = []'),
        ("sources/t.toml", 'path = "data/other.csv"'),
        ("data/t.csv", "id,sum\n1,2.50\n"),
    ],
)
def test_a_pass_is_not_remembered_past_a_change(lab, file, text):
    lab.write("data/other.csv", "id\n1\n")
    lab.cli("check")
    lab.write(file, text)
    lab.fails("check")


def test_a_pipeline_breaks_with_the_endpoint_that_it_reads(lab):
    lab.cli("publish", "p")
    lab.ops("{ op = 'select', columns = ['total'] }", name="reader", reads="p")
    lab.cli("check")
    lab.edit("pipelines/p.toml", "op = 'filter', where = 'total > 0'", "op = 'drop', columns = ['total']")
    assert "reader.toml" in lab.fails("check")


def test_a_param_with_no_default_is_no_error(lab):
    lab.pipeline(
        "p", 'params = [{ name = "n", type = "number" }]\n' + lab.read("pipelines/p.toml").replace("0", "${n}")
    )
    lab.cli("check", "--strict")
    assert "'n' has no value" in lab.fails("run", "p")


def test_names_that_differ_only_in_case(lab):
    lab.pipeline("P", lab.read("pipelines/p.toml"))
    assert "is already used by" in lab.fails("check")


def test_no_error_is_lost_among_many_pipelines(lab):
    for number in range(400):
        lab.ops("{ op = 'select', columns = ['%s'] }" % ("gone" if number in (100, 101) else "id"), name=f"p{number}")
    message = lab.fails("check")
    assert "2 faults" in message
    assert "p100.toml" in message
    assert "p101.toml" in message


def test_each_malformed_step_is_reported_once(lab):
    lab.pipeline("p", '[[steps]]\nname = "a"\nfrm = "t"\n[[steps]]\nname = "b"\nopps = []\n')
    message = lab.fails("check")
    assert [word for word in ("p.toml:3", "p.toml:6", "2 faults") if word not in message] == [], message
