import pytest

CAP = 'name = "Cap it"\nops = [{ op = "limit", rows = %d }]\n'


@pytest.fixture
def lab(lab):
    lab.table("t", "id\n1\n2\n3\n")
    lab.save(CAP % 1, "-m", "one")
    lab.cli("insert", "Cap it", "p", "--step", "s", "--from", "t")
    lab.save(CAP % 2, "-m", "two")
    return lab


def test_history_counts_uses_and_shows_tags(lab):
    lab.cli("tag", "cap-it@1", "stable")
    history = [[row[0], *row[2:]] for row in lab.rows("history", "cap-it")[1:]]
    assert history == [[2, "tester", "two", None, 0], [1, "tester", "one", "stable", 1]]


@pytest.mark.parametrize(("reference", "rows"), [("cap-it", 2), ("CAP IT@1", 1), ("cap-it@v2", 2), ("cap-it@old", 1)])
def test_a_reference_picks_its_version(lab, reference, rows):
    lab.cli("tag", "cap-it@2", "old")
    lab.cli("tag", "cap-it@1", "old")
    assert len(lab.rows("apply", reference, "data/t.csv")[1:]) == rows


def test_an_unknown_version_lists_those_there_are(lab):
    assert "v2, v1" in lab.fails("show", "cap-it@7")


def test_archive_hides_and_restore_brings_back(lab):
    lab.cli("archive", "cap-it")
    assert "cap-it" not in lab.csv("list")
    assert "archived" in lab.fails("insert", "cap-it", "p", "--step", "again")
    assert lab.csv("run", "p") == "id\n1"
    lab.cli("restore", "cap-it")
    assert "flowlet,cap-it,2,active" in lab.csv("list")


def test_delete_leaves_pipelines_alone_and_no_number_is_used_twice(lab):
    assert "--yes" in lab.fails("delete", "cap-it")
    lab.cli("delete", "cap-it", "--yes")
    assert lab.csv("run", "p") == "id\n1"
    lab.cli("check", "--strict")
    assert lab.save(CAP % 1) == "v3"


@pytest.mark.parametrize(("old", "new"), [("rows = 1", "rows = 9"), ('"one"', '"uno"'), ('"tester"', '"other"')])
def test_an_edit_on_disk_is_caught(lab, old, new):
    lab.edit("flowlets/cap-it/v1.toml", old, new)
    assert "v1.toml" in lab.fails("check")
    assert "never changes" in lab.fails("insert", "cap-it@1", "p", "--step", "again")


def test_a_checkout_with_other_line_ends_is_no_edit(lab):
    lab.write("flowlets/cap-it/v1.toml", "\ufeff" + lab.read("flowlets/cap-it/v1.toml").replace("\n", "\r\n"))
    lab.cli("check")


def test_strict_check_fails_on_an_outdated_step(lab):
    assert "outdated" in lab.cli("check").stderr
    assert "p.toml" in lab.fails("check", "--strict")


def test_diff_is_op_by_op(lab):
    assert [line[0] for line in lab.cli("diff", "cap-it@1", "cap-it@2").stdout.splitlines() if "limit" in line] == [
        *"-+"
    ]
