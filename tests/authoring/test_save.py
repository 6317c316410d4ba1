import json
import subprocess
import sys

import pytest


def flowlet(ops, params=""):
    typed = (each.split(":") for each in params.split())
    declared = ", ".join(f'{{ name = "{name}", type = "{kind}" }}' for name, kind in typed)
    return f'name = "X"\nparams = [{declared}]\nops = [\n{ops}\n]\n'


def derive(expr):
    return f'{{ op = "derive", column = "out", expr = """{expr} """ }}'


VALID = [
    (derive("${a} * ${rate} + ${b}"), "a:column b:column rate:number"),
    (derive("date_diff('day', ${a}, ${b}) > ${n} AND upper(${c}) = ${s}"), "a:column b:column c:column n:number s:string"),
    (derive("${at} + INTERVAL (${n}) DAY > ${since}"), "at:column n:number since:timestamp"),
    (derive("date_trunc(${unit}, ${at})"), "at:column unit:string"),
    (derive("strptime(${a}, ${format})"), "a:column format:string"),
    (derive("${at} AT TIME ZONE ${zone}"), "at:column zone:string"),
    (derive("regexp_extract(${a}, ${pattern}, 2)"), "a:column pattern:string"),
    (derive("CAST(${a} AS INTEGER) // ${n} + CAST(${s} AS INTEGER)"), "a:column n:number s:string"),
    (derive("list_sum(${a}) + len(${b})"), "a:column b:column"),
    (derive("address.city || ${a}.zip"), "a:column"),
    (derive("coalesce(${all})"), "all:columns"),
    (derive("divide(${a}, ${b}, ${scale})"), "a:column b:column scale:number"),
    (derive("CASE WHEN a < 0 THEN error('negative') ELSE a END"), ""),
    (derive("day >= ${since} AND NOT flag AND amount > 0 AND name LIKE 'a%' AND year(born) > 1990"), "since:date"),
    ('{ op = "cast", column = "${a}", to = "${type}" }', "a:column type:string"),
    ('{ op = "cast", column = "${a}", to = "DATE", format = "${f}" }', "a:column f:string"),
    ('{ op = "cast", column = "${a}", to = "DECIMAL(18,${scale})" }', "a:column scale:number"),
    ('{ op = "assert", that = "${a} > 1000000" }', "a:column"),
    ('{ op = "sort", order_by = [{ column = "${a}", direction = "${way}" }] }', "a:column way:string"),
    ('{ op = "text", columns = "${all}", actions = ["${how}"] }', "all:columns how:string"),
    ('{ op = "extract", column = "${a}", pattern = "${p}", into = ["x", "y"] }', "a:column p:string"),
    ('{ op = "json", column = "${a}", fields = { "${name}" = "${path}" } }', "a:column name:string path:string"),
    ('{ op = "join", with = "${t}", on = ["${k}"], expect = "one" }, ' + derive("amount * rate"), "t:table k:column"),
    ('{ op = "join", with = "rates", on = ["cur", "day"], how = "asof", prefix = "r_" }, ' + derive("r_rate * 2"), ""),
    ('{ op = "union", with = "${t}" }, { op = "dedupe", columns = "${key}" }', "t:table key:columns"),
    ('{ op = "unnest", column = "items" }, { op = "unnest", column = "items" }, ' + derive("qty * price"), ""),
    ('{ op = "pivot", column = "c", value = "sum(v)", group_by = ["g"] }, ' + derive("jan + feb"), ""),
    ('{ op = "unpivot", keep = "${k}", name = "n", value = "v" }, ' + derive("v * 2"), "k:columns"),
    ('{ op = "aggregate", group_by = ["g"], measures = { n = "sum(v)" } }, { op = "sort", order_by = ["${by}"] }', "by:column"),
    ('{ op = "window", column = "m", expr = "avg(${v})", frame = ["${back}", 0] }', "v:column back:number"),
    ('{ op = "rename", columns = { "${old}" = "${new}" } }, ' + derive('"${new}" + 1'), "old:column new:string"),
    ('{ op = "fill", columns = ["${a}"], value = "${v}" }, ' + derive("${a} + 1"), "a:column v:number"),
]  # fmt: skip

BROKEN = [
    ('{ op = "limit", rows = 1 }, ' + derive("${nope}"), "", ["op 2", "nope"]),
    (derive("uper(${a})"), "a:column", ["op 1", "uper"]),
    (derive("upper(${a}, 1, 2)"), "a:column", ["upper", "3 arguments"]),
    (derive("${a} +"), "a:column", ["syntax error"]),
    (derive("sum(${a})"), "a:column", ["aggregate"]),
    ('{ op = "drop", columns = ["${a}"] }, ' + derive("${a}"), "a:column", ["op 2", "unknown column"]),
    ('{ op = "rename", columns = { a = "b" } }, { op = "select", columns = ["a"] }', "", ["op 2", "'a'"]),
    ('{ op = "aggregate", measures = { n = "count(*)" } }, ' + derive("total"), "", ["op 2", "total"]),
    ('{ op = "limit", rows = "${a}" }', "a:column", ["rows"]),
    ('{ op = "limit", rows = "${on}" }', "on:boolean", ["rows"]),
    ('{ op = "cast", column = "a", to = "INTEGR" }', "", ["INTEGR"]),
    ('{ op = "replace", column = "a", find = "(", with = "", regex = true }', "", ["op 1"]),
    ('{ op = "replace", column = "${a}", find = "(", with = "", regex = true }', "a:column", ["op 1"]),
    ('{ op = "unnest", column = "a" }, ' + derive("uper(b)"), "", ["op 2", "uper"]),
    ('{ op = "limit", rows = 1 }', " ".join(f"p{number}:number" for number in range(25)), ["24"]),
]


@pytest.mark.parametrize(("ops", "params"), VALID, ids=range(len(VALID)))
def test_a_valid_template_is_never_refused_over_a_guess(lab, ops, params):
    assert lab.save(flowlet(ops, params)) == "v1"


@pytest.mark.parametrize(("ops", "params", "words"), BROKEN, ids=range(len(BROKEN)))
def test_a_broken_template_is_refused(lab, ops, params, words):
    message = lab.fails("save", lab.write("x.toml", flowlet(ops, params)).name)
    assert [word for word in words if word not in message] == [], message
    assert not (lab.root / "flowlets").exists()


def test_only_a_change_makes_a_version(lab):
    assert lab.save(flowlet('{ op = "filter", where = "a>1" }')) == "v1"
    assert lab.save("\ufeff# again\r\n" + flowlet("{ where = 'a > 1', op = 'filter' }")) == ""
    assert lab.save(flowlet('{ op = "filter", where = "a > 1", note = "why" }')) == "v2"
    assert lab.cli("save", "flowlets/x/v1.toml").stdout == "v3\n"


def test_json_takes_camel_case_keys_and_leaves_column_names_alone(lab):
    ops = [{"op": "rename", "columns": {"orderBy": "sortKey"}}, {"op": "sort", "orderBy": ["sortKey"]}]
    lab.cli("save", lab.write("x.json", json.dumps({"name": "X", "ops": ops})).name)
    assert lab.csv("apply", "x", lab.write("t.csv", "orderBy\n2\n1\n")) == "sortKey\n1\n2"


def test_saves_at_once_get_a_number_each(lab):
    files = [lab.write(f"x{rows}.toml", flowlet(f'{{ op = "limit", rows = {rows} }}')) for rows in range(3)]
    saves = [
        subprocess.Popen([sys.executable, "-m", "flowlets", "save", file], stdout=subprocess.PIPE) for file in files
    ]
    assert sorted(save.communicate(timeout=60)[0] for save in saves) == [b"v1\n", b"v2\n", b"v3\n"]
    lab.cli("check", "--strict")
