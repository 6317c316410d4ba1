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
from collections.abc import Iterator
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
from benchmarks.orders import orders, project

_TOKEN = secrets.token_hex(16)
_SQL = (
    "SELECT order_id, customer_id, country, status, product, quantity FROM orders "
    "WHERE customer_id >= {} % 90000 ORDER BY customer_id, order_id, product LIMIT 20"
)
_PIPELINE = f"""publish = "page"
params = [{{ name = "n", type = "number" }}]
steps = [{{ name = "s", sql = "{_SQL.format("{{ n }}")}" }}]
"""
_COUNTING = """local n, step
init = function(args) n, step = tonumber(args[1]), tonumber(args[2]) end
request = function() n = n + step return wrk.format(nil, wrk.path .. n) end
"""


@workload("endpoint", "peers")
def endpoint(rounds: int) -> Iterator[Result]:
    if not shutil.which("wrk"):
        raise Failed("this needs wrk, the load generator")
    root = project("endpoint", {"orders": orders(10_000)}, {"page": _PIPELINE})
    (root / "counting.lua").write_text(_COUNTING)
    _prepare_datasette(root)
    with (
        _serving(root, FLOWLETS, "serve") as ours,
        _serving(root, peers.installed("datasette"), "serve", "-i", "shop.db", "-m", "metadata.json") as theirs,
    ):
        ours, theirs = f"{ours}/v1/pipes/page.json?n=", f"{theirs}/shop/page.json?_shape=array&n="
        require_same(_get(f"{ours}500")["data"], _get(f"{theirs}500"))
        note = "Datasette reads an indexed SQLite file and checks no token; wrk shares the cores with either server."
        for requests, step, target in (("repeated", 0, 3), ("distinct", 1, 0.8)):
            starts = count(10**6, step * 10**6)
            served, by_peer = in_turn(rounds, *(partial(_load, root, url, starts, step) for url in (ours, theirs)))
            yield Result(f"20-row endpoint, {requests} requests", served, "Datasette", by_peer, better(target), note)


def _prepare_datasette(root: Path) -> None:
    with closing(sqlite3.connect(root / "shop.db")) as database, database, orders(10_000, "csv").open() as file:
        header, *records = csv.reader(file)
        columns = (f"{name} {'INTEGER' if name.endswith(('_id', 'quantity')) else 'TEXT'}" for name in header)
        database.execute(f"CREATE TABLE orders ({', '.join(columns)})")
        database.executemany(f"INSERT INTO orders VALUES ({', '.join('?' * len(header))})", records)
        database.execute("CREATE INDEX by_customer ON orders (customer_id, order_id, product)")
    (root / "metadata.json").write_text(json.dumps({"databases": {"shop": {"queries": {"page": _SQL.format(":n")}}}}))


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
