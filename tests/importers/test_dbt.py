import json
from decimal import Decimal

import duckdb
import pytest

SHOP = {
    "dbt_project.yml": """name: shop
vars: {least: 100, methods: [card, cash]}
on-run-end: ["select 1"]
models:
  shop:
    marts: {+materialized: table}
seeds:
  shop:
    payments: {+column_types: {zip: varchar}}
""",
    "seeds/payments.csv": "id,cents,method,zip,rate,day\n1,250,card,007,0.5,2024-01-07\n2,50,cash,,1,2024-01-06\n3,null,cash,1,2,2024-01-08\n",
    "macros/money.sql": """{% macro dollars(column) %}{{ return(adapter.dispatch('dollars')(column)) }}{% endmacro %}
{% macro default__dollars(column) %}({{ column }} / 100.0){% endmacro %}
{% test positive(model, column_name) %}select * from {{ model }} where {{ column_name }} <= 0{% endtest %}""",
    "models/staging/stg.sql": """with payments as (select 1 as least)
select id, method, {{ dollars('cents') }} as usd
from {{ ref('payments') }} join payments p on cents > {{ var('least') }} * p.least""",
    "models/marts/total.sql": """{{ config(materialized='incremental', post_hook='vacuum') }}
{% set methods = var('methods') %}
select {% for method in methods %}sum(usd) filter (method = '{{ method }}') as {{ method }}{{ ',' if not loop.last }}{% endfor %}
from {{ ref('stg') }} {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}""",
    "models/docs.md": "{% docs stg %}Payments, in dollars.{% enddocs %}",
    "models/schema.yml": """version: 2
models:
  - name: stg
    description: '{{ doc("stg") }}'
    columns:
      - name: id
        description: The payment.
        tests:
          - unique
          - not_null
          - relationships: {to: ref('payments'), field: id}
      - name: method
        data_tests:
          - accepted_values: {arguments: {values: [card]}, config: {severity: warn}}
      - name: usd
        tests: [positive, dbt_utils.at_least_one]
exposures:
  - name: dashboard
""",
    "tests/few.sql": "select * from {{ ref('total') }} where card > 1000",
    "snapshots/s.sql": "{% snapshot history %}select 1{% endsnapshot %}",
}


@pytest.fixture
def dbt(lab):
    """Writes files into the project `shop`, and pushes it."""

    def push(files=(), *options, fails=False):
        for name, text in {"dbt_project.yml": "name: shop", **dict(files)}.items():
            if name in dict(files) or not (lab.root / "shop" / name).exists():
                lab.write(f"shop/{name}", text)
        return lab.cli("push", "shop", *options, status=int(fails)).output

    return push


def states(lab, status=0):
    rows = json.loads(lab.cli("build", "--format", "json", status=status).stdout)["data"]
    return {row["name"]: row["state"] for row in rows}


def test_a_whole_project_builds_to_dbts_rows(lab, dbt):
    said = dbt(SHOP)
    for left_out in ("post_hook", "on-run-end", "dashboard", "a snapshot", "at_least_one"):
        assert left_out in said
    assert states(lab) == dict.fromkeys(("stg", "total", "few", "positive_stg_usd", "relationships_stg_id"), "built")
    assert lab.rows("run", "total") == [["card", "cash"], [2.5, None]]
    stg = lab.project.catalog.pipeline("stg")
    assert (stg.place.file, stg.value.private) == ("pipelines/staging/stg.toml", True)
    assert stg.value.description == "Payments, in dollars." and "id: The payment." in stg.place.text
    assert list(lab.project.catalog.source("payments").value.types.values()) == [
        *("INTEGER", "INTEGER", "VARCHAR", "VARCHAR", "DOUBLE", "DATE")
    ]
    assert {path.name for path in (lab.root / "shop").rglob("*.*")} == {name.rpartition("/")[2] for name in SHOP}


def test_a_failing_test_stops_what_is_downstream_and_a_warning_does_not(lab, dbt):
    dbt(SHOP, "--vars", "{least: 0}")
    assert states(lab)["total"] == "built" and lab.rows("run", "total")[1] == [2.5, 0.5]
    lab.write("shop/seeds/payments.csv", SHOP["seeds/payments.csv"] + "1,5,card,1,1,2024-01-01\n")
    found = states(lab, status=1)
    assert (found["stg"], found["total"]) == ("failed", "skipped")


def test_pushing_again_changes_only_what_changed(lab, dbt):
    dbt(SHOP)
    lab.cli("build")
    assert {line.split()[0] for line in dbt().splitlines() if ".toml" in line} == {"unchanged"}
    (lab.root / "shop/tests/few.sql").unlink()
    said = dbt(
        {"models/marts/total.sql": "{{ config(materialized='view') }} select count(*) as n from {{ ref('stg') }}"}
    )
    changes = {tuple(line.split()) for line in said.splitlines() if line.startswith(("added", "replaced", "removed"))}
    assert changes == {
        ("replaced", "pipelines/marts/total.toml"),
        ("removed", "sources/marts/total.toml"),
        ("removed", "pipelines/tests/few.toml"),
    }
    assert lab.rows("run", "total") == [["n"], [1]]
    dbt({"models/marts/total.sql": "select 'x' as s", "models/top.sql": "from {{ ref('total') }}"})
    dbt({"models/marts/total.sql": "select 1 as a, 2 as b"})
    assert lab.rows("run", "top") == [["a", "b"], [1, 2]]


def test_a_project_elsewhere_has_its_seeds_copied(lab):
    outside = lab.root.parent / "elsewhere"
    (outside / "seeds").mkdir(parents=True)
    (outside / "dbt_project.yml").write_text("name: shop")
    for text, row in (("a\n007\n", [7]), ("b\nx\n", ["x"]), ("b\ny\n", ["y"])):
        (outside / "seeds/t.csv").write_text(text)
        assert "unchanged" not in lab.cli("push", outside).output
        assert lab.read("data/shop/t.csv") == text and lab.rows("run", "t")[1] == row
    (outside / "seeds/t.csv").write_text("b\ny\nz,too many\n")
    assert "t.csv" in lab.fails("push", outside) and lab.read("data/shop/t.csv") == "b\ny\n"


def test_sources_are_found_by_name_or_made_from_their_files(lab, dbt):
    lab.table("erp_orders", "id\n1\n")
    lab.write("shop/raw/people.csv", "id,score\n1,1.5\n")
    sources = "sources:\n- {name: erp, tables: [{name: orders}]}\n- name: crm\n  meta: {external_location: 'raw/{name}.csv'}\n  tables: [{name: people}]"
    model = "select * from {{ source('erp', 'orders') }} join {{ source('crm', 'people') }} using (id)"
    dbt({"models/sources.yml": sources, "models/orders.sql": model})
    assert lab.rows("run", "orders") == [["id", "score"], [1, 1.5]]
    said = dbt({"models/more.sql": "select 1\nfrom {{ source('erp', 'items') }}"}, fails=True)
    assert "more.sql:2" in said and "--name items" in said


def test_a_table_that_reads_the_clock_is_a_view(lab, dbt):
    table = "{{ config(materialized='table') }} "
    said = dbt({"models/a.sql": table + "select current_date as d", "models/b.sql": table + "from {{ ref('a') }}"})
    assert said.count("like a view") == 2 and len(lab.rows("run", "b")) == 2
    assert dbt().split()[::2] == ["unchanged", "unchanged"]
    assert "added     sources/b.toml" in dbt({"models/a.sql": table + "select 1 as d"})


def test_a_python_model_is_left_out_with_its_readers(lab, dbt):
    said = dbt({"models/a.py": "", "models/b.sql": "from {{ ref('a') }}", "models/c.sql": "select 1 as n"})
    assert "a Python model" in said and "b.sql:1: left out: it reads 'a'" in said
    assert lab.project.catalog.names("pipeline") == ["c"]


def test_an_installed_package_is_rendered_and_can_ask_about_other_models(lab, dbt):
    macro = """{% macro spread(relation) %}
{% set name = adapter.get_columns_in_relation(relation)[0].quoted %}
{% for value in run_query('select distinct ' ~ name ~ ' from ' ~ relation ~ ' order by 1').columns[0].values() %}
count_if({{ name }} = {{ value }}) as n{{ value + 1 }},{% endfor %}{% endmacro %}"""
    said = dbt(
        {
            "dbt_packages/kit/dbt_project.yml": "name: kit",
            "dbt_packages/kit/macros/m.sql": macro,
            "models/a.sql": "select {{ kit.spread(ref('b')) }} from {{ ref('b') }}",
            "models/b.sql": "{{ config(materialized='table') }} select unnest([1, 2, 2]) as k",
        }
    )
    assert "rendered once" in said and lab.rows("run", "a") == [["n2", "n3"], [1, 2]]


def test_the_manifest_supplies_what_needs_a_package(lab, dbt):
    model = "select {{ kit.twice('n') }} as n from {{ ref('t') }}"
    files = {"seeds/t.csv": "n\n2\n", "models/a.sql": model}
    assert "dbt compile" in dbt(files, fails=True)
    nodes = {
        "seed.shop.t": {"name": "t", "relation_name": '"db"."raw"."t"'},
        "model.shop.a": {"name": "a", "raw_code": model, "compiled_code": 'select n * 2 as n from "db"."raw"."t"'},
    }
    dbt({"target/manifest.json": json.dumps({"nodes": nodes})})
    assert lab.rows("run", "a") == [["n"], [4]]
    assert "has changed since" in dbt({"models/a.sql": model + " where n > 0"}, fails=True)
    macros = {
        "macro.kit.twice": {"package_name": "kit", "macro_sql": "{% macro twice(c) %}{{ c }} + {{ c }}{% endmacro %}"}
    }
    dbt({"target/manifest.json": json.dumps({"nodes": nodes, "macros": macros})})
    assert "n + n" in lab.read("pipelines/a.toml")


def test_the_manifests_incremental_sql_is_never_taken(dbt):
    model = "select {{ kit.one() }} as n {% if is_incremental() %} where n > 5 {% endif %}"
    node = {"name": "a", "relation_name": "db.main.a", "compiled_code": "select 1 as n  where n > 5 "}
    files = {"models/a.sql": model, "target/manifest.json": json.dumps({"nodes": {"model.shop.a": node}})}
    assert "--full-refresh" in dbt(files, fails=True)


def test_dbts_own_macros(lab, dbt):
    model = """select {{ dbt.datediff("'2024-01-06'", 'date_day', 'week') }} as weeks, {{ dbt.last_day('date_day', 'quarter') }} as last
from ({{ dbt.date_spine('day', "date '2024-01-06'", "date '2024-01-08'") }}) order by 1"""
    dbt({"models/a.sql": model})
    assert lab.rows("run", "a")[1:] == [[0, "2024-03-31"], [1, "2024-03-31"]]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("select\n{{ var('nope') }}", "a.sql:2: the var 'nope'"),
        ("select 1\n{% if %}", "a.sql:2: the template has a syntax error"),
        ("{% set n = 1 %}\nselect {{ n }},\n  nope", "a.sql:3: unknown column 'nope'"),
        ("select 1\nfrom {{ ref('nope') }}", "a.sql:2"),
        ("from {{ ref('a') }}", "cycle"),
        ("select '{{ env_var('DBT_ENV_SECRET_X', 'x') }}'", "secret"),
        ("{{ exceptions.raise_compiler_error('no way') }}", "no way"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "without end"),
        ("{{ 'x' * 10000000000 }}", "limit"),
        ("select '{{ dbt_version }}'", "only dbt itself has 'dbt_version'"),
        ("select 1 {% for node in graph.nodes %}, 2{% endfor %}", "only dbt itself has 'nodes'"),
        ("select '{{ target.user }}'", "only dbt itself has 'user'"),
        ("{{ ref.__self__.run() }}", "unsafe"),
    ],
)
def test_a_model_that_fails_is_named_with_its_line(lab, dbt, model, words):
    assert words in dbt({"models/a.sql": model}, fails=True)
    assert not (lab.root / "pipelines").exists()


def test_models_with_no_project_round_them(lab, push):
    lab.table("group", "shop,name\na,Ulm\n")
    lab.pipeline("top", "publish = 'names'\nsteps = [{ name = 's', sql = 'SELECT 1' }]")
    push(
        base__sql="select 'a' as shop",
        top__sql="""{# it's names #} select name from {{ ref('base') }} join {{source("erp", "group")}} using (shop)""",
        plain__sql="select '{{ ref(1) }}' as s",
    )
    assert lab.rows("run", "top") == [["name"], ["Ulm"]] and lab.rows("run", "plain")[1] == ["{{ ref(1) }}"]
    assert lab.project.catalog.pipeline("top").value.publish == "names"


def test_one_model_of_a_project_has_its_macros(lab, dbt):
    dbt(SHOP)
    lab.write("shop/models/cents.sql", "select {{ dollars(150) }} as usd")
    assert lab.cli("push", "shop/models/cents.sql").stdout.split() == ["added", "pipelines/cents.toml"]
    assert lab.rows("run", "cents")[1] == [1.5]


def test_a_seeds_type_rounds_as_in_dbt_and_its_source_stays_exact(lab, dbt):
    settings = "name: shop\nseeds: {shop: {t: {+column_types: {cost: numeric}}}}"
    dbt({"dbt_project.yml": settings, "seeds/t.csv": "cost\n1.5\n", "models/a.sql": "from {{ ref('t') }}"})
    assert "may round" in dbt({"seeds/t.csv": "cost\n1.23456\n"})
    assert (lab.rows("run", "a")[1], lab.rows("run", "t_csv")[1]) == ([Decimal("1.235")], ["1.23456"])
    assert "removed   pipelines/t.toml" in dbt({"seeds/t.csv": "cost\n2\n"})


def test_a_source_in_the_profiles_duckdb_file_is_read_from_there(lab, dbt):
    profile = "shop: {target: prod, outputs: {prod: {type: duckdb, path: raw.duckdb}}}"
    lab.write("shop/profiles.yml", profile)
    with duckdb.connect(lab.root / "shop/raw.duckdb") as database:
        database.execute("CREATE SCHEMA erp; CREATE TABLE erp.items AS SELECT 7 AS n")
    model = "{{ config(materialized='table') }} select n, '{{ target.name }}' as t from {{ source('erp', 'items') }}"
    dbt({"dbt_project.yml": "name: shop\nprofile: shop", "models/a.sql": model, "models/b.sql": "from {{ ref('a') }}"})
    lab.cli("build")
    assert lab.rows("run", "b") == [["n", "t"], [7, "prod"]]


def test_a_null_of_no_type_stays_one_for_its_readers(lab, dbt):
    empty = "{{ config(materialized='table') }} select null as n"
    dbt({"models/a.sql": empty, "models/b.sql": "from {{ ref('a') }} union all select 1"})
    assert lab.rows("run", "b")[1:] == [[None], [1]]


def test_a_seed_has_the_types_and_the_quote_that_dbt_finds(lab, dbt):
    times = "a,b,c,d,e\n2024-01-05,2024-01-05 10:00:00.5,2024-02-30,1e3,2024-1-5 1:00:00\n2024-01-05 10:00:00,,,2,\n"
    quotes = {"single": "a,b\nx,''\n'it''s','null'\n", "apostrophes": "a,b\n'90s,1\nrock 'n' roll,2\n'tis,3\n"}
    dbt({f"seeds/{name}.csv": text for name, text in {"times": times, **quotes}.items()})
    assert lab.rows("run", "times")[1] == [
        "2024-01-05",
        "2024-01-05 10:00:00.5",
        "2024-02-30",
        1000,
        "2024-01-05 01:00:00",
    ]
    assert lab.rows("run", "single")[1:] == [["x", None], ["it's", None]]
    assert lab.rows("run", "apostrophes")[1] == ["'90s", 1]


def test_a_packages_models_come_along_and_one_that_fails_stops_nothing(lab, dbt):
    models = {
        "good": "{{ config(materialized='table') }} from {{ ref('t') }}",
        "unbound": "select nope from {{ ref('t') }}",
        "unrendered": "select {{ graph.nodes }}",
        "stranded": "from {{ ref('unbound') }}",
    }
    package = {f"dbt_packages/kit/models/{name}.sql": sql for name, sql in models.items()}
    said = dbt({"dbt_packages/kit/dbt_project.yml": "name: kit", "seeds/t.csv": "n\n1\n", **package})
    assert all(f"{name}.sql:1: left out: a part of a package" in said for name in list(models)[1:])
    assert states(lab) == {"good": "built"}
    assert "unbound.sql:1: unknown column 'nope'" in dbt({"models/a.sql": "from {{ ref('unbound') }}"}, fails=True)


def test_a_template_learns_which_tables_exist(lab, dbt):
    model = """select {% for name in ('b', 'nope', 'a') %}{{ adapter.get_relation('dbt', this.schema, name) is none }},
    {% endfor %} {{ load_relation(this) is none }} from {{ api.Relation.create(schema=this.schema, identifier='b') }}"""
    dbt({"models/a.sql": model, "models/b.sql": "select 1 as n"})
    assert lab.rows("run", "a")[1] == [False, True, True, True]
    lab.table("erp_new", "n\n1\n")
    model = """select {% for node in graph.sources.values() %}
    {{ adapter.get_relation(node.database, node.schema, node.identifier) is not none }} as {{ node.name }},{% endfor %}"""
    said = dbt({"models/a.sql": model, "models/s.yml": "sources: [{name: erp, tables: [{name: old}, {name: new}]}]"})
    assert lab.rows("run", "a") == [["old", "new"], [False, True]] and "no table erp_old" in said


def test_a_contract_gives_a_table_its_columns(lab, dbt):
    columns = "[{name: a, data_type: 'decimal(4,1)', tests: [not_null]}, {name: b, data_type: integer}]"
    schema = f"models: [{{name: m, config: {{materialized: table, contract: {{enforced: true}}}}, columns: {columns}}}]"
    dbt({"models/m.sql": "select 1 as b, 2.54 as a", "models/schema.yml": schema})
    assert lab.rows("run", "m") == [["a", "b"], [Decimal("2.5"), 1]]


def test_a_push_checks_the_unchanged_readers_of_a_change(lab, dbt):
    table = "{{ config(materialized='table') }} "
    files = {"a": "from {{ ref('t') }}", "b": table + "from {{ ref('a') }}", "c": "select n from {{ ref('b') }}"}
    dbt({"seeds/t.csv": "n\n1\n", **{f"models/{name}.sql": sql for name, sql in files.items()}})
    before = {path: path.read_bytes() for path in lab.root.glob("[ps]*s/*.toml")}
    said = dbt({"seeds/t.csv": "m\n1\n", "models/d.sql": "select 1,\n{{ nope() }}"}, fails=True)
    assert "c.sql:1: unknown column 'n'" in said and "d.sql:2" in said
    assert before == {path: path.read_bytes() for path in lab.root.glob("[ps]*s/*.toml")}
    (lab.root / "shop/models/d.sql").unlink()
    assert "replaced  sources/b.toml" in dbt({"seeds/t.csv": "n,m\n1,2\n"})
    (lab.root / "shop/models/a.sql").unlink()
    assert "b.sql:1" in dbt(fails=True)
    (lab.root / "sources/b.toml").unlink()
    assert "added     sources/b.toml" in dbt({"models/a.sql": files["a"]})


def test_a_renamed_or_moved_model_leaves_nothing_behind(lab, dbt):
    table = "{{ config(materialized='table') }} select 1 as n"
    dbt({"models/old.sql": table, "models/top.sql": "from {{ ref('old') }}"})
    lab.cli("build")
    for name in ("old", "top"):
        (lab.root / f"shop/models/{name}.sql").unlink()
    dbt({"models/new.sql": table.replace("1", "2"), "models/marts/top.sql": "from {{ ref('new') }}"})
    assert (lab.project.catalog.names("source"), lab.project.catalog.names("pipeline")) == (["new"], ["new", "top"])
    assert states(lab) == {"new": "built"} and lab.rows("run", "top")[1:] == [[2]]
    lab.cli("check")
    dbt({"seeds/old.csv": "n\n3\n"})
    assert lab.rows("run", "old")[1:] == [[3]]


def test_a_template_can_ask_about_a_model_whose_ctes_cannot_be_steps(lab, dbt):
    twice = "with both_ids as (select 1 as id, 2 as id) select id from both_ids"
    dbt({"models/a.sql": twice, "models/b.sql": "select {{ adapter.get_columns_in_relation(ref('a')) | length }} as n"})
    assert lab.rows("run", "b")[1] == [1]


def test_yaml_is_read_as_dbt_reads_it(lab, dbt):
    dbt({"models/a.sql": "select 1 as n", "models/s.yml": "models:\n  - name: a\t\n    description:\tOne."})
    assert lab.project.catalog.pipeline("a").value.description == "One."
    assert "nest" in dbt({"models/s.yml": "- " * 100_000}, fails=True)


def test_a_templates_query_gives_a_float_with_the_digits_that_dbt_shows(lab, dbt):
    dbt({"models/a.sql": "select '{{ run_query('select 3.3::float')[0][0] }}' as f"})
    assert lab.rows("run", "a")[1] == ["3.299999952316284"]
