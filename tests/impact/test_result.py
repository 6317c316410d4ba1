"""Which stream is a pipeline's result, and the edits that must leave it alone."""

import os

import pytest

from flowlets.authoring import steps
from flowlets.authoring.drafts.draft import Ref
from flowlets.authoring.drafts.loading import load

STEPS = """
[[steps]]
name = "all"
from = "t"
ops = []
[[steps]]
name = "big"
ops = [{ op = "filter", where = "id > 1" }]
"""


@pytest.fixture
def lab(lab):
    lab.table("t", "id\n1\n2\n3\n")
    lab.save("name = 'One'\nops = [{ op = 'limit', rows = 1 }]")
    return lab


@pytest.mark.parametrize("options", [["--from", "all"], ["--from", "t"], ["--after", "big", "--from", "all"]])
def test_a_branch_leaves_a_published_result_alone(lab, options):
    lab.pipeline("p", f'publish = "p"{STEPS}')
    assert 'result = "big"' in lab.cli("insert", "one", "p", "--step", "n", *options).stderr
    assert lab.csv("run", "p") == "id\n2\n3"
    assert any("big" in line and "★ result" in line for line in lab.cli("show", "p").stdout.splitlines())


@pytest.mark.parametrize("head", ["", 'publish = "p"', 'result = "big"'])
@pytest.mark.parametrize("options", [[], ["--from", "big"], ["--after", "big"]])
def test_a_step_that_goes_on_from_the_result_gives_it(lab, head, options):
    lab.pipeline("p", head + STEPS)
    assert "result" not in lab.cli("insert", "one", "p", "--step", "n", *options).stderr
    assert lab.csv("run", "p") == "id\n2"


def test_a_draft_says_that_its_result_changed(lab):
    lab.pipeline("p", STEPS)
    assert "the result of p changed" in lab.cli("insert", "one", "p", "--step", "n", "--from", "all").stderr
    assert lab.csv("run", "p") == "id\n1"


def test_the_result_follows_its_stream_through_edits(lab):
    lab.pipeline("p", f'publish = "p"{STEPS}')
    project = lab.project
    draft = load(project, Ref("pipeline", "p"))
    write = {"name": "w", "from": "big", "write": {"path": "out.csv"}}
    draft = steps.with_step_added(project, draft, write, "big")
    assert draft.data["result"] == "big"
    draft = steps.with_step_renamed(project, draft, "big", "large")
    assert draft.data["result"] == "large"
    assert steps.without_step(project, draft, "large").data["result"] == "all"


def test_a_named_result_is_checked_read_by_others_and_extracted(lab):
    lab.pipeline("p", f'publish = "p"\nresult = "all"{STEPS}')
    lab.ops("", "reader", "p")
    lab.cli("extract", "p", "--step", "all", "--step", "big", "--name", "Both")
    assert lab.csv("run", "reader") == "id\n1\n2\n3"
    lab.pipeline("p", f'result = "al"{STEPS}')
    assert "did you mean 'all'" in lab.fails("run", "p")
    lab.pipeline("p", f'result = "all.nothing"{STEPS}')
    assert "no stream 'all.nothing'" in lab.fails("check")


def test_an_extract_that_was_cut_short_can_be_run_again(lab):
    lab.pipeline("p", STEPS)
    lab.cli("extract", "p", "--step", "big", "--name", "Big")
    lab.pipeline("p", STEPS)  # as after a kill between the renames
    lab.cli("extract", "p", "--step", "big", "--name", "Big")
    assert lab.rows("uses", "big")[1:] == [["p", "big", 1, "current"]]


def test_a_new_folder_is_synced_into_its_parent(lab, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    lab.save("name = 'Two'\nops = [{ op = 'limit', rows = 2 }]")
    assert (lab.root / "flowlets").stat().st_ino in synced


def test_a_pushed_query_gives_the_result_of_the_pipeline_that_it_replaces(lab):
    lab.pipeline("p", f'result = "big"{STEPS}')
    lab.cli("push", lab.write("p.sql", "WITH big AS (FROM t WHERE id > 1) FROM big WHERE id < 3"))
    assert lab.csv("run", "p") == "id\n2"


@pytest.mark.parametrize("command", ["publish", "materialize"])
@pytest.mark.parametrize(("reads", "expected"), [("", "id\n2\n3"), ('from = "all"', "id\n1\n2\n3")])
def test_readers_of_a_pipeline_that_ends_in_a_write_get_the_written_rows(lab, command, reads, expected):
    lab.pipeline("p", f'{STEPS}[[steps]]\nname = "save"\n{reads}\nwrite = {{ path = "out.csv" }}\n')
    assert lab.cli(command, "p").stderr.count("set result =") == 1
    lab.cli("build")
    assert lab.csv("query", "FROM p") == lab.read("out.csv").strip() == expected


def test_a_write_s_event_row_can_still_be_published(lab):
    lab.pipeline("p", f'result = "save"{STEPS}[[steps]]\nname = "save"\nwrite = {{ path = "out.csv" }}\n')
    lab.cli("publish", "p")
    assert lab.csv("query", "SELECT rows FROM p") == "rows\n2"
