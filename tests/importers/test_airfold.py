from itertools import product

import pytest

from flowlets.importers.push import push as push_files
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job

ROLLUP = """name: load
nodes:
  - load:
      description: By the hour.
      sql: |
        SELECT toStartOfHour(ts) AS hour, page,
               countState() AS n, countIfState(status >= 400) AS errors, sumState(ms) AS total,
               sumIfState(status, status >= 500) AS grave, avgState(ms) AS mean, uniqState(who) AS people,
               uniqIfState(who, status = 200) AS happy, quantileState(0.5)(ms) AS middle,
               quantileExactState(0.5)(ms) AS exact, quantileExactIfState(0.5)(ms, status = 200) AS exact_ok,
               maxState(ts) AS latest, argMaxState(who, ts) AS last_who
        FROM hits GROUP BY hour, page
to: hourly
refresh: {strategy: replace, interval: EVERY 1 DAY}
---
name: hourly
cols:
  page: String
  hour: DateTime
  n: AggregateFunction(count)
  errors: AggregateFunction(countIf, UInt8)
  total: AggregateFunction(sum, Nullable(UInt32))
  grave: AggregateFunction(sumIf, UInt16, UInt8)
  mean: AggregateFunction(avg, Nullable(UInt32))
  people: AggregateFunction(uniq, String)
  happy: AggregateFunction(uniqIf, String, UInt8)
  middle: AggregateFunction(quantile(0.5), Nullable(UInt32))
  exact: AggregateFunction(quantileExact(0.5), Nullable(UInt32))
  exact_ok: AggregateFunction(quantileExactIf(0.5), Nullable(UInt32), UInt8)
  latest: AggregateFunction(max, DateTime)
  last_who: AggregateFunction(argMax, String, DateTime)
settings: |-
  AggregatingMergeTree()
  ORDER BY (page, hour)
"""


def test_states_merge_at_a_coarser_grain(lab, hits, push, pipe):
    said = push(load__yaml=ROLLUP)
    assert "`refresh` was left out" in said and "settings of 'hourly'" in said
    merges = """countMerge(n) AS n, countIfMerge(errors) AS errors, sumMerge(total) AS total, sumIfMerge(grave) AS grave,
        avgMerge(mean) AS mean, uniqMerge(people) AS people, uniqIfMerge(happy) AS happy,
        quantileMerge(0.5)(middle) AS p50, quantileMerge(0.75)(middle) AS p75, quantileExactMerge(0.5)(exact) AS exact,
        quantileExactIfMerge(0.5)(exact_ok) AS exact_ok, toDate(maxMerge(latest)) AS latest,
        argMaxMerge(last_who) AS last_who, countMergeIf(hourly.n, toHour(hour) = 10) AS at_ten"""
    push(top__yaml=pipe(f"SELECT page, {merges} FROM hourly GROUP BY page ORDER BY n DESC", publish="top"))
    assert lab.rows("run", "top")[1:] == [
        ["/a", 4, 1, 120, 500, 30, 3, 2, 25, 37.5, 30, 30, "2024-01-02", "u3", 2],
        ["/b", 1, 1, None, 0, None, 1, 0, None, None, None, None, "2024-01-02", "u3", 0],
    ]
    assert lab.rows("status")[1][2] == "merge"
    lab.cli("verify")


def test_a_rollup_can_be_joined_to_a_range_and_rolled_up_again(lab, hits, push, pipe):
    hours = "SELECT arrayJoin(arrayMap(h -> toDateTime('2024-01-01 10:00:00') + h * 3600, range(3))) AS at"
    filled = "SELECT i.at, countMerge(n) AS n FROM n1 i LEFT JOIN hourly ON i.at = hour GROUP BY i.at ORDER BY i.at"
    daily = "SELECT toDate(hour) AS day, uniqMergeState(people) AS people FROM hourly GROUP BY day"
    push(
        all__yaml=pipe("SELECT uniqMerge(people) AS people FROM daily"),
        days__yaml=pipe(daily, to="daily"),
        filled__yaml=pipe(hours, filled),
        load__yaml=ROLLUP,
    )
    assert [n for _, n in lab.rows("run", "filled")[1:]] == [2, 1, 0]
    assert lab.rows("run", "all") == [["people"], [3]]


@pytest.mark.parametrize("declared", [True, False])
def test_an_empty_state_shows_its_default_and_adds_nothing_to_a_merge(lab, hits, push, pipe, declared):
    states = """sumIfState(status, status > 400) AS s, minIfState(status, status > 400) AS least,
        maxIfState(ms, status > 400) AS slowest, quantilesExactIfState(0.1, 0.9)(status, status > 400) AS ends"""
    cols = """cols:
      who: String
      s: AggregateFunction(sumIf, UInt16, UInt8)
      least: AggregateFunction(1, minIf, UInt16, UInt8)
      slowest: AggregateFunction(maxIf, Nullable(UInt32), UInt8)
      ends: AggregateFunction(quantilesExactIf(0.1, 0.9), UInt16, UInt8)"""
    load = pipe(f"SELECT who, {states} FROM hits GROUP BY who", to="bad")
    push(load__yaml=load, **({"bad__yaml": cols} if declared else {}))
    assert sorted(lab.rows("run", "bad")[1:])[:2] == [["u1", 0, 0, None, [0, 0]], ["u2", 500, 500, 20, [500, 500]]]
    merges = "minIfMerge(least), maxIfMerge(slowest), quantilesExactIfMerge(0, 0.5, 1)(ends)"
    push(q__yaml=pipe(f"SELECT {merges} FROM bad UNION ALL SELECT {merges} FROM bad WHERE who = 'u1'"))
    assert sorted(lab.rows("run", "q")[1:], key=str) == [[0, None, [0, 0, 0]], [404, 20, [404, 500, 500]]]
    assert lab.rows("status")[1][2] == "merge"


@pytest.mark.parametrize("mode", ["publish", "to"])
def test_a_pipe_means_the_same_when_it_is_pushed_after_the_one_that_it_reads(lab, hits, push, pipe, mode):
    push(first__yaml=pipe("SELECT page, status, ms FROM hits WHERE status = 404", **{mode: "lost"}))
    sql = "SELECT page, max(l.status), sum(l.ms) FROM hits h LEFT JOIN lost l USING page GROUP BY page ORDER BY page"
    push(q__yaml=pipe(sql))
    assert lab.rows("run", "q")[1:] == [["/a", 0, None], ["/b", 404, None]]


def test_a_null_for_a_column_that_is_not_nullable_becomes_its_default(lab, hits, push, pipe):
    push(load__yaml=pipe("SELECT ms FROM hits WHERE page = '/b'", to="slow"), slow__yaml="cols: {ms: UInt32}")
    assert lab.rows("run", "slow")[1:] == [[0]]
    lab.cli("ingest", "hits", lab.write("few.csv", "ts,status\n2024-01-03 10:00:00,\n"))
    assert lab.rows("run", "hits")[-1][1:] == ["", "", 0, None]


def test_columns_take_their_targets_types(lab, hits, push, pipe):
    sql = "SELECT page, count() AS n, sum(status) AS s, avg(status) AS mean, min(ts) AS day FROM hits GROUP BY page"
    cols = "cols: {page: String, n: UInt64, s: Float64, mean: 'Decimal(9, 0)', day: Date}\nsettings: SummingMergeTree"
    push(load__yaml=pipe(sql.replace("avg(status)", "avg(status) + 0.9"), to="sums"), sums__yaml=cols)
    assert sorted(lab.rows("run", "sums")[1:]) == [
        ["/a", 4, 1100, 275, "2024-01-01"],
        ["/b", 1, 404, 404, "2024-01-02"],
    ]


def test_every_way_through_a_template_is_translated(lab, hits, push, pipe):
    first = """SELECT ts, page, ms {% if wide %}, upper(who) AS who {% endif %} FROM hits WHERE 1 = 1
        {% if page is defined %} AND page = {{ page }} {% elif part is defined %} AND page LIKE '%{{ part }}' {% endif %}
        AND {% if since is not defined %} ts < now() {% else %} ts >= toStartOfHour({{ since }}::DateTime) {% endif %}
        {# a note #} AND ts + INTERVAL {{ days }} DAY > '2024-01-02'"""
    types = {"page": "string", "part": "string", "since": "datetime"}
    params = [{"name": name, "type": type} for name, type in types.items()]
    params += [{"name": "wide", "type": "boolean", "default": False}, {"name": "days", "type": "int", "default": 1}]
    push(q__yaml=pipe(first, "SELECT * FROM n1 ORDER BY ts, page", params=params))
    for choice, late, wide in product(({}, {"page": "/a", "part": "b"}, {"part": "b"}), (False, True), (False, True)):
        given = {**choice, "wide": wide} | ({"since": "2024-01-01 11:59:00"} if late else {})
        header, *rows = lab.rows("run", "q", *(f"--param={name}={value}" for name, value in given.items()))
        expected = [("/a", 10), ("/a", 20), ("/a", 30), ("/a", 60), ("/b", None)][2 * late :]
        wanted = "/a" if "page" in choice else "/b" if choice else "/"
        assert [tuple(row[1:3]) for row in rows] == [row for row in expected if row[0].startswith(wanted)]
        assert header == ["ts", "page", "ms", "who"][: 3 + wide]
    assert "1.5 is not a whole number" in lab.fails("run", "q", "--param", "days=1.5")


def test_the_translation_reads_like_the_original(lab, hits, push, pipe):
    sql = """SELECT page, countIf(status >= 500) AS errors FROM hits WHERE ms > {{ least }}
        {% if who is defined %} AND who = {{ who }} {% endif %} GROUP BY page ORDER BY errors DESC LIMIT 5"""
    push(q__yaml=pipe(sql, params=[{"name": "least", "type": "float", "default": 0.1}, {"name": "who"}]))
    assert '{ name = "least", type = "number", default = 0.1 }' in lab.read("pipelines/q.toml")
    assert lab.project.catalog.pipeline("q").value.steps[0].sql.splitlines() == [
        "SELECT",
        "  page,",
        "  count(*) FILTER (WHERE status >= 500) AS errors",
        "FROM hits",
        "WHERE ms > CAST({{ least }} AS DOUBLE)",
        "{% if who is defined %}",
        "  AND who = {{ who }}",
        "{% endif %}",
        "GROUP BY page",
        "ORDER BY errors DESC",
        "LIMIT 5",
    ]


def test_a_pipe_reads_our_own_sources_and_endpoints(lab, push, pipe):
    lab.table("t", "k,v\na,1\nb,\n")
    lab.pipeline("p", "publish = 'only_a'\nsteps = [{ name = 's', sql = \"SELECT k, 5 AS w FROM t WHERE k = 'a'\" }]")
    push(
        q__yaml=pipe(
            "SELECT k, sumIf(v, v > 9) AS s, max(w) AS w FROM t LEFT JOIN only_a USING k GROUP BY k ORDER BY k"
        )
    )
    assert lab.rows("run", "q")[1:] == [["a", 0, 5], ["b", 0, None]]


def test_types_and_yaml_scalars_stay_exact(lab, push):
    cols = "no: Bool\n  010: Decimal(38, 4)\n  at: DateTime64(9, 'UTC')\n  m: Map(String, Array(UInt64)) CODEC(ZSTD(1))"
    push(s__yaml=f"cols:\n  {cols}")
    assert lab.project.catalog.source("s").value.columns == {
        "no": "BOOLEAN",
        "010": "DECIMAL(38,4)",
        "at": "TIMESTAMP_NS",
        "m": "MAP(VARCHAR, UBIGINT[])",
    }


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT cityHash64(page) FROM hits", "the function cityHash64"),
        ("SELECT topK(3)(page) FROM hits", "the function topK"),
        ("SELECT toHour() FROM hits", "toHour with 0 arguments"),
        ("SELECT lower(status) FROM hits", "lower does not take"),
        ("SELECT * FROM hits FINAL", "FINAL"),
        ("SELECT * FROM hits SAMPLE 0.1", "SAMPLE"),
        ("SELECT * FROM hits SETTINGS join_use_nulls = 1", "SETTINGS"),
        ("SELECT page FROM hits GROUP BY page WITH TOTALS", "TOTALS"),
        ("SELECT page FROM hits GROUP BY page WITH ROLLUP", "ROLLUP"),
        ("SELECT ts FROM hits ORDER BY ts WITH FILL", "WITH FILL"),
        ("SELECT 1 FROM hits a ANY LEFT JOIN hits b USING page", "ANY JOIN"),
        ("SELECT page FROM hits EXCEPT SELECT who FROM hits", "EXCEPT"),
        ("SELECT toDecimal128(1, 1) AS a UNION ALL SELECT toDecimal32(1, 4)", "decimal places"),
        ("SELECT * FROM file('x.csv')", "the table file("),
        ("SELECT pgae FROM hits", "did you mean 'page'"),
        ("SELECT 1 FROM hist", "did you mean 'hits'"),
        ("SELECT 1 FROM n1", "'n1' comes later"),
        ("SELECT countMerge(status) FROM hits", "target"),
        ("SELECT page, count() FROM hits", "GROUP BY"),
        ("SELECT {{ x }} AS a", "unknown param 'x'"),
        ("SELECT 1 FROM hits ORDER BY {{ p }}", "a param in ORDER BY"),
        ("SELECT 1 FROM {{ p }}", "never a name"),
        ("SELECT {% if p is defined %} 1 {% else %} nope() {% endif %}", "nope"),
        ("SELECT {% for i in [1] %} 1 {% endfor %}", "Jinja's for"),
        ("SELECT {% if p %} 1", "syntax error"),
        ("INSERT INTO hits SELECT 1", "a node is a SELECT"),
        ("SELECT " + "abs(" * 500 + "1" + ")" * 500, "nested"),
        ("SELECT 1" + "".join(f"{{% if p == '{n}' %}} + 1 {{% endif %}}" for n in range(30)), "1,024"),
    ],
    ids=lambda value: value[:40],
)
def test_sql_that_cannot_be_kept_is_refused_by_name(lab, push, pipe, sql, words):
    source = "cols: {ts: DateTime, page: String, who: String, status: UInt16}"
    said = push(fails=True, hits__yaml=source, q__yaml=pipe(sql, params=[{"name": "p"}]))
    assert words in said and "in/q.yaml" in said
    assert not (lab.root / "sources").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cols: {a: String}\nsettings: {engine: ReplacingMergeTree}", "no ORDER BY"),
        ("cols: {a: String}\nsettings: ENGINE = CollapsingMergeTree(s) ORDER BY a", "CollapsingMergeTree"),
        ("cols: {a: String}\nsettings: {engine: SummingMergeTree}", "SummingMergeTree"),
        ("cols: {a: Date}\nsettings: {ttl: a + INTERVAL 1 DAY}", "TTL"),
        ("cols: {a: Int256}", "Int256"),
        ("cols: {a: DateTime DEFAULT now()}", "DEFAULT"),
        ("cols: {a: \"DateTime('Asia/Tokyo')\"}", "Asia/Tokyo"),
        ("cols:\n  a: AggregateFunction(topK(3), String)", "topK"),
        ("cols: {a: String}\ntype: AITable", "AITable"),
        ("cols: {a: String}\nsetings: x", "did you mean 'settings'"),
        ("cols:\n  a: String\n  a: Int8", "s.yaml:3: not valid YAML: the key 'a' is given twice"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "limit"),
        ("cols: {a: String}\ntype: S3Table\ns3: {bucket: b, path: p/*}", "s3://b/p/*"),
        ("nodes: [{a: SELECT 1 AS a}]\nto: y\nrefresh: {strategy: append}", "a refresh that appends"),
        ("cols: !!python/name:os.getcwd", "not valid YAML"),
        ("cols: [", "not valid YAML"),
        ("- " * 2000, "nested too deeply"),
        ("hello", "has neither"),
        ("", "empty"),
        ("nodes: [{a: SELECT 1}]\nparams: [{name: p, type: itn}]", "did you mean 'int'"),
        ("nodes: [{a: SELECT 1}]\nparams: [{name: p, type: date, default: soon}]", "takes a date"),
        ("nodes: [{a: SELECT 1 AS a}]\npublish: x\nto: y", "not both"),
        ("name: a\nnodes: [{n: SELECT * FROM y}]\npublish: x\n---\nnodes: [{n: SELECT * FROM x}]\npublish: y", "cycle"),
        ("nodes: [{a: SELECT now() AS at}]\nto: y", "now()"),
    ],
    ids=lambda value: value[:40],
)
def test_a_definition_that_cannot_be_kept_is_refused_by_name(push, text, words):
    assert words in push(fails=True, s__yaml=text)


def test_a_tumbling_rollup_with_a_lookup_stays_incremental(lab, hits, push, pipe):
    load = """SELECT tumbleStart(h.ts, toIntervalDay(1)) AS start, tumbleEnd(h.ts, toIntervalDay(1)) AS end, h.page,
        countState(h.who) AS n, sumState(h.status * p.price / 1000) AS cost
        FROM hits h LEFT JOIN prices p ON h.page = p.page GROUP BY start, end, page"""
    cols = "start: DateTime\n  end: DateTime\n  page: String\n  n: AggregateFunction(count, String)"
    read = """SELECT toStartOfInterval(start, INTERVAL {{ days }} DAY) AS bucket, countMerge(n) AS n, sumMerge(cost) AS cost
        FROM daily WHERE end <= now() AND toDate(start) BETWEEN {{ first }} AND '{{ last }}'
        AND has(splitByChar(',', {{ pages }}), page) GROUP BY bucket ORDER BY bucket"""
    params = [{"name": "days", "type": "int", "default": 1}, {"name": "first", "default": "2024-01-01"}]
    params += [{"name": "last", "type": "date", "default": "2024-01-02"}, {"name": "pages", "default": "/a,/b"}]
    push(
        prices__yaml="cols: {page: String, price: Float64}",
        daily__yaml=f"cols:\n  {cols}\n  cost: AggregateFunction(sum, Float64)",
        load__yaml=pipe(load, to="daily"),
        q__yaml=pipe(read, params=params),
    )
    lab.cli("ingest", "prices", lab.write("prices.csv", "page,price\n/a,5\n"))
    assert lab.csv("run", "q").splitlines()[1:] == ["2024-01-01 00:00:00,3,4.5", "2024-01-02 00:00:00,2,1.0"]
    assert lab.csv("run", "q", "--param=days=7", "--param=pages=/b").splitlines()[1:] == ["2023-12-28 00:00:00,1,0.0"]
    assert lab.rows("status")[1][2] == "merge"


def test_a_param_can_stand_in_an_unnamed_column_and_a_quoted_interval(lab, hits, push, pipe):
    sql = "SELECT countIf(status > {{ n }}), max(ts) - INTERVAL '{{ n }} minutes' AS t FROM hits"
    push(q__yaml=pipe(sql, params=[{"name": "n", "type": "int", "default": 300}]))
    assert lab.rows("run", "q") == [["countIf(status > ?)", "t"], [2, "2024-01-02 04:00:00"]]


def test_a_param_with_no_value_is_false_in_a_condition(lab, hits, push, pipe):
    sql = (
        "SELECT count() AS n FROM hits WHERE 1 {% if p %} AND page = {{ p }} {% elif not p and bad %} AND 0 {% endif %}"
    )
    push(q__yaml=pipe(sql, params=[{"name": "p", "type": "string"}, {"name": "bad", "type": "boolean"}]))
    counts = [lab.rows("run", "q", *given)[1] for given in ((), ("--param", "p=/b"), ("--param", "bad=true"))]
    assert counts == [[5], [1], [0]]


def test_a_param_can_be_a_key_of_the_groups(lab, hits, push, pipe):
    sql = "SELECT {{ tag }} AS label, page, count() AS n FROM hits GROUP BY label, page ORDER BY label, page"
    push(q__yaml=pipe(sql, params=[{"name": "tag", "type": "string", "default": "x"}]))
    assert lab.rows("run", "q")[1:] == [["x", "/a", 4], ["x", "/b", 1]]


def test_lag_and_lead_need_a_frame_that_holds_their_row(lab, hits, push, pipe):
    over = "OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING)"
    push(q__yaml=pipe(f"SELECT lagInFrame(ms) {over}, leadInFrame(ms, 2) {over} FROM hits WHERE ms > 0 ORDER BY ts"))
    assert lab.rows("run", "q")[1:] == [[None, 30], [10, 60], [20, None], [30, None]]
    assert "in this frame" in push(q__yaml=pipe(f"SELECT lagInFrame(ms, 2) {over} FROM hits"), fails=True)


VERSIONS = "id,at,v,gone\n1,2024-01-01 10:00:00,2,0\n1,2024-01-01 11:00:00,1,0\n1,2024-01-02 11:00:00,1,0\n2,2024-01-01 10:00:00,1,0\n"


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ("{engine: ReplacingMergeTree, order_by: '`id`'}", [[1, 1], [2, 5]]),
        ("ReplacingMergeTree(v) PARTITION BY tuple() ORDER BY (id)", [[1, 2], [2, 5]]),
        ("ReplacingMergeTree(v, gone) ORDER BY (toDate(at), id)", [[1, 1], [1, 2]]),
    ],
)
def test_a_replacing_table_has_the_last_row_of_each_key(lab, push, pipe, settings, rows):
    push(
        s__yaml=f"cols: {{id: Int32, at: DateTime, v: UInt8, gone: UInt8}}\nsettings: {settings}",
        load__yaml=pipe("SELECT id, v FROM s FINAL", to="copy"),
    )
    lab.cli("ingest", "s", lab.write("1.csv", VERSIONS))
    lab.cli("ingest", "s", lab.write("2.csv", "id,at,v,gone\n2,2024-01-01 12:00:00,5,1\n"))
    assert sorted([row[0], row[2]] for row in lab.rows("run", "s")[1:]) == sorted(lab.rows("run", "copy")[1:]) == rows


def test_a_replacing_target_and_the_columns_that_its_pipe_lacks(lab, hits, push, pipe):
    last = "cols: {page: String, who: String, n: UInt8}\nsettings: ReplacingMergeTree ORDER BY page"
    push(last__yaml=last, load__yaml=pipe("SELECT page, who FROM hits", to="last"))
    assert sorted(lab.rows("run", "last")[1:]) == [["/a", "u3", 0], ["/b", "u3", 0]]
    push(top__yaml=pipe("SELECT who FROM last", to="people"))
    assert ["hits", "who", "value"] in lab.rows("lineage", "top.who")
    lab.cli("ingest", "hits", lab.write("more.csv", "ts,page,who,status\n2024-01-03 10:00:00,/b,u9,200\n"))
    assert sorted(lab.rows("run", "people")[1:]) == [["u3"], ["u9"]]
    lab.cli("verify")


def test_several_pipes_share_a_target_and_its_states(lab, hits, push, pipe):
    cols = "page: String\n  n: AggregateFunction(count)\n  mean: AggregateFunction(avg, UInt16)\n  people: AggregateFunction(uniq, String)"
    states = "countState(ms) AS n, avgState(status) AS mean, uniqIfState(who, status = 200) AS people"
    push(
        extra__yaml="cols: {page: String, status: UInt16}\nsettings: {engine: Null}",
        stats__yaml=f"cols:\n  {cols}\nsettings: AggregatingMergeTree ORDER BY page",
        one__yaml=pipe(f"SELECT page, {states} FROM hits GROUP BY page", to="stats"),
        two__yaml=pipe("SELECT page, countState() AS n, avgState(status) AS mean FROM extra GROUP BY 1", to="stats"),
        total__yaml=pipe("SELECT countMerge(n) AS n, avgMerge(mean) AS mean, uniqMerge(people) AS people FROM stats"),
        direct__yaml=pipe("SELECT count() AS n FROM extra"),
        a__yaml=pipe("SELECT page FROM hits WHERE status > 400", to="pages"),
        b__yaml=pipe("SELECT page FROM extra", to="pages"),
    )
    lab.cli("ingest", "extra", lab.write("extra.csv", "page,status\n/a,296\n"))
    assert lab.rows("run", "total")[1:] == [[5, 300, 2]]
    assert lab.rows("run", "direct")[1:] == [[0]]
    assert sorted(lab.rows("run", "pages")[1:]) == [["/a"], ["/a"], ["/b"]]


def test_a_pipe_that_adds_only_what_its_target_lacks(lab, hits, push, pipe):
    new = "SELECT DISTINCT h.page FROM hits h LEFT JOIN pages p ON h.page = p.page WHERE p.page = ''"
    push(pages__yaml="cols: {page: String}", load__yaml=pipe(new, to="pages"))
    assert sorted(lab.rows("run", "pages")[1:]) == [["/a"], ["/b"]]


def test_names_with_spaces_and_params_with_empty_defaults(lab, hits, push):
    push(
        q__yaml="""version: clickhouse.airfold.co/v1
name: top-pages
nodes:
  - Late Hits:
      sql: SELECT * FROM hits WHERE status >= {{ least }} {% if since != '' %} AND ts >= {{ since }} {% endif %}
  - the-count:
      sql: SELECT count(`Late Hits`.page) AS n FROM `Late Hits`
params:
  - {name: since, type: date, default: ''}
  - {name: least, type: int, default: '', required: true}
publish: top-pages
"""
    )
    assert lab.rows("run", "top_pages", "--param=least=0")[1:] == [[5]]
    assert lab.rows("run", "top_pages", "--param=least=0", "--param=since=2024-01-02")[1:] == [[2]]
    assert "'least' has no value" in lab.fails("run", "top_pages")


def test_columns_from_json_paths_and_fields_of_json_columns(lab, push, pipe):
    cols = "ms: Int32 $.timing.ms\n  cost: Decimal(20, 18) $.items[0].cost\n  ids: Array(String) $.items[:].id\n  error: JSON"
    push(calls__yaml=f"cols:\n  {cols}", q__yaml=pipe("SELECT ms, toString(cost), ids, error.code::String FROM calls"))
    items = '[{"id": "a", "cost": 1.000000000000000001}, {"id": "b"}]'
    rows = f'{{"timing": {{"ms": 7}}, "items": {items}, "error": {{"code": "x"}}}}\n{{"ms": 8, "ids": ["c"]}}\n'
    lab.cli("ingest", "calls", lab.write("c.ndjson", rows))
    assert lab.rows("run", "q")[1:] == [[7, "1.000000000000000001", ["a", "b"], "x"], [8, "0", ["c"], ""]]
    assert "'slow'" in lab.fails("ingest", "calls", lab.write("d.ndjson", '{"timing": {"ms": "slow"}}'))


def test_a_null_in_a_connectors_column_is_the_types_default_unless_it_is_nullable(lab, push, pipe):
    types = '[clickhouse]\nn = "Int64"\nm = "Nullable(Int64)"\na = "Array(Int64)"'
    lab.table("outside", '{"n": 1, "m": 1, "a": [1, null]}\n{}\n', types)
    push(q__yaml=pipe("SELECT n, m, a FROM outside"))
    assert lab.rows("run", "q")[1:] == [[1, 1, [1, 0]], [0, None, []]]


def test_the_passes_of_a_repeated_hour_stay_apart_in_later_nodes_and_in_a_target(lab, push, pipe):
    local = "SELECT toDateTime(at, 'Europe/Oslo') AS ts FROM ticks"
    push(
        ticks__yaml="cols: {at: UInt32}",
        hourly__yaml="cols:\n  hour: DateTime\n  n: AggregateFunction(count)",
        load__yaml=pipe(
            local, "SELECT toStartOfHour(ts) AS hour, countState() AS n FROM n1 GROUP BY hour", to="hourly"
        ),
        shown__yaml=pipe(local, "SELECT toStartOfHour(ts) AS hour, count() AS n FROM n1 GROUP BY hour ORDER BY hour"),
    )
    for batch in ("1729989000\n1729992600", "1729992700"):
        lab.cli("ingest", "ticks", lab.write("ticks.csv", f"at\n{batch}\n"))
    assert lab.csv("run", "shown") == "hour,n\n2024-10-27 02:00:00,1\n2024-10-27 02:00:00,2"
    assert lab.csv("run", "hourly") == "hour,n\n2024-10-27 00:00:00,1\n2024-10-27 01:00:00,2"
    assert "merge" in lab.csv("status")


CONNECTOR = "cols: {id: Int32}\ntype: PostgresCDCTable\npostgres_cdc: {secret: shop-db, table: %s}"


def test_a_database_connector_becomes_a_connection_once(lab, push, pipe):
    files = {"a__yaml": CONNECTOR % "a", "b__yaml": CONNECTOR % "b", "q__yaml": pipe("SELECT id FROM a")}
    push("--dry-run", **files)
    push(**files, wrong__yaml=pipe("SELECT nope FROM a"), fails=True)
    assert lab.read("flowlets.toml") == "format = 1\n"
    assert "in the variable SHOP_DB" in push(**files)
    assert "flowlets.toml" not in push(**files)
    assert lab.read("flowlets.toml") == 'format = 1\n\n[connections.shop_db]\nurl = { secret = "SHOP_DB" }\n'
    assert "SHOP_DB" in lab.fails("run", "q")


def test_a_connector_that_is_sent_over_http_adds_no_connection(lab):
    with pytest.raises(FlowletsError, match="a connection cannot be used"):
        push_files(lab.project, Job(), [Location("a.yaml", text=CONNECTOR % "a")], remote=True, partial=True)
    assert lab.read("flowlets.toml") == "format = 1\n"
