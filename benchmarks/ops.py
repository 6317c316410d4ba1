"""Each op beside SQL written by hand. Both sides are whole processes that read Parquet and write Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from benchmarks.harness import Result, Target, duckdb, flowlets, in_turn, require_same_files, within, workload
from benchmarks.orders import ROWS, made, one_step, orders, project


class Case(NamedTuple):
    fields: str
    sql: str  # over the views orders, nested and customers; `numbered` is orders with the row's number, n
    order: str = ""  # what puts the rows back in order, where the SQL loses it
    reads: str = "orders"


_BY_TIME = '[{ column = "updated_at", direction = "desc" }]'
CASES = {
    "select": Case('columns = ["status", "order_id", "unit_price"]', "SELECT status, order_id, unit_price FROM orders"),
    "drop": Case('columns = ["product", "channel"]', "SELECT * EXCLUDE (product, channel) FROM orders"),
    "rename": Case('columns = { product = "sku" }', "SELECT * RENAME (product AS sku) FROM orders"),
    "derive": Case('column = "x", expr = "quantity * unit_price"', "SELECT *, quantity * unit_price AS x FROM orders"),
    "cast": Case(
        'column = "price", to = "DECIMAL(18,2)"',
        "SELECT * REPLACE (CAST(price AS DECIMAL(18,2)) AS price) FROM nested",
        reads="nested",
    ),
    "filter": Case('where = "quantity > 4"', "FROM orders WHERE quantity > 4"),
    "assert": Case('that = "quantity > 0"', "FROM orders WHERE CASE WHEN quantity > 0 THEN true ELSE error('no') END"),
    "dedupe": Case(
        f'columns = ["order_id"], order_by = {_BY_TIME}',
        "SELECT * EXCLUDE (n) FROM numbered "
        "QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY updated_at DESC) = 1",
        "ORDER BY n",
    ),
    "sort": Case(f"order_by = {_BY_TIME}", "FROM orders ORDER BY updated_at DESC"),
    "limit": Case("rows = 1000000", "FROM orders LIMIT 1000000"),
    "aggregate": Case(
        'group_by = ["customer_id"], measures = { x = "sum(unit_price)", n = "count(DISTINCT product)" }',
        "SELECT customer_id, sum(unit_price) AS x, count(DISTINCT product) AS n FROM orders GROUP BY 1 ORDER BY 1",
    ),
    "window": Case(
        'column = "x", expr = "sum(unit_price)", partition_by = ["customer_id"], order_by = ["updated_at"]',
        "SELECT * EXCLUDE (n), sum(unit_price) OVER (PARTITION BY customer_id ORDER BY updated_at "
        "ROWS UNBOUNDED PRECEDING) AS x FROM numbered",
        "ORDER BY n",
    ),
    "join": Case(
        'with = "customers", on = ["customer_id"]',
        "SELECT * EXCLUDE (n) FROM numbered LEFT JOIN customers USING (customer_id)",
        "ORDER BY n",
    ),
    "union": Case('with = "customers"', "FROM orders UNION ALL BY NAME FROM customers"),
    "pivot": Case(
        'column = "status", value = "sum(unit_price)", group_by = ["customer_id"]',
        "FROM (PIVOT orders ON status USING sum(unit_price) GROUP BY customer_id) ORDER BY 1",
    ),
    "unpivot": Case(
        'columns = ["unit_price", "discount"], name = "k", value = "v"',
        "FROM orders UNPIVOT INCLUDE NULLS (v FOR k IN (unit_price, discount))",
    ),
    "unnest": Case('column = "tags"', "SELECT * REPLACE (unnest(tags) AS tags) FROM nested", reads="nested"),
    "split": Case(
        'column = "product", by = "-", into = ["a", "b"]',
        "SELECT *, split_part(product, '-', 1) AS a, split_part(product, '-', 2) AS b FROM orders",
    ),
    "extract": Case(
        """column = "product", pattern = '([A-Z]+)-([0-9]+)', into = ["a", "b"]""",
        "SELECT *, unnest(regexp_extract(product, '([A-Z]+)-([0-9]+)', ['a', 'b'])) FROM orders",
    ),
    "json": Case(
        'column = "doc", fields = { a = "$.country", b = "$.item.quantity" }',
        "SELECT *, doc ->> '$.country' AS a, doc ->> '$.item.quantity' AS b FROM nested",
        reads="nested",
    ),
    "text": Case(
        'columns = ["name"], actions = ["trim", "lower"]',
        "SELECT * REPLACE (lower(trim(name)) AS name) FROM nested",
        reads="nested",
    ),
    "replace": Case(
        'column = "product", find = "SKU-", with = "#"',
        "SELECT * REPLACE (replace(product, 'SKU-', '#') AS product) FROM orders",
    ),
    "map": Case(
        'column = "country", values = { GB = "UK", US = "USA" }',
        "SELECT * REPLACE (CASE country WHEN 'GB' THEN 'UK' WHEN 'US' THEN 'USA' ELSE country END AS country) "
        "FROM orders",
    ),
    "fill": Case(
        'columns = ["channel"], direction = "down", partition_by = ["customer_id"]',
        "SELECT * EXCLUDE (n) REPLACE (last_value(channel IGNORE NULLS) OVER (PARTITION BY customer_id ORDER BY n) "
        "AS channel) FROM numbered",
        "ORDER BY n",
    ),
    "hash": Case(
        'columns = ["country", "product"], into = "x"',
        "SELECT *, md5(concat(length(country), ':', country, length(product), ':', product)) AS x FROM orders",
    ),
}


def _compare(count: int, rounds: int, target: Target | None, note: str) -> Iterator[Result]:
    file = orders(count)
    nested = f"""SELECT order_id, CAST(unit_price AS VARCHAR) AS price, [status, country] AS tags,
        ' Customer ' || customer_id || ' ' AS name,
        CAST(to_json({{'country': country, 'item': {{'product': product, 'quantity': quantity}}}}) AS VARCHAR) AS doc
        FROM '{file}'"""
    customers = "SELECT i AS customer_id, 'Customer ' || i AS name, i % 3 AS tier FROM range(90000) AS t(i)"
    sources = {
        "orders": file,
        "nested": made(f"nested-{count}.parquet", nested),
        "customers": made("customers.parquet", customers),
    }
    views = "".join(f"CREATE VIEW {name} AS FROM '{path}'; " for name, path in sources.items())
    views += f"CREATE VIEW numbered AS SELECT *, file_row_number AS n FROM '{file}'; "
    pipelines = {name: one_step(f'op = "{name}", {case.fields}', reads=case.reads) for name, case in CASES.items()}
    root = project("ops", sources, pipelines)
    for name, case in CASES.items():
        ours = partial(flowlets, root, "run", name, "--out", "ours.parquet")
        by_hand = partial(duckdb, f"{views} COPY ({case.sql} {case.order}) TO 'theirs.parquet'", root)
        unordered = partial(duckdb, f"{views} COPY ({case.sql}) TO 'unordered.parquet'", root)
        taken = in_turn(rounds, ours, by_hand, *[unordered] * bool(case.order and target))
        require_same_files(root / "ours.parquet", root / "theirs.parquet")
        work = f"{name}, {count:,} rows"
        yield Result(work, taken[0], "SQL by hand", taken[1], target, note)
        if len(taken) > 2:
            yield Result(work, taken[0], "SQL, in any order", taken[2])


@workload("ops-10k", "ops", rounds=1)
def small(rounds: int) -> Iterator[Result]:
    return _compare(10_000, rounds, None, "At this size nearly all of the time is start-up.")


@workload("ops-5m", "ops", rounds=1)
def large(rounds: int) -> Iterator[Result]:
    note = (
        "The SQL gives the same rows in the same order; where that takes a sort, it is timed without one too. "
        "Only Flowlets syncs its file to disk."
    )
    return _compare(ROWS, rounds, within(1.5), note)
