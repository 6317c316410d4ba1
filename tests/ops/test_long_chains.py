"""Long runs of ops and long sums are rewritten for speed, and give the same values."""

import random
from decimal import Decimal


def test_a_long_run_of_derives_equals_doing_them_one_by_one(lab):
    draw = random.Random(2)
    lab.table("t", "a,b\n1,10\n2,20\n")
    rows, ops = [{"a": 1, "b": 10}, {"a": 2, "b": 20}], []
    for number in range(150):
        read = draw.choice(list(rows[0])) if draw.random() < 0.06 else "a"
        column = draw.choice(list(rows[0])[1:]) if draw.random() < 0.2 else f"c{number}"
        ops.append(f'{{ op = "derive", column = "{column}", expr = "{read} + {number}" }}')
        for row in rows:
            row[column] = row[read] + number
    lab.ops(",\n".join(ops))
    assert lab.rows("run", "p") == [list(rows[0]), *(list(row.values()) for row in rows)]
    assert lab.cli("sql", "p").stdout.count("MATERIALIZED") < 75


def test_a_long_sum_of_decimals_is_exact(lab):
    draw = random.Random(3)
    lab.table("t", "a,b\n1.25,0.001\n")
    terms = [(draw.choice("+-"), draw.choice("ab")) for _ in range(200)]
    lab.ops(f'{{ op = "derive", column = "s", expr = "a {" ".join(map(" ".join, terms))}" }}')
    values = {"a": Decimal("1.25"), "b": Decimal("0.001")}
    assert lab.rows("run", "p")[1][2] == values["a"] + sum(Decimal(f"{sign}{values[name]}") for sign, name in terms)


def test_a_long_run_of_casts_is_one_select_and_makes_every_check(lab):
    names = [f"c{number}" for number in range(30)]
    declared = "columns = { " + ", ".join(f'{name} = "VARCHAR"' for name in names) + " }"
    lab.table("t", f"{','.join(names)}\n{','.join(map(str, range(30)))}\n", declared)
    lab.ops(",\n".join(f'{{ op = "cast", column = "{name}", to = "BIGINT" }}' for name in names))
    assert lab.rows("run", "p")[1] == list(range(30))
    assert lab.cli("sql", "p").stdout.count(', "c28"') < 15
    lab.edit("data/t.csv", ",17,", ",lots,")
    assert "op 18 (cast): cannot cast 'lots'" in lab.fails("run", "p")
