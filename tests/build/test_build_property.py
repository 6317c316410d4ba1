"""Any sequence of edits, new data and partial builds ends as a full build of a fresh copy does."""

import random
import shutil

import pytest

import flowlets

# Each pipeline, with what it may read. Every query gives the columns k and v, and some give more.
READS = {
    "clean": ["files", "events"],
    "first": ["files", "events", "clean"],
    "second": ["clean", "first", "events"],
    "third": ["first", "second"],
    "out_a": ["clean", "second", "third"],
    "out_b": ["first", "third", "files"],
}
QUERIES = [
    "SELECT k, v + {n} AS v FROM {a}",
    "SELECT k, v, v * {n} AS more FROM {a} WHERE v > {n}",
    "SELECT k, CAST(sum(v) AS BIGINT) AS v FROM {a} GROUP BY k",
    "SELECT k, v FROM {a} UNION ALL SELECT k, v FROM {b}",
    "SELECT x.k, max(x.v + y.v) AS v FROM {a} x JOIN {b} y USING (k) GROUP BY 1",
]


def define(lab, name, chance, query=None):
    a, b = chance.choices(READS[name], k=2)
    query = (query or chance.choice(QUERIES)).format(a=a, b=b, n=chance.randrange(4))
    head = 'publish = "clean"' if name == "clean" else "" if name.startswith("out") else f'to = "{name}"'
    write = f'[[steps]]\nname = "w"\nwrite = {{ path = "out/{name}.csv" }}' if name.startswith("out") else ""
    lab.pipeline(name, f'{head}\n[[steps]]\nname = "s"\nsql = "{query}"\n{write}\n')


def rows(chance):
    return "k,v\n" + "".join(f"{chance.choice('abc')},{chance.randrange(9)}\n" for _ in range(3))


def outcome(root, **options):
    project = flowlets.open_project(root)
    assert {node.state for node in project.build(**options)} <= {"built", "unchanged"}
    files = {file.name: sorted(file.read_text().splitlines()) for file in (root / "out").iterdir()}
    return files, {name: sorted(map(str, project.run(name))) for name in ("first", "second", "third")}


@pytest.mark.parametrize("seed", range(5))
def test_any_history_ends_as_a_full_build(lab, tmp_path, seed):
    chance, project = random.Random(seed), flowlets.open_project(lab.root)
    lab.write("sources/files.toml", 'path = "data/*.csv"')
    lab.write("data/0.csv", rows(chance))
    project.ingest("events", lab.write("batch.csv", rows(chance)))
    for name in READS:
        define(lab, name, chance)
    for _ in range(14):
        name = chance.choice(list(READS))
        match chance.choice(["edit", "edit", "break", "file", "ingest", "lose", "build", "build", "part", "part"]):
            case "edit":
                define(lab, name, chance)
            case "break":
                good = lab.read(f"pipelines/{name}.toml")
                define(lab, name, chance, "SELECT nope FROM {a}")
                assert "failed" in [node.state for node in project.build()] or name == "clean"
                lab.pipeline(name, good)
            case "file":
                lab.write(f"data/{chance.randrange(3)}.csv", rows(chance))
            case "ingest":
                project.ingest("events", lab.write("batch.csv", rows(chance)))
            case "lose":
                shutil.rmtree(lab.root / "out", ignore_errors=True)
            case "build":
                project.build()
            case "part":
                project.build(chance.choice(["{}", "+{}", "{}+"]).format(name))
    fresh = tmp_path / "fresh"
    shutil.copytree(lab.root, fresh, ignore=shutil.ignore_patterns("out", "builds", "first", "second", "third"))
    assert outcome(lab.root) == outcome(fresh, full=True)
    assert {node.state for node in project.build()} == {"unchanged"}
