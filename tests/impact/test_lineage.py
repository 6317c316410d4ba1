import os
import random

import pytest
from impact.projects import COLUMNS, bag, random_project, results, rows, write_source

from flowlets.build.column_maps import ColumnMapper
from flowlets.build.lineage import lineage
from flowlets.model.job import Job


@pytest.fixture
def shop(lab):
    lab.table("t", "k,a,b,s\n1,2,3,x\n")
    lab.table("u", "k,c,d\n1,4,5\n")
    return lab


def follow(lab, reference, **options):
    """Values as name.column, and what only decides rows in brackets."""
    links = lineage(lab.project, Job(), reference, **options)
    return " ".join(f"{n}.{c}" if role == "value" else f"({n}.{c})".replace(".None", "") for n, c, role, _ in links)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT a + 1 AS x, b FROM t", "t.a"),
        ("SELECT a AS y, y * b AS x FROM t WHERE k > 0", "t.a t.b (t.k)"),
        ("SELECT count(*) AS x FROM t", ""),
        ("SELECT s, sum(c) AS x FROM t JOIN u USING (k) GROUP BY ALL", "(t.k) (t.s) u.c (u.k)"),
        ("SELECT k AS x FROM t FULL JOIN u USING (k)", "t.k u.k"),
        ("SELECT a AS x FROM t NATURAL JOIN u", "t.a (t.k) (u.k)"),
        ("SELECT a AS x, b AS y FROM t UNION ALL BY NAME SELECT c AS y, d AS x FROM u", "t.a u.d"),
        ("SELECT a AS x, b FROM t UNION SELECT c, d FROM u", "t.a (t.b) u.c (u.d)"),
        ("SELECT * EXCLUDE (a) REPLACE (a AS b) RENAME (s AS x) FROM t", "t.s"),
        ("SELECT b AS x FROM (SELECT * REPLACE (a AS b) FROM t)", "t.a"),
        ("SELECT b AS x FROM (SELECT COLUMNS('a|b') FROM t)", "t.b"),
        ("SELECT greatest(*COLUMNS('^a|^b')) AS x FROM t", "t.a t.b"),
        ("SELECT k, unnest({'x': a, 'y': 1}), b FROM t", "t.a"),
        ("SELECT s.upper() AS x, t.s.lower() AS y FROM t", "t.s"),
        ("SELECT list_transform([a], lambda v: v + b)[1] AS x FROM t", "t.a t.b"),
        ("SELECT to_json(u) AS x FROM u", "u.c u.d u.k"),
        ("SELECT (SELECT max(c) FROM u WHERE u.k = t.a) AS x FROM t", "(t.a) u.c (u.k)"),
        ("SELECT a AS x FROM t WHERE EXISTS (SELECT * FROM u WHERE c = b)", "t.a (t.b) (u.c)"),
        ("SELECT sum(a) OVER w AS x FROM t WINDOW w AS (PARTITION BY k)", "t.a t.k"),
        ("SELECT a AS x, b, c FROM t, u ORDER BY 2", "t.a (t.b)"),
        ("SELECT v AS x FROM t, unnest([a, b]) AS q(v)", "t.a t.b"),
        ("SELECT x FROM (SELECT a, b FROM t) AS q(y, x)", "t.b"),
        ("SELECT k_1 AS x FROM (SELECT t.k, u.k FROM t, u)", "u.k"),
        ("WITH t AS (SELECT c AS a FROM u) SELECT a AS x FROM t", "u.c"),
        (
            "WITH RECURSIVE r(x, y) AS (SELECT a, b FROM t UNION ALL SELECT y, x FROM r WHERE false) SELECT x FROM r",
            "t.a t.b",
        ),
        ("SELECT k AS x FROM (UNPIVOT u ON COLUMNS(* EXCLUDE k))", "(u.c) (u.d) u.k"),
        ("SELECT k AS x FROM (UNPIVOT u ON COLUMNS(lambda n: n <> 'k'))", "u.c u.d u.k"),
        ("PIVOT t ON s IN ('x') USING sum(a) GROUP BY k", "t.a (t.k) t.s"),
        ("FROM (UNPIVOT u ON c, d INTO NAME n VALUE x)", "u.c u.d"),
    ],
)
def test_sql_is_followed(shop, sql, expected):
    shop.pipeline("p", f"[[steps]]\nname = 'q'\nsql = '''{sql} '''")
    assert follow(shop, "p.x") == expected


def test_each_hop_names_its_op(shop):
    shop.pipeline(
        "top",
        """publish = "top"
        steps = [{ name = "s", from = "t", ops = [
          { op = "filter", where = "k > 0" }, { op = "derive", column = "n", expr = "a * 2" }, { op = "drop", columns = "b" },
        ] }]""",
    )
    shop.save('name = "G"\ninputs = ["raw"]\nsteps = [{ name = "r", sql = "SELECT n AS m FROM raw" }]')
    shop.cli("insert", "g", "p", "--step", "g", "--from", "top")
    assert shop.rows("lineage", "p.m", "--via")[1:] == [
        ["t", "a", "value", "top.s op 2 → p.g"],
        ["t", "k", "rows", "top.s op 1"],
    ]
    assert follow(shop, "top.b", step="s", op=0) == "t.b (t.k)"
    assert follow(shop, "t.k", down=True) == "(p) top.k (top)"
    assert follow(shop, "top.n", down=True) == "p.m"
    assert follow(shop, "t.b", down=True) == ""


def test_twin_sources_stay_apart_and_need_no_rows(lab):
    for name in ("one", "two"):
        lab.write(f"sources/{name}.toml", '[columns]\nid = "BIGINT"\nv = "BIGINT"')
    lab.ops('{ op = "union", with = "two" }', reads="one")
    assert follow(lab, "p.v") == "one.v two.v"
    lab.ops('{ op = "pivot", column = "v", value = "count(*)", group_by = ["id"] }', reads="one")
    assert follow(lab, "p.id") == "one.id one.v"
    assert follow(lab, "one.v", down=True) == "(p)"


def test_it_passes_through_a_target_and_its_states(shop):
    shop.ops('{ op = "aggregate", group_by = ["k"], measures = { mean = "avg(a)", most = "max(b)" } }', "sums")
    shop.cli("materialize", "sums", "--to", "kept")
    shop.ops('{ op = "aggregate", measures = { x = "merge(mean)" } }', reads="kept")
    assert follow(shop, "kept.most") == "t.b (t.k)"
    assert follow(shop, "p.x") == "t.a (t.k)"
    assert follow(shop, "t.a", down=True) == "p.x sums.mean"


def test_every_choice_and_arm_of_a_template_counts(shop):
    shop.pipeline(
        "p",
        """params = [{ name = "by", type = "column", choices = ["a", "b"], default = "a" },
          { name = "mode", type = "string", default = "all" }]
        steps = [{ name = "q", sql = "SELECT {{ by }} AS x FROM t {% if mode == 'few' %} WHERE k > 1 {% endif %}" }]""",
    )
    assert follow(shop, "p.x") == "t.a t.b (t.k)"
    arms = "{% if n is defined %}{% if n * 7 == 91 %} a {% elif n < 0 %} b {% else %} 0 {% endif %}{% else %} k {% endif %}"
    shop.pipeline(
        "p", f'params = [{{ name = "n", type = "number" }}]\n[[steps]]\nname = "q"\nsql = "SELECT {arms} AS x FROM t"'
    )
    assert follow(shop, "p.x") == "t.a t.b t.k"


def test_what_is_only_written_is_reached_too(shop):
    shop.pipeline("p", 'steps = [{ name = "w", from = "t", write = { path = "out.csv" } }]')
    assert follow(shop, "t.a", down=True) == "p.a"
    assert follow(shop, "p.b") == "t.b"


def test_mistakes_are_explained(shop):
    assert "NAME.COLUMN" in shop.cli("lineage", "--help").stdout
    assert "say t.COLUMN" in shop.fails("lineage", "t")
    assert "no pipeline or source" in shop.fails("lineage", "nothing.a")
    assert "unknown column 'zz'" in shop.fails("lineage", "t.zz", "--down")
    shop.pipeline("loop", "publish = 'loop'\nsteps = [{ name = 'q', sql = 'FROM loop' }]")
    assert "cycle" in shop.fails("lineage", "loop.a")


def test_what_is_kept_follows_edits_and_new_columns_but_not_new_rows(shop, monkeypatch):
    shop.pipeline("top", "to = 'kept'\nsteps = [{ name = 'q', sql = 'SELECT * EXCLUDE (s) FROM t' }]")
    shop.pipeline("p", "steps = [{ name = 'q', sql = 'SELECT greatest(*COLUMNS(*)) AS x FROM kept' }]")
    assert follow(shop, "p.x") == "t.a t.b t.k"
    shop.edit("pipelines/top.toml", "(s)", "(s, b)")
    assert follow(shop, "p.x") == "t.a t.k"
    shop.table("t", "k,a,b,s,z\n1,2,3,x,4\n")
    assert follow(shop, "t.z", down=True) == "p.x top.z"
    shop.table("t", "k,a,b,s,z\n5,6,7,y,8\n")
    monkeypatch.setattr(ColumnMapper, "map_of", None)  # nothing is planned again
    assert follow(shop, "p.x") == "t.a t.k t.z"
    assert follow(shop, "sources/kept.a", down=True) == "p.x"


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOWLETS_SEEDS", "4"))))
def test_a_source_column_changes_only_what_lineage_names(lab, seed):
    pick = random.Random(seed)
    sources, pipelines = random_project(lab, pick, size=4)
    before = results(lab, pipelines)
    for source, at in pick.sample([(source, at) for source in sources for at in range(4)], 3):
        column = f"{source}.{COLUMNS[at]}"
        other = [[*row[:at], new[0], *row[at + 1 :]] for row, new in zip(sources[source], rows(pick), strict=True)]
        write_source(lab, source, other)
        reached = {(link.name, link.column) for link in lineage(lab.project, Job(), column, down=True)}
        for name, after in results(lab, pipelines).items():
            if (name, None) not in reached:
                spared = [own for own in COLUMNS if (name, own) not in reached]
                assert bag(after, spared) == bag(before[name], spared), (column, name)
            own = pick.choice(COLUMNS)
            if bag(after, [own]) != bag(before[name], [own]):
                assert column in follow(lab, f"{name}.{own}")
        write_source(lab, source, sources[source])
