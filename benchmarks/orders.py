"""The orders, and the model over them, for Flowlets and in SQL."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness import HOME, duckdb, folder

ROWS = 5_000_000
FILTER = "quantity >= 2"
AMOUNT = "quantity * unit_price * (1 - discount)"
MONTH = "CAST(date_trunc('month', updated_at) AS DATE)"

MODEL = f"""[[steps]]
name = "revenue"
from = "orders"
ops = [
  {{ op = "dedupe", columns = ["order_id"], order_by = [{{ column = "updated_at", direction = "desc" }}] }},
  {{ op = "filter", where = "{FILTER}" }},
  {{ op = "derive", column = "amount", expr = "{AMOUNT}" }},
  {{ op = "derive", column = "month", expr = "{MONTH}" }},
  {{ op = "aggregate", group_by = ["country", "month"], measures = {{ n = "count(*)", revenue = "sum(amount)" }} }},
]
"""


def model_sql(file: Path, where: str = FILTER) -> str:
    """DuckDB reads a CSV's decimals as floats unless it is told otherwise."""
    types = "{'unit_price': 'DECIMAL(12,2)', 'discount': 'DECIMAL(4,2)'}"
    source = f"read_csv('{file}', types = {types})" if file.suffix == ".csv" else f"read_parquet('{file}')"
    return f"""WITH newest AS (
  SELECT * FROM {source} QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY updated_at DESC) = 1
)
SELECT country, {MONTH} AS month, count(*) AS n, sum({AMOUNT}) AS revenue
FROM newest WHERE {where} GROUP BY 1, 2 ORDER BY 1, 2"""


def orders_sql(count: int, first: int = 0) -> str:
    """Ten columns. Every tenth row repeats an earlier key, and no two rows of a key have the same time."""
    return f"""SELECT CASE WHEN i % 10 = 9 THEN CAST(hash(i) % (i // 10 + 1) AS BIGINT) * 10 ELSE i END AS order_id,
  CAST(hash(i, 1) % 100000 AS BIGINT) AS customer_id,
  string_split('US GB DE FR ES IT NL PL SE CA AU JP', ' ')[CAST(hash(i, 2) % 12 AS INT) + 1] AS country,
  ['placed', 'shipped', 'delivered', 'cancelled'][CAST(hash(i, 3) % 4 AS INT) + 1] AS status,
  ['web', 'app', 'shop', NULL][CAST(hash(i, 4) % 4 AS INT) + 1] AS channel,
  'SKU-' || hash(i, 5) % 5000 AS product,
  CAST(hash(i, 6) % 9 + 1 AS BIGINT) AS quantity,
  CAST(CAST(hash(i, 7) % 20000 + 100 AS INT) * 0.01 AS DECIMAL(12,2)) AS unit_price,
  CAST(CAST(hash(i, 8) % 4 AS INT) * 0.05 AS DECIMAL(4,2)) AS discount,
  TIMESTAMP '2025-01-01' + to_seconds(i * 7919 % 31536000) AS updated_at
FROM range({first}, {first + count}) AS t(i)"""


def orders(count: int = ROWS, format: str = "parquet", first: int = 0) -> Path:
    return made(f"orders-{count}.{format}", orders_sql(count, first))


def made(name: str, sql: str, options: str = "") -> Path:
    """The rows of `sql` in a file, which is kept for the next run."""
    path = HOME / "data" / f"{hashlib.sha256((sql + options).encode()).hexdigest()[:8]}-{name}"
    if not path.exists():
        print(f"making {name}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        duckdb(f"COPY ({sql}) TO '{partial}' {options}")
        partial.rename(path)
    return path


def project(name: str, sources: Mapping[str, Path], pipelines: Mapping[str, str], settings: str = "") -> Path:
    """A fresh Flowlets project."""
    return folder(
        name,
        {"flowlets.toml": f"format = 1\n{settings}\n"}
        | {f"sources/{source}.toml": f'path = "{path}"\n' for source, path in sources.items()}
        | {f"pipelines/{pipeline}.toml": text for pipeline, text in pipelines.items()},
    )


def one_step(*ops: str, reads: str = "orders", head: str = "") -> str:
    """A pipeline; each op is what stands between its braces."""
    return (
        f'{head}\n[[steps]]\nname = "s"\nfrom = "{reads}"\nops = [\n' + "".join(f"{{ {op} }},\n" for op in ops) + "]\n"
    )
