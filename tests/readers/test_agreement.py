"""Two ways to the same rows agree: a glob and its files, one batch and several, a target and its pipeline."""

import os
import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from flowlets.model.errors import FlowletsError

SEEDS = range(int(os.environ.get("FLOWLETS_EXAMPLES", "40")))
MARKS = [(".", ""), (".", ","), (",", ""), (",", ".")]
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]


def random_files(dice, *, alike=False):
    """Small files, so that many show too little to settle 1.125 or 05/04/2024. Their habits differ now and then."""
    habits, files = [dice.choice(",;\t"), dice.choice(MARKS), dice.choice(DAYS)], {}
    for name in "abc"[: dice.randrange(2, 4)]:
        if not alike and dice.random() < 0.6:
            at = dice.choice([0, 1, 1, 2])
            habits[at] = dice.choice([",;\t", MARKS, DAYS][at])
        delimiter, (mark, group), spelling = habits
        lines = [["file", "n", "day"]]
        for _ in range(dice.randrange(1, 4)):
            number = f"{Decimal(dice.choice(['1.125', '1125', '2.5', '980', '12500', '1234.5'])):,f}"
            day = date(2024, 4, 5) + timedelta(dice.choice([0, 0, 20, 29]))
            lines.append([name, number.translate(str.maketrans({",": group, ".": mark})), day.strftime(spelling)])
        cells = ([f'"{cell}"' if delimiter in cell else cell for cell in line] for line in lines)
        files[f"{name}.csv"] = "".join(delimiter.join(line) + "\n" for line in cells)
    return files


def values(read, files):
    """None if the files are refused."""
    try:
        table = read(files, "*.csv")
    except FlowletsError:
        return None
    assert table.types[2] == "DATE"
    return [(name, Decimal(number), day) for name, number, day in table.rows]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_glob_is_the_union_of_its_files_and_a_new_file_changes_no_other(read, seed):
    files = random_files(random.Random(seed))
    if (together := values(read, files)) is None:
        return
    fewer = [{name: text} for name, text in files.items()] + [dict(list(files.items())[:2])] * (len(files) > 2)
    for some in fewer:
        assert values(read, some) in (None, [row for row in together if f"{row[0]}.csv" in some])
    written = [
        line.split("," if "," in text[:5] else text[4])[-1] for text in files.values() for line in text.splitlines()[1:]
    ]
    assert len(set(zip(written, (row[2] for row in together), strict=True))) == len(set(written))


def test_most_of_those_globs_are_read(read):
    assert sum(values(read, random_files(random.Random(seed))) is not None for seed in range(12)) >= 4


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_one_ingest_and_several_agree(lab, seed):
    first, *others = random_files(random.Random(seed), alike=True).values()
    whole = first + "".join(text.partition("\n")[2] for text in others)
    for name in ("one", "several"):
        lab.write(f"sources/{name}.toml", 'columns = { file = "VARCHAR", n = "DECIMAL(18,3)", day = {} }')
    taken = [lab.cli("ingest", "several", "-", input=text, status=None).exit_code == 0 for text in (first, *others)]
    if lab.cli("ingest", "one", "-", input=whole, status=None).exit_code == 0 and all(taken):
        assert lab.csv("run", "one") == lab.csv("run", "several")


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_a_target_and_its_pipeline_read_a_glob_alike(lab, seed):
    lab.write("d/0.csv", "file,n,day\n0,0.125,2024-01-25\n")
    lab.write("sources/t.toml", 'path = "d/*.csv"')
    lab.pipeline("m", "steps = [{ name = 's', sql = 'SELECT n, day FROM t' }]")
    lab.cli("materialize", "m", "--to", "kept")
    for name, text in random_files(random.Random(seed)).items():
        lab.write(f"d/{name}", text)
        recomputed = lab.cli("run", "m", status=None)
        if recomputed.exit_code:
            assert lab.cli("run", "kept", status=None).exit_code == 1, recomputed.output
        else:
            assert lab.rows("run", "kept") == lab.rows("run", "m")


@pytest.mark.parametrize(
    ("one", "other", "result"),
    [
        ("v\tn\n1.125\tx\n", "v\tn\n2,5\tx\n", "a.csv: the column 'v' is ambiguous: '1.125'"),
        ("v,n\n1.125,x\n", "v;n\n2,5;x\n", ["1.125", "2.500"]),
        ("v;n\n1.125;x\n", "v;n\n2,5;x\n", ["1125.0", "2.5"]),
        ("v,n\n1.125,x\n", "v;n\n1.125;2,5\n", "b.csv: '1.125' in the column 'v' would be read differently"),
        ("v\n05/04/2024\n", "v\n25/04/2024\n", ["2024-04-05", "2024-04-25"]),
        ("v\n04/25/2024\n", "v\n25/04/2024\n", ["2024-04-25", "2024-04-25"]),
        ("v\n05.04.2024\n", "v\n04.25.2024\n", "a.csv: the dates in 'v' are ambiguous"),
        ("v\n+49\n", "v\n-3\n", ["+49", "-3"]),
        ('v,n\n1,x\n"",x\n', '"v","n"\n"2","x"\n', ["1", "", "2"]),
        ("v,n\n0.30000000000000004,x\n", "v;n\n2,5;x\n", ["0.30000000000000004", "2.5"]),
    ],
)
def test_files_with_different_habits(read, one, other, result):
    files = {"a.csv": one, "b.csv": other}
    if isinstance(result, str):
        assert read.refusal(files, "*.csv").startswith(result)
    else:
        assert read(files, "*.csv").values == result


def test_a_batch_is_read_as_the_earlier_ones_were(lab):
    for text in ("v;d;x\n1;2024-01-05;\n", "v;d;x\n1.234.567;25/04/2024;9\n", "v;d;x\n1.125;05/04/2024;10\n"):
        lab.cli("ingest", "e", "-", input=text)
    assert lab.csv("run", "e") == "v,d,x\n1,2024-01-05,\n1234567,2024-04-25,9\n1125,2024-04-05,10"
    assert 'x = "BIGINT"' in lab.read("sources/e.toml")
    lab.cli("ingest", "e", "-", input="d\n04/25/2024\n", status=1)


def test_no_bytes_is_no_batch_and_the_same_bytes_get_a_notice(lab):
    assert lab.cli("ingest", "e", "-", input="v\n1\n").stderr.count("same bytes") == 0
    for nothing in ("", "\n", "\ufeff"):
        assert "is empty" in lab.cli("ingest", "e", "-", "--key", "k", input=nothing, status=1).stderr
    assert "same bytes" not in lab.cli("ingest", "e", "-", "--key", "k", input="v\n1\n").stderr
    assert "same bytes as batch 1" in lab.cli("ingest", "e", "-", input="v\n1\n").stderr
    lab.cli("retract", "e", "batch:3")
    assert lab.csv("run", "e") == "v\n1\n1"
