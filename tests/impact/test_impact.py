import os
import random
import subprocess

import pytest
from impact.projects import COLUMNS, bag, pipeline, random_project, results

from flowlets.api import Workspace
from flowlets.build.impact import changes
from flowlets.engines.duckdb.row_diff import compare
from flowlets.model.errors import Cancelled
from flowlets.model.job import Job

TOP = """publish = "top"
steps = [{ name = "s", from = "t", ops = [{ op = "filter", where = "v > 0" }, { op = "derive", column = "w", expr = "v * 2" }] }]
"""


def git(root, *arguments):
    identity = ["-c", "user.name=tester", "-c", "user.email=tester@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def commit(root):
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "state")


def sql(lab, name, text, head=""):
    lab.pipeline(name, f"{head}\n[[steps]]\nname = 'q'\nsql = '''{text} '''")


def verdicts(lab, *options):
    return {found.name: (found.verdict, found.added, found.removed) for found in Workspace(lab.root).impact(*options)}


@pytest.fixture
def shop(lab):
    lab.table("t", "k,v\na,1\na,5\nb,9\n", '[columns]\nk = "VARCHAR"\nv = "BIGINT"')
    lab.pipeline("top", TOP)
    sql(lab, "sums", "SELECT k, sum(w) AS total FROM top GROUP BY k")
    sql(lab, "keys", "SELECT DISTINCT k FROM top")
    sql(lab, "apart", "FROM t")
    commit(lab.root)
    return lab


def test_rows_are_counted_here_and_downstream(shop):
    assert verdicts(shop) == {}
    shop.edit("pipelines/top.toml", "v > 0", "v > 1")
    assert verdicts(shop) == {"keys": ("same", 0, 0), "sums": ("changes", 1, 1), "top": ("changes", 0, 1)}
    assert "│ total  │ 12     │ 10" in shop.cli("impact", "--diff").stdout
    assert shop.csv("run", "sums@HEAD") == "k,total\na,12\nb,18"


def test_what_cannot_differ_is_not_run(shop, monkeypatch):
    compared, hold = [], compare._hold
    monkeypatch.setattr(compare, "_hold", lambda *given: compared.append(given[1]) or hold(*given))
    shop.edit("pipelines/top.toml", "v * 2", "v * 3")
    assert verdicts(shop) == {"keys": ("same", 0, 0), "sums": ("changes", 2, 2), "top": ("changes", 3, 3)}
    assert len(compared) == 4  # lineage spares `keys`
    shop.edit("pipelines/top.toml", "v * 3", "v + v")
    assert {verdict for verdict, *_ in verdicts(shop).values()} == {"same"}
    assert len(compared) == 6


def test_a_check_on_a_column_that_goes_nowhere_still_counts(shop):
    shop.ops('{ op = "assert", that = "w < 20" }, { op = "select", columns = ["k"] }', reads="top")
    commit(shop.root)
    shop.edit("pipelines/top.toml", "v * 2", "v * 3")
    assert verdicts(shop)["p"][0] == "breaks"


def test_a_reader_that_goes_by_position_sees_columns_move(shop):
    sql(shop, "p", "SELECT 'c' AS k, 0::BIGINT AS v, 0::BIGINT AS w UNION ALL FROM top")
    commit(shop.root)
    shop.edit("pipelines/top.toml", '"v * 2" }', '"v * 2" }, { op = "select", columns = ["k", "w", "v"] }')
    assert verdicts(shop)["p"] == ("changes", 3, 3)


def test_a_failure_under_the_clock_stops_no_other_pipeline(shop):
    sql(shop, "clock", "SELECT now() AS moment, CAST(w * 7 AS TINYINT) AS small FROM top", 'publish = "clock"')
    sql(shop, "later", "SELECT now() AS moment, max(w) AS most FROM top")
    commit(shop.root)
    shop.edit("pipelines/top.toml", "v * 2", "v * 3")
    found = verdicts(shop)
    assert (found["clock"][0], found["later"], found["sums"]) == ("breaks", ("changes", 1, 1), ("changes", 2, 2))


def test_a_secret_that_is_not_set_breaks_nothing(shop):
    head = 'params = [{ name = "salt", type = "string", default = { secret = "IMPACT_TEST_SALT" } }]'
    sql(shop, "p", "SELECT md5(k || {{ salt }}) AS h FROM t", head)
    commit(shop.root)
    shop.edit("pipelines/p.toml", "FROM t", "FROM t LIMIT 1")
    assert verdicts(shop)["p"][0] == "unknown"


def test_a_new_time_zone_leaves_instants_unknown(shop):
    sql(shop, "p", "SELECT CAST(TIMESTAMPTZ '2024-01-01 23:30:00+00' AS DATE) AS day")
    commit(shop.root)
    shop.write("flowlets.toml", 'format = 1\ntimezone = "Europe/Oslo"')
    found = verdicts(shop)
    assert (found["p"][0], found["top"][0]) == ("unknown", "same")


def test_new_removed_moved_and_broken_pipelines(shop):
    sql(shop, "fresh", "FROM t")
    shop.write("pipelines/inner/keys.toml", "# moved\n" + shop.read("pipelines/keys.toml"))
    for name in ("keys", "apart"):
        (shop.root / f"pipelines/{name}.toml").unlink()
    assert verdicts(shop) == {"apart": ("removed", 0, 3), "fresh": ("new", 3, 0)}
    assert len(shop.rows("run", "apart@HEAD")) == 4
    shop.pipeline("top", TOP + "[[")
    assert {name for name, found in verdicts(shop).items() if found[0] == "breaks"} == {"top", "keys", "sums"}
    commit(shop.root)
    shop.pipeline("top", TOP)
    assert "fails without the change" in shop.csv("impact")
    (shop.root / "pipelines/top.toml").unlink()
    assert verdicts(shop, "HEAD~1")["sums"][0] == "breaks"


def test_a_source_a_variable_and_an_endpoint_count_as_changes(shop):
    shop.write("data/u.csv", "k,v\na,1\n")
    shop.edit("sources/t.toml", "t.csv", "${vars.file}.csv")
    shop.write("flowlets.toml", 'format = 1\n[vars]\nfile = "t"')
    assert verdicts(shop) == {}
    commit(shop.root)
    shop.edit("flowlets.toml", '"t"', '"u"')
    assert verdicts(shop)["apart"] == ("changes", 0, 2)
    shop.edit("flowlets.toml", '"u"', '"t"')
    shop.edit("pipelines/top.toml", 'publish = "top"', 'publish = "top"\nprivate = true')
    assert verdicts(shop)["top"] == ("changes", 0, 0)


@pytest.mark.parametrize("stored", [False, True])
def test_without_data_columns_and_breaks_are_still_found(shop, stored):
    (shop.root / "data/t.csv").unlink()
    if stored:
        shop.edit("sources/t.toml", 'path = "data/t.csv"', "")
    commit(shop.root)
    shop.edit("pipelines/top.toml", "v > 0", "v > 1")
    assert {verdict for verdict, *_ in verdicts(shop).values()} == {"unknown"}
    shop.edit("pipelines/top.toml", '"w"', '"x"')
    assert {name: found[0] for name, found in verdicts(shop).items()} == {
        "keys": "unknown",
        "sums": "breaks",
        "top": "changes",
    }
    assert "adds x, drops w" in shop.fails("impact")


def test_targets_are_compared_with_their_states_and_never_written(shop):
    shop.ops('{ op = "aggregate", group_by = ["k"], measures = { mean = "avg(v)" } }', "means", "top")
    shop.cli("materialize", "means")
    shop.ops('{ op = "aggregate", measures = { mean = "merge(mean)" } }', "overall", "means")
    shop.pipeline("out", 'steps = [{ name = "w", from = "means", write = { path = "out.csv" } }]')
    commit(shop.root)
    shop.write("data/t.csv", "k,v\na,1\na,3\na,5\nb,9\n")
    shop.edit("pipelines/top.toml", "v > 0", "v <> 3")  # the mean of a stays, but not its weight
    files = {file: file.read_bytes() for file in (shop.root / "store").rglob("*") if file.is_file()}
    found = verdicts(shop)
    assert (found["means"], found["overall"], found["out"]) == (("same", 0, 0), ("changes", 1, 1), ("same", 0, 0))
    shop.edit("pipelines/top.toml", "v <> 3", "v > 0")
    shop.edit("pipelines/out.toml", "out.csv", "other.csv")
    assert verdicts(shop)["out"][0] == "changes"  # it reads a target that is stale
    assert files == {file: file.read_bytes() for file in (shop.root / "store").rglob("*") if file.is_file()}
    assert not list(shop.root.glob("*.csv"))


def test_a_param_needs_a_value(shop):
    sql(shop, "p", "FROM top WHERE v > {{ low }}", 'params = [{ name = "low", type = "number" }]')
    commit(shop.root)
    shop.edit("pipelines/top.toml", "v > 0", "v > 6")
    assert verdicts(shop)["p"][0] == "unknown"
    assert ["p", "changes", 0, 1] in [row[:4] for row in shop.rows("impact", "--param", "low=2")]
    assert "did you mean 'low'" in shop.fails("impact", "--param", "lwo=2")


def test_markdown_keeps_text_as_text(shop):
    shop.edit("pipelines/top.toml", 'column = "w", expr = "v * 2"', """column = "k", expr = "'<b>|[x](y) `z` @all'" """)
    text = shop.fails("impact", "--diff", "--format", "markdown")
    assert "| sums | breaks |" in text
    assert "<code>&#60;b&#62;&#124;&#91;x&#93;(y) &#96;z&#96; @all</code>" in text


def test_a_missing_repository_revision_or_project_is_explained(lab):
    assert "not in a git repository" in lab.fails("impact")
    git(lab.root, "init", "-q")
    assert "no commit yet" in lab.fails("impact")
    git(lab.root, "commit", "-qm", "nothing", "--allow-empty")
    assert "no project here at HEAD" in lab.fails("impact")
    assert "no revision 'nope'" in lab.fails("impact", "nope")
    lab.write("flowlets.toml", "[[")
    commit(lab.root)
    lab.write("flowlets.toml", "format = 1")
    assert "flowlets.toml@HEAD" in lab.fails("impact")


def test_a_project_may_be_a_folder_of_the_repository(lab):
    lab.table("t", "v\n1\n2\n")
    sql(lab, "p", "FROM t")
    commit(lab.root.parent)
    sql(lab, "p", "FROM t LIMIT 1")
    assert verdicts(lab) == {"p": ("changes", 0, 1)}


def test_it_shows_progress_and_can_be_cancelled(shop):
    shop.edit("pipelines/top.toml", "v > 0", "v > 1")
    job = Job(lambda _: job.cancel() if "2 of 3" in job.stage else None)
    with pytest.raises(Cancelled):
        changes.since(shop.project, job)


def test_diff_and_revert_use_the_same_comparison(shop):
    shop.cli("run", "top")
    shop.edit("pipelines/top.toml", "v > 0", "v > 1")
    for old in ("top@1", "top@HEAD"):
        assert [row[:4] for row in shop.rows("diff", old, "--rows")[1:]] == [
            ["keys", "same", 0, 0],
            ["sums", "changes", 1, 1],
            ["top", "changes", 0, 1],
        ]
    assert shop.rows("diff", "sums@HEAD", "sums", "--rows")[1][:4] == ["sums", "changes", 1, 1]
    assert "1 row appears" in shop.cli("revert", "top@1", "--dry-run").stdout
    assert "v > 1" in shop.read("pipelines/top.toml")
    assert "sums: changes" in shop.cli("revert", "top@1").stderr
    for rows in (9, 1):
        shop.save(f"name = 'Few'\nops = [{{ op = 'limit', rows = {rows} }}]")
    shop.cli("insert", "few@1", "top", "--step", "few")
    assert ["keys", "changes", 0, 1] in [row[:4] for row in shop.rows("diff", "few@1", "few@2", "--rows")]
    assert "downstream, it changes keys, sums" in shop.rows("upgrade", "few")[1][-1]


def test_the_graph_is_drawn_and_listed(shop):
    shop.cli("materialize", "sums")
    assert shop.csv("graph", "+sums") == "from,to\nt,top\ntop,sums"
    assert shop.cli("graph", "top+", "--format", "text").stdout.splitlines() == [
        "●   top   published",
        "├─● sums  materialized",
        "●   keys  draft",
    ]
    assert "n1 --> n2" in shop.cli("graph", "+top", "--format", "mermaid").stdout
    assert shop.rows("uses", "top")[1:] == [["keys", "q", None, "reads"], ["sums", "q", None, "reads"]]
    assert [row[0] for row in shop.rows("uses", "t")[1:]] == ["apart", "top"]


def test_a_step_made_from_another_version_of_its_number_is_a_clash(shop):
    shop.save("name = 'Few'\nops = [{ op = 'limit', rows = 1 }]")
    shop.cli("insert", "few", "p", "--step", "s", "--from", "t")
    (shop.root / "flowlets").rename(shop.root / "theirs")
    shop.save("name = 'Few'\nops = [{ op = 'limit', rows = 2 }]")
    assert shop.rows("uses", "few")[1][3] == "clash"
    assert "from Few v1" not in shop.cli("show", "p").stdout


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOWLETS_SEEDS", "4"))))
def test_the_counts_are_those_of_running_both_revisions(lab, seed):
    pick = random.Random(seed)
    _, may_read = random_project(lab, pick)
    commit(lab.root)
    before = results(lab, may_read)
    published = [name for name in may_read if "publish" in lab.read(f"pipelines/{name}.toml")]
    for name in pick.sample(published[:3], min(len(published), pick.choice([1, 1, 2]))):
        column = pick.choice(COLUMNS)
        tail = f'[[steps]]\nname = "z"\nops = [{{ op = "derive", column = "{column}", expr = "{column} % 2" }}]'
        kept = lab.read(f"pipelines/{name}.toml") + tail
        lab.pipeline(name, kept if pick.random() < 0.6 else pipeline(pick, name, may_read[name]))
    found = {impact.name: impact for impact in Workspace(lab.root).impact()}
    for name, after in results(lab, may_read).items():
        was, now = bag(before[name], COLUMNS), bag(after, COLUMNS)
        effects = found[name].effects if name in found else []
        assert effects is not None, found[name].error
        counts = [(effect.added, effect.removed) for effect in effects if effect.exit.name == "result"]
        assert (counts or [(0, 0)]) == [((now - was).total(), (was - now).total())], name


def test_a_write_counts_once_and_breaks_on_a_key_that_its_table_would_refuse(lab):
    lab.table("t", "k,v\na,1\na,5\nb,9\n")
    write = "[[steps]]\nname = 'w'\nwrite = { path = 'out.sqlite', table = 'rows', key = ['k'] }"
    lab.pipeline("p", f"[[steps]]\nname = 'q'\nsql = 'FROM t WHERE v > 5'\n{write}")
    commit(lab.root)
    lab.edit("pipelines/p.toml", "> 5", "> 1")
    assert verdicts(lab) == {"p": ("changes", 1, 0)}
    lab.edit("pipelines/p.toml", "> 1", "> 0")
    assert "p breaks: pipelines/p.toml:6: step 'w': the key k = 'a' is repeated" in lab.fails("impact")
    assert not (lab.root / "out.sqlite").exists()
