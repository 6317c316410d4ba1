import subprocess

import pytest

FLOWLET = 'name = "F"\nops = [{{ op = "limit", rows = {} }}]\n'
FRAGMENT = 'name = "F"\ninputs = ["raw"]\n[[steps]]\nname = "a"\nops = [{{ op = "limit", rows = {} }}]\n'


def git(lab, *args, status=0):
    who = ["-c", "user.name=team", "-c", "user.email=team@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *who, *args], cwd=lab.root, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout


def commit(lab):
    (lab.root / "draft.toml").unlink(missing_ok=True)
    git(lab, "add", "-A")
    git(lab, "commit", "-m", "work")


def diverge(lab, template=FLOWLET, also=lambda: None):
    """The branch `ours` has a v2 of two rows in the pipeline `ours`, and `theirs` one of three in `theirs`."""
    lab.table("t", "n\n1\n2\n3\n4\n")
    git(lab, "init", "-b", "base")
    lab.save(template.format(1))
    commit(lab)
    for branch, rows in (("theirs", 3), ("ours", 2)):
        git(lab, "switch", "-c", branch, "base")
        lab.save(template.format(rows), "-m", branch)
        lab.cli("insert", "f", branch, "--step", "s", "--from", "t")
        if branch == "theirs":
            also()
        commit(lab)


def assert_mended(lab):
    lab.cli("check")
    messages = {version: message for version, _, _, message, *_ in lab.rows("history", "f")[1:]}
    assert [messages[version] for _, _, version, _ in lab.rows("uses", "f")[1:]] == ["ours", "theirs"]
    assert [len(lab.rows("run", name)) - 1 for name in ("ours", "theirs")] == [2, 3]
    assert "no conflicting versions" in lab.cli("mend", "f").stderr


@pytest.mark.parametrize(("template", "style"), [(FLOWLET, "merge"), (FRAGMENT, "diff3")], ids=["flowlet", "fragment"])
def test_during_the_conflict(lab, template, style):
    diverge(lab, template)
    git(lab, "-c", f"merge.conflictStyle={style}", "merge", "theirs", status=1)
    assert "flowlets mend" in lab.fails("check")
    assert lab.cli("mend", "f").stdout == "the v2 of tester (theirs) is now v3\ntheirs.s: v2 → v3\n"
    commit(lab)
    assert_mended(lab)


@pytest.mark.parametrize(("side", "committed"), [("--ours", True), ("--theirs", True), ("--ours", False)])
def test_after_one_side_was_taken(lab, side, committed):
    diverge(lab, FRAGMENT)
    git(lab, "merge", "theirs", status=1)
    git(lab, "checkout", side, "fragments")
    if committed:
        commit(lab)
        git(lab, "branch", "-D", "theirs")
    assert "flowlets mend" in lab.fails("check")
    lab.cli("mend", "f")
    assert_mended(lab)


def test_after_a_rebase_that_dropped_one(lab):
    diverge(lab)
    git(lab, "rebase", "-X", "ours", "theirs")
    lab.cli("mend", "f")
    assert_mended(lab)


def test_later_versions_and_tags_stay_right(lab):
    def also():
        lab.cli("tag", "f", "stable")
        lab.save(FLOWLET.format(4), "-m", "later")

    diverge(lab, also=also)
    git(lab, "merge", "theirs", status=1)
    lab.cli("mend", "f")
    assert [(row[0], *row[3:5]) for row in lab.rows("history", "f")[1:4]] == [
        (4, "theirs", "stable"),
        (3, "later", None),
        (2, "ours", None),
    ]
    assert lab.save(FLOWLET.format(9)) == "v5"


def test_a_version_that_nobody_uses_is_kept_too(lab):
    diverge(lab, also=lambda: (lab.root / "pipelines/theirs.toml").unlink())
    git(lab, "merge", "-X", "ours", "theirs", "-m", "merge")
    assert "(theirs) is now v3" in lab.cli("mend", "f").stdout


def test_a_version_that_is_nowhere_is_reported(lab):
    lab.table("t", "n\n1\n2\n")
    lab.save(FLOWLET.format(1))
    lab.cli("insert", "f", "p", "--step", "s", "--from", "t")
    lab.edit("pipelines/p.toml", ' digest = "', ' digest = "0')
    assert "flowlets upgrade f@1 --pipeline p" in lab.fails("mend", "f")
    lab.cli("upgrade", "f@1", "--apply")
    lab.cli("check")


def test_a_merge_by_hand_is_saved_and_both_sides_come_back(lab):
    diverge(lab)
    ours = lab.read("flowlets/f/v2.toml")
    git(lab, "merge", "theirs", status=1)
    lab.write("flowlets/f/v2.toml", ours.replace("rows = 2", "rows = 5"))
    commit(lab)
    assert "flowlets save flowlets/f/v2.toml" in lab.fails("mend", "f")
    lab.cli("save", "flowlets/f/v2.toml")
    lab.cli("mend", "f")
    assert_mended(lab)
    assert "rows = 5" in lab.read("flowlets/f/v3.toml")
