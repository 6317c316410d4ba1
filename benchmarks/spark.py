"""The model on two Spark executors, beside the same query written by hand."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import Measure, Result, flowlets, folder, in_turn, require_same, rows, timed, within, workload
from benchmarks.orders import AMOUNT, FILTER, MODEL, orders, project

ROWS = 20_000_000
MASTER = "local-cluster[2,1,1024]"
PARTITIONS = 16

_BY_HAND = f"""
import csv, sys
from pyspark.sql import SparkSession

conf = {{"spark.ui.enabled": False, "spark.sql.shuffle.partitions": {PARTITIONS}, "spark.sql.session.timeZone": "UTC"}}
spark = SparkSession.builder.master("{MASTER}").config(map=conf).getOrCreate()
csv.writer(sys.stdout).writerows(spark.sql(sys.argv[1]).collect())
spark.stop()
"""


@workload("spark", "spark", rounds=1)
def spark(rounds: int) -> Iterator[Result]:
    file = orders(ROWS)
    settings = f'[spark]\nmaster = "{MASTER}"\nconf = {{ "spark.sql.shuffle.partitions" = {PARTITIONS} }}'
    root = project("spark", {"orders": file}, {"model": f'engine = "spark"\n{MODEL}'}, settings)
    ours, theirs = in_turn(rounds, lambda: flowlets(root, "run", "model"), lambda: _by_hand(file))
    require_same(rows(ours, header=True), rows(theirs))
    note = "Both start and stop the cluster. Flowlets also gives a tie to the earlier row; the other side takes either."
    yield Result(f"run the model on {ROWS:,} rows, two executors", ours, "Spark SQL by hand", theirs, within(1.3), note)


def _by_hand(file: Path) -> Measure:
    sql = f"""SELECT country, trunc(updated_at, 'month') AS month, count(*) AS n, sum({AMOUNT}) AS revenue
FROM (SELECT *, row_number() OVER (PARTITION BY order_id ORDER BY updated_at DESC) AS place FROM parquet.`{file}`)
WHERE place = 1 AND {FILTER} GROUP BY 1, 2 ORDER BY 1, 2"""
    spec = find_spec("pyspark")
    assert spec and spec.origin, "pip install 'flowlets[spark]'"
    home = folder("spark-by-hand", {"query.py": _BY_HAND})  # its workers make their folders in SPARK_HOME
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(spec.origin).parent / part)
    variables = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_IP": "127.0.0.1"}
    return timed(sys.executable, "query.py", sql, cwd=home, PYSPARK_PYTHON=sys.executable, **variables)
