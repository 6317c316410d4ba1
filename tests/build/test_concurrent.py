import csv
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from flowlets.project.runs import runs

# Dies as `kill -9` would have it, right after the nth file takes its place.
DYING = """
import itertools, os, sys
from flowlets.cli.main import main
count, replace, last = itertools.count(1), os.replace, int(sys.argv.pop())
def replacing(old, new):
    replace(old, new)
    if ".flowlets" not in str(new) and next(count) == last:
        os.kill(os.getpid(), 9)
os.replace = replacing
main()
"""


def start(*args):
    return subprocess.Popen([sys.executable, *args], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_two_builds_at_once_share_the_work(shop, sql):
    for number in range(6):
        sql(f"t{number}", f"SELECT shop, total + {number} AS v FROM by_shop", f'to = "t{number}"')
        sql(f"w{number}", f"FROM t{number} ORDER BY shop", writes=f"out/{number}.csv")
    builds = [start("-m", "flowlets", "build") for _ in range(2)]
    outputs = [build.communicate(timeout=100) for build in builds]
    assert [build.returncode for build in builds] == [0, 0], outputs
    rows = [row for output, _ in outputs for row in csv.DictReader(output.splitlines())]
    built = Counter(row["name"] for row in rows if row["state"] == "built")
    assert len(built) == 14 and set(built.values()) == {1}
    assert shop.read("out/5.csv") == "shop,v\na,45\nb,10\n"


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_a_killed_build_leaves_old_or_new_and_the_next_finishes(shop, build, nth):
    build()
    old = shop.read("out/shops.csv")
    shop.edit("pipelines/sums.toml", "AS total", "AS total, count(*) AS n")
    new = "shop,total,n\na,40,2\nb,5,1\n"
    dying = start("-c", DYING, "build", str(nth))
    dying.communicate(timeout=100)
    assert dying.returncode == -9 and shop.read("out/shops.csv") in (old, new)
    assert runs(shop.project)[0].state == "interrupted"
    build()
    assert shop.read("out/shops.csv") == new
    shop.cli("verify")


def test_an_interrupt_stops_a_long_query(lab, sql):
    sql("long", "SELECT sum(hash(range) % 7) AS n FROM range(1000000000000)", writes="out/n.csv")
    build, deadline = start("-m", "flowlets", "build"), time.monotonic() + 60
    try:
        while not runs(lab.project) and time.monotonic() < deadline:
            time.sleep(0.05)
        os.kill(build.pid, signal.SIGTERM)
        build.communicate(timeout=60)
    finally:
        build.kill()
    assert build.returncode == 130 and runs(lab.project)[0].state == "interrupted"
    assert list(lab.root.glob("out/*")) == []
