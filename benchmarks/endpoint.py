"""A published endpoint beside a canned query of Datasette, under load from wrk."""

from __future__ import annotations

import csv
import json
import re
import secrets
import shutil
import socket
import sqlite3
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import peers
from benchmarks.harness import (
    ENVIRONMENT,
    FLOWLETS,
    Failed,
    Measure,
    Result,
    better,
    in_turn,
    require_same,
    timed,
    workload,
)
from benchmarks.orders import made, orders_sql, project

_TOKEN = secrets.token_hex(16)
_COLUMNS = "order_id, customer_id, country, status, product, quantity"

# Each query gives 20 rows or so for any number in its {}. Datasette gets the index that suits it.
_QUERIES = {
    "page": f"SELECT {_COLUMNS} FROM orders WHERE customer_id >= {{}} % 90000 "
    "ORDER BY customer_id, order_id, product LIMIT 20",
    "by_key": f"SELECT {_COLUMNS} FROM orders WHERE shop = {{}} % 500 ORDER BY order_id DESC, customer_id LIMIT 20",
    "rollup": "SELECT country, count(*) AS n, sum(quantity) AS units FROM orders WHERE shop = {} % 500 "
    "GROUP BY country ORDER BY country",
    "joined": "SELECT o.order_id, o.product, s.city FROM orders AS o JOIN shops AS s ON o.shop = s.shop "
    "WHERE o.shop = {} % 500 AND o.quantity > 1 ORDER BY o.order_id, o.product LIMIT 20",
    "computed": f"SELECT {_COLUMNS} FROM orders WHERE customer_id // 200 = {{}} % 450 "
    "ORDER BY order_id, product LIMIT 20",
    "either": f"SELECT {_COLUMNS} FROM orders WHERE shop = {{0}} % 500 OR customer_id = {{0}} % 90000 "
    "ORDER BY order_id, product LIMIT 20",
    "search": f"SELECT {_COLUMNS} FROM orders WHERE product LIKE '%' || ({{}} % 90 + 10) || '%' "
    "ORDER BY order_id, product LIMIT 20",
    # No lookup can answer these, so each request is a query.
    "nearest": f"SELECT {_COLUMNS} FROM orders ORDER BY abs(customer_id - {{}} % 90000), order_id, product LIMIT 20",
    "range_sum": "SELECT country, sum(quantity) AS units FROM orders WHERE customer_id >= {} % 90000 "
    "GROUP BY country ORDER BY country",
}
_INDEXES = (
    "orders (customer_id, order_id, product)",
    "orders (shop, order_id)",
    "orders (customer_id / 200)",
    "shops (shop)",
)
_COUNTING = """local n, step
init = function(args) n, step = tonumber(args[1]), tonumber(args[2]) end
request = function() n = n + step return wrk.format(nil, wrk.path .. n) end
"""


@workload("endpoint", "peers")
def endpoint(rounds: int) -> Iterator[Result]:
    if not shutil.which("wrk"):
        raise Failed("this needs wrk, the load generator")
    tables = {
        "orders": made("shop-orders.csv", f"SELECT *, customer_id % 500 AS shop FROM ({orders_sql(10_000)})"),
        "shops": made("shops.csv", "SELECT i AS shop, 'city ' || i % 40 AS city FROM range(500) AS t(i)"),
    }
    root = project("endpoint", tables, {name: _pipeline(name, sql) for name, sql in _QUERIES.items()})
    (root / "counting.lua").write_text(_COUNTING)
    _prepare_datasette(root, tables)
    note = "Datasette reads an indexed SQLite file and checks no token; wrk shares the cores with either server."
    with (
        _serving(root, FLOWLETS, "serve") as flowlets,
        _serving(root, peers.installed("datasette"), "serve", "-i", "shop.db", "-m", "metadata.json") as datasette,
    ):
        for name, step in [("page", 0), *((name, 1) for name in _QUERIES)]:
            ours, theirs = f"{flowlets}/v1/pipes/{name}.json?n=", f"{datasette}/shop/{name}.json?_shape=array&n="
            starts = count(10**6, step * 10**6)
            served, by_peer = in_turn(rounds, *(partial(_load, root, url, starts, step) for url in (ours, theirs)))
            require_same(_get(f"{ours}77")["data"], _get(f"{theirs}77"))
            work = f"20-row endpoint `{name}`, {'distinct' if step else 'repeated'} requests"
            yield Result(work, served, "Datasette", by_peer, better(2 if step else 3), note)


def _pipeline(name: str, sql: str) -> str:
    steps = f'[{{ name = "s", sql = "{sql.format("{{ n }}")}" }}]'
    return f'publish = "{name}"\nparams = [{{ name = "n", type = "number" }}]\nsteps = {steps}\n'


def _prepare_datasette(root: Path, tables: Mapping[str, Path]) -> None:
    with closing(sqlite3.connect(root / "shop.db")) as database, database:
        for table, file in tables.items():
            header, *records = csv.reader(file.read_text().splitlines())
            columns = (
                f"{name} {'INTEGER' if name.endswith(('_id', 'quantity', 'shop')) else 'TEXT'}" for name in header
            )
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(header))})", records)
        for number, index in enumerate(_INDEXES):
            database.execute(f"CREATE INDEX index_{number} ON {index}")
    queries = {name: sql.format(":n").replace("//", "/") for name, sql in _QUERIES.items()}
    (root / "metadata.json").write_text(json.dumps({"databases": {"shop": {"queries": queries}}}))


@contextmanager
def _serving(root: Path, *command: str | Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    environment, quiet = ENVIRONMENT | {"FLOWLETS_TOKEN": _TOKEN}, subprocess.DEVNULL
    arguments = [*command, "--host", host, "--port", str(port)]
    with subprocess.Popen(arguments, cwd=root, env=environment, stdout=quiet, stderr=quiet) as server:
        try:
            while not _listening(host, port):
                if server.poll() is not None:
                    raise Failed(f"{command[0]} did not start")
                time.sleep(0.1)
            yield f"http://{host}:{port}"
        finally:
            server.terminate()


def _listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def _get(url: str) -> Any:
    with build_opener(ProxyHandler({})).open(Request(url, headers={"Authorization": f"Bearer {_TOKEN}"})) as reply:
        return json.load(reply)


def _load(root: Path, url: str, starts: Iterator[int], step: int) -> Measure:
    options = ["-t1", "-c8", "-d2s", "-s", "counting.lua", "-H", f"Authorization: Bearer {_TOKEN}"]
    report = timed("wrk", *options, url, "--", next(starts), step, cwd=root).output
    rate = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise Failed(report)
    return Measure(float(rate[1]), "req/s")
