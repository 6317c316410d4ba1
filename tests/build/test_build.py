import subprocess
import sys

import pytest

import flowlets
from flowlets.build.targets import update as updating

SHOPS = "shop,total\na,40\nb,5\n"


def test_only_what_changed_is_built(shop, build):
    assert build() == {"sums": "built", "export": "built"}
    assert shop.read("out/shops.csv") == SHOPS
    assert build() == {"sums": "unchanged", "export": "unchanged"}
    shop.write("out/shops.csv", "changed by hand")
    assert build() == {"sums": "unchanged", "export": "built"}
    assert shop.read("out/shops.csv") == SHOPS
    shop.edit("pipelines/staging/clean.toml", "> 0", "> 5")
    assert build() == {"sums": "built", "export": "built"}
    assert build("--full") == {"sums": "built", "export": "built"}


def test_a_comment_builds_nothing(shop, build):
    build()
    for file in ("pipelines/staging/clean.toml", "pipelines/sums.toml", "pipelines/export.toml"):
        shop.write(file, "# a note\n" + shop.read(file))
    assert build() == {"sums": "unchanged", "export": "unchanged"}


def test_an_unchanged_project_loads_no_engine_and_no_parser(shop, build):
    build()
    build()
    script = (
        "import sys; from flowlets.cli.main import flowlets; flowlets(['build'], standalone_mode=False); "
        "print(sorted({'duckdb', 'sqlglot', 'pydantic'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("[]\n") and "2 unchanged" in done.stderr


@pytest.mark.parametrize(
    ("selector", "names"),
    [("sums", "sums"), ("+by_shop", "sums"), ("clean+", "sums export"), ("+export", "sums export"), ("orders", "")],
)
def test_selectors(shop, build, selector, names):
    assert " ".join(build(selector)) == names


def test_a_selected_pipeline_never_reads_a_stale_target(shop, build, records):
    build("export")
    assert (shop.root / "sources/by_shop.toml").exists()
    shop.write("data/orders.csv", "id,shop,total\n1,z,1\n")
    assert build("export") == {"export": "built"}
    assert shop.read("out/shops.csv") == "shop,total\nz,1\n"
    assert [row["state"] for row in records("runs", "sums")] == ["built", "built"]


def test_a_failure_stops_only_what_is_downstream(shop, sql, build, records):
    sql("other", "FROM orders", writes="out/other.csv")
    shop.edit("pipelines/sums.toml", "sum(total)", "sum(nope)")
    rows = {row["name"]: row for row in records("build", status=1)}
    assert "nope" in rows["sums"]["detail"] and rows["export"]["detail"] == "sums failed"
    assert [rows[name]["state"] for name in ("sums", "export", "other")] == ["failed", "skipped", "built"]
    assert not (shop.root / "sources/by_shop.toml").exists()


@pytest.mark.parametrize("command", ["build", "refresh", "status"])
def test_a_broken_definition_fails_the_command(shop, command):
    shop.pipeline("draft", "stepz = []")
    assert "unknown key 'stepz'" in shop.fails(command)


def test_a_broken_published_pipeline_stops_its_readers(shop, build):
    shop.edit("pipelines/staging/clean.toml", "private", "privat")
    assert build(status=1) == {"clean": "failed", "sums": "skipped", "export": "skipped"}


def test_a_cycle_fails_and_ends(shop):
    shop.edit("pipelines/staging/clean.toml", "FROM orders", "FROM by_shop")
    assert "cycle" in shop.fails("build")
    assert "cycle" in shop.fails("check")


def test_what_a_build_leaves_out(shop, sql, build):
    sql("by_hand", "FROM orders", "build = false", writes="out/hand.csv")
    param = 'params = [{ name = "n", type = "number" }]'
    sql("needs", "FROM orders WHERE id = {{ n }}", param, writes="out/needs.csv")
    assert build() == {"sums": "built", "export": "built", "needs": "skipped"}


def test_a_pipeline_that_reads_the_clock_is_always_built(lab, sql, build):
    sql("stamp", "SELECT now() AS at", writes="out/at.csv")
    assert build() == build() == {"stamp": "built"}


def test_the_write_steps_of_a_materialized_pipeline_run(shop, build):
    steps = '[[steps]]\nname = "w"\nwrite = { path = "out/sums.csv" }\n[[steps]]\nname = "r"\nfrom = "s"\nops = []\n'
    shop.write("pipelines/sums.toml", shop.read("pipelines/sums.toml") + steps)
    build()
    (shop.root / "out/sums.csv").unlink()
    assert build() == {"sums": "built", "export": "unchanged"}
    assert "a,40" in shop.read("out/sums.csv")


def test_a_generated_target_follows_its_pipeline(shop, build):
    build()
    shop.edit("sources/by_shop.toml", 'shop = "VARCHAR"', 'shop = { type = "VARCHAR", description = "Where" }')
    shop.edit("pipelines/sums.toml", "SELECT shop,", "SELECT count(*) AS n, shop,")
    shop.edit("pipelines/export.toml", "BY shop", "BY n")
    shop.cli("check", "--strict")
    assert shop.rows("run", "by_shop")[0] == ["n", "shop", "total"]
    assert build() == {"sums": "built", "export": "built"}
    assert shop.read("out/shops.csv") == "n,shop,total\n1,b,5\n2,a,40\n"
    assert "Where" in shop.read("sources/by_shop.toml")
    assert build() == {"sums": "unchanged", "export": "unchanged"}


def test_a_target_that_was_declared_by_hand_holds_its_pipeline_to_it(shop):
    shop.write("sources/by_shop.toml", text := '[columns]\nshop = "VARCHAR"\n')
    assert "'total'" in shop.fails("build")
    assert shop.read("sources/by_shop.toml") == text


def test_a_target_can_be_read_before_it_is_built(shop):
    assert shop.csv("run", "export", "--step", "s") == SHOPS.strip()
    assert not (shop.root / "sources/by_shop.toml").exists()


def test_a_new_target_does_not_take_the_place_of_an_endpoint(shop, sql):
    sql("usurper", "FROM orders", 'to = "clean"')
    assert "would hide it" in shop.fails("build")


def test_a_target_may_have_its_pipelines_name(shop, sql, records):
    sql("large", "SELECT id FROM orders WHERE total > 20")
    shop.cli("materialize", "large")
    sql("reader", "FROM large")
    assert shop.csv("run", "large") == shop.csv("run", "reader") == shop.csv("run", "large", "--step", "s") == "id\n2"
    assert "total > 20" in shop.cli("show", "large").stdout
    assert next(row for row in records("status") if row["target"] == "large")["updated_at"].endswith("+00:00")


def test_layers_of_targets_are_each_updated_once(lab, sql, monkeypatch):
    lab.table("a0", "v\n1\n")
    lab.table("b0", "v\n1\n")
    for layer in range(1, 7):
        for side in "ab":
            query = f"SELECT max(x.v + y.v) AS v FROM a{layer - 1} x, b{layer - 1} y"
            sql(f"{side}{layer}", query, f'to = "{side}{layer}"')
    calls, update = [], updating.update
    monkeypatch.setattr(updating, "update", lambda *args, **more: calls.append(args[3]) or update(*args, **more))
    lab.cli("build")
    assert len(calls) == 12
    lab.write("data/a0.csv", "v\n3\n")
    assert lab.csv("run", "a6") == "v\n128"
    assert len(calls) == 12 + 11


def test_readers_get_the_last_good_rows_if_the_pipeline_says_so(shop, build):
    build()
    shop.write("data/orders.csv", "id,shop,sum\n1,a,1\n")
    assert "cannot be brought up to date" in shop.fails("run", "by_shop")
    shop.write("pipelines/sums.toml", 'on_failure = "keep"\n' + shop.read("pipelines/sums.toml"))
    done = shop.cli("run", "export", "--step", "s")
    assert done.stdout == SHOPS and "last good rows" in done.stderr and "total" in done.stderr
    assert build(status=1) == {"sums": "failed", "export": "skipped"}
    assert build("export", status=1) == {"export": "failed"}
    shop.edit("pipelines/sums.toml", "[[steps]]", "[[steps")
    assert "last good rows" in shop.cli("run", "by_shop").stderr


def test_python_builds_too(shop):
    project = flowlets.open_project(shop.root)
    assert [(node.node, node.state, node.rows) for node in project.build("+sums")] == [("sums", "built", 2)]
    assert [(record.name, record.command) for record in project.runs()] == [("sums", "build")]
    assert project.test() == [] and project.publish("export", private=True) == "export"


def test_names_are_unique_across_subfolders(shop, sql):
    sql("marts/clean", "SELECT 1 AS id", 'publish = "tidy"')
    for command in (["check"], ["build"], ["run", "clean"]):
        assert "is already used by pipelines/marts/clean.toml" in shop.fails(*command)


def test_a_change_stays_in_its_subfolder(shop):
    shop.cli("publish", "pipelines/staging/clean.toml", "--as", "tidy")
    assert "tidy" in shop.read("pipelines/staging/clean.toml") and not (shop.root / "pipelines/clean.toml").exists()
    assert shop.project.catalog.pipeline("clean").value.private


def test_a_renamed_stored_source_is_not_read_as_empty(lab, sql):
    lab.cli("ingest", "events", lab.write("first.csv", "v\n1\n"))
    sql("copy", "FROM happenings", 'to = "copied"')
    (lab.root / "sources/events.toml").rename(lab.root / "sources/happenings.toml")
    for command in (["check"], ["build"], ["run", "happenings"]):
        assert "mv -T store/sources/events store/sources/happenings" in lab.fails(*command)
    (lab.root / "store/sources/events").rename(lab.root / "store/sources/happenings")
    assert lab.csv("run", "copied") == "v\n1"


def test_a_fragment_with_a_fixed_path_goes_in_once(shop):
    shop.save('name = "Dump"\ninputs = ["rows"]\nsteps = [{ name = "w", write = { path = "out/dump.csv" } }]')
    shop.cli("insert", "dump", "twice", "--step", "one", "--from", "orders")
    assert "two steps write" in shop.fails("insert", "dump", "twice", "--step", "two", "--from", "orders")


def test_the_last_good_states_can_still_be_merged(lab, sql):
    lab.cli("ingest", "t", lab.write("1.csv", "g,v\na,1\nb,3\n"))
    lab.ops('{ op = "assert", that = "v > 0" }, { op = "aggregate", group_by = ["g"], measures = { mean = "avg(v)" } }')
    lab.write("pipelines/p.toml", 'to = "means"\non_failure = "keep"\n' + lab.read("pipelines/p.toml"))
    lab.cli("build")
    lab.cli("ingest", "t", lab.write("2.csv", "g,v\na,-1\n"))
    sql("overall", "SELECT merge(mean) AS mean FROM means")
    assert lab.rows("run", "overall") == [["mean"], [2]]


def test_a_long_chain_that_was_never_built_can_be_bound(lab, sql):
    lab.table("t0", "v\n1\n")
    for number in range(1, 61):
        sql(f"t{number}", f"FROM t{number - 1}", f'to = "t{number}"')
    sql("last", "FROM t60")
    lab.cli("publish", "last")
