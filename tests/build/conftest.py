import json

import pytest


@pytest.fixture
def sql(lab):
    """Writes a pipeline of one SQL step."""

    def write(name, query, head="", writes=None):
        last = f'[[steps]]\nname = "w"\nwrite = {{ path = "{writes}" }}\n' if writes else ""
        lab.pipeline(name, f'{head}\n[[steps]]\nname = "s"\nsql = "{query}"\n{last}')

    return write


@pytest.fixture
def shop(lab, sql):
    """orders → clean (private) → sums → the target by_shop → export, which writes a file."""
    lab.table("orders", "id,shop,total\n1,a,10\n2,a,30\n3,b,5\n")
    sql("staging/clean", "FROM orders WHERE total > 0", 'publish = "clean"\nprivate = true')
    sql("sums", "SELECT shop, sum(total) AS total FROM clean GROUP BY shop", 'to = "by_shop"')
    sql("export", "FROM by_shop ORDER BY shop", writes="out/shops.csv")
    return lab


@pytest.fixture
def records(lab):
    def run(*args, status=0):
        return json.loads(lab.cli(*args, "--format", "json", status=status).stdout)["data"]

    return run


@pytest.fixture
def build(records):
    """Builds, and gives each node's state by its name."""
    return lambda *args, status=0: {row["name"]: row["state"] for row in records("build", *args, status=status)}
