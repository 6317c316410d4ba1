import pytest

ROUTE = """
[[steps]]
name = "size"
from = "t"
route = { branches = { big = "total > 100", vip = "tier = 'gold'" }, default = "rest"%s }
events = true
"""


@pytest.fixture
def lab(lab):
    lab.table("t", "id,total,tier\n1,500,gold\n2,5,gold\n3,,plain\n4,200,plain\n")
    return lab


def ids(lab, *args):
    return [row[0] for row in lab.rows("run", "p", *args)[1:]]


def write(name, path, reads="t"):
    return f'[[steps]]\nname = "{name}"\nfrom = "{reads}"\nwrite = {{ path = "{path}" }}\n'


@pytest.mark.parametrize(("match", "vip", "left"), [("", [1, 2], 5), (', match = "first"', [2], 4)])
def test_a_row_goes_to_every_branch_that_matches_or_the_first(lab, match, vip, left):
    lab.pipeline("p", ROUTE % match)
    assert ids(lab) == ids(lab, "--step", "size.big") == [1, 4]
    assert ids(lab, "--step", "SIZE.VIP") == vip
    assert ids(lab, "--step", "size.rest") == [3]
    assert lab.rows("run", "p", "--step", "size.events")[1] == ["size", left, None]


def test_only_a_full_run_writes(lab):
    lab.pipeline("p", ROUTE % "" + write("keep", "out/deep/big.csv", "size.big"))
    lab.cli("run", "p", "--step", "keep")
    lab.cli("check")
    lab.cli("sql", "p")
    assert not (lab.root / "out").exists()
    assert lab.rows("run", "p") == [["step", "rows", "path"], ["keep", 2, "out/deep/big.csv"]]
    assert lab.read("out/deep/big.csv") == "id,total,tier\n1,500,gold\n4,200,plain\n"


@pytest.mark.parametrize(
    "op", ["{ op = 'assert', that = 'total > 0' }", "{ op = 'derive', column = 'n', expr = 'CAST(tier AS INT)' }"]
)
@pytest.mark.parametrize("last", ["", write("second", "b.csv", "bad")])
def test_a_failed_run_replaces_no_file(lab, op, last):
    lab.write("a.csv", "old")
    lab.pipeline("p", write("first", "a.csv") + f'[[steps]]\nname = "bad"\nfrom = "t"\nops = [{op}]\n' + last)
    assert "step 'bad'" in lab.fails("run", "p")
    assert lab.read("a.csv") == "old"
    assert [path.name for path in lab.root.glob("*csv*")] == ["a.csv"]


@pytest.mark.parametrize(
    ("path", "word"),
    [
        ("data/t.csv", "source 't'"),
        ("out/../data/t.csv", "source 't'"),
        ("link.csv", "source 't'"),
        ("logs/new.csv", "source 'logs'"),
        ("store/x.csv", "own files"),
        ("out.txt", "csv"),
    ],
)
def test_a_write_is_refused_where_it_would_do_harm(lab, path, word):
    (lab.root / "link.csv").symlink_to("data/t.csv")
    lab.write("sources/logs.toml", 'path = "logs/*.csv"')
    lab.pipeline("p", write("w", path))
    assert word in lab.fails("run", "p")


def test_out_is_refused_over_a_sources_file_or_a_definition(lab):
    assert "source 't'" in lab.fails("run", "t", "--out", "data/t.csv")
    assert "own files" in lab.fails("run", "t", "--out", "sources/t.toml", "--format", "csv")


def test_a_param_cannot_lead_a_write_elsewhere(lab):
    lab.pipeline("p", 'params = [{ name = "day", type = "string" }]\n' + write("w", "out/${day}.csv"))
    assert "outside its folder" in lab.fails("run", "p", "--param", "day=../../x")
    lab.cli("run", "p", "--param", "day=monday")
    assert (lab.root / "out/monday.csv").exists()


def test_branches_share_one_computation(lab):
    draw = '[[steps]]\nname = "d"\nfrom = "t"\nops = [{ op = "derive", column = "u", expr = "uuid()" }]\n'
    lab.pipeline("p", draw + write("a", "a.csv", "d") + write("b", "b.csv", "d"))
    lab.cli("run", "p")
    assert lab.read("a.csv") == lab.read("b.csv")


def test_a_run_has_one_clock(lab):
    stamp = '[[steps]]\nname = "{0}"\nsql = "SELECT now() AS {0}_at, id FROM t"\n'
    lab.pipeline("p", "".join(stamp.format(name) + write(f"w{name}", f"{name}.csv", name) for name in "ab"))
    lab.cli("run", "p")
    assert lab.read("a.csv").splitlines()[1:] == lab.read("b.csv").splitlines()[1:]


def test_hundreds_of_steps_run(lab):
    step = '[[steps]]\nname = "s{}"\nops = [{{ op = "derive", column = "id", expr = "id + 1" }}]\n'
    lab.pipeline("p", '[[steps]]\nname = "first"\nfrom = "t"\nops = []\n' + "".join(map(step.format, range(300))))
    assert ids(lab) == [301, 302, 303, 304]
