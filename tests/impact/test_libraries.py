import shutil

import pytest
from impact.test_impact import commit, git

from flowlets.authoring.starters import add_starters

BIG = """name = "Big"
ops = [{ op = "filter", where = "total > 7" }]
tests = [{ name = "keeps", given = [{ total = 99 }], expect = [{ total = 99 }] }]
"""
PART = 'name = "Part"\ninputs = ["raw"]\nsteps = [{ name = "few", sql = "FROM raw LIMIT 1" }]'


@pytest.fixture
def acme(lab, tmp_path):
    (tmp_path / "acme").mkdir()
    acme = type(lab)(tmp_path / "acme")
    acme.save(BIG, "-m", "first")
    acme.save(PART)
    commit(acme.root)
    return acme


@pytest.fixture(params=["git", "path"])
def user(request, lab, acme):
    lab.table("t", "id,total\n1,5\n2,10\n3,30\n")
    lab.write("flowlets.toml", f'format = 1\n[libraries]\nacme = {{ {request.param} = "../acme" }}')
    assert lab.rows("library", "update")[1][2:] == [
        git(acme.root, "rev-parse", "HEAD").strip(),
        2,
        "acme/big@1, acme/part@1",
    ]
    return lab


def test_versions_are_inserted_listed_and_upgraded(user, acme):
    user.save(BIG.replace("> 7", "> 0"))  # one of our own, of the same name
    user.cli("insert", "acme/big@1", "p", "--step", "s", "--from", "t")
    user.cli("insert", "acme/part", "q", "--step", "s", "--from", "t")
    acme.save(BIG.replace("> 7", "> 20"), "-m", "second")
    acme.save(PART.replace("1", "2"))
    acme.cli("tag", "big", "stable")
    commit(acme.root)
    assert "flowlets upgrade acme/big" in user.cli("library", "update").stderr
    shutil.rmtree(acme.root)
    assert len(user.rows("run", "p")) == 3
    assert user.rows("uses", "acme/big")[1:] == [["p", "s", 1, "outdated"]]
    assert user.rows("uses", "big")[1:] == []
    assert [row[3] for row in user.rows("history", "acme/big")[1:]] == ["second", "first"]
    assert user.rows("upgrade", "acme/big@stable", "--apply")[1][2:7] == [1, 2, "changes", 0, 1]
    assert user.rows("upgrade", "acme/part", "--apply")[1][2:7] == [1, 2, "changes", 1, 0]
    assert "from acme/Big v2" in user.cli("show", "p").stdout
    assert "acme/big" in user.csv("list")
    assert "keeps" in user.cli("test", "acme/big").output
    user.cli("check")
    assert "acme" in user.fails("library", "update")


def test_a_library_is_read_only(user):
    for command in (
        ["tag", "acme/big", "x"],
        ["archive", "acme/big"],
        ["delete", "acme/big", "--yes"],
        ["mend", "acme/big"],
    ):
        assert "read-only" in user.fails(*command)


def test_a_version_that_changed_upstream_is_refused(user, acme):
    copies = {file: file.read_bytes() for file in (user.root / "libraries").rglob("*.toml")}
    shutil.rmtree(acme.root / "flowlets")
    acme.save(BIG.replace("> 7", "> 8"))  # a sound v1, but another
    acme.save(PART.replace("1", "2"))
    commit(acme.root)
    assert "acme/big@1 was changed" in user.fails("library", "update")
    assert copies == {file: file.read_bytes() for file in (user.root / "libraries").rglob("*.toml")}


def test_a_copy_that_was_swapped_is_refused_until_it_is_fetched_again(user):
    user.save(PART.replace("1", "2"))
    user.cli("insert", "acme/part", "q", "--step", "s", "--from", "t")
    user.write("libraries/acme/fragments/part/v1.toml", user.read("fragments/part/v1.toml"))
    assert "library update" in user.fails("run", "q")
    user.fails("check")
    user.cli("library", "update")
    assert len(user.rows("run", "q")) == 2


def test_a_version_that_is_gone_upstream_stays(user, acme):
    acme.cli("delete", "big", "--yes")
    commit(acme.root)
    assert "no longer has" in user.cli("library", "update").stderr
    user.cli("insert", "acme/big", "p", "--step", "s", "--from", "t")


def test_only_versions_are_copied_and_no_link_is_followed(user, acme):
    acme.write("flowlets/big/notes.toml", "x = 1")
    acme.write("pipelines/p.toml", "x = 1")
    commit(acme.root)
    user.cli("library", "update")
    assert {file.name for file in (user.root / "libraries").rglob("*.*")} == {"lock.toml", "meta.toml", "v1.toml"}
    user.save(BIG.replace("Big", "Other"))
    (acme.root / "flowlets/other").symlink_to(user.root / "flowlets/other")
    commit(acme.root)
    assert "is a link" in user.fails("library", "update")


def test_a_ref_and_a_folder_choose_what_is_fetched(lab, acme):
    git(acme.root, "tag", "one")
    (acme.root / "inner").mkdir()
    git(acme.root, "mv", "flowlets", "flowlets.toml", "inner")
    commit(acme.root)
    url = acme.root.as_uri()
    entries = f'old = {{ git = "{url}", ref = "one" }}\nnew = {{ git = "{url}", path = "inner" }}'
    lab.write("flowlets.toml", f"format = 1\n[libraries]\n{entries}")
    assert [row[4] for row in lab.rows("library", "update")[1:]] == ["old/big@1, old/part@1", "new/big@1"]
    assert [row[3] for row in lab.rows("library", "list")[1:]] == [2, 1]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("", "no libraries"),
        ('acme = { git = "../nowhere" }', "cannot fetch ../nowhere"),
        ('acme = { git = "../acme", ref = "nope" }', "nope"),
        ('acme = { path = "../nowhere" }', "is not a project"),
        ("acme = {}", "needs `git` or `path`"),
        ('"../up" = { path = "../acme" }', "cannot be the name"),
    ],
)
def test_mistakes_are_explained(lab, acme, entry, cause):
    lab.write("flowlets.toml", f"format = 1\n[libraries]\n{entry}")
    assert cause in lab.fails("library", "update")
    assert "library update" in lab.fails("insert", "acme/big", "p", "--step", "s")


def test_library_add_names_a_library_only_once_it_is_fetched(lab, acme):
    lab.write("flowlets.toml", "format = 1  # mine\n")
    assert "cannot fetch" in lab.fails("library", "add", "acme", acme.root / "nowhere")
    assert "does not belong" in lab.fails("library", "add", "acme", "https://token@localhost/a.git")
    assert "cannot be the name" in lab.fails("library", "add", "Not one", acme.root)
    assert lab.read("flowlets.toml") == "format = 1  # mine\n"
    assert lab.cli("library", "add", "acme", f"file://{acme.root}").stdout == "libraries/acme: 2 versions\n"
    lab.cli("library", "add", "near", "../acme")
    assert lab.read("flowlets.toml") == (
        f'format = 1  # mine\n\n[libraries]\nacme = {{ git = "file://{acme.root}" }}\nnear = {{ path = "../acme" }}\n'
    )
    lab.table("t", "total\n5\n10\n")
    lab.cli("insert", "near/big@1", "p", "--from", "t")
    assert lab.rows("uses", "near/big")[1:] == [["p", "big", 1, "current"]]


def test_a_librarys_starters_are_not_news_until_it_changes_one(user, acme):
    add_starters(acme.project)
    acme.save(BIG.replace("Big", "Clean email"))
    commit(acme.root)
    assert user.rows("library", "update")[1][4] == "acme/clean-email@2"
    assert [row[1] for row in user.rows("list") if "/" in row[1]] == ["acme/big", "acme/clean-email", "acme/part"]
    assert "acme/scd2" in user.csv("list", "--all")
