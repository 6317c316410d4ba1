"""Random chains of targets equal a recompute after each change, in order, and follow it without a rebuild."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from flowlets.build.batches import batches, retract
from flowlets.build.pull import pull
from flowlets.build.targets import inputs, work
from flowlets.connectors.store import changes
from flowlets.model.tables import Column

SEEDS = range(int(os.environ.get("FLOWLETS_EXAMPLES", "40")) // 8)

COLUMNS = (Column("id", "BIGINT"), Column("g", "VARCHAR"), Column("v", "BIGINT"), Column("f", "DOUBLE"))
TYPES = "[columns]\n" + "".join(f"{name} = '{type_name}'\n" for name, type_name in COLUMNS)
CELLS = ([*"123456789", ""], [*"abcd", ""], ["0", "1", "1", "2", "-7", ""], ["0.5", "2.25", "-8", ""])

# Each gives the columns that it takes, so any can follow any. {0} is the stream before it, and {1} another.
QUERIES = [
    "SELECT * FROM {0} WHERE v > 0 OR g = 'a'",
    "SELECT * REPLACE (id % 4 AS id, upper(g) AS g) FROM {0}",
    "SELECT id, g, unnest([v, id]) AS v, f FROM {0}",
    "SELECT * FROM {0} ORDER BY f DESC",
    "SELECT * FROM {0} UNION ALL SELECT * FROM {1}",
    "SELECT * FROM {0} UNION SELECT * FROM {1}",
    "SELECT * FROM {0} EXCEPT ALL SELECT * FROM {1}",
    "SELECT DISTINCT id % 3 AS id, g, v, f FROM {0}",
    "SELECT DISTINCT ON (g) * FROM {0} ORDER BY g, v",
    "SELECT * FROM {0} QUALIFY row_number() OVER (PARTITION BY id ORDER BY v DESC) = 1",
    "SELECT * FROM {0} QUALIFY row_number() OVER (PARTITION BY g) <= 2",
    "SELECT v AS id, 'x' AS g, lag(id) OVER (PARTITION BY g, v ORDER BY f) AS v, f FROM {0}",
    "SELECT a.id, b.g, a.v, b.f FROM {0} a JOIN {1} b USING (id)",
    "SELECT a.id, a.g, b.v, a.f FROM {0} a LEFT JOIN {1} b ON a.v = b.id AND b.f > 0",
    "SELECT a.id, c.g, b.v, a.f FROM {0} a LEFT JOIN {1} b USING (id) LEFT JOIN {1} c ON c.id = b.v",
    "SELECT id, a.g, b.v, a.f FROM {0} a FULL JOIN {1} b USING (id)",
    "SELECT b.id, a.g, c.v, a.f FROM {0} a JOIN {1} c ON a.v = c.id RIGHT JOIN {1} b ON a.id = b.id",
    "SELECT a.id, a.g, b.v, b.f FROM {0} a ASOF LEFT JOIN {1} b ON a.g = b.g AND a.id >= b.id",
    "SELECT * FROM {0} a ANTI JOIN {1} b USING (id, g)",
    "SELECT * FROM {0} WHERE id IN (SELECT v FROM {1})",
    "SELECT * FROM {0} WHERE id NOT IN (SELECT v FROM {1} WHERE v IS NOT NULL)",
    "SELECT * FROM {0} a WHERE NOT EXISTS (SELECT 1 FROM {1} b WHERE b.id = a.id AND b.v > a.v)",
    "SELECT id, g, (SELECT count(*) FROM {1} WHERE g = a.g) AS v, f FROM {0} a",
    "SELECT count(*) AS id, g, sum(v)::BIGINT AS v, avg(v) AS f FROM {0} GROUP BY g",
    "SELECT id % 3 AS id, min(g) AS g, max(v) AS v, sum(f) AS f FROM {0} GROUP BY 1",
    "SELECT v AS id, arg_max(g, f) AS g, count(DISTINCT id) AS v, median(f) AS f FROM {0} GROUP BY ALL",
    "SELECT count(*) AS id, 'all' AS g, sum(v)::BIGINT AS v, avg(id) AS f FROM {0}",
    "SELECT id, string_agg(g, '') AS g, count(*) AS v, max(f) AS f FROM {0} GROUP BY id HAVING count(*) <> 2",
    "SELECT count(*) AS id, b.g, sum(a.v)::BIGINT AS v, max(b.f) AS f FROM {0} a LEFT JOIN {1} b USING (id) GROUP BY b.g",
    "WITH t AS (SELECT g, max(v) AS top FROM {0} GROUP BY g) SELECT a.* FROM {0} a JOIN t ON a.g = t.g AND v = top",
    "WITH a AS (SELECT DISTINCT ON (id) * FROM {0} ORDER BY id, f), b AS (SELECT DISTINCT ON (id) * FROM {1}) "
    "SELECT a.id, b.g, rank() OVER (PARTITION BY b.g ORDER BY a.v) AS v, a.f FROM a LEFT JOIN b ON a.v = b.id",
    "SELECT * FROM {0} ORDER BY v LIMIT 5",
    "SELECT * FROM {0} WHERE v % 7 IN (0, 1, 2, 4, 5)",
    "SELECT min(id) AS id, g, count(*) AS v, first(f) AS f FROM {0} GROUP BY g ORDER BY v DESC LIMIT 3",
    "SELECT v AS id, arg_max(g, id) AS g, arg_min(id, f) AS v, max(f) AS f FROM {0} GROUP BY v ORDER BY count(*)",
    "SELECT 1 AS id, g, v, f FROM {0} ORDER BY id % 2 DESC, g NULLS FIRST",
    "WITH u AS (SELECT * FROM {1} UNION ALL SELECT * FROM {0} WHERE v > 0) SELECT 0 AS id, g, v, f FROM u",
]
OPS = [
    '{ op = "filter", where = "v <> 1" }',
    '{ op = "derive", column = "id", expr = "id // 2" }',
    '{ op = "assert", that = "v >= 0", on_error = "reject" }',
    '{ op = "sort", order_by = [{ column = "v", direction = "desc" }] }',
    '{ op = "dedupe", columns = ["id"], ties = "last" }',
    '{ op = "dedupe", columns = ["g", "v"], order_by = ["f"] }',
    '{ op = "dedupe" }',
    '{ op = "limit", rows = 6 }',
    '{ op = "window", column = "v", expr = "row_number()", partition_by = ["g"] }',
    '{ op = "fill", columns = ["g", "f"], direction = "down", partition_by = ["id"] }',
    '{ op = "union", with = "OTHER" }',
    '{ op = "join", with = "OTHER", on = ["g"], how = "semi" }',
    *(
        f'{{ op = "drop", columns = ["g"] }}, {{ op = "join", with = "OTHER", on = ["id"], how = "{how}", prefix = "r" }}, '
        '{ op = "rename", columns = { rg = "g" } }, { op = "select", columns = ["id", "g", "v", "f"] }'
        for how in ("left", "inner", "full")
    ),
    '{ op = "aggregate", group_by = ["id", "g"], measures = { v = "min(v)", f = "arg_min(f, v)" } }',
    '{ op = "aggregate", group_by = ["g"], measures = { id = "count(v)", v = "count(*)", f = "avg(v)" } }, '
    '{ op = "select", columns = ["id", "g", "v", "f"] }',
]
SOURCES = ["events", "pulled", "files"]
# A target may be rebuilt for these reasons alone, unless its strategy says that it will be.
EXCUSES = ("no longer has a record", "only group", "a row left the first", "the pipeline, its columns")


def rows(chance, count):
    return [[chance.choice(cells) for cells in CELLS] for _ in range(count)]


def csv(lines):
    return "".join(",".join(line) + "\n" for line in [[name for name, _ in COLUMNS], *lines])


class World:
    def __init__(self, store, chance, key):
        self.store, self.chance, self.key = store, chance, key
        self.files = {"5": rows(chance, 8)}
        for name, keys in zip(
            SOURCES, ("", 'path = "shop.duckdb"\ntable = "t"\n', 'path = "files/*.csv"\n'), strict=True
        ):
            store.lab.write(f"sources/{name}.toml", keys + TYPES)
        self.ingest()
        for _ in range(3):
            self.pull()
        self.write_file("5")
        for at in range(3):
            self.edit(at)

    def ingest(self):
        self.store.ingest(csv(rows(self.chance, self.chance.choice([1, 3, 12]))))

    def retract(self):
        if standing := batches(self.store.project, "events"):
            retract(self.store.project, self.store.job, "events", str(self.chance.choice(standing).number))

    def pull(self):
        self.change_database()
        pull(self.store.project, self.store.job)

    def change_database(self):
        ids = self.chance.sample(range(1, 14), 3)
        lines = [
            [key, *(cell or None for cell in line[1:])] for key, line in zip(ids, rows(self.chance, 2), strict=False)
        ]
        with duckdb.connect(self.store.lab.root / "shop.duckdb") as database:
            database.execute(f"CREATE TABLE IF NOT EXISTS t (id BIGINT {self.key}, g VARCHAR, v BIGINT, f DOUBLE)")
            database.execute(f"DELETE FROM t WHERE id IN {ids}")
            database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", lines)

    def change_file(self):
        lines = self.files[name := self.chance.choice([*self.files, max(self.files)])]
        moved = lines.pop(self.chance.randrange(len(lines)))
        lines.insert(self.chance.randrange(len(lines) + 1), self.chance.choice([moved, *rows(self.chance, 2)]))
        self.write_file(name)

    def add_file(self):
        self.files[name := self.chance.choice([name for name in "123456789" if name not in self.files] or "5")] = rows(
            self.chance, 2
        )
        self.write_file(name)

    def write_file(self, name):
        self.store.lab.write(f"files/{name}.csv", csv(self.files[name]))

    def edit(self, at=None):
        chance = self.chance
        at = chance.randrange(3) if at is None else at
        known = [*SOURCES, *(f"t{earlier}" for earlier in range(at))]
        steps = [f"SELECT * FROM {chance.choice([known[-1] if at else 'events', chance.choice(known)])}"]
        for _ in range(chance.randint(1, 3)):
            above, other = f"s{len(steps) - 1}", chance.choice([*known, "s0"])
            steps.append(
                chance.choice(
                    [chance.choice(QUERIES).format(above, other), [chance.choice(OPS).replace("OTHER", other)]]
                )
            )
        self.store.pipeline(steps, f"p{at}")
        self.store.lab.write(f"pipelines/p{at}.toml", f'to = "t{at}"\n' + self.store.lab.read(f"pipelines/p{at}.toml"))
        self.store.lab.write(f"sources/t{at}.toml", TYPES)

    def kill(self):
        """Kill a real command at one of its changes to the disk. Each of these makes over a dozen."""
        self.ingest()
        self.change_database()
        self.change_file()
        last = batches(self.store.project, "events")[-1].number
        command = self.chance.choice(["ingest events batch.csv", f"retract events {last}", "build", "refresh --full"])
        program = [sys.executable, Path(__file__).with_name("dying_writers.py"), self.store.lab.root]
        stage = self.chance.randint(1, 30)
        done = subprocess.run([*program, str(stage), *command.split()], capture_output=True, timeout=120)
        assert done.returncode == -signal.SIGKILL or (stage > 12 and not done.returncode), done.stderr

    def read_past_a_writer(self):
        with self.store.table(f"t{self.chance.randrange(3)}").writing(self.store.job):
            self.ingest()
            self.change_file()
            self.store.assert_equal_to_recompute()


@pytest.mark.parametrize("seed", SEEDS)
def test_chains_of_targets(store, monkeypatch, seed):
    chance, taken, perform = random.Random(seed), Counter(), work.RefreshPlanner.perform
    if seed % 2:  # as large tables are
        monkeypatch.setattr(changes, "_SMALL_TABLE", 0)
        monkeypatch.setattr(changes, "_DEAD_SHARE", 0.7)
    if has_large_files := seed % 4 == 3:
        monkeypatch.setattr(inputs, "_COPIED_ROWS", 7)
    excuses = (*EXCUSES, "no copy of its old rows", "changed order") if has_large_files else EXCUSES
    world = World(store, chance, key="" if seed % 4 == 2 else "PRIMARY KEY")
    store.assert_equal_to_recompute()

    def watched(planner, planned, writer):
        done = perform(planner, planned, writer)
        taken[done.action] += 1
        strategy = done.plan.strategy
        is_excused = done.detail in strategy.obstacles.values() or any(excuse in done.detail for excuse in excuses)
        assert done.action != "rebuild" or is_excused, (done.detail, planner.pipeline.place.text)
        return done

    monkeypatch.setattr(work.RefreshPlanner, "perform", watched)
    moves = [
        world.ingest,
        world.ingest,
        world.retract,
        world.pull,
        world.change_file,
        world.add_file,
        world.add_file if has_large_files else world.kill,  # another process would not take them for large
        world.read_past_a_writer,
        world.edit,
    ]
    for move in chance.sample(moves, len(moves)):
        move()
        if chance.random() < 0.3:
            chance.choice([world.ingest, world.pull, world.change_file])()
        store.assert_equal_to_recompute()
    assert taken.total() > taken["rebuild"]
