"""An answer from a lookup is, byte for byte, that of a plain run."""

import os
import random
from contextlib import closing

import pytest

from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.server.endpoints import service
from flowlets.server.endpoints.calls import EndpointCall
from flowlets.server.endpoints.service import Endpoints

SEEDS = range(int(os.environ.get("FLOWLETS_EXAMPLES", "40")) // 4)
SHOPS = ["a", "B", "b", "é", "z z", "=x", "😀"]
DAYS = [f"2024-03-{day:02}" for day in (1, 2, 3, 30, 31)]
PARAMS = {"n": "number", "m": "number", "s": "string", "d": "date", "e": "string", "k": "number"}
VALUES = {
    "n": [*map(str, range(12)), "2.5", "-1", "3000000000"],
    "m": ["0.5", "1.25", "1.255", "2.00", "3.75", "-0.25"],
    "s": [*SHOPS, "", "nowhere", "Z", "É", "%", "_", "z%z"],
    "d": [*DAYS, "2024-02-01"],
    "e": [*DAYS, "2024-03-02 12:00:00", "2024-03-31T02:30:00", "never"],
    "k": ["20", "21", "22", "23", "13", "-1"],
}
CONDITIONS = [
    "n = <n>", "n >= <n> % 7", "<n> < n", "n BETWEEN <n> - 2 AND <n> + 1", "total <= <m>", "total = <m>", "shop = <s>",
    "shop > <s>", "day = <d>", "day >= <e>", "ts < <d>", "ts >= <e>", "utc >= <d>", "n > 1", "(n < 3 OR shop = 'a')",
    "shop <> <s>", "lower(shop) = <s>", "CAST(ts AS DATE) >= <d>", "n + id % 2 = <n>", "<m> > total * 2",
    "(n = <n> OR shop = <s>)", "(<s> = '' OR shop = <s>)", "(day = <d> OR n > 7 OR (shop = <s> AND total < <m>))",
    "n IN (<n>, <k> - 19, 2)", "shop IN (<s>, 'a')", "(<n> = 0 OR n <> <n>)", "(day >= <d> OR day IS NULL)", "n = <k> - 19",
    "shop LIKE '%<s>%'", "shop ILIKE <s> || '%'", "shop LIKE <s>", "shop NOT LIKE '%' || <s>", "lower(shop) = lower(<s>)",
    "day::TEXT LIKE concat('%', <n>)", "(shop ILIKE '%<s>' OR n = <n>)", "shop = <s> || ''",
]  # fmt: skip
ORDERS = ["", "ORDER BY n", "ORDER BY shop DESC, day", "ORDER BY n DESC NULLS FIRST", "ORDER BY ALL"]
LIMITS = ["", "LIMIT 5", "LIMIT <k> - 19", "LIMIT 3 OFFSET <k> % 5", "OFFSET 2"]
QUERIES = [
    "SELECT * FROM t WHERE {}",
    "SELECT shop, day, n, total * 2 FROM t WHERE {}",
    "SELECT DISTINCT shop, day, n FROM t WHERE {}",
    "SELECT shop, day, count(*) AS n, list(id) AS ids FROM t WHERE {} GROUP BY shop, day",
    "SELECT shop, day, max(t.n) AS n FROM t WHERE {} GROUP BY ALL HAVING count(*) > 1",
    "SELECT min(shop) AS shop, max(day) AS day, count(*) AS n FROM t WHERE {}",
    "SELECT shop, day, n, city FROM t LEFT JOIN shops USING (shop) WHERE {}",
    "SELECT shop, day, n, row_number() OVER (ORDER BY id) AS place FROM t WHERE {}",
]
LATER = [
    "SELECT * FROM s0",
    "SELECT n + 1 AS n, shop, day FROM s0 WHERE n <= <n>",
    "SELECT shop, min(day) AS day, sum(n) AS n FROM s0 GROUP BY 1",
]
OPS = [
    "{ op = 'sort', order_by = [{ column = 'n', direction = 'desc' }] }",
    "{ op = 'select', columns = ['n', 'shop', 'day'] }",
    "{ op = 'derive', column = 'n', expr = 'n * 2' }",
    "{ op = 'aggregate', group_by = ['day', 'shop'], measures = { n = 'sum(n)' } }",
    "{ op = 'dedupe', columns = ['shop'] }",
    "{ op = 'filter', where = 'n < ${k} - 15' }",
]


@pytest.fixture
def endpoints(lab, monkeypatch):
    dice = random.Random(0)
    lines = ["id,shop,day,ts,utc,n,total"]
    for id in range(90):
        time = f"{dice.choice(DAYS)} {dice.choice(['00', '12'])}:00:00"
        cells = [dice.choice(SHOPS), dice.choice(DAYS), time, f"{time}Z", dice.randrange(10), dice.randrange(16) / 4]
        lines.append(",".join([str(id), *("" if dice.random() < 0.1 else str(cell) for cell in cells)]))
    lab.table("t", "\n".join(lines))
    lab.table("shops", "shop,city\na,Oslo\na,Rome\nb,Bern\n")
    monkeypatch.setattr(service, "IN_DEMAND", 1)
    with closing(Endpoints(lab.project)) as made:
        yield made


def spelt(text, opening, closing):
    for name in PARAMS:
        text = text.replace(f"<{name}>", f"{opening}{name}{closing}")
    return text


def sql_steps(*queries):
    return [f"sql = '''{spelt(query, '{{ ', ' }}')} '''" for query in queries]


def publish(lab, steps):
    params = ", ".join(f"{{ name = '{name}', type = '{type}' }}" for name, type in PARAMS.items())
    tables = "".join(f"[[steps]]\nname = 's{number}'\n{step}\n" for number, step in enumerate(steps))
    lab.pipeline("p", f"publish = 'p'\nparams = [{params}]\n{tables}")


def random_steps(dice):
    where = " AND ".join(dice.sample(CONDITIONS, dice.choice([1, 1, 2])))
    if dice.random() < 0.3:
        ops = [f"{{ op = 'filter', where = \"{spelt(where, '${', '}')}\" }}", *dice.sample(OPS, dice.randrange(3))]
        ops += ["{ op = 'limit', rows = 4 }"] if dice.random() < 0.5 else []
        return [f"from = 't'\nops = [{', '.join(ops)}]"]
    queries = [dice.choice(QUERIES).format(where), *dice.sample(LATER, dice.random() < 0.3)]
    if len(queries) > 1:
        queries[0] += f" {dice.choice(ORDERS)}"
    queries[-1] += f" {dice.choice(ORDERS)} {dice.choice(LIMITS)}"
    return sql_steps(*queries)


def served(endpoints, call):
    """The answer as the route gets it, and whether a lookup gave it."""
    known = endpoints.current("p")
    try:
        if known and known.lookups and (answer := endpoints.from_memory(call, known)):
            return answer, True
        return endpoints.answer(call, known, Job()), False
    except FlowletsError:
        return None, False
    finally:
        for demand in list(known.demands.values()) if known else ():
            if demand.making:
                demand.making.result(timeout=60)


def compare(lab, endpoints, dice, calls=12):
    """Returns how many answers came from a lookup."""
    format, found = dice.choice(["json", "csv", "ndjson"]), 0
    for number in range(calls):
        params = tuple((name, dice.choice(texts)) for name, texts in VALUES.items())
        answer, was_looked_up = served(endpoints, EndpointCall("p", format, params))
        if was_looked_up or number == calls - 1:
            options = [f"--param={name}={text}" for name, text in params]
            plain = lab.cli("run", "p", "--format", format, *options, status=0 if answer else 1)
            if answer:
                assert answer.body.decode() == plain.stdout, (lab.read("pipelines/p.toml"), params)
                assert sorted(map(str, answer.messages)) == sorted(plain.stderr.splitlines())
        found += was_looked_up
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_any_endpoint_answers_as_a_plain_run_does(lab, endpoints, seed):
    dice = random.Random(seed)
    lab.write("flowlets.toml", f"format = 1\ntimezone = '{dice.choice(['UTC', 'Europe/Berlin'])}'\n")
    publish(lab, random_steps(dice))
    compare(lab, endpoints, dice)


@pytest.mark.parametrize(
    "steps",
    [
        sql_steps("SELECT id, shop FROM t WHERE n >= <n> % 7 ORDER BY n, shop LIMIT 20"),
        sql_steps("SELECT * FROM t WHERE shop = <s> AND ts >= <d> ORDER BY total DESC LIMIT 3 OFFSET <k> % 3"),
        sql_steps("SELECT day, sum(total) FROM t WHERE shop = <s> AND day >= <d> GROUP BY day ORDER BY day"),
        sql_steps("SELECT n, count(*) FROM t WHERE lower(shop) = <s> AND ts::DATE = <d> GROUP BY n"),
        sql_steps("SELECT * FROM t WHERE shop = <s> OR day = <d> ORDER BY total LIMIT 9 OFFSET <k> % 3"),
        sql_steps("SELECT id FROM t WHERE (<s> = '' OR shop = <s>) AND day <> <d> LIMIT 30"),
        sql_steps("SELECT day, count(*) FROM t WHERE shop = <s> AND day IN (<d>, '2024-03-01') GROUP BY day"),
        sql_steps("SELECT id, shop FROM t WHERE shop ILIKE '%<s>%' ORDER BY total LIMIT 9"),
        sql_steps("SELECT shop, count(*) FROM t WHERE shop LIKE <s> || '%' GROUP BY shop"),
        sql_steps("SELECT * FROM t WHERE shop = <s>", "SELECT count(*) AS n, min(id) AS id FROM s0"),
        sql_steps("SELECT id, city FROM t JOIN shops USING (shop) WHERE t.day = <d>", "SELECT * FROM s0 LIMIT 4"),
        [f"from = 't'\nops = [{{ op = 'filter', where = 'day = ${{d}}' }}, {OPS[3]}, {OPS[0]}]"],
    ],
)
def test_the_usual_endpoints_get_a_lookup(lab, endpoints, steps):
    publish(lab, steps)
    assert compare(lab, endpoints, random.Random(1)) >= 4


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM (SELECT id, shop COLLATE NOCASE AS shop FROM t) WHERE shop = <s>",
        "SELECT id, 1 // CAST(if(day IS NULL, 'x', '1') AS INTEGER) AS v FROM t WHERE day = <d>",
        "SELECT sum(n) AS n FROM t WHERE day >= <d>",
        "SELECT day, count(*) AS n FROM t WHERE shop = <s> OR day = <d> GROUP BY day",
        "SELECT day, count(*) AS n FROM t WHERE shop LIKE '%<s>%' GROUP BY day",
        "SELECT DISTINCT day FROM t WHERE shop IN (<s>, 'a')",
    ],
)
def test_what_cannot_be_looked_up_is_still_answered(lab, endpoints, sql):
    publish(lab, sql_steps(sql))
    assert compare(lab, endpoints, random.Random(1)) == 0


def test_a_lookup_goes_when_its_rows_change(lab, endpoints):
    publish(lab, sql_steps("SELECT id FROM t WHERE shop = <s>"))
    assert compare(lab, endpoints, random.Random(1), 6)
    lab.write("data/t.csv", "id,shop\n7,a\n")
    assert served(endpoints, EndpointCall("p", "csv", (("s", "a"),)))[0].body == b"id\n7\n"


def test_a_step_after_the_named_result_does_not_limit_it(lab, endpoints):
    publish(lab, sql_steps("SELECT id FROM t WHERE n = <n>", "SELECT * FROM s0 LIMIT 8"))
    lab.edit("pipelines/p.toml", "params", "result = 's0'\nparams")
    compare(lab, endpoints, random.Random(1))
    assert not endpoints.current("p").lookups


def test_the_route_answers_from_a_lookup_with_its_notices(api, lab, monkeypatch):
    lab.table("u", "id,v\n1,2\n2,x\n3,4\n", "on_error = 'reject'\ncolumns = { v = 'BIGINT' }")
    publish(lab, sql_steps("SELECT v FROM u WHERE id = <n>"))
    for n in range(10, 14 + service.IN_DEMAND):
        assert api.rows("p", f"n={n}") == []
    (demand,) = api.server.endpoints.current("p").demands.values()
    demand.making.result(timeout=60)
    monkeypatch.setattr(Endpoints, "answer", None)  # the engine is no longer asked
    reply = api.get("/v1/pipes/p.json?n=3")
    assert reply.json["data"] == [{"v": 4}] and "1 row of u rejected" in reply.headers["flowlets-notice"]
    assert "takes a number" in api.get("/v1/pipes/p.json?n=x").error(400)
